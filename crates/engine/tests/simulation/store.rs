//! The store under test. No other file names an implementation of the history.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use engine::history::memory::{MemoryHistory, MemoryUpkeep, MemoryWriter};
use engine::history::{SourceId, StoredState};
use engine::query::{Caller, Source};
use model::error::Error;
use model::position::Time;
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
        Source::open(SourceId(1), Rc::new(self.0.clone()), Rc::new(ExactCaller)).unwrap()
    }
}

/// A user with the default settings, who types no times.
struct ExactCaller;

impl Caller for ExactCaller {
    fn wants_exact(&self) -> bool {
        true
    }

    fn wait_limit(&self) -> Duration {
        Duration::ZERO
    }

    fn warn(&self, warning: Error) {
        trace!("warning: {warning}");
    }

    fn show_time(&self, time: Time) -> String {
        format!("time {}", time.0)
    }

    fn parse_time(&self, _text: &str) -> Option<Time> {
        None
    }

    fn parse_ago(&self, _text: &str) -> Option<Time> {
        None
    }

    fn temporary_folder(&self) -> PathBuf {
        std::env::temp_dir()
    }
}
