//! The committed contents of a history in memory.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::rc::Rc;
use std::sync::Arc;

use model::account::AccountRange;
use model::change::{Change, Op, Seq};
use model::layout::Layout;
use model::ledger::Ledger;
use model::progress::{Commit, Progress};
use model::span::Span;
use model::version::{TableId, VersionId};

use crate::history::catalog_state::CatalogState;
use crate::history::ranges::Side;
use crate::history::upkeep::ChangeId;
use crate::history::writer::TableStatus;

pub type SharedTables = Rc<RefCell<MemoryTables>>;

pub struct StoredVersion {
    pub layout: Arc<Layout>,
    pub since: Seq,
    pub until: Seq,
}

pub struct StoredStatement {
    pub first_seq: Seq,
    pub text: Rc<str>,
}

/// Changes by seq and by key.
#[derive(Default)]
pub struct ChangeTable {
    /// The flag sets the half under a changed key's old value apart from the other half.
    pub by_seq: BTreeMap<(Seq, bool), Change<Vec<u8>>>,
    pub by_key: BTreeMap<Vec<u8>, BTreeMap<Seq, Op>>,
}

impl ChangeTable {
    pub fn insert(&mut self, change: Change<Vec<u8>>) {
        if !change.key.is_empty() {
            self.by_key.entry(change.key.clone()).or_default().insert(change.seq, change.op);
        }
        let replaced = self.by_seq.insert((change.seq, change.op == Op::Vacate), change);
        debug_assert!(replaced.is_none(), "a seq is given out once");
    }

    pub fn get(&self, id: ChangeId) -> Option<&Change<Vec<u8>>> {
        self.by_seq.get(&(id.seq, id.op == Op::Vacate))
    }

    pub fn remove(&mut self, id: ChangeId) {
        let Some(change) = self.by_seq.remove(&(id.seq, id.op == Op::Vacate)) else { return };
        let Some(of_key) = self.by_key.get_mut(&change.key) else { return };
        of_key.remove(&id.seq);
        if of_key.is_empty() {
            self.by_key.remove(&change.key);
        }
    }

    pub fn nearest(&self, key: &[u8], side: Side, seq: Seq) -> Option<&Change<Vec<u8>>> {
        let of_key = self.by_key.get(key)?;
        let (&seq, &op) = match side {
            Side::Before => of_key.range(..seq).next_back(),
            Side::AtOrBefore => of_key.range(..=seq).next_back(),
            Side::After => of_key.range((Bound::Excluded(seq), Bound::Unbounded)).next(),
        }?;
        self.get(ChangeId { seq, op })
    }

    /// The keys from `from` on, for as long as they start with the prefix.
    pub fn keys_from<'a>(&'a self, prefix: &'a [u8], from: &[u8]) -> impl Iterator<Item = &'a Vec<u8>> + use<'a> {
        self.by_key.range(from.to_vec()..).map(|(key, _)| key).take_while(move |key| key.starts_with(prefix))
    }
}

pub struct MemoryTables {
    pub progress: Progress,
    pub catalog: CatalogState,
    pub ledger: Ledger,
    pub changes: ChangeTable,
    /// Each transaction is under its first seq, and each statement under its last.
    pub commits: BTreeMap<Seq, Commit>,
    pub statements: BTreeMap<Seq, StoredStatement>,
    pub versions: BTreeMap<VersionId, StoredVersion>,
    pub spans: BTreeMap<(TableId, Seq), Span>,
    pub statuses: BTreeMap<TableId, TableStatus>,
    /// Each range is under its connection and its first seq.
    pub accounts: BTreeMap<(u32, Seq), AccountRange>,
    pub entries: BTreeSet<Vec<u8>>,
    pub prepared: BTreeMap<String, Vec<Vec<u8>>>,
    pub horizon: Seq,
    pub given_up: Seq,
    pub slowest_reader: Option<Seq>,
    pub freed: Seq,
    /// This counts the redactions that are under way.
    pub open_redactions: usize,
    /// Those have rewritten the changes with these seqs.
    pub being_rewritten: BTreeSet<Seq>,
}

impl MemoryTables {
    pub fn new(progress: Progress) -> Self {
        Self {
            progress,
            catalog: CatalogState::default(),
            ledger: Ledger::default(),
            changes: ChangeTable::default(),
            commits: BTreeMap::new(),
            statements: BTreeMap::new(),
            versions: BTreeMap::new(),
            spans: BTreeMap::new(),
            statuses: BTreeMap::new(),
            accounts: BTreeMap::new(),
            entries: BTreeSet::new(),
            prepared: BTreeMap::new(),
            horizon: Seq(0),
            given_up: Seq(0),
            slowest_reader: None,
            freed: Seq(0),
            open_redactions: 0,
            being_rewritten: BTreeSet::new(),
        }
    }
}
