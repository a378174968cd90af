//! Typed reads, the story of a row, differences, and scripts.

use std::sync::Arc;

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::layout::Layout;
use model::moment::Moment;
use model::projection::Projection;
use model::version::SchemaState;

use super::reading::{swapped, table_at};
use crate::ffi::call::{ArgumentType, Jsonb, Reply, export};
use crate::ffi::datum::Cell;
use crate::ffi::entry::fdw;
use crate::read::moment::FixedMoment;
use crate::read::names::{self, Selection};
use crate::read::script::{Plan, Purpose};
use crate::read::table::{self, TableAt};
use crate::read::{diff, story};
use crate::storage::commit_log::CommitLog;
use crate::storage::meta::Source;

export!(
    handler(),
    typed_as_of(foreign_table, at),
    row_history(table_name, key, source),
    blame(table_name, key, at, source),
    diff(table_name, since, until, source),
    schema_as_of(table_name, at, source),
    undo_sql(since, until, tables, source, on_conflict),
    undo_transaction(txn, tables, source, on_conflict),
    replay_sql(since, until, tables, source)
);

fn handler() -> Result<Reply> {
    Ok(Reply::Value(fdw::routine()))
}

fn typed_as_of(foreign_table: ArgumentType, at: FixedMoment) -> Result<Reply> {
    let (foreign, target) = (fdw::readable_table(foreign_table.0)?, at);
    let source = foreign.source()?;
    let table = foreign.at(&source, table::moment_of(&source, &foreign.remote(), &target)?, &target.text)?;
    let mut scan = foreign.open_at(table, |_| true)?;
    Ok(Reply::Rows(Box::new(std::iter::from_fn(move || {
        let mut row = vec![Cell::Null; scan.width()];
        scan.next(|attribute, cell| row[attribute] = cell.made()).map(|found| found.then_some(row)).transpose()
    }))))
}

/// The table that has the name at the moment, or else the last one that had it.
pub(super) fn newest_table(source: &Source, name: &str, moment: Seq) -> Result<Arc<Layout>> {
    let name = names::parse(name)?;
    let present = names::at(source, &name, moment)?.filter(|layout| layout.version.captured);
    let newest = names::versions(source, &name)?.find(|held| held.captured).map(|held| source.id.layout(held.id));
    present.or(newest).ok_or_else(|| names::missing(source, &name, ""))
}

fn row_history(table_name: String, key: Jsonb, source: Option<String>) -> Result<Reply> {
    let source = Source::named(source.as_deref())?;
    let last = FixedMoment::parse("latest")?.resolve(&source)?;
    let layout = newest_table(&source, &table_name, last)?;
    let entries = story::row_history(&source, &layout, &key.0, last)?;
    Ok(Reply::Rows(Box::new(entries.map(move |entry| entry?.into_row(&source.name)))))
}

fn blame(table_name: String, key: Jsonb, at: FixedMoment, source: Option<String>) -> Result<Reply> {
    let blames = story::blame(table_at(&table_name, &at, &source)?, &key.0)?;
    Ok(Reply::rows(blames.into_iter().map(|blame| {
        let entry = blame.entry.as_deref();
        let commit = entry.and_then(|entry| entry.commit.as_deref());
        vec![
            Cell::text(blame.column),
            Cell::bytes(blame.value),
            Cell::optional(entry, |entry| Cell::BigInt(entry.change.seq.0)),
            Cell::optional(commit, |commit| Cell::Time(commit.time)),
            Cell::optional(entry, |entry| Cell::text(entry.change.origin.name())),
            Cell::optional(commit.and_then(|commit| commit.gtid()), |gtid| Cell::text(gtid.to_string())),
            Cell::optional(commit.and_then(|commit| commit.connection_id), |id| Cell::BigInt(id.into())),
            Cell::optional(entry.and_then(|entry| entry.statement.as_deref()), |text| Cell::text(text.to_owned())),
        ]
    })))
}

fn diff(table_name: String, since: FixedMoment, until: FixedMoment, source: Option<String>) -> Result<Reply> {
    let differences = diff::diff(
        table_at(&table_name, &since, &source)?,
        table_at(&table_name, &until, &source)?,
        Projection::through_namesakes,
    )?;
    Ok(Reply::Rows(Box::new(differences.map(|found| {
        let diff::Difference { key, before, after, changed } = found?;
        let op = match (&before, &after) {
            (None, _) => "insert",
            (_, None) => "delete",
            _ => "update",
        };
        let [key, before, after] = [key, before, after].map(|row| Cell::optional(row, Cell::bytes));
        Ok(vec![Cell::text(op), key, before, after, Cell::optional(changed, Cell::Texts)])
    }))))
}

