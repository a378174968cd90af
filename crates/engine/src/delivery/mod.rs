//! Sinks: live copies of a source's tables, which are fed from the history.
//!
//! A sink goes in *rounds*, each from one moment to a later one. For a target with tables, [`TablePlanner`] decides what
//! each round must do, and a [`SinkTarget`] does it.
//!
//! # Adding a kind of sink
//!
//! 1. If it keeps tables, implement [`SinkTarget`], and the planner does the rest. The examples are the simulation's
//!    `MemoryTarget` (the shortest), `connector::mysql_sink` and `connector::postgres_sink`. If it only passes changes
//!    on, implement [`Delivery`] itself, as [`LogSink`] does.
//! 2. In the extension, add it to `SinkKind` in `src/storage/sink.rs`, open it in `src/worker/sinks.rs`, and accept its
//!    address in `src/api/sink_target.rs`.
//!
//! # The files
//!
//! Each imports only from its own line, and from those below it.
//!
//! ```text
//! planner, log                  the two kinds of `Delivery`
//! arrange, rows, erasure        the two halves of a round: the tables, and then their rows; redaction in a target
//! naming, reshape               which table of the target has which name; and which columns
//! follow, transfer              changes; and loading, emptying and comparing whole tables
//! round, tracked_target         what a round reads, and what it writes to
//! sink, target, timeline        the interfaces to the worker and to the target; the history's tables by moment
//! target_table, troubles        what the target holds of a table; the tables that it refuses
//! net, row_versions             what changes come to, for a mirror and for history mode
//! shape, indexes, errors        a table as the target has it
//! options, renames              what the user asked for
//! ```

mod arrange;
mod erasure;
pub mod errors;
mod follow;
pub mod indexes;
mod log;
mod naming;
pub mod net;
pub mod options;
mod planner;
pub mod renames;
mod reshape;
mod round;
pub mod row_versions;
mod rows;
pub mod shape;
mod sink;
pub mod target;
pub mod target_table;
mod timeline;
mod tracked_target;
mod transfer;
mod troubles;

pub use log::LogSink;
pub use planner::TablePlanner;
pub use sink::{Delivery, SinkHost, SinkId, SinkSpec, SinkWatermark};
pub use target::SinkTarget;
pub use troubles::StoppedTable;
