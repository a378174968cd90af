//! A script runs with foreign keys off, since it restores cascaded rows itself. So it checks them itself too.

use std::sync::Arc;

use model::jsonb::{Container, Value};
use model::layout::Layout;
use model::schema::{Column, ForeignKey, TableName};
use model::value::text_literal;
use rustc_hash::FxHashSet;

use super::row::{RowValues, label};
use super::row_set::{MOST_ROWS, RowSet};
use super::session::{Fault, ScriptWriter};

/// A value is not checked again while it is among the last so many.
const REMEMBERED: usize = 10_000;
const LOCK: &str = "LOCK IN SHARE MODE";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReferenceSide {
    /// The table's rows need a parent for the values that they get.
    Child,
    /// The table's rows must have no children with the values that they lose.
    Parent,
}

/// This is a foreign key, as one of its two tables sees it.
#[derive(Clone)]
pub struct Reference {
    pub(super) side: ReferenceSide,
    /// These are the key's columns in the table that sees it.
    pub(super) slots: Vec<usize>,
    /// The script takes rows from the parent, and a row that it steps through may refer to one of those.
    pub parent_loses_rows: bool,
    child: TableName,
    child_columns: Vec<Column>,
    parent: TableName,
    parent_columns: Vec<Column>,
}

impl Reference {
    /// Returns `None` if the history lacks one of the columns.
    pub fn to_parent(child: &Layout, key: &ForeignKey) -> Option<Self> {
        Self::new(ReferenceSide::Child, child.slots(&key.columns)?, child, key)
    }

    pub fn to_children(parent: &Layout, child: &Layout, key: &ForeignKey) -> Option<Self> {
        let slot = |name: &String| parent.slot(parent.version.definition.column_named(name)?.id);
        Self::new(ReferenceSide::Parent, key.parent_columns.iter().map(slot).collect::<Option<_>>()?, child, key)
    }

    fn new(side: ReferenceSide, slots: Vec<usize>, child: &Layout, key: &ForeignKey) -> Option<Self> {
        let definition = &child.version.definition;
        let child_columns: Vec<_> =
            key.columns.iter().map(|id| definition.column(*id).cloned()).collect::<Option<_>>()?;
        let in_parent = |(column, name): (&Column, &String)| Column { name: name.clone(), ..column.clone() };
        let parent_columns = child_columns.iter().zip(&key.parent_columns).map(in_parent).collect();
        Some(Self {
            side,
            slots,
            parent_loses_rows: false,
            child: child.version.name.clone(),
            child_columns,
            parent: key.parent.clone(),
            parent_columns,
        })
    }

    /// Returns the name of the key's other table.
    pub fn other_table(&self) -> &TableName {
        if self.leads_to_parent() { &self.parent } else { &self.child }
    }

    fn leads_to_parent(&self) -> bool {
        self.side == ReferenceSide::Child
    }

    /// Returns the bits of the rows that have values, and a query for the bits of those whose values a parent has.
    pub(super) fn parents<'a>(
        &self,
        rows: impl Iterator<Item = Option<Vec<Value<'a>>>>,
        filter: &str,
    ) -> Option<(u64, String)> {
        let set = RowSet::new(&Vec::from_iter(&self.parent_columns), rows).filter(|set| set.bits() != 0)?;
        Some((set.bits(), set.found(&self.parent, filter, LOCK)))
    }

    /// Returns a query for the bits of the rows whose values a child has.
    pub(super) fn children<'a>(
        &self,
        rows: impl Iterator<Item = Option<Vec<Value<'a>>>>,
        filter: &str,
    ) -> Option<String> {
        let set = RowSet::new(&Vec::from_iter(&self.child_columns), rows).filter(|set| set.bits() != 0)?;
        Some(set.found(&self.child, filter, LOCK))
    }
}

/// This checks, once all rows are written, that the steps of one table left no orphan through one foreign key.
pub struct ReferenceCheck {
    layout: Arc<Layout>,
    reference: Reference,
    /// The values of these rows have not been checked yet.
    rows: Vec<Vec<u8>>,
    recent: FxHashSet<Vec<Vec<u8>>>,
}

impl ReferenceCheck {
    pub fn new(layout: Arc<Layout>, reference: Reference) -> Self {
        Self { layout, reference, rows: Vec::new(), recent: FxHashSet::default() }
    }

    /// Is shown each step of the table.
    pub fn add(&mut self, from: Option<&[u8]>, to: Option<&[u8]>, writer: &mut ScriptWriter) {
        let (concerned, other) = if self.reference.leads_to_parent() { (to, from) } else { (from, to) };
        let values = |row| RowValues::new(&self.layout, row).comparable(&self.reference.slots);
        let Some((row, own)) = concerned.and_then(|row| Some((row, values(row)?))) else { return };
        if other.and_then(values).as_ref() == Some(&own) {
            return;
        }
        if self.recent.len() > REMEMBERED {
            self.recent.clear();
        }
        if self.recent.insert(own.iter().map(|value| value.bytes.to_vec()).collect()) {
            self.rows.push(row.to_vec());
        }
        if self.rows.len() == MOST_ROWS {
            self.flush(writer);
        }
    }

    /// Appends the check of the values that are waiting.
    pub fn flush(&mut self, writer: &mut ScriptWriter) {
        let reference = &self.reference;
        let rows = std::mem::take(&mut self.rows);
        let values = |row| Vec::from_iter(reference.slots.iter().map(|&slot| Container(row).value(slot)));
        let each = || rows.iter().map(|row| Some(values(row)));
        let Some((sought, parents)) = reference.parents(each(), &writer.guard()) else { return };
        writer.comment(&[format!("Check that these rows of {} have their {}.", reference.child, reference.parent)]);
        writer.step(&[format!("@mysql_cdc_parentless = {sought} & ~{parents}")], &[]);

        let Some(children) = reference.children(each(), "@mysql_cdc_parentless") else { return };
        writer.step(&[format!("@mysql_cdc_orphaned = @mysql_cdc_parentless & {children}")], &[]);
        let labels = rows.iter().map(|row| text_literal(&label(reference.child_columns.iter().zip(values(row)))));
        let start = format!("{}: a row would be left without its parent in {}: ", reference.child, reference.parent);
        let list = Vec::from_iter(labels).join(", ");
        let message = format!("CONCAT({}, MAKE_SET(@mysql_cdc_orphaned, {list}))", text_literal(&start));
        writer.step(&[], &[Fault { condition: "@mysql_cdc_orphaned".into(), message }]);
    }
}
