//! Reads one source's history. Each read takes a snapshot of its own.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use engine::history::packed::{self, KeyReader, PackView, PackedCommitLog};
use engine::history::{
    AccountIndex, CatalogState, ChangeVisitor, CommitLog, Direction, History, KeyIndex, KeyRange, KeyScan, KeyVisitor,
    SchemaChange, SeqRange, Side, SourceId, SourceState, StreakVisitor, TableSummary, VersionFilter, VersionRange,
    VersionSearch, Watermark,
};
use model::change::Seq;
use model::error::Result;
use model::jsonb::{Container, Kind};
use model::layout::Layout;
use model::progress::Progress;
use model::span::{CopyState, Span};
use model::version::{KeySpace, TableId, VersionId};

use super::accounts::PostgresAccountIndex;
use super::blocks::open_packs;
use super::columns::{json, source, span, table_status, version, watermark};
use super::partitions::{bound, read_row};
use super::{conversion, layouts};
use crate::fault::stored;
use crate::ffi::datum::Cell;
use crate::ffi::scan::{Scan, Tuple, Visibility};
use crate::ffi::{catalog, process, settings};
use crate::registry::WorkerSlot;

/// This index leads to the newest version of a source's watermark first, however many an old snapshot keeps.
const WATERMARK_INDEX: &str = "watermark_by_era";

pub struct PostgresHistory {
    source: SourceId,
}

/// The room that a table's changes take in the packs. It is `None` while the history cannot be read.
pub fn stored_bytes(source: SourceId, table: TableId) -> Option<u64> {
    if !catalog::is_own_version() || conversion::is_pending(source) {
        return None;
    }
    let sizes = open_packs(source, Visibility::Fresh).stored_bytes();
    let versions = PostgresHistory::new(source).versions(VersionSearch::Of(table));
    Some(versions.filter_map(|version| sizes.get(&version.id)).sum())
}

impl PostgresHistory {
    pub fn new(source: SourceId) -> Self {
        Self { source }
    }

    fn source_cell(&self) -> Cell<'static> {
        Cell::Int(self.source.0)
    }

    fn packs(&self) -> PackView {
        conversion::await_end(self.source, settings::wait());
        let end = self.watermark().map_or(Seq::NONE, |watermark| watermark.seq);
        let mut packs = open_packs(self.source, Visibility::Fresh);
        if packs.end() < end {
            // The caller's snapshot may be from before the conversion.
            packs = open_packs(self.source, Visibility::Latest);
            packs.require_end(end);
        }
        packs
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
        read_row(self.source, WATERMARK_INDEX, |row| Watermark {
            seq: row.bigint(watermark::SEQ).map_or(Seq::NONE, Seq),
            clock: row.time(watermark::COMMITTED_AT),
        })
    }

    fn progress(&self) -> Result<Progress> {
        read_row(self.source, WATERMARK_INDEX, |row| {
            let mut progress: Progress = stored(&row.bytes(watermark::PROGRESS));
            if progress.epochs.is_empty() {
                progress.epochs = stored(&row.bytes(watermark::EPOCHS));
            }
            progress
        })
    }

    fn catalog(&self) -> Result<CatalogState> {
        read_row(self.source, WATERMARK_INDEX, |row| stored(&row.bytes(watermark::CATALOG)))
    }

    fn end_in_snapshot(&self) -> Option<Seq> {
        let mut scan = Scan::open(WATERMARK_INDEX, Visibility::Statement);
        scan.seek(&[self.source_cell()], &[]).next(Direction::Backward)?.bigint(watermark::SEQ).map(Seq)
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

    fn scan_versions(
        &self,
        range: SeqRange,
        direction: Direction,
        wanted: VersionFilter<'_>,
        visit: ChangeVisitor<'_>,
    ) {
        packed::scan(&self.packs(), range, direction, wanted, visit);
    }

    fn scan_streaks(&self, range: SeqRange, direction: Direction, visit: StreakVisitor<'_>) {
        packed::scan_streaks(&self.packs(), range, direction, visit);
    }

    fn scan_keys(&self, ranges: &mut VecDeque<KeyRange>, scan: KeyScan, visit: KeyVisitor<'_>) {
        packed::scan_keys(&self.packs(), ranges, scan, visit);
    }

    fn key_index(&self) -> Box<dyn KeyIndex> {
        Box::new(KeyReader::new(self.packs()))
    }

    fn account_index(&self) -> Box<dyn AccountIndex> {
        Box::new(PostgresAccountIndex::open(self.source))
    }

    fn commit_log(&self) -> Box<dyn CommitLog> {
        Box::new(PackedCommitLog::new(self.packs()))
    }
}

/// Reads a row of `source`.
pub fn read_state(row: &Tuple<'_>) -> SourceState {
    SourceState {
        name: row.text(source::NAME).unwrap_or_default(),
        paused: row.int(source::PAUSED) != 0,
        failure: json(row, source::FAILURE),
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
    let copy = row.bytes(span::COPY);
    let is_set = |name| Container(&copy).get(name).is_some_and(|value| value.kind == Kind::True);
    let dump = Container(&copy).get("dump").map(|dump| stored(dump.to_json().as_bytes()));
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
        copy: CopyState { cleared: is_set("cleared"), heals: is_set("heals"), dump, ..CopyState::default() },
    }
}
