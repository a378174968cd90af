//! Appends to a history in memory. Nothing reaches the shared tables before the commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use model::account::AccountRange;
use model::change::{Change, Seq};
use model::layout::Layout;
use model::ledger::Ledger;
use model::progress::{Commit, LogPoint, Progress};
use model::span::Span;
use model::stripe::Stripe;
use model::version::VersionId;

use super::reader::MemoryHistory;
use super::tables::{ChangeTable, SharedTables, StoredStatement, StoredVersion};
use crate::history::catalog_state::CatalogState;
use crate::history::ranges::{Side, just_after};
use crate::history::writer::{CaptureState, HistoryWriter, StoredState, TableSize, TableStatus, TransactionalWriter};

/// Pages are small, so that the simulation's small tables fill several.
const PAGE_ROWS: usize = 3;

/// What a [save](HistoryWriter::save) was given.
struct SavedState {
    progress: Progress,
    catalog: Option<CatalogState>,
    ledger: Option<Ledger>,
    ended: Vec<(VersionId, Seq)>,
    spans: Vec<Span>,
    statuses: Vec<TableStatus>,
    accounts: Vec<AccountRange>,
}

#[derive(Default)]
struct Uncommitted {
    changes: ChangeTable,
    commits: BTreeMap<Seq, Commit>,
    statements: BTreeMap<Seq, StoredStatement>,
    versions: BTreeMap<VersionId, StoredVersion>,
    saved: Option<SavedState>,
}

pub struct MemoryWriter {
    tables: SharedTables,
    uncommitted: Uncommitted,
    /// Only the writer changes these two, so it works on copies and commits them whole.
    entries: BTreeSet<Vec<u8>>,
    prepared: BTreeMap<String, Vec<Vec<u8>>>,
    is_in_transaction: bool,
    is_dirty: bool,
}

impl MemoryWriter {
    pub fn new(history: &MemoryHistory) -> Self {
        let committed = history.tables.borrow();
        Self {
            tables: history.tables.clone(),
            uncommitted: Uncommitted::default(),
            entries: committed.entries.clone(),
            prepared: committed.prepared.clone(),
            is_in_transaction: false,
            is_dirty: false,
        }
    }

    /// What the last commit left.
    pub fn load(&self) -> StoredState {
        let committed = self.tables.borrow();
        let current = committed.versions.values().filter(|stored| stored.until == Seq::MAX);
        let tables: Vec<_> = current.map(|stored| stored.layout.clone()).collect();
        let last_span = |layout: &Arc<Layout>| {
            let table = layout.version.table;
            committed.spans.range((table, Seq::NONE)..=(table, Seq::MAX)).next_back().map(|(_, span)| span.clone())
        };
        let size = |status: &TableStatus| TableSize {
            table_id: status.table_id,
            rows: status.rows,
            added: status.added,
            changes: status.changes,
        };
        StoredState {
            progress: committed.progress.clone(),
            ledger: Some(committed.ledger.clone()),
            spans: tables.iter().filter_map(last_span).collect(),
            sizes: committed.statuses.values().filter(|status| status.state != "dropped").map(size).collect(),
            tables,
        }
    }

    fn write(&mut self) -> &mut Self {
        debug_assert!(self.is_in_transaction, "a write needs an open transaction");
        self.is_dirty = true;
        self
    }
}

impl HistoryWriter for MemoryWriter {
    fn add_change(&mut self, change: Change<&[u8]>, _stripe: Stripe) {
        self.write().uncommitted.changes.insert(change.owned());
    }

    fn add_transaction(&mut self, first: Seq, _segment: u32, commit: &Commit) {
        self.write().uncommitted.commits.insert(first, commit.clone());
    }

    /// Each commit in memory has its own file and GTIDs.
    fn add_segment(&mut self, _segment: u32, _place: &LogPoint) {}

    fn add_statement(&mut self, first_seq: Seq, last: Seq, text: &str) {
        self.write().uncommitted.statements.insert(last, StoredStatement { first_seq, text: text.into() });
    }

    fn add_version(&mut self, layout: &Layout, since: Seq) {
        let layout = Arc::new(Layout::new(layout.version.clone()));
        self.write().uncommitted.versions.insert(layout.version.id, StoredVersion { layout, since, until: Seq::MAX });
    }

