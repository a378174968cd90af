//! What a sink needs of the place that it writes to.

use engine::delivery::held::TargetTable;
use engine::delivery::net::Writes;
use engine::delivery::shape::{ShapeChange, TargetColumn, TargetShape};
use model::change::Seq;
use model::error::{Error, ErrorCode};
use model::jsonb::{Container, Value};
use model::layout::Layout;
use model::schema::{Column, TableName};
use model::version::TableId;

use super::Result;

/// The value that the rows of a table get in a new column.
pub type Fill<'a> = Option<(&'a Column, Value<'a>)>;

/// Rows and notes go into one transaction. DDL may commit it, and is safe to repeat after a crash.
pub trait SinkTarget {
    /// The watermark, if there is one, and what was remembered.
    fn recall(&mut self) -> Result<(Option<Seq>, Vec<TargetTable>)>;
    fn remember(&mut self, held: &TargetTable) -> Result<()>;
    fn forget(&mut self, table: TableId) -> Result<()>;
    /// May commit a part of a long load.
    fn checkpoint(&mut self) -> Result<()>;
    fn commit(&mut self, seq: Seq) -> Result<()>;
    fn ping(&mut self) -> Result<()>;

    fn shape(&self, layout: &Layout, name: TableName) -> TargetShape;
    fn exists(&mut self, held: &TargetTable) -> Result<bool>;
    /// The shapes in which other tables, of any sink, are written to the same table.
    fn partners(&mut self, held: &TargetTable) -> Result<Vec<TargetShape>>;
    /// Or takes the table that is there, where that is allowed. Sets `made`.
    fn create(&mut self, held: &mut TargetTable) -> Result<()>;
    /// Returns false, and does nothing, if the table cannot take that name along.
    fn rename(&mut self, held: &TargetTable, to: &TableName) -> Result<bool>;
    fn alter(&mut self, shape: &TargetShape, step: &ShapeChange, fill: Fill<'_>) -> Result<()>;
    fn drop_table(&mut self, shape: &TargetShape) -> Result<()>;

    fn clear(&mut self, shape: &TargetShape) -> Result<()>;
    /// The rows are of `layout`.
    fn write(&mut self, shape: &TargetShape, layout: &Layout, writes: &Writes) -> Result<()>;
}

/// The fields that rows of the layout have values for, with their slots.
pub fn slots<'a>(fields: impl Iterator<Item = &'a TargetColumn>, layout: &Layout) -> Vec<(usize, &'a TargetColumn)> {
    fields.filter_map(|field| Some((layout.slot(field.id)?, field))).collect()
}

/// Those by which a row is found: the key's, or without one, all.
pub fn search_slots<'a>(shape: &'a TargetShape, layout: &Layout) -> Result<Vec<(usize, &'a TargetColumn)>> {
    let found =
        if shape.key.is_empty() { slots(shape.fields.iter(), layout) } else { slots(shape.key_fields(), layout) };
    if found.len() < shape.key.len().max(1) {
        let detail = "The columns by which the target knows its rows were dropped, and ALTER is skipped.";
        return Err(stopped(
            format!("cannot find the rows of {}", shape.name),
            detail,
            "Drop the sink, and add it again.",
        ));
    }
    Ok(found)
}

/// An error that trying again will not mend.
pub fn stopped(message: impl Into<String>, detail: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(ErrorCode::BadArgument, message, detail, hint)
}

/// Writes the rows in as few tries as the target takes. An error of class `Query` must leave nothing written, and
/// ends as one that names the first row which is rejected on its own.
pub fn write_or_blame<Row: AsRef<[u8]>>(
    layout: &Layout,
    rows: &[Row],
    attempt: &mut dyn FnMut(&[Row]) -> Result<()>,
) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    match (attempt(rows), rows) {
        (Err(error), [row]) if error.code == ErrorCode::Query => Err(rejected(layout, row.as_ref(), error)),
        (Err(error), _) if error.code == ErrorCode::Query => {
            rows.chunks(rows.len().div_ceil(2)).try_for_each(|half| write_or_blame(layout, half, attempt))
        }
        (outcome, _) => outcome,
    }
}

/// Only the detail holds values.
pub fn rejected(layout: &Layout, row: &[u8], cause: Error) -> Error {
    let shown = |object: &[u8]| Container(object).document().to_json().chars().take(300).collect::<String>();
    let which = match layout.key_object(row) {
        Ok(Some(key)) => format!("Its key is {}", shown(&key)),
        _ => format!("It is {}", shown(row)),
    };
    let message = format!("the target rejects a row of {}", layout.version.name);
    stopped(message, format!("{which}. {}", cause.detail), "Mend the table in the target; the row is not lost.")
}

/// Of a table without a key, where a row that stays would never be found again.
pub fn missing_row() -> Error {
    Error::new(ErrorCode::Query, "a row is missing", "It is to be deleted, and the target does not have it.", "")
}
