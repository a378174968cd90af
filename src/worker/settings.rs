//! A source's or sink's options, as the catalogues have them now.

use std::time::Duration;

use client::options::{SourceOptions, has_ambiguous_unit};
use engine::capture::StopAt;
use model::error::{Error, ErrorCode};
use model::moment::Moment;
use serde::Deserialize;

use crate::board::Job;
use crate::fault::stored;
use crate::ffi::catalog::Pairs;
use crate::ffi::datum::{Cell, parse_duration, parse_time};
use crate::ffi::{catalog, spi};

pub struct Settings {
    job: Job,
    /// As it was read, to tell a change by.
    raw: Vec<u8>,
    pub name: String,
    options: Vec<String>,
    /// Of a sink: those of its source.
    source_options: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Raw {
    name: String,
    options: Vec<String>,
    source_options: Option<Vec<String>>,
}

/// Also keeps `pause` and `drop_source` waiting until the transaction ends.
fn read(job: Job) -> Option<Vec<u8>> {
    catalog::require_own_version();
    catalog::has_extension().then(|| spi::query("SELECT mysql_cdc._settings($1)", &[Cell::Int(job.0)])).flatten()
}

impl Settings {
    /// `None` if it is not to run.
    pub fn read(job: Job) -> Option<Self> {
        let raw = read(job)?;
        let Raw { name, options, source_options } = stored(&raw);
        Some(Self { job, raw, name, options, source_options })
    }

    pub fn is_sink(&self) -> bool {
        self.source_options.is_some()
    }

    /// Its own, and its source's.
    pub fn pairs(&self) -> [Pairs; 2] {
        [&self.options, self.source_options.as_ref().unwrap_or(&self.options)].map(|options| catalog::split(options))
    }

    pub fn are_current(&self) -> bool {
        read(self.job).is_some_and(|raw| raw == self.raw)
    }

    pub fn options(&self) -> Result<SourceOptions, Error> {
        SourceOptions::parse(&catalog::split(&self.options))
    }
}

/// The length of an option that is an interval, with months of 30 days.
pub fn period(option: &str, text: &str) -> Result<Duration, Error> {
    let invalid = |detail: &str, hint: &str| {
        Error::new(ErrorCode::BadArgument, format!("invalid value for option \"{option}\""), detail, hint)
    };
    if has_ambiguous_unit(text) {
        return Err(invalid("Its unit m could mean minutes or months.", "Write the unit out, as in '6 months'."));
    }
    let has_unit = text.trim().parse::<f64>().is_err() && !text.contains('-');
    let period = parse_duration(text).filter(|period| has_unit && !period.is_zero());
    period.ok_or_else(|| invalid("It must be a positive interval, with its unit.", "Write it as '30 days'."))
}

/// `add_source` and `start` write a relative stop as an absolute one; `ALTER SERVER` cannot.
pub fn stop(option: &str) -> Result<StopAt, Error> {
    let stop = match Moment::parse(option) {
        Ok(Moment::Position(position)) => Some(StopAt::Position(position)),
        Ok(Moment::Gtids(gtids)) => Some(StopAt::After(gtids)),
        Ok(Moment::BeforeGtids(gtids)) => Some(StopAt::Before(gtids)),
        Ok(Moment::Clock(text)) if text.starts_with(|first: char| first.is_ascii_digit()) => {
            parse_time(&text).map(StopAt::Time)
        }
        _ => None,
    };
    let hint = "Set it to a timestamp with its time zone, a binlog position or a GTID.";
    stop.ok_or_else(|| {
        Error::new(ErrorCode::BadArgument, "stop_at is not a fixed moment", format!("It is \"{option}\"."), hint)
    })
}
