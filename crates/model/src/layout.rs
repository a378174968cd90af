//! How one version's rows look as `jsonb` objects, and what can be done with two of them.

use std::sync::OnceLock;

use super::jsonb::{Cells, Container, ObjectHead, TooLarge, Value, key_order, write_object};
use super::schema::{Column, ColumnId};
use super::version::Version;

/// A layout gives each stored column of a version its *slot*: its place among an object's pairs, which are in `jsonb`'s
/// order and not the table's.
#[derive(Clone, Debug)]
pub struct Layout {
    pub version: Version,
    /// For each slot, this holds the column's index in the definition.
    pub indexes: Vec<usize>,
    /// These are the slots of the key's columns.
    pub key: Vec<usize>,
    /// Every row starts with this. It is built for the first row, since most tables of a large catalogue are idle.
    row_head: OnceLock<ObjectHead>,
}

impl Layout {
    pub fn new(version: Version) -> Self {
        let columns = &version.definition.columns;
        let mut indexes =
            Vec::from_iter((0..columns.len()).filter(|&index| !version.omitted.contains(&columns[index].id)));
        indexes.sort_by(|&a, &b| key_order(&columns[a].name, &columns[b].name));
        let mut layout = Self { version, indexes, key: Vec::new(), row_head: OnceLock::new() };
        layout.key = layout.slots(&layout.version.definition.key).unwrap_or_default();
        layout
    }

    pub fn column(&self, slot: usize) -> &Column {
        &self.version.definition.columns[self.indexes[slot]]
    }

    /// Returns the stored columns, by slot.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = &Column> + Clone {
        (0..self.indexes.len()).map(|slot| self.column(slot))
    }

    /// Returns the stored columns, in the table's own order.
    pub fn table_order(&self) -> impl Iterator<Item = &Column> {
        self.version.definition.columns.iter().filter(|column| !self.version.omitted.contains(&column.id))
    }

    pub fn slot(&self, id: ColumnId) -> Option<usize> {
        self.columns().position(|column| column.id == id)
    }

    /// Returns the slot that stands for a column of another version of this table: its own, or else that of a column of
    /// the same name which the other version lacks. One of the two was then dropped, and the other added in its place.
    pub fn slot_for(&self, column: &Column, other: &Self) -> Option<usize> {
        if let Some(slot) = self.slot(column.id) {
            return Some(slot);
        }
        let namesake = self.version.definition.column_named(&column.name)?;
        if other.version.definition.column(namesake.id).is_some() {
            return None;
        }
        self.slot(namesake.id)
    }

    pub fn slots(&self, ids: &[ColumnId]) -> Option<Vec<usize>> {
        ids.iter().map(|&id| self.slot(id)).collect()
    }

    /// Whether a row of one version is a row of the other, byte for byte and under the same key.
    pub fn has_same_rows(&self, other: &Self) -> bool {
        let is_same =
            |(one, other): (&Column, &Column)| (one.id, &one.name, &one.kind) == (other.id, &other.name, &other.kind);
        self.version.keyspace == other.version.keyspace
            && self.indexes.len() == other.indexes.len()
            && self.columns().zip(other.columns()).all(is_same)
    }

    pub fn has_key(&self) -> bool {
        !self.key.is_empty()
    }

    /// Appends the row whose values are given by slot.
    pub fn write_row(&self, cells: &Cells, out: &mut Vec<u8>) -> Result<(), TooLarge> {
        debug_assert_eq!(cells.len(), self.indexes.len(), "a row has a value in each slot");
        let head = self.row_head.get_or_init(|| ObjectHead::new(self.columns().map(|column| column.name.as_bytes())));
        let mut builder = head.begin(out);
        for slot in 0..self.indexes.len() {
            builder.push(cells.get(slot), out);
        }
        builder.finish(out)
    }

    /// Appends the key of the row that has `value` in each slot.
    pub fn write_key<'a>(&'a self, value: impl Fn(usize) -> Value<'a>, out: &mut Vec<u8>) {
        self.version.keyspace.write_key(self.key.iter().map(|&slot| (&self.column(slot).kind, value(slot))), out);
    }

    pub fn key_of(&self, row: &[u8]) -> Vec<u8> {
        let mut key = Vec::new();
        self.write_key(|slot| Container(row).value(slot), &mut key);
        key
    }

    /// Returns the key as the feed shows it, or `None` if the table has no key.
    pub fn key_object(&self, row: &[u8]) -> Result<Option<Vec<u8>>, TooLarge> {
        if !self.has_key() {
            return Ok(None);
        }
        let in_key = Container(row).pairs().enumerate().filter(|(slot, _)| self.key.contains(slot));
        object(in_key.map(|(_, pair)| pair)).map(Some)
    }
}

/// Builds an object. The pairs must be in `jsonb`'s order.
pub fn object<'a>(pairs: impl Iterator<Item = (&'a str, Value<'a>)>) -> Result<Vec<u8>, TooLarge> {
    let mut out = Vec::new();
    write_object(pairs.collect::<Vec<_>>().into_iter(), &mut out)?;
    Ok(out)
}

/// Returns `row`, with the values that `patch` has for some of its columns.
pub fn merge(row: &[u8], patch: &[u8]) -> Result<Vec<u8>, TooLarge> {
    // Both objects are in the order of their keys, so one pass finds each patched column.
    let mut patch = Container(patch).pairs().peekable();
    let merged = Container(row).pairs().map(|(name, value)| {
        let patched = patch.next_if(|(patched_name, _)| *patched_name == name);
        patched.unwrap_or((name, value))
    });
    object(merged)
}

/// Returns the values of `before` that are not those of `after`, if there are any.
pub fn difference(before: &[u8], after: &[u8]) -> Result<Option<Vec<u8>>, TooLarge> {
    if before == after {
        return Ok(None);
    }
    let pairs = Container(before).pairs().zip(Container(after).values());
    let changed = pairs.filter(|((_, old), new)| old != new).map(|(pair, _)| pair);
    object(changed).map(Some)
}
