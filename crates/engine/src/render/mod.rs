//! Turns changes into MySQL statements.
//!
//! A script is the text of an undo or a replay. Each of its strings is one statement that ends in `;`, except the
//! `DELIMITER` lines around a trigger's body, which only the `mysql` client takes. Otherwise it runs alike
//! through the `mysql` client and through a driver, on every server, whatever the session's settings were. It needs no
//! temporary table and no stored program, so a user who may only write the tables can run it.
//!
//! ```text
//! ScriptWriter     the session, the transaction, and the chain of steps that decides whether it commits
//!   TableSection   the steps of one table, and what it counts
//!     StepBatch    up to 63 rows that one statement writes: lock and compare them, decide, write, check
//!   ReferenceCheck that no row is left without its parent
//! ```
//!
//! [`sink_rows`] makes the pieces of what a sink sends. Both find rows with the conditions of `compare`.

mod batch;
mod batch_sql;
mod compare;
mod references;
mod row;
mod row_set;
mod section;
mod session;
pub mod sink_rows;
mod step;
mod target;
mod triggers;
mod unrenderable;

pub use references::{Reference, ReferenceCheck};
pub use section::{TableSection, tally};
pub use session::{Fault, LAX_MODE, STRICT_MODE, ScriptWriter};
pub use step::{Foresight, OnConflict, RestoredProbe, RowStep, ScriptTable, StepKind, Triggers, updates_itself};
pub use unrenderable::Unrenderable;
