//! Finds the resume point for a moment, by reading the files up to it.

use client::Cancel;
use client::options::SourceOptions;
use client::stream::Start;
use model::error::{Error, ErrorCode};
use model::gtid::{Gtid, GtidOrigin, GtidSet};
use model::position::Time;
use model::resume_point::ResumePoint;

use super::frames::seconds;
use super::schema::read_schema;
use super::series::{Folder, Reached, Series};

/// With the last time logged at or before the resume point. Also checks the path and the schema file.
pub fn locate(options: &SourceOptions, start: &Start) -> Result<(ResumePoint, Time), Error> {
    locate_unless(options, start, &Cancel::default())
}

/// [`locate`], for a caller that may give up.
pub fn locate_unless(options: &SourceOptions, start: &Start, cancel: &Cancel) -> Result<(ResumePoint, Time), Error> {
    let no_path = || Error::new(ErrorCode::BadArgument, "the source has no files", "The option path is not set.", "");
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
        Error::new(ErrorCode::BadArgument, "the binlog files do not hold the start", detail, hint)
    };
    let mut found = (series.resume_point().clone(), since);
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
        let here = series.resume_point();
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
        GtidOrigin::MySql { .. } => wanted.contains(gtid),
        GtidOrigin::MariaDb { .. } => {
            wanted.ranges().any(|(origin, all)| *origin == gtid.origin && *all.end() == gtid.number)
        }
    }
}
