//! The net changes of a table between two moments: its rows at both, merged by key.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use model::change::Op;
use model::error::{Error, Result};
use model::jsonb::Container;
use model::layout::Layout;
use model::multiset::{Counted, Multiset};
use model::projection::Projection;

use super::feed::Feed;
use super::names::Selection;
use super::rows::{TableRows, exactly};
use super::table::TableAt;
use crate::ffi::process::temporary_folder;
use crate::ffi::scan::Direction;
use crate::read::story::KeyCursor;
use crate::storage::keys::KeyRange;

/// With more changes than this in between, both whole tables are read.
const FEW_CHANGES: usize = 100_000;

/// The memory for counting the rows of a table without a key. Beyond it they go to temporary files.
const COUNTING_BYTES: usize = 16 << 20;

/// How a row of the earlier moment is read with the columns of the later one.
pub type Pairing = fn(&Layout, &Layout) -> Projection;

/// Each row has the columns of its own moment.
#[derive(Clone)]
pub struct Difference {
    pub key: Option<Vec<u8>>,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
    pub changed: Option<Vec<String>>,
}

struct Side {
    rows: TableRows,
    layout: Arc<Layout>,
    /// The next row, with its key less the key space.
    next: Option<(Vec<u8>, Vec<u8>)>,
}

impl Side {
    fn new(table: TableAt, keys: Option<Vec<KeyRange>>) -> Result<Self> {
        let layout = table.layout.clone();
        let mut side = Self { rows: TableRows::all(table), layout, next: None };
        keys.into_iter().for_each(|keys| side.rows.restart(keys));
        side.advance().map(|_| side)
    }

    fn advance(&mut self) -> Result<Option<Vec<u8>>> {
        let prefix = self.layout.version.keyspace.prefix().len();
        let next = self.rows.next_stored()?.map(|row| {
            Ok((row.key[prefix..].to_vec(), row.projection.row(row.image.into(), &self.layout)?.into_owned()))
        });
        let next: Result<_> = next.transpose();
        Ok(std::mem::replace(&mut self.next, next?).map(|(_, row)| row))
    }
}

/// Within one span, only a key with a change in between can differ.
fn changed_keys(old: &TableAt, new: &TableAt) -> Result<Option<Vec<KeyRange>>> {
    if old.layout.version.keyspace != new.layout.version.keyspace || !old.rule.shares_span(&new.rule) {
        return Ok(None);
    }
    let range = (old.rule.moment.min(new.rule.moment), old.rule.moment.max(new.rule.moment));
    let (mut keys, mut trail) = (BTreeSet::new(), KeyCursor::open(old.source.id));
    for (count, entry) in Feed::new(old.source.id, range, Direction::Forward, Selection::default()).enumerate() {
        let entry = entry?;
        if count > FEW_CHANGES {
            return Ok(None);
        }
        if entry.layout.version.table == old.layout.version.table && !entry.change.key.is_empty() {
            keys.extend(
                (entry.change.op == Op::Rekey).then(|| trail.twin(&entry.change)).flatten().map(|twin| twin.key),
            );
            keys.insert(entry.change.key);
        }
    }
    Ok(Some(keys.into_iter().map(exactly).collect()))
}

pub fn diff(old: TableAt, new: TableAt, pairing: Pairing) -> Result<Box<dyn Iterator<Item = Result<Difference>>>> {
    let (from, to) = (old.layout.clone(), new.layout.clone());
    // A column that was dropped and added again may differ in every row.
    let replaces_column = to.columns().any(|column| from.slot_for(column, &to) != from.slot(column.id));
    let keys = if replaces_column { None } else { changed_keys(&old, &new)? };
    let same_table = from.version.table == to.version.table;
    let key_names =
        |layout: &Layout| Vec::from_iter(layout.key.iter().map(|&slot| layout.column(slot).name.to_lowercase()));
    let keyed = to.has_key()
        && if same_table {
            from.version.definition.key == to.version.definition.key
        } else {
            key_names(&from) == key_names(&to)
        };
    // What DDL did to every row is no change of a row.
    let projection = same_table.then(|| pairing(&from, &to));
    let target = to.clone();
    let comparable = move |row: &[u8]| -> Result<Vec<u8>> {
        Ok(projection.as_ref().map_or(Ok(row.into()), |projection| projection.row(row.into(), &target))?.into_owned())
    };
    let (mut old, mut new) = (Side::new(old, keys.clone())?, Side::new(new, keys)?);
    let mut next = move || -> Result<Option<(Difference, Option<Vec<u8>>)>> {
        loop {
            let order = match (&old.next, &new.next) {
                (None, None) => return Ok(None),
                (Some((old, _)), Some((new, _))) => old.cmp(new),
                (old, _) => {
                    if old.is_some() {
                        Ordering::Less
                    } else {
                        Ordering::Greater
                    }
                }
            };
            let before = if order.is_le() { old.advance()? } else { None };
            let after = if order.is_ge() { new.advance()? } else { None };
            let was = before.as_deref().map(&comparable).transpose()?;
            if was != after {
                let changed = was.as_ref().zip(after.as_ref()).map(|(was, is)| {
                    let differs = |name: &&String| Container(was).get(name) != Container(is).get(name);
                    to.table_order().map(|column| &column.name).filter(differs).cloned().collect()
                });
                let key = after
                    .as_ref()
                    .map(|row| to.key_object(row))
                    .or(before.as_ref().map(|row| from.key_object(row)))
                    .transpose()?
                    .flatten();
                return Ok(Some((Difference { key, before, after, changed }, was)));
            }
        }
    };
    let differences = std::iter::from_fn(move || next().transpose());
    if keyed { Ok(Box::new(differences.map(|found| Ok(found?.0)))) } else { net(differences) }
}

/// Without a key, equal rows are the same row, so one that went cancels one that came.
fn net(
    differences: impl Iterator<Item = Result<(Difference, Option<Vec<u8>>)>>,
) -> Result<Box<dyn Iterator<Item = Result<Difference>>>> {
    let mut counts = Multiset::new(temporary_folder(), COUNTING_BYTES);
    for difference in differences {
        let (Difference { before, after, .. }, was) = difference?;
        if let Some(row) = after {
            counts.add(Counted { row, count: 1, note: Vec::new() }).map_err(Error::no_temporary_room)?;
        }
        if let Some(row) = was {
            let note = before.filter(|before| *before != row).unwrap_or_default();
            counts.add(Counted { row, count: -1, note }).map_err(Error::no_temporary_room)?;
        }
    }
    let repeated = |counted: std::io::Result<Counted>| {
        let times = counted.as_ref().map_or(1, |counted| counted.count.unsigned_abs() as usize);
        let difference = counted.map_err(Error::no_temporary_room).map(|Counted { row, count, note }| {
            let before = if note.is_empty() { &row } else { &note };
            Difference {
                key: None,
                before: (count < 0).then(|| before.clone()),
                after: (count > 0).then_some(row),
                changed: None,
            }
        });
        std::iter::repeat_n(difference, times)
    };
    Ok(Box::new(counts.finish().map_err(Error::no_temporary_room)?.flat_map(repeated)))
}
