//! A source's options, as the catalogues have them now.

use serde::Deserialize;

use crate::capture::Stop;
use crate::model::moment::Moment;
use crate::pg::fault::stored;
use crate::pg::ffi::datum::{Cell, parse_time};
use crate::pg::ffi::{catalog, spi};
use crate::pg::store::SourceId;
use crate::source::options::Options;
use crate::source::{ErrorClass, SourceError};

pub struct Settings {
    source: SourceId,
    /// As it was read, to tell a change by.
    raw: Vec<u8>,
    pub name: String,
    pairs: Vec<(String, String)>,
}

#[derive(Deserialize)]
struct Raw {
    name: String,
    options: Vec<String>,
}

/// Also keeps `pause` and `drop_source` waiting until the transaction ends.
fn read(source: SourceId) -> Option<Vec<u8>> {
    catalog::has_extension().then(|| spi::query("SELECT mysql_cdc._settings($1)", &[Cell::Int(source.0)])).flatten()
}

impl Settings {
    /// `None` if the source is not to be captured.
    pub fn read(source: SourceId) -> Option<Self> {
        let raw = read(source)?;
        let Raw { name, options } = stored(&raw);
        let pairs =
            options.iter().filter_map(|option| option.split_once('=')).map(|(name, value)| (name.into(), value.into()));
        Some(Self { source, raw, name, pairs: pairs.collect() })
    }

    pub fn are_current(&self) -> bool {
        read(self.source).is_some_and(|raw| raw == self.raw)
    }

    pub fn options(&self) -> Result<Options, SourceError> {
        Options::parse(&self.pairs)
    }
}

/// `add_source` and `start` write a relative stop as an absolute one; `ALTER SERVER` cannot.
pub fn stop(option: &str) -> Result<Stop, SourceError> {
    let stop = match Moment::parse(option) {
        Ok(Moment::Position(position)) => Some(Stop::Position(position)),
        Ok(Moment::Gtids(gtids)) => Some(Stop::After(gtids)),
        Ok(Moment::BeforeGtids(gtids)) => Some(Stop::Before(gtids)),
        Ok(Moment::Clock(text)) if text.starts_with(|first: char| first.is_ascii_digit()) => {
            parse_time(&text).map(Stop::Time)
        }
        _ => None,
    };
    let hint = "Set it to a timestamp with its time zone, a binlog position or a GTID.";
    stop.ok_or_else(|| {
        SourceError::new(ErrorClass::Setup, "stop_at is not a fixed moment", format!("It is \"{option}\"."), hint)
    })
}
