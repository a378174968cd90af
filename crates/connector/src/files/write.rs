//! Merges logs by commit time into a new file, which gets its name only once it is whole.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use binlog::events::writer::EventWriter;
use binlog::events::{Fate, Xid};
use client::Cancel;
use ddl::Outline;
use model::error::{Error, ErrorCode};
use model::pattern::Filter;
use model::position::Time;

use super::inputs::{self, Input};
use super::sieve::{Rules, TransactionFilter};
use super::walk::{Commit, EventGroups, RawEvents};

const BUFFER: usize = 256 << 10;
/// As a server's own binlogs are.
const MODE: u32 = 0o640;

#[derive(Clone, Debug, Default)]
pub struct WriteRequest {
    pub output: PathBuf,
    pub inputs: Vec<PathBuf>,
    pub filter: Filter,
    /// First words, in any case. `INSERT`, `UPDATE` and `DELETE` mean rows too.
    pub skip_statements: Vec<String>,
    /// Keeps what was committed after it.
    pub since: Option<Time>,
    /// Keeps what was committed at or before it.
    pub until: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Written {
    pub transactions: u64,
    pub bytes: u64,
    pub warnings: Vec<String>,
}

pub fn write_binlog(request: &WriteRequest, cancel: &Cancel) -> Result<Written, Error> {
    let (rules, output) = (request.rules()?, request.output.as_path());
    let failed = |error| unwritable(output, error);
    if fs::symlink_metadata(output).is_ok() {
        return Err(failed(io::ErrorKind::AlreadyExists.into()));
    }
    let mut warnings = Vec::new();
    let logs = inputs::logs(&request.inputs, &mut warnings)?;
    let formats = || logs.iter().flatten().map(|input| &input.format);
    let newest = formats().max_by_key(|format| format.server.version);
    let (Some(format), Some(created)) = (newest, formats().map(|format| format.header.seconds).min()) else {
        return Err(failed(io::ErrorKind::InvalidInput.into()));
    };
    let folder = output.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut builder = tempfile::Builder::new();
    builder.prefix(".mysql_cdc-").suffix(".part").permissions(Permissions::from_mode(MODE));
    let draft = builder.tempfile_in(folder).map_err(failed)?;
    let writer =
        EventWriter::new(BufWriter::with_capacity(BUFFER, draft.as_file()), format, created).map_err(failed)?;
    let sieve = TransactionFilter::new(&rules, output, folder);
    let written = Written { warnings, ..Written::default() };
    let written = Merge { request, cancel, writer, sieve, written, gtids: [false; 2] }.run(&logs)?;
    draft.as_file().sync_all().map_err(failed)?;
    cancel.check()?;
    draft.persist_noclobber(output).map_err(|error| failed(error.error))?;
    // Not every file system can sync a folder.
    _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(written)
}

impl WriteRequest {
    fn rules(&self) -> Result<Rules, Error> {
        if self.since.zip(self.until).is_some_and(|(since, until)| since > until) {
            return Err(Error::new(
                ErrorCode::BadArgument,
                "since is later than until",
                "No time lies between them.",
                "Swap them.",
            ));
        }
        let verb = |word: &String| {
            Outline::VERBS.iter().copied().find(|verb| verb.eq_ignore_ascii_case(word.trim())).ok_or_else(|| {
                let message = format!("unknown kind of statement \"{word}\"");
                let hint = format!("The kinds are {}.", Outline::VERBS.join(", "));
                Error::new(
                    ErrorCode::BadArgument,
                    message,
                    "skip_statements takes the first words of statements.",
                    hint,
                )
            })
        };
        let skipped = self.skip_statements.iter().map(verb).collect::<Result<_, _>>()?;
        Ok(Rules { filter: Some(self.filter.clone()).filter(|filter| *filter != Filter::default()), skipped })
    }

    fn covers(&self, time: Time) -> bool {
        self.since.is_none_or(|since| time > since) && self.until.is_none_or(|until| time <= until)
    }
}

/// One server's files.
struct Log<'a> {
    files: std::slice::Iter<'a, Input>,
    file: Option<(&'a Path, EventGroups, RawEvents)>,
    next: Option<(Range<u64>, Commit)>,
    /// The latest commit time so far. Logged times can fall, and a window must cut a log at two points only.
    clock: Time,
    /// An XA transaction takes effect at its commit, so its rows wait for that.
    prepared: HashMap<Xid, (&'a Path, Range<u64>)>,
}

impl Log<'_> {
    /// Finds the next transaction, and gives its time.
    fn advance(&mut self, warnings: &mut Vec<String>, cancel: &Cancel) -> Result<Option<Time>, Error> {
        loop {
            if let Some((_, passages, _)) = &mut self.file {
                while let Some(passage) = passages.advance(cancel)? {
                    if let Some(commit) = passage.commit {
                        self.clock = self.clock.max(commit.time);
                        self.next = Some((passage.range, commit));
                        return Ok(Some(self.clock));
                    }
                }
                warnings.extend(passages.warning());
            }
            let Some(Input { path, .. }) = self.files.next() else { return Ok(None) };
            self.file = Some((path, EventGroups::open(path)?, RawEvents::open(path)?));
        }
    }
}

struct Merge<'a> {
    request: &'a WriteRequest,
    cancel: &'a Cancel,
    writer: EventWriter<BufWriter<&'a File>>,
    sieve: TransactionFilter<'a>,
    written: Written,
    /// Whether a transaction without a GTID was written, and one with.
    gtids: [bool; 2],
}

