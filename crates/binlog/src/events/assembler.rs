//! Follows a log event by event. It checks each event, knows where it lies, and moves the resume point.
//!
//! The resume point moves only between transactions, so that a reader who starts there never sees half of one:
//!
//! ```text
//! ... XID | GTID  BEGIN  TABLE_MAP  ROWS | ROWS  XID
//!         ^ resume point                 ^ cursor
//! ```
//!
//! An event must match its checksum and start where the one before it ended, or else the log is damaged. The GTIDs that
//! a file lists as earlier must all have been read, or else an incident is reported in place of the missing ones.

use std::io::{self, BufRead, Read};
use std::mem;
use std::path::PathBuf;

use model::gtid::GtidSet;
use model::position::{Position, Time};
use model::resume_point::{EventFingerprint, ResumePoint};
use model::server::{Flavor, Server};

use super::buffer::{TransactionBuffer, TransactionStage};
use super::damage::{Cause, Damage};
use super::format_description::FormatDescription;
use super::gtids::{self, GtidEvent};
use super::header::{self, CHECKSUM_LENGTH, EventHeader, FIRST_OFFSET, kind, split_checksum};
use super::payload::{self, ChecksumReader, Unpacker};
use super::transaction::{Transaction, TransactionOutcome};
use crate::bytes::ByteReader;

const WRONG_CHECKSUM: Cause = Cause::Bytes("an event does not match its checksum");
const WRONG_LENGTH: Cause = Cause::Bytes("an event is not as long as its header says");

/// The server was stopped or crashed between two files.
#[derive(Clone, Debug)]
pub struct Restart {
    /// This is the end of what the server had logged before.
    pub before: ResumePoint,
    pub crashed: bool,
    /// The server began the new file at this time.
    pub time: Time,
}

/// Turns events into transactions. Its user pushes a file's format event, and then the events from the resume point on.
/// It is of no use after an error.
pub struct Assembler {
    resume_point: ResumePoint,
    /// The position after the last event. It is ahead of the resume point while a transaction is open.
    cursor: Position,
    server: Server,
    /// Whether this file's events end in a checksum. It is `None` before a format event.
    checksums: Option<bool>,
    verifies: bool,
    /// The GTIDs before this file are kept here while the resume point has none, as the server may turn out to log
    /// them.
    listed: Option<GtidSet>,
    /// Whether reading began at the top of a file, so that its list of earlier GTIDs is news and not a sign of loss.
    awaits_first_list: bool,
    buffer: TransactionBuffer,
    /// The offset of the open transaction's GTID event.
    transaction_start: u64,
    /// The time in the header of the event that ended the last transaction.
    last_seconds: u32,
    /// The server's id in the same header. A replica keeps that of the transaction's first server.
    last_server_id: u32,
    /// Whether the last event was the one that a server writes as it shuts down.
    stopped: bool,
    restart: Option<Restart>,
    unpacker: Unpacker,
    /// Making a hasher probes the processor; copying one does not.
    empty_sum: crc32fast::Hasher,
}

impl Assembler {
    pub fn new(resume_point: ResumePoint, spool_folder: PathBuf) -> Self {
        Self {
            cursor: resume_point.position.clone(),
            awaits_first_list: resume_point.position.offset <= FIRST_OFFSET,
            resume_point,
            server: Server { flavor: Flavor::MySql, version: 0 },
            checksums: None,
            verifies: true,
            listed: None,
            buffer: TransactionBuffer::new(spool_folder),
            transaction_start: 0,
            last_seconds: 0,
            last_server_id: 0,
            stopped: false,
            restart: None,
            unpacker: Unpacker::default(),
            empty_sum: crc32fast::Hasher::new(),
        }
    }

    pub fn resume_point(&self) -> &ResumePoint {
        &self.resume_point
    }

    /// Leaves table maps and rows out of transactions from now on.
    pub fn statements_only(&mut self) {
        self.buffer.keeps_rows = false;
    }

    /// Lets damage through to the parsers, which is what a fuzzer is after.
    pub fn ignore_checksums(&mut self) {
        self.verifies = false;
    }

    /// Announces that the next event is this file's format event. A server says the same with an artificial rotate
    /// event.
    pub fn turn_to(&mut self, file: &str) {
        self.cursor = Position::new(file, FIRST_OFFSET);
        self.checksums = None;
    }

    /// Returns the restart that lies just before the resume point, if the last event began a file.
    pub fn take_restart(&mut self) -> Option<Restart> {
        self.restart.take()
    }

    /// Takes note of the type of the event that ends at the resume point, since that event is not pushed.
    pub fn resume_after(&mut self, event_kind: u8) {
        self.stopped = event_kind == kind::STOP;
    }

    /// Returns the checksum that a resume point's fingerprint would hold for this event of the current file.
    pub fn fingerprint(&self, event: &[u8]) -> Option<u32> {
        self.verify(event).ok().map(|(_, checksum)| checksum)
    }

