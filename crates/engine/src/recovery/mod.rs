//! Undo and replay: a range of changes as a script for MySQL as it is now.
//!
//! A first pass over the range finds every reason to refuse, so that no script is ever cut short. The second streams
//! the statements, and a third the checks of foreign keys.

mod conflicts;
pub mod definition;
pub mod dump;
mod present;
mod references;
mod request;
mod script;
mod survey;

pub use request::{ScriptKind, ScriptRequest};
pub use script::ScriptStatements;
