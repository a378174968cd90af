//! Notices a log that is reset while it is read.
//!
//! If the new log has a file of the name being sent, the sender does not fail. It holds on to the deleted file and
//! sends heartbeats, until the new file is closed; then it goes on with the one after. So there are two signs of a
//! reset: the stream is idle though the log ends elsewhere, or a file ends without a rotate event of its own.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use binlog::events::header::kind;
use model::error::Result;
use model::position::Position;

use super::errors::binlog_changed;
use super::server::{BinlogServer, ReplicaSettings};

const CHECK_INTERVAL: Duration = Duration::from_millis(1500);

pub struct ResetWatch {
    settings: ReplicaSettings,
    /// This second connection is opened once the log is idle.
    server: Option<BinlogServer>,
    /// This is the file that was being written when the reading began, until the stream has entered it.
    newest_file: Option<Arc<str>>,
    /// The last events were an odd number of rotate events. A file's own is followed by the sender's, so an odd number
    /// means that the file had none.
    has_unpaired_rotate: bool,
    checked_at: Instant,
    /// The stream stood here at the last check, and the log ended beyond that.
    behind_at: Option<Position>,
}

impl ResetWatch {
    /// `end` is where the log ended when the reading began.
    pub fn new(settings: ReplicaSettings, end: Position) -> Self {
        Self {
            settings,
            server: None,
            newest_file: Some(end.file),
            has_unpaired_rotate: false,
            checked_at: Instant::now(),
            behind_at: None,
        }
    }

    /// Takes note of each event before it is read, with the resume point's position.
    pub fn see(&mut self, event_kind: u8, position: &Position) -> Result<()> {
        match event_kind {
            kind::HEARTBEAT | kind::HEARTBEAT_V2 => return self.check_idle(position),
            kind::ROTATE => self.has_unpaired_rotate = !self.has_unpaired_rotate,
            kind::FORMAT => {
                if self.newest_file.as_ref() == Some(&position.file) {
                    self.newest_file = None;
                }
                // Only a stop or a crash ends a file without a rotate event, and either would have ended this connection.
                if mem::take(&mut self.has_unpaired_rotate) && self.newest_file.is_none() {
                    return Err(binlog_changed());
                }
            }
            _ => self.has_unpaired_rotate = false,
        }
        Ok(())
    }

    fn check_idle(&mut self, position: &Position) -> Result<()> {
        if self.checked_at.elapsed() < CHECK_INTERVAL {
            return Ok(());
        }
        let end = self.binlog_end();
        self.checked_at = Instant::now();
        // A second connection that fails, over a limit say, is no reason to give up the first.
        let Ok(end) = end else { return Ok(()) };
        let is_stuck = self.behind_at.take().is_some_and(|before| before == *position);
        if end < *position || is_stuck {
            return Err(binlog_changed());
        }
        if end > *position {
            self.behind_at = Some(position.clone());
        }
        Ok(())
    }

    /// The connection is kept only if it answers.
    fn binlog_end(&mut self) -> Result<Position> {
        let mut server = match self.server.take() {
            Some(server) => server,
            None => BinlogServer::connect(&self.settings)?,
        };
        let end = server.end()?;
        self.server = Some(server);
        Ok(end)
    }
}
