//! Scripts that create tables in MySQL: `create_table_sql` and `dump_sql`.

use engine::query::{FixedMoment, Selection, names};
use engine::recovery::dump::{DumpStatements, create_table_script};
use model::error::Result;

use crate::ffi::call::{Reply, export};
use crate::storage::sources;

export!(create_table_sql(table_name, at, source), dump_sql(at, tables, source, database));

fn create_table_sql(table_name: String, at: FixedMoment, source: Option<String>) -> Result<Reply> {
    let source = sources::named(source.as_deref())?;
    let statements = create_table_script(&source, &names::parse(&table_name)?, &at)?;
    Ok(Reply::texts(statements.into_iter().map(Ok)))
}

fn dump_sql(
    at: FixedMoment,
    tables: Option<Vec<String>>,
    source: Option<String>,
    database: Option<String>,
) -> Result<Reply> {
    let source = sources::named(source.as_deref())?;
    let tables = Selection::new(std::slice::from_ref(&source), tables.as_deref())?;
    Ok(Reply::texts(DumpStatements::new(&source, &at, &tables, database.as_deref())?))
}
