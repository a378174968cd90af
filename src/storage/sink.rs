//! The table `sink`.

use engine::delivery::options::SinkOptions;
use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::jsonb::Container;
use pgrx::pg_sys::Oid;

use super::SourceId;
use crate::fault::stored;
use crate::ffi::datum::Cell;
use crate::ffi::scan::Compare::AtLeast;
use crate::ffi::scan::{Direction, Scan, Tuple, Visibility};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SinkId(pub i32);

impl From<SinkId> for crate::registry::Job {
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
    /// `None` until its first delivery.
    pub seq: Option<Seq>,
    /// Whether every table is at that moment.
    pub is_whole: bool,
    pub finished: bool,
}

impl Sink {
    fn of(row: &Tuple<'_>) -> Self {
        fn json<T: serde::de::DeserializeOwned>(row: &Tuple<'_>, column: usize) -> Option<T> {
            let json = Some(row.bytes(column)).filter(|json| !json.is_empty())?;
            Some(stored(Container(&json).document().to_json().as_bytes()))
        }
        let text = |column| row.text(column).unwrap_or_default();
        Self {
            id: SinkId(row.int(0)),
            name: text(1),
            source: SourceId(row.int(2)),
            kind: match text(3).as_str() {
                "log" => SinkKind::Log,
                target if target.starts_with("schema:") => SinkKind::Mirror,
                _ => SinkKind::MySql,
            },
            owner: Oid::from(row.int(4) as u32),
            token: text(5),
            tables: json(row, 6),
            options: json(row, 7).unwrap_or_default(),
            paused: row.int(8) != 0,
            failure: json(row, 9),
            start: Seq(row.bigint(10).unwrap_or_default()),
            seq: row.bigint(11).map(Seq),
            is_whole: row.int(13) == 0,
            finished: row.int(14) != 0,
        }
    }

    pub fn all() -> Vec<Self> {
        let mut scan = Scan::open("sink_pkey", Visibility::Fresh);
        scan.seek(&[(0, AtLeast, Cell::Int(0))]);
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
        super::meta::is_live(self.id.0)
    }
}
