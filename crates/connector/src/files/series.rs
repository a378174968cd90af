//! Reads one server's files as one log, while the files may still grow and arrive.
//!
//! A series goes on to the next file only where nothing can be missing in between. The next file must have the next
//! number, and the present one must either be closed by its server or have been cut off by a crash. Anything else is a
//! [`Gap`], and the caller chooses whether to wait, to fail or to go on after it.

use std::io::{self, BufRead};

use binlog::events::header::{CHECKSUM_LENGTH, FIRST_OFFSET, kind};
use binlog::events::{Assembler, FormatDescription, Restart, Transaction};
use model::error::{Error, ErrorCode};
use model::position::{Position, Time};
use model::resume_point::ResumePoint;

use super::binlog_file::{BinlogFile, FedEvent};
use super::errors::unreadable;
use super::folder::{Folder, NextFile};

pub struct FileSeries {
    folder: Folder,
    file: BinlogFile,
    /// The format of the present file.
    pub format: FormatDescription,
    assembler: Assembler,
    /// The type of the last event that was read.
    last_kind: u8,
}

/// What [`FileSeries::advance`] came to.
pub enum Reached {
    /// A transaction has ended, and [`FileSeries::transaction`] gives it.
    Transaction,
    /// An event between two transactions was read.
    Other,
    /// The files hold nothing more at present.
    End,
    Gap(Gap),
}

/// A part of the log that the files lack.
pub struct Gap {
    /// This sentence tells the user what is missing.
    pub cause: String,
    /// The start of the first file after the gap.
    pub next: Position,
}

pub enum ResumedSeries {
    InPlace(Box<FileSeries>),
    /// The files hold only what came later.
    AfterGap(Gap),
}

impl FileSeries {
    /// Opens a series just before the file's first transaction. If no `server` is given, the server id in the file is
    /// the server's name.
    pub fn at_top(folder: &Folder, file: &Position, server: Option<&str>) -> Result<Self, Error> {
        let (opened, format) = BinlogFile::open(&folder.path_of(file))?;
        let server = server.map_or_else(|| format.header.server_id.to_string(), String::from);
        let top = ResumePoint::new(server, Position::new(&file.file, FIRST_OFFSET));
        let mut series = Self::new(folder, opened, format, top)?;
        if let Ok(Some(next)) = series.file.peek()
            && matches!(next.kind, kind::PREVIOUS_GTIDS | kind::GTID_LIST)
        {
            series.feed()?;
        }
        Ok(series)
    }

    /// Opens a series at a resume point, or returns the gap if the files hold only what came later.
    pub fn resume(folder: &Folder, resume_point: &ResumePoint) -> Result<ResumedSeries, Error> {
        let position = &resume_point.position;
        let opened = folder.open(position)?.filter(|(file, _)| file.length >= position.offset);
        let Some((mut file, format)) = opened else {
            let cause = format!("The files no longer hold {position}.");
            return match folder.open_after(position)? {
                Some(next) => Ok(ResumedSeries::AfterGap(Gap { cause, next: next.start })),
                None => Err(Error::new(
                    ErrorCode::Unreachable,
                    "a binlog file is gone",
                    cause,
                    "Put the file back in the source's folder.",
                )),
            };
        };
        let last_kind = check_fingerprint(&mut file, &format, resume_point)?;
        // MySQL's list of earlier GTIDs counts only once a transaction has a GTID. Until then no resume point holds the
        // list, so it is read again.
        if last_kind == kind::PREVIOUS_GTIDS && resume_point.gtids.is_none() {
            return Self::at_top(folder, position, Some(&resume_point.server))
                .map(|series| ResumedSeries::InPlace(series.into()));
        }
        file.seek(FIRST_OFFSET)?;
        let mut series = Self::new(folder, file, format, resume_point.clone())?;
        series.last_kind = last_kind;
        series.file.seek(series.resume_point().position.offset)?;
        Ok(ResumedSeries::InPlace(series.into()))
    }

    /// Opens a series after a gap. Also returns the time by which all that is missing was committed.
    pub fn after_gap(folder: &Folder, gap: &Gap, server: &str) -> Result<(Self, Time), Error> {
        let series = Self::at_top(folder, &gap.next, Some(server))?;
        // A file's time is rounded down.
        let time = Time::from_seconds(series.format.header.seconds.saturating_add(1));
        Ok((series, time))
    }

    /// Reads the format event, at which `file` must stand.
    fn new(folder: &Folder, file: BinlogFile, format: FormatDescription, from: ResumePoint) -> Result<Self, Error> {
        debug_assert_eq!(file.offset(), FIRST_OFFSET);
        let assembler = Assembler::new(from, folder.spool_folder.clone());
        let mut series = Self { folder: folder.clone(), file, format, assembler, last_kind: kind::FORMAT };
        series.feed()?;
        Ok(series)
    }

    pub fn resume_point(&self) -> &ResumePoint {
        self.assembler.resume_point()
    }

    /// Returns when the server began the present file.
    pub(super) fn file_created(&self) -> Time {
        Time::from_seconds(self.format.header.seconds)
    }

