//! Reads a history in memory.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use model::change::Seq;
use model::error::Result;
use model::layout::Layout;
use model::progress::Progress;
use model::span::Span;
use model::version::{TableId, VersionId};

use super::blocks::{BlockTransaction, MemoryBlocks};
use super::tables::{MemoryTables, SharedTables};
use crate::history::catalog_state::CatalogState;
use crate::history::packed::{self, KeyReader, PackCache, PackView, PackedCommitLog};
use crate::history::ranges::{Direction, KeyRange, SeqRange, Side};
use crate::history::reader::{
    AccountIndex, ChangeVisitor, CommitLog, History, KeyIndex, KeyScan, KeyVisitor, SchemaChange, SourceState,
    StreakVisitor, TableSummary, VersionFilter, VersionRange, VersionSearch, Watermark,
};

/// Its clones share one history.
#[derive(Clone)]
pub struct MemoryHistory {
    pub(super) tables: SharedTables,
    pub(super) blocks: Rc<MemoryBlocks>,
    cache: Rc<PackCache>,
}

impl MemoryHistory {
    /// A history in which nothing has been captured yet.
    pub fn new(progress: Progress) -> Self {
        let tables = Rc::new(RefCell::new(MemoryTables::new(progress)));
        Self { tables, blocks: Rc::default(), cache: Rc::default() }
    }

    fn packs(&self) -> PackView {
        PackView::open(BlockTransaction::begin(&self.blocks), self.cache.clone())
    }

    /// Holds pruning back, as a consumer or sink does that has read up to this moment.
    pub fn set_slowest_reader(&self, reader: Option<Seq>) {
        self.tables.borrow_mut().slowest_reader = reader;
    }
}

impl History for MemoryHistory {
    fn state(&self) -> Result<SourceState> {
        Ok(SourceState { name: "memory".into(), paused: false, failure: None, horizon: self.tables.borrow().horizon })
    }

    fn watermark(&self) -> Result<Watermark> {
        let point = self.tables.borrow().progress.watermark();
        Ok(Watermark { seq: point.seq, clock: point.clock })
    }

    fn progress(&self) -> Result<Progress> {
        Ok(self.tables.borrow().progress.clone())
    }

    fn catalog(&self) -> Result<CatalogState> {
        Ok(self.tables.borrow().catalog.clone())
    }

    fn end_in_snapshot(&self) -> Option<Seq> {
        Some(self.tables.borrow().progress.watermark().seq).filter(|seq| *seq != Seq::NONE)
    }

    /// Nothing else runs meanwhile, so waiting would change nothing.
    fn wait_until(&self, _timeout: Duration, is_reached: &mut dyn FnMut() -> bool) {
        is_reached();
    }

    fn layout(&self, version: VersionId) -> Arc<Layout> {
        self.tables.borrow().versions[&version].layout.clone()
    }

    fn versions(&self, search: VersionSearch<'_>) -> Box<dyn Iterator<Item = VersionRange>> {
        let mut found = Vec::new();
        for stored in self.tables.borrow().versions.values().rev() {
            let version = &stored.layout.version;
            let is_wanted = match search {
                VersionSearch::All => true,
                VersionSearch::Of(table) => version.table == table,
                VersionSearch::Named(name) => version.name.table == name,
            };
            if is_wanted {
                found.push(VersionRange {
                    id: version.id,
                    table: version.table,
                    since: stored.since,
                    until: stored.until,
                    captured: version.captured,
                    name: version.name.to_string(),
                    key_prefix: version.keyspace.prefix(),
                });
            }
        }
        Box::new(found.into_iter())
    }

    fn schema_changes(&self, after: Seq) -> Box<dyn Iterator<Item = SchemaChange>> {
        let mut changes = Vec::new();
        for stored in self.tables.borrow().versions.values() {
            let edges = [stored.since, stored.until].into_iter().filter(|&seq| after < seq && seq != Seq::MAX);
            changes.extend(edges.map(|seq| SchemaChange { seq, table: stored.layout.version.table }));
        }
        changes.sort();
        Box::new(changes.into_iter())
    }

    fn spans(&self, table: TableId, side: Side, moment: Seq) -> Box<dyn Iterator<Item = Span>> {
        let tables = self.tables.borrow();
        let of_table = tables.spans.range((table, Seq::NONE)..=(table, Seq::MAX)).map(|(_, span)| span);
        let found: Vec<_> = match side {
            Side::Before => of_table.rev().filter(|span| span.opened < moment).cloned().collect(),
            Side::AtOrBefore => of_table.rev().filter(|span| span.opened <= moment).cloned().collect(),
            Side::After => of_table.filter(|span| span.opened > moment).cloned().collect(),
        };
        Box::new(found.into_iter())
    }

    fn table_summary(&self, table: TableId) -> Option<TableSummary> {
        let tables = self.tables.borrow();
        let status = tables.statuses.get(&table)?;
        Some(TableSummary { state: status.state.into(), error: status.error.clone(), estimated_rows: status.rows })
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

    fn commit_log(&self) -> Box<dyn CommitLog> {
        Box::new(PackedCommitLog::new(self.packs()))
    }

    fn account_index(&self) -> Box<dyn AccountIndex> {
        Box::new(self.clone())
    }
}

impl AccountIndex for MemoryHistory {
    fn account(&mut self, connection_id: u32, seq: Seq) -> Option<String> {
        let tables = self.tables.borrow();
        let (_, range) = tables.accounts.range((connection_id, Seq::NONE)..=(connection_id, seq)).next_back()?;
        (seq <= range.last_seq).then(|| range.account.clone())
    }
}
