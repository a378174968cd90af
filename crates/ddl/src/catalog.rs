//! Reads the definitions that a server prints for `SHOW CREATE`.

use model::schema::{Definition, Encoding, TableName};
use model::server::Server;

use crate::apply::create;
use crate::context::catalog_context;
use crate::parse::parse_catalogue;
use crate::statement::{Statement, TableBody};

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

/// Reads `SHOW CREATE DATABASE`.
pub fn parse_database(show_create: &[u8], server: Server) -> Option<Encoding> {
    match parse_catalogue(show_create, &catalog_context(server, "", false)) {
        Statement::CreateDatabase { encoding, .. } => encoding,
        _ => None,
    }
}
