//! The feed: `changes_since`, `row_history`, and what the functions for consumers in `sql/66-consumers.sql` ask for.

use engine::history::{Direction, SeqRange, SourceId, StoredCommit};
use engine::query::views::{MergedRows, ViewField, ViewOrder, ViewRows};
use engine::query::{Feed, FeedEntry, FixedMoment, Selection, Source, consumer, names, range, row_history};
use model::change::Seq;
use model::error::Result;
use model::moment::Moment;

use crate::fdw::view_columns;
use crate::ffi::call::{Jsonb, Reply, Row, export};
use crate::ffi::catalog;
use crate::ffi::datum::Cell;
use crate::ffi::scan::in_callers_snapshot;
use crate::registry;
use crate::storage::sources;

export!(
    changes_since(since, until, tables, source),
    row_history(table_name, key, source),
    place(start_at, source),
    selection(tables, source),
    batch_end(source_id, after, tables, max_rows),
    changes_between(source_id, after, tables, last),
    time_of(source_id, moment),
    txn_of(source_id, moment),
    is_own_version()
);

/// The entry as a row of the view `changes`.
fn change_row(source: &Source, entry: FeedEntry) -> Result<Row> {
    view_columns::CHANGES.iter().map(|column| (column.cell)(source, &entry)).collect()
}

pub(super) fn change_rows(source: Source, entries: impl Iterator<Item = Result<FeedEntry>> + 'static) -> Reply {
    Reply::Rows(Box::new(entries.map(move |entry| change_row(&source, entry?))))
}

fn changes_since(
    since: FixedMoment,
    until: Option<FixedMoment>,
    tables: Option<Vec<String>>,
    source: Option<String>,
) -> Result<Reply> {
    let until = until.unwrap_or_else(FixedMoment::latest);
    let fits_any_source = |at: &FixedMoment| matches!(at.moment, Moment::Clock(_) | Moment::Earliest | Moment::Latest);
    let mut sources = sources::all();
    if sources.is_empty() || source.is_some() || !fits_any_source(&since) || !fits_any_source(&until) {
        sources = vec![sources::named(source.as_deref())?];
    }
    let ranges = range::feed_ranges(&sources, &since, &until)?;
    let tables = Selection::new(&sources, tables.as_deref())?;
    let feeds = sources.into_iter().zip(ranges).map(|(source, range)| {
        let entries: ViewRows<FeedEntry> = Box::new(Feed::new(&source, range, Direction::Forward, tables.clone()));
        (source, entries)
    });
    let mut merged = MergedRows::new(feeds, ViewOrder { fields: vec![ViewField::Time], direction: Direction::Forward });
    Ok(Reply::stream(move || merged.next_row()?.map(|(source, entry)| change_row(source, entry)).transpose()))
}

fn row_history(table_name: String, key: Jsonb, source: Option<String>) -> Result<Reply> {
    let source = sources::named(source.as_deref())?;
    let entries = row_history::row_history(&source, &names::parse(&table_name)?, &key.0)?;
    Ok(change_rows(source, entries))
}

/// The seq after which a new consumer starts.
fn place(start_at: FixedMoment, source: Option<String>) -> Result<Reply> {
    let start = consumer::start(&sources::named(source.as_deref())?, &start_at)?;
    Ok(Reply::Value(Cell::BigInt(start.0)))
}

fn selection(tables: Option<Vec<String>>, source: Option<String>) -> Result<Reply> {
    let stored = selection_to_store(&sources::named(source.as_deref())?, tables)?;
    Ok(Reply::Value(Cell::optional(stored, Cell::Texts)))
}

/// Whole names and patterns, which mean the same for ever. Names are checked if the source has listed its tables.
pub(super) fn selection_to_store(source: &Source, tables: Option<Vec<String>>) -> Result<Option<Vec<String>>> {
    let Some(tables) = tables else { return Ok(None) };
    if !registry::is_changed_in_this_transaction(source.id) {
        FixedMoment::latest().await_in(source, source.caller.wait_limit())?;
    }
    if source.history.watermark()?.seq == Seq::NONE {
        Selection::stored(Some(&tables))?;
        return Ok(Some(tables));
    }
    Selection::to_store(source, &tables).map(Some)
}

fn batch_end(source_id: i32, after: i64, tables: Option<Vec<String>>, max_rows: i32) -> Result<Reply> {
    let source = sources::open(SourceId(source_id))?;
    let tables = Selection::stored(tables.as_deref())?;
    let end = consumer::batch_end(&source, Seq(after), tables, max_rows.unsigned_abs().into())?;
    Ok(Reply::Value(Cell::BigInt(end.0)))
}

fn changes_between(source_id: i32, after: i64, tables: Option<Vec<String>>, last: i64) -> Result<Reply> {
    let source = sources::open(SourceId(source_id))?;
    let range = SeqRange::new(Seq(after), Seq(last));
    let feed = Feed::new(&source, range, Direction::Forward, Selection::stored(tables.as_deref())?);
    Ok(change_rows(source, feed))
}

/// The transaction that holds a moment, as the caller's snapshot has it.
fn transaction_at(source_id: i32, moment: i64) -> Result<Option<StoredCommit>> {
    in_callers_snapshot(|| Ok(sources::open(SourceId(source_id))?.history.commit_log().holding(Seq(moment))))
}

fn time_of(source_id: i32, moment: i64) -> Result<Reply> {
    let stored = transaction_at(source_id, moment)?;
    Ok(Reply::Value(Cell::optional(stored, |stored| Cell::Time(stored.commit.time))))
}

fn txn_of(source_id: i32, moment: i64) -> Result<Reply> {
    let stored = transaction_at(source_id, moment)?;
    Ok(Reply::Value(Cell::optional(stored, |stored| Cell::BigInt(stored.first_seq.0))))
}

/// Health asks this before it reads the history, since it must answer while the library and the SQL disagree.
fn is_own_version() -> Result<Reply> {
    Ok(Reply::Value(Cell::Bool(catalog::is_own_version())))
}
