//! The contents of a pack, before they are sorted and compressed.

use std::ops::Range;
use std::sync::Arc;

use model::change::{Change, Op, Seq};
use model::jsonb::{Builder, Kind, Value, split_object};
use model::key::KeyHead;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::limits::PackLimits;
use crate::history::reader::StoredCommit;

/// The text behind the changes from `first` to `last`.
#[derive(Clone)]
pub struct PackedStatement {
    pub first: Seq,
    pub last: Seq,
    pub text: Arc<str>,
}

/// A large value was taken out of a row, and a NULL stands in its place.
#[derive(Clone, Copy)]
pub struct LargeHole {
    /// The row starts at this offset in the batch's bytes.
    row: usize,
    /// This counts the row's values.
    pub position: usize,
    pub value: u32,
}

/// An object of a batch.
#[derive(Clone, Copy)]
pub struct PackRow<'a> {
    pub bytes: &'a [u8],
    pub holes: &'a [LargeHole],
}

impl AsRef<[u8]> for PackRow<'_> {
    fn as_ref(&self) -> &[u8] {
        self.bytes
    }
}

/// How much a pack holds, before it is compressed.
#[derive(Clone, Copy, Debug, Default)]
pub struct PackSize {
    pub changes: usize,
    pub commits: usize,
    pub bytes: usize,
    pub large_bytes: usize,
}

impl PackSize {
    pub fn plus(self, other: Self) -> Self {
        Self {
            changes: self.changes + other.changes,
            commits: self.commits + other.commits,
            bytes: self.bytes + other.bytes,
            large_bytes: self.large_bytes + other.large_bytes,
        }
    }

    pub fn is_full(self, limits: &PackLimits) -> bool {
        self.fills(1, limits) || self.large_bytes >= 2 * limits.pack_bytes
    }

    /// Whether the pack is so large that joining it with others would gain little.
    pub fn is_settled(self, limits: &PackLimits) -> bool {
        self.fills(8, limits) || self.large_bytes >= limits.pack_bytes
    }

    fn fills(self, share: usize, limits: &PackLimits) -> bool {
        self.changes.max(self.commits) * share >= limits.pack_changes || self.bytes * share >= limits.pack_bytes
    }
}

/// This tells where a key or a row lies in the bytes of a batch, which is cut long before they reach 4 GiB.
#[derive(Clone, Copy)]
pub struct BatchExtent {
    start: u32,
    end: u32,
}

impl BatchExtent {
    #[inline]
    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Default)]
pub struct PackBatch {
    changes: Vec<Change<BatchExtent>>,
    /// Each change has the head of its key here, so that sorting them fetches no row.
    heads: Vec<KeyHead>,
    bytes: Vec<u8>,
    /// These are in the order of their seqs. The first may have begun in an earlier pack.
    pub commits: Vec<StoredCommit>,
    pub statements: Vec<PackedStatement>,
    statement_bytes: usize,
    pub large_values: Vec<(Kind, Vec<u8>)>,
    large_by_hash: FxHashMap<u64, u32>,
    large_bytes: usize,
    largest_bytes: usize,
    holes: Vec<LargeHole>,
}

impl PackBatch {
    /// An empty batch with room for a little more than this one holds. To outgrow its room, it would have to be copied.
    pub fn with_same_room(&self) -> Self {
        let room = |used: usize| used + used / 8;
        let changes = Vec::with_capacity(room(self.changes.len()));
        let heads = Vec::with_capacity(room(self.heads.len()));
        let bytes = Vec::with_capacity(room(self.bytes.len()).min(16 << 20));
        Self { changes, heads, bytes, ..Self::default() }
    }

    /// An empty batch that uses this one's memory again.
    pub fn emptied(mut self) -> Self {
        self.changes.clear();
        self.heads.clear();
        self.bytes.clear();
        Self { changes: self.changes, heads: self.heads, bytes: self.bytes, ..Self::default() }
    }

    pub fn size(&self) -> PackSize {
        PackSize {
            changes: self.changes.len(),
            commits: self.commits.len(),
            bytes: self.bytes.len() + self.statement_bytes,
            large_bytes: self.large_bytes,
        }
    }

    /// The largest value does not count, so that the changes of one huge row can share it.
    pub fn is_full(&self, limits: &PackLimits) -> bool {
        PackSize { large_bytes: self.large_bytes - self.largest_bytes, ..self.size() }.is_full(limits)
    }

    pub fn push_change(&mut self, change: Change<&[u8]>, limits: &PackLimits) {
        let Change { seq, txn, version, op, origin, .. } = change;
        self.heads.push(KeyHead::of(change.key));
        let key = self.append(change.key);
        let image = self.append_row(change.image, limits);
        let previous = self.append_row(change.previous, limits);
        self.changes.push(Change { seq, txn, version, op, origin, key, image, previous });
    }

