//! What a copy selects from a table, and how it decodes the rows.

use model::error::{Error, ErrorCode, Result};
use model::jsonb::{Cells, TooLarge, Value};
use model::schema::{Column, Definition, TableName, Type, quote};
use model::value::{selection, write_selected};

use super::connection::Record;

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

    /// Appends the values of a record that starts with [`Self::selections`].
    pub(super) fn decode(&self, record: &Record, cells: &mut Cells) -> Result<()> {
        decode_columns(self.selected(), record, cells).map_err(|column| {
            self.error(format!("A value of column {} cannot be read as {}.", column.name, column.declared))
        })
    }

    pub(super) fn error(&self, detail: impl ToString) -> Error {
        let hint = "Unless the table was being altered, leave it or the column out with exclude or exclude_columns.";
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

/// Appends the values of a record that starts with these columns. The error is the column that cannot be read.
pub fn decode_columns<'a>(
    columns: impl Iterator<Item = &'a Column>,
    record: &Record,
    cells: &mut Cells,
) -> std::result::Result<(), &'a Column> {
    for (index, column) in columns.enumerate() {
        match record.bytes(index) {
            None => cells.push(Value::NULL),
            Some(bytes) => cells.push_with(|out| write_selected(&column.kind, bytes, out)).map_err(|_| column)?,
        }
    }
    Ok(())
}
