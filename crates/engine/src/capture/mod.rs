//! Transactions to history, in two stages that run on two threads. No network and no Postgres: both are behind traits.
//!
//! The [`Decoder`] follows schemas and turns row events into `jsonb`. The [`Recorder`] numbers the changes, keeps the
//! spans, and does all that needs stored rows: cascades, partial images and copies.

mod batch;
mod decoder;
mod inspection;
mod recorder;
mod survey;
mod tables;

pub use batch::{Batch, Outage, RowBuffer};
pub use decoder::{Decoder, DecoderHost, context};
pub use inspection::Inspection;
pub use recorder::{
    Chunk, ChunkStatus, Findings, Recorder, RecorderSettings, SkipAlert, SnapshotRequest, StopAt,
};
pub use survey::{CatalogSnapshot, agrees};
