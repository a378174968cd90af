//! Deletes from a history in memory, and erases values in it.

use std::rc::Rc;

use model::change::Seq;
use model::version::{TableId, VersionId};

use super::blocks::BlockTransaction;
use super::reader::MemoryHistory;
use super::tables::SharedTables;
use crate::history::packed::{PackEditor, PackLimits};
use crate::history::upkeep::{HistoryUpkeep, Horizon};

/// One transaction. What it does to packs takes effect at the [commit](Self::commit), and all else at once.
pub struct MemoryUpkeep {
    history: MemoryHistory,
    tables: SharedTables,
    /// This begins when the packs are locked.
    blocks: Option<Rc<BlockTransaction>>,
}

impl MemoryUpkeep {
    pub fn new(history: &MemoryHistory) -> Self {
        Self { history: history.clone(), tables: history.tables.clone(), blocks: None }
    }

    pub fn commit(self) {
        if let Some(blocks) = &self.blocks {
            blocks.commit();
        }
    }
}

impl Drop for MemoryUpkeep {
    fn drop(&mut self) {
        if self.blocks.is_some() {
            self.tables.borrow_mut().are_packs_locked = false;
        }
    }
}

impl HistoryUpkeep for MemoryUpkeep {
    fn lock_horizon(&mut self, _wanted: Seq, _wait: bool) -> Option<Horizon> {
        let tables = self.tables.borrow();
        Some(Horizon { first_kept: tables.horizon, given_up: tables.given_up, slowest_reader: tables.slowest_reader })
    }

    fn set_horizon(&mut self, first_kept: Seq, given_up: Seq) {
        let mut tables = self.tables.borrow_mut();
        tables.horizon = first_kept;
        tables.given_up = given_up;
    }

    fn try_lock_packs(&mut self) -> bool {
        if !std::mem::replace(&mut self.tables.borrow_mut().are_packs_locked, true) {
            self.blocks = Some(BlockTransaction::begin(&self.history.blocks));
        }
        self.blocks.is_some()
    }

    fn lock_packs(&mut self) {
        assert!(self.try_lock_packs(), "nothing else runs meanwhile, so the wait would never end");
    }

    fn edit_packs(&mut self) -> PackEditor {
        PackEditor::open(self.blocks.clone().expect("the packs are locked"), PackLimits::TINY)
    }

    fn set_freed(&mut self, freed: Seq) {
        self.tables.borrow_mut().accounts.retain(|_, range| range.last_seq > freed);
    }

    fn pinned_versions(&mut self) -> Vec<VersionId> {
        Vec::new()
    }

    fn delete_versions(&mut self, versions: &[VersionId]) {
        self.tables.borrow_mut().versions.retain(|id, _| !versions.contains(id));
    }

    fn delete_table(&mut self, table: TableId) {
        let mut tables = self.tables.borrow_mut();
        tables.spans.retain(|_, span| span.table != table);
        tables.statuses.remove(&table);
    }

    fn delete_spans_before(&mut self, moment: Seq) {
        let spans = &mut self.tables.borrow_mut().spans;
        let opened: Vec<_> = spans.keys().copied().filter(|&(_, opened)| opened <= moment).collect();
        spans.retain(|_, span| {
            let has_successor = opened.iter().any(|&(table, opened)| table == span.table && opened > span.opened);
            !has_successor || span.until.is_none_or(|until| until > moment)
        });
    }
}
