//! Appends to a history in memory. Nothing reaches the shared tables before the commit.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use model::account::AccountRange;
use model::change::{Change, Seq};
use model::layout::Layout;
use model::ledger::Ledger;
use model::progress::{Commit, Progress};
use model::span::Span;
use model::version::VersionId;

use super::blocks::BlockTransaction;
use super::reader::MemoryHistory;
use super::tables::{SharedTables, StoredVersion};
use crate::history::catalog_state::CatalogState;
use crate::history::packed::{BlockStore, PackLimits, PackWriter};
use crate::history::writer::{CaptureState, HistoryWriter, StoredState, TableSize, TableStatus, TransactionalWriter};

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
    changes: u64,
    versions: BTreeMap<VersionId, StoredVersion>,
    saved: Option<SavedState>,
}

pub struct MemoryWriter {
    tables: SharedTables,
    uncommitted: Uncommitted,
    packs: PackWriter,
    /// This begins when the packs are first used in a transaction.
    blocks: Rc<RefCell<Option<Rc<BlockTransaction>>>>,
    /// Only the writer changes this, so it works on a copy and commits it whole.
    prepared: BTreeMap<String, Vec<Vec<u8>>>,
    is_in_transaction: bool,
    is_dirty: bool,
}

impl MemoryWriter {
    pub fn new(history: &MemoryHistory) -> Self {
        let committed = history.tables.borrow();
        let blocks = Rc::new(RefCell::new(None));
        let open_store = {
            let open = blocks.clone();
            let all = history.blocks.clone();
            move || -> Rc<dyn BlockStore> {
                Rc::<BlockTransaction>::clone(open.borrow_mut().get_or_insert_with(|| BlockTransaction::begin(&all)))
            }
        };
        let packs = PackWriter::open(PackLimits::TINY, Box::new(open_store));
        blocks.take();
        Self {
            tables: history.tables.clone(),
            uncommitted: Uncommitted::default(),
            packs,
            blocks,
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
        let size =
            |status: &TableStatus| TableSize { table_id: status.table_id, rows: status.rows, changes: status.changes };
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
    fn add_change(&mut self, change: Change<&[u8]>) {
        self.write().packs.add_change(change);
        self.uncommitted.changes += 1;
    }

    fn add_transaction(&mut self, first: Seq, commit: &Commit) {
        self.write().packs.add_transaction(first, commit);
    }

    fn add_statement(&mut self, first: Seq, last: Seq, text: &str) {
        self.write().packs.add_statement(first, last, text);
    }

    fn add_version(&mut self, layout: &Layout, since: Seq) {
        let layout = Arc::new(Layout::new(layout.version.clone()));
        self.write().uncommitted.versions.insert(layout.version.id, StoredVersion { layout, since, until: Seq::MAX });
    }

    fn last_seq(&mut self, key: &[u8]) -> Option<Seq> {
        self.packs.last_seq(key)
    }

    fn change(&mut self, key: &[u8], seq: Seq) -> Option<Change<Vec<u8>>> {
        self.packs.change(key, seq)
    }

    fn live_rows(&mut self, prefix: &[u8], after: &[u8], moment: Seq) -> Vec<Change<Vec<u8>>> {
        self.packs.live_rows(prefix, after, moment)
    }

    fn layout(&mut self, version: VersionId) -> Arc<Layout> {
        match self.uncommitted.versions.get(&version) {
            Some(stored) => stored.layout.clone(),
            None => self.tables.borrow().versions[&version].layout.clone(),
        }
    }

    fn add_entry(&mut self, entry: &[u8]) {
        self.write().packs.set_entry(entry, true);
    }

    fn remove_entry(&mut self, entry: &[u8]) {
        self.write().packs.set_entry(entry, false);
    }

    fn entries(&mut self, prefix: &[u8], from: &[u8], limit: usize) -> Vec<Vec<u8>> {
        self.packs.entries(prefix, from, limit)
    }

    fn clear_entries(&mut self, prefix: &[u8]) {
        if self.packs.clear_entries(prefix) {
            self.write();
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

    fn save(&mut self, state: CaptureState<'_>) {
        self.packs.flush(state.progress.seq);
        self.write().uncommitted.saved = Some(SavedState {
            progress: state.progress.clone(),
            catalog: state.catalog,
            ledger: state.skips.cloned(),
            ended: state.ended,
            spans: state.spans,
            statuses: state.tables,
            accounts: state.accounts,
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
        self.uncommitted.changes
    }

    fn commit(&mut self) {
        debug_assert!(!self.is_dirty, "rows commit only together with their watermark");
        self.is_in_transaction = false;
        self.packs.release();
        if let Some(blocks) = self.blocks.take() {
            blocks.commit();
        }
        let Uncommitted { mut versions, saved, .. } = std::mem::take(&mut self.uncommitted);
        let Some(saved) = saved else { return };
        let committed = &mut *self.tables.borrow_mut();
        debug_assert!(saved.progress.seq >= committed.progress.seq, "the watermark never goes back");
        committed.versions.append(&mut versions);
        for (version, until) in saved.ended {
            committed.versions.entry(version).and_modify(|stored| stored.until = until);
        }
        committed.spans.extend(saved.spans.into_iter().map(|span| ((span.table, span.opened), span)));
        committed.statuses.extend(saved.statuses.into_iter().map(|status| (status.table_id, status)));
        let accounts = saved.accounts.into_iter().map(|range| ((range.connection_id, range.first_seq), range));
        committed.accounts.extend(accounts);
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
