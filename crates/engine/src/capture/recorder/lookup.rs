//! Finds present rows by something other than their key: children by their foreign key, and the rows of a table
//! without a key by all their values.
//!
//! An entry is the lookup's prefix, a hash of the values, and the row's key. It only names a candidate, which is
//! checked against the stored row.

use std::sync::Arc;

use model::change::Seq;
use model::jsonb::{Container, TooLarge, Value};
use model::key::{successor, write_value};
use model::layout::Layout;
use model::projection::Projection;
use model::schema::{Column, ForeignKey, Type};
use model::value::has_twins;
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::Recorder;
use super::changes::{Incomplete, Row};
use crate::capture::tables::acting_keys;
use crate::history::HistoryWriter;

const MAX_CURSORS: usize = 100_000;
/// With more skeletons than this for one foreign key, every cascade by it is in doubt.
const MAX_SKELETONS: usize = 10_000;
const PAGE: usize = 1000;

/// The byte after the key space in an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Purpose {
    ForeignKey = b'f',
    /// Its entries have the row's last `Seq` before the key, so equal rows queue by age.
    Content = b'r',
    /// The keys that a heal or `verify` has met so far.
    Seen = b's',
    /// The `Content` entries that a copy has not matched yet.
    Unclaimed = b'u',
}

impl Purpose {
    pub fn prefix(self, layout: &Layout) -> Vec<u8> {
        let mut prefix = layout.version.keyspace.prefix();
        prefix.push(self as u8);
        prefix
    }
}

/// Which values of a column a foreign key might take for equal. Equal values always fold alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
enum Fold {
    Exact,
    /// A binary collation ignores at most trailing spaces.
    Spaces,
    /// Plain ASCII differs by no more than letter case in the common collations. Of other text nothing is known.
    Case,
    Unknown,
}

impl Fold {
    fn of(column: &Column) -> Self {
        const COMMON: [&str; 8] = [
            "general_ci",
            "general_cs",
            "unicode_ci",
            "unicode_520_ci",
            "swedish_ci",
            "0900_ai_ci",
            "0900_as_ci",
            "0900_as_cs",
        ];
        if has_twins(&column.kind) {
            return Self::Unknown;
        }
        if matches!(column.kind, Type::Enum { .. } | Type::Set { .. }) || column.kind.charset().is_none() {
            return Self::Exact;
        }
        match column.collation.as_deref().and_then(|name| name.split_once('_')) {
            Some((_, rules)) if rules.ends_with("bin") => Self::Spaces,
            Some(("utf8" | "utf8mb3" | "utf8mb4", "swedish_ci")) => Self::Unknown,
            Some((_, rules)) if !COMMON.contains(&rules) && !rules.starts_with("uca1400_a") => Self::Unknown,
            _ => Self::Case,
        }
    }

    fn write(self, kind: &Type, value: Value<'_>, out: &mut Vec<u8>) -> Option<()> {
        let plain = |text: &&str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" -_.@:/+#".contains(&byte));
        match self {
            _ if value.is_redacted() => return None,
            Self::Exact => write_value(kind, value, out),
            Self::Spaces => write_value(kind, Value::string(value.as_str()?.trim_end_matches(' ')), out),
            Self::Case => {
                write_value(kind, Value::string(&value.as_str().filter(plain)?.trim_end().to_ascii_lowercase()), out)
            }
            Self::Unknown => return None,
        }
        Some(())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Lookup {
    pub prefix: Vec<u8>,
    pub slots: Vec<usize>,
    /// Empty for the lookup by content.
    folds: Vec<Fold>,
}

impl Lookup {
    pub fn all_of(layout: &Layout) -> Arc<[Self]> {
        if !layout.version.is_recorded() {
            return Arc::default();
        }
        let mut all: Vec<_> = acting_keys(layout).filter_map(|key| Self::by_foreign_key(layout, key)).collect();
        all.sort_by(|a, b| a.prefix.cmp(&b.prefix));
        all.dedup();
        all.extend((!layout.has_key()).then(|| Self::by_content(layout, Purpose::Content)));
        all.into()
    }

    /// `None` if a column of the key is excluded.
    pub fn by_foreign_key(layout: &Layout, key: &ForeignKey) -> Option<Self> {
        let slots = layout.slots(&key.columns)?;
        let folds: Vec<_> = slots.iter().map(|&slot| Fold::of(layout.column(slot))).collect();
        let name = key.columns.iter().zip(&folds).flat_map(|(id, fold)| (id.0 << 2 | *fold as u32).to_be_bytes());
        let mut prefix = Purpose::ForeignKey.prefix(layout);
        prefix.extend_from_slice(&xxh3_64(&Vec::from_iter(name)).to_be_bytes()[..4]);
        Some(Self { prefix, slots, folds })
    }

    pub fn by_content(layout: &Layout, purpose: Purpose) -> Self {
        let mut slots = Vec::from_iter(0..layout.indexes.len());
        slots.sort_by_key(|&slot| layout.column(slot).id);
        Self { prefix: purpose.prefix(layout), slots, folds: Vec::new() }
    }

