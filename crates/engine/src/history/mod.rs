//! The one interface to a source's stored history.
//!
//! [`History`] reads it, [`HistoryWriter`] appends to it, and [`HistoryUpkeep`] deletes from it and erases values. The
//! extension implements the three on Postgres tables, and [`memory`] implements them for the simulation.

mod as_of_rule;
mod catalog_state;
pub mod memory;
mod ranges;
mod reader;
mod upkeep;
mod writer;

pub use as_of_rule::{AsOfRule, Claim};
pub use catalog_state::CatalogState;
pub use ranges::{Direction, KeyRange, SeqRange, Side, just_after};
pub use reader::{
    AccountIndex, ChangeVisitor, CommitLog, History, KeyIndex, SchemaChange, SourceId, SourceState, StoredCommit,
    TableSummary, VersionRange, VersionSearch, Watermark,
};
pub use upkeep::{ChangeId, HistoryUpkeep, Horizon};
pub use writer::{CaptureState, HistoryWriter, StoredState, TableSize, TableStatus, TransactionalWriter};
