//! What a session needs of the outside: the decoded binlog, copies of tables, and probes of the server.

use std::time::{Duration, Instant};

use model::account::ConnectionList;
use model::error::{Error, ErrorCode, Result};
use model::position::{Position, Time};
use model::probe::Probe;
use model::resume_point::ResumePoint;
use model::version::TableId;

use super::host::Warning;
use crate::capture::{Batch, Chunk, SnapshotRequest};

pub enum StreamMessage {
    /// The log goes on elsewhere, with nothing missing.
    Moved(ResumePoint),
    /// The log goes on at a later point, where the server's clock showed `time`. What lies between cannot be known.
    Lost {
        cause: String,
        resume_point: ResumePoint,
        time: Time,
    },
    Batch(Batch),
}

/// Whether the server logs all that it changes, as a probe found it.
#[derive(Default)]
pub struct Logging {
    /// This is why it does not, for as long as the cause lasts.
    pub lapse: Option<String>,
    /// This is how far it has replicated, if it does not log what it replicates.
    pub replicated: Option<String>,
}

pub enum ProbeMessage {
    /// `request` is the last one that was made before the server was `asked`.
    Probe { probe: Probe, logging: Logging, asked: Instant, request: u64 },
    /// The server's connections. `None` says that later lists, if any, come through another session.
    Connections(Option<ConnectionList>),
    /// The settings and grants that have drifted, and for how long the server keeps its binlog.
    Settings { drift: Vec<Warning>, retention: Option<Duration> },
    /// The server runs without a binlog. The pipeline has ended.
    NoBinlog(Error),
    /// Any part of the pipeline has failed. What it had sent before is still good.
    Failed(Error),
}

/// None of these calls blocks.
pub trait Pipeline {
    fn next_probe_message(&mut self) -> Option<ProbeMessage>;
    fn next_stream_message(&mut self) -> Option<StreamMessage>;
    fn next_chunk(&mut self) -> Option<Chunk>;
    /// Whether a stream message or a chunk is waiting.
    fn has_more(&self) -> bool;
    /// How far the binlog has been received, which may be beyond what the session has taken.
    fn received(&self) -> Option<Position>;

    /// Has the server probed at once. The answer carries the number of the request.
    fn probe(&mut self, request: u64);
    /// Has a table read, in place of any other.
    fn copy(&mut self, request: SnapshotRequest);
    /// Gives up any copy but the one with this id.
    fn keep_copying(&mut self, request_id: Option<u64>);
    /// Has the table's tracked schema checked against the catalogue.
    fn recheck_table(&mut self, table: TableId);
}

/// Positions of two servers do not compare, so all connections must reach the same one.
pub fn same_server(expected: &str, found: &str) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    let detail = format!("One connection reached server {expected}, another {found}.");
    let hint = "Point the source at one server, not at a load balancer.";
    Err(Error::new(ErrorCode::Unreachable, "the source's address leads to more than one MySQL server", detail, hint))
}