    fn last_change(&mut self, key: &[u8]) -> Option<Change<Vec<u8>>> {
        let last_in = |changes: &ChangeTable| changes.nearest(key, Side::AtOrBefore, Seq::MAX).cloned();
        last_in(&self.uncommitted.changes).or_else(|| last_in(&self.tables.borrow().changes))
    }

    fn live_rows(&mut self, prefix: &[u8], after: &[u8]) -> Vec<Change<Vec<u8>>> {
        let from = just_after(after);
        let mut keys: BTreeSet<_> = self.tables.borrow().changes.keys_from(prefix, &from).cloned().collect();
        keys.extend(self.uncommitted.changes.keys_from(prefix, &from).cloned());
        let last_changes = keys.iter().filter_map(|key| self.last_change(key));
        last_changes.filter(|last| last.op.leaves_row()).take(PAGE_ROWS).collect()
    }

    fn layout(&mut self, version: VersionId) -> Arc<Layout> {
        match self.uncommitted.versions.get(&version) {
            Some(stored) => stored.layout.clone(),
            None => self.tables.borrow().versions[&version].layout.clone(),
        }
    }

    fn add_entry(&mut self, entry: &[u8]) {
        self.write().entries.insert(entry.to_vec());
    }

    fn remove_entry(&mut self, entry: &[u8]) {
        if self.entries.contains(entry) {
            self.write().entries.remove(entry);
        }
    }

    fn entries(&mut self, prefix: &[u8], from: &[u8], limit: usize) -> Vec<Vec<u8>> {
        self.entries.range(from.to_vec()..).take_while(|entry| entry.starts_with(prefix)).take(limit).cloned().collect()
    }

    fn clear_entries(&mut self, prefix: &[u8]) {
        for entry in self.entries(prefix, prefix, usize::MAX) {
            self.remove_entry(&entry);
        }
    }

    fn add_prepared(&mut self, xid: &str, part: &[u8]) {
        self.write().prepared.entry(xid.into()).or_default().push(part.to_vec());
    }

    fn take_prepared(&mut self, xid: &str) -> Option<Vec<u8>> {
        let parts = self.write().prepared.get_mut(xid).filter(|parts| !parts.is_empty())?;
        Some(parts.remove(0))
    }

    fn clear_prepared(&mut self) {
        self.write().prepared.clear();
    }

    fn save(&mut self, state: &CaptureState<'_>) {
        self.write().uncommitted.saved = Some(SavedState {
            progress: state.progress.clone(),
            catalog: state.catalog.clone(),
            ledger: state.skips.cloned(),
            ended: state.ended.clone(),
            spans: state.spans.clone(),
            statuses: state.tables.clone(),
            accounts: state.accounts.clone(),
        });
        self.is_dirty = false;
    }
}

impl TransactionalWriter for MemoryWriter {
    fn begin(&mut self) {
        self.is_in_transaction = true;
    }

    fn is_dirty(&self) -> bool {
        self.is_dirty
    }

    fn added_changes(&self) -> u64 {
        self.uncommitted.changes.by_seq.len() as u64
    }

    fn commit(&mut self) {
        debug_assert!(!self.is_dirty, "rows commit only together with their watermark");
        self.is_in_transaction = false;
        let Uncommitted { changes, mut commits, mut statements, mut versions, saved } =
            std::mem::take(&mut self.uncommitted);
        let Some(saved) = saved else { return };
        let committed = &mut *self.tables.borrow_mut();
        debug_assert!(saved.progress.seq >= committed.progress.seq, "the watermark never goes back");
        for change in changes.by_seq.into_values() {
            debug_assert!(change.seq > committed.progress.seq, "no change appears below the watermark");
            committed.changes.insert(change);
        }
        committed.commits.append(&mut commits);
        committed.statements.append(&mut statements);
        committed.versions.append(&mut versions);
        for (version, until) in saved.ended {
            committed.versions.entry(version).and_modify(|stored| stored.until = until);
        }
        committed.spans.extend(saved.spans.into_iter().map(|span| ((span.table, span.opened), span)));
        committed.statuses.extend(saved.statuses.into_iter().map(|status| (status.table_id, status)));
        committed
            .accounts
            .extend(saved.accounts.into_iter().map(|range| ((range.connection_id, range.first_seq), range)));
        committed.entries.clone_from(&self.entries);
        committed.prepared.clone_from(&self.prepared);
        committed.progress = saved.progress;
        if let Some(catalog) = saved.catalog {
            committed.catalog = catalog;
        }
        if let Some(ledger) = saved.ledger {
            committed.ledger = ledger;
        }
    }
}
