//! The second of two cursors that go through a file. It gives the events of a group that the first cursor, in
//! `groups.rs`, has found sound. They are as they are in the file, except that a compressed transaction is unpacked.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use binlog::events::header::{self, CHECKSUM_LENGTH, EventHeader, kind};
use binlog::events::{FormatDescription, Unpacker};
use model::error::Error;

use super::binlog_file::BinlogFile;
use super::errors::damage;

/// A user of these events forgets its table maps once it has more than this many.
pub const MAX_TABLE_MAPS: usize = 10_000;

pub struct RawEvent<'a> {
    pub header: EventHeader,
    /// The body is empty for a compressed transaction, whose inner events follow.
    pub body: &'a [u8],
    /// The event's offsets in the file. An event inside a compressed transaction has those of the whole transaction.
    pub range: Range<u64>,
    pub path: &'a Path,
}

impl RawEvent<'_> {
    pub fn damage(&self, cause: impl Display) -> Error {
        damage(self.path, self.range.start, cause)
    }
}

pub struct RawEvents {
    pub format: FormatDescription,
    file: BinlogFile,
    /// This copy of the file's path can be lent while the file is read.
    path: Box<Path>,
    /// The offset at which the present group ends.
    group_end: u64,
    unpacker: Unpacker,
    /// The offsets of the compressed transaction that is being unpacked.
    payload: Option<Range<u64>>,
}

impl RawEvents {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (file, format) = BinlogFile::open(path)?;
        Ok(Self { format, file, path: path.into(), group_end: 0, unpacker: Unpacker::default(), payload: None })
    }

    /// Moves to the start of the group that has these offsets.
    pub fn enter(&mut self, group: &Range<u64>) -> Result<(), Error> {
        self.group_end = group.end;
        self.payload = None;
        self.file.seek(group.start)
    }

    /// Returns the next event of the group.
    pub fn advance(&mut self) -> Result<Option<RawEvent<'_>>, Error> {
        let trailer = if self.format.checksums { CHECKSUM_LENGTH } else { 0 };
        let path = &*self.path;
        if let Some(range) = self.payload.clone() {
            let inner = self.file.stream(range.end - trailer as u64, |body| self.unpacker.advance(body));
            if let Some(header) = inner.map_err(|cause| damage(path, range.start, cause))? {
                return Ok(Some(RawEvent { header, body: self.unpacker.inner(), range, path }));
            }
            self.payload = None;
            self.file.seek(range.end)?;
        }

        let start = self.file.offset();
        if start >= self.group_end {
            return Ok(None);
        }
        let header = self.file.peek()?.filter(|header| header.length as usize >= header::LENGTH + trailer);
        let header = header.ok_or_else(|| damage(path, start, "it changed while it was being read"))?;
        let length = header.length as usize;
        let range = start..start + u64::from(header.length);
        if header.kind != kind::PAYLOAD {
            let body = &self.file.read(length)?[header::LENGTH..length - trailer];
            return Ok(Some(RawEvent { header, body, range, path }));
        }

        self.file.seek(start + header::LENGTH as u64)?;
        let begun = self.file.stream(range.end - trailer as u64, |body| self.unpacker.begin(body));
        begun.map_err(|cause| damage(path, start, cause))?;
        self.payload = Some(range.clone());
        Ok(Some(RawEvent { header, body: &[], range, path }))
    }
}
