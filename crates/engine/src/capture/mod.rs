//! Transactions to history, in two stages that run on two threads. No network and no Postgres: both are behind traits.
//!
//! The [`Decoder`] follows schemas and turns row events into `jsonb`. The [`Recorder`] numbers the changes, keeps the
//! spans, and does all that needs stored rows: cascades, partial images and copies.

mod batch;
mod catalog_snapshot;
mod decoder;
mod inspection;
mod query_context;
mod recorder;
mod schema_rewind;
mod tables;

pub use batch::{Batch, DumpPart, Outage, RowBuffer};
pub use catalog_snapshot::{CatalogSnapshot, definitions_agree};
pub use decoder::{Decoder, DecoderHost};
pub use inspection::Inspection;
pub use query_context::context;
pub use recorder::{Chunk, ChunkStatus, Findings, Recorder, RecorderSettings, SkipAlert, SnapshotRequest, StopAt};
