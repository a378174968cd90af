//! `prune` and `redact`. Both are declared to run with the rights of the extension's owner.

use engine::query::{FixedMoment, names};
use engine::upkeep;
use model::error::{Error, ErrorCode, Result};
use model::jsonb::Container;

use crate::ffi::call::{Jsonb, Reply, export};
use crate::ffi::datum::Cell;
use crate::ffi::spi;
use crate::registry;
use crate::storage::{PostgresUpkeep, sources};

export!(prune(before, source), redact(table_name, key, columns, source));

fn prune(before: FixedMoment, source: Option<String>) -> Result<Reply> {
    let source = sources::named(source.as_deref())?;
    upkeep::prune::prune(&source, &mut PostgresUpkeep(source.id), &before)?;
    registry::request_at_commit(source.id.into());
    Ok(Reply::VOID)
}

fn redact(table_name: String, key: Jsonb, columns: Option<Vec<String>>, source: Option<String>) -> Result<Reply> {
    let source = sources::named(source.as_deref())?;
    require_read_committed()?;
    let table = names::parse(&table_name)?;
    let redacted = upkeep::redact::redact(&source, &mut PostgresUpkeep(source.id), &table, &key.0, columns.as_deref())?;
    let changes = Cell::BigInt(redacted.changes as i64);
    let record = [
        Cell::Int(source.id.0),
        Cell::text(redacted.table.to_string()),
        Cell::text(Container(&key.0).document().to_json()),
        Cell::Bool(columns.is_some()),
        Cell::Texts(columns.unwrap_or_default()),
        changes.clone(),
    ];
    let sql =
        "INSERT INTO mysql_cdc.redaction VALUES ($1, $2, $3::jsonb, CASE WHEN $4 THEN $5 END, $6, now(), session_user)";
    spi::query(sql, &record);
    Ok(Reply::Value(changes))
}

fn require_read_committed() -> Result<()> {
    if spi::text("SELECT current_setting('transaction_isolation')", &[]).is_some_and(|level| level == "read committed")
    {
        return Ok(());
    }
    Err(Error::new(
        ErrorCode::Refused,
        "redact needs the isolation level READ COMMITTED",
        "An older snapshot would miss the newest changes.",
        "Call it in a transaction of its own.",
    ))
}
