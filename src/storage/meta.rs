//! Sources, watermarks, versions and spans, for readers.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use engine::history::CatalogState;
use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::jsonb::{Container, Kind};
use model::layout::Layout;
use model::position::Time;
use model::progress::Progress;
use model::span::{CopyState, Span};
use model::version::{KeySpace, TableId, VersionId};
use pgrx::pg_sys::Oid;
use rustc_hash::FxHashMap;

use super::{SourceId, damaged};
use crate::fault::stored;
use crate::ffi::datum::Cell;
use crate::ffi::process;
use crate::ffi::scan::Compare::{self, Above, AtLeast, Equal};
use crate::ffi::scan::{Direction, Scan, Tuple, Visibility, relation};

/// The cache of layouts is emptied once they have this many columns in all, which take about 30 MB.
const CACHED_COLUMNS: usize = 100_000;

thread_local! {
    /// By the source's partition, whose OID tells it from a source of an extension that was dropped and made again.
    static LAYOUTS: RefCell<FxHashMap<(Oid, VersionId), Arc<Layout>>> = RefCell::default();
    static COLUMNS_IN_LAYOUTS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

#[derive(Clone)]
pub struct Source {
    pub id: SourceId,
    pub name: String,
    pub paused: bool,
    pub failure: Option<Error>,
    /// The first moment that is kept.
    pub horizon: Seq,
}

impl Source {
    fn of(row: &Tuple<'_>) -> Self {
        let failure = Some(row.bytes(3))
            .filter(|json| !json.is_empty())
            .map(|json| stored(Container(&json).document().to_json().as_bytes()));
        let horizon = Seq(row.bigint(4).unwrap_or_default());
        Self {
            id: SourceId(row.int(0)),
            name: row.text(1).unwrap_or_default(),
            paused: row.int(2) != 0,
            failure,
            horizon,
        }
    }

    pub fn all() -> Vec<Self> {
        let mut scan = Scan::open("source_name_key", Visibility::Fresh);
        scan.seek(&[(0, AtLeast, Cell::text(""))]);
        std::iter::from_fn(|| scan.next(Direction::Forward).map(|row| Self::of(&row))).collect()
    }

    /// With no name, the only one.
    pub fn named(name: Option<&str>) -> Result<Self> {
        let mut all = Self::all();
        let names = || Vec::from_iter(all.iter().map(|source| source.name.as_str())).join(", ");
        let found = all.iter().position(|source| name.map_or(all.len() == 1, |name| name == source.name));
        let detail = if all.is_empty() { "There are no sources.".to_owned() } else { String::new() };
        match (found, name) {
            (Some(index), _) => Ok(all.swap_remove(index)),
            (None, None) if all.len() > 1 => Err(Error::new(
                ErrorCode::BadArgument,
                "there are several sources",
                format!("They are {}.", names()),
                "Name one with source => '…'.",
            )),
            (None, None) => Err(Error::new(
                ErrorCode::NoObject,
                "there is no source",
                detail,
                "Add one with mysql_cdc.add_source().",
            )),
            (None, Some(name)) => {
                let detail = if all.is_empty() { detail } else { format!("The sources are {}.", names()) };
                let hint = "Add it with mysql_cdc.add_source(), or start its server with mysql_cdc.start().";
                Err(Error::new(ErrorCode::NoObject, format!("source \"{name}\" does not exist"), detail, hint))
            }
        }
    }
}

/// The end of what readers see.
#[derive(Clone, Copy)]
pub struct Watermark {
    /// `Seq::NONE` until the worker's first commit.
    pub seq: Seq,
    /// Every earlier time is settled.
    pub clock: Time,
}

/// Of a table, as the view `tables` has it.
pub struct Status {
    pub state: String,
    pub error: Option<String>,
    /// An estimate.
    pub rows: i64,
}

/// A version, and the moments at which it holds.
pub struct VersionRange {
    pub id: VersionId,
    pub table: TableId,
    pub since: Seq,
    pub until: Seq,
    pub captured: bool,
    /// As `db.table`.
    pub name: String,
}

impl VersionRange {
    pub fn holds(&self, moment: Seq) -> bool {
        self.since <= moment && moment < self.until
    }
}

/// Whether a source or sink was started in this very database, and not in one that this is a copy of.
pub(super) fn is_live(id: i32) -> bool {
    let mut scan = Scan::open("live_pkey", Visibility::Fresh);
    let row = scan.seek(&[(0, Equal, Cell::Int(id))]).next(Direction::Forward);
    row.is_some_and(|row| row.int(1) as u32 == process::database())
}

impl SourceId {
    fn key(self) -> (usize, Compare, Cell<'static>) {
        (0, Equal, Cell::Int(self.0))
    }

    fn row<T>(self, index: &str, read: impl FnOnce(&Tuple<'_>) -> T) -> Result<T> {
        let found =
            Scan::open(index, Visibility::Fresh).seek(&[self.key()]).next(Direction::Forward).map(|row| read(&row));
        found.ok_or_else(|| {
            Error::new(
                ErrorCode::NoObject,
                "the source was dropped",
                "It is gone since the call began.",
                "See mysql_cdc.sources.",
            )
        })
    }

    pub fn source(self) -> Result<Source> {
        self.row("source_pkey", Source::of)
    }

    pub fn is_live(self) -> bool {
        is_live(self.0)
    }

    pub fn watermark(self) -> Result<Watermark> {
        self.row("watermark_pkey", |row| Watermark { seq: row.bigint(4).map_or(Seq::NONE, Seq), clock: row.time(5) })
    }

    /// The end of the history as the caller's snapshot has it. `None` if nothing was captured by then.
    pub fn last_in_snapshot(self) -> Option<Seq> {
        let mut scan = Scan::open("watermark_pkey", Visibility::Statement);
        scan.seek(&[self.key()]).next(Direction::Forward)?.bigint(4).map(Seq)
    }

    pub fn progress(self) -> Result<Progress> {
        self.row("watermark_pkey", |row| stored(&row.bytes(11)))
    }

    pub fn catalog(self) -> Result<CatalogState> {
        self.row("watermark_pkey", |row| stored(&row.bytes(12)))
    }

    pub fn layout(self, version: VersionId) -> Arc<Layout> {
        let key = (relation(&self.partition("history")), version);
        LAYOUTS.with_borrow(|layouts| layouts.get(&key).cloned()).unwrap_or_else(|| {
            let mut scan = Scan::open("version_pkey", Visibility::Fresh);
            let row = scan.seek(&[self.key(), (1, Equal, Cell::Int(version.0 as i32))]).next(Direction::Forward);
            let layout =
                Arc::new(Layout::new(stored(&row.unwrap_or_else(|| damaged("A change has no version.")).bytes(10))));
            LAYOUTS.with_borrow_mut(|layouts| {
                if COLUMNS_IN_LAYOUTS.get() >= CACHED_COLUMNS {
                    layouts.clear();
                    COLUMNS_IN_LAYOUTS.set(0);
                }
                COLUMNS_IN_LAYOUTS.set(COLUMNS_IN_LAYOUTS.get() + 1 + layout.indexes.len());
                layouts.insert(key, layout.clone());
            });
            layout
        })
    }

    /// The present version of each table, read one at a time and not cached.
    pub fn current_layouts(self) -> impl Iterator<Item = Layout> {
        let mut scan = Scan::open("version_pkey", Visibility::Fresh);
        scan.seek(&[self.key()]);
        std::iter::from_fn(move || {
            loop {
                let row = scan.next(Direction::Forward)?;
                if row.bigint(4).is_none() {
                    return Some(Layout::new(stored(&row.bytes(10))));
                }
            }
        })
    }

    /// Of tables with this name in any database, newest first.
    pub fn versions_named(self, bare_name: &str) -> impl Iterator<Item = VersionRange> + use<> {
        self.versions("version_by_name", Some(Cell::text(bare_name)))
    }

    /// Newest first.
    pub fn versions_of(self, table: TableId) -> impl Iterator<Item = VersionRange> + use<> {
        self.versions("version_by_table", Some(Cell::Int(table.0 as i32)))
    }

    pub fn all_versions(self) -> impl Iterator<Item = VersionRange> {
        self.versions("version_pkey", None)
    }

    fn versions(self, index: &str, value: Option<Cell<'_>>) -> impl Iterator<Item = VersionRange> + use<> {
        let mut scan = Scan::open(index, Visibility::Fresh);
        scan.seek(&Vec::from_iter([self.key()].into_iter().chain(value.map(|value| (1, Equal, value)))));
        std::iter::from_fn(move || {
            let row = scan.next(Direction::Backward)?;
            let (since, until) = (Seq(row.bigint(3)?), row.bigint(4).map_or(Seq::MAX, Seq));
            let (id, table) = (VersionId(row.int(1) as u32), TableId(row.int(2) as u32));
            Some(VersionRange { id, table, since, until, captured: row.int(5) != 0, name: row.text(6)? })
        })
    }

    /// Where versions begin after a moment, and where they end, each in order and with their tables.
    fn edges(self, after: Seq) -> [impl Iterator<Item = (Seq, TableId)>; 2] {
        [("version_by_since", 3), ("version_by_until", 4)].map(|(index, column)| {
            let mut scan = Scan::open(index, Visibility::Fresh);
            scan.seek(&[self.key(), (1, Above, Cell::BigInt(after.0))]);
            std::iter::from_fn(move || {
                let row = scan.next(Direction::Forward)?;
                Some((Seq(row.bigint(column)?), TableId(row.int(2) as u32)))
            })
        })
    }

    /// The first `Seq` after a moment at which a table is made, changed or dropped.
    pub fn next_definition(self, after: Seq) -> Option<Seq> {
        self.edges(after).into_iter().filter_map(|mut edges| edges.next()).map(|(seq, _)| seq).min()
    }

    /// The tables to which that happens between two moments.
    pub fn tables_defined(self, after: Seq, last: Seq) -> BTreeSet<TableId> {
        let edges = self.edges(after).into_iter().flat_map(|edges| edges.take_while(move |(seq, _)| *seq <= last));
        edges.map(|(_, table)| table).collect()
    }

    /// The table's spans that were opened on one side of a moment, nearest first. Of the state of their copies they
    /// have only `cleared`.
    pub fn spans(self, table: TableId, compare: Compare, moment: Seq) -> impl Iterator<Item = Span> {
        let direction =
            if matches!(compare, Compare::Below | Compare::AtMost) { Direction::Backward } else { Direction::Forward };
        let mut scan = Scan::open("span_pkey", Visibility::Fresh);
        scan.seek(&[self.key(), (1, Equal, Cell::Int(table.0 as i32)), (2, compare, Cell::BigInt(moment.0))]);
        std::iter::from_fn(move || {
            let row = scan.next(direction)?;
            let seq = |column| row.bigint(column).map(Seq);
            let (keyspace, ended_by) = (KeySpace(row.int(3) as u32), row.text(6));
            let cleared = Container(&row.bytes(10)).get("cleared").is_some_and(|value| value.kind == Kind::True);
            let copy = CopyState { cleared, ..CopyState::default() };
            Some(Span {
                table,
                opened: seq(2)?,
                keyspace,
                since: seq(4)?,
                until: seq(5),
                ended_by,
                floor: seq(7)?,
                copied: seq(8),
                verified: seq(9),
                copy,
            })
        })
    }

    /// The span, made to reach as far as its changes are known: past each doubt that came to nothing.
    pub fn through_cleared_doubts(self, mut span: Span) -> Span {
        for next in self.spans(span.table, Above, span.opened) {
            if !next.copy.cleared || span.until != Some(next.opened) {
                break;
            }
            span.until = next.until;
            span.ended_by = next.ended_by;
        }
        span
    }

    pub fn table_status(self, table: TableId) -> Option<Status> {
        let mut scan = Scan::open("table_status_pkey", Visibility::Fresh);
        let row = scan.seek(&[self.key(), (1, Equal, Cell::Int(table.0 as i32))]).next(Direction::Forward)?;
        Some(Status { state: row.text(2)?, error: row.text(7), rows: row.bigint(8)? })
    }
}
