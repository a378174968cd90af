//! Goes on from a bookmark, but only where it is proven that nothing is missing and nothing comes twice.

use super::Reader;
use super::catalog::Catalog;
use super::errors::changed;
use super::stream::Log;
use crate::model::bookmark::Bookmark;
use crate::model::gtid::{GtidSet, Origin};
use crate::model::position::Position;
use crate::source::SourceError;

pub enum Opened {
    Same(Log),
    /// Another server, or the file was purged, yet GTIDs prove that nothing is missing.
    Moved(Log),
    /// Says why, in a sentence for the user.
    Lost(String),
}

impl Reader {
    /// Goes on from a bookmark that was good a moment ago.
    pub fn reopen(&self, bookmark: &Bookmark) -> Result<Log, SourceError> {
        match self.open(bookmark)? {
            Opened::Same(log) => Ok(log),
            Opened::Moved(_) | Opened::Lost(_) => Err(changed()),
        }
    }

    pub fn open(&self, bookmark: &Bookmark) -> Result<Opened, SourceError> {
        let mut catalog = Catalog::open(self)?;
        let files = catalog.files()?;
        let position = &bookmark.position;
        if catalog.identity != bookmark.server {
            return Ok(match find_by_gtids(&mut catalog, &files, bookmark)? {
                Ok(found) => Opened::Moved(catalog.resume(&found)?),
                Err(why) => {
                    let (now, then) = (&catalog.identity, &bookmark.server);
                    Opened::Lost(format!("The server is now {now} and no longer {then}, and {why}."))
                }
            });
        }
        let reset = || Opened::Lost(format!("The binlog was reset or cut short: it no longer holds {position}."));
        match (files.iter().find(|file| file.file == position.file), files.first()) {
            (Some(file), _) if file.offset >= position.offset => {
                Ok(Log::start(catalog, bookmark)?.map_or_else(reset, Opened::Same))
            }
            (None, Some(first)) if position < first || position.series() != first.series() => {
                let top = catalog.top_of(first)?.bookmark().clone();
                // Equal, and not just contained: after a reset the same GTIDs name other transactions.
                let follows = read_gtids(bookmark).is_some_and(|read| top.gtids == Some(read));
                Ok(if follows && top.seal.file_created >= bookmark.seal.file_created {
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
fn read_gtids(bookmark: &Bookmark) -> Option<GtidSet> {
    let mut read = bookmark.gtids.clone()?;
    bookmark.read_elsewhere.iter().for_each(|more| read.insert_all(more));
    Some(read).filter(|read| !read.is_empty())
}

/// The place in another server's log before the first transaction that was not read, or why there is none.
fn find_by_gtids(
    catalog: &mut Catalog,
    files: &[Position],
    bookmark: &Bookmark,
) -> Result<Result<Bookmark, &'static str>, SourceError> {
    const NO_GTIDS: &str = "there are no GTIDs to show that it holds the same transactions";
    const BEHIND: &str = "it lacks transactions that were read from the other";
    let (Some(read), Some(executed)) = (read_gtids(bookmark), catalog.executed()?) else { return Ok(Err(NO_GTIDS)) };
    if !executed.contains_all(&read) {
        return Ok(Err(BEHIND));
    }
    let end = catalog.end()?;
    let all_read = |top: &Bookmark| top.gtids.as_ref().is_some_and(|earlier| read.contains_all(earlier));
    let Some(mut log) = catalog.last_file(files, all_read)? else {
        return Ok(Err("its binlog no longer holds all the transactions that were not yet read"));
    };
    // Any MariaDB counts up through the same numbers, so the last GTID of each domain must be met, server id and all.
    let mut unmet: Vec<_> = read.ranges().filter(|(origin, _)| matches!(origin, Origin::MariaDb { .. })).collect();
    let (mut before, mut first_unread) = (log.bookmark().clone(), None);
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
            first_unread.get_or_insert_with(|| Bookmark { read_elsewhere: Some(read.clone()), ..before.clone() });
        }
        if log.bookmark().position != before.position {
            before = log.bookmark().clone();
        }
    }
}
