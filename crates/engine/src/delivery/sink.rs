//! The interface between a sink and the worker that runs it.

use std::collections::BTreeSet;

use model::change::Seq;
use model::error::Result;
use model::version::TableId;

use super::options::SinkOptions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SinkId(pub i32);

/// This describes a sink as it is stored when a run of it begins.
#[derive(Clone, Debug)]
pub struct SinkSpec {
    pub id: SinkId,
    pub name: String,
    /// These are whole names and patterns. `None` selects every table.
    pub tables: Option<Vec<String>>,
    pub options: SinkOptions,
    pub start: Seq,
    /// This is the watermark that the host last saved. It is `None` until the first delivery.
    pub seq: Option<Seq>,
}

impl SinkSpec {
    /// Returns the moment after which the sink goes on, as far as the host knows.
    pub fn resume_after(&self) -> Seq {
        self.seq.unwrap_or(self.start)
    }
}

/// This says how far a sink has come.
pub struct SinkWatermark<'a> {
    pub seq: Seq,
    /// This is the earliest moment that the sink may still read, so pruning must keep it.
    pub kept: Seq,
    /// These tables wait at an earlier moment, or are not in the target yet.
    pub waiting: &'a BTreeSet<TableId>,
}

/// A running sink, as its worker drives it. After an error it must be dropped and opened anew.
pub trait Delivery {
    /// Returns the moment that the target has reached, or `None` before the first round.
    fn seq(&self) -> Option<Seq>;
    /// Whether some table waits at an earlier moment, or is not there yet.
    fn is_waiting(&self) -> bool;
    /// Goes one round towards `last`, within the worker's transaction.
    fn round(&mut self, last: Seq) -> Result<()>;
    /// Finds out whether the target is still there.
    fn ping(&mut self) -> Result<()>;
}

/// What a running sink needs of its worker.
pub trait SinkHost {
    /// Gives a sign of life during a long round.
    fn heartbeat(&self);
    /// Saves the watermark in the worker's transaction.
    fn save(&self, watermark: &SinkWatermark<'_>);
    /// Writes a line to the server's log.
    fn log(&self, line: &str);
}
