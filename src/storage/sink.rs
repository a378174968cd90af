//! The table `sink`, which has a row for each sink.

use engine::delivery::options::SinkOptions;
use engine::delivery::{SinkId, SinkSpec, SinkWatermark};
use engine::history::{Direction, SourceId};
use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::jsonb::Container;
use pgrx::pg_sys::Oid;

use crate::fault::stored;
use crate::ffi::datum::Cell;
use crate::ffi::scan::Compare::AtLeast;
use crate::ffi::scan::{Scan, Tuple, Visibility};
use crate::ffi::spi;

/// These are the places of the table's columns.
mod column {
    pub const ID: usize = 0;
    pub const NAME: usize = 1;
    pub const SOURCE_ID: usize = 2;
    pub const TARGET: usize = 3;
    pub const OWNER: usize = 4;
    pub const TOKEN: usize = 5;
    pub const TABLES: usize = 6;
    pub const OPTIONS: usize = 7;
    pub const PAUSED: usize = 8;
    pub const FAILURE: usize = 9;
    pub const START: usize = 10;
    pub const SEQ: usize = 11;
    pub const WAITS: usize = 13;
    pub const FINISHED: usize = 14;
}

/// The row lists at most so many of the tables that wait.
const MOST_LISTED: usize = 100;

impl From<SinkId> for crate::registry::JobId {
    fn from(sink: SinkId) -> Self {
        Self(sink.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SinkKind {
    Mirror,
    MySql,
    Log,
}

#[derive(Clone)]
pub struct Sink {
    pub id: SinkId,
    pub name: String,
    pub source: SourceId,
    pub kind: SinkKind,
    pub owner: Oid,
    pub token: String,
    pub tables: Option<Vec<String>>,
    pub options: SinkOptions,
    pub paused: bool,
    pub failure: Option<Error>,
    pub start: Seq,
    /// This is the sink's watermark. It is `None` until the first delivery.
    pub seq: Option<Seq>,
    /// Whether every table is at that moment.
    pub is_whole: bool,
    pub finished: bool,
}

/// Reads a `jsonb` column, and gives `None` for NULL.
fn json<T: serde::de::DeserializeOwned>(row: &Tuple<'_>, column: usize) -> Option<T> {
    let bytes = row.bytes(column);
    if bytes.is_empty() {
        return None;
    }
    Some(stored(Container(&bytes).document().to_json().as_bytes()))
}

impl Sink {
    fn of(row: &Tuple<'_>) -> Self {
        let text = |column| row.text(column).unwrap_or_default();
        Self {
            id: SinkId(row.int(column::ID)),
            name: text(column::NAME),
            source: SourceId(row.int(column::SOURCE_ID)),
            kind: match text(column::TARGET).as_str() {
                "log" => SinkKind::Log,
                target if target.starts_with("schema:") => SinkKind::Mirror,
                _ => SinkKind::MySql,
            },
            owner: Oid::from(row.int(column::OWNER) as u32),
            token: text(column::TOKEN),
            tables: json(row, column::TABLES),
            options: json(row, column::OPTIONS).unwrap_or_default(),
            paused: row.int(column::PAUSED) != 0,
            failure: json(row, column::FAILURE),
            start: Seq(row.bigint(column::START).unwrap_or_default()),
            seq: row.bigint(column::SEQ).map(Seq),
            is_whole: row.int(column::WAITS) == 0,
            finished: row.int(column::FINISHED) != 0,
        }
    }

    /// Returns what the engine needs to know of the sink.
    pub fn spec(&self) -> SinkSpec {
        SinkSpec {
            id: self.id,
            name: self.name.clone(),
            tables: self.tables.clone(),
            options: self.options.clone(),
            start: self.start,
            seq: self.seq,
        }
    }

    pub fn all() -> Vec<Self> {
        let mut scan = Scan::open("sink_pkey", Visibility::Fresh);
        scan.seek(&[], &[(AtLeast, Cell::Int(0))]);
        std::iter::from_fn(|| scan.next(Direction::Forward).map(|row| Self::of(&row))).collect()
    }

    pub fn named(name: &str) -> Result<Self> {
        Self::all().into_iter().find(|sink| sink.name == name).ok_or_else(|| {
            let message = format!("sink \"{name}\" does not exist");
            Error::new(
                ErrorCode::NoObject,
                message,
                "It was never added, or was dropped.",
                "The view mysql_cdc.sinks lists them.",
            )
        })
    }

    pub fn is_live(&self) -> bool {
        super::sources::is_live(self.id.0)
    }
}

pub fn save_watermark(sink: SinkId, watermark: &SinkWatermark<'_>) {
    let sql = "UPDATE mysql_cdc.sink SET seq = $2, kept = $3, waits = $4, waiting = $5::jsonb WHERE id = $1";
    let listed = Vec::from_iter(watermark.waiting.iter().take(MOST_LISTED));
    let arguments = [
        Cell::Int(sink.0),
        Cell::BigInt(watermark.seq.0),
        Cell::BigInt(watermark.kept.0),
        Cell::Int(watermark.waiting.len() as i32),
        Cell::text(serde_json::json!(listed).to_string()),
    ];
    spi::query(sql, &arguments);
}

/// Notes that the sink has reached its `stop_at`.
pub fn mark_finished(sink: SinkId) {
    spi::query("UPDATE mysql_cdc.sink SET finished = true WHERE id = $1", &[Cell::Int(sink.0)]);
}
