//! One server's files as one log. It goes on to the next file only where nothing can be missing in between.

use std::fs;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use binlog::events::header::{CHECKSUM_LENGTH, FIRST_OFFSET, kind};
use binlog::events::{Assembler, Format, Restart, Transaction};
use client::Cancel;
use model::error::{Error, ErrorCode};
use model::position::{Position, Time};
use model::resume_point::ResumePoint;

use super::frames::{Frames, seconds, unreadable};

/// Servers pad a file's number to so many digits.
const DIGITS: usize = 6;

#[derive(Clone)]
pub struct Folder {
    /// A folder, or one file.
    pub path: PathBuf,
    /// Where large transactions are held.
    pub spool_folder: PathBuf,
    pub cancel: Cancel,
}

pub struct Series {
    folder: Folder,
    frames: Frames,
    pub format: Format,
    assembler: Assembler,
    last_kind: u8,
}

pub enum Reached {
    /// [`Series::transaction`] gives it.
    Transaction,
    /// An event between transactions.
    Other,
    /// For now.
    End,
    Gap(Gap),
}

pub struct Gap {
    /// A sentence for the user.
    pub cause: String,
    /// The file after it.
    pub next: Position,
}

impl Folder {
    /// The tops of its binlogs, in order.
    pub(super) fn list(&self) -> Result<Vec<Position>, Error> {
        let (path, mut files) = (&self.path, Vec::new());
        if !path.is_dir() {
            fs::metadata(path).map_err(|error| unreadable(path, error))?;
            return Ok(vec![Position::new(&path.file_name().unwrap_or_default().to_string_lossy(), FIRST_OFFSET)]);
        }
        for entry in fs::read_dir(path).map_err(|error| unreadable(path, error))? {
            let name = entry.map_err(|error| unreadable(path, error))?.file_name();
            let file = name.to_str().map(|name| Position::new(name, FIRST_OFFSET));
            files.extend(file.filter(|file| {
                let numbered = file.file_number().is_some() && file.file.len() > file.series().len() + DIGITS;
                numbered && !file.file.starts_with('.') && !file.series().ends_with("relay-bin")
            }));
        }
        files.sort();
        Ok(files)
    }

    /// The first file. A folder must hold one log.
    pub(super) fn first(&self) -> Result<Position, Error> {
        let (files, path) = (self.list()?, self.path.display());
        let refuse = |message, detail: String, hint| Err(Error::new(ErrorCode::BadArgument, message, detail, hint));
        let Some(first) = files.first() else {
            let detail = "No file in it has a name such as binlog.000007.".into();
            return refuse(
                format!("\"{path}\" holds no binlog"),
                detail,
                "Name the folder that holds them, or one file.",
            );
        };
        if let Some(other) = files.iter().find(|other| other.series() != first.series()) {
            let detail = format!("It has both {} and {}.", first.file, other.file);
            return refuse(format!("\"{path}\" holds more than one log"), detail, "Give each log a folder of its own.");
        }
        Ok(first.clone())
    }

    /// Those of the same log, in order.
    pub(super) fn after(&self, position: &Position) -> Result<Vec<Position>, Error> {
        let mut files = self.list()?;
        files.retain(|file| file.series() == position.series() && file.file_number() > position.file_number());
        Ok(files)
    }

    pub(super) fn path_of(&self, file: &Position) -> PathBuf {
        if self.path.is_dir() { self.path.join(&*file.file) } else { self.path.clone() }
    }

    /// `None` if the file is not there, or not yet.
    pub(super) fn open(&self, file: &Position) -> Result<Option<(Frames, Format)>, Error> {
        let path = self.path_of(file);
        if is_missing(&path) { Ok(None) } else { Frames::open_begun(&path) }
    }

