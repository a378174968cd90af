//! Compares the rows of a chunk with the history. A copy stores the differences, and a check only counts them.
//!
//! To find the stored rows that MySQL no longer has, a snapshot keeps *scratch entries* in the store, which outlast a
//! restart. For a table with a key, it adds an entry for each stored row that it has *seen*. For a table without one,
//! it starts with an entry for each stored row, and removes one for each equal row that it reads, which leaves the
//! *unclaimed* ones.

use model::change::{Op, Origin, Seq};
use model::jsonb::{Container, TooLarge};
use model::key::successor;
use model::layout::{Layout, merge};
use model::value::read_alike;

use super::doubt;
use super::history_editor::{ChangeBytes, HistoryEditor};
use super::lookup::{ENTRIES_PER_PAGE, EntryKind, Lookup, seen_entry};
use super::lookup_builds::add_entries;
use super::present_rows::{PresentRow, RowPass, differ_for_certain};
use super::snapshots::{RowSweep, SnapshotStage, Snapshots, SweepPlace};
use crate::capture::batch::RowBuffer;
use crate::history::HistoryWriter;

/// What came of comparing the rows of one chunk.
#[derive(Default)]
pub(super) struct ComparedRows {
    pub count: u64,
    /// Whether a row was left out because a cascade may have changed it since it was read.
    pub has_stale_row: bool,
}

pub(super) struct ChunkComparison<'a, S> {
    history: HistoryEditor<'a, S>,
    snapshots: &'a mut Snapshots,
    layout: &'a Layout,
    is_check: bool,
    /// The log has told all about the keys that changed after this, so they are not compared.
    since: Seq,
    /// Whether rows may be stored from before `since`.
    has_past: bool,
    /// The origin of the rows that the history lacks.
    origin: Origin,
}

impl<'a, S: HistoryWriter> ChunkComparison<'a, S> {
    /// Returns `None` if the table has no open span.
    pub fn new(history: HistoryEditor<'a, S>, snapshots: &'a mut Snapshots, layout: &'a Layout) -> Option<Self> {
        let span = history.coverage.open_span(layout.version.table)?;
        let check = snapshots.checks.running();
        debug_assert!(check.is_none_or(|check| check.table == layout.version.table));
        let is_check = check.is_some();
        let since = check.map_or(span.since, |check| check.since);
        let has_past = is_check || span.copy.has_past;
        let origin = if span.copy.heals { Origin::Repair } else { Origin::Snapshot };
        Some(Self { history, snapshots, layout, is_check, since, has_past, origin })
    }

    pub fn compare(&mut self, rows: &RowBuffer) -> Result<ComparedRows, TooLarge> {
        let table = self.layout.version.table;
        self.snapshots.note_chunk(table);
        if self.is_pristine_copy() && self.history.index.lookups(table).is_empty() {
            Ok(self.store_without_comparing(rows))
        } else if self.layout.has_key() {
            self.compare_by_key(rows)
        } else {
            self.compare_by_content(rows)
        }
    }

    /// Counts the rows of a chunk as done. A copy also stores the cursor after them.
    pub fn record_progress(&mut self, count: u64, cursor: Option<serde_json::Value>) {
        if let Some(findings) = self.snapshots.checks.running_findings() {
            findings.checked += count as i64;
        } else {
            self.history.coverage.edit_span(self.layout.version.table, |span| {
                span.copy.rows += count;
                span.copy.cursor = cursor;
            });
        }
    }

    /// Sets up the scratch entries, once the stream has reached the first chunk. Returns the snapshot's next stage.
    pub fn begin(&mut self) -> SnapshotStage {
        self.clear_scratch_entries();
        if !self.is_check {
            self.history.coverage.edit_span(self.layout.version.table, |span| span.copy.rows = 0);
        }
        if self.layout.has_key() {
            return SnapshotStage::Comparing;
        }
        let now = self.history.sequencer.progress.seq;
        self.snapshots.checks.set_running_since(now);
        SnapshotStage::Listing(RowPass::at(self.layout.version.keyspace, now))
    }

