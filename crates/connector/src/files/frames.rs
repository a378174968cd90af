//! Cuts one file into events. Only those that are there in full are ever read, so no length field is trusted.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Take};
use std::path::{Path, PathBuf};

use binlog::events::header::{self, FIRST_OFFSET, Header, MAGIC, kind};
use binlog::events::{Assembler, Cause, Format};
use model::error::{Error, ErrorCode};
use model::position::Time;

const BUFFER: usize = 128 << 10;
const KEPT_CAPACITY: usize = 1 << 20;
const ENCRYPTED_MAGIC: [u8; 4] = *b"\xfdbin";

pub struct Frames {
    pub path: PathBuf,
    /// When it was opened. What is appended later is not seen.
    pub length: u64,
    input: BufReader<File>,
    offset: u64,
    event: Vec<u8>,
}

impl Frames {
    /// Stands at the format event. An error unless the file holds all of that.
    pub fn open(path: &Path) -> Result<(Self, Format), Error> {
        Self::open_begun(path)?.ok_or_else(|| not_a_binlog(path, "It ends before its first event does."))
    }

    /// `None` if the file ends before its format event does, as one may that is being copied.
    pub fn open_begun(path: &Path) -> Result<Option<(Self, Format)>, Error> {
        // Opening a pipe would block.
        if !fs::metadata(path).map_err(|error| unreadable(path, error))?.is_file() {
            return Err(not_a_binlog(path, "It is not a regular file."));
        }
        let file = File::open(path).map_err(|error| unreadable(path, error))?;
        let length = file.metadata().map_err(|error| unreadable(path, error))?.len();
        let input = BufReader::with_capacity(BUFFER, file);
        let mut frames = Self { path: path.into(), length, input, offset: 0, event: Vec::new() };
        match frames.read(length.min(FIRST_OFFSET) as usize)? {
            magic if MAGIC.starts_with(magic) => {}
            magic if magic == ENCRYPTED_MAGIC => return Err(encrypted(path)),
            _ => return Err(not_a_binlog(path, "It does not start as one does. If it is compressed, unpack it.")),
        }
        let Some(header) = frames.peek()? else { return Ok(None) };
        if header.kind != kind::FORMAT {
            return Err(not_a_binlog(path, "Its first event does not describe its format."));
        }
        let format = Format::parse(frames.read(header.length as usize)?);
        let format = format.map_err(|cause| frames.damage(FIRST_OFFSET, cause))?;
        if !format.intact {
            return Err(frames.damage(FIRST_OFFSET, "an event does not match its checksum"));
        }
        if format.is_relay_log() {
            return Err(not_a_binlog(path, "It is a relay log."));
        }
        if frames.peek().is_ok_and(|next| next.is_some_and(|next| next.kind == kind::START_ENCRYPTION)) {
            return Err(encrypted(path));
        }
        frames.seek(FIRST_OFFSET)?;
        Ok(Some((frames, format)))
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn seek(&mut self, offset: u64) -> Result<(), Error> {
        let step = offset.wrapping_sub(self.offset).cast_signed();
        self.offset = offset;
        self.input.seek_relative(step).map_err(|error| unreadable(&self.path, error))
    }

    /// The next event's header, if the file holds all of the event.
    pub fn peek(&mut self) -> Result<Option<Header>, Error> {
        let (start, left) = (self.offset, self.length.saturating_sub(self.offset));
        if left < header::LENGTH as u64 {
            return Ok(None);
        }
        let header = Header::parse(self.read(header::LENGTH)?);
        self.seek(start)?;
        // The position vouches for the length, which tells a damaged length from a file that is cut short.
        let header = header.ok().filter(|header| header.end_after(start) - start == u64::from(header.length));
        let disagree = "an event's length and position disagree, so that its checksum cannot be found";
        let header = header.ok_or_else(|| self.damage(start, disagree))?;
        Ok((u64::from(header.length) <= left).then_some(header))
    }

    /// `length` must lie within the file.
    pub fn read(&mut self, length: usize) -> Result<&[u8], Error> {
        self.event.truncate(length);
        self.event.shrink_to(KEPT_CAPACITY.max(length));
        self.event.resize(length, 0);
        self.input.read_exact(&mut self.event).map_err(|error| unreadable(&self.path, error))?;
        self.offset += length as u64;
        Ok(&self.event)
    }

    /// Lets `read` take what it wants of the bytes up to `end`.
    pub fn stream<T>(&mut self, end: u64, read: impl FnOnce(&mut Take<&mut BufReader<File>>) -> T) -> T {
        let mut input = self.input.by_ref().take(end.saturating_sub(self.offset));
        let outcome = read(&mut input);
        self.offset = end - input.limit();
        outcome
    }

    /// Pushes the next event. Gives its type and whether it ends a transaction, or `None` if there is no whole event.
    pub fn feed(&mut self, assembler: &mut Assembler) -> Result<Option<(u8, bool)>, Error> {
        let Some(header) = self.peek()? else { return Ok(None) };
        let start = self.offset;
        let pushed = match header.kind {
            _ if header.is_artificial() => {
                return Err(self.damage(start, "an event's header, or its checksum, is wrong"));
            }
            kind::PAYLOAD => self.stream(start + u64::from(header.length), |event| assembler.push_payload(event)),
            _ => assembler.push(self.read(header.length as usize)?),
        };
        pushed.map(|ended| Some((header.kind, ended))).map_err(|damage| match damage.cause {
            Cause::Bytes(cause) => self.damage(start, cause),
            Cause::Spool(_) => damage.into(),
        })
    }

    pub fn damage(&self, offset: u64, cause: impl Display) -> Error {
        damage(&self.path, offset, cause)
    }
}

pub fn seconds(seconds: u32) -> Time {
    Time(i64::from(seconds) * 1_000_000)
}

pub fn damage(path: &Path, offset: u64, cause: impl Display) -> Error {
    let detail = format!("{} at offset {offset}: {cause}.", path.display());
    Error::new(ErrorCode::Damaged, "a binlog file is damaged", detail, "Replace it with a sound copy.")
}

pub fn unreadable(path: &Path, error: io::Error) -> Error {
    let message = format!("cannot read \"{}\"", path.display());
    if error.kind() == io::ErrorKind::UnexpectedEof {
        return Error::new(ErrorCode::Unreachable, message, "It shrank while it was being read.", "Try again.");
    }
    let hint = "The path is on the Postgres machine, and the user that runs Postgres must be able to read it.";
    Error::new(ErrorCode::BadArgument, message, error.to_string(), hint)
}

fn not_a_binlog(path: &Path, detail: &str) -> Error {
    let hint = "Name a file that MySQL or MariaDB wrote, such as binlog.000007.";
    Error::new(ErrorCode::BadArgument, format!("\"{}\" is not a binlog", path.display()), detail, hint)
}

fn encrypted(path: &Path) -> Error {
    let hint = "Have the server decrypt it: mysqlbinlog --read-from-remote-server --raw.";
    Error::new(
        ErrorCode::BadArgument,
        format!("\"{}\" is encrypted", path.display()),
        "Only its server has the key.",
        hint,
    )
}
