//! What a copy selects from a table, and how it decodes the rows.

use model::error::{Error, ErrorCode, Result};
use model::jsonb::{Cells, TooLarge, Value};
use model::schema::{Column, Definition, TableName, Type, quote};
use model::value::{Unreadable, selection, write_selected, write_selected_document};

use super::connection::Record;
use super::json_probes::{ColumnProbes, JsonProbes};

/// This function takes each row of a copy. It may block for long.
pub type RowSink<'a> = &'a mut dyn FnMut(&Cells) -> std::result::Result<(), TooLarge>;

/// A plan names the table and the columns to copy.
#[derive(Clone, Debug)]
pub struct CopyPlan {
    pub name: TableName,
    pub definition: Definition,
    /// These are indexes into `definition.columns`.
    pub columns: Vec<usize>,
}

impl CopyPlan {
    /// A virtual column is logged as the writing session computed it. Most sessions keep the server's time zone, so a
    /// table on whose rows that may bear is copied in that zone.
    pub(super) fn needs_local_time(&self) -> bool {
        self.definition.may_depend_on_time_zone()
    }

    /// Returns the items of the select list, one for each column.
    pub(super) fn selections(&self) -> Vec<String> {
        let in_local_time = self.needs_local_time();
        let select = |column: &Column| match column.kind {
            Type::Timestamp { digits } if in_local_time => {
                let name = quote(&column.name);
                let utc = format!("TIMESTAMP'1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP({name}) SECOND");
                // NULL and the zero value read alike in every zone.
                format!(
                    "IF(UNIX_TIMESTAMP({name}) > 0, CAST(CAST({utc} AS DATETIME({digits})) AS BINARY), CAST({name} AS BINARY))"
                )
            }
            _ => selection(column),
        };
        self.selected().map(select).collect()
    }

    /// Returns a set of probes, with no path yet, for each `JSON` column.
    pub(super) fn json_probes(&self) -> JsonProbes {
        let columns = self.selected().filter(|column| column.kind == Type::Json);
        JsonProbes {
            table: self.name.clone(),
            columns: columns.map(|column| ColumnProbes::new(&column.name)).collect(),
        }
    }

    /// Returns the plan that reads only the `JSON` columns.
    pub(super) fn json_columns_only(&self) -> Self {
        let is_json =
            |index: &usize| self.definition.columns.get(*index).is_some_and(|column| column.kind == Type::Json);
        Self { columns: self.columns.iter().copied().filter(is_json).collect(), ..self.clone() }
    }

    /// Appends the values of a record that starts with [`Self::selections`], and ends with the probes.
    pub(super) fn decode(&self, record: &Record, probes: &mut JsonProbes, cells: &mut Cells) -> Result<()> {
        let first_answers = record.values().count().saturating_sub(probes.columns.len());
        let mut probes = probes.columns.iter_mut().zip(first_answers..);
        for (index, column) in self.selected().enumerate() {
            let probes = if column.kind == Type::Json { probes.next() } else { None };
            let written = match (record.bytes(index), probes) {
                (Some(text), Some((probes, place))) => {
                    let answers = record.bytes(place).unwrap_or_default();
                    cells
                        .push_with(|out| write_selected_document(text, |document| probes.types(document, answers), out))
                }
                (selected, _) => push_selected(column, selected, cells),
            };
            written.map_err(|cause| {
                self.error(format!("Column {} cannot be read as {}: {cause}.", column.name, column.declared))
            })?;
        }
        Ok(())
    }

    pub(super) fn error(&self, detail: impl ToString) -> Error {
        let hint = "If the table was being altered, the copy is tried again. Otherwise leave the table out with the \
            option exclude, or the column with exclude_columns.";
        Error::new(ErrorCode::Query, format!("cannot copy {}", self.name), detail.to_string(), hint)
    }

    /// Names the table in an error that is about it alone.
    pub(super) fn name_in(&self, error: Error) -> Error {
        match error.code {
            ErrorCode::Query => Error { message: format!("cannot copy {}", self.name), ..error },
            _ => error,
        }
    }

    fn selected(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter_map(|index| self.definition.columns.get(*index))
    }
}

/// Appends the values of a record that starts with these columns. Returns `None` if one cannot be read.
pub fn decode_columns<'a>(columns: impl Iterator<Item = &'a Column>, record: &Record, cells: &mut Cells) -> Option<()> {
    for (index, column) in columns.enumerate() {
        push_selected(column, record.bytes(index), cells).ok()?;
    }
    Some(())
}

fn push_selected(column: &Column, selected: Option<&[u8]>, cells: &mut Cells) -> std::result::Result<(), Unreadable> {
    match selected {
        Some(bytes) => cells.push_with(|out| write_selected(&column.kind, bytes, out))?,
        None => cells.push(Value::NULL),
    }
    Ok(())
}
