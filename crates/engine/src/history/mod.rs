//! The one interface to a source's stored history.
//!
//! [`History`] reads it, [`HistoryWriter`] appends to it, and [`HistoryUpkeep`] lets upkeep rewrite it. The extension
//! implements the three on Postgres tables, and [`memory`] implements them for the simulation. Both keep the changes in
//! the [`packed`] format.

mod as_of_rule;
mod catalog_state;
mod damage;
pub mod memory;
pub mod packed;
mod ranges;
mod reader;
mod seq_set;
mod streak;
mod upkeep;
mod writer;

pub use as_of_rule::AsOfRule;
pub use catalog_state::CatalogState;
pub use damage::damaged_history;
pub use ranges::{Direction, KeyRange, SeqRange, Side, just_after};
pub use reader::{
    AccountIndex, ChangeVisitor, ColumnFilter, CommitLog, History, KeyIndex, KeyScan, KeyVisitor, SchemaChange,
    SourceId, SourceState, StoredCommit, StreakVisitor, TableSummary, VersionFilter, VersionRange, VersionSearch,
    Watermark,
};
pub use seq_set::SeqSet;
pub use streak::{ChangeEffect, Streak};
pub use upkeep::{HistoryUpkeep, Horizon};
pub use writer::{CaptureState, HistoryWriter, StoredState, TableSize, TableStatus, TransactionalWriter};
