//! The views `changes`, `transactions` and `history`: which seqs a query's conditions leave, and in what order the rows
//! of several sources come.
//!
//! Within a source, `seq`, `txn` and the time of commit rise together. So each condition on one of them comes down to
//! ranges of seqs, and a scan by seq is in order by all three.
//!
//! ```text
//! seq                      1  2  3 │ 4  5 │ 6  7  8 │ 9
//! txn                      1       │ 4    │ 6       │ 9
//! time                     10:00   │ 10:05│ 10:05   │ 10:20
//!
//! txn IN (1, 6)            ███████          ███████
//! committed_at >= 10:01              ██████████████████
//! both                                      ███████
//! ```
//!
//! A scan may give rows that fail a condition, so the caller checks them all again. It never leaves out one that passes.

mod condition;
mod estimate;
mod merge;
mod narrow;
mod row;
mod scan;
#[cfg(test)]
mod tests;
mod transactions;

pub use condition::{Relation, ViewCondition, ViewField, ViewOperands};
pub use estimate::ViewEstimate;
pub use merge::{MergedRows, ViewOrder};
pub use row::{StoredChange, ViewRow, ViewRows};
pub use scan::ViewScan;
pub use transactions::TransactionSummary;
