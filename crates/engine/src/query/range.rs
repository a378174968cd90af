//! From the two moments that a user names to the range of changes between them.
//!
//! An empty answer would pass for "nothing happened", so bounds that can have no other answer are errors. The one
//! exception is an `until` of `latest`. It is the end of the caller's snapshot, which a `since` that was waited for may
//! rightly lie beyond.

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::moment::Moment;

use super::locate::Located;
use super::moment::FixedMoment;
use super::source::Source;
use crate::history::SeqRange;

fn swapped(since: &FixedMoment, until: &FixedMoment) -> Error {
    let detail = format!("since is {}, and until is {}.", since.text, until.text);
    Error::new(ErrorCode::BadArgument, "since lies after until", detail, "Give the earlier one first.")
}

fn in_order(range: SeqRange, since: &FixedMoment, until: &FixedMoment) -> Result<SeqRange> {
    if range.after > range.last && until.moment != Moment::Latest {
        return Err(swapped(since, until));
    }
    Ok(SeqRange::new(range.after, range.last.max(range.after)))
}

/// The whole transactions between two moments.
pub fn transactions_between(source: &Source, since: &FixedMoment, until: &FixedMoment) -> Result<SeqRange> {
    let range = SeqRange::new(since.resolve(source)?, until.resolve(source)?);
    in_order(range, since, until)
}

/// The one transaction that a seq, a GTID or the position of its end names.
pub fn transaction_named(source: &Source, moment: &FixedMoment) -> Result<SeqRange> {
    let last = moment.resolve(source)?;
    // With `exact` off, the nearest moment stands in for one outside the history.
    let is_in_history = matches!(moment.locate(source)?, Located::At(_));
    let holding = source.history.commit_log().holding(last).filter(|_| is_in_history);
    let named = holding.filter(|stored| match &moment.moment {
        Moment::Seq(_) => stored.first_seq > Seq(0),
        Moment::Gtids(gtids) => stored.commit.gtid().is_some_and(|own| gtids.is_just(&own)),
        Moment::Position(position) => stored.first_seq > Seq(0) && stored.commit.place.position == *position,
        _ => false,
    });
    match named {
        Some(stored) => Ok(SeqRange::new(stored.first_seq.previous(), last)),
        None => Err(Error::new(
            ErrorCode::BadArgument,
            format!("{} names no single transaction", moment.text),
            "It takes the seq, GTID or end position of one transaction that changed a captured table.",
            "The view mysql_cdc.transactions lists them. For several, use mysql_cdc.undo_sql().",
        )),
    }
}

/// The range of the feed in each of the sources.
pub fn feed_ranges(sources: &[Source], since: &FixedMoment, until: &FixedMoment) -> Result<Vec<SeqRange>> {
    if since.time.zip(until.time).is_some_and(|(since, until)| since > until) {
        return Err(swapped(since, until));
    }
    let mut ranges = Vec::new();
    let mut ends_before_all = true;
    for source in sources {
        let after = feed_bound(since, source)?;
        let last = feed_bound(until, source)?;
        ends_before_all &= last.is_none();
        ranges.push(SeqRange::new(after.unwrap_or_default(), last.unwrap_or_default()));
    }
    if ends_before_all && let Some(source) = sources.first() {
        until.seq_or_refusal(source, Located::BeforeStart)?;
    }
    ranges.into_iter().map(|range| in_order(range, since, until)).collect()
}

/// Unlike elsewhere, a seq is not rounded to its transaction's end, so that paging by the last one seen misses nothing.
/// It gives `None` for a moment before the start of capture.
fn feed_bound(moment: &FixedMoment, source: &Source) -> Result<Option<Seq>> {
    let located = moment.await_in(source, source.caller.wait_limit())?;
    moment.require_datable(source)?;
    match (located, &moment.moment) {
        (Located::At(_), &Moment::Seq(seq)) if seq > 0 => {
            if Seq(seq) < source.horizon() {
                return Err(source.no_history_at(&moment.text));
            }
            Ok(Some(Seq(seq)))
        }
        (Located::BeforeStart, _) if source.horizon() == Seq(0) => Ok(None),
        (located, _) => moment.seq_or_refusal(source, located).map(Some),
    }
}