    /// The next file of the log that has anything in it.
    fn open_after(&self, position: &Position) -> Result<Option<(Position, Frames, Format)>, Error> {
        let Some(number) = position.file_number().filter(|_| self.path.is_dir()) else { return Ok(None) };
        let next = Position::new(&format!("{}.{:0DIGITS$}", position.series(), number.saturating_add(1)), FIRST_OFFSET);
        let usual = next.file_number() > Some(number) && fs::metadata(self.path_of(&next)).is_ok();
        if let Some((frames, format)) = if usual { self.open(&next)? } else { None } {
            return Ok(Some((next, frames, format)));
        }
        for file in self.after(position)? {
            if let Some((frames, format)) = self.open(&file)? {
                return Ok(Some((file, frames, format)));
            }
        }
        Ok(None)
    }
}

impl Series {
    /// Stands before the file's first transaction. With no `server`, the file's own id names it.
    pub fn at_top(folder: &Folder, file: &Position, server: Option<&str>) -> Result<Self, Error> {
        let (frames, format) = Frames::open(&folder.path_of(file))?;
        let server = server.map_or_else(|| format.header.server_id.to_string(), String::from);
        let top = ResumePoint::new(server, Position::new(&file.file, FIRST_OFFSET));
        let mut series = Self::new(folder, frames, format, top)?;
        let next = series.frames.peek().ok().flatten();
        if next.is_some_and(|next| matches!(next.kind, kind::PREVIOUS_GTIDS | kind::GTID_LIST)) {
            series.feed()?;
        }
        Ok(series)
    }

    pub fn resume(folder: &Folder, resume_point: &ResumePoint) -> Result<Result<Self, Gap>, Error> {
        let position = &resume_point.position;
        let Some((mut frames, format)) = folder.open(position)?.filter(|(frames, _)| frames.length >= position.offset)
        else {
            let cause = format!("The files no longer hold {position}.");
            return match folder.open_after(position)? {
                Some((next, ..)) => Ok(Err(Gap { cause, next })),
                None => Err(Error::new(ErrorCode::Unreachable, "a binlog file is gone", cause, "Bring it back.")),
            };
        };
        let last_kind = check_fingerprint(&mut frames, &format, resume_point)?;
        // MySQL's list counts only once a transaction has a GTID, so until then no resume point holds it.
        if last_kind == kind::PREVIOUS_GTIDS && resume_point.gtids.is_none() {
            return Self::at_top(folder, position, Some(&resume_point.server)).map(Ok);
        }
        frames.seek(FIRST_OFFSET)?;
        let mut series = Self { last_kind, ..Self::new(folder, frames, format, resume_point.clone())? };
        series.frames.seek(series.resume_point().position.offset)?;
        Ok(Ok(series))
    }

    fn new(folder: &Folder, frames: Frames, format: Format, resume_point: ResumePoint) -> Result<Self, Error> {
        let assembler = Assembler::new(resume_point, folder.spool_folder.clone());
        let mut series = Self { folder: folder.clone(), frames, format, assembler, last_kind: kind::FORMAT };
        series.feed()?;
        Ok(series)
    }

    /// Goes on after a gap. Gives the time by which all that is missing was committed.
    pub fn after_gap(folder: &Folder, gap: &Gap, server: &str) -> Result<(Self, Time), Error> {
        let series = Self::at_top(folder, &gap.next, Some(server))?;
        // A file's time is rounded down.
        let time = seconds(series.format.header.seconds.saturating_add(1));
        Ok((series, time))
    }

    pub fn resume_point(&self) -> &ResumePoint {
        self.assembler.resume_point()
    }

    /// Leaves table maps and rows out of the transactions.
    pub fn statements_only(mut self) -> Self {
        self.assembler.statements_only();
        self
    }

    /// The restart of the server that lies just before the resume point, if the last event began a file.
    pub fn take_restart(&mut self) -> Option<Restart> {
        self.assembler.take_restart()
    }

