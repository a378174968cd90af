//! Scripts for MySQL: `undo_sql`, `undo_transaction` and `replay_sql`.

use engine::history::SeqRange;
use engine::query::{FixedMoment, Selection, Source, range};
use engine::recovery::{ScriptKind, ScriptRequest, ScriptStatements};
use model::error::Result;

use crate::ffi::call::{Reply, export};
use crate::ffi::datum::Cell;
use crate::storage::sources;

export!(
    undo_sql(since, until, tables, source, on_conflict),
    undo_transaction(txn, tables, source, on_conflict),
    replay_sql(since, until, tables, source)
);

fn script(source: Source, range: SeqRange, tables: Option<Vec<String>>, kind: ScriptKind) -> Result<Reply> {
    let tables = Selection::new(std::slice::from_ref(&source), tables.as_deref())?;
    let statements = ScriptStatements::new(ScriptRequest { source, range, tables, kind })?;
    Ok(Reply::Rows(Box::new(statements.map(|statement| Ok(vec![Cell::text(statement?)])))))
}

fn undo_sql(
    since: FixedMoment,
    until: FixedMoment,
    tables: Option<Vec<String>>,
    source: Option<String>,
    on_conflict: String,
) -> Result<Reply> {
    let source = sources::named(source.as_deref())?;
    let range = range::transactions_between(&source, &since, &until)?;
    script(source, range, tables, ScriptKind::undo(&on_conflict)?)
}

fn undo_transaction(
    txn: FixedMoment,
    tables: Option<Vec<String>>,
    source: Option<String>,
    on_conflict: String,
) -> Result<Reply> {
    let source = sources::named(source.as_deref())?;
    let range = range::transaction_named(&source, &txn)?;
    script(source, range, tables, ScriptKind::undo(&on_conflict)?)
}

fn replay_sql(
    since: FixedMoment,
    until: FixedMoment,
    tables: Option<Vec<String>>,
    source: Option<String>,
) -> Result<Reply> {
    let source = sources::named(source.as_deref())?;
    let range = range::transactions_between(&source, &since, &until)?;
    script(source, range, tables, ScriptKind::Replay)
}
