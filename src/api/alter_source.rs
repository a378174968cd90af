//! `alter_source` and `drop_source`. Any admin may call them, so the work is done with rights that the caller may lack.

use client::options::{Scope, SourceOptions};
use client::patterns::PatternCheck;
use connector::admit;
use model::error::{Error, ErrorCode, Result};
use model::pattern::PatternLists;

use super::options::{ForeignServer, OptionChanges, check_in_postgres, option_changes, store_changes, with_changes};
use crate::blocking;
use crate::caller::parse_moment;
use crate::fault::Reportable;
use crate::ffi::call::{Jsonb, Reply, export, required};
use crate::ffi::catalog;
use crate::ffi::datum::Cell;
use crate::ffi::{log, process, spi};
use crate::storage::sources;
use crate::worker::settings;

export!(alter_source(source, options), drop_source(name), check_excluded_columns(source, options));

fn server_of(source: &str) -> Result<ForeignServer> {
    ForeignServer::named(source).ok_or_else(|| {
        Error::new(
            ErrorCode::Refused,
            format!("source \"{source}\" has no server"),
            "The source's foreign server was dropped.",
            "Create the foreign server and its user mapping again, and call mysql_cdc.start().",
        )
    })
}

fn alter_source(source: Option<String>, options: Option<Jsonb>) -> Result<Reply> {
    log::hide_statement();
    let source = sources::named(source.as_deref())?;
    let options = required(options, "options")?;
    let mut changes = option_changes(Some(options), r#"{"retention": "30 days"}"#)?;
    let server = server_of(source.name())?;
    if let Some(Some(stop_at)) = changes.get_mut("stop_at") {
        *stop_at = parse_moment(stop_at)?.fixed();
        settings::stop(stop_at)?;
    }

    check_changes(&changes)?;
    let before = catalog::split(&server.options);
    let after = with_changes(before.clone(), &changes);
    // The old options may be invalid, and the call may be meant to mend them.
    let old = SourceOptions::parse(&before).ok();
    let new = SourceOptions::parse(&after)?;
    let sends_password_elsewhere = old.as_ref().is_none_or(|old| !old.endpoint.has_same_peer(&new.endpoint));
    if sends_password_elsewhere && !server.is_callers {
        require_own_password(source.name(), &changes, &new)?;
    }
    check_against_mysql(old.as_ref(), new)?;
    process::as_superuser(|| store_changes(source.name(), &server.owner, changes, after));
    Ok(Reply::VOID)
}

fn check_changes(changes: &OptionChanges) -> Result<()> {
    for (name, value) in changes {
        Scope::require(name)?;
        if ["start_at", "dump", "dump_losses"].contains(&name.as_str()) {
            return Err(Error::new(
                ErrorCode::BadArgument,
                format!("{name} cannot be changed"),
                "This option is read only once, when the source is added.",
                "Add another source with the new value.",
            ));
        }
        if let Some(value) = value {
            check_in_postgres(name, value)?;
        }
    }
    Ok(())
}

/// Only a server's owner may know its password, and whoever chooses where it is sent can learn it.
fn require_own_password(source: &str, changes: &OptionChanges, new: &SourceOptions) -> Result<()> {
    let secret = if new.endpoint.password_file.is_some() { "password_file" } else { "password" };
    if changes.contains_key(secret) {
        return Ok(());
    }
    Err(Error::new(
        ErrorCode::Forbidden,
        format!("permission denied to send the password of source \"{source}\" elsewhere"),
        "Another role owns the source, and these options change where or how it logs in.",
        format!("Give the option {secret} in the same call."),
    ))
}

/// Tries the new options on the MySQL server, if they change what is captured or how the server is reached.
fn check_against_mysql(old: Option<&SourceOptions>, new: SourceOptions) -> Result<()> {
    let has_new_patterns = old.is_none_or(|old| old.patterns != new.patterns);
    let has_new_access = old.is_none_or(|old| old.endpoint != new.endpoint || old.binlog_filters != new.binlog_filters);
    if !new.is_files() && (has_new_patterns || has_new_access) {
        let warnings = blocking::run(move |cancel| admit::readmit(&new, has_new_patterns, cancel))?;
        for warning in warnings {
            warning.warn();
        }
    }
    Ok(())
}

fn drop_source(name: Option<String>) -> Result<Reply> {
    let Some(name) = name else {
        return Err(Error::new(
            ErrorCode::BadArgument,
            "drop_source needs the name of a source",
            "drop_source deletes the history, so the name has no default.",
            "The view mysql_cdc.sources lists the names.",
        ));
    };
    let arguments = [Cell::text(name), Cell::BigInt(process::current_role().into())];
    process::as_superuser(|| spi::query("SELECT mysql_cdc._drop_source($1, $2::oid)", &arguments));
    Ok(Reply::VOID)
}

/// After an `ALTER SERVER`, checks a new `exclude_columns` against the tables that the source follows.
fn check_excluded_columns(source: Option<String>, options: Option<Vec<String>>) -> Result<Reply> {
    let source = sources::named(source.as_deref())?;
    let catalog = source.history.catalog()?;
    let mut pairs = catalog::split(&options.unwrap_or_default());
    // The user mapping's options do not matter here, but the parser wants a user.
    pairs.push(("user".into(), "-".into()));
    let Ok(options) = SourceOptions::parse(&pairs) else { return Ok(Reply::VOID) };
    let excluded_columns = PatternLists::read(&options.patterns).exclude_columns;
    if catalog.patterns.is_none_or(|old| PatternLists::read(&old).exclude_columns == excluded_columns) {
        return Ok(Reply::VOID);
    }
    let mut check = PatternCheck::new(&options, catalog.lower_case_names);
    for layout in sources::current_layouts(source.id).filter(|layout| layout.version.is_recorded()) {
        check.see(&layout.version.name, &layout.version.definition)?;
    }
    check.finish()?;
    Ok(Reply::VOID)
}
