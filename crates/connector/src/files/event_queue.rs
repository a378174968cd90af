//! A queue of events that wait to be written. It spills to a temporary file when it grows large.

use std::io;
use std::path::Path;

use binlog::events::Spool;
use binlog::events::header::{self, EventHeader, FRAME_LENGTH};

pub struct EventQueue {
    /// Each event takes two entries of the spool: its header, and then its body.
    spool: Spool,
    length_in_file: u64,
}

impl EventQueue {
    pub fn new(spool_folder: &Path) -> Self {
        Self { spool: Spool::new(spool_folder.into()), length_in_file: 0 }
    }

    /// Returns how many bytes the events will take once they are written.
    pub fn length_in_file(&self) -> u64 {
        self.length_in_file
    }

    pub fn push(&mut self, header: &EventHeader, body: &[u8]) -> io::Result<()> {
        self.length_in_file += FRAME_LENGTH + body.len() as u64;
        self.spool.push(header.kind, 0, &header.to_bytes(header::LENGTH as u32, 0))?;
        self.spool.push(header.kind, 0, body)
    }

    /// Passes each event to `each` in order, and leaves the queue empty.
    pub fn drain(&mut self, mut each: impl FnMut(&EventHeader, &[u8]) -> io::Result<()>) -> io::Result<()> {
        self.spool.rewind()?;
        while let Some(first_entry) = self.spool.read()? {
            let header = EventHeader::parse(first_entry.body).map_err(io::Error::other)?;
            let second_entry = self.spool.read()?.ok_or(io::ErrorKind::UnexpectedEof)?;
            each(&header, second_entry.body)?;
        }
        self.clear();
        Ok(())
    }

    pub fn clear(&mut self) {
        self.spool.clear();
        self.length_in_file = 0;
    }
}
