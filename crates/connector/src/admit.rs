//! All that is asked of MySQL before a source exists: the preflight, the start, and the catalogue there.

use std::path::PathBuf;

use client::Cancel;
use client::options::SourceOptions;
use client::patterns::PatternCheck;
use client::queries::{Client, preflight};
use client::stream::{BinlogReader, Start};
use model::error::{Error, ErrorCode};
use model::listing::{Listed, Listing};
use model::position::{Position, Time};
use model::resume_point::ResumePoint;

use super::pipeline::CatalogSeed;
use crate::files;

pub struct Admission {
    pub resume_point: ResumePoint,
    /// The first time on the source's clock at which the resume point is known to hold.
    pub time: Time,
    /// Where a stop of `earliest` or `latest` lies.
    pub stop: Option<Position>,
    pub seed: Option<CatalogSeed>,
    pub warnings: Vec<Error>,
}

pub fn admit(
    options: &SourceOptions,
    start: &Start,
    stop: Option<&Start>,
    spool_folder: PathBuf,
    cancel: &Cancel,
) -> Result<Admission, Error> {
    if let Some(source) = &options.files {
        let admission = place(start, stop, |start| files::locate_unless(options, start, cancel))?;
        let listing = files::listing_in_schema_file(source, cancel)?;
        let warnings = if listing.tables.is_empty() { Vec::new() } else { check_patterns(options, &listing)? };
        return Ok(Admission { warnings, ..admission });
    }
    require_preflight(options, cancel)?;
    let mut client = Client::connect(&options.endpoint, cancel)?;
    let (endpoint, server_id) = (options.endpoint.clone(), client.free_server_id()?);
    let reader = BinlogReader { endpoint, server_id, spool_folder, cancel: cancel.clone(), annotations: false };
    let admission = place(start, stop, |start| {
        let (resume_point, logged) = reader.locate(start)?;
        let now = client.probe()?.time;
        Ok((resume_point, if *start == Start::Latest { now } else { logged.min(now) }))
    })?;
    let seed = CatalogSeed { patterns: options.patterns.clone(), listing: client.catalog(&options.filter, &[])? };
    let warnings = check_patterns(options, &seed.listing)?;
    Ok(Admission { seed: Some(seed), warnings, ..admission })
}

/// Checks new options for a source that reads a server. Returns the warnings.
pub fn readmit(options: &SourceOptions, has_new_patterns: bool, cancel: &Cancel) -> Result<Vec<Error>, Error> {
    require_preflight(options, cancel)?;
    if !has_new_patterns {
        return Ok(Vec::new());
    }
    check_patterns(options, &Client::connect(&options.endpoint, cancel)?.catalog(&options.filter, &[])?)
}

fn check_patterns(options: &SourceOptions, listing: &Listing) -> Result<Vec<Error>, Error> {
    let mut check = PatternCheck::new(options, listing.lower_case_names);
    for (name, listed) in &listing.tables {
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
    let message = format!("MySQL's {} rules capture out", check.item);
    let detail = format!("It is {}, and must be {}.", check.found, check.wanted);
    Err(check.error.unwrap_or_else(|| Error::new(ErrorCode::BadArgument, message, detail, check.hint)))
}

fn place(
    start: &Start,
    stop: Option<&Start>,
    mut locate: impl FnMut(&Start) -> Result<(ResumePoint, Time), Error>,
) -> Result<Admission, Error> {
    let (resume_point, time) = locate(start)?;
    let end = stop.filter(|stop| matches!(stop, Start::Earliest | Start::Latest)).map(locate).transpose()?;
    let end = end.map(|(resume_point, _)| resume_point.position);
    let too_early = match stop {
        Some(Start::Position(stop)) => *stop < resume_point.position || stop.series() != resume_point.position.series(),
        Some(Start::Time(stop)) => *stop < time,
        Some(Start::After(stop) | Start::Before(stop)) => {
            resume_point.gtids.as_ref().is_none_or(|gtids| gtids.contains_all(stop))
        }
        _ => end.as_ref().is_some_and(|end| *end < resume_point.position),
    };
    if too_early {
        let detail =
            format!("Capture would start at {}, and the log does not have the stop after that.", resume_point.position);
        return Err(Error::new(
            ErrorCode::BadArgument,
            "stop_at does not lie after start_at",
            detail,
            "Give an earlier start_at.",
        ));
    }
    Ok(Admission { resume_point, time, stop: end, seed: None, warnings: Vec::new() })
}
