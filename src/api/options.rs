//! The options of sources and sinks: reading them from a call, checking them, and keeping them in a foreign server.

use client::options::{FILE_OPTIONS, Scope, SourceOptions, is_off};
use model::error::{Error, ErrorCode, Result};
use model::jsonb::{Container, Value};
use pgrx::pg_sys;

use crate::fdw::binding;
use crate::fdw::naming::LONGEST_NAME;
use crate::ffi::call::{Jsonb, Reply, export};
use crate::ffi::catalog::{self, Pairs};
use crate::ffi::datum::Cell;
use crate::ffi::{log, spi};
use crate::read::moment::FixedMoment;
use crate::worker::settings;

export!(validator(options, catalog));

fn validator(options: Vec<String>, catalog: pg_sys::Oid) -> Result<Reply> {
    let pairs = catalog::split(&options);
    if pairs.iter().any(|(name, _)| name.starts_with("pass")) {
        log::hide_statement();
    }
    match Some(catalog) {
        Some(pg_sys::ForeignServerRelationId) => SourceOptions::check(&pairs, Scope::Server)?,
        Some(pg_sys::UserMappingRelationId) => SourceOptions::check(&pairs, Scope::UserMapping)?,
        Some(pg_sys::ForeignTableRelationId) => binding::check_table_options(&pairs)?,
        Some(pg_sys::AttributeRelationId) => binding::check_names(&pairs, &["column_name"])?,
        _ => binding::check_names(&pairs, &[])?,
    }
    check_in_postgres(&pairs).map(|()| Reply::VOID)
}

/// What `source` cannot check.
pub(super) fn check_in_postgres(pairs: &Pairs) -> Result<()> {
    for (name, value) in pairs {
        if FILE_OPTIONS.contains(&name.as_str()) && !catalog::has_role(c"pg_read_server_files") {
            let hint = "Ask for membership in pg_read_server_files.";
            return Err(Error::new(
                ErrorCode::Forbidden,
                format!("permission denied for option \"{name}\""),
                "It names a file on the Postgres server.",
                hint,
            ));
        }
        let invalid = |detail: String, hint: String| {
            Error::new(ErrorCode::BadArgument, format!("invalid value for option \"{name}\""), detail, hint)
        };
        match name.as_str() {
            "start_at" | "stop_at" => {
                _ = FixedMoment::parse(value).map_err(|fault| invalid(fault.detail, fault.hint))?
            }
            "verify_every" if is_off(value) => {}
            "retention" | "verify_every" => _ = settings::period(name, value)?,
            _ => {}
        }
    }
    Ok(())
}

/// Like [`json_options`], without the nulls.
pub(super) fn json_pairs(json: Option<Jsonb>, argument: &str, example: &str) -> Result<Pairs> {
    Ok(json_options(json, argument, example)?.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
}

/// The members of an argument that is a JSON object. An array becomes a list with commas.
pub(super) fn json_options(
    json: Option<Jsonb>,
    argument: &str,
    example: &str,
) -> Result<Vec<(String, Option<String>)>> {
    let json = json.map(|json| json.0).unwrap_or_default();
    let object = Container(&json);
    if !json.is_empty() && !object.is_object() {
        let (message, hint) = (format!("{argument} must be a JSON object"), format!("Write it as '{example}'."));
        return Err(Error::new(ErrorCode::BadArgument, message, "It is another kind of value.", hint));
    }
    let text = |value: Value<'_>| value.as_str().map_or_else(|| value.to_json(), str::to_owned);
    let pair = |(name, value): (&str, Value<'_>)| {
        let list = value.as_container().map(|list| Vec::from_iter(list.values().map(text)).join(","));
        (name.to_owned(), (!value.is_null()).then(|| list.unwrap_or_else(|| text(value))))
    };
    Ok(object.pairs().map(pair).collect())
}

pub(super) fn check_name(name: &str, of: &str, hint: &str) -> Result<()> {
    if name.trim().is_empty() || name.len() > LONGEST_NAME || name.contains("://") {
        let detail = format!("A name has 1 to {LONGEST_NAME} bytes, and is no URL.");
        return Err(Error::new(ErrorCode::BadArgument, format!("invalid name for a {of}"), detail, hint));
    }
    Ok(())
}

/// With a user mapping for the caller. Of two options with one name, the later counts.
pub(super) fn create_server(name: &str, wrapper: &str, pairs: Pairs) {
    let unique: std::collections::BTreeMap<_, _> = pairs.into_iter().collect();
    let (mapping, server): (Pairs, Pairs) =
        unique.into_iter().partition(|(name, _)| Scope::of(name) == Some(Scope::UserMapping));
    let server = serde_json::Value::from_iter(server).to_string();
    spi::query("SELECT mysql_cdc._create_server($1, $2, $3::jsonb)", &[name, wrapper, &server].map(Cell::text));
    catalog::create_user_mapping(name, None, &mapping);
}

pub(super) fn parse(pairs: &Pairs) -> Result<SourceOptions> {
    let options = SourceOptions::parse(pairs)?;
    check_in_postgres(pairs).map(|()| options)
}
