//! Keeps the entries of each table's [lookups](super::lookup) in step with its rows, and searches them.

use std::collections::BTreeSet;

use model::change::Seq;
use model::jsonb::{TooLarge, Value};
use model::key::successor;
use model::layout::Layout;
use model::projection::Projection;
use model::version::TableId;
use rustc_hash::FxHashMap;

use super::coverage::Coverage;
use super::lookup::{ENTRIES_PER_PAGE, EntryKind, Lookup, UnclearTexts};
use super::lookup_builds::LookupBuilds;
use super::present_rows::PresentRow;
use super::schema_versions::SchemaVersions;
use crate::history::HistoryWriter;

/// With more cursors than this, all are forgotten.
const MAX_CURSORS: usize = 100_000;

#[derive(Default)]
struct TableLookups {
    lookups: Vec<Lookup>,
    /// By a lookup's prefix, the foreign-key values that only a collation can match. They are read on first use.
    unclear_texts: FxHashMap<Vec<u8>, UnclearTexts>,
    /// This says whether the lookup by content may have a tombstone. It is found out on first use.
    has_tombstones: Option<bool>,
    /// Each set of columns that a snapshot has found redacted in some row, as [`PresentRow::redactions`] gives it.
    redactions: BTreeSet<Vec<u8>>,
}

/// A row that has just been stored.
#[derive(Clone, Copy)]
pub(super) struct IndexedRow<'a> {
    pub key: &'a [u8],
    pub image: &'a [u8],
    pub seq: Seq,
}

/// A stored row of a table without a key that has the values which were searched for.
pub(super) struct EqualRow {
    pub entry: Vec<u8>,
    pub seq: Seq,
    pub key: Vec<u8>,
}

#[derive(Default)]
pub(super) struct LookupIndex {
    pub builds: LookupBuilds,
    tables: FxHashMap<TableId, TableLookups>,
    /// The last entry taken from each queue of equal rows, by the queue's start. A search would otherwise step over all
    /// the entries that were removed before, for each of a million duplicates.
    cursors: FxHashMap<Vec<u8>, Vec<u8>>,
}

impl LookupIndex {
    /// Takes up a table after a restart. Its entries are all stored already, unless it `is_unbuilt`.
    pub fn restore(&mut self, layout: &Layout, is_unbuilt: bool) {
        let lookups = Lookup::all_of(layout);
        if is_unbuilt {
            self.builds.start(layout, lookups.clone());
        }
        self.tables.entry(layout.version.table).or_default().lookups = lookups;
    }

    pub fn lookups(&self, table: TableId) -> &[Lookup] {
        self.tables.get(&table).map_or(&[], |known| &known.lookups)
    }

    /// Moves the entries of a row that has changed.
    pub fn update_row(
        &mut self,
        store: &mut impl HistoryWriter,
        coverage: &Coverage,
        layout: &Layout,
        before: Option<&PresentRow>,
        after: Option<IndexedRow<'_>>,
    ) {
        let table = layout.version.table;
        let Some(known) = self.tables.get_mut(&table) else { return };
        let before = before.filter(|row| !row.key.is_empty());
        for lookup in &known.lookups {
            let old = before.and_then(|row| lookup.entry(layout, &row.key, &row.image, row.seq));
            let new = after.and_then(|row| lookup.entry(layout, row.key, row.image, row.seq));
            if let Some(row) = after
                && new.as_ref().is_some_and(|entry| entry.starts_with(&lookup.unclear_bucket()))
                && let Some(unclear) = known.unclear_texts.get_mut(&lookup.prefix)
            {
                unclear.add(lookup.skeleton(&lookup.values(row.image)));
            }
            if let Some(row) = before
                && lookup.is_by_content()
                && row.is_redacted()
            {
                store.add_entry(&lookup.tombstone(row.seq, &row.key));
                known.has_tombstones = Some(true);
            }
            // Without a base, the row may never have had an entry.
            if old != new || coverage.lacks_base(table) {
                if let Some(entry) = old {
                    store.remove_entry(&entry);
                }
                if let Some(entry) = new {
                    store.add_entry(&entry);
                }
            }
        }
    }

    /// Gives a table the lookups of its new version, or none if it was dropped. It clears those that no longer hold,
    /// and starts the build of the new ones.
    pub fn replace_lookups(
        &mut self,
        store: &mut impl HistoryWriter,
        table: TableId,
        old: Option<&Layout>,
        new: Option<&Layout>,
    ) {
        let mut wanted = new.map(Lookup::all_of).unwrap_or_default();
        let known = self.tables.entry(table).or_default();
        known.unclear_texts.clear();
        known.redactions.clear();
        let had = std::mem::replace(&mut known.lookups, wanted.clone());
        let has_same_values = match (old, new) {
            (Some(old), Some(new)) => Projection::is_reversible(old, new) && Projection::is_reversible(new, old),
            _ => false,
        };
        let carries_over = |lookup: &Lookup, others: &[Lookup]| {
            others.iter().any(|other| other.prefix == lookup.prefix) && (has_same_values || !lookup.is_by_content())
        };
        for lookup in &had {
            if !carries_over(lookup, &wanted) {
                self.clear(store, &lookup.prefix);
            }
        }
        let incomplete = self.builds.cancel(table);
        wanted.retain(|lookup| !carries_over(lookup, &had) || carries_over(lookup, &incomplete));
        if let Some(new) = new {
            self.builds.start(new, wanted);
        }
    }

