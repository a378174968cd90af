//! A table of the target as the catalogue has it. Its columns may be more, or wider, than one source table's.

use std::collections::HashMap;
use std::rc::Rc;

use client::postgres::SqlArgument;
use engine::delivery::errors::stopped;
use model::error::Result;
use model::schema::TableName;
use serde::Deserialize;

use super::database::MirrorDatabase;
use crate::postgres::names::qualified;
use crate::target_watermark::parse_stored;

/// An explicit cast to a type with a length would cut text short in silence, so `cast` has none.
const DESCRIBE: &str = "
    SELECT json_build_object(
        'oid', c.oid::bigint,
        'name', json_build_object('database', nspname, 'table', relname),
        'is_owned', pg_has_role(relowner, 'USAGE'),
        'columns', (SELECT coalesce(json_agg(json_build_object(
                        'name', attname, 'number', attnum, 'is_generated', attgenerated <> '',
                        'kind', CASE atttypid WHEN 'timestamp'::regtype THEN 'timestamp' WHEN 'timestamptz'::regtype THEN 'timestamptz'
                                              ELSE format_type(atttypid, atttypmod) END,
                        'cast', format_type(atttypid, CASE atttypid WHEN 'numeric'::regtype THEN atttypmod ELSE -1 END))
                    ORDER BY attnum), '[]')
                    FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
        'key', (SELECT json_build_object('name', conname, 'numbers', conkey) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'),
        'indexes', ARRAY (SELECT (SELECT relname FROM pg_class WHERE oid = indexrelid) FROM pg_index WHERE indrelid = c.oid))::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1::name AND relname = $2::name";

#[derive(Deserialize)]
pub struct CatalogTable {
    pub oid: u32,
    pub name: TableName,
    /// Whether the sink has the rights of the table's owner.
    pub is_owned: bool,
    pub columns: Vec<HeldColumn>,
    pub key: Option<HeldKey>,
    pub indexes: Vec<String>,
}

#[derive(Deserialize)]
pub struct HeldColumn {
    pub name: String,
    pub number: i16,
    pub is_generated: bool,
    /// The type is spelled as in a shape.
    pub kind: String,
    /// Text is cast to this, to go into the column or be compared with it.
    pub cast: String,
}

#[derive(Deserialize)]
pub struct HeldKey {
    pub name: String,
    pub numbers: Vec<i16>,
}

impl CatalogTable {
    /// Returns the name as it goes into a statement.
    pub fn sql(&self) -> String {
        qualified(&self.name)
    }

    pub fn find_column(&self, name: &str) -> Option<&HeldColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn column(&self, name: &str) -> Result<&HeldColumn> {
        self.find_column(name).ok_or_else(|| {
            let hint = "Put the column back, or drop the table to have it loaded again.";
            stopped(format!("the table {} has no column {name}", self.name), "It was dropped or renamed.", hint)
        })
    }

    /// Whether the primary key has just these columns, in this order.
    pub fn has_key_on(&self, names: &[String]) -> bool {
        let numbers = names.iter().map(|name| self.find_column(name).map(|column| column.number));
        self.key.as_ref().is_some_and(|key| numbers.eq(key.numbers.iter().copied().map(Some)))
    }
}

/// This keeps each description until the transaction ends, or the sink changes the table.
#[derive(Default)]
pub struct CatalogTables(HashMap<TableName, Rc<CatalogTable>>);

impl CatalogTables {
    /// Describes whatever relation has the name.
    pub fn find(&mut self, database: &mut dyn MirrorDatabase, name: &TableName) -> Result<Option<Rc<CatalogTable>>> {
        if !self.0.contains_key(name) {
            let arguments = [&name.database, &name.table].map(SqlArgument::text);
            let Some(json) = database.query(DESCRIBE, &arguments)?.into_value() else { return Ok(None) };
            self.0.insert(name.clone(), Rc::new(parse_stored(&json)?));
        }
        Ok(self.0.get(name).cloned())
    }

    pub fn forget(&mut self, name: &TableName) {
        self.0.remove(name);
    }
}
