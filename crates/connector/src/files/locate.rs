//! Finds the resume point at which a source starts, by reading its files up to there.

use client::Cancel;
use client::options::SourceOptions;
use client::stream::Start;
use model::error::{Error, ErrorCode};
use model::gtid::{Gtid, GtidOrigin, GtidSet};
use model::position::{Position, Time};
use model::resume_point::ResumePoint;

use super::folder::Folder;
use super::schema::read_schema;
use super::series::{FileSeries, Reached};

/// Says where the start lies, seen from the step that was just read.
enum StartPlacement {
    BeforeStep,
    AfterStep,
    FurtherOn,
    NotInFiles,
}

/// Returns the resume point, and the last time that was logged at or before it. It also checks the path and the schema
/// file.
pub fn locate(options: &SourceOptions, start: &Start, cancel: &Cancel) -> Result<(ResumePoint, Time), Error> {
    let no_path = || Error::new(ErrorCode::BadArgument, "the source has no files", "The option path is not set.", "");
    let files = options.files.as_ref().ok_or_else(no_path)?;
    let folder = Folder { path: files.path.clone(), spool_folder: std::env::temp_dir(), cancel: cancel.clone() };
    let first = folder.first()?;
    let series = FileSeries::at_top(&folder, &first, None)?.statements_only();
    read_schema(files, series.format.server, &first)?;
    let created = series.file_created();
    search(&folder, series, start)?.ok_or_else(|| not_in_files(&first, created))
}

/// Reads from the top of the first file, one step at a time. A step is a transaction, another event, or a gap. Returns
/// `None` if the files do not hold the start.
fn search(folder: &Folder, mut series: FileSeries, start: &Start) -> Result<Option<(ResumePoint, Time)>, Error> {
    let mut before = series.resume_point().clone();
    let mut time_before = series.file_created();
    match start {
        Start::Earliest => return Ok(Some((before, time_before))),
        Start::Time(time) if *time < time_before => return Ok(None),
        _ => {}
    }
    loop {
        let mut gtid = None;
        let mut time = time_before;
        match series.advance()? {
            Reached::Transaction => {
                let transaction = series.transaction();
                gtid = transaction.gtid;
                time = transaction.time;
            }
            Reached::Other => {}
            Reached::Gap(gap) => {
                let (after_gap, gap_ended) = FileSeries::after_gap(folder, &gap, &before.server)?;
                series = after_gap.statements_only();
                time = gap_ended;
            }
            Reached::End => return Ok(lies_at_end(start, &before.position).then_some((before, time_before))),
        }
        let after = series.resume_point();
        let placement = match start {
            Start::Position(wanted) => place_position(wanted, &before.position, &after.position),
            Start::Time(limit) if time > *limit => StartPlacement::BeforeStep,
            Start::After(wanted) => place_after_gtids(wanted, gtid.as_ref(), after),
            Start::Before(wanted) => place_before_gtids(wanted, gtid.as_ref(), after),
            Start::Time(_) | Start::Earliest | Start::Latest => StartPlacement::FurtherOn,
        };
        match placement {
            StartPlacement::BeforeStep => return Ok(Some((before, time_before))),
            StartPlacement::AfterStep => return Ok(Some((after.clone(), time))),
            StartPlacement::NotInFiles => return Ok(None),
            StartPlacement::FurtherOn => {
                before.clone_from(after);
                time_before = time;
            }
        }
    }
}

/// Tells whether a start that no step has passed lies at the end of the files.
fn lies_at_end(start: &Start, end: &Position) -> bool {
    match start {
        Start::Latest | Start::Time(_) => true,
        Start::Position(wanted) => wanted == end,
        Start::Earliest | Start::After(_) | Start::Before(_) => false,
    }
}

fn place_position(wanted: &Position, before: &Position, after: &Position) -> StartPlacement {
    if after <= wanted {
        StartPlacement::FurtherOn
    } else if before.file == wanted.file {
        StartPlacement::BeforeStep
    } else if after.file == wanted.file {
        StartPlacement::AfterStep
    } else {
        StartPlacement::NotInFiles
    }
}

fn place_after_gtids(wanted: &GtidSet, gtid: Option<&Gtid>, after: &ResumePoint) -> StartPlacement {
    let (Some(gtid), Some(executed)) = (gtid, &after.gtids) else { return StartPlacement::FurtherOn };
    if !executed.contains_all(wanted) {
        return StartPlacement::FurtherOn;
    }
    if names(wanted, gtid) {
        return StartPlacement::AfterStep;
    }
    // The set of a backup can be that of all the transactions before the first file.
    let mut with_this_one = wanted.clone();
    with_this_one.insert(gtid);
    if with_this_one == *executed && !wanted.contains(gtid) {
        StartPlacement::BeforeStep
    } else {
        StartPlacement::NotInFiles
    }
}

fn place_before_gtids(wanted: &GtidSet, gtid: Option<&Gtid>, after: &ResumePoint) -> StartPlacement {
    let (Some(gtid), Some(executed)) = (gtid, &after.gtids) else { return StartPlacement::FurtherOn };
    if !executed.contains_all(wanted) {
        StartPlacement::FurtherOn
    } else if names(wanted, gtid) {
        StartPlacement::BeforeStep
    } else {
        StartPlacement::NotInFiles
    }
}

/// Tells whether the set names this very transaction. A MariaDB set also contains numbers that were skipped, and those
/// of another server, so there it names only the last of each domain.
fn names(wanted: &GtidSet, gtid: &Gtid) -> bool {
    match gtid.origin {
        GtidOrigin::MySql { .. } => wanted.contains(gtid),
        GtidOrigin::MariaDb { .. } => {
            wanted.ranges().any(|(origin, numbers)| *origin == gtid.origin && *numbers.end() == gtid.number)
        }
    }
}

fn not_in_files(first: &Position, created: Time) -> Error {
    let created = chrono::DateTime::from_timestamp_micros(created.0).unwrap_or_default();
    let detail = format!("The files begin with {} ({created}).", first.file);
    let hint = "Set start_at to a moment that the files hold, or to 'earliest' or 'latest'.";
    Error::new(ErrorCode::BadArgument, "start_at is not in the binlog files", detail, hint)
}
