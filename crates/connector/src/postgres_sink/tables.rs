//! Creates, renames and drops tables.

use client::postgres::SqlArgument;
use engine::delivery::shape::TargetShape;
use model::error::Result;
use model::schema::TableName;

use super::catalog::CatalogTable;
use super::database::{LOCK_TIMEOUT, MirrorDatabase, comma_list};
use super::form::{HISTORY_COLUMNS, HISTORY_TYPES, TableForm};
use super::indexes::{INDEX_STORAGE, own_suffix};
use crate::postgres::names::{cut_with_suffix, identifier, qualified};

/// Room on each page lets most updates leave the indexes alone.
const TABLE_STORAGE: &str = "WITH (fillfactor = 80)";
/// Autovacuum gives way to a lock only after `deadlock_timeout`, which is a second by default.
const WAIT_FOR_AUTOVACUUM: &str = "1500ms";

/// Whether anything has been built on the table. Grants that each new table gets do not count.
const IS_IN_USE: &str = "
    SELECT 'yes' FROM pg_class c WHERE oid = $1::oid AND (
        relrowsecurity
        OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attacl IS NOT NULL)
        OR EXISTS (SELECT unnest(relacl) EXCEPT SELECT unnest(acldefault('r', relowner))
                   EXCEPT SELECT unnest(defaclacl) FROM pg_default_acl
                   WHERE defaclrole = relowner AND defaclobjtype = 'r' AND defaclnamespace IN (0, relnamespace))
        OR EXISTS (SELECT FROM pg_depend d WHERE (refclassid, refobjid) = (c.tableoid, c.oid) AND deptype IN ('n', 'a')
                   AND NOT EXISTS (SELECT FROM pg_constraint k WHERE (k.tableoid, k.oid) = (classid, objid) AND contype IN ('p', 'n'))
                   AND NOT EXISTS (SELECT FROM pg_class i WHERE (i.tableoid, i.oid) = (classid, objid) AND $2::jsonb ? i.relname)))";

/// Runs DDL on a table. It first takes a lock that disturbs no reader, for which it can wait until autovacuum has gone.
pub fn change(database: &mut dyn MirrorDatabase, held: &CatalogTable, ddl: &str) -> Result<()> {
    database.script(&format!(
        "SET LOCAL lock_timeout = '{WAIT_FOR_AUTOVACUUM}'; LOCK TABLE ONLY {} IN SHARE UPDATE EXCLUSIVE MODE;
         SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'; {ddl}",
        held.sql()
    ))
}

pub fn alter_table(database: &mut dyn MirrorDatabase, held: &CatalogTable, action: &str) -> Result<()> {
    change(database, held, &format!("ALTER TABLE {} {action}", held.sql()))
}

/// Postgres's own choice of a name for the key could be that of a table which is still to come.
pub fn key_clause(table: &TableName, columns: &[String]) -> String {
    let name = cut_with_suffix(&table.table, &format!("_pkey_{:08x}", fastrand::u32(..)));
    format!(
        "CONSTRAINT {} PRIMARY KEY ({}) {INDEX_STORAGE}",
        identifier(&name),
        comma_list(columns.iter().map(|name| identifier(name)))
    )
}

fn create_schema(database: &mut dyn MirrorDatabase, schema: &str) -> Result<()> {
    let sql = "SELECT 'yes' FROM pg_namespace WHERE nspname = $1::name";
    if database.query(sql, &[SqlArgument::text(schema)])?.rows.is_empty() {
        database.script(&format!("CREATE SCHEMA {}", identifier(schema)))?;
    }
    Ok(())
}

pub fn create(database: &mut dyn MirrorDatabase, form: &TableForm, shape: &TargetShape) -> Result<()> {
    create_schema(database, &shape.name.database)?;
    let mut parts = Vec::from_iter(form.tenant_column.iter().map(|name| format!("{} text NOT NULL", identifier(name))));
    parts.extend(shape.fields.iter().map(|field| format!("{} {}", identifier(&field.name), field.kind)));
    if form.keeps_history {
        parts.extend(HISTORY_COLUMNS.iter().zip(HISTORY_TYPES).map(|(name, kind)| format!("{name} {kind}")));
    }
    let key = form.primary_key(shape.key_fields());
    if !key.is_empty() {
        parts.push(key_clause(&shape.name, &key));
    }
    database.script(&format!("CREATE TABLE {} ({}) {TABLE_STORAGE}", qualified(&shape.name), comma_list(parts)))
}

/// A table changes its schema under a passing name, since either of its own may be taken on the way.
pub fn rename(database: &mut dyn MirrorDatabase, held: &CatalogTable, to: &TableName) -> Result<()> {
    let mut name = held.name.clone();
    let mut ddl = String::new();
    if name.database != to.database {
        create_schema(database, &to.database)?;
        name.table = format!("mysql_cdc_moving_{}", held.oid);
        ddl += &format!("ALTER TABLE {} RENAME TO {};", held.sql(), identifier(&name.table));
        ddl += &format!("ALTER TABLE {} SET SCHEMA {};", qualified(&name), identifier(&to.database));
        name.database.clone_from(&to.database);
    }
    change(database, held, &format!("{ddl} ALTER TABLE {} RENAME TO {}", qualified(&name), identifier(&to.table)))
}

pub fn is_in_use(database: &mut dyn MirrorDatabase, held: &CatalogTable) -> Result<bool> {
    let own_indexes =
        serde_json::Value::from_iter(held.indexes.iter().filter(|name| own_suffix(name).is_some()).cloned());
    let arguments = [SqlArgument::text(held.oid), SqlArgument::text(own_indexes)];
    Ok(!database.query(IS_IN_USE, &arguments)?.rows.is_empty())
}
