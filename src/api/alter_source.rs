//! Changing and dropping a source. Any admin may, so the work is done with rights that the caller may lack.

use std::collections::BTreeMap;

use client::options::{Scope, SourceOptions};
use client::patterns::PatternCheck;
use connector::admit;
use model::error::{Error, ErrorCode, Result};
use serde::Deserialize;

use super::options::{check_in_postgres, json_options};
use crate::errand as blocking;
use crate::fault::{Reportable, stored};
use crate::ffi::call::{Jsonb, Reply, export, required};
use crate::ffi::catalog::{self, Pairs};
use crate::ffi::datum::Cell;
use crate::ffi::{log, process, spi};
use crate::read::moment::FixedMoment;
use crate::storage::meta::Source;

export!(alter_source(source, options), drop_source(name), check_excluded_columns(source, options));

/// A source's foreign server, with its owner's user mapping.
#[derive(Deserialize)]
struct ForeignServer {
    owner: String,
    is_callers: bool,
    options: Vec<String>,
}

fn foreign_server(name: &str) -> Option<ForeignServer> {
    let arguments = [Cell::text(name), Cell::BigInt(process::current_role().into())];
    let json = process::as_superuser(|| spi::query("SELECT mysql_cdc._server($1, $2::oid)", &arguments));
    json.map(|json| stored(&json))
}

fn alter_source(source: Option<String>, options: Option<Jsonb>) -> Result<Reply> {
    log::hide_statement();
    let source = Source::named(source.as_deref())?;
    let options = Some(required(options, "options")?);
    let mut changes = BTreeMap::new();
    for (name, value) in json_options(options, "options", r#"{"retention": "30 days"}"#)? {
        changes.insert(name.trim().to_lowercase(), value);
    }
    let server = foreign_server(&source.name).ok_or_else(|| {
        let hint = "Create it again, and call mysql_cdc.start().";
        Error::new(ErrorCode::Refused, format!("source \"{}\" has no server", source.name), "It was dropped.", hint)
    })?;
    if let Some(Some(stop_at)) = changes.get_mut("stop_at") {
        *stop_at = FixedMoment::parse(stop_at)?.fixed();
    }
    let before = BTreeMap::from_iter(catalog::split(&server.options));
    let after = changed(&before, &changes)?;
    let (old, new) = (SourceOptions::parse(&Vec::from_iter(before)), SourceOptions::parse(&after)?);
    let sends_password_elsewhere = old.as_ref().is_ok_and(|old| !old.endpoint.has_same_peer(&new.endpoint));
    if sends_password_elsewhere && !server.is_callers {
        require_own_password(&source.name, &changes, &new)?;
    }
    let has_new_patterns = old.as_ref().ok().is_none_or(|old| old.patterns != new.patterns);
    let has_new_access =
        old.ok().is_none_or(|old| old.endpoint != new.endpoint || old.binlog_filters != new.binlog_filters);
    if !new.is_files() && (has_new_patterns || has_new_access) {
        for warning in blocking::run(move |cancel| admit::readmit(&new, has_new_patterns, cancel))? {
            warning.warn();
        }
    }
    process::as_superuser(|| apply(&source.name, &server.owner, changes, after));
    Ok(Reply::VOID)
}

/// The options with the changes made, where `None` resets one.
fn changed(before: &BTreeMap<String, String>, changes: &BTreeMap<String, Option<String>>) -> Result<Pairs> {
    let mut after = before.clone();
    for (name, value) in changes {
        Scope::require(name)?;
        if name == "start_at" {
            let hint = "Add another source that starts there.";
            return Err(Error::new(
                ErrorCode::BadArgument,
                "start_at cannot be changed",
                "It is read when the source is added.",
                hint,
            ));
        }
        match value {
            Some(value) => {
                check_in_postgres(&vec![(name.clone(), value.clone())])?;
                after.insert(name.clone(), value.clone())
            }
            None => after.remove(name),
        };
    }
    Ok(Vec::from_iter(after))
}

/// Only a server's owner may know its password, and whoever chooses where it is sent can learn it.
fn require_own_password(source: &str, changes: &BTreeMap<String, Option<String>>, new: &SourceOptions) -> Result<()> {
    let secret = if new.endpoint.password_file.is_some() { "password_file" } else { "password" };
    if changes.contains_key(secret) {
        return Ok(());
    }
    Err(Error::new(
        ErrorCode::Forbidden,
        format!("permission denied to send the password of source \"{source}\" elsewhere"),
        "Another role owns the source, and these options change where or how it logs in.",
        format!("Give {secret} too."),
    ))
}

fn apply(name: &str, owner: &str, changes: BTreeMap<String, Option<String>>, after: Pairs) {
    let is_login = |option: &str| Scope::of(option) == Some(Scope::UserMapping);
    let (login, server): (BTreeMap<_, _>, BTreeMap<_, _>) =
        changes.into_iter().partition(|(option, _)| is_login(option));
    let server = serde_json::to_string(&server).unwrap_or_default();
    let arguments = [Cell::text(name), Cell::text(server), Cell::Bool(!login.is_empty())];
    spi::query("SELECT mysql_cdc._alter_server($1, $2::jsonb, $3)", &arguments);
    if !login.is_empty() {
        let mapping = after.into_iter().filter(|(option, _)| is_login(option)).collect();
        catalog::create_user_mapping(name, Some(owner), &mapping);
    }
}

fn drop_source(name: Option<String>) -> Result<Reply> {
    let name = name.ok_or_else(|| {
        let (detail, hint) =
            ("It deletes history, so it takes no default.", "The view mysql_cdc.sources lists the names.");
        Error::new(ErrorCode::BadArgument, "drop_source needs the name of a source", detail, hint)
    })?;
    let arguments = [Cell::text(name), Cell::BigInt(process::current_role().into())];
    process::as_superuser(|| spi::query("SELECT mysql_cdc._drop_source($1, $2::oid)", &arguments));
    Ok(Reply::VOID)
}

/// After an `ALTER SERVER`, holds a new `exclude_columns` against the tables that the source follows.
fn check_excluded_columns(source: Option<String>, options: Option<Vec<String>>) -> Result<Reply> {
    let source = Source::named(source.as_deref())?;
    let mut pairs = catalog::split(&options.unwrap_or_default());
    // The user mapping's options do not matter here.
    pairs.push(("user".into(), "-".into()));
    let (Ok(options), catalog) = (SourceOptions::parse(&pairs), source.id.catalog()?) else { return Ok(Reply::VOID) };
    let columns = |patterns: &str| patterns.rsplit('\n').next().map(str::to_owned);
    if catalog.patterns.is_none_or(|patterns| columns(&patterns) == columns(&options.patterns)) {
        return Ok(Reply::VOID);
    }
    let mut check = PatternCheck::new(&options, catalog.lower_case_names);
    for layout in source.id.current_layouts().filter(|layout| layout.version.is_recorded()) {
        check.see(&layout.version.name, &layout.version.definition)?;
    }
    check.finish()?;
    Ok(Reply::VOID)
}
