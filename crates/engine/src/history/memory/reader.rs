//! Reads a history in memory.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Bound;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use model::change::{Change, Seq};
use model::error::Result;
use model::layout::Layout;
use model::progress::Progress;
use model::span::Span;
use model::version::{TableId, VersionId};

use super::tables::{MemoryTables, SharedTables};
use crate::history::as_of_rule::AsOfRule;
use crate::history::catalog_state::CatalogState;
use crate::history::ranges::{Direction, KeyRange, SeqRange, Side, just_after};
use crate::history::reader::{
    AccountIndex, ChangeVisitor, CommitLog, History, KeyIndex, SchemaChange, SourceState, StoredCommit, TableSummary,
    VersionRange, VersionSearch, Watermark,
};
use crate::history::upkeep::ChangeId;

/// Its clones share one history.
#[derive(Clone)]
pub struct MemoryHistory {
    pub(super) tables: SharedTables,
}

impl MemoryHistory {
    /// A history in which nothing has been captured yet.
    pub fn new(progress: Progress) -> Self {
        Self { tables: Rc::new(RefCell::new(MemoryTables::new(progress))) }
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

    fn scan(&self, range: SeqRange, direction: Direction, visit: ChangeVisitor<'_>) {
        if range.is_empty() {
            return;
        }
        let tables = self.tables.borrow();
        let found = tables.changes.by_seq.range((range.after.next(), false)..=(range.last, true));
        let mut changes = found.map(|(_, change)| change.borrowed());
        _ = match direction {
            Direction::Forward => changes.try_for_each(visit),
            Direction::Backward => changes.rev().try_for_each(visit),
        };
    }

    fn scan_keys(&self, ranges: &mut VecDeque<KeyRange>, rule: AsOfRule, visit: ChangeVisitor<'_>) {
        let tables = self.tables.borrow();
        while let Some(range) = ranges.pop_front() {
            let keys = tables.changes.by_key.range(range.from..).take_while(|(key, _)| **key < range.to);
            for (key, of_key) in keys {
                let claims = of_key.iter().filter_map(|(&seq, &op)| Some((rule.claim(seq)?, ChangeId { seq, op })));
                let deciding = claims.max_by_key(|(claim, _)| *claim).and_then(|(_, id)| tables.changes.get(id));
                if deciding.is_some_and(|deciding| visit(deciding.borrowed()).is_break()) {
                    ranges.push_front(KeyRange { from: just_after(key), to: range.to.clone() });
                    return;
                }
            }
        }
    }

    fn key_index(&self) -> Box<dyn KeyIndex> {
        Box::new(self.clone())
    }

    fn commit_log(&self) -> Box<dyn CommitLog> {
        Box::new(self.clone())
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

impl KeyIndex for MemoryHistory {
    fn nearest(&mut self, key: &[u8], side: Side, seq: Seq) -> Option<Change<Vec<u8>>> {
        self.tables.borrow().changes.nearest(key, side, seq).cloned()
    }

    fn first_in(&mut self, range: &KeyRange) -> Option<Vec<u8>> {
        self.tables.borrow().changes.keys_from(&[], &range.from).next().filter(|key| **key < range.to).cloned()
    }
}

impl CommitLog for MemoryHistory {
    fn holding(&mut self, seq: Seq) -> Option<StoredCommit> {
        let tables = self.tables.borrow();
        let (&first_seq, commit) = tables.commits.range(..=seq).next_back()?;
        Some(StoredCommit { first_seq, commit: commit.clone() })
    }

    fn following(&mut self, seq: Seq) -> Option<Seq> {
        self.tables.borrow().commits.range((Bound::Excluded(seq), Bound::Unbounded)).next().map(|(&first, _)| first)
    }

    fn statement(&mut self, seq: Seq) -> Option<Rc<str>> {
        let tables = self.tables.borrow();
        let (_, statement) = tables.statements.range(seq..).next()?;
        (statement.first_seq <= seq).then(|| statement.text.clone())
    }
}
