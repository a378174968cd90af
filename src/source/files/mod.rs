//! Binlog files: as a table of events, as the input of a new file, and as a source.
//!
//! All three go through the assembler of the live stream, so they agree on where a transaction ends and on what is
//! damage.

mod events;
mod frames;
mod inputs;
mod maps;
mod sieve;
mod walk;
mod write;

pub use events::{EventRow, Events};
pub use write::{WriteRequest, Written, write_binlog};
