//! Everything that talks to MySQL. All calls block, and give up soon after their [`Cancel`] is raised.

mod cancel;
pub mod denial;
mod endpoint;
pub mod options;
pub mod patterns;
pub mod queries;
pub mod secrets;
pub mod stream;
mod tls;
mod url;

pub use cancel::Cancel;
pub use endpoint::{Endpoint, SslMode};
