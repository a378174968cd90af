//! The net changes of a table between two moments: its rows at both, merged by key.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::PathBuf;

use model::error::{Error, Result};
use model::jsonb::{Container, Value};
use model::layout::Layout;
use model::multiset::{Counted, Multiset};
use model::projection::Projection;
use model::value::read_alike;

use super::feed::visit_changes;
use super::rows::TableRows;
use super::table_at::TableAt;
use crate::history::{KeyRange, SeqRange};

/// With more changes than this between the moments, both whole tables are read.
const FEW_CHANGES: usize = 100_000;

/// This much memory is for counting the rows of a table without a key. Beyond it they go to temporary files.
const COUNTING_BYTES: usize = 16 << 20;

/// Says how a row of the first moment is read with the columns of the second.
pub type Pairing = fn(&Layout, &Layout) -> Projection;

pub type Differences = Box<dyn Iterator<Item = Result<Difference>>>;

/// Each row has the columns of its own moment.
#[derive(Clone)]
pub struct Difference {
    pub key: Option<Vec<u8>>,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
    pub changed: Option<Vec<String>>,
}

pub fn diff(old: TableAt, new: TableAt, pairing: Pairing) -> Result<Differences> {
    let keys = changed_keys(&old, &new)?;
    let has_common_key = has_common_key(&old.layout, &new.layout);
    let folder = new.source.caller.temporary_folder();
    let is_same_table = old.layout.version.table == new.layout.version.table;
    let mut merge = RowMerge {
        projection: is_same_table.then(|| pairing(&old.layout, &new.layout)),
        old: PeekedRows::new(old, keys.clone())?,
        new: PeekedRows::new(new, keys)?,
    };
    if !has_common_key {
        return net_of_equal_rows(merge, folder);
    }
    Ok(Box::new(std::iter::from_fn(move || merge.next_difference().transpose())))
}

fn has_common_key(old: &Layout, new: &Layout) -> bool {
    let key_names = |layout: &Layout| -> Vec<_> {
        layout.key.iter().map(|&slot| layout.column(slot).name.to_lowercase()).collect()
    };
    if !new.has_key() {
        false
    } else if old.version.table == new.version.table {
        old.version.definition.key == new.version.definition.key
    } else {
        key_names(old) == key_names(new)
    }
}

