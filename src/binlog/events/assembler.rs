//! Follows a log event by event: checks each, knows where it lies, and moves the bookmark between transactions.

use std::io::{self, BufRead, Read};
use std::mem;
use std::path::PathBuf;

use super::bytes::Bytes;
use super::group::{Group, Stage};
use super::gtids::{self, Opening};
use super::header::{self, CHECKSUM_LENGTH, FIRST_OFFSET, Header, kind, split_checksum};
use super::payload::{self, Summed, Unpacker};
use super::{Cause, Damage, Fate, Format, Transaction};
use crate::model::bookmark::{Bookmark, Fingerprint};
use crate::model::gtid::GtidSet;
use crate::model::position::{Position, Time};
use crate::model::server::{Flavor, Server};

const WRONG_CHECKSUM: Cause = Cause::Bytes("an event does not match its checksum");
const WRONG_LENGTH: Cause = Cause::Bytes("an event is not as long as its header says");

/// The server was stopped or crashed between two files.
#[derive(Clone, Debug)]
pub struct Restart {
    /// The end of what it had logged before.
    pub before: Bookmark,
    pub crashed: bool,
    /// When it began the new file.
    pub time: Time,
}

/// Is pushed a file's format event, and then the events from the bookmark on. It is of no use after an error.
pub struct Assembler {
    bookmark: Bookmark,
    /// After the last event; ahead of the bookmark while a transaction is open.
    cursor: Position,
    server: Server,
    /// Whether this file's events end in a checksum; `None` before a format event.
    checksums: Option<bool>,
    verifies: bool,
    /// The GTIDs before this file, while the bookmark has none: the server may turn out to log them.
    listed: Option<GtidSet>,
    /// Reading began at the top of a file, so its list of earlier GTIDs is news and not a sign of loss.
    awaits_first_list: bool,
    group: Group,
    group_start: u64,
    last_seconds: u32,
    /// Whether the last event was the one that a server writes as it shuts down.
    stopped: bool,
    restart: Option<Restart>,
    unpacker: Unpacker,
    /// Making a hasher probes the processor; copying one does not.
    empty_sum: crc32fast::Hasher,
}

impl Assembler {
    pub fn new(bookmark: Bookmark, spool_folder: PathBuf) -> Self {
        Self {
            cursor: bookmark.position.clone(),
            awaits_first_list: bookmark.position.offset <= FIRST_OFFSET,
            bookmark,
            server: Server { flavor: Flavor::MySql, version: 0 },
            checksums: None,
            verifies: true,
            listed: None,
            group: Group::new(spool_folder),
            group_start: 0,
            last_seconds: 0,
            stopped: false,
            restart: None,
            unpacker: Unpacker::default(),
            empty_sum: crc32fast::Hasher::new(),
        }
    }

    pub fn bookmark(&self) -> &Bookmark {
        &self.bookmark
    }

    /// Leaves table maps and rows out of transactions from now on.
    pub fn statements_only(&mut self) {
        self.group.keeps_rows = false;
    }

    /// Lets damage through to the parsers, which is what a fuzzer is after.
    pub fn ignore_checksums(&mut self) {
        self.verifies = false;
    }

    /// Is next pushed this file's format event. A server says the same with an artificial rotate event.
    pub fn turn_to(&mut self, file: &str) {
        (self.cursor, self.checksums) = (Position::new(file, FIRST_OFFSET), None);
    }

    /// The restart that lies just before the bookmark, if the last event began a file.
    pub fn take_restart(&mut self) -> Option<Restart> {
        self.restart.take()
    }

    /// Is told the type of the event that ends at the bookmark, which is not pushed.
    pub fn resume_after(&mut self, event_kind: u8) {
        self.stopped = event_kind == kind::STOP;
    }

    /// The checksum that a seal holds for this event of the current file.
    pub fn fingerprint(&self, event: &[u8]) -> Option<u32> {
        self.verify(event).ok().map(|(_, checksum)| checksum)
    }

    /// True if the event ends a transaction, which [`Self::transaction`] then gives until the next push.
    pub fn push(&mut self, event: &[u8]) -> Result<bool, Damage> {
        self.step(|assembler| assembler.read_event(event))
    }

    /// Like [`Self::push`], for a payload event alone, which can be too large to hold.
    pub fn push_payload(&mut self, event: &mut impl BufRead) -> Result<bool, Damage> {
        self.step(|assembler| assembler.read_payload(event))
    }