fn schema_as_of(table_name: String, at: FixedMoment, source: Option<String>) -> Result<Reply> {
    let (source, name, target) = (Source::named(source.as_deref())?, names::parse(&table_name)?, at);
    let moment = table::moment_of(&source, &name, &target)?;
    let in_gap = source.id.progress()?.gap_at(moment).is_some();
    // The schema needs no copy of the rows. Where it is in doubt, so are they, for the same reason.
    let known = names::at(&source, &name, moment)?
        .filter(|layout| layout.version.captured && layout.version.schema_state == SchemaState::Known && !in_gap);
    let layout =
        known.map_or_else(|| TableAt::at(&source, &name, moment, &target.text).map(|table| table.layout), Ok)?;
    let key = &layout.version.definition.key;
    let columns = layout.table_order().zip(1..).map(|(column, ordinal)| {
        let in_key = Cell::optional(key.iter().position(|id| *id == column.id), |index| Cell::Int(index as i32 + 1));
        vec![
            Cell::Int(ordinal),
            Cell::text(column.name.clone()),
            Cell::text(column.declared.clone()),
            Cell::Bool(column.nullable),
            in_key,
        ]
    });
    Ok(Reply::rows(columns.collect::<Vec<_>>()))
}

fn script(source: Source, range: (Seq, Seq), tables: Option<Vec<String>>, purpose: Purpose) -> Result<Reply> {
    let tables = Selection::new(std::slice::from_ref(&source), tables.as_deref())?;
    let statements = Plan::script(source, range, tables, purpose)?;
    Ok(Reply::Rows(Box::new(statements.map(|statement| Ok(vec![Cell::text(statement?)])))))
}

fn range(since: FixedMoment, until: FixedMoment, source: &Source) -> Result<(Seq, Seq)> {
    let (first, last) = (since.resolve(source)?, until.resolve(source)?);
    match (first > last, &until.moment) {
        // A moment that was waited for may lie beyond the caller's snapshot.
        (true, Moment::Latest) => Ok((first, first)),
        (true, _) => Err(swapped(&since, &until)),
        (false, _) => Ok((first, last)),
    }
}

fn purpose(on_conflict: &str) -> Result<Purpose> {
    match on_conflict.trim().to_lowercase().as_str() {
        "refuse" => Ok(Purpose::UndoOrRefuse),
        "skip" => Ok(Purpose::UndoOrSkip),
        "overwrite" => Ok(Purpose::Overwrite),
        other => Err(Error::new(
            ErrorCode::BadArgument,
            format!("invalid on_conflict \"{other}\""),
            "It is none of the three.",
            "Pass refuse, skip or overwrite.",
        )),
    }
}

fn undo_sql(
    since: FixedMoment,
    until: FixedMoment,
    tables: Option<Vec<String>>,
    source: Option<String>,
    on_conflict: String,
) -> Result<Reply> {
    let source = Source::named(source.as_deref())?;
    let range = range(since, until, &source)?;
    script(source, range, tables, purpose(&on_conflict)?)
}

fn replay_sql(
    since: FixedMoment,
    until: FixedMoment,
    tables: Option<Vec<String>>,
    source: Option<String>,
) -> Result<Reply> {
    let source = Source::named(source.as_deref())?;
    let range = range(since, until, &source)?;
    script(source, range, tables, Purpose::Replay)
}

fn undo_transaction(
    txn: FixedMoment,
    tables: Option<Vec<String>>,
    source: Option<String>,
    on_conflict: String,
) -> Result<Reply> {
    let (source, target) = (Source::named(source.as_deref())?, txn);
    let last = target.resolve(&source)?;
    let named = CommitLog::open(source.id).holding(last).filter(|(first, commit)| match &target.moment {
        Moment::Seq(_) => *first > Seq(0),
        Moment::Gtids(gtids) => commit.gtid().is_some_and(|own| gtids.is_just(&own)),
        _ => false,
    });
    let Some((first, _)) = named else {
        let (detail, hint) = (
            "It takes the seq or GTID of one transaction that changed a captured table.",
            "The view mysql_cdc.transactions lists them. For several, use mysql_cdc.undo_sql().",
        );
        return Err(Error::new(
            ErrorCode::BadArgument,
            format!("{} names no single transaction", target.text),
            detail,
            hint,
        ));
    };
    script(source, (first.previous(), last), tables, purpose(&on_conflict)?)
}
