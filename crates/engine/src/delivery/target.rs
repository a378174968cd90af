//! What the planner needs of the place that a sink writes to.

use model::change::Seq;
use model::error::{Error, Result};
use model::jsonb::Value;
use model::layout::Layout;
use model::schema::{Column, TableName};
use model::version::TableId;

use super::errors::stopped;
use super::indexes::TargetIndex;
use super::net::Writes;
use super::row_versions::{VersionBound, VersionWrites};
use super::shape::{ShapeChange, TargetColumn, TargetShape};
use super::target_table::TargetTable;
use crate::upkeep::erasure::ErasureSearch;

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

/// This is what came of [`SinkTarget::create`].
pub enum TableCreation {
    /// The table has the columns that were asked for, and none of this source table's rows.
    Ready,
    /// A sink of the same source made the table, and has been dropped. This was its note, which is now removed.
    Inherited(TargetTable),
    /// The name is not to be had. Nothing was changed.
    Refused(Error),
}

/// A target keeps the rows, a note on each table, and the watermark, and writes all three in one transaction. DDL may
/// commit that transaction, and must then be safe to repeat after a crash.
///
/// After an error, the planner calls [`Self::roll_back`] before anything else. The code `Unreachable` says that the whole
/// target is at fault, and `TimedOut` that others are using the table.
pub trait SinkTarget {
    /// Reads the watermark and the notes. It is called first, and again after each rollback.
    fn recall(&mut self) -> Result<RecalledState>;
    /// Adds or replaces the note on a table.
    fn remember(&mut self, table: &TargetTable) -> Result<()>;
    /// Removes the note on a table, and leaves the table itself alone.
    fn forget(&mut self, table: TableId) -> Result<()>;
    /// May commit a part of a long load.
    fn checkpoint(&mut self) -> Result<()>;
    /// Ends a round, with this watermark.
    fn commit(&mut self, seq: Seq) -> Result<()>;
    /// Takes back all that is not committed.
    fn roll_back(&mut self) -> Result<()>;
    /// Fails if the target is no longer there.
    fn ping(&mut self) -> Result<()>;
    /// Returns how many tables one transaction may work on. A target that commits within a round must set no limit:
    /// the limit could end a repeated round before the moment that some tables have already.
    fn most_tables(&self) -> usize {
        usize::MAX
    }
    /// Says whether the next statements are about a table that has failed before, so that it is worth some cost to get
    /// its rows through, or to find the row that is refused.
    fn take_care(&mut self, _is_careful: bool) {}

    /// Returns the shape that a version of a source's table is to have in this target, which may adjust the name.
    fn shape(&self, layout: &Layout, name: TableName) -> TargetShape;
    fn exists(&mut self, table: &TargetTable) -> Result<bool>;
    /// Returns the shapes in which other tables, of any sink, are written to the same table.
    fn partners(&mut self, table: &TargetTable) -> Result<Vec<TargetShape>>;
    /// Whether users have built on the table, with things that would be lost along with it, such as an index.
    fn is_in_use(&mut self, table: &TargetTable) -> Result<bool>;
    /// Creates the table and sets `made`, or takes the table that is there, where that is allowed.
    fn create(&mut self, table: &mut TargetTable) -> Result<TableCreation>;
    /// Returns false, and does nothing, if the table cannot be moved to that name.
    fn rename(&mut self, table: &TargetTable, to: &TableName) -> Result<bool>;
    /// Takes one step from the table's shape.
    fn alter(&mut self, table: &TargetTable, step: &ShapeChange, fill: Option<ColumnFill<'_>>) -> Result<()>;
    /// Drops the indexes that the sink has made, other than these and any by which it finds the table's rows. It returns
    /// whether there were any.
    fn drop_indexes(&mut self, table: &TargetTable, layout: &Layout, wanted: &[TargetIndex]) -> Result<bool>;
    /// Adds those of the same indexes that the table lacks, and returns whether there were any.
    fn add_indexes(&mut self, table: &TargetTable, layout: &Layout, wanted: &[TargetIndex]) -> Result<bool>;
    fn drop_table(&mut self, shape: &TargetShape) -> Result<()>;

    /// Deletes all rows, or those of the shape's tenant.
    fn clear(&mut self, shape: &TargetShape) -> Result<()>;
    /// Writes rows that have the columns of `layout`.
    fn write(&mut self, shape: &TargetShape, layout: &Layout, writes: &Writes) -> Result<()>;
    /// Returns the target as one in history mode, if it is one. Its rows are then written only through that.
    fn as_history(&mut self) -> Option<&mut dyn HistoryTarget> {
        None
    }
}

/// This is a target whose tables hold the versions of rows. It never drops a column, and never narrows a type.
pub trait HistoryTarget {
    /// Ends all versions that stand, or those of the shape's tenant.
    fn end_versions(&mut self, shape: &TargetShape, to: VersionBound) -> Result<()>;
    fn write_versions(&mut self, shape: &TargetShape, layout: &Layout, writes: &VersionWrites) -> Result<()>;
    fn erase(&mut self, erasure: &TargetErasure<'_>) -> Result<()>;
}

/// This has columns set to NULL, in each version of some rows that began no later than `last`.
pub struct TargetErasure<'a> {
    pub shape: TargetShape,
    pub layout: &'a Layout,
    pub search: &'a ErasureSearch,
    pub columns: ErasedColumns,
    pub last: Seq,
}

/// The names need not be those of columns that the table has.
pub enum ErasedColumns {
    AllBut(Vec<String>),
    Only(Vec<String>),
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
