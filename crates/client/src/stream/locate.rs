//! Finds the resume point for a moment, by reading the file that holds it.

use std::thread;

use binlog::events::Transaction;
use model::error::{Error, ErrorCode};
use model::gtid::{GtidOrigin, GtidSet};
use model::position::{Position, Time};
use model::resume_point::ResumePoint;

use super::BinlogReader;
use super::catalog::Catalog;
use super::errors::changed;
use super::follow::BinlogStream;
use super::wire::SLICE;
use crate::denial::{is_other_gtid_mode, no_binlog};

const SECOND: i64 = 1_000_000;
/// A start that was reckoned from Postgres's clock may be this far ahead of MySQL's.
const CLOCK_SKEW: i64 = 5 * SECOND;
const COMMIT_WAIT_SLICES: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    /// After the last transaction that ends at or before it.
    Position(Position),
    /// After the last transaction committed at or before it.
    Time(Time),
    /// After the last of them.
    After(GtidSet),
    /// Just before the last of them.
    Before(GtidSet),
}

impl BinlogReader {
    /// With the last time logged at or before the resume point: that of a commit in its file, or else the file's creation.
    /// For [`Start::Latest`] the file is not read, so that time may be long before the last commit.
    pub fn locate(&self, start: &Start) -> Result<(ResumePoint, Time), Error> {
        let mut catalog = Catalog::open(self)?;
        if *start == Start::Latest {
            return latest(&mut catalog);
        }
        let (executed, end, files) = (catalog.executed()?, catalog.end()?, catalog.files()?);
        let first = files.first().ok_or_else(no_binlog)?;
        let (earliest, since) = here(&catalog.top_of(first)?);
        let outside = |message: &str| {
            let since = chrono::DateTime::from_timestamp_micros(since.0).unwrap_or_default();
            let mut detail = format!("The binlog runs from {} ({since}) to {end}.", earliest.position);
            if let (Some(before), Some(all)) = (&earliest.gtids, &executed) {
                detail += &format!(" It holds the GTIDs after '{before}', up to '{all}'.");
            }
            let hint = "Choose a start that the binlog holds, or 'earliest' or 'latest'.";
            Error::new(ErrorCode::BadArgument, message, detail, hint)
        };
        let purged = || outside("the start lies before MySQL's oldest binlog: it was purged, or never logged");
        let absent = || outside("MySQL's binlog does not hold the start");
        let is_young = first.file_number() == Some(1);
        match start {
            Start::Earliest | Start::Latest => Ok((earliest.clone(), since)),
            Start::Position(position) => match files.iter().find(|file| file.file == position.file) {
                Some(file) if position.file != end.file || *position <= end => {
                    scan(&mut catalog.top_of(file)?, position, &files, |_| false)
                }
                None if position < first && position.series() == first.series() => Err(purged()),
                _ => Err(absent()),
            },
            // Nothing was purged, so the log holds all that was ever logged since that time.
            Start::Time(time) if *time < since && is_young => Ok((earliest.clone(), since)),
            Start::Time(time) if *time < since => {
                let (error, asked) = (purged(), chrono::DateTime::from_timestamp_micros(time.0).unwrap_or_default());
                Err(Error { detail: format!("The start is {asked}. {}", error.detail), ..error })
            }
            Start::Time(time) if time.0 > catalog.now()?.0.saturating_add(CLOCK_SKEW) => Err(absent()),
            Start::Time(time) => {
                // A file's time is rounded down, so the file before it may have commits up to a second later.
                let log = catalog.last_file(&files, |top| created(top).0 + SECOND <= time.0)?;
                let mut log = log.map_or_else(|| catalog.top_of(first), Ok)?;
                scan(&mut log, &end, &files, |transaction| transaction.time > *time)
            }
            Start::After(wanted) if earliest.gtids.as_ref() == Some(wanted) => Ok((earliest.clone(), since)),
            Start::After(wanted) | Start::Before(wanted) => {
                if !executed.as_ref().is_some_and(|executed| executed.contains_all(wanted)) {
                    return Err(absent());
                }
                let holds = |resume_point: &ResumePoint| {
                    resume_point.gtids.as_ref().is_some_and(|all| all.contains_all(wanted))
                };
                let mut log = catalog.last_file(&files, |top| !holds(top))?.ok_or_else(purged)?;
                let mut last = None;
                let before = scan(&mut log, &end, &files, |transaction| {
                    last = transaction
                        .gtid
                        .clone()
                        .filter(|_| holds(transaction.resume_point))
                        .zip(Some(transaction.time));
                    last.is_some()
                })?;
                // A MariaDB set also holds numbers that were skipped, and those of another server.
                let (gtid, time) = last.ok_or_else(absent)?;
                let named =
                    wanted.ranges().any(|(origin, numbers)| *origin == gtid.origin && *numbers.end() == gtid.number);
                match start {
                    _ if !named && matches!(gtid.origin, GtidOrigin::MariaDb { .. }) => Err(absent()),
                    Start::Before(_) => Ok(before),
                    _ => Ok((log.resume_point().clone(), time)),
                }
            }
        }
    }
}

