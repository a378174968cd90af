//! Binlog files: as a table of events, as the input of a new file, and as a source.
//!
//! All three go through the assembler of the live stream, so they agree on where a transaction ends and on what is
//! damage.

mod events;
mod frames;
mod horizon;
mod inputs;
mod locate;
mod maps;
mod schema;
mod series;
mod sieve;
mod walk;
mod write;

pub use events::{EventRow, Events};
pub(super) use horizon::Horizon;
pub use locate::{locate, locate_unless};
pub(super) use schema::listing_at;
pub use schema::listing_in_schema_file;
pub(super) use series::{Folder, Gap, Reached, Series};
pub use write::{WriteRequest, Written, write_binlog};
