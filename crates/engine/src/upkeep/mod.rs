//! Gives history up, and erases values from it.

pub mod prune;
pub mod redact;
mod schedule;

pub use schedule::PruneSchedule;
