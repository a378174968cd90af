//! Foreign tables: typed reads of the history. `ffi::entry::fdw` connects them to Postgres's planner and executor.

pub mod binding;
pub mod convert;
pub mod import;
pub mod naming;
pub mod pushdown;
pub mod scan;
