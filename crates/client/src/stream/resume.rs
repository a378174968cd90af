//! Goes on from a resume point, but only where it is proven that nothing is missing and nothing comes twice.

use model::error::Error;
use model::gtid::{GtidOrigin, GtidSet};
use model::position::Position;
use model::resume_point::ResumePoint;

use super::BinlogReader;
use super::catalog::Catalog;
use super::errors::changed;
use super::follow::BinlogStream;

pub enum Opened {
    Same(BinlogStream),
    /// Another server, or the file was purged, yet GTIDs prove that nothing is missing.
    Moved(BinlogStream),
    /// Says why, in a sentence for the user.
    Lost(String),
}

impl BinlogReader {
    /// Goes on from a resume point that was good a moment ago.
    pub fn reopen(&self, resume_point: &ResumePoint) -> Result<BinlogStream, Error> {
        match self.open(resume_point)? {
            Opened::Same(log) => Ok(log),
            Opened::Moved(_) | Opened::Lost(_) => Err(changed()),
        }
    }

    pub fn open(&self, resume_point: &ResumePoint) -> Result<Opened, Error> {
        let mut catalog = Catalog::open(self)?;
        let files = catalog.files()?;
        let position = &resume_point.position;
        if catalog.identity != resume_point.server {
            return Ok(match find_by_gtids(&mut catalog, &files, resume_point)? {
                Ok(found) => Opened::Moved(catalog.resume(&found)?),
                Err(why) => {
                    let (now, then) = (&catalog.identity, &resume_point.server);
                    Opened::Lost(format!("The server is now {now} and no longer {then}, and {why}."))
                }
            });
        }
        let reset = || Opened::Lost(format!("The binlog was reset or cut short: it no longer holds {position}."));
        match (files.iter().find(|file| file.file == position.file), files.first()) {
            (Some(file), _) if file.offset >= position.offset => {
                Ok(BinlogStream::start(catalog, resume_point)?.map_or_else(reset, Opened::Same))
            }
            (None, Some(first)) if position < first || position.series() != first.series() => {
                let top = catalog.top_of(first)?.resume_point().clone();
                // Equal, and not just contained: after a reset the same GTIDs name other transactions.
                let follows = read_gtids(resume_point).is_some_and(|read| top.gtids == Some(read));
                Ok(if follows && top.fingerprint.file_created >= resume_point.fingerprint.file_created {
                    Opened::Moved(catalog.resume(&top)?)
                } else {
                    let first = &first.file;
                    Opened::Lost(format!("MySQL purged its binlog from {position} up to {first} before it was read."))
                })
            }
            _ => Ok(reset()),
        }
    }
}

/// `None` if they can prove nothing: the empty set fits any server.
fn read_gtids(resume_point: &ResumePoint) -> Option<GtidSet> {
    let mut read = resume_point.gtids.clone()?;
    resume_point.read_elsewhere.iter().for_each(|more| read.insert_all(more));
    Some(read).filter(|read| !read.is_empty())
}

/// The place in another server's log before the first transaction that was not read, or why there is none.
fn find_by_gtids(
    catalog: &mut Catalog,
    files: &[Position],
    resume_point: &ResumePoint,
) -> Result<Result<ResumePoint, &'static str>, Error> {
    const NO_GTIDS: &str = "there are no GTIDs to show that it holds the same transactions";
    const BEHIND: &str = "it lacks transactions that were read from the other";
    let (Some(read), Some(executed)) = (read_gtids(resume_point), catalog.executed()?) else {
        return Ok(Err(NO_GTIDS));
    };
    if !executed.contains_all(&read) {
        return Ok(Err(BEHIND));
    }
    let end = catalog.end()?;
    let all_read = |top: &ResumePoint| top.gtids.as_ref().is_some_and(|earlier| read.contains_all(earlier));
    let Some(mut log) = catalog.last_file(files, all_read)? else {
        return Ok(Err("its binlog no longer holds all the transactions that were not yet read"));
    };
    // Any MariaDB counts up through the same numbers, so the last GTID of each domain must be met, server id and all.
    let mut unmet: Vec<_> = read.ranges().filter(|(origin, _)| matches!(origin, GtidOrigin::MariaDb { .. })).collect();
    let (mut before, mut first_unread) = (log.resume_point().clone(), None);
    loop {
        let Some(gtids) = &before.gtids else { return Ok(Err(NO_GTIDS)) };
        unmet.retain(|last| !gtids.ranges().any(|range| range == *last));
        if gtids.contains_all(&read) {
            return Ok(if unmet.is_empty() { Ok(first_unread.unwrap_or(before)) } else { Err(BEHIND) });
        }
        if before.position >= end {
            return Ok(Err(BEHIND));
        }
        if log.next_event()?.is_some_and(|transaction| !transaction.gtid.is_some_and(|gtid| read.contains(&gtid))) {
            first_unread.get_or_insert_with(|| ResumePoint { read_elsewhere: Some(read.clone()), ..before.clone() });
        }
        if log.resume_point().position != before.position {
            before = log.resume_point().clone();
        }
    }
}
