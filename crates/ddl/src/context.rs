//! The session in which a statement ran.

use model::charset::{Charset, Encoding};
use model::server::Server;

/// A context describes the session that ran a statement, as the log records it.
#[derive(Clone, Debug)]
pub struct Context<'a> {
    pub server: Server,
    /// This is the session's default database. It is empty if there is none.
    pub database: &'a str,
    pub sql_mode: u64,
    /// This is the session's `character_set_client`.
    pub charset: Charset,
    /// A database gets this encoding if its statement names none.
    pub server_encoding: Option<Encoding>,
    pub explicit_defaults_for_timestamp: Option<bool>,
    /// `lower_case_table_names` is not 0, so the names of databases and tables are folded.
    pub lower_case_names: bool,
    pub used_temporary_table: bool,
    /// The statement converted times by the session's zone, and that zone may set its clocks back.
    pub uses_shifting_zone: bool,
    /// The statement converted times by the session's zone, and that zone may not be UTC.
    pub uses_local_time: bool,
}

/// Returns the session in which the text of `SHOW CREATE` is read.
pub fn catalog_context(server: Server, database: &str, lower_case_names: bool) -> Context<'_> {
    Context {
        server,
        database,
        sql_mode: 0,
        charset: Charset::named("utf8mb4"),
        server_encoding: None,
        explicit_defaults_for_timestamp: Some(true),
        lower_case_names,
        used_temporary_table: false,
        uses_shifting_zone: false,
        uses_local_time: false,
    }
}
