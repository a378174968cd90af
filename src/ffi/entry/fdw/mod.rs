//! The callbacks of the foreign data wrapper, which connect `crate::fdw` to Postgres's planner and executor.

mod analyze;
mod clauses;
mod effort;
mod execute;
mod import;
mod operand;
mod order;
mod plan;
mod plan_data;
mod routine;
mod table;

pub use routine::routine;
pub use table::readable_table;
