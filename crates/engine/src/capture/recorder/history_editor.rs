//! The lowest operation: it writes rows to the store, and keeps their numbers, counts and lookups in step.

use model::change::{Change, Op, Origin, Seq};
use model::jsonb::TooLarge;
use model::layout::{Layout, difference};
use model::version::TableId;

use super::coverage::Coverage;
use super::lookup::seen_entry;
use super::lookup_index::{IndexedRow, LookupIndex, has_entry};
use super::present_rows::{PresentRow, RowPass};
use super::schema_versions::SchemaVersions;
use super::sequencer::Sequencer;
use super::table_stats::TableStats;
use crate::history::HistoryWriter;

/// The parts that describe the history as it stands.
pub(super) struct HistoryParts {
    pub sequencer: Sequencer,
    pub coverage: Coverage,
    pub schemas: SchemaVersions,
    pub stats: TableStats,
    pub index: LookupIndex,
}

impl HistoryParts {
    pub fn edit<'a, S>(&'a mut self, store: &'a mut S) -> HistoryEditor<'a, S> {
        let Self { sequencer, coverage, schemas, stats, index } = self;
        HistoryEditor { store, sequencer, coverage, schemas, stats, index }
    }
}

/// The byte strings of a [`Change`].
#[derive(Clone, Copy, Default)]
pub(super) struct ChangeBytes<'a> {
    pub key: &'a [u8],
    pub image: &'a [u8],
    pub previous: &'a [u8],
}

impl<'a> ChangeBytes<'a> {
    /// The bytes of any change but an update.
    pub fn row(key: &'a [u8], image: &'a [u8]) -> Self {
        Self { key, image, previous: &[] }
    }
}

/// The store, together with the [`HistoryParts`].
pub(super) struct HistoryEditor<'a, S> {
    pub store: &'a mut S,
    pub sequencer: &'a mut Sequencer,
    pub coverage: &'a mut Coverage,
    pub schemas: &'a mut SchemaVersions,
    pub stats: &'a mut TableStats,
    pub index: &'a mut LookupIndex,
}