/// Within one span, only a key with a change between the moments can differ. It gives `None` if any key may.
fn changed_keys(old: &TableAt, new: &TableAt) -> Result<Option<Vec<KeyRange>>> {
    let keyspace = old.layout.version.keyspace;
    // A column that was dropped and added again may differ in every row.
    let replaces_column =
        new.layout.columns().any(|column| old.layout.slot_for(column, &new.layout) != old.layout.slot(column.id));
    if replaces_column || keyspace != new.layout.version.keyspace || !old.rule.shares_span(&new.rule) {
        return Ok(None);
    }
    let range = SeqRange::new(old.rule.moment.min(new.rule.moment), old.rule.moment.max(new.rule.moment));
    let prefix = keyspace.prefix();
    let mut keys = BTreeSet::new();
    let mut count = 0;
    visit_changes(&old.source, range, |change| {
        if change.key.starts_with(&prefix) {
            keys.insert(change.key.to_vec());
        }
        count += 1;
        Ok(if count > FEW_CHANGES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok((count <= FEW_CHANGES).then(|| keys.into_iter().map(KeyRange::only).collect()))
}

/// The rows of one moment, with the next one in hand.
struct PeekedRows {
    rows: TableRows,
    prefix_length: usize,
    /// This is the next row's key without its key space, which may differ between the moments.
    key: Option<Vec<u8>>,
    row: Option<Vec<u8>>,
}

impl PeekedRows {
    fn new(table: TableAt, keys: Option<Vec<KeyRange>>) -> Result<Self> {
        let prefix_length = table.layout.version.keyspace.prefix().len();
        let rows = match keys {
            Some(keys) => TableRows::within(table, keys),
            None => TableRows::all(table),
        };
        let mut peeked = Self { rows, prefix_length, key: None, row: None };
        peeked.take()?;
        Ok(peeked)
    }

    fn layout(&self) -> &Layout {
        &self.rows.table.layout
    }

    /// Gives the row in hand, and reads the next.
    fn take(&mut self) -> Result<Option<Vec<u8>>> {
        let next = self.rows.next_stored()?;
        self.key = next.as_ref().map(|row| row.key[self.prefix_length..].to_vec());
        let row = next.map(|row| row.to_object()).transpose()?;
        Ok(std::mem::replace(&mut self.row, row))
    }
}

/// The rows that one key has at the two moments.
struct RowPair {
    before: Option<Vec<u8>>,
    /// This is `before` with the columns of `after`, so that what DDL did to every row is no difference.
    comparable: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
}

struct RowMerge {
    old: PeekedRows,
    new: PeekedRows,
    /// Two different tables have none, and their rows are compared as they are.
    projection: Option<Projection>,
}

impl RowMerge {
    fn next_unequal(&mut self) -> Result<Option<RowPair>> {
        loop {
            let order = match (&self.old.key, &self.new.key) {
                (None, None) => return Ok(None),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (Some(old), Some(new)) => old.cmp(new),
            };
            let before = if order.is_le() { self.old.take()? } else { None };
            let after = if order.is_ge() { self.new.take()? } else { None };
            let comparable = match (&before, &self.projection) {
                (Some(row), Some(projection)) => Some(projection.row(row.into(), self.new.layout())?.into_owned()),
                _ => before.clone(),
            };
            let is_same = comparable.as_ref().zip(after.as_ref()).is_some_and(|(old, new)| read_alike(old, new));
            if !is_same {
                return Ok(Some(RowPair { before, comparable, after }));
            }
        }
    }

    fn next_difference(&mut self) -> Result<Option<Difference>> {
        let Some(RowPair { before, comparable, after }) = self.next_unequal()? else { return Ok(None) };
        let key = match (&before, &after) {
            (_, Some(row)) => self.new.layout().key_object(row)?,
            (Some(row), None) => self.old.layout().key_object(row)?,
            (None, None) => None,
        };
        let changed = comparable.as_ref().zip(after.as_ref()).map(|(old, new)| {
            let names = self.new.layout().table_order().map(|column| &column.name);
            let shown = |row, name: &str| Container(row).get(name).map(Value::shown);
            names.filter(|name| shown(old, name) != shown(new, name)).cloned().collect()
        });
        Ok(Some(Difference { key, before, after, changed }))
    }
}

/// Without a key, equal rows are the same row, so one that went cancels one that came.
fn net_of_equal_rows(mut merge: RowMerge, folder: PathBuf) -> Result<Differences> {
    let mut counts = Multiset::new(folder, COUNTING_BYTES);
    while let Some(RowPair { before, comparable, after }) = merge.next_unequal()? {
        if let Some(row) = after {
            counts.add(Counted { row, count: 1, note: Vec::new() }).map_err(Error::no_temporary_room)?;
        }
        if let Some(row) = comparable {
            // The note keeps the row with the columns of its own moment, where those differ.
            let note = before.filter(|before| *before != row).unwrap_or_default();
            counts.add(Counted { row, count: -1, note }).map_err(Error::no_temporary_room)?;
        }
    }
    let totals = counts.finish().map_err(Error::no_temporary_room)?;
    Ok(Box::new(totals.flat_map(|total| match total {
        Ok(total) => {
            let times = total.count.unsigned_abs() as usize;
            std::iter::repeat_n(Ok(difference_of(total)), times)
        }
        Err(error) => std::iter::repeat_n(Err(Error::no_temporary_room(error)), 1),
    })))
}

fn difference_of(Counted { row, count, note }: Counted) -> Difference {
    if count > 0 {
        return Difference { key: None, before: None, after: Some(row), changed: None };
    }
    let before = if note.is_empty() { row } else { note };
    Difference { key: None, before: Some(before), after: None, changed: None }
}
