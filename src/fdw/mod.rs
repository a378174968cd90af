//! Foreign tables: typed reads of MySQL's tables, and the views of the history. `ffi::entry::fdw` connects both kinds to
//! Postgres's planner and executor, through the interface in [`access`].

pub mod access;
pub mod binding;
pub mod convert;
pub mod dispatch;
pub mod import;
pub mod naming;
pub mod pushdown;
pub mod scan;
pub mod view_columns;
mod view_scan;
