//! A table's lineage: its own versions, and those of every table that has had its name.
//!
//! An online schema change swaps in a new table, and users take that for the same one.

use std::collections::BTreeSet;
use std::sync::Arc;

use model::change::{Op, Seq};
use model::error::Result;
use model::jsonb::Value;
use model::layout::Layout;
use model::schema::{Column, ColumnId};
use model::version::TableId;

use super::key::key_values;
use super::row_cursor::KeyCursor;
use super::source::Source;
use crate::history::{Side, VersionRange, VersionSearch};

#[derive(Clone)]
pub struct LineageVersion {
    pub range: VersionRange,
    pub layout: Arc<Layout>,
}

/// The captured versions of the table's lineage.
pub fn versions(source: &Source, layout: &Layout) -> Vec<LineageVersion> {
    let name = layout.version.name.to_string();
    let namesakes = source.history.versions(VersionSearch::Named(&layout.version.name.table));
    let tables: BTreeSet<_> = namesakes.filter(|version| version.name == name).map(|version| version.table).collect();
    let mut lineage = Vec::new();
    for table in tables {
        for range in source.history.versions(VersionSearch::Of(table)).filter(|version| version.captured) {
            lineage.push(LineageVersion { layout: source.history.layout(range.id), range });
        }
    }
    lineage
}

/// Each column of a lineage that has ever had the name.
pub fn columns_named(lineage: &[LineageVersion], name: &str) -> BTreeSet<(TableId, ColumnId)> {
    let column_in = |version: &LineageVersion| Some(version.layout.version.definition.column_named(name)?.id);
    lineage.iter().filter_map(|version| Some((version.range.table, column_in(version)?))).collect()
}

/// What a column of `layout` is in another version of its lineage.
pub fn counterpart<'a>(layout: &Layout, column: &Column, other: &'a Layout) -> Option<&'a Column> {
    let definition = &other.version.definition;
    if other.version.table == layout.version.table {
        definition.column(column.id)
    } else {
        definition.column_named(&column.name)
    }
}

/// Whether the other version's key has the same columns.
pub fn has_same_key(layout: &Layout, other: &Layout) -> bool {
    let counterparts = layout.key.iter().map(|&slot| Some(counterpart(layout, layout.column(slot), other)?.id));
    counterparts.eq(other.version.definition.key.iter().copied().map(Some))
}

/// Every change of every row that has had the key, under whatever key the change was made. `key` is the user's argument.
pub fn changes_of_key(source: &Source, layout: &Layout, key: &[u8]) -> Result<BTreeSet<Seq>> {
    let values = key_values(source, layout, key)?;
    let stored_keys = same_keys(&versions(source, layout), layout, &Vec::from_iter(values.iter()));
    Ok(changes_under(source, stored_keys))
}

/// Returns the stored key for these values of `layout`'s key, in each of the versions that has the same key.
pub fn same_keys<'a>(
    versions: impl IntoIterator<Item = &'a LineageVersion>,
    layout: &Layout,
    values: &[Value<'_>],
) -> BTreeSet<Vec<u8>> {
    let mut keys = BTreeSet::new();
    for other in versions.into_iter().filter(|other| layout.has_key() && has_same_key(layout, &other.layout)) {
        let types = layout.key.iter().map(|&slot| &layout.column(slot).kind);
        let mut key = Vec::new();
        other.layout.version.keyspace.write_key(types.zip(values.iter().copied()), &mut key);
        keys.insert(key);
    }
    keys
}

/// Every change of every row that has had one of these stored keys, under whatever key the change was made.
pub fn changes_under(source: &Source, stored_keys: BTreeSet<Vec<u8>>) -> BTreeSet<Seq> {
    let mut cursor = KeyCursor::open(source);
    let mut seqs = BTreeSet::new();
    let mut updates = Vec::new();
    for key in stored_keys {
        let mut after = Seq::NONE;
        while let Some(change) =
            cursor.nearest_that_matters(&key, Side::After, after, &|_, _| false, &mut |seq| updates.push(seq))
        {
            after = change.seq;
            seqs.insert(change.seq);
            // The row's life goes on under its next key, or began under its last one.
            let (mut last, step): (_, fn(&mut KeyCursor, &_) -> _) = match change.op {
                Op::Vacate => (cursor.other_half(&change), KeyCursor::later),
                Op::Rekey => (Some(change), KeyCursor::earlier),
                _ => continue,
            };
            while let Some(next) = last.and_then(|last| step(&mut cursor, &last)) {
                last = seqs.insert(next.seq).then_some(next);
            }
        }
    }
    seqs.into_iter().chain(updates).collect()
}
