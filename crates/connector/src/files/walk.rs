//! Goes through a file with two cursors. The first finds where a transaction ends and that it is sound; only then does
//! the second give its events. So a transaction of any size takes no more memory than its largest event.

use std::ops::Range;
use std::path::Path;

use binlog::events::header::{self, CHECKSUM_LENGTH, FIRST_OFFSET, Header, kind};
use binlog::events::{Assembler, Fate, Format, Unpacker};
use client::Cancel;
use model::error::Error;
use model::gtid::Gtid;
use model::position::{Position, Time};
use model::resume_point::ResumePoint;

use super::frames::Frames;

/// A whole transaction, or one event between two.
pub struct EventGroup {
    pub range: Range<u64>,
    pub commit: Option<Commit>,
}

pub struct Commit {
    pub time: Time,
    pub gtid: Option<Gtid>,
    pub fate: Fate,
}

pub struct EventGroups {
    frames: Frames,
    assembler: Assembler,
}

impl EventGroups {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (frames, _) = Frames::open(path)?;
        let top = ResumePoint::new("", Position::new(&frames.name(), FIRST_OFFSET));
        let mut assembler = Assembler::new(top, std::env::temp_dir());
        assembler.statements_only();
        Ok(Self { frames, assembler })
    }

    pub fn advance(&mut self, cancel: &Cancel) -> Result<Option<EventGroup>, Error> {
        let start = self.reached();
        while let Some((_, ended)) = self.frames.feed(&mut self.assembler)? {
            cancel.check()?;
            if self.reached() > start {
                let commit = ended.then(|| self.assembler.transaction());
                let commit = commit.map(|ended| Commit { time: ended.time, gtid: ended.gtid, fate: ended.fate });
                return Ok(Some(EventGroup { range: start..self.reached(), commit }));
            }
        }
        Ok(None)
    }

    /// After the last passage.
    pub fn warning(&self) -> Option<String> {
        let (path, offset) = (self.frames.path.display(), self.reached());
        (offset < self.frames.length)
            .then(|| format!("{path} is cut short: its last transaction, from offset {offset} on, is left out"))
    }

    fn reached(&self) -> u64 {
        self.assembler.resume_point().position.offset
    }
}

pub struct RawEvent<'a> {
    pub header: Header,
    /// Empty for a compressed transaction, whose events follow.
    pub body: &'a [u8],
    /// Inside a compressed transaction, the place of all of that.
    pub place: Range<u64>,
    pub path: &'a Path,
}

/// The second cursor.
pub struct RawEvents {
    pub format: Format,
    frames: Frames,
    path: Box<Path>,
    end: u64,
    unpacker: Unpacker,
    payload: Option<Range<u64>>,
}

impl RawEvents {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (frames, format) = Frames::open(path)?;
        Ok(Self { format, frames, path: path.into(), end: 0, unpacker: Unpacker::default(), payload: None })
    }

    pub fn enter(&mut self, passage: &Range<u64>) -> Result<(), Error> {
        (self.end, self.payload) = (passage.end, None);
        self.frames.seek(passage.start)
    }

    pub fn advance(&mut self) -> Result<Option<RawEvent<'_>>, Error> {
        let (trailer, path) = (if self.format.checksums { CHECKSUM_LENGTH } else { 0 }, &*self.path);
        if let Some(place) = self.payload.clone() {
            let inner = self.frames.stream(place.end - trailer as u64, |body| self.unpacker.advance(body));
            if let Some(header) = inner.map_err(|cause| self.frames.damage(place.start, cause))? {
                return Ok(Some(RawEvent { header, body: self.unpacker.inner(), place, path }));
            }
            self.payload = None;
            self.frames.seek(place.end)?;
        }
        let start = self.frames.offset();
        if start >= self.end {
            return Ok(None);
        }
        let header = self.frames.peek()?.filter(|header| header.length as usize >= header::LENGTH + trailer);
        let header = header.ok_or_else(|| self.frames.damage(start, "it changed while it was being read"))?;
        let (place, length) = (start..start + u64::from(header.length), header.length as usize);
        if header.kind != kind::PAYLOAD {
            let body = &self.frames.read(length)?[header::LENGTH..length - trailer];
            return Ok(Some(RawEvent { header, body, place, path }));
        }
        self.frames.seek(start + header::LENGTH as u64)?;
        let begun = self.frames.stream(place.end - trailer as u64, |body| self.unpacker.begin(body));
        begun.map_err(|cause| self.frames.damage(start, cause))?;
        self.payload = Some(place.clone());
        Ok(Some(RawEvent { header, body: &[], place, path }))
    }
}

impl RawEvent<'_> {
    pub fn damage(&self, cause: impl std::fmt::Display) -> Error {
        super::frames::damage(self.path, self.place.start, cause)
    }
}