    pub fn values<'a>(&self, row: &'a [u8]) -> Vec<Value<'a>> {
        self.slots.iter().map(|&slot| Container(row).value(slot)).collect()
    }

    /// Holds the rows whose text might equal any other.
    pub fn doubtful_bucket(&self) -> Vec<u8> {
        [&self.prefix[..], &[0; 8]].concat()
    }

    /// See [`UnclearTexts`]. A value that is redacted or kept as bytes adds nothing, and so may equal any.
    fn skeleton(&self, values: &[Value<'_>]) -> Vec<u8> {
        let texts = self.folds.iter().zip(values).filter(|(fold, _)| matches!(fold, Fold::Case | Fold::Spaces));
        let bytes = texts.filter_map(|(_, value)| value.as_str()).flat_map(str::bytes);
        bytes.filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase()).collect()
    }

    /// What the entries of all rows with these values start with. `None` for a foreign key with a NULL.
    pub fn bucket(&self, layout: &Layout, values: &[Value<'_>]) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.folds.is_empty() {
            for value in values {
                bytes.extend_from_slice(&((value.bytes.len() as u32) << 3 | value.kind as u32).to_be_bytes());
                bytes.extend_from_slice(value.bytes);
            }
            return Some([&self.prefix[..], &xxh3_128(&bytes).to_be_bytes()].concat());
        }
        if values.iter().any(|value| value.is_null()) {
            return None;
        }
        let mut parts = self.slots.iter().zip(&self.folds).zip(values);
        Some(
            match parts.try_for_each(|((&slot, fold), value)| fold.write(&layout.column(slot).kind, *value, &mut bytes))
            {
                Some(()) => [&self.prefix[..], &(xxh3_64(&bytes) | 1).to_be_bytes()].concat(),
                None => self.doubtful_bucket(),
            },
        )
    }

    pub fn entry(&self, layout: &Layout, key: &[u8], row: &[u8], seq: Seq) -> Option<Vec<u8>> {
        let mut entry = self.bucket(layout, &self.values(row))?;
        if self.folds.is_empty() {
            entry.extend_from_slice(&seq.0.to_be_bytes());
        }
        entry.extend_from_slice(key);
        Some(entry)
    }

    /// Of an entry of a lookup by content.
    pub fn key_in<'a>(&self, entry: &'a [u8]) -> &'a [u8] {
        entry.get(self.prefix.len() + size_of::<u128>() + size_of::<Seq>()..).unwrap_or_default()
    }
}

/// The values of a foreign key that hold text which only the collation can compare, such as `josé`.
///
/// Of each value this keeps its *skeleton*: its ASCII letters and digits, in lower case. In the common collations
/// those keep their weights and their order, whatever the other characters turn into. So a plain text can equal the
/// value only if it has the skeleton's characters in order. `u1001` cannot equal `josé`, and `jose` can.
#[derive(Default)]
pub(super) struct UnclearTexts {
    skeletons: FxHashSet<Vec<u8>>,
}

impl UnclearTexts {
    fn add(&mut self, lookup: &Lookup, values: &[Value<'_>]) {
        if self.skeletons.len() >= MAX_SKELETONS {
            self.skeletons.clear();
            self.skeletons.insert(Vec::new());
        }
        self.skeletons.insert(lookup.skeleton(values));
    }

    fn may_equal(&self, plain_skeleton: &[u8]) -> bool {
        self.skeletons.iter().any(|skeleton| {
            let mut rest = plain_skeleton.iter();
            skeleton.iter().all(|wanted| rest.any(|byte| byte == wanted))
        })
    }
}

/// The last entry taken from each queue of equal rows. Postgres would otherwise step over all the entries that the
/// open transaction has deleted, for each of a million duplicates.
#[derive(Default)]
pub(super) struct Cursors(FxHashMap<Vec<u8>, Vec<u8>>);

impl<S: HistoryWriter> Recorder<S> {
    pub(super) fn index(&mut self, layout: &Layout, before: Option<&Row>, after: Option<(&[u8], &[u8], Seq)>) {
        let table = layout.version.table;
        for lookup in self.track(table).lookups.clone().iter() {
            let old = before
                .filter(|row| !row.key.is_empty())
                .and_then(|row| lookup.entry(layout, &row.key, &row.image, row.seq));
            let new = after.and_then(|(key, row, seq)| lookup.entry(layout, key, row, seq));
            if let Some((_, row, _)) = after
                && new.as_ref().is_some_and(|entry| entry.starts_with(&lookup.doubtful_bucket()))
                && let Some(unclear) = self.track(table).unclear_texts.get_mut(&lookup.prefix)
            {
                unclear.add(lookup, &lookup.values(row));
            }
            // Without a base, the row may never have had an entry.
            if old != new || self.unbased.contains(&table) {
                old.inspect(|entry| self.store.remove_entry(entry));
                new.inspect(|entry| self.store.add_entry(entry));
            }
        }
    }

