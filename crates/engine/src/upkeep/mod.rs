//! Keeps the history compact, gives it up, and erases values from it.

mod compaction;
pub mod prune;
pub mod redact;
mod schedule;

pub use compaction::{Compactor, Freeing, compact};
pub use schedule::{UpkeepRound, UpkeepSchedule};
