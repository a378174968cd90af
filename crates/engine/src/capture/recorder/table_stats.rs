//! Counts each table's rows and changes. The counts are shown in the status, and tell a first copy whether the table is
//! still untouched.

use std::collections::BTreeSet;

use model::position::Time;
use model::version::TableId;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Default)]
pub(super) struct TableCounters {
    /// About how many rows the table has.
    pub rows: i64,
    pub changes: u64,
    pub last_change: Option<Time>,
    /// Whether the key space is known to hold nothing but the rows of one pass of a copy. That copy then need not look
    /// for a stored row before it stores its own.
    pub pristine: bool,
}

#[derive(Default)]
pub(super) struct TableStats {
    counters: FxHashMap<TableId, TableCounters>,
    /// The tables whose status is to be written with the next commit.
    unsaved_tables: BTreeSet<TableId>,
}

impl TableStats {
    pub fn restore(&mut self, table: TableId, counters: TableCounters) {
        self.counters.insert(table, counters);
    }

    pub fn of(&self, table: TableId) -> TableCounters {
        self.counters.get(&table).copied().unwrap_or_default()
    }

    fn of_mut(&mut self, table: TableId) -> &mut TableCounters {
        self.counters.entry(table).or_default()
    }

    pub fn count_changes(&mut self, table: TableId, count: u64, time: Time) {
        if count == 0 {
            return;
        }
        let counters = self.of_mut(table);
        counters.changes += count;
        counters.last_change = Some(time);
        counters.pristine = false;
        self.mark_unsaved(table);
    }

    pub fn add_rows(&mut self, table: TableId, growth: i64) {
        self.of_mut(table).rows += growth;
    }

    /// Notes that the table has begun a key space that holds no row.
    pub fn start_empty(&mut self, table: TableId) {
        let counters = self.of_mut(table);
        counters.rows = 0;
        counters.pristine = true;
    }

    /// Notes that a copy may meet rows that are stored already.
    pub fn end_pristine(&mut self, table: TableId) {
        self.of_mut(table).pristine = false;
    }

    pub fn mark_unsaved(&mut self, table: TableId) {
        self.unsaved_tables.insert(table);
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved_tables.is_empty()
    }

    pub fn take_unsaved_tables(&mut self) -> BTreeSet<TableId> {
        std::mem::take(&mut self.unsaved_tables)
    }

    /// Frees what is kept of a table that was dropped.
    pub fn forget(&mut self, table: TableId) {
        self.counters.remove(&table);
    }
}
