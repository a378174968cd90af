//! The options of sources and sinks: reading them from a call, checking them, and keeping them in a foreign server.

use std::collections::BTreeMap;

use client::options::{FILE_OPTIONS, Scope, SourceOptions, is_off, parse_url};
use connector::postgres::names::LONGEST_NAME;
use connector::webhook::WEBHOOK_SECRETS;
use model::error::{Error, ErrorCode, Result};
use model::jsonb::{Container, Value};
use pgrx::pg_sys::{self, Oid};
use serde::Deserialize;

use crate::caller::parse_moment;
use crate::fault::stored;
use crate::fdw::binding;
use crate::ffi::call::{Jsonb, Reply, export, required};
use crate::ffi::catalog::{self, OptionPairs};
use crate::ffi::datum::Cell;
use crate::ffi::{log, process, spi};
use crate::worker::settings;

export!(validator(options, stored_in));

/// The new value of each option that is to change. `None` resets the option.
pub(super) type OptionChanges = BTreeMap<String, Option<String>>;

/// This is the foreign server of a source or a sink, with its owner's user mapping.
#[derive(Deserialize)]
pub(super) struct ForeignServer {
    pub owner: String,
    /// This is true if the caller has the owner's rights.
    pub is_callers: bool,
    pub options: Vec<String>,
}

impl ForeignServer {
    pub fn named(name: &str) -> Option<Self> {
        let arguments = [Cell::text(name), Cell::BigInt(process::current_role().into())];
        let json = process::as_superuser(|| spi::query("SELECT mysql_cdc._server($1, $2::oid)", &arguments))?;
        Some(stored(&json))
    }
}

/// Postgres calls this to check the options of a server, user mapping, foreign table or column. `stored_in` is the
/// catalogue that is going to hold them.
fn validator(options: Option<Vec<String>>, stored_in: Option<Oid>) -> Result<Reply> {
    let pairs = catalog::split(&options.unwrap_or_default());
    if pairs.iter().any(|(name, _)| name.starts_with("pass")) {
        log::hide_statement();
    }
    match stored_in {
        Some(pg_sys::ForeignServerRelationId) => SourceOptions::check(&pairs, Scope::Server)?,
        Some(pg_sys::UserMappingRelationId) => SourceOptions::check(&pairs, Scope::UserMapping)?,
        Some(pg_sys::ForeignTableRelationId) => binding::check_table_options(&pairs)?,
        Some(pg_sys::AttributeRelationId) => binding::check_column_options(&pairs)?,
        _ => binding::check_names(&pairs, &[])?,
    }
    check_all_in_postgres(&pairs)?;
    Ok(Reply::VOID)
}

/// Parses a source's options, and makes every check on them.
pub(super) fn parse(pairs: &OptionPairs) -> Result<SourceOptions> {
    let options = SourceOptions::parse(pairs)?;
    check_all_in_postgres(pairs)?;
    Ok(options)
}

pub(super) fn check_all_in_postgres(pairs: &OptionPairs) -> Result<()> {
    for (name, value) in pairs {
        check_in_postgres(name, value)?;
    }
    Ok(())
}

/// Makes the checks that [`SourceOptions`] cannot, because they need Postgres's roles or its parsers of times.
pub(super) fn check_in_postgres(name: &str, value: &str) -> Result<()> {
    if FILE_OPTIONS.contains(&name) && !catalog::has_role(c"pg_read_server_files") {
        return Err(Error::new(
            ErrorCode::Forbidden,
            format!("permission denied for option \"{name}\""),
            "The option names a file on the Postgres server.",
            "Ask for membership in pg_read_server_files.",
        ));
    }
    match name {
        "start_at" | "stop_at" => {
            if let Err(error) = parse_moment(value) {
                let message = format!("invalid value for option \"{name}\"");
                return Err(Error::new(ErrorCode::BadArgument, message, error.detail, error.hint));
            }
        }
        "verify_every" if is_off(value) => {}
        "retention" | "verify_every" => {
            settings::period(name, value)?;
        }
        _ => {}
    }
    Ok(())
}

/// Returns the options of a URL, and then those of an argument `options`. Of two with one name, the later counts.
/// Either may hold a password, so the statement is hidden first.
pub(super) fn url_and_options(url: Option<String>, options: Option<Jsonb>) -> Result<OptionPairs> {
    log::hide_statement();
    let mut pairs = parse_url(&required(url, "url")?)?;
    for (name, value) in json_pairs(options, "options", r#"{"sslmode": "required"}"#)? {
        pairs.push((name.trim().to_lowercase(), value));
    }
    Ok(pairs)
}

