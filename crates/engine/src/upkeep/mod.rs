//! Keeps the history compact, gives it up, and erases values from it.

mod compaction;
pub mod erasure;
mod matching_rows;
pub mod prune;
pub mod redact;
mod row_changes;
mod row_match;
mod schedule;

pub use compaction::{Compactor, Freeing, compact};
pub use schedule::{UpkeepRound, UpkeepSchedule};
