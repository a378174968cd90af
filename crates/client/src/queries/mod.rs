//! Everything that is asked of MySQL in SQL: its settings, its catalogue, and the rows of a copy.
//!
//! Other crates call [`Client`], which only passes each call on. The work is done by functions that take a
//! `QuerySession`, in the module for their subject.

mod accounts;
mod barrier;
mod catalog;
mod check;
mod chunk;
mod client;
mod column_grants;
mod connection;
mod errors;
mod generated;
mod grants;
mod json_probes;
mod key;
mod keyless;
mod labels;
mod locks;
mod names;
mod pending_ddl;
mod plan;
mod preflight;
mod session;
mod sql;
mod status;
mod target;
mod triggers;
mod tunnel;

pub use barrier::Barrier;
pub use catalog::{Discovered, TableBehaviour};
pub use check::PreflightCheck;
pub use chunk::{ChunkCursor, ChunkEnd};
pub use client::Client;
pub use plan::CopyPlan;
pub use preflight::preflight;
pub use status::{Durability, Replication};
pub use target::{StatementOutcome, TargetSession};