    /// Gives some more stored rows of a table without a key their entries.
    pub fn list_unclaimed(&mut self, pass: &mut RowPass) -> Result<(), TooLarge> {
        let rows = self.history.next_rows(pass, self.layout)?;
        let unclaimed = self.unclaimed();
        add_entries(self.history.store, self.layout, &unclaimed, &rows);
        for row in rows.iter().filter(|row| row.is_redacted()) {
            self.history.index.note_redactions(self.layout.version.table, row.redactions()?);
        }
        Ok(())
    }

    /// Prepares to find the stored rows that no chunk had, once the last chunk has been compared.
    pub fn plan_sweep(&self, last_chunk_rows: u64) -> RowSweep {
        let place = if !self.layout.has_key() {
            SweepPlace::AmongEntries(self.unclaimed().prefix)
        } else if self.has_past {
            SweepPlace::AmongRows(RowPass::new(self.layout.version.keyspace))
        } else {
            SweepPlace::NothingToFind
        };
        // Without a cursor, a cascade could not tell that the copy has confirmed a row, and would pass over it.
        let span = self.history.coverage.open_span(self.layout.version.table);
        let holds_stream = !self.is_check && span.is_some_and(|span| span.copy.cursor.is_none());
        RowSweep { place, last_chunk_rows, holds_stream }
    }

    /// Takes the sweep a step further, and returns whether it has ended.
    pub fn sweep(&mut self, sweep: &mut RowSweep) -> Result<bool, TooLarge> {
        let has_ended = match &mut sweep.place {
            SweepPlace::NothingToFind => true,
            SweepPlace::AmongRows(pass) => self.sweep_unseen(pass)?,
            SweepPlace::AmongEntries(from) => self.sweep_unclaimed(from)?,
        };
        if has_ended {
            self.record_progress(sweep.last_chunk_rows, None);
            self.clear_scratch_entries();
        }
        Ok(has_ended)
    }

    fn unclaimed(&self) -> Lookup {
        Lookup::by_content(self.layout, EntryKind::Unclaimed)
    }

    fn clear_scratch_entries(&mut self) {
        let kind = if self.layout.has_key() { EntryKind::Seen } else { EntryKind::Unclaimed };
        self.history.index.clear(self.history.store, &kind.prefix(self.layout));
    }

    /// Whether this is a copy that cannot meet a stored row.
    fn is_pristine_copy(&self) -> bool {
        !self.is_check && self.history.stats.of(self.layout.version.table).pristine
    }

    /// This is the fast path of a first copy.
    fn store_without_comparing(&mut self, rows: &RowBuffer) -> ComparedRows {
        let mut compared = ComparedRows::default();
        let mut key = Vec::new();
        for row in rows.iter() {
            key.clear();
            self.layout.write_key(|slot| Container(row).value(slot), &mut key);
            self.history.append(self.layout, Op::Snapshot, Origin::Snapshot, ChangeBytes::row(&key, row));
            compared.count += 1;
        }
        self.history.stats.add_rows(self.layout.version.table, compared.count as i64);
        compared
    }

    fn compare_by_key(&mut self, rows: &RowBuffer) -> Result<ComparedRows, TooLarge> {
        let layout = self.layout;
        let mut compared = ComparedRows::default();
        for row in rows.iter() {
            compared.count += 1;
            let key = layout.key_of(row);
            // A delete that was freed counts too: while the index has it, it hides a copied row from earlier moments.
            let last_seq = if self.is_pristine_copy() { None } else { self.history.store.last_seq(&key) };
            if last_seq.is_some_and(|seq| seq > self.since) {
                continue;
            }
            let lookups = self.history.index.lookups(layout.version.table);
            if self.snapshots.may_have_cascaded_into(layout, lookups, row) {
                compared.has_stale_row = true;
                continue;
            }
            match last_seq.and_then(|seq| self.history.store.change(&key, seq)) {
                Some(last) if last.op.leaves_row() => {
                    let stored = PresentRow::left_by(self.history.store, self.history.schemas, layout, last)?;
                    self.compare_with_stored(&key, &stored, row)?;
                }
                _ => self.record_difference(None, Some(row))?,
            }
        }
        Ok(compared)
    }

