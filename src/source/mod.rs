//! Everything that talks to MySQL. All calls block, and give up soon after their [`Cancel`] is raised.

pub mod admit;
pub mod client;
pub mod denial;
mod endpoint;
mod error;
pub mod files;
pub mod log;
pub mod options;
pub mod patterns;
pub mod pipeline;
pub mod secrets;
mod tls;
mod url;

pub use endpoint::{Endpoint, SslMode};
pub use error::{Cancel, ErrorClass, SourceError};