impl BinlogReader {
    /// The top of the oldest file from which MySQL sends all that follows under its present `gtid_mode`, or else the
    /// log's end. It reads that part of the log to find out.
    pub fn locate_sendable(&self, refused: &Position) -> Result<(ResumePoint, Option<Time>), Error> {
        let mut catalog = Catalog::open(self)?;
        let (end, files) = (catalog.end()?, catalog.files()?);
        let after = |position: &Position| files.iter().skip_while(|file| file.file != position.file).nth(1);
        let mut candidate = after(refused);
        while let Some(file) = candidate {
            let mut log = catalog.top_of(file)?;
            let (top, created) = here(&log);
            match scan(&mut log, &end, &files, |_| false) {
                Ok(_) => return Ok((top, Some(created))),
                Err(error) if is_other_gtid_mode(&error) => candidate = after(&log.resume_point().position),
                Err(error) => return Err(error),
            }
        }
        Ok((latest(&mut catalog)?.0, None))
    }
}

/// No query gives a position with exactly its GTIDs. But a set that is read between two positions holds all before
/// the first and nothing after the second, so only the few transactions between them need be read.
fn latest(catalog: &mut Catalog) -> Result<(ResumePoint, Time), Error> {
    let from = catalog.end()?;
    let settled = catalog.server.is_mariadb() || await_commits(catalog)?;
    let (gtids, end) = (catalog.executed()?, catalog.end()?);
    if end < from {
        return Err(changed());
    }
    let mut log = match gtids {
        None => catalog.scan_from(end.clone(), None)?,
        Some(_) if settled => catalog.scan_from(from, gtids)?,
        Some(_) => catalog.top_of(&end)?,
    };
    scan(&mut log, &end, &[], |_| false)
}

/// MySQL counts a GTID as owned, and not yet as executed, from when it is logged until it is committed. False if
/// those owned now stay so for long, as a replica's may.
fn await_commits(catalog: &mut Catalog) -> Result<bool, Error> {
    // Reads `uuid:7#41:8#42`: each number with its connection.
    let mut owned = || -> Result<Vec<String>, Error> {
        let [text] = catalog.connection.values("SELECT @@global.gtid_owned")?;
        Ok(text.split([':', ',']).filter(|part| part.contains('#')).map(str::to_owned).collect())
    };
    let awaited = owned()?;
    for _ in 0..COMMIT_WAIT_SLICES {
        if awaited.is_empty() || !owned()?.iter().any(|gtid| awaited.contains(gtid)) {
            return Ok(true);
        }
        thread::sleep(SLICE);
    }
    Ok(false)
}

/// The last resume point that is not beyond `limit`, nor after a transaction that is `too_late`. The server's list of
/// `files` orders positions of different series; a file that it lacks is newer than all that it has.
fn scan(
    log: &mut BinlogStream,
    limit: &Position,
    files: &[Position],
    mut too_late: impl FnMut(&Transaction) -> bool,
) -> Result<(ResumePoint, Time), Error> {
    let rank = |position: &Position| files.iter().position(|file| file.file == position.file).unwrap_or(usize::MAX);
    let against_limit = |position: &Position| {
        if position.series() == limit.series() { position.cmp(limit) } else { rank(position).cmp(&rank(limit)) }
    };
    let (mut resume_point, mut time) = here(log);
    while against_limit(&resume_point.position).is_lt() {
        let committed = match log.next_event()? {
            Some(transaction) if too_late(&transaction) => break,
            transaction => transaction.map(|transaction| transaction.time),
        };
        if against_limit(&log.resume_point().position).is_gt() {
            break;
        }
        if log.resume_point().position != resume_point.position {
            (resume_point, time) = (log.resume_point().clone(), committed.unwrap_or(time));
        }
    }
    Ok((resume_point, time))
}

fn here(log: &BinlogStream) -> (ResumePoint, Time) {
    (log.resume_point().clone(), created(log.resume_point()))
}

fn created(resume_point: &ResumePoint) -> Time {
    Time::from_seconds(resume_point.fingerprint.file_created.unwrap_or(0))
}
