//! A history in memory, on which the simulation runs the engine.
//!
//! It has the transactions that the engine relies on. Readers see only what is committed, and a writer or a piece of
//! upkeep that is dropped loses the rest. Its packs are tiny, so that a few changes cross every boundary of the format.

pub(super) mod blocks;
mod reader;
mod tables;
mod upkeep;
mod writer;

pub use reader::MemoryHistory;
pub use upkeep::MemoryUpkeep;
pub use writer::MemoryWriter;
