//! Holds one transaction's events: in memory while they are few, and then in a file that has no name.
//!
//! A spool is used in rounds: it is written, rewound, read once, and cleared.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;

use crate::bytes::{ByteReader, Malformed};

const MEMORY_LIMIT: usize = 8 << 20;
const READ_AHEAD: usize = 1 << 20;
/// An event is stored as its type, its flags, the length of its body, and its body.
const PREFIX_LENGTH: usize = 7;

pub struct SpooledEvent<'a> {
    /// Where the event starts in the spool.
    pub offset: u64,
    pub kind: u8,
    pub flags: u16,
    pub body: &'a [u8],
}

pub struct Spool {
    folder: PathBuf,
    /// While the spool is written, this holds what follows the file's contents. While it is read, this holds what comes
    /// just before the file's cursor.
    memory: Vec<u8>,
    file: Option<File>,
    length: u64,
    /// How much of the whole spool has been read.
    read_offset: u64,
    /// How much of `memory` has been read.
    memory_offset: usize,
}

impl Spool {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, memory: Vec::new(), file: None, length: 0, read_offset: 0, memory_offset: 0 }
    }

    pub fn clear(&mut self) {
        self.memory.clear();
        self.memory.shrink_to(2 * MEMORY_LIMIT);
        self.file = None;
        self.length = 0;
        self.read_offset = 0;
        self.memory_offset = 0;
    }

    /// Returns the offset that the next event will have.
    pub fn end(&self) -> u64 {
        self.length
    }

    pub fn push(&mut self, kind: u8, flags: u16, body: &[u8]) -> io::Result<()> {
        self.length += (PREFIX_LENGTH + body.len()) as u64;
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

    /// Ends the writing, so that the events can be read from the first on.
    pub fn rewind(&mut self) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        file.write_all(&self.memory)?;
        self.memory.clear();
        file.rewind()
    }

    pub fn read(&mut self) -> io::Result<Option<SpooledEvent<'_>>> {
        let offset = self.read_offset;
        if offset == self.length {
            return Ok(None);
        }
        let cut_short = |Malformed| io::ErrorKind::UnexpectedEof;
        let mut prefix = ByteReader::new(self.take(PREFIX_LENGTH)?);
        let kind = prefix.u8().map_err(cut_short)?;
        let flags = prefix.u16().map_err(cut_short)?;
        let body_length = prefix.u32().map_err(cut_short)?;
        let body = self.take(body_length as usize)?;
        Ok(Some(SpooledEvent { offset, kind, flags, body }))
    }

    fn take(&mut self, length: usize) -> io::Result<&[u8]> {
        let missing = (self.memory_offset + length).saturating_sub(self.memory.len());
        if missing > 0
            && let Some(file) = &mut self.file
        {
            self.memory.drain(..self.memory_offset);
            self.memory_offset = 0;
            self.memory.reserve_exact(missing + READ_AHEAD);
            file.take((missing + READ_AHEAD) as u64).read_to_end(&mut self.memory)?;
        }
        let bytes =
            self.memory.get(self.memory_offset..self.memory_offset + length).ok_or(io::ErrorKind::UnexpectedEof)?;
        self.memory_offset += length;
        self.read_offset += length as u64;
        Ok(bytes)
    }
}
