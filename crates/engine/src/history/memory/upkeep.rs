//! Deletes from a history in memory, and erases values in it.

use model::change::Seq;
use model::jsonb::{Container, Kind, Value, write_object};
use model::layout::object;
use model::version::{TableId, VersionId};

use super::reader::MemoryHistory;
use super::tables::SharedTables;
use crate::history::upkeep::{ChangeId, HistoryUpkeep, Horizon};

struct Erasure {
    seq: Seq,
    columns: Vec<String>,
}

/// One transaction. Deletes take effect at once, and erasures at the [commit](Self::commit).
pub struct MemoryUpkeep {
    tables: SharedTables,
    is_redacting: bool,
    erasures: Vec<Erasure>,
}

impl MemoryUpkeep {
    pub fn new(history: &MemoryHistory) -> Self {
        Self { tables: history.tables.clone(), is_redacting: false, erasures: Vec::new() }
    }

    pub fn commit(self) {
        let tables = &mut *self.tables.borrow_mut();
        for Erasure { seq, columns } in &self.erasures {
            for (_, change) in tables.changes.by_seq.range_mut((*seq, false)..=(*seq, true)) {
                change.image = erased(&change.image, columns);
                change.previous = erased(&change.previous, columns);
            }
            tables.statements.retain(|last_seq, statement| !(statement.first_seq..=*last_seq).contains(seq));
        }
    }
}

impl Drop for MemoryUpkeep {
    fn drop(&mut self) {
        let mut tables = self.tables.borrow_mut();
        if self.is_redacting {
            tables.open_redactions -= 1;
        }
        for erasure in &self.erasures {
            tables.being_rewritten.remove(&erasure.seq);
        }
    }
}

fn erased(row: &[u8], columns: &[String]) -> Vec<u8> {
    if row.is_empty() {
        return Vec::new();
    }
    let mut mark = Vec::new();
    let pair = ("$redacted", Value { kind: Kind::True, bytes: &[] });
    write_object([pair].into_iter(), &mut mark).expect("the mark is small");
    let pairs = Container(row).pairs().map(|(name, value)| {
        let is_erased = columns.iter().any(|column| column == name);
        (name, if is_erased { Value { kind: Kind::Container, bytes: &mark } } else { value })
    });
    object(pairs).expect("a row in memory is far below the limit of jsonb")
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

    fn try_lock_for_freeing(&mut self) -> bool {
        self.tables.borrow().open_redactions == 0
    }

    fn lock_for_redaction(&mut self) {
        if !self.is_redacting {
            self.is_redacting = true;
            self.tables.borrow_mut().open_redactions += 1;
        }
    }

    fn freed(&mut self) -> Seq {
        self.tables.borrow().freed
    }

    fn set_freed(&mut self, freed: Seq) {
        let tables = &mut *self.tables.borrow_mut();
        tables.freed = freed;
        tables.statements.retain(|last_seq, _| *last_seq > freed);
        tables.accounts.retain(|_, range| range.last_seq > freed);
        if let Some((&holding, _)) = tables.commits.range(..=freed).next_back() {
            tables.commits = tables.commits.split_off(&holding);
        }
    }

    fn delete_changes(&mut self, changes: &[ChangeId]) {
        let tables = &mut *self.tables.borrow_mut();
        for &id in changes.iter().filter(|id| !tables.being_rewritten.contains(&id.seq)) {
            tables.changes.remove(id);
        }
    }

    fn delete_keys(&mut self, prefix: &[u8], limit: usize) -> usize {
        let doomed: Vec<_> = {
            let changes = &self.tables.borrow().changes;
            let of_keys = changes.keys_from(prefix, prefix).flat_map(|key| &changes.by_key[key]);
            of_keys.map(|(&seq, &op)| ChangeId { seq, op }).take(limit).collect()
        };
        self.delete_changes(&doomed);
        doomed.len()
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

    fn erase(&mut self, seq: Seq, columns: &[String]) {
        self.tables.borrow_mut().being_rewritten.insert(seq);
        self.erasures.push(Erasure { seq, columns: columns.to_vec() });
    }
}