impl Merge<'_> {
    fn run(mut self, inputs: &[Vec<Input>]) -> Result<Written, Error> {
        let (mut logs, mut due) = (Vec::new(), BinaryHeap::new());
        for (index, files) in inputs.iter().enumerate() {
            let mut log = Log { files: files.iter(), file: None, next: None, clock: Time(0), prepared: HashMap::new() };
            due.extend(log.advance(&mut self.written.warnings, self.cancel)?.map(|time| Reverse((time, index))));
            logs.push(log);
        }
        let mut orphans = 0;
        while let Some(Reverse((time, index))) = due.pop()
            && self.request.until.is_none_or(|until| time <= until)
            && let Some(log) = logs.get_mut(index)
        {
            orphans += u64::from(!self.copy_next(log)?);
            due.extend(log.advance(&mut self.written.warnings, self.cancel)?.map(|time| Reverse((time, index))));
        }
        let undecided = logs.iter().map(|log| log.prepared.len() as u64).sum();
        for (count, what) in [
            (orphans, "XA commits left out, as their rows lie before the inputs"),
            (undecided, "XA transactions left out, as they were only prepared"),
            (self.writer.renumbered, "GTIDs given a higher number, so that those of each domain rise"),
            (self.sieve.doubts.system, "changes of accounts and system tables left out, as no pattern takes them in"),
            (self.sieve.doubts.unread, "statements kept whose tables could not be told"),
        ] {
            self.written.warnings.extend((count > 0).then(|| format!("{what}: {count}")));
        }
        if self.gtids == [true; 2] {
            self.written
                .warnings
                .push("only some transactions have a GTID: replay with mysqlbinlog --skip-gtids".into());
        }
        let bytes = self.writer.finish().map_err(|error| unwritable(&self.request.output, error))?;
        Ok(Written { bytes, ..self.written })
    }

    /// False if it is the commit of an XA transaction whose rows were not seen.
    fn copy_next(&mut self, log: &mut Log<'_>) -> Result<bool, Error> {
        let (Some((range, commit)), Some((path, _, events))) = (log.next.take(), &mut log.file) else {
            return Ok(true);
        };
        let wanted = self.request.covers(log.clock);
        let copied = match commit.fate {
            Fate::Committed => wanted && self.copy(events, &range)?,
            Fate::Prepared(xid) => {
                log.prepared.insert(xid, (path, range));
                false
            }
            Fate::XaRolledBack(xid) => {
                log.prepared.remove(&xid);
                false
            }
            Fate::XaCommitted(xid) => {
                let Some((first_path, rows)) = log.prepared.remove(&xid).filter(|_| wanted) else { return Ok(!wanted) };
                let mut earlier = (first_path != *path).then(|| RawEvents::open(first_path)).transpose()?;
                self.copy(earlier.as_mut().unwrap_or(events), &rows)? && self.copy(events, &range)?
            }
        };
        self.written.transactions += u64::from(copied);
        self.gtids[usize::from(commit.gtid.is_some())] |= copied;
        Ok(true)
    }

    /// False if the filter leaves nothing of it.
    fn copy(&mut self, events: &mut RawEvents, range: &Range<u64>) -> Result<bool, Error> {
        events.enter(range)?;
        let keep = self.sieve.sift(events, self.cancel)?;
        if keep {
            self.sieve.write(&mut self.writer, self.cancel)?;
        }
        Ok(keep)
    }
}

pub(super) fn unwritable(path: &Path, error: io::Error) -> Error {
    let (detail, hint) = match error.kind() {
        io::ErrorKind::AlreadyExists => {
            ("It already exists.".into(), "Choose a new name: no file is ever overwritten.")
        }
        _ => (error.to_string(), "Its folder must exist, have room, and be open to the user that runs Postgres."),
    };
    Error::new(ErrorCode::BadArgument, format!("cannot write \"{}\"", path.display()), detail, hint)
}