    fn compare_with_stored(&mut self, key: &[u8], stored: &PresentRow, read: &[u8]) -> Result<(), TooLarge> {
        let read = stored.redact_alike(read)?;
        let differs = if self.is_check {
            differ_for_certain(self.layout, &stored.image, &read)
        } else {
            !read_alike(&stored.image, &read)
        };
        // A row that a copy repairs needs no entry, since the sweep passes over what changed within the span.
        if self.has_past && (!differs || self.is_check) {
            self.history.store.add_entry(&seen_entry(self.layout, key));
        }
        if differs {
            self.record_difference(Some(stored), Some(&read))?;
        }
        Ok(())
    }

    fn compare_by_content(&mut self, rows: &RowBuffer) -> Result<ComparedRows, TooLarge> {
        let unclaimed = self.unclaimed();
        let mut compared = ComparedRows::default();
        for row in rows.iter() {
            compared.count += 1;
            if !self.claim(&unclaimed, row) && !self.claim_redacted(&unclaimed, row)? {
                self.record_difference(None, Some(row))?;
            }
        }
        Ok(compared)
    }

    /// Removes the entry of a stored row with these very values. Returns false if there is none left.
    fn claim(&mut self, unclaimed: &Lookup, row: &[u8]) -> bool {
        let history = &mut self.history;
        let equal = history.index.find_equal(history.store, history.coverage, self.layout, unclaimed, row);
        equal.inspect(|equal| history.store.remove_entry(&equal.entry)).is_some()
    }

    /// Does the same for a stored row that had these values until it was redacted. A value that was erased on purpose is
    /// no difference, and is not brought back.
    fn claim_redacted(&mut self, unclaimed: &Lookup, row: &[u8]) -> Result<bool, TooLarge> {
        if !self.has_past {
            return Ok(false);
        }
        self.history.complete_lookups(self.layout)?;
        // A row is listed under the values that it had, or, if DDL has had the lookup built anew, as it is stored.
        let mut forms = vec![row.to_vec()];
        for redactions in self.history.index.redactions(self.layout.version.table) {
            forms.push(merge(row, redactions)?);
        }
        for form in forms {
            let history = &mut self.history;
            if let Some(equal) = history.index.find_present(history.store, history.coverage, self.layout, &form)
                && let Some(stored) = history.stored_row(self.layout, &equal.key)?
                && self.claim(unclaimed, &stored.image)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A key that was neither seen nor changed is gone.
    fn sweep_unseen(&mut self, pass: &mut RowPass) -> Result<bool, TooLarge> {
        for row in self.history.next_rows(pass, self.layout)? {
            if row.seq <= self.since && !self.history.was_seen(self.layout, &row.key) {
                self.record_difference(Some(&row), None)?;
            }
        }
        Ok(pass.is_done())
    }

    fn sweep_unclaimed(&mut self, from: &mut Vec<u8>) -> Result<bool, TooLarge> {
        let unclaimed = self.unclaimed();
        let entries = self.history.store.entries(&unclaimed.prefix, from, ENTRIES_PER_PAGE);
        let Some(last) = entries.last() else { return Ok(true) };
        *from = successor(last);
        if let Some(findings) = self.snapshots.checks.running_findings() {
            // The stream has gone on since these rows were listed, so they may no longer be stored.
            findings.extra += entries.len() as i64;
        } else {
            for entry in &entries {
                if let Some(row) = self.history.stored_row(self.layout, unclaimed.key_in(entry))? {
                    self.record_difference(Some(&row), None)?;
                }
            }
        }
        Ok(entries.len() < ENTRIES_PER_PAGE)
    }

    fn record_difference(&mut self, stored: Option<&PresentRow>, read: Option<&[u8]>) -> Result<(), TooLarge> {
        if let Some(findings) = self.snapshots.checks.running_findings() {
            match (stored, read) {
                (None, _) => findings.missing += 1,
                (_, None) => findings.extra += 1,
                _ => findings.different += 1,
            }
            return Ok(());
        }
        doubt::confirm(&mut self.history, self.layout);
        let origin = if stored.is_some() { Origin::Repair } else { self.origin };
        self.history.change_row(self.layout, origin, stored, read)
    }
}
