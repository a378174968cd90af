//! The second stage of capture, which turns the decoder's steps and the chunks of copies into history.
//!
//! The [`Recorder`] may commit only [between batches](Recorder::can_commit) that end at a commit of the source. So the
//! watermark may lag and never leads, and a recorder made from what is stored goes on exactly where the last commit
//! left off. It does no I/O but through its store, and reads the time only from the clock in its settings.
//!
//! # Words
//!
//! - A *span* is a part of a table's history within which every change is known. It has a *base* if it began empty, or
//!   once a copy has finished inside it. Only then can its moments be answered.
//! - A *break* ends a span because changes may be missing. A *heal* is the copy that follows.
//! - A *snapshot* reads a table from MySQL in *chunks*. It is a *copy* if it stores what differs from the history, and
//!   a *check* if it only counts that.
//!
//! # Layers
//!
//! The *parts* own all the state. An *operation* is a short-lived struct that borrows the parts that it needs. A file
//! imports only from the rows below its own, and from the files to its right.
//!
//! | layer | files |
//! |---|---|
//! | The public face | `facade`, `settings` |
//! | Operations on one input | `steps`, `changes`, `schema_change`; `chunks`, `comparison`, `snapshot_end` |
//! | What to read next, and what to report | `status`, `scheduler`, `eligibility` |
//! | Operations that those share | `cascade`, `orphans`, `dump`, `unlogged`, `doubt`, `span_editor`, `history_editor` |
//! | Parts for snapshots | `snapshots`, `verify_queue`, `backoff`, `snapshot_messages` |
//! | Parts for rows | `cascade_links`, `lookup_index`, `lookup_builds`, `lookup`, `present_rows`, `schema_versions`, `table_stats` |
//! | Parts for the course of the history | `accounts`, `skip_ledger`, `coverage`, `sequencer`, `stop` |
//!
//! Start with `coverage`, which shows the conditions that a table goes through. `chunks` proves that a copy beside the
//! stream is exact, and `cascade` that it stays so while foreign keys change the table.

mod accounts;
mod backoff;
mod cascade;
mod cascade_links;
mod changes;
mod chunks;
mod comparison;
mod coverage;
mod doubt;
mod dump;
mod eligibility;
mod facade;
mod history_editor;
mod lookup;
mod lookup_builds;
mod lookup_index;
mod orphans;
mod present_rows;
mod scheduler;
mod schema_change;
mod schema_versions;
mod sequencer;
mod settings;
mod skip_ledger;
mod snapshot_end;
mod snapshot_messages;
mod snapshots;
mod span_editor;
mod status;
mod steps;
mod stop;
mod table_stats;
mod unlogged;
mod verify_queue;

pub use facade::Recorder;
pub use settings::RecorderSettings;
pub use skip_ledger::SkipAlert;
pub use snapshot_messages::{Chunk, ChunkStatus, SnapshotRequest};
pub use stop::StopAt;
pub use verify_queue::Findings;
