//! An undo runs with foreign keys off, since it restores cascaded rows itself. Before it commits, it checks that it
//! leaves no row without its parent.

use std::sync::Arc;

use engine::render::reference_check;
use model::change::Seq;
use model::jsonb::{Container, Value};
use model::layout::Layout;
use model::schema::{ColumnId, ForeignKey};
use rustc_hash::FxHashSet;

use crate::storage::SourceId;

/// A check is not repeated while it is among the last so many.
const REMEMBERED: usize = 10_000;

pub struct References {
    /// Today's foreign keys, with their tables.
    keys: Vec<(Arc<Layout>, ForeignKey)>,
    recent: FxHashSet<String>,
}

impl References {
    pub fn new(source: SourceId) -> Self {
        let tables = Vec::from_iter(source.all_versions().filter(|held| held.until == Seq::MAX));
        let keys = tables.iter().map(|held| source.layout(held.id)).flat_map(|table| {
            table.version.definition.foreign_keys.clone().into_iter().map(move |key| (table.clone(), key))
        });
        Self { keys: keys.collect(), recent: FxHashSet::default() }
    }

    pub fn exist(&self) -> bool {
        !self.keys.is_empty()
    }

    /// For a row of `table` that the script has made from `old` into `new`: as a parent the values that it lost, and as
    /// a child those that it got.
    pub fn checks(&mut self, table: &Layout, old: Option<&[u8]>, new: Option<&[u8]>) -> Vec<String> {
        let mut checks = Vec::new();
        for (child, key) in &self.keys {
            let as_parent = (key.parent == table.version.name).then(|| {
                key.parent_columns
                    .iter()
                    .map(|name| Some(table.version.definition.column_named(name)?.id))
                    .collect::<Option<Vec<_>>>()
            });
            let lost = as_parent.flatten().and_then(|columns| only_in(table, &columns, old, new));
            let got =
                (child.version.table == table.version.table).then(|| only_in(table, &key.columns, new, old)).flatten();
            checks.extend(
                [lost, got].into_iter().flatten().filter_map(|values| reference_check(&child.version, key, &values)),
            );
        }
        if self.recent.len() > REMEMBERED {
            self.recent.clear();
        }
        checks.retain(|check| self.recent.insert(check.clone()));
        checks
    }
}

/// The values of the columns in `row`, unless `other` has the same.
fn only_in<'a>(
    table: &Layout,
    columns: &[ColumnId],
    row: Option<&'a [u8]>,
    other: Option<&'a [u8]>,
) -> Option<Vec<Value<'a>>> {
    let slots = table.slots(columns)?;
    let values = |row| Vec::from_iter(slots.iter().map(|&slot| Container(row).value(slot)));
    row.map(values).filter(|found| other.map(values).as_ref() != Some(found))
}