impl<S: HistoryWriter> HistoryEditor<'_, S> {
    /// Lends the editor to another operation.
    pub fn reborrow(&mut self) -> HistoryEditor<'_, S> {
        let Self { store, sequencer, coverage, schemas, stats, index } = self;
        HistoryEditor { store, sequencer, coverage, schemas, stats, index }
    }

    /// See [`Sequencer::current_seq`].
    pub fn current_seq(&mut self) -> Seq {
        self.sequencer.current_seq(self.store)
    }

    pub fn end_transaction(&mut self) {
        self.sequencer.end(self.store);
    }

    /// See [`Coverage::expose`].
    pub fn expose(&mut self, table: TableId) {
        self.coverage.expose(table, self.sequencer.progress.broken);
    }

    /// Stores a change as it is. The caller sees to the table's lookups, and counts its rows and changes.
    pub fn append<'b>(&mut self, layout: &Layout, op: Op, origin: Origin, bytes: ChangeBytes<'b>) -> Change<&'b [u8]> {
        let seq = self.sequencer.take_seq(self.store);
        let txn = self.sequencer.transaction_seq();
        let ChangeBytes { key, image, previous } = bytes;
        let change = Change { seq, txn, version: layout.version.id, op, origin, key, image, previous };
        self.store.add_change(change);
        change
    }

    /// Puts a row without an image in the feed, which stands for DDL or a gap.
    pub fn add_marker(&mut self, layout: &Layout, op: Op) {
        self.append(layout, op, Origin::Binlog, ChangeBytes::default());
        self.expose(layout.version.table);
    }

    pub fn count_changes(&mut self, table: TableId, count: u64) {
        self.stats.count_changes(table, count, self.sequencer.progress.clock);
    }

    /// Stores a change of one row, and keeps the table's lookups and counts true. An update that changes nothing is
    /// not stored.
    pub fn change_row(
        &mut self,
        layout: &Layout,
        origin: Origin,
        before: Option<&PresentRow>,
        after: Option<&[u8]>,
    ) -> Result<(), TooLarge> {
        let table = layout.version.table;
        let key = match (before, after) {
            (_, Some(after)) if layout.has_key() => layout.key_of(after),
            (Some(before), _) if !before.key.is_empty() => before.key.clone(),
            _ => self.new_row_id(layout),
        };
        let (seq, growth) = match (before, after) {
            (None, None) => return Ok(()),
            (None, Some(after)) => {
                let op = if origin == Origin::Snapshot { Op::Snapshot } else { Op::Insert };
                let change = self.append(layout, op, origin, ChangeBytes::row(&key, after));
                (change.seq, 1)
            }
            (Some(before), None) => {
                let change = self.append(layout, Op::Delete, origin, ChangeBytes::row(&key, &before.image));
                (change.seq, -1)
            }
            (Some(before), Some(after)) => {
                let Some(previous) = difference(&before.image, after)? else { return Ok(()) };
                let bytes = ChangeBytes { key: &key, image: after, previous: &previous };
                (self.append_update(layout, origin, before, bytes), 0)
            }
        };
        let stored = after.map(|image| IndexedRow { key: &key, image, seq });
        self.index.update_row(self.store, self.coverage, layout, before, stored);
        self.stats.add_rows(table, growth);
        if origin != Origin::Snapshot {
            self.count_changes(table, 1);
        }
        Ok(())
    }

    /// An update that changes the key is stored under both keys, with one `Seq`.
    fn append_update(&mut self, layout: &Layout, origin: Origin, before: &PresentRow, bytes: ChangeBytes<'_>) -> Seq {
        let changes_key = layout.has_key() && bytes.key != before.key;
        if !changes_key {
            return self.append(layout, Op::Update, origin, bytes).seq;
        }
        let rekey = self.append(layout, Op::Rekey, origin, bytes);
        let vacate = Change { op: Op::Vacate, key: &before.key[..], image: &before.image[..], previous: &[], ..rekey };
        self.store.add_change(vacate);
        rekey.seq
    }

    /// What stands for the key of the next row that is stored, in a table without a key.
    pub fn new_row_id(&self, layout: &Layout) -> Vec<u8> {
        layout.version.keyspace.row_id(self.sequencer.upcoming_seq())
    }

    /// The row that the key's last change left, if it left one.
    pub fn stored_row(&mut self, layout: &Layout, key: &[u8]) -> Result<Option<PresentRow>, TooLarge> {
        PresentRow::read(self.store, self.schemas, layout, key)
    }

    /// See [`RowPass::step`].
    pub fn next_rows(&mut self, pass: &mut RowPass, layout: &Layout) -> Result<Vec<PresentRow>, TooLarge> {
        pass.step(self.store, self.schemas, layout)
    }

    /// Has the table's lookups list all its rows. This must come before each search of them.
    pub fn complete_lookups(&mut self, layout: &Layout) -> Result<(), TooLarge> {
        while self.index.builds.is_waiting(layout.version.table) {
            self.index.builds.step(self.store, self.schemas, layout)?;
        }
        Ok(())
    }

    /// Whether MySQL has the row as it is stored. Until a heal has confirmed it, a row from before the break may be out
    /// of date.
    pub fn is_certain(&mut self, layout: &Layout, row: &PresentRow) -> bool {
        let Some(span) = self.coverage.open_span(layout.version.table) else { return false };
        if span.has_base() || row.seq > span.since {
            return true;
        }
        // Before the copy's first chunk, the entries may be those of an earlier snapshot.
        let has_copy_started = span.copy.cursor.is_some();
        has_copy_started && self.was_seen(layout, &row.key)
    }

    /// Whether a snapshot has met the key.
    pub fn was_seen(&mut self, layout: &Layout, key: &[u8]) -> bool {
        has_entry(self.store, &seen_entry(layout, key))
    }
}
