//! The background processes. The `launcher` starts one worker for each source and each sink. In a worker, the
//! `supervisor` runs one session after another: `session` for a source, and `delivery` for a sink.

mod delivery;
mod host;
pub mod launcher;
mod session;
pub mod settings;
mod sinks;
mod supervisor;
mod upkeep;
pub mod verify_channel;

pub use supervisor::run;
