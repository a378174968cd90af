//! A history in memory, on which the simulation runs the engine.
//!
//! It has the transactions that the engine relies on. Readers see only what is committed, a writer that is dropped
//! loses the rest, and pruning misses a change that an open redaction has rewritten, as it does in Postgres.

mod reader;
mod tables;
mod upkeep;
mod writer;

pub use reader::MemoryHistory;
pub use upkeep::MemoryUpkeep;
pub use writer::MemoryWriter;
