//! Joins the `binlog` crate's query events to the `ddl` crate's parser.

use binlog::events::Query;
use ddl::{Context, Statement};
use model::charset::Encoding;
use model::server::Server;

/// Returns the session that ran a query, or `None` if the statement's character set is not known.
pub fn context<'a>(query: &Query<'a>, server: Server, lower_case_names: bool) -> Option<Context<'a>> {
    Some(Context {
        server,
        database: query.database,
        sql_mode: query.sql_mode,
        charset: query.charset()?,
        server_encoding: query.server_collation.and_then(Encoding::of_collation_id),
        explicit_defaults_for_timestamp: query.explicit_defaults_for_timestamp,
        lower_case_names,
        used_temporary_table: query.thread_specific,
        uses_shifting_zone: query.time_zone.is_some_and(|zone| !is_fixed_zone(zone)),
        uses_local_time: query.time_zone.is_some_and(|zone| !is_utc(zone)),
    })
}

/// Parses a query's statement. Without a context its text cannot be read, so the statement is `Unknown`.
pub(super) fn parse_statement(query: &Query<'_>, context: Option<&Context<'_>>) -> Statement {
    match context {
        Some(context) => ddl::parse(query.text, context),
        None => Statement::Unknown { verb: String::new() },
    }
}

/// Whether the time zone never sets its clocks back.
fn is_fixed_zone(name: &[u8]) -> bool {
    is_utc(name) || name.starts_with(b"+") || name.starts_with(b"-")
}

fn is_utc(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"UTC") || name.eq_ignore_ascii_case(b"Etc/UTC") || name == b"+00:00"
}
