//! The text of a statement to a change of schema. No I/O.
//!
//! [`parse`] reads a logged statement without knowing any table. [`create`] and [`alter`] then apply what it read.
//! Neither guesses: what may have happened to stored values is [`Altered::effect`], and doubt about the schema is `None`.

mod apply;
mod dump;
mod parse;
mod syntax;
#[cfg(test)]
mod tests;

pub use apply::{Altered, RowEffect, alter, create, create_like, rename};
pub use dump::{Dump, read_dump};
use model::charset::Charset;
pub use model::schema::Encoding;
use model::schema::{Definition, TableName};
use model::server::Server;
pub use parse::{Outline, Subject, outline, parse, tables_read};
pub use syntax::{Alteration, TableSpec};

/// The session that ran a statement, as the log records it.
#[derive(Clone, Debug)]
pub struct Context<'a> {
    pub server: Server,
    /// The default database. It may be empty.
    pub database: &'a str,
    pub sql_mode: u64,
    /// `character_set_client`.
    pub charset: Charset,
    pub server_charset: Option<Charset>,
    pub explicit_defaults_for_timestamp: Option<bool>,
    /// `lower_case_table_names` is not 0, so the names of databases and tables are folded.
    pub lower_case_names: bool,
    pub used_temporary_table: bool,
    /// The statement converted times by the session's zone, and that zone may set its clocks back.
    pub uses_shifting_zone: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    CreateTable {
        name: TableName,
        if_not_exists: bool,
        or_replace: bool,
        body: TableBody,
    },
    /// MariaDB logs a sequence's progress as row changes of a table of this name.
    CreateSequence(TableName),
    /// Also `CREATE INDEX` and `DROP INDEX`.
    AlterTable {
        name: TableName,
        rename: Option<TableName>,
        alteration: Alteration,
    },
    /// The pairs apply from left to right.
    RenameTables(Vec<(TableName, TableName)>),
    DropTables(Vec<TableName>),
    Truncate(TableName),
    CreateDatabase {
        name: String,
        if_not_exists: bool,
        or_replace: bool,
        /// The server's default where the statement names none. `None` if that is not known.
        encoding: Option<Encoding>,
    },
    AlterDatabase {
        name: String,
        /// `None` if it stays as it was.
        encoding: Option<Encoding>,
    },
    DropDatabase(String),
    /// Rows may have changed without being logged. The schema has not.
    Rewrite(Vec<TableName>),
    /// `OPTIMIZE TABLE`, which is an alteration with no items that may copy each table.
    Optimize(Vec<TableName>, Alteration),
    /// A trigger was created or dropped.
    Trigger,
    /// A change of rows that was logged as its text.
    Dml {
        verb: &'static str,
        /// For attribution only: triggers and functions may have changed other tables.
        targets: Vec<TableName>,
    },
    /// Changes no table.
    Harmless,
    Unknown {
        /// The first keyword, and never a user's text.
        verb: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum TableBody {
    Like(TableName),
    Columns(TableSpec),
    /// `CREATE … SELECT` logged as its text, so that neither its columns nor its rows are known.
    Selected,
    Unknown,
}

/// Reads `SHOW CREATE TABLE`, as given with an empty `sql_mode` and results in `utf8mb4`.
pub fn parse_definition(
    show_create: &[u8],
    name: &TableName,
    server: Server,
    lower_case_names: bool,
) -> Option<Definition> {
    match parse::parse_catalogue(show_create, &catalogue_context(server, &name.database, lower_case_names)) {
        Statement::CreateTable { body: TableBody::Columns(spec), .. } => create(&spec, name, None),
        _ => None,
    }
}

/// Reads `SHOW CREATE DATABASE`.
pub fn parse_database(show_create: &[u8], server: Server) -> Option<Encoding> {
    match parse::parse_catalogue(show_create, &catalogue_context(server, "", false)) {
        Statement::CreateDatabase { encoding, .. } => encoding,
        _ => None,
    }
}

fn catalogue_context(server: Server, database: &str, lower_case_names: bool) -> Context<'_> {
    Context {
        server,
        database,
        sql_mode: 0,
        charset: Charset::named("utf8mb4"),
        server_charset: None,
        explicit_defaults_for_timestamp: Some(true),
        lower_case_names,
        used_temporary_table: false,
        uses_shifting_zone: false,
    }
}
