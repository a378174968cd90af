//! Scripts for MySQL: `undo_sql`, `undo_transaction`, `undo_changes` and `replay_sql`, and `undo_conflicts`.

use engine::query::{FixedMoment, Selection, Source, range};
use engine::recovery::{ScriptOptions, ScriptRequest, ScriptStatements, UndoChoice, UndoConflict, UndoConflicts};
use model::change::Seq;
use model::error::Result;

use crate::ffi::call::{Reply, export};
use crate::ffi::datum::Cell;
use crate::storage::sources;

export!(
    undo_sql(since, until, tables, source, on_conflict, triggers),
    undo_transaction(txn, tables, source, on_conflict, triggers),
    undo_changes(seqs, source, on_conflict, triggers),
    undo_conflicts(seqs, source),
    replay_sql(since, until, tables, source)
);

fn script(source: Source, choice: UndoChoice, options: ScriptOptions) -> Result<Reply> {
    let statements = ScriptStatements::new(ScriptRequest { source, choice, options })?;
    Ok(Reply::texts(statements))
}

fn selection(source: &Source, tables: Option<Vec<String>>) -> Result<Selection> {
    Selection::new(std::slice::from_ref(source), tables.as_deref())
}

fn undo_sql(
    since: FixedMoment,
    until: FixedMoment,
    tables: Option<Vec<String>>,
    source: Option<String>,
    on_conflict: String,
    triggers: String,
) -> Result<Reply> {
    let options = ScriptOptions::undo(&on_conflict, &triggers)?;
    let source = sources::named(source.as_deref())?;
    let choice =
        UndoChoice::Between(range::transactions_between(&source, &since, &until)?, selection(&source, tables)?);
    script(source, choice, options)
}

fn undo_transaction(
    txn: FixedMoment,
    tables: Option<Vec<String>>,
    source: Option<String>,
    on_conflict: String,
    triggers: String,
) -> Result<Reply> {
    let options = ScriptOptions::undo(&on_conflict, &triggers)?;
    let source = sources::named(source.as_deref())?;
    let choice = UndoChoice::Transaction(range::transaction_named(&source, &txn)?, selection(&source, tables)?);
    script(source, choice, options)
}

fn undo_changes(seqs: Vec<Seq>, source: Option<String>, on_conflict: String, triggers: String) -> Result<Reply> {
    let options = ScriptOptions::undo(&on_conflict, &triggers)?;
    script(sources::named(source.as_deref())?, UndoChoice::Changes(seqs), options)
}

fn undo_conflicts(seqs: Vec<Seq>, source: Option<String>) -> Result<Reply> {
    let conflicts = UndoConflicts::new(sources::named(source.as_deref())?, UndoChoice::Changes(seqs))?;
    let row = |UndoConflict { table, key, column, expected, found, seq }| {
        let jsonb = |document: Option<Vec<u8>>| Cell::optional(document, Cell::bytes);
        let seq = Cell::optional(seq, |seq| Cell::BigInt(seq.0));
        vec![Cell::text(table), jsonb(key), Cell::optional(column, Cell::text), jsonb(expected), jsonb(found), seq]
    };
    Ok(Reply::Rows(Box::new(conflicts.map(move |conflict| conflict.map(row)))))
}

fn replay_sql(
    since: FixedMoment,
    until: FixedMoment,
    tables: Option<Vec<String>>,
    source: Option<String>,
) -> Result<Reply> {
    let source = sources::named(source.as_deref())?;
    let choice =
        UndoChoice::Between(range::transactions_between(&source, &since, &until)?, selection(&source, tables)?);
    script(source, choice, ScriptOptions::REPLAY)
}