    /// Whether the foreign key's collation might take some stored row's unclear text for these plain values.
    pub(super) fn may_equal_unclear_text(
        &mut self,
        layout: &Layout,
        lookup: &Lookup,
        values: &[Value<'_>],
    ) -> Result<bool, TooLarge> {
        let table = layout.version.table;
        if !self.track(table).unclear_texts.contains_key(&lookup.prefix) {
            let unclear = self.read_unclear_texts(layout, lookup)?;
            self.track(table).unclear_texts.insert(lookup.prefix.clone(), unclear);
        }
        let unclear = self.track(table).unclear_texts.get(&lookup.prefix);
        Ok(unclear.is_some_and(|unclear| unclear.may_equal(&lookup.skeleton(values))))
    }

    fn read_unclear_texts(&mut self, layout: &Layout, lookup: &Lookup) -> Result<UnclearTexts, TooLarge> {
        let bucket = lookup.doubtful_bucket();
        let mut unclear = UnclearTexts::default();
        let mut from = bucket.clone();
        // Once a value may equal any other, the rest do not matter.
        while !unclear.may_equal(&[]) {
            let entries = self.store.entries(&bucket, &from, PAGE);
            let Some(last) = entries.last() else { break };
            from = successor(last);
            for entry in &entries {
                if let Some(row) = self.stored_row(layout, &entry[bucket.len()..])? {
                    unclear.add(lookup, &lookup.values(&row.image));
                }
            }
        }
        Ok(unclear)
    }

    /// Builds the lookups that a new version needs from the stored rows, and clears those that it does not.
    pub(super) fn update_lookups(&mut self, old: Option<&Layout>, new: Option<&Arc<Layout>>) {
        let Some(table) = new.map(|new| &**new).or(old).map(|layout| layout.version.table) else { return };
        let wanted = new.map(|new| Lookup::all_of(new)).unwrap_or_default();
        self.track(table).unclear_texts.clear();
        let had = std::mem::replace(&mut self.track(table).lookups, wanted.clone());
        let same_values = old
            .zip(new)
            .is_some_and(|(old, new)| Projection::is_reversible(old, new) && Projection::is_reversible(new, old));
        let kept = |lookup: &Lookup, others: &[Lookup]| {
            others.iter().any(|other| other.prefix == lookup.prefix) && (same_values || !lookup.folds.is_empty())
        };
        had.iter().filter(|lookup| !kept(lookup, &wanted)).for_each(|lookup| self.clear(&lookup.prefix));
        if let Some(new) = new {
            for lookup in wanted.iter().filter(|lookup| !kept(lookup, &had)) {
                if let Err(error) = self.build(new, lookup) {
                    self.unhandled(new, Incomplete::from(error).0);
                }
            }
        }
    }

    pub(super) fn clear(&mut self, prefix: &[u8]) {
        self.cursors.0.clear();
        self.store.clear_entries(prefix);
    }

    pub(super) fn build(&mut self, layout: &Layout, lookup: &Lookup) -> Result<(), TooLarge> {
        self.each_row(layout, |recorder, row| {
            lookup.entry(layout, &row.key, &row.image, row.seq).inspect(|entry| recorder.store.add_entry(entry));
            Ok(())
        })
    }

    /// The entry of a row with these very values, and its `Seq` and key. Rows that the span knows come before those
    /// from before it, which may be gone. The caller is to remove the entry.
    pub(super) fn find_equal(
        &mut self,
        layout: &Layout,
        lookup: &Lookup,
        row: &[u8],
    ) -> Option<(Vec<u8>, Seq, Vec<u8>)> {
        let bucket = lookup.bucket(layout, &lookup.values(row))?;
        let since = self.span(layout.version.table).filter(|span| !span.has_base()).map(|span| span.since.next());
        let in_span = since.map(|first| [&bucket[..], &first.0.to_be_bytes()].concat());
        if self.cursors.0.len() > MAX_CURSORS {
            self.cursors.0.clear();
        }
        let entry = in_span.into_iter().chain([bucket.clone()]).find_map(|start| {
            let entry = self.store.entries(&bucket, self.cursors.0.get(&start).unwrap_or(&start), 1).pop()?;
            self.cursors.0.insert(start, entry.clone());
            Some(entry)
        })?;
        let (seq, key) = entry.get(bucket.len()..)?.split_first_chunk()?;
        Some((entry.clone(), Seq(i64::from_be_bytes(*seq)), key.to_vec()))
    }

    /// Gives a logged row of a table without a key the id of an equal stored row. Without a base there need be none.
    pub(super) fn identify(&mut self, layout: &Layout, row: &mut Row) -> Result<(), Incomplete> {
        match self.find_equal(layout, &Lookup::by_content(layout, Purpose::Content), &row.image) {
            Some((_, seq, key)) => (row.seq, row.key) = (seq, key),
            None if self.unbased.contains(&layout.version.table) => {}
            None => return Err(Incomplete("a row was changed that the history does not have")),
        }
        Ok(())
    }
}
