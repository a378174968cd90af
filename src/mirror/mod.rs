//! The sink's target that keeps typed tables in this database. DDL, rows and watermark all go into the worker's
//! transaction.
//!
//! Every statement on a user's table runs with the rights of the sink's creator, and only on a table that the sink made.
//!
//! `target` is what the planner in `engine::delivery` drives. It leaves DDL to `tables`, and rows to `rows`.

mod rows;
mod sql;
mod tables;
mod target;

pub use target::Mirror;