    /// Leaves table maps and rows out of the transactions.
    pub fn statements_only(mut self) -> Self {
        self.assembler.statements_only();
        self
    }

    /// Returns the restart of the server that lies just before the resume point, if the last event began a file.
    pub fn take_restart(&mut self) -> Option<Restart> {
        self.assembler.take_restart()
    }

    /// Returns the transaction that the last [`Self::advance`] reached.
    pub fn transaction(&mut self) -> Transaction<'_> {
        self.assembler.transaction()
    }

    /// Reads on until the resume point moves. It may be called again at the end and at a gap, as files grow and arrive.
    pub fn advance(&mut self) -> Result<Reached, Error> {
        loop {
            self.folder.cancel.check()?;
            if let Some(event) = self.feed()? {
                if event.ends_transaction {
                    return Ok(Reached::Transaction);
                }
                if self.is_between_transactions() {
                    return Ok(Reached::Other);
                }
                continue;
            }
            // The next file is looked for first. Then all that was added to this file before the next one came is seen.
            let next = self.folder.open_after(&self.resume_point().position)?;
            if self.reopen_if_grown()? {
                continue;
            }
            let Some(next) = next else { return Ok(Reached::End) };
            if let Some(cause) = self.missing_before(&next) {
                return Ok(Reached::Gap(Gap { cause, next: next.start }));
            }
            self.turn_to(next);
        }
    }

    fn feed(&mut self) -> Result<Option<FedEvent>, Error> {
        let fed = self.file.feed(&mut self.assembler)?;
        if let Some(event) = &fed {
            self.last_kind = event.kind;
        }
        Ok(fed)
    }

    fn is_between_transactions(&self) -> bool {
        self.file.offset() == self.resume_point().position.offset
    }

    fn turn_to(&mut self, next: NextFile) {
        self.assembler.resume_after(self.last_kind);
        self.assembler.turn_to(&next.start.file);
        self.file = next.file;
        self.format = next.format;
    }

    /// Returns true if there may be more to read. The file is opened anew, since a longer copy may have taken its name.
    fn reopen_if_grown(&mut self) -> Result<bool, Error> {
        let Some((mut file, format)) = self.folder.open(&self.resume_point().position)? else { return Ok(false) };
        if file.length < self.file.offset() {
            return Ok(false);
        }
        if file.length == self.file.length {
            // The server may have cleared the file's in-use flag.
            self.format = format;
            return Ok(false);
        }
        check_fingerprint(&mut file, &format, self.resume_point())?;
        file.seek(self.file.offset())?;
        self.file = file;
        self.format = format;
        Ok(true)
    }

    /// Returns a sentence that says what is missing between the present file and the next, if anything may be.
    fn missing_before(&self, next: &NextFile) -> Option<String> {
        let position = &self.resume_point().position;
        if next.start.file_number() != position.file_number().and_then(|number| number.checked_add(1)) {
            return Some(format!("The files between {} and {} are missing.", position.file, next.start.file));
        }
        let is_read_whole = self.file.length == position.offset;
        let was_closed = is_read_whole && matches!(self.last_kind, kind::ROTATE | kind::STOP);
        // After a crash MySQL trims the file and marks it closed. On MariaDB the next file's GTIDs show any loss.
        let was_trimmed = is_read_whole && !self.format.in_use();
        let ended_in_crash = next.format.after_start && (next.format.server.is_mariadb() || was_trimmed);
        if was_closed || ended_in_crash {
            return None;
        }
        Some(format!("{} is cut short at offset {}.", position.file, position.offset))
    }
}

/// Checks that this is the file that was read up to the resume point. Returns the type of the event before that point.
fn check_fingerprint(
    file: &mut BinlogFile,
    format: &FormatDescription,
    resume_point: &ResumePoint,
) -> Result<u8, Error> {
    let ResumePoint { position, fingerprint, .. } = resume_point;
    let replaced = || {
        let detail = format!("{} is not the file that was read up to offset {}.", position.file, position.offset);
        let hint =
            "Put the original file back and call mysql_cdc.resume(). To read a different binlog, add another source.";
        Error::new(ErrorCode::Gap, "a binlog file was replaced", detail, hint)
    };
    if fingerprint.file_created.is_some_and(|created| created != format.header.seconds) {
        return Err(replaced());
    }
    let Some(event) = fingerprint.last_event else { return Ok(kind::FORMAT) };
    file.seek(event.offset)?;
    let Ok(Some(header)) = file.peek() else { return Err(replaced()) };
    let trailer = if format.checksums { CHECKSUM_LENGTH as u64 } else { 0 };
    let checksum = file.stream(position.offset.saturating_sub(trailer), |event| checksum_of(event));
    let checksum = checksum.map_err(|error| unreadable(&file.path, error))?;
    if checksum == event.checksum { Ok(header.kind) } else { Err(replaced()) }
}

fn checksum_of(input: &mut impl BufRead) -> io::Result<u32> {
    let mut sum = crc32fast::Hasher::new();
    loop {
        let bytes = input.fill_buf()?;
        if bytes.is_empty() {
            return Ok(sum.finalize());
        }
        sum.update(bytes);
        let length = bytes.len();
        input.consume(length);
    }
}
