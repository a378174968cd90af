//! Safe wrappers round Postgres's C interface, and all the `unsafe` of this crate.
//!
//! Three things make the calls sound in general, and each `unsafe` block says what else it relies on:
//!
//! - They are made on the main thread only, which pgrx checks.
//! - pgrx turns a Postgres error into a panic, and back again at our entry points.
//! - A wrapper that owns a Postgres resource lives within one call from Postgres, or one transaction of the worker. While
//!   a panic unwinds, such a wrapper leaves its resource to the abort that follows.

pub mod call;
pub mod catalog;
pub mod datum;
pub mod entry;
pub mod insert;
mod lists;
pub mod log;
mod memory;
pub mod process;
pub mod scan;
pub mod settings;
pub mod shared;
pub mod spi;
pub mod statement;
mod strings;
pub mod transaction;

use memory::in_scratch_memory;
pub use memory::keep_freed_memory;
use strings::{c_string, pg_string, rust_string};