    /// A transaction that goes on from the pack before is taken only once.
    pub fn push_commit(&mut self, commit: StoredCommit) {
        if self.commits.last().is_none_or(|last| last.first_seq < commit.first_seq) {
            self.commits.push(commit);
        }
    }

    pub fn push_statement(&mut self, statement: PackedStatement) {
        self.statement_bytes += statement.text.len();
        self.statements.push(statement);
    }

    fn append(&mut self, bytes: &[u8]) -> BatchExtent {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.extent_from(start)
    }

    #[inline]
    fn extent_from(&self, start: usize) -> BatchExtent {
        let end = u32::try_from(self.bytes.len()).expect("a batch is cut at a few megabytes");
        BatchExtent { start: start as u32, end }
    }

    fn append_row(&mut self, row: &[u8], limits: &PackLimits) -> BatchExtent {
        let mut parts = Vec::new();
        if row.len() <= limits.large_value_bytes || split_object(row, &mut parts).is_none() {
            return self.append(row);
        }
        let start = self.bytes.len();
        let count = parts.len() / 2;
        for (position, value) in parts[count..].iter_mut().enumerate() {
            if value.bytes.len() > limits.large_value_bytes {
                let value = self.add_large(std::mem::replace(value, Value::NULL));
                self.holes.push(LargeHole { row: start, position, value });
            }
        }
        build_object(&parts, &mut self.bytes);
        self.extent_from(start)
    }

    fn add_large(&mut self, value: Value<'_>) -> u32 {
        let hash = xxh3_64(value.bytes);
        if let Some(&known) = self.large_by_hash.get(&hash)
            && self.large_value(known) == value
        {
            return known;
        }
        let number = self.large_values.len() as u32;
        self.large_values.push((value.kind, value.bytes.to_vec()));
        self.large_by_hash.insert(hash, number);
        self.large_bytes += value.bytes.len();
        self.largest_bytes = self.largest_bytes.max(value.bytes.len());
        number
    }

    pub fn large_value(&self, number: u32) -> Value<'_> {
        let (kind, bytes) = &self.large_values[number as usize];
        Value { kind: *kind, bytes }
    }

    pub fn heads(&self) -> &[KeyHead] {
        &self.heads
    }

    #[inline]
    pub fn key(&self, index: usize) -> &[u8] {
        &self.bytes[self.changes[index].key.range()]
    }

    #[inline]
    pub fn extents(&self, index: usize) -> Change<BatchExtent> {
        self.changes[index]
    }

    #[inline(always)]
    pub fn change(&self, index: usize) -> Change<PackRow<'_>> {
        self.change_at(&self.changes[index])
    }

    #[inline(always)]
    pub fn change_at(&self, extents: &Change<BatchExtent>) -> Change<PackRow<'_>> {
        extents.map(|extent| {
            let holes = if self.holes.is_empty() { &[] } else { self.holes_in(&extent.range()) };
            PackRow { bytes: &self.bytes[extent.range()], holes }
        })
    }

    fn holes_in(&self, row: &Range<usize>) -> &[LargeHole] {
        let first = self.holes.partition_point(|hole| hole.row < row.start);
        let end = self.holes.partition_point(|hole| hole.row < row.end);
        &self.holes[first..end]
    }

    pub fn in_seq_order(&self) -> impl Iterator<Item = Change<PackRow<'_>>> {
        let mut indexes = Vec::from_iter(0..self.changes.len());
        indexes.sort_unstable_by_key(|&index| self.changes[index].seq);
        indexes.into_iter().map(|index| self.change(index))
    }

    /// The change of this key with this seq. The changes must have been pushed in the order of their seqs.
    pub fn find(&self, key: &[u8], seq: Seq) -> Option<Change<Vec<u8>>> {
        let first = self.changes.partition_point(|change| change.seq < seq);
        let mut halves = (first..self.changes.len()).take_while(|&index| self.changes[index].seq == seq);
        let change = self.change(halves.find(|&index| self.key(index) == key)?);
        Some(change.map(|row| self.with_large_values(*row)))
    }

    fn with_large_values(&self, row: PackRow<'_>) -> Vec<u8> {
        let mut parts = Vec::new();
        if row.holes.is_empty() || split_object(row.bytes, &mut parts).is_none() {
            return row.bytes.to_vec();
        }
        let count = parts.len() / 2;
        for hole in row.holes {
            parts[count + hole.position] = self.large_value(hole.value);
        }
        let mut object = Vec::new();
        build_object(&parts, &mut object);
        object
    }
}

/// Appends the object that has these keys and then these values. They come from an object, so they fit one.
fn build_object(parts: &[Value<'_>], out: &mut Vec<u8>) {
    let mut builder = Builder::object(parts.len() / 2, out);
    for &part in parts {
        builder.push(part, out);
    }
}

/// The two halves of a change of key share a seq. This puts the one that the feed shows first.
pub fn feed_order(seq: Seq, op: Op) -> (Seq, bool) {
    (seq, op == Op::Vacate)
}
