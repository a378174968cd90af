//! Holds one transaction's events: in memory while they are few, and then in a file that has no name.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;

const MEMORY_LIMIT: usize = 8 << 20;
const READ_AHEAD: usize = 1 << 20;
/// An event is stored as its type, its flags, the length of its body, and its body.
const PREFIX: usize = 7;

pub struct Held<'a> {
    pub place: u64,
    pub kind: u8,
    pub flags: u16,
    pub body: &'a [u8],
}

pub struct Spool {
    folder: PathBuf,
    /// While writing, what follows the file's contents. While reading, what comes before the file's cursor.
    memory: Vec<u8>,
    file: Option<File>,
    length: u64,
    /// How much was read, of all and of `memory`.
    read: u64,
    cursor: usize,
}

impl Spool {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, memory: Vec::new(), file: None, length: 0, read: 0, cursor: 0 }
    }

    pub fn clear(&mut self) {
        self.memory.clear();
        self.memory.shrink_to(2 * MEMORY_LIMIT);
        (self.file, self.length, self.read, self.cursor) = (None, 0, 0, 0);
    }

    /// The place that the next event will have.
    pub fn end(&self) -> u64 {
        self.length
    }

    pub fn push(&mut self, kind: u8, flags: u16, body: &[u8]) -> io::Result<()> {
        self.length += (PREFIX + body.len()) as u64;
        self.memory.push(kind);
        self.memory.extend_from_slice(&flags.to_le_bytes());
        self.memory.extend_from_slice(&u32::try_from(body.len()).map_err(io::Error::other)?.to_le_bytes());
        if self.memory.len() + body.len() <= MEMORY_LIMIT {
            self.memory.extend_from_slice(body);
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.folder)?),
        };
        file.write_all(&self.memory)?;
        self.memory.clear();
        file.write_all(body)
    }

    /// Ends the writing.
    pub fn rewind(&mut self) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        file.write_all(&self.memory)?;
        self.memory.clear();
        file.rewind()
    }

    pub fn read(&mut self) -> io::Result<Option<Held<'_>>> {
        let place = self.read;
        if place == self.length {
            return Ok(None);
        }
        let &[kind, low, high, a, b, c, d] = self.take(PREFIX)? else {
            return Err(io::ErrorKind::UnexpectedEof.into());
        };
        let body = self.take(u32::from_le_bytes([a, b, c, d]) as usize)?;
        Ok(Some(Held { place, kind, flags: u16::from_le_bytes([low, high]), body }))
    }

    fn take(&mut self, length: usize) -> io::Result<&[u8]> {
        let missing = (self.cursor + length).saturating_sub(self.memory.len());
        if let Some(file) = self.file.as_mut().filter(|_| missing > 0) {
            self.memory.drain(..self.cursor);
            self.cursor = 0;
            self.memory.reserve_exact(missing + READ_AHEAD);
            file.take((missing + READ_AHEAD) as u64).read_to_end(&mut self.memory)?;
        }
        let bytes = self.memory.get(self.cursor..self.cursor + length).ok_or(io::ErrorKind::UnexpectedEof)?;
        self.cursor += length;
        self.read += length as u64;
        Ok(bytes)
    }
}
