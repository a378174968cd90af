//! All that is asked of MySQL before a source exists: the preflight, the start, and the catalogue there.

use std::path::PathBuf;

use client::Cancel;
use client::options::{DumpOptions, FileOptions, SourceOptions};
use client::patterns::PatternCheck;
use client::queries::{Client, preflight};
use client::stream::{BinlogReader, ReplicaSettings, Start};
use model::dump::DumpProgress;
use model::error::{Error, ErrorCode};
use model::listing::{Listed, Listing};
use model::position::{Position, Time};
use model::resume_point::ResumePoint;
use model::server::Server;

use super::pipeline::CatalogSeed;
use crate::dump::DumpSurvey;
use crate::files;

/// This is what a new source is stored with.
pub struct Admission {
    pub resume_point: ResumePoint,
    /// This is the first time on the source's clock at which the resume point is known to hold.
    pub time: Time,
    /// A stop of `earliest` or `latest` lies here.
    pub stop: Option<Position>,
    pub seed: Option<CatalogSeed>,
    pub dump: Option<DumpProgress>,
    pub warnings: Vec<Error>,
}

/// Checks a new source, and finds where its capture starts.
pub fn admit(
    options: &SourceOptions,
    start: &Start,
    stop: Option<&Start>,
    spool_folder: PathBuf,
    cancel: &Cancel,
) -> Result<Admission, Error> {
    match &options.files {
        Some(source) => admit_files(options, source, start, stop, cancel),
        None => admit_server(options, start, stop, spool_folder, cancel),
    }
}

fn admit_files(
    options: &SourceOptions,
    source: &FileOptions,
    start: &Start,
    stop: Option<&Start>,
    cancel: &Cancel,
) -> Result<Admission, Error> {
    let (server, _) = files::server_of_files(source, cancel)?;
    let survey = survey_dump(options, server, source.lower_case_names, cancel)?;
    let locate = |moment: &Start| files::locate(options, moment, cancel);
    let admission = locate_range(options, survey.as_ref(), start, stop, locate)?;
    let listing = files::listing_in_schema_file(source, cancel)?;
    if listing.tables.is_empty() && survey.is_none() {
        return Ok(admission);
    }
    let mut admission = add_listings(admission, options, listing, survey)?;
    // The worker reads the schema file again, with the DDL that follows it.
    if let Some(seed) = &mut admission.seed {
        seed.listing.tables.clear();
    }
    Ok(admission)
}

fn survey_dump(
    options: &SourceOptions,
    server: Server,
    lower_case_names: bool,
    cancel: &Cancel,
) -> Result<Option<DumpSurvey>, Error> {
    let survey = |dump: &DumpOptions| DumpSurvey::take(&dump.path, options, server, lower_case_names, cancel);
    options.dump.as_ref().map(survey).transpose()
}

/// Gives the admission its seed, and holds the patterns against the tables of the listing and the dump.
fn add_listings(
    mut admission: Admission,
    options: &SourceOptions,
    listing: Listing,
    survey: Option<DumpSurvey>,
) -> Result<Admission, Error> {
    let mut dump = None;
    if let Some(survey) = survey {
        admission.warnings = survey.warnings(options);
        admission.dump = Some(survey.progress);
        dump = Some(survey.into_listing(&admission.resume_point.position));
    }
    admission.warnings.extend(check_patterns(options, &listing, dump.as_ref())?);
    admission.seed = Some(CatalogSeed { patterns: options.patterns.clone(), listing, dump });
    Ok(admission)
}

