//! Reads the definitions that a server prints for `SHOW CREATE`.

use model::details::{Trigger, quote_text};
use model::schema::{Definition, Encoding, TableName};
use model::server::Server;

use crate::apply::create;
use crate::context::{Context, catalog_context};
use crate::dialect::mode;
use crate::parse::parse_catalogue;
use crate::statement::{Statement, TableBody, TriggerChange};

/// Reads `SHOW CREATE TABLE`, as given with an empty `sql_mode` and results in `utf8mb4`.
pub fn parse_definition(
    show_create: &[u8],
    name: &TableName,
    server: Server,
    lower_case_names: bool,
) -> Option<Definition> {
    match parse_catalogue(show_create, &catalog_context(server, &name.database, lower_case_names)) {
        Statement::CreateTable { body: TableBody::Columns(spec), .. } => create(&spec, name, None),
        _ => None,
    }
}

/// Reads `SHOW CREATE TRIGGER`, which gives the names of the trigger's `sql_mode`, and its statement in `utf8mb4`.
pub fn parse_trigger(statement: &[u8], sql_mode: &str, database: &str, server: Server) -> Option<Trigger> {
    let bit = |name| match name {
        "ANSI_QUOTES" => mode::ANSI_QUOTES,
        "NO_BACKSLASH_ESCAPES" => mode::NO_BACKSLASH_ESCAPES,
        _ => 0,
    };
    let context = Context { sql_mode: sql_mode.split(',').map(bit).sum(), ..catalog_context(server, database, false) };
    match parse_catalogue(statement, &context) {
        Statement::Trigger(TriggerChange::Create { trigger, .. }) => {
            Some(Trigger { sql_mode: quote_text(sql_mode), ..trigger })
        }
        _ => None,
    }
}

/// Reads `SHOW CREATE DATABASE`.
pub fn parse_database(show_create: &[u8], server: Server) -> Option<Encoding> {
    match parse_catalogue(show_create, &catalog_context(server, "", false)) {
        Statement::CreateDatabase { encoding, .. } => encoding,
        _ => None,
    }
}
