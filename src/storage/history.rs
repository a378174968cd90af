//! Reads one source's history. Each read takes a snapshot of its own.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use engine::history::{
    AccountIndex, AsOfRule, CatalogState, ChangeVisitor, CommitLog, Direction, History, KeyIndex, KeyRange,
    SchemaChange, SeqRange, Side, SourceId, SourceState, TableSummary, VersionRange, VersionSearch, Watermark,
};
use model::change::Seq;
use model::error::Result;
use model::jsonb::{Container, Kind};
use model::layout::Layout;
use model::progress::Progress;
use model::span::{CopyState, Span};
use model::version::{KeySpace, TableId, VersionId};
use rustc_hash::FxHashMap;

use super::accounts::PostgresAccountIndex;
use super::columns::{source, span, table_status, version, watermark};
use super::commit_log::PostgresCommitLog;
use super::keys::{StripedKeyIndex, UsedStripes};
use super::layouts;
use super::partitions::{bound, read_change, read_row, scan_partition};
use crate::fault::stored;
use crate::ffi::datum::Cell;
use crate::ffi::process;
use crate::ffi::scan::{Scan, Tuple, Visibility};
use crate::registry::WorkerSlot;

/// The stripes of a key space, as they were when all changes up to a seq had been written.
struct KnownStripes {
    stripes: UsedStripes,
    up_to: Seq,
}

pub struct PostgresHistory {
    source: SourceId,
    /// A join may look up a million keys, and each would otherwise search all stripes for its key space.
    stripes_by_keyspace: RefCell<FxHashMap<Vec<u8>, KnownStripes>>,
}

impl PostgresHistory {
    pub fn new(source: SourceId) -> Self {
        Self { source, stripes_by_keyspace: RefCell::default() }
    }

    fn source_cell(&self) -> Cell<'static> {
        Cell::Int(self.source.0)
    }

    fn stripes_for(&self, index: &mut StripedKeyIndex, key: &[u8], rule: AsOfRule) -> UsedStripes {
        let keyspace = KeySpace::prefix_of(key);
        let up_to = rule.last_relevant();
        if let Some(known) = self.stripes_by_keyspace.borrow().get(keyspace).filter(|known| known.up_to >= up_to) {
            return known.stripes;
        }
        let stripes = index.used_stripes(keyspace);
        self.stripes_by_keyspace.borrow_mut().insert(keyspace.to_vec(), KnownStripes { stripes, up_to });
        stripes
    }

    /// The points after a moment at which versions begin, or those at which they end.
    fn version_edges(&self, index: &str, column: usize, after: Seq) -> impl Iterator<Item = SchemaChange> + use<> {
        let mut scan = Scan::open(index, Visibility::Fresh);
        scan.seek(&[self.source_cell()], &[bound(Side::After, after)]);
        scan.rows(Direction::Forward, move |row| SchemaChange {
            seq: row.bigint(column).map_or(Seq::MAX, Seq),
            table: TableId(row.int(version::TABLE_ID) as u32),
        })
    }
}

impl History for PostgresHistory {
    fn state(&self) -> Result<SourceState> {
        read_row(self.source, "source_pkey", read_state)
    }

    fn watermark(&self) -> Result<Watermark> {
        read_row(self.source, "watermark_pkey", |row| Watermark {
            seq: row.bigint(watermark::SEQ).map_or(Seq::NONE, Seq),
            clock: row.time(watermark::COMMITTED_AT),
        })
    }

    fn progress(&self) -> Result<Progress> {
        read_row(self.source, "watermark_pkey", |row| stored(&row.bytes(watermark::PROGRESS)))
    }

    fn catalog(&self) -> Result<CatalogState> {
        read_row(self.source, "watermark_pkey", |row| stored(&row.bytes(watermark::CATALOG)))
    }

    fn end_in_snapshot(&self) -> Option<Seq> {
        let mut scan = Scan::open("watermark_pkey", Visibility::Statement);
        scan.seek(&[self.source_cell()], &[]).next(Direction::Forward)?.bigint(watermark::SEQ).map(Seq)
    }

    fn wait_until(&self, timeout: Duration, is_reached: &mut dyn FnMut() -> bool) {
        let started = Instant::now();
        let mut has_asked = false;
        while !is_reached() && started.elapsed() < timeout {
            let slot = WorkerSlot::here(self.source);
            if !has_asked && !process::is_standby() && slot.served().is_some() {
                slot.request();
            }
            has_asked = true;
            process::sleep_between_polls(started);
        }
    }

    fn layout(&self, version: VersionId) -> Arc<Layout> {
        layouts::layout(self.source, version)
    }

    fn versions(&self, search: VersionSearch<'_>) -> Box<dyn Iterator<Item = VersionRange>> {
        let (index, key) = match search {
            VersionSearch::All => ("version_pkey", vec![self.source_cell()]),
            VersionSearch::Of(table) => ("version_by_table", vec![self.source_cell(), Cell::Int(table.0 as i32)]),
            VersionSearch::Named(name) => ("version_by_name", vec![self.source_cell(), Cell::text(name)]),
        };
        let mut scan = Scan::open(index, Visibility::Fresh);
        scan.seek(&key, &[]);
        Box::new(scan.rows(Direction::Backward, read_version))
    }