    /// The one that the last push ended.
    pub fn transaction(&mut self) -> Transaction<'_> {
        let group = &mut self.group;
        Transaction {
            bookmark: &self.bookmark,
            server: self.server,
            time: group.opening.committed.unwrap_or(Time::from_seconds(self.last_seconds)),
            gtid: group.opening.gtid.clone(),
            connection_id: group.connection_id,
            fate: group.fate.clone(),
            spool: &mut group.spool,
            undone: &group.undone,
        }
    }

    fn step(&mut self, read: impl FnOnce(&mut Self) -> Result<bool, Cause>) -> Result<bool, Damage> {
        if self.group.stage == Stage::Ended {
            self.group.close();
        }
        read(self).map_err(|cause| Damage { position: self.cursor.clone(), cause })
    }

    fn read_event(&mut self, mut event: &[u8]) -> Result<bool, Cause> {
        let header = Header::parse(event)?;
        if header.length as usize != event.len() {
            return Err(WRONG_LENGTH);
        }
        match header.kind {
            kind::ROTATE if header.is_artificial() => return self.turn_to_file(event).map(|()| false),
            // A reader that asks by position is sent every event, so a heartbeat has nothing to add.
            kind::HEARTBEAT | kind::HEARTBEAT_V2 => return Ok(false),
            kind::FORMAT => return self.read_format(&header, event).map(|()| false),
            kind::PAYLOAD => return self.read_payload(&mut event),
            _ => {}
        }
        let (body, checksum) = self.verify(event)?;
        if header.is_artificial() || header.is_repeated() {
            return Ok(false);
        }
        let end = self.end_of(&header)?;
        match header.kind {
            kind::GTID | kind::ANONYMOUS_GTID | kind::TAGGED_GTID | kind::MARIADB_GTID => {
                let cut_off = self.group.stage != Stage::Between;
                self.group.open(Opening::parse(&header, body, self.group.opening.gtid.as_ref())?);
                self.group_start = end - u64::from(header.length);
                // A crash would have ended the file, so nothing vouches that what is dropped here was rolled back.
                if cut_off {
                    self.group.incident()?;
                }
            }
            kind::PREVIOUS_GTIDS => self.compare(gtids::previous(body)?)?,
            kind::GTID_LIST => self.compare(gtids::list(body)?)?,
            // The artificial one that follows names the next file, after a crash or a stop too.
            kind::ROTATE => {}
            _ => {
                let length = self.group.opening.length.filter(|_| self.group.stage == Stage::Opened);
                let more_follows = length.is_some_and(|length| end.saturating_sub(self.group_start) < length);
                self.group.push(&header, body, more_follows)?;
            }
        }
        self.pass(&header, end, checksum)
    }

    fn read_payload(&mut self, event: &mut impl BufRead) -> Result<bool, Cause> {
        let mut head = [0; header::LENGTH];
        event.read_exact(&mut head).map_err(|_| WRONG_LENGTH)?;
        let header = Header::parse(&head)?;
        let (end, trailer) = (self.end_of(&header)?, if self.has_checksums()? { CHECKSUM_LENGTH } else { 0 });
        let length = (header.length as usize).checked_sub(header::LENGTH + trailer).ok_or(WRONG_LENGTH)?;
        let mut body = Summed { input: event.take(length as u64), sum: self.empty_sum.clone() };
        body.sum.update(&head);
        let unpacked = match self.unpack(&mut body) {
            Err(full @ Cause::Spool(_)) => return Err(full),
            Ok(()) if body.input.limit() > 0 || self.group.stage != Stage::Ended => Err(payload::BROKEN),
            unpacked => unpacked,
        };
        // A wrong checksum is the plainer cause, so it is looked at first.
        if unpacked.is_err() {
            io::copy(&mut body, &mut io::sink()).map_err(|_| WRONG_LENGTH)?;
        }
        let checksum = body.sum.finalize();
        let mut stored = checksum.to_le_bytes();
        event.read_exact(&mut stored[..trailer]).map_err(|_| WRONG_LENGTH)?;
        if self.verifies && stored != checksum.to_le_bytes() {
            return Err(WRONG_CHECKSUM);
        }
        unpacked?;
        if !event.fill_buf().is_ok_and(<[u8]>::is_empty) {
            return Err(WRONG_LENGTH);
        }
        self.pass(&header, end, checksum)
    }

    fn unpack(&mut self, body: &mut impl BufRead) -> Result<(), Cause> {
        self.unpacker.begin(body)?;
        while let Some(header) = self.unpacker.advance(body)? {
            self.group.push(&header, self.unpacker.inner(), true)?;
        }
        Ok(())
    }

    fn has_checksums(&self) -> Result<bool, Cause> {
        self.checksums.ok_or(Cause::Bytes("the log does not start with a format event"))
    }

    /// The event's body and checksum.
    fn verify<'a>(&self, event: &'a [u8]) -> Result<(&'a [u8], u32), Cause> {
        let split = self.has_checksums()?.then(|| split_checksum(event)).transpose()?;
        let event = split.map_or(event, |(event, _)| event);
        let mut sum = self.empty_sum.clone();
        sum.update(event);
        let checksum = sum.finalize();
        if self.verifies && split.is_some_and(|(_, stored)| stored != checksum) {
            return Err(WRONG_CHECKSUM);
        }
        Ok((event.get(header::LENGTH..).ok_or(WRONG_LENGTH)?, checksum))
    }

    fn end_of(&self, header: &Header) -> Result<u64, Cause> {
        let end = header.end_after(self.cursor.offset);
        match (end - self.cursor.offset).checked_sub(header.length.into()) {
            Some(0) => Ok(end),
            // MariaDB leaves out the annotations that were not asked for.
            Some(gap) if self.server.is_mariadb() && gap <= header::MAX_EVENT_LENGTH as u64 => Ok(end),
            _ => Err(Cause::Bytes("an event does not start where the one before it ended")),
        }
    }

    /// Moves past an event. True if it ends a transaction that was not read before.
    fn pass(&mut self, header: &Header, end: u64, checksum: u32) -> Result<bool, Cause> {
        self.cursor.offset = end;
        self.stopped = header.kind == kind::STOP;
        if matches!(self.group.stage, Stage::Opened | Stage::Begun) {
            return Ok(false);
        }
        self.bookmark.position.offset = end;
        self.bookmark.seal.last_event = Some(Fingerprint { offset: end - u64::from(header.length), checksum });
        if self.group.stage == Stage::Between {
            return Ok(false);
        }
        self.last_seconds = header.seconds;
        self.group.spool.rewind().map_err(Cause::Spool)?;
        Ok(matches!(header.kind, kind::PREVIOUS_GTIDS | kind::GTID_LIST) || self.count_transaction())
    }

    /// Adds its GTID to the bookmark. False if it was read from another server already.
    fn count_transaction(&mut self) -> bool {
        let (bookmark, listed) = (&mut self.bookmark, self.listed.take());
        let Some(gtid) = &self.group.opening.gtid else {
            // GTIDs no longer tell all that happened. MariaDB has one for all but an incident.
            bookmark.gtids.take_if(|_| !self.server.is_mariadb());
            return true;
        };
        if bookmark.gtids.is_none() {
            bookmark.gtids = listed;
        }
        let repeated = bookmark.read_elsewhere.as_ref().is_some_and(|read| read.contains(gtid));
        if let Some(gtids) = &mut bookmark.gtids {
            gtids.insert(gtid);
            bookmark.read_elsewhere.take_if(|read| gtids.contains_all(read));
        }
        !repeated
    }

    /// Holds a file's list of earlier GTIDs against those that were read.
    fn compare(&mut self, listed: GtidSet) -> Result<(), Cause> {
        let first = mem::take(&mut self.awaits_first_list);
        let missed = !first && self.bookmark.gtids.as_ref().is_some_and(|read| !read.contains_all(&listed));
        match &mut self.bookmark.gtids {
            // A domain can be deleted.
            gtids if self.server.is_mariadb() => *gtids = Some(listed),
            // MySQL does not list those that it was only told of, by `SET gtid_purged`.
            Some(gtids) => gtids.insert_all(&listed),
            None => self.listed = Some(listed),
        }
        if missed {
            self.group.incident()?;
            self.group.end(Fate::Committed);
        }
        Ok(())
    }

    fn turn_to_file(&mut self, event: &[u8]) -> Result<(), Cause> {
        // Whether it has a checksum depends on the sender's flavour and on the file before, so look.
        let checked = split_checksum(event).ok().filter(|&(event, stored)| crc32fast::hash(event) == stored);
        let mut bytes = Bytes(checked.map_or(event, |(event, _)| event));
        let (_header, offset) = (bytes.take(header::LENGTH as u64)?, bytes.u64()?);
        let next = str::from_utf8(bytes.0).ok().map(|file| Position::new(file, offset));
        let next = next.filter(|next| next.offset == FIRST_OFFSET && next.file_number().is_some());
        self.turn_to(&next.ok_or(Cause::Bytes("a rotate event does not name the start of a file"))?.file);
        Ok(())
    }

    fn read_format(&mut self, header: &Header, event: &[u8]) -> Result<(), Cause> {
        let format = Format::parse(event)?;
        if self.verifies && !format.intact {
            return Err(WRONG_CHECKSUM);
        }
        (self.server, self.checksums) = (format.server, Some(format.checksums));
        // A transaction that is still open was cut off by a crash, and rolled back.
        self.group.close();
        if format.after_start && self.cursor.file != self.bookmark.position.file {
            let time = Time::from_seconds(header.seconds);
            self.restart = Some(Restart { before: self.bookmark.clone(), crashed: !self.stopped, time });
        }
        self.bookmark.seal.file_created = Some(header.seconds);
        if self.cursor.offset <= FIRST_OFFSET {
            self.cursor.offset = FIRST_OFFSET + u64::from(header.length);
            self.bookmark.position = self.cursor.clone();
            // The sender alters this event, so it has no fingerprint.
            self.bookmark.seal.last_event = None;
        }
        Ok(())
    }
}
