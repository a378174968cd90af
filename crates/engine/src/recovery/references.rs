//! An undo runs with foreign keys off, since it restores cascaded rows itself. Before it commits, it checks that it
//! leaves no row without its parent.

use std::sync::Arc;

use model::jsonb::{Container, Value};
use model::layout::Layout;
use model::schema::{ColumnId, ForeignKey};
use rustc_hash::FxHashSet;

use crate::history::VersionSearch;
use crate::query::Source;
use crate::render::reference_check;

/// A check is not repeated while it is among the last so many.
const REMEMBERED: usize = 10_000;

pub struct ReferenceChecks {
    /// These are today's tables that have a foreign key.
    children: Vec<Arc<Layout>>,
    recent: FxHashSet<String>,
}

impl ReferenceChecks {
    pub fn new(source: &Source) -> Self {
        let current = source.history.versions(VersionSearch::All).filter(|version| version.is_current());
        let layouts = current.map(|version| source.history.layout(version.id));
        let children = layouts.filter(|layout| !layout.version.definition.foreign_keys.is_empty()).collect();
        Self { children, recent: FxHashSet::default() }
    }

    pub fn are_needed(&self) -> bool {
        !self.children.is_empty()
    }

    /// The checks for a row of `table` that the script has made from `old` into `new`. As a parent it is checked for the
    /// values that it lost, and as a child for those that it got.
    pub fn checks(&mut self, table: &Layout, old: Option<&[u8]>, new: Option<&[u8]>) -> Vec<String> {
        let mut checks = Vec::new();
        for child in &self.children {
            for key in &child.version.definition.foreign_keys {
                if let Some(columns) = referenced_columns(table, key)
                    && let Some(lost) = only_in(table, &columns, old, new)
                {
                    checks.extend(reference_check(&child.version, key, &lost));
                }
                if child.version.table == table.version.table
                    && let Some(got) = only_in(table, &key.columns, new, old)
                {
                    checks.extend(reference_check(&child.version, key, &got));
                }
            }
        }
        if self.recent.len() > REMEMBERED {
            self.recent.clear();
        }
        checks.retain(|check| self.recent.insert(check.clone()));
        checks
    }
}

/// The columns of the table that the foreign key refers to, if the table is its parent.
fn referenced_columns(table: &Layout, key: &ForeignKey) -> Option<Vec<ColumnId>> {
    if key.parent != table.version.name {
        return None;
    }
    key.parent_columns.iter().map(|name| Some(table.version.definition.column_named(name)?.id)).collect()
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
