//! Reads binlog files, for three uses:
//!
//! - [`Events`] shows a file as a table, with a row for each event.
//! - [`write_binlog`] merges and filters files into a new one.
//! - `FileSeries` reads a folder as a source, in place of a server. [`locate`] finds where such a source starts, `schema`
//!   finds its tables there, and `FileHorizon` finds how far the files reach.
//!
//! All three go through the assembler of the live stream, so they agree on where a transaction ends and on what is
//! damage. The first two need the events as they are in the file, so they read it with two cursors: see `groups`.

mod binlog_file;
mod decoder_host;
mod errors;
mod event_queue;
mod events;
mod folder;
mod groups;
mod horizon;
mod inputs;
mod locate;
mod merge;
mod raw_events;
mod request;
mod rules;
mod schema;
mod series;
mod server_log;
mod transaction_filter;
mod write;

pub(super) use decoder_host::FileDecoderHost;
pub(super) use errors::unreadable;
pub use events::{EventRow, Events};
pub(super) use folder::Folder;
pub(super) use horizon::FileHorizon;
pub use locate::locate;
pub use request::{WriteRequest, Written};
pub(super) use schema::listing_at;
pub use schema::{listing_in_schema_file, server_of_files};
pub(super) use series::{FileSeries, Gap, Reached, ResumedSeries};
pub use write::write_binlog;
