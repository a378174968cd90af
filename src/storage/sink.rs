//! The table `sink`, which has a row for each sink, and the redactions that wait for one in `sink_erasure`.

use connector::postgres::values::json_without_nul;
use engine::delivery::options::SinkOptions;
use engine::delivery::{SinkId, SinkSpec, SinkWatermark, StoppedTable};
use engine::history::{Direction, SourceId};
use engine::upkeep::erasure::SinkErasure;
use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use pgrx::pg_sys::Oid;

use super::columns::json;
use crate::fault::stored;
use crate::ffi::datum::Cell;
use crate::ffi::scan::Compare::AtLeast;
use crate::ffi::scan::{Scan, Tuple, Visibility};
use crate::ffi::spi;
use crate::registry;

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
    pub const STOPPED: usize = 17;
    pub const PROGRESS: usize = 18;
    pub const SERVER_NAME: usize = 19;
}

/// The row lists at most so many of the tables that wait.
const MOST_LISTED: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SinkKind {
    Schema,
    Postgres,
    MySql,
    Webhook,
    Log,
}

impl SinkKind {
    /// Reads the column `target`, which is what the view `sinks` shows.
    fn of_target(target: &str) -> Self {
        match target {
            "log" => Self::Log,
            "mysql" => Self::MySql,
            "postgres" => Self::Postgres,
            _ if target.starts_with("schema:") => Self::Schema,
            _ => Self::Webhook,
        }
    }

    /// Whether the target's address is in a foreign server.
    pub fn has_server(self) -> bool {
        !matches!(self, Self::Schema | Self::Log)
    }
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
    pub stopped: Vec<StoppedTable>,
    progress: Option<String>,
    pub server_name: Option<String>,
}

impl Sink {
    fn of(row: &Tuple<'_>) -> Self {
        let text = |column| row.text(column).unwrap_or_default();
        Self {
            id: SinkId(row.int(column::ID)),
            name: text(column::NAME),
            source: SourceId(row.int(column::SOURCE_ID)),
            kind: SinkKind::of_target(&text(column::TARGET)),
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
            stopped: json(row, column::STOPPED).unwrap_or_default(),
            progress: row.text(column::PROGRESS),
            server_name: row.text(column::SERVER_NAME),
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
            progress: self.progress.clone(),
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

pub fn save_watermark(sink: SinkId, watermark: &SinkWatermark) {
    let sql = "UPDATE mysql_cdc.sink SET seq = $2, kept = $3, waits = $4, waiting = $5::jsonb, stopped = $6::jsonb, progress = $7
               WHERE id = $1";
    let listed = Vec::from_iter(watermark.waiting.iter().take(MOST_LISTED));
    let stopped = serde_json::json!(Vec::from_iter(watermark.stopped.iter().take(MOST_LISTED))).to_string();
    let arguments = [
        Cell::Int(sink.0),
        Cell::BigInt(watermark.seq.0),
        Cell::BigInt(watermark.kept.0),
        Cell::Int(watermark.waiting.len().max((!watermark.is_whole).into()) as i32),
        Cell::text(serde_json::json!(listed).to_string()),
        Cell::text(json_without_nul(&stopped)),
        Cell::optional(watermark.progress.as_deref(), Cell::text),
    ];
    spi::query(sql, &arguments);
}

/// Leaves a redaction for each of the source's sinks in history mode, and has them take it once the caller commits.
pub fn queue_erasures(source: SourceId, erasures: &[SinkErasure]) {
    for sink in Sink::all().iter().filter(|sink| sink.source == source && sink.options.keeps_history()) {
        let json = serde_json::to_string(erasures).unwrap_or_default();
        let sql = "INSERT INTO mysql_cdc.sink_erasure VALUES ($1, clock_timestamp(), $2::json)";
        spi::query(sql, &[Cell::Int(sink.id.0), Cell::text(json)]);
        registry::request_at_commit(sink.id.into());
    }
}

pub fn take_erasures(sink: SinkId) -> Vec<SinkErasure> {
    let sql = "WITH taken AS (DELETE FROM mysql_cdc.sink_erasure WHERE sink_id = $1 RETURNING *)
               SELECT json_agg(body ORDER BY redacted_at) FROM taken";
    let redactions: Vec<Vec<SinkErasure>> =
        spi::query(sql, &[Cell::Int(sink.0)]).map(|json| stored(&json)).unwrap_or_default();
    redactions.into_iter().flatten().collect()
}

/// Notes that the sink has reached its `stop_at`.
pub fn mark_finished(sink: SinkId) {
    spi::query("UPDATE mysql_cdc.sink SET finished = true WHERE id = $1", &[Cell::Int(sink.0)]);
}
