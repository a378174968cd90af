//! What the planner needs of the place that a sink writes to.

use model::change::Seq;
use model::error::Result;
use model::jsonb::Value;
use model::layout::Layout;
use model::schema::{Column, TableName};
use model::version::TableId;

use super::errors::stopped;
use super::net::Writes;
use super::shape::{ShapeChange, TargetColumn, TargetShape};
use super::target_table::TargetTable;

/// This is a new column of the source, and the value that the existing rows get in it.
#[derive(Clone, Copy)]
pub struct ColumnFill<'a> {
    pub column: &'a Column,
    pub value: Value<'a>,
}

/// This is what a target has stored about its sink.
pub struct RecalledState {
    /// It is `None` until the first commit.
    pub watermark: Option<Seq>,
    pub tables: Vec<TargetTable>,
}

/// A target keeps the rows, a note on each table, and the watermark, and writes all three in one transaction. DDL may
/// commit that transaction, and must then be safe to repeat after a crash.
pub trait SinkTarget {
    /// Reads the watermark and the notes. It is called once, before anything else.
    fn recall(&mut self) -> Result<RecalledState>;
    /// Adds or replaces the note on a table.
    fn remember(&mut self, table: &TargetTable) -> Result<()>;
    /// Removes the note on a table, and leaves the table itself alone.
    fn forget(&mut self, table: TableId) -> Result<()>;
    /// May commit a part of a long load.
    fn checkpoint(&mut self) -> Result<()>;
    /// Ends a round, with this watermark.
    fn commit(&mut self, seq: Seq) -> Result<()>;
    /// Fails if the target is no longer there.
    fn ping(&mut self) -> Result<()>;

    /// Returns the shape that a version of a source's table is to have in this target, which may adjust the name.
    fn shape(&self, layout: &Layout, name: TableName) -> TargetShape;
    fn exists(&mut self, table: &TargetTable) -> Result<bool>;
    /// Returns the shapes in which other tables, of any sink, are written to the same table.
    fn partners(&mut self, table: &TargetTable) -> Result<Vec<TargetShape>>;
    /// Creates the table and sets `made`, or adopts the table that is there, where that is allowed.
    fn create(&mut self, table: &mut TargetTable) -> Result<()>;
    /// Returns false, and does nothing, if the table cannot be moved to that name.
    fn rename(&mut self, table: &TargetTable, to: &TableName) -> Result<bool>;
    /// Takes one step from `shape`.
    fn alter(&mut self, shape: &TargetShape, step: &ShapeChange, fill: Option<ColumnFill<'_>>) -> Result<()>;
    fn drop_table(&mut self, shape: &TargetShape) -> Result<()>;

    /// Deletes all rows.
    fn clear(&mut self, shape: &TargetShape) -> Result<()>;
    /// Writes rows that have the columns of `layout`.
    fn write(&mut self, shape: &TargetShape, layout: &Layout, writes: &Writes) -> Result<()>;
}

/// This is a column of the target, with the slot in which a row has its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SlottedColumn<'a> {
    pub slot: usize,
    pub field: &'a TargetColumn,
}

/// Returns those of the fields that rows of the layout have values for.
pub fn slots<'a>(fields: impl Iterator<Item = &'a TargetColumn>, layout: &Layout) -> Vec<SlottedColumn<'a>> {
    fields.filter_map(|field| Some(SlottedColumn { slot: layout.slot(field.id)?, field })).collect()
}

/// Returns the fields by which a row is found: those of the key, or all if there is no key.
pub fn search_slots<'a>(shape: &'a TargetShape, layout: &Layout) -> Result<Vec<SlottedColumn<'a>>> {
    let found =
        if shape.key.is_empty() { slots(shape.fields.iter(), layout) } else { slots(shape.key_fields(), layout) };
    if found.len() < shape.key.len().max(1) {
        let message = format!("cannot find the rows of {}", shape.name);
        let detail = "The columns by which the target knows its rows were dropped, and ALTER is skipped.";
        return Err(stopped(message, detail, "Drop the sink, and add it again."));
    }
    Ok(found)
}
