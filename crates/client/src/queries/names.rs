//! The names of the databases and tables that a server has now, as its binlog would spell them.

use std::collections::{BTreeMap, BTreeSet};

use ddl::parse_database;
use model::error::Result;
use model::pattern::is_system_database;
use model::schema::{Encoding, TableName, quote};

use super::pending_ddl::{read_settled, read_uncommitted};
use super::session::QuerySession;
use crate::mysql_errors::{self, DATABASE_DENIED, NO_SUCH_DATABASE, UNREADABLE_FOLDER};

/// Lists all databases but MySQL's own.
pub fn databases(session: &mut QuerySession) -> Result<Vec<String>> {
    Ok(read_encodings(session)?.into_keys().collect())
}

/// Lists the same databases with their defaults, as all DDL that was logged before the call has left them.
pub fn database_encodings(session: &mut QuerySession) -> Result<BTreeMap<String, Encoding>> {
    read_settled(session, read_encodings, show_tables)
}

fn read_encodings(session: &mut QuerySession) -> Result<BTreeMap<String, Encoding>> {
    let sql = "SELECT schema_name, default_character_set_name, default_collation_name \
               FROM information_schema.schemata";
    let mut databases = BTreeMap::new();
    for record in session.connection.records(sql)? {
        let name = session.fold_name(record.text(0));
        if is_system_database(&name) {
            continue;
        }
        // SHOW CREATE DATABASE would take a query for each, and may leave the collation out.
        let create = format!("CREATE DATABASE d CHARACTER SET {} COLLATE {}", record.text(1), record.text(2));
        if let Some(encoding) = parse_database(create.as_bytes(), session.info.server) {
            databases.insert(name, encoding);
        }
    }
    Ok(databases)
}

/// Lists the tables that a database has, and those that DDL is about to give it. `SHOW CREATE TABLE` waits for that DDL,
/// and so tells which of them exist.
pub fn possible_tables_in(session: &mut QuerySession, database: &str) -> Result<BTreeSet<TableName>> {
    let uncommitted = read_uncommitted(session, |session| tables_in(session, database))?;
    let mut tables = BTreeSet::from_iter(uncommitted.unwrap_or_default());
    tables.extend(tables_in(session, database)?);
    Ok(tables)
}

/// Lists all tables but views. There are none if the database is gone or hidden from the account, or is a stray folder
/// such as `lost+found`.
pub fn tables_in(session: &mut QuerySession, database: &str) -> Result<Vec<TableName>> {
    let records = match session.connection.records(&show_tables(database)) {
        Err(error) if mysql_errors::has_code(&error, &[NO_SUCH_DATABASE, DATABASE_DENIED, UNREADABLE_FOLDER]) => {
            Vec::new()
        }
        Err(error) if mysql_errors::is_refusal(&error) && database.starts_with("#mysql50#") => Vec::new(),
        outcome => outcome?,
    };
    let tables = records.iter().filter(|record| !record.text(1).ends_with("VIEW"));
    Ok(tables.map(|record| TableName::new(database, session.fold_name(record.text(0)))).collect())
}

fn show_tables(database: &str) -> String {
    format!("SHOW FULL TABLES FROM {}", quote(database))
}
