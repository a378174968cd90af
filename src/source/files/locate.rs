//! Finds the bookmark for a moment, by reading the files up to it.

use super::frames::seconds;
use super::schema::read_schema;
use super::series::{Folder, Reached, Series};
use crate::model::bookmark::Bookmark;
use crate::model::gtid::{Gtid, GtidSet, Origin};
use crate::model::position::Time;
use crate::source::log::Start;
use crate::source::options::Options;
use crate::source::{Cancel, ErrorClass, SourceError};

/// With the last time logged at or before the bookmark. Also checks the path and the schema file.
pub fn locate(options: &Options, start: &Start) -> Result<(Bookmark, Time), SourceError> {
    locate_unless(options, start, &Cancel::default())
}

/// [`locate`], for a caller that may give up.
pub fn locate_unless(options: &Options, start: &Start, cancel: &Cancel) -> Result<(Bookmark, Time), SourceError> {
    let no_path = || SourceError::new(ErrorClass::Setup, "the source has no files", "The option path is not set.", "");
    let files = options.files.as_ref().ok_or_else(no_path)?;
    let folder = Folder { path: files.path.clone(), spool_folder: std::env::temp_dir(), cancel: cancel.clone() };
    let first = folder.first()?;
    let mut series = Series::at_top(&folder, &first, None)?.statements_only();
    read_schema(files, series.format.server, &first)?;
    let since = seconds(series.format.header.seconds);
    let absent = || {
        let since = chrono::DateTime::from_timestamp_micros(since.0).unwrap_or_default();
        let detail = format!("They begin with {} ({since}).", first.file);
        let hint = "Choose a start that the files hold, or 'earliest' or 'latest'.";
        SourceError::new(ErrorClass::Setup, "the binlog files do not hold the start", detail, hint)
    };
    let mut found = (series.bookmark().clone(), since);
    match start {
        Start::Earliest => return Ok(found),
        Start::Time(time) if *time < since => return Err(absent()),
        _ => {}
    }
    loop {
        let (mut gtid, mut time) = (None, found.1);
        match series.advance()? {
            Reached::Transaction => {
                let transaction = series.transaction();
                (gtid, time) = (transaction.gtid, transaction.time);
            }
            Reached::Other => {}
            Reached::Gap(gap) => {
                (series, time) = Series::after_gap(&folder, &gap, &found.0.server)?;
                series = series.statements_only();
            }
            Reached::End => {
                return match start {
                    Start::Latest | Start::Time(_) => Ok(found),
                    Start::Position(position) if *position == found.0.position => Ok(found),
                    _ => Err(absent()),
                };
            }
        }
        let here = series.bookmark();
        match (start, gtid.zip(here.gtids.as_ref())) {
            (Start::Position(position), _) if here.position > *position => {
                if found.0.position.file == position.file {
                    return Ok(found);
                }
                return if here.position.file == position.file { Ok((here.clone(), time)) } else { Err(absent()) };
            }
            (Start::Time(limit), _) if time > *limit => return Ok(found),
            (Start::After(wanted) | Start::Before(wanted), Some((gtid, all))) if all.contains_all(wanted) => {
                let mut with_this = wanted.clone();
                with_this.insert(&gtid);
                return match (start, names(wanted, &gtid)) {
                    (Start::After(_), true) => Ok((here.clone(), time)),
                    (_, true) => Ok(found),
                    // A backup's set is that of all before the first file.
                    (Start::After(_), false) if with_this == *all && !wanted.contains(&gtid) => Ok(found),
                    _ => Err(absent()),
                };
            }
            _ => {}
        }
        found.0.clone_from(here);
        found.1 = time;
    }
}

/// A MariaDB set also holds numbers that were skipped, and those of another server.
fn names(wanted: &GtidSet, gtid: &Gtid) -> bool {
    match gtid.origin {
        Origin::MySql { .. } => wanted.contains(gtid),
        Origin::MariaDb { .. } => {
            wanted.ranges().any(|(origin, all)| *origin == gtid.origin && *all.end() == gtid.number)
        }
    }
}
