//! Notices a log that is reset while it is read.
//!
//! If the new log has a file of the name being sent, the sender does not fail. It holds on to the deleted file and
//! sends heartbeats, until the new file is closed; then it goes on with the one after.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use binlog::events::header::kind;
use model::error::Error;
use model::position::Position;

use super::BinlogReader;
use super::catalog::Catalog;
use super::errors::changed;

const INTERVAL: Duration = Duration::from_millis(1500);

pub struct Watch {
    reader: BinlogReader,
    /// A second connection, opened once the log is idle.
    catalog: Option<Catalog>,
    /// The file that was being written when the reading began, until it is left.
    newest_file: Option<Arc<str>>,
    last_kind: u8,
    checked: Instant,
    /// Where the reader stood at the last check, if the log ended beyond that.
    behind_at: Option<Position>,
}

impl Watch {
    pub fn new(reader: BinlogReader, end: Position) -> Self {
        let newest_file = Some(end.file);
        Self { reader, catalog: None, newest_file, last_kind: 0, checked: Instant::now(), behind_at: None }
    }

    pub fn reader(&self) -> &BinlogReader {
        &self.reader
    }

    /// Is told of each event before it is read, with the resume point's position.
    pub fn see(&mut self, event_kind: u8, position: &Position) -> Result<(), Error> {
        match event_kind {
            kind::HEARTBEAT | kind::HEARTBEAT_V2 => return self.check_idle(position),
            // A file's own rotate event is followed by the sender's. The two cancel out.
            kind::ROTATE if self.last_kind == kind::ROTATE => self.last_kind = 0,
            kind::FORMAT => {
                self.newest_file.take_if(|newest| *newest == position.file);
                // Only a stop or a crash ends a file without its own, and either would have ended this connection.
                if mem::take(&mut self.last_kind) == kind::ROTATE && self.newest_file.is_none() {
                    return Err(changed());
                }
            }
            other => self.last_kind = other,
        }
        Ok(())
    }

    fn check_idle(&mut self, position: &Position) -> Result<(), Error> {
        if self.checked.elapsed() < INTERVAL {
            return Ok(());
        }
        let end = self.end();
        self.checked = Instant::now();
        // A second connection that fails, over a limit say, is no reason to give up the first.
        let Ok(end) = end else { return Ok(()) };
        let stuck = self.behind_at.take().is_some_and(|before| before == *position);
        if end < *position || stuck {
            return Err(changed());
        }
        self.behind_at = (end > *position).then(|| position.clone());
        Ok(())
    }

    fn end(&mut self) -> Result<Position, Error> {
        let mut catalog = self.catalog.take().map_or_else(|| Catalog::open(&self.reader), Ok)?;
        let end = catalog.end()?;
        self.catalog = Some(catalog);
        Ok(end)
    }
}