    /// Removes all entries that start with `prefix`.
    pub fn clear(&mut self, store: &mut impl HistoryWriter, prefix: &[u8]) {
        self.cursors.clear();
        store.clear_entries(prefix);
    }

    /// Finds a row with these very values, in a lookup by content. Rows that the span knows come before those from
    /// before it, which may be gone. The caller is to remove the entry.
    pub fn find_equal(
        &mut self,
        store: &mut impl HistoryWriter,
        coverage: &Coverage,
        layout: &Layout,
        lookup: &Lookup,
        image: &[u8],
    ) -> Option<EqualRow> {
        debug_assert!(lookup.is_by_content());
        let bucket = lookup.bucket_of_row(layout, image)?;
        if self.cursors.len() > MAX_CURSORS {
            self.cursors.clear();
        }
        let mut entry = None;
        if let Some(span) = coverage.open_span(layout.version.table)
            && !span.has_base()
        {
            let start_of_span = [&bucket[..], &span.since.next().0.to_be_bytes()].concat();
            entry = self.next_in_queue(store, &bucket, start_of_span);
        }
        let entry = entry.or_else(|| self.next_in_queue(store, &bucket, bucket.clone()))?;
        let (seq, key) = entry.get(bucket.len()..)?.split_first_chunk()?;
        Some(EqualRow { seq: Seq(i64::from_be_bytes(*seq)), key: key.to_vec(), entry })
    }

    /// Does what [`Self::find_equal`] does in the table's own lookup by content, which may have tombstones.
    pub fn find_present(
        &mut self,
        store: &mut impl HistoryWriter,
        coverage: &Coverage,
        layout: &Layout,
        image: &[u8],
    ) -> Option<EqualRow> {
        let lookup = Lookup::by_content(layout, EntryKind::Content);
        let known = self.tables.entry(layout.version.table).or_default();
        let has_tombstones = *known.has_tombstones.get_or_insert_with(|| has_entry(store, &lookup.tombstones()));
        loop {
            let equal = self.find_equal(store, coverage, layout, &lookup, image)?;
            if !has_tombstones || !has_entry(store, &lookup.tombstone(equal.seq, &equal.key)) {
                return Some(equal);
            }
            store.remove_entry(&equal.entry);
        }
    }

    pub fn note_redactions(&mut self, table: TableId, redactions: Vec<u8>) {
        self.tables.entry(table).or_default().redactions.insert(redactions);
    }

    pub fn redactions(&self, table: TableId) -> impl Iterator<Item = &Vec<u8>> {
        self.tables.get(&table).into_iter().flat_map(|known| &known.redactions)
    }

    fn next_in_queue(&mut self, store: &mut impl HistoryWriter, bucket: &[u8], start: Vec<u8>) -> Option<Vec<u8>> {
        let from = self.cursors.get(&start).unwrap_or(&start);
        let entry = store.entries(bucket, from, 1).pop()?;
        self.cursors.insert(start, entry.clone());
        Some(entry)
    }

    /// Whether the foreign key's collation might take some stored row's unclear text for these plain values.
    pub fn may_equal_unclear_text(
        &mut self,
        store: &mut impl HistoryWriter,
        schemas: &mut SchemaVersions,
        layout: &Layout,
        lookup: &Lookup,
        values: &[Value<'_>],
    ) -> Result<bool, TooLarge> {
        let cache = &mut self.tables.entry(layout.version.table).or_default().unclear_texts;
        let skeleton = lookup.skeleton(values);
        if let Some(unclear) = cache.get(&lookup.prefix) {
            return Ok(unclear.may_equal(&skeleton));
        }
        let unclear = read_unclear_texts(store, schemas, layout, lookup)?;
        let may_equal = unclear.may_equal(&skeleton);
        cache.insert(lookup.prefix.clone(), unclear);
        Ok(may_equal)
    }

    /// Has the table's unclear texts read again when they are next needed.
    pub fn reset_unclear_texts(&mut self, table: TableId) {
        if let Some(known) = self.tables.get_mut(&table) {
            known.unclear_texts.clear();
        }
    }

    /// Frees what is kept of a table that was dropped.
    pub fn forget(&mut self, table: TableId) {
        self.tables.remove(&table);
    }
}

/// Whether any entry starts with the prefix.
pub(super) fn has_entry(store: &mut impl HistoryWriter, prefix: &[u8]) -> bool {
    !store.entries(prefix, prefix, 1).is_empty()
}

fn read_unclear_texts(
    store: &mut impl HistoryWriter,
    schemas: &mut SchemaVersions,
    layout: &Layout,
    lookup: &Lookup,
) -> Result<UnclearTexts, TooLarge> {
    let bucket = lookup.unclear_bucket();
    let mut unclear = UnclearTexts::default();
    let mut from = bucket.clone();
    // Once a value may equal any other, the rest do not matter.
    while !unclear.may_equal_anything() {
        let entries = store.entries(&bucket, &from, ENTRIES_PER_PAGE);
        let Some(last) = entries.last() else { break };
        from = successor(last);
        for entry in &entries {
            if let Some(row) = PresentRow::read(store, schemas, layout, &entry[bucket.len()..])? {
                unclear.add(lookup.skeleton(&lookup.values(&row.image)));
            }
        }
    }
    Ok(unclear)
}
