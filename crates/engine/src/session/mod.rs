//! One run of capture: it feeds the recorder from a [`Pipeline`], and commits.
//!
//! ```text
//!               batches, chunks, probes                      requests, reports, pruning
//! Pipeline ─────────────────────────────────▶ Session ◀──────────────────────────────────▶ SessionHost
//!          ◀─────────────────────────────────    │
//!                 snapshot requests              ▼
//!                                             Recorder ──▶ HistoryWriter
//! ```
//!
//! A session starts from what is committed, and ends at the first error. It starts no thread and never sleeps, so the
//! simulation runs the very same code as the background worker.

mod commit_group;
mod host;
mod monitor;
mod pipeline;
mod probes;
mod requests;
mod run;

pub use host::{LogLevel, SessionHost, SessionReport, VerifyRequest, VerifyResponse, Warning};
pub use pipeline::{Logging, Pipeline, ProbeMessage, StreamMessage, same_server};
pub use run::{Session, SessionEnd, SessionSettings, SessionStep};
