//! `add_sink` and `alter_sink`. The other functions for sinks are in `sql/67-sinks.sql`.

use connector::postgres::names::cut_with_suffix;
use engine::query::FixedMoment;
use engine::query::consumer::start;
use model::error::{Error, ErrorCode, Result};
use serde_json::json;

use super::feed::selection_to_store;
use super::options::{
    ForeignServer, OptionChanges, check_name, create_server, option_changes, store_changes, with_changes,
};
use super::sink_options::{OptionReader, defaults};
use super::sink_target::{ParsedTarget, describe};
use crate::caller::parse_moment;
use crate::ffi::call::{Jsonb, Reply, export, required};
use crate::ffi::datum::Cell;
use crate::ffi::{catalog, log, process, spi, transaction};
use crate::storage::sink::{Sink, SinkKind};
use crate::storage::sources;
use crate::worker::sinks::check_login;

export!(add_sink(name, target, source, tables, rename, options), alter_sink(name, tables, rename, options));

const OPTIONS_EXAMPLE: &str = r#"{"frequency": "1 min"}"#;
/// These options decide what is in the target's tables.
const FIXED_OPTIONS: [&str; 3] = ["start_at", "mode", "database_column"];

/// Runs one of the internal functions that write a sink's row, and returns the sink as it is then.
fn store(sql: &'static str, facts: &serde_json::Value, name: &str) -> Result<Sink> {
    let arguments = [Cell::text(facts.to_string()), Cell::BigInt(process::current_role().into())];
    process::as_superuser(|| spi::query(sql, &arguments));
    transaction::show_own_writes();
    Sink::named(name)
}

fn add_sink(
    name: Option<String>,
    target: Option<String>,
    source: Option<String>,
    tables: Option<Vec<String>>,
    rename: Option<Jsonb>,
    given_options: Option<Jsonb>,
) -> Result<Reply> {
    log::hide_statement();
    let name = required(name, "name")?;
    check_name(&name, "sink", "Give the name first, then the target.")?;
    let source = sources::named(source.as_deref())?;
    let ParsedTarget { kind, home, pairs } = ParsedTarget::parse(&required(target, "target")?)?;
    let mut changes = OptionChanges::from_iter(pairs.into_iter().map(|(name, value)| (name, Some(value))));
    changes.extend(option_changes(given_options, OPTIONS_EXAMPLE)?.into_iter().filter(|(_, value)| value.is_some()));
    let start_at = changes.remove("start_at").flatten().map_or(Ok(FixedMoment::latest()), |at| parse_moment(&at))?;

    let reader = OptionReader { kind, source: &source, first: start(&source, &start_at)? };
    let mut options = defaults();
    let connection = with_changes(Vec::new(), &reader.apply(changes, &mut options)?);
    options.rename = reader.renames(rename, home.clone())?;
    let facts = json!({
        "name": name,
        "source_id": source.id.0,
        "target": describe(kind, home.as_deref(), &connection)?,
        "tables": selection_to_store(&source, tables)?,
        "options": options,
        "start": reader.first,
        "server_name": kind.has_server().then(|| free_server_name(&name)),
    });
    let sink = store("SELECT mysql_cdc._register_sink($1::jsonb, $2::oid)", &facts, &name)?;
    if let Some(server) = &sink.server_name {
        check_login(&sink, &connection)?;
        create_server(server, "mysql_cdc_sink", connection);
    } else if let Some(schema) = home.filter(|_| kind == SinkKind::Schema) {
        spi::query("SELECT mysql_cdc._prepare_schema($1)", &[Cell::text(schema)]);
    }
    Ok(Reply::VOID)
}

/// A sink's server has the sink's name, unless another server has that, as the source's may.
fn free_server_name(sink: &str) -> String {
    let mut name = sink.to_owned();
    let mut tries = 0;
    while catalog::server_exists(&name) {
        tries += 1;
        name = cut_with_suffix(sink, &format!("_sink{tries}"));
    }
    name
}

fn alter_sink(
    name: Option<String>,
    tables: Option<Vec<String>>,
    rename: Option<Jsonb>,
    options: Option<Jsonb>,
) -> Result<Reply> {
    log::hide_statement();
    let name = required(name, "name")?;
    let changes = option_changes(options, OPTIONS_EXAMPLE)?;
    if let Some(fixed) = FIXED_OPTIONS.iter().find(|fixed| changes.contains_key(**fixed)) {
        let detail = "The tables in the target depend on it.";
        return Err(Error::new(
            ErrorCode::BadArgument,
            format!("{fixed} cannot be changed"),
            detail,
            "Add another sink.",
        ));
    }
    let sink = store("SELECT mysql_cdc._halt_own_sink($1::jsonb #>> '{}', $2::oid)", &json!(name), &name)?;
    let source = sources::open(sink.source)?;
    let reader = OptionReader { kind: sink.kind, source: &source, first: sink.seq.unwrap_or(sink.start) };
    let mut options = sink.options.clone();
    let connection_changes = reader.apply(changes, &mut options)?;
    if rename.is_some() {
        options.rename = reader.renames(rename, options.rename.home)?;
    }
    let facts = json!({
        "id": sink.id.0,
        "target": alter_connection(&sink, connection_changes)?,
        "tables": selection_to_store(&source, tables)?.or(sink.tables),
        "options": options,
    });
    process::as_superuser(|| spi::query("SELECT mysql_cdc._alter_sink($1::jsonb)", &[Cell::text(facts.to_string())]));
    Ok(Reply::VOID)
}

/// Returns the target as the view is to show it, if anything has changed.
fn alter_connection(sink: &Sink, changes: OptionChanges) -> Result<Option<String>> {
    if changes.is_empty() {
        return Ok(None);
    }
    let server_name = sink.server_name.as_deref().unwrap_or_default();
    let Some(server) = ForeignServer::named(server_name).filter(|server| server.is_callers) else {
        let message = format!("cannot change how sink \"{}\" reaches its target", sink.name);
        let detail = "Its foreign server was dropped, or belongs to another role.";
        return Err(Error::new(ErrorCode::Forbidden, message, detail, "Drop the sink, and add it again."));
    };
    let after = with_changes(catalog::split(&server.options), &changes);
    let shown = describe(sink.kind, None, &after)?;
    check_login(sink, &after)?;
    process::as_superuser(|| store_changes(server_name, &server.owner, changes, after));
    Ok(Some(shown))
}
