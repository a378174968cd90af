//! The feed, and tables and rows as they stood.

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::moment::Moment;

use crate::ffi::call::{CText, Jsonb, Reply, export};
use crate::ffi::datum::Cell;
use crate::ffi::scan::Direction;
use crate::ffi::{log, settings};
use crate::read::feed::Feed;
use crate::read::moment::{FixedMoment, Found};
use crate::read::names::{self, Selection};
use crate::read::rows::{TableRows, row_with_key};
use crate::read::table::TableAt;
use crate::storage::meta::Source;

export!(
    moment_in(moment),
    changes_since(since, until, tables, source),
    as_of(table_name, at, source),
    row_as_of(table_name, key, at, source)
);

fn moment_in(moment: CText) -> Result<Reply> {
    let text = moment.0;
    // The statement may be a call of add_source, which has not yet had the chance to hide its URL.
    FixedMoment::parse(&text).inspect_err(|_| log::hide_statement()).map(|_| Reply::Value(Cell::text(text)))
}

/// Unlike elsewhere, a `seq` is not rounded. `None` is a moment before the start of capture.
fn bound(target: &FixedMoment, source: &Source) -> Result<Option<Seq>> {
    let found = target.await_in(source, settings::wait())?;
    target.require_clear(source)?;
    match (found, &target.moment) {
        (Found::At(_), &Moment::Seq(seq)) if seq > 0 && Seq(seq) >= source.horizon => Ok(Some(Seq(seq))),
        (Found::At(_), &Moment::Seq(seq)) if seq > 0 => Err(target.before_start(source)),
        (Found::BeforeStart, _) if source.horizon == Seq(0) => Ok(None),
        (found, _) => target.settle(source, found).map(Some),
    }
}

pub(super) fn swapped(since: &FixedMoment, until: &FixedMoment) -> Error {
    let detail = format!("since is {}, and until is {}.", since.text, until.text);
    Error::new(ErrorCode::BadArgument, "since lies after until", detail, "Give the earlier one first.")
}

/// The range of each source. An empty answer would pass for "nothing happened", so bounds that can have no other are
/// errors. `latest` is the caller's snapshot's, which a moment that was waited for may rightly lie beyond.
fn ranges(sources: &[Source], since: &FixedMoment, until: &FixedMoment) -> Result<Vec<(Seq, Seq)>> {
    if since.time.zip(until.time).is_some_and(|(since, until)| since > until) {
        return Err(swapped(since, until));
    }
    let bounds = sources.iter().map(|source| Ok((bound(since, source)?, bound(until, source)?)));
    let bounds = bounds.collect::<Result<Vec<_>>>()?;
    if let Some(source) = sources.first().filter(|_| bounds.iter().all(|(_, last)| last.is_none())) {
        until.settle(source, Found::BeforeStart)?;
    }
    let ranges =
        Vec::from_iter(bounds.iter().map(|(first, last)| (first.unwrap_or_default(), last.unwrap_or_default())));
    if until.moment != Moment::Latest && ranges.iter().any(|(first, last)| first > last) {
        return Err(swapped(since, until));
    }
    Ok(ranges)
}

fn changes_since(
    since: FixedMoment,
    until: Option<String>,
    tables: Option<Vec<String>>,
    source: Option<String>,
) -> Result<Reply> {
    let (since, until) = (since, FixedMoment::parse(&until.unwrap_or_else(|| "latest".into()))?);
    let is_common =
        |target: &FixedMoment| matches!(target.moment, Moment::Clock(_) | Moment::Earliest | Moment::Latest);
    let mut sources = Source::all();
    if sources.is_empty() || source.is_some() || !is_common(&since) || !is_common(&until) {
        sources = vec![Source::named(source.as_deref())?];
    }
    let ranges = ranges(&sources, &since, &until)?;
    let tables = Selection::new(&sources, tables.as_deref())?;
    let feed =
        |(source, range): (Source, _)| (Feed::new(source.id, range, Direction::Forward, tables.clone()), source.name);
    let mut feeds: Vec<_> = sources.into_iter().zip(ranges).map(feed).collect();
    let mut next = move || {
        let mut earliest = None;
        for (index, (feed, _)) in feeds.iter_mut().enumerate() {
            let time = feed.peek()?.map(|entry| (entry.commit.as_ref().map(|commit| commit.time), index));
            earliest = earliest.into_iter().chain(time).min();
        }
        let Some((feed, name)) = earliest.map(|(_, index)| &mut feeds[index]) else { return Ok(None) };
        feed.next().transpose()?.map(|entry| entry.into_row(name)).transpose()
    };
    Ok(Reply::Rows(Box::new(std::iter::from_fn(move || next().transpose()))))
}

/// From the arguments `table_name`, `at` and `source`.
pub(super) fn table_at(name: &str, at: &FixedMoment, source: &Option<String>) -> Result<TableAt> {
    TableAt::find(&Source::named(source.as_deref())?, &names::parse(name)?, at)
}

fn as_of(table_name: String, at: FixedMoment, source: Option<String>) -> Result<Reply> {
    let mut rows = TableRows::all(table_at(&table_name, &at, &source)?);
    let rows = std::iter::from_fn(move || rows.next_row().transpose());
    Ok(Reply::Rows(Box::new(rows.map(|row| Ok(vec![Cell::bytes(row?)])))))
}

fn row_as_of(table_name: String, key: Option<Jsonb>, at: FixedMoment, source: Option<String>) -> Result<Reply> {
    let table = table_at(&table_name, &at, &source)?;
    let Some(key) = key else { return Ok(Reply::Value(Cell::Null)) };
    Ok(Reply::Value(Cell::optional(row_with_key(&table, &key.0)?, Cell::bytes)))
}