    /// Takes the next event. Returns true if it ends a transaction, which [`Self::transaction`] then gives until the
    /// next push.
    pub fn push(&mut self, event: &[u8]) -> Result<bool, Damage> {
        self.step(|assembler| assembler.read_event(event))
    }

    /// Does what [`Self::push`] does, but only for a payload event, which can be too large to hold in memory.
    pub fn push_payload(&mut self, event: &mut impl BufRead) -> Result<bool, Damage> {
        self.step(|assembler| assembler.read_payload(event))
    }

    /// Returns the transaction that the last push ended.
    pub fn transaction(&mut self) -> Transaction<'_> {
        let buffer = &mut self.buffer;
        Transaction {
            resume_point: &self.resume_point,
            server: self.server,
            time: buffer.gtid_event.committed.unwrap_or(Time::from_seconds(self.last_seconds)),
            gtid: buffer.gtid_event.gtid.clone(),
            connection_id: buffer.connection_id,
            server_id: (!buffer.gtid_event.was_committed_before).then_some(self.last_server_id),
            outcome: buffer.outcome.clone(),
            spool: &mut buffer.spool,
            undone: &buffer.undone,
        }
    }

    fn step(&mut self, read: impl FnOnce(&mut Self) -> Result<bool, Cause>) -> Result<bool, Damage> {
        if self.buffer.stage == TransactionStage::Ended {
            self.buffer.close();
        }
        read(self).map_err(|cause| Damage { position: self.cursor.clone(), cause })
    }

    fn read_event(&mut self, mut event: &[u8]) -> Result<bool, Cause> {
        let header = EventHeader::parse(event)?;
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
                let cut_off = self.buffer.stage != TransactionStage::Between;
                self.buffer.open(GtidEvent::parse(&header, body, self.buffer.gtid_event.gtid.as_ref())?);
                self.transaction_start = end - u64::from(header.length);
                // A crash would have ended the file, so nothing vouches that what is dropped here was rolled back.
                if cut_off {
                    self.buffer.incident()?;
                }
            }
            kind::PREVIOUS_GTIDS => self.check_earlier_gtids(gtids::previous(body)?)?,
            kind::GTID_LIST => self.check_earlier_gtids(gtids::list(body)?)?,
            // The artificial one that follows names the next file, after a crash or a stop too.
            kind::ROTATE => {}
            _ => {
                let length = self.buffer.gtid_event.length.filter(|_| self.buffer.stage == TransactionStage::Opened);
                let more_follows = length.is_some_and(|length| end.saturating_sub(self.transaction_start) < length);
                self.buffer.push(&header, body, more_follows)?;
            }
        }
        self.move_past(&header, end, checksum)
    }

    fn read_payload(&mut self, event: &mut impl BufRead) -> Result<bool, Cause> {
        let mut head = [0; header::LENGTH];
        event.read_exact(&mut head).map_err(|_| WRONG_LENGTH)?;
        let header = EventHeader::parse(&head)?;
        let end = self.end_of(&header)?;
        let trailer = if self.has_checksums()? { CHECKSUM_LENGTH } else { 0 };
        let length = (header.length as usize).checked_sub(header::LENGTH + trailer).ok_or(WRONG_LENGTH)?;
        let mut body = ChecksumReader { input: event.take(length as u64), sum: self.empty_sum.clone() };
        body.sum.update(&head);
        let unpacked = match self.unpack(&mut body) {
            Err(full @ Cause::Spool(_)) => return Err(full),
            Ok(()) if body.input.limit() > 0 || self.buffer.stage != TransactionStage::Ended => Err(payload::BROKEN),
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
        self.move_past(&header, end, checksum)
    }

    fn unpack(&mut self, body: &mut impl BufRead) -> Result<(), Cause> {
        self.unpacker.begin(body)?;
        while let Some(header) = self.unpacker.advance(body)? {
            self.buffer.push(&header, self.unpacker.inner(), true)?;
        }
        Ok(())
    }

    fn has_checksums(&self) -> Result<bool, Cause> {
        self.checksums.ok_or(Cause::Bytes("the binlog does not start with a format description event"))
    }

    /// Returns the event's body and its checksum, which is computed even if the file stores none.
    fn verify<'a>(&self, event: &'a [u8]) -> Result<(&'a [u8], u32), Cause> {
        let (event, stored) = if self.has_checksums()? {
            let (summed, stored) = split_checksum(event)?;
            (summed, Some(stored))
        } else {
            (event, None)
        };
        let mut sum = self.empty_sum.clone();
        sum.update(event);
        let checksum = sum.finalize();
        if self.verifies && stored.is_some_and(|stored| stored != checksum) {
            return Err(WRONG_CHECKSUM);
        }
        Ok((event.get(header::LENGTH..).ok_or(WRONG_LENGTH)?, checksum))
    }

    /// Returns the offset after an event, and checks that the event starts at the cursor.
    fn end_of(&self, header: &EventHeader) -> Result<u64, Cause> {
        let end = header.end_after(self.cursor.offset);
        match (end - self.cursor.offset).checked_sub(header.length.into()) {
            Some(0) => Ok(end),
            // MariaDB leaves out the annotations that were not asked for.
            Some(gap) if self.server.is_mariadb() && gap <= header::MAX_EVENT_LENGTH as u64 => Ok(end),
            _ => Err(Cause::Bytes("an event does not start where the one before it ended")),
        }
    }

    /// Moves past an event. Returns true if it ends a transaction that was not read before.
    fn move_past(&mut self, header: &EventHeader, end: u64, checksum: u32) -> Result<bool, Cause> {
        self.cursor.offset = end;
        self.stopped = header.kind == kind::STOP;
        if matches!(self.buffer.stage, TransactionStage::Opened | TransactionStage::Begun) {
            return Ok(false);
        }
        self.resume_point.position.offset = end;
        self.resume_point.fingerprint.last_event =
            Some(EventFingerprint { offset: end - u64::from(header.length), checksum });
        if self.buffer.stage == TransactionStage::Between {
            return Ok(false);
        }
        self.last_seconds = header.seconds;
        self.last_server_id = header.server_id;
        self.buffer.spool.rewind().map_err(Cause::Spool)?;
        Ok(matches!(header.kind, kind::PREVIOUS_GTIDS | kind::GTID_LIST) || self.count_transaction())
    }

    /// Adds the transaction's GTID to the resume point. Returns false if it was read from another server already.
    fn count_transaction(&mut self) -> bool {
        let resume_point = &mut self.resume_point;
        let listed = self.listed.take();
        let Some(gtid) = &self.buffer.gtid_event.gtid else {
            // GTIDs no longer tell all that happened. MariaDB has one for all but an incident.
            if !self.server.is_mariadb() {
                resume_point.gtids = None;
            }
            return true;
        };
        if resume_point.gtids.is_none() {
            resume_point.gtids = listed;
        }
        let repeated = resume_point.read_elsewhere.as_ref().is_some_and(|read| read.contains(gtid));
        if let Some(gtids) = &mut resume_point.gtids {
            gtids.insert(gtid);
            resume_point.read_elsewhere.take_if(|read| gtids.contains_all(read));
        }
        !repeated
    }

    /// Compares a file's list of earlier GTIDs with those that were read. If any were missed, it makes up a transaction
    /// that holds an incident.
    fn check_earlier_gtids(&mut self, listed: GtidSet) -> Result<(), Cause> {
        let first = mem::take(&mut self.awaits_first_list);
        let missed = !first && self.resume_point.gtids.as_ref().is_some_and(|read| !read.contains_all(&listed));
        match &mut self.resume_point.gtids {
            // A domain can be deleted.
            gtids if self.server.is_mariadb() => *gtids = Some(listed),
            // MySQL does not list those that it was only told of, by `SET gtid_purged`.
            Some(gtids) => gtids.insert_all(&listed),
            None => self.listed = Some(listed),
        }
        if missed {
            self.buffer.incident()?;
            self.buffer.end(TransactionOutcome::Committed);
        }
        Ok(())
    }

    fn turn_to_file(&mut self, event: &[u8]) -> Result<(), Cause> {
        // Whether it has a checksum depends on the sender's flavour and on the file before, so look.
        let checked = split_checksum(event).ok().filter(|&(event, stored)| crc32fast::hash(event) == stored);
        let mut bytes = ByteReader::new(checked.map_or(event, |(event, _)| event));
        bytes.skip(header::LENGTH)?;
        let offset = bytes.u64()?;
        let next = str::from_utf8(bytes.rest()).ok().map(|file| Position::new(file, offset));
        let next = next.filter(|next| next.offset == FIRST_OFFSET && next.file_number().is_some());
        let next = next.ok_or(Cause::Bytes("a rotate event does not name the start of a file"))?;
        self.turn_to(&next.file);
        Ok(())
    }

    fn read_format(&mut self, header: &EventHeader, event: &[u8]) -> Result<(), Cause> {
        let format = FormatDescription::parse(event)?;
        if self.verifies && !format.intact {
            return Err(WRONG_CHECKSUM);
        }
        self.server = format.server;
        self.checksums = Some(format.checksums);
        // A transaction that is still open was cut off by a crash, and rolled back.
        self.buffer.close();
        if format.after_start && self.cursor.file != self.resume_point.position.file {
            let time = Time::from_seconds(header.seconds);
            self.restart = Some(Restart { before: self.resume_point.clone(), crashed: !self.stopped, time });
        }
        self.resume_point.fingerprint.file_created = Some(header.seconds);
        if self.cursor.offset <= FIRST_OFFSET {
            self.cursor.offset = FIRST_OFFSET + u64::from(header.length);
            self.resume_point.position = self.cursor.clone();
            // The sender alters this event, so it has no fingerprint.
            self.resume_point.fingerprint.last_event = None;
        }
        Ok(())
    }
}
