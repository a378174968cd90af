//! The store under test. No other file names an implementation of the history.

use engine::history::memory::{MemoryHistory, MemoryUpkeep, MemoryWriter};
use engine::history::{SourceId, StoredState};
use engine::query::Source;
use engine::testing::open_source;
use model::progress::Progress;

pub type SimulatedWriter = MemoryWriter;
/// This is one transaction of upkeep, which ends with its `commit`.
pub type SimulatedUpkeep = MemoryUpkeep;

/// Its clones share one history.
#[derive(Clone)]
pub struct SimulatedStore(MemoryHistory);

impl SimulatedStore {
    pub fn new(progress: Progress) -> Self {
        Self(MemoryHistory::new(progress))
    }

    /// Returns a new writer, and what the last commit left.
    pub fn writer(&self) -> (SimulatedWriter, StoredState) {
        let writer = MemoryWriter::new(&self.0);
        let stored = writer.load();
        (writer, stored)
    }

    pub fn upkeep(&self) -> SimulatedUpkeep {
        MemoryUpkeep::new(&self.0)
    }

    pub fn source(&self) -> Source {
        open_source(SourceId(1), &self.0)
    }
}
