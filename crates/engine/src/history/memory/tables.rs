//! The committed contents of a history in memory.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use model::account::AccountRange;
use model::change::Seq;
use model::layout::Layout;
use model::ledger::Ledger;
use model::progress::Progress;
use model::span::Span;
use model::version::{TableId, VersionId};

use crate::history::catalog_state::CatalogState;
use crate::history::writer::TableStatus;

pub type SharedTables = Rc<RefCell<MemoryTables>>;

pub struct StoredVersion {
    pub layout: Arc<Layout>,
    pub since: Seq,
    pub until: Seq,
}

pub struct MemoryTables {
    pub progress: Progress,
    pub catalog: CatalogState,
    pub ledger: Ledger,
    pub versions: BTreeMap<VersionId, StoredVersion>,
    pub spans: BTreeMap<(TableId, Seq), Span>,
    pub statuses: BTreeMap<TableId, TableStatus>,
    /// Each range is under its connection and its first seq.
    pub accounts: BTreeMap<(u32, Seq), AccountRange>,
    pub prepared: BTreeMap<String, Vec<Vec<u8>>>,
    pub horizon: Seq,
    pub given_up: Seq,
    pub slowest_reader: Option<Seq>,
    /// An open transaction of upkeep may rewrite packs.
    pub are_packs_locked: bool,
}

impl MemoryTables {
    pub fn new(progress: Progress) -> Self {
        Self {
            progress,
            catalog: CatalogState::default(),
            ledger: Ledger::default(),
            versions: BTreeMap::new(),
            spans: BTreeMap::new(),
            statuses: BTreeMap::new(),
            accounts: BTreeMap::new(),
            prepared: BTreeMap::new(),
            horizon: Seq(0),
            given_up: Seq(0),
            slowest_reader: None,
            are_packs_locked: false,
        }
    }
}
