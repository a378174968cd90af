//! The feed: `changes_since`, `row_history`, and what the functions for consumers in `sql/66-consumers.sql` ask for.

use engine::history::{Direction, SeqRange, SourceId};
use engine::query::feed::MergedFeed;
use engine::query::{Feed, FeedEntry, FixedMoment, Selection, Source, consumer, names, range, row_history as story};
use model::change::Seq;
use model::error::Result;
use model::moment::Moment;
use model::progress::Commit;

use crate::ffi::call::{Jsonb, Reply, Row, export};
use crate::ffi::datum::Cell;
use crate::registry;
use crate::storage::sources;

export!(
    changes_since(since, until, tables, source),
    row_history(table_name, key, source),
    place(start_at, source),
    selection(tables, source),
    batch_end(source_id, after, tables, max_rows),
    changes_between(source_id, after, tables, last)
);

/// The entry as a row of the view `changes`.
fn change_row(source: &Source, entry: FeedEntry) -> Result<Row> {
    let change = &entry.change;
    let commit = entry.commit.as_deref();
    Ok(vec![
        Cell::text(source.name().to_owned()),
        Cell::text(entry.layout.version.name.to_string()),
        Cell::BigInt(change.seq.0),
        Cell::BigInt(change.txn.0),
        Cell::optional(commit, |commit| Cell::Time(commit.time)),
        Cell::text(change.op.name()),
        Cell::text(change.origin.name()),
        Cell::optional(entry.key()?, Cell::shown_row),
        Cell::optional(entry.before()?, Cell::shown_row),
        Cell::optional(entry.after(), |row| Cell::shown_row(row.to_vec())),
        Cell::optional(entry.changed_columns(), Cell::Texts),
        Cell::optional(commit, |commit| Cell::text(commit.place.position.to_string())),
        Cell::optional(commit.and_then(Commit::gtid), |gtid| Cell::text(gtid.to_string())),
        Cell::optional(commit.and_then(|commit| commit.connection_id), |id| Cell::BigInt(id.into())),
        Cell::optional(change.op.ddl_kind(), Cell::text),
        Cell::optional(entry.statement.as_deref(), |text| Cell::text(text.to_owned())),
    ])
}

fn change_rows(source: Source, entries: impl Iterator<Item = Result<FeedEntry>> + 'static) -> Reply {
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
    let feeds =
        sources.iter().zip(ranges).map(|(source, range)| Feed::new(source, range, Direction::Forward, tables.clone()));
    let mut merged = MergedFeed::new(feeds.collect());
    Ok(Reply::stream(move || merged.next_entry()?.map(|(source, entry)| change_row(source, entry)).transpose()))
}

fn row_history(table_name: String, key: Jsonb, source: Option<String>) -> Result<Reply> {
    let source = sources::named(source.as_deref())?;
    let entries = story::row_history(&source, &names::parse(&table_name)?, &key.0)?;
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
