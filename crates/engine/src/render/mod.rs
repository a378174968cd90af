//! Turns changes into MySQL statements.
//!
//! A [`Script`] is the text of an undo or a replay. Each of its strings is one statement that ends in `;`. It runs
//! alike through the `mysql` client and through a driver, on every server, whatever the session's settings were.
//!
//! [`copy`] makes the pieces of what a sink sends. Both find rows with the conditions of `compare`.

mod compare;
pub mod copy;
mod row;
mod script;
mod session;
mod target;
mod unrenderable;

pub use script::{Script, reference_check};
pub use session::{LAX_MODE, STRICT_MODE};
pub use unrenderable::Unrenderable;