    pub fn transaction(&mut self) -> Transaction<'_> {
        self.assembler.transaction()
    }

    /// May be called again at the end and at a gap, as files grow and arrive.
    pub fn advance(&mut self) -> Result<Reached, Error> {
        loop {
            self.folder.cancel.check()?;
            match self.feed()? {
                Some(true) => return Ok(Reached::Transaction),
                Some(false) if self.is_between() => return Ok(Reached::Other),
                Some(false) => {}
                None => {
                    // In this order, so that the file has had all the time to grow that it had before the next came.
                    let next = self.folder.open_after(&self.resume_point().position)?;
                    if self.has_grown()? {
                        continue;
                    }
                    let Some((next, frames, format)) = next else { return Ok(Reached::End) };
                    if let Some(cause) = self.missing_before(&next, &format) {
                        return Ok(Reached::Gap(Gap { cause, next }));
                    }
                    self.assembler.resume_after(self.last_kind);
                    self.assembler.turn_to(&next.file);
                    (self.frames, self.format) = (frames, format);
                }
            }
        }
    }

    fn feed(&mut self) -> Result<Option<bool>, Error> {
        let fed = self.frames.feed(&mut self.assembler)?;
        self.last_kind = fed.map_or(self.last_kind, |(kind, _)| kind);
        Ok(fed.map(|(_, ended)| ended))
    }

    fn is_between(&self) -> bool {
        self.frames.offset() == self.resume_point().position.offset
    }

    /// Opens the file anew, since a longer copy may have taken its name.
    fn has_grown(&mut self) -> Result<bool, Error> {
        let Some((mut frames, format)) = self.folder.open(&self.resume_point().position)? else { return Ok(false) };
        if frames.length < self.frames.offset() {
            return Ok(false);
        }
        if frames.length == self.frames.length {
            self.format = format;
            return Ok(false);
        }
        check_fingerprint(&mut frames, &format, self.resume_point())?;
        frames.seek(self.frames.offset())?;
        (self.frames, self.format) = (frames, format);
        Ok(true)
    }

    fn missing_before(&self, next: &Position, format: &Format) -> Option<String> {
        let position = &self.resume_point().position;
        if next.file_number() != position.file_number().and_then(|number| number.checked_add(1)) {
            return Some(format!("The files between {} and {} are missing.", position.file, next.file));
        }
        let whole = self.frames.length == position.offset;
        let closed = whole && matches!(self.last_kind, kind::ROTATE | kind::STOP);
        // After a crash MySQL trims the file and marks it closed. On MariaDB the next file's GTIDs show any loss.
        let crashed = format.after_start && (format.server.is_mariadb() || (whole && !self.format.in_use()));
        (!closed && !crashed).then(|| format!("{} is cut short at offset {}.", position.file, position.offset))
    }
}

fn is_missing(path: &Path) -> bool {
    fs::metadata(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// The type of the event before the resume point, or an error if this is not the file that was read.
fn check_fingerprint(frames: &mut Frames, format: &Format, resume_point: &ResumePoint) -> Result<u8, Error> {
    let ResumePoint { position, fingerprint, .. } = resume_point;
    let replaced = || {
        let detail = format!("{} is not the file that was read up to offset {}.", position.file, position.offset);
        let hint = "Bring the old file back and call mysql_cdc.resume(). Another log needs a source of its own.";
        Error::new(ErrorCode::Gap, "a binlog file was replaced", detail, hint)
    };
    if fingerprint.file_created.is_some_and(|created| created != format.header.seconds) {
        return Err(replaced());
    }
    let Some(event) = fingerprint.last_event else { return Ok(kind::FORMAT) };
    frames.seek(event.offset)?;
    let header = frames.peek().ok().flatten().ok_or_else(replaced)?;
    let (trailer, mut sum) = (if format.checksums { CHECKSUM_LENGTH as u64 } else { 0 }, crc32fast::Hasher::new());
    let summed = frames.stream(position.offset.saturating_sub(trailer), |input| {
        while let bytes @ [_, ..] = input.fill_buf()? {
            sum.update(bytes);
            let length = bytes.len();
            input.consume(length);
        }
        Ok(())
    });
    summed.map_err(|error| unreadable(&frames.path, error))?;
    if sum.finalize() == event.checksum { Ok(header.kind) } else { Err(replaced()) }
}
