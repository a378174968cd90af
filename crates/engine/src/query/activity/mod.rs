//! Finds the accident: the bursts of a range, the most suspect first.
//!
//! A *burst* is what one DDL statement did to a table, or one connection's run of changes of one kind with no long
//! pause. One pass over the changes makes the bursts, and learns what is usual for each table.
//!
//! ```text
//!        baseline start            since                     until
//! ─────────────┼─────────────────────┼─────────────────────────┼───────────────▶ seq
//!              ├──────────────── tells what is usual ──────────┤
//!                                    ├── bursts begin here ────┤ ─ ─ and are followed to their ends
//! ```
//!
//! Whether a transaction continues a burst depends only on the transactions since the burst's first, and on those of
//! one pause before it. So [`burst_changes`] finds the same transactions from the first seq alone.
//!
//! | file | job |
//! |---|---|
//! | `summary` | Reduces each transaction to its rows of each kind. |
//! | `run` | Says which transactions belong together. |
//! | `collector` | Makes the bursts, and keeps a bounded number of them. |
//! | `baseline`, `score` | Say how unusual a burst is, and how suspect. |
//! | `sizes`, `ddl_loss` | Count the rows that a table had, and those that DDL took. |
//! | `members` | Gives the changes of one burst. |

mod baseline;
mod collector;
mod ddl_loss;
mod members;
mod report;
mod run;
mod score;
mod sizes;
mod summary;
#[cfg(test)]
mod tests;

pub use members::burst_changes;
pub use report::{Burst, activity};
pub use summary::ChangeKind;
