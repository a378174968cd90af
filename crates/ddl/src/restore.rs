//! Answers what an undo must know of a column that it defines again.

use model::schema::{Column, Definition, Encoding, TableName, Type};
use model::server::{Flavor, Server};

use crate::apply::{RowEffect, alter, widens};
use crate::context::catalog_context;
use crate::parse::parse;
use crate::statement::Statement;

/// Servers agree on these answers wherever there is one, so any of them can stand for all.
const ANY_SERVER: Server = Server { flavor: Flavor::MySql, version: 80_400 };

/// Whether a column that is defined as `new` holds every value of one that is defined as `old`.
pub fn keeps_every_value(old: &Column, new: &Column) -> bool {
    let is_same_type = old.kind == new.kind && old.declared == new.declared;
    (is_same_type || widens(old, new, false, true)) && (new.nullable || !old.nullable)
}

/// Returns the JSON text of the value that a table's rows get when this column is added, where `None` is NULL. The error
/// says why only MySQL can tell.
pub fn fill_of_new_column(column_sql: &str, encoding: Option<&Encoding>) -> Result<Option<String>, &'static str> {
    const NOT_UNDERSTOOD: &str = "the column's definition is not understood";
    let statement = format!("ALTER TABLE t ADD COLUMN {column_sql}");
    let Statement::AlterTable { alteration, .. } =
        parse(statement.as_bytes(), &catalog_context(ANY_SERVER, "d", false))
    else {
        return Err(NOT_UNDERSTOOD);
    };
    let empty = Definition { encoding: encoding.cloned(), ..Definition::default() };
    let mut altered = alter(&empty, &TableName::new("d", "t"), &alteration, None).ok_or(NOT_UNDERSTOOD)?;
    match (altered.effect, altered.definition.columns.pop()) {
        (RowEffect::Rewritten(cause), _) => Err(cause),
        (_, Some(Column { kind: Type::Timestamp { .. }, nullable: false, .. })) => Err("a setting decides its default"),
        (_, Some(column)) => Ok(column.fill),
        (_, None) => Err(NOT_UNDERSTOOD),
    }
}
