//! The ways in which other crates open a server's binlog.

use model::error::Result;
use model::position::{Position, Time};
use model::resume_point::ResumePoint;

use super::errors::binlog_changed;
use super::follow::BinlogStream;
use super::locate::{self, Start};
use super::resume::{self, ResumeOutcome};
use super::server::{BinlogServer, ReplicaSettings};

/// A reader holds no connection. Each call opens its own.
#[derive(Clone)]
pub struct BinlogReader(pub ReplicaSettings);

impl BinlogReader {
    /// Finds the resume point for a start, with the last time logged at or before it: that of a commit in its file, or
    /// else the file's creation. For [`Start::Latest`] the file is not read, so that time may be long before the last
    /// commit.
    pub fn locate(&self, start: &Start) -> Result<(ResumePoint, Time)> {
        let found = locate::locate(&mut self.connect()?, start)?;
        Ok((found.resume_point, found.time))
    }

    /// Finds the top of the oldest file after `refused` from which MySQL sends all that follows under its present
    /// `gtid_mode`, with the time of that file's creation. It reads that part of the log to find out. If there is no
    /// such file, it returns the log's end and no time.
    pub fn locate_sendable(&self, refused: &Position) -> Result<(ResumePoint, Option<Time>)> {
        let mut server = self.connect()?;
        match locate::first_sendable_file(&mut server, refused)? {
            Some(top) => Ok((top.resume_point, Some(top.time))),
            None => Ok((locate::latest(&mut server)?.resume_point, None)),
        }
    }

    /// Goes on from a resume point, if it is proven that nothing is missing and nothing comes twice.
    pub fn open(&self, resume_point: &ResumePoint) -> Result<ResumeOutcome> {
        resume::open(self.connect()?, resume_point)
    }

    /// Goes on from a resume point that was good a moment ago.
    pub fn reopen(&self, resume_point: &ResumePoint) -> Result<BinlogStream> {
        match self.open(resume_point)? {
            ResumeOutcome::Same(stream) => Ok(stream),
            ResumeOutcome::Moved(_) | ResumeOutcome::Lost(_) => Err(binlog_changed()),
        }
    }

    fn connect(&self) -> Result<BinlogServer> {
        BinlogServer::connect(&self.0)
    }
}