fn admit_server(
    options: &SourceOptions,
    start: &Start,
    stop: Option<&Start>,
    spool_folder: PathBuf,
    cancel: &Cancel,
) -> Result<Admission, Error> {
    require_preflight(options, cancel)?;
    let mut client = Client::connect(&options.endpoint, cancel)?;
    let survey = survey_dump(options, client.server(), client.lower_case_names(), cancel)?;
    if survey.is_some() {
        // The server may have closed the connection while a large dump was read.
        client = Client::connect(&options.endpoint, cancel)?;
    }
    let reader = BinlogReader(ReplicaSettings {
        endpoint: options.endpoint.clone(),
        server_id: client.free_server_id()?,
        spool_folder,
        cancel: cancel.clone(),
        annotations: false,
    });
    let admission = locate_range(options, survey.as_ref(), start, stop, |moment| {
        let (resume_point, logged) = reader.locate(moment)?;
        let now = client.probe()?.time;
        let time = if *moment == Start::Latest { now } else { logged.min(now) };
        Ok((resume_point, time))
    })?;
    let listing = client.catalog(&options.filter, &[])?;
    add_listings(admission, options, listing, survey)
}

/// Checks new options for a source that reads a server. Returns the warnings.
pub fn readmit(options: &SourceOptions, has_new_patterns: bool, cancel: &Cancel) -> Result<Vec<Error>, Error> {
    require_preflight(options, cancel)?;
    if !has_new_patterns {
        return Ok(Vec::new());
    }
    let mut client = Client::connect(&options.endpoint, cancel)?;
    let listing = client.catalog(&options.filter, &[])?;
    check_patterns(options, &listing, None)
}

fn check_patterns(options: &SourceOptions, listing: &Listing, dump: Option<&Listing>) -> Result<Vec<Error>, Error> {
    let mut check = PatternCheck::new(options, listing.lower_case_names);
    for (name, listed) in listing.tables.iter().chain(dump.iter().flat_map(|dump| &dump.tables)) {
        if let Listed::Table(definition) = listed.unpack() {
            check.see(name, &definition)?;
        }
    }
    check.finish()
}

/// The error is the first check that rules capture out.
fn require_preflight(options: &SourceOptions, cancel: &Cancel) -> Result<(), Error> {
    let checks = preflight(&options.endpoint, &options.filter, options.binlog_filters, cancel);
    let Some(check) = checks.into_iter().find(|check| check.blocks) else { return Ok(()) };
    if let Some(error) = check.error {
        return Err(error);
    }
    let message = format!("cannot capture from MySQL: the check of {} failed", check.item);
    let detail = format!("Found: {}. Required: {}.", check.found, check.wanted);
    Err(Error::new(ErrorCode::BadArgument, message, detail, check.hint))
}

/// Finds the start, and checks that the stop does not lie before it. The result has no seed or warnings yet.
fn locate_range(
    options: &SourceOptions,
    dump: Option<&DumpSurvey>,
    start: &Start,
    stop: Option<&Start>,
    mut locate: impl FnMut(&Start) -> Result<(ResumePoint, Time), Error>,
) -> Result<Admission, Error> {
    let (resume_point, time) = match dump {
        Some(dump) => dump.locate(options.start_at.is_some().then_some(start), &mut locate)?,
        None => locate(start)?,
    };
    let from = &resume_point.position;
    let mut stop_position = None;
    let stops_too_early = match stop {
        None => false,
        Some(stop @ (Start::Earliest | Start::Latest)) => {
            let (end, _) = locate(stop)?;
            let is_before_start = end.position < *from;
            stop_position = Some(end.position);
            is_before_start
        }
        Some(Start::Position(stop)) => stop < from || stop.series() != from.series(),
        Some(Start::Time(stop)) => *stop < time,
        Some(Start::After(stop) | Start::Before(stop)) => {
            resume_point.gtids.as_ref().is_none_or(|gtids| gtids.contains_all(stop))
        }
    };
    if stops_too_early {
        let message = "stop_at is not later than start_at";
        let detail = format!("Capture would start at {from}, and stop_at is at or before that point in the binlog.");
        return Err(Error::new(
            ErrorCode::BadArgument,
            message,
            detail,
            "Give an earlier start_at, or a later stop_at.",
        ));
    }
    Ok(Admission { resume_point, time, stop: stop_position, seed: None, dump: None, warnings: Vec::new() })
}