    fn schema_changes(&self, after: Seq) -> Box<dyn Iterator<Item = SchemaChange>> {
        let mut beginnings = self.version_edges("version_by_since", version::SINCE, after).peekable();
        let mut ends = self.version_edges("version_by_until", version::UNTIL, after).peekable();
        Box::new(std::iter::from_fn(move || {
            let is_before_next_end = |beginning: &SchemaChange| ends.peek().is_none_or(|end| beginning.seq <= end.seq);
            beginnings.next_if(is_before_next_end).or_else(|| ends.next())
        }))
    }

    fn spans(&self, table: TableId, side: Side, moment: Seq) -> Box<dyn Iterator<Item = Span>> {
        let mut scan = Scan::open("span_pkey", Visibility::Fresh);
        scan.seek(&[self.source_cell(), Cell::Int(table.0 as i32)], &[bound(side, moment)]);
        Box::new(scan.rows(side.direction(), move |row| read_span(table, row)))
    }

    fn table_summary(&self, table: TableId) -> Option<TableSummary> {
        let mut scan = Scan::open("table_status_pkey", Visibility::Fresh);
        let row = scan.seek(&[self.source_cell(), Cell::Int(table.0 as i32)], &[]).next(Direction::Forward)?;
        Some(TableSummary {
            state: row.text(table_status::STATE)?,
            error: row.text(table_status::ERROR),
            estimated_rows: row.bigint(table_status::ROWS)?,
        })
    }

    fn scan(&self, range: SeqRange, direction: Direction, visit: ChangeVisitor<'_>) {
        let mut scan = scan_partition(self.source, "history", "seq", Visibility::Fresh);
        scan.seek(&[], &[bound(Side::After, range.after), bound(Side::AtOrBefore, range.last)]);
        while let Some(row) = scan.next(direction) {
            process::check_interrupts();
            if visit(read_change(&row).borrowed()).is_break() {
                break;
            }
        }
    }

    fn scan_keys(&self, ranges: &mut VecDeque<KeyRange>, rule: AsOfRule, visit: ChangeVisitor<'_>) {
        let mut index = StripedKeyIndex::open(self.source, Visibility::Fresh);
        while let Some(range) = ranges.front_mut() {
            let stripes = self.stripes_for(&mut index, &range.from, rule);
            let mut is_stopped = false;
            let rest = index.walk(range, stripes, rule, |change| {
                let flow = visit(change);
                is_stopped = flow.is_break();
                flow
            });
            match rest {
                Some(from) => range.from = from,
                None => _ = ranges.pop_front(),
            }
            if is_stopped {
                break;
            }
        }
    }

    fn key_index(&self) -> Box<dyn KeyIndex> {
        Box::new(StripedKeyIndex::open(self.source, Visibility::Fresh))
    }

    fn account_index(&self) -> Box<dyn AccountIndex> {
        Box::new(PostgresAccountIndex::open(self.source))
    }

    fn commit_log(&self) -> Box<dyn CommitLog> {
        Box::new(PostgresCommitLog::open(self.source))
    }
}

/// Reads a row of `source`.
pub fn read_state(row: &Tuple<'_>) -> SourceState {
    let failure = row.bytes(source::FAILURE);
    SourceState {
        name: row.text(source::NAME).unwrap_or_default(),
        paused: row.int(source::PAUSED) != 0,
        failure: (!failure.is_empty()).then(|| stored(Container(&failure).document().to_json().as_bytes())),
        horizon: Seq(row.bigint(source::HORIZON).unwrap_or_default()),
    }
}

fn read_version(row: &Tuple<'_>) -> VersionRange {
    VersionRange {
        id: VersionId(row.int(version::ID) as u32),
        table: TableId(row.int(version::TABLE_ID) as u32),
        since: Seq(row.bigint(version::SINCE).unwrap_or_default()),
        until: row.bigint(version::UNTIL).map_or(Seq::MAX, Seq),
        captured: row.int(version::CAPTURED) != 0,
        name: row.text(version::NAME).unwrap_or_default(),
        key_prefix: row.bytes(version::KEY_PREFIX).into_owned(),
    }
}

fn read_span(table: TableId, row: &Tuple<'_>) -> Span {
    let seq = |column| row.bigint(column).map(Seq);
    let cleared = Container(&row.bytes(span::COPY)).get("cleared").is_some_and(|value| value.kind == Kind::True);
    Span {
        table,
        opened: seq(span::OPENED).unwrap_or_default(),
        keyspace: KeySpace(row.int(span::KEYSPACE) as u32),
        since: seq(span::SINCE).unwrap_or_default(),
        until: seq(span::UNTIL),
        ended_by: row.text(span::ENDED_BY),
        floor: seq(span::FLOOR).unwrap_or_default(),
        copied: seq(span::COPIED),
        verified: seq(span::VERIFIED),
        copy: CopyState { cleared, ..CopyState::default() },
    }
}