/// Reads the argument `options` of a function that alters something.
pub(super) fn option_changes(options: Option<Jsonb>, example: &str) -> Result<OptionChanges> {
    let members = json_options(options, "options", example)?;
    Ok(members.into_iter().map(|(name, value)| (name.trim().to_lowercase(), value)).collect())
}

pub(super) fn with_changes(options: OptionPairs, changes: &OptionChanges) -> OptionPairs {
    let mut all = OptionChanges::from_iter(options.into_iter().map(|(name, value)| (name, Some(value))));
    all.extend(changes.clone());
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// Does what [`json_options`] does, and leaves out the members that are null.
pub(super) fn json_pairs(json: Option<Jsonb>, argument: &str, example: &str) -> Result<OptionPairs> {
    let members = json_options(json, argument, example)?;
    Ok(members.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
}

/// Returns the members of an argument that must be a JSON object, or none if it is NULL. The error for any other value
/// names the `argument` and shows the `example`.
pub(super) fn json_options(
    json: Option<Jsonb>,
    argument: &str,
    example: &str,
) -> Result<Vec<(String, Option<String>)>> {
    let Some(Jsonb(bytes)) = json else { return Ok(Vec::new()) };
    let object = Container(&bytes);
    if !object.is_object() {
        return Err(Error::new(
            ErrorCode::BadArgument,
            format!("{argument} must be a JSON object"),
            "The JSON value that was given is not an object.",
            format!("Write it as '{example}'."),
        ));
    }
    Ok(object.pairs().map(|(name, value)| (name.to_owned(), option_text(value))).collect())
}

/// Returns a JSON value as the text of an option. An array becomes a list with commas, and a null becomes `None`.
fn option_text(value: Value<'_>) -> Option<String> {
    let text = |value: Value<'_>| value.as_str().map_or_else(|| value.to_json(), str::to_owned);
    if value.is_null() {
        return None;
    }
    match value.as_container().filter(|container| !container.is_object()) {
        Some(list) => Some(list.values().map(text).collect::<Vec<_>>().join(",")),
        None => Some(text(value)),
    }
}

/// Checks the name for a new object. `kind` is "source" or "sink".
pub(super) fn check_name(name: &str, kind: &str, hint: &str) -> Result<()> {
    if name.trim().is_empty() || name.len() > LONGEST_NAME || name.contains("://") {
        let detail = format!("A name must have 1 to {LONGEST_NAME} bytes, and must not be a URL.");
        return Err(Error::new(ErrorCode::BadArgument, format!("invalid name for a {kind}"), detail, hint));
    }
    Ok(())
}

/// Says whether an option is kept in the user mapping, and not in the server.
pub(super) fn is_login_option(name: &str) -> bool {
    Scope::of(name) == Some(Scope::UserMapping) || WEBHOOK_SECRETS.contains(&name)
}

/// Creates a foreign server, with a user mapping for the caller. Of two options with one name, the later counts.
pub(super) fn create_server(name: &str, wrapper: &str, pairs: OptionPairs) {
    let unique: BTreeMap<_, _> = pairs.into_iter().collect();
    let (login, server): (OptionPairs, OptionPairs) = unique.into_iter().partition(|(name, _)| is_login_option(name));
    let server = serde_json::Value::from_iter(server).to_string();
    spi::query("SELECT mysql_cdc._create_server($1, $2, $3::jsonb)", &[name, wrapper, &server].map(Cell::text));
    catalog::create_user_mapping(name, None, &login);
}

/// Alters the foreign server. If the login changes, the owner's user mapping is made anew from the options in `after`.
pub(super) fn store_changes(name: &str, owner: &str, changes: OptionChanges, after: OptionPairs) {
    let (login_changes, server_changes): (OptionChanges, OptionChanges) =
        changes.into_iter().partition(|(option, _)| is_login_option(option));
    let has_new_login = !login_changes.is_empty();
    let server_changes = serde_json::to_string(&server_changes).unwrap_or_default();
    let arguments = [Cell::text(name), Cell::text(server_changes), Cell::Bool(has_new_login)];
    spi::query("SELECT mysql_cdc._alter_server($1, $2::jsonb, $3)", &arguments);
    if has_new_login {
        let login = after.into_iter().filter(|(option, _)| is_login_option(option)).collect();
        catalog::create_user_mapping(name, Some(owner), &login);
    }
}
