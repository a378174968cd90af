//! Pieces of SQL text that several queries need.

use model::schema::TableName;

/// Writes a string literal for our sessions, whose `sql_mode` has backslash escapes.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// Writes the condition that picks one table's rows in most views of `information_schema`.
pub fn is_table(name: &TableName) -> String {
    format!("table_schema = {} AND table_name = {}", literal(&name.database), literal(&name.table))
}
