//! Searches the stored transactions for a time, a seq, a binlog position or a set of GTIDs.
//!
//! Positions and GTIDs compare only within an [epoch](model::progress::Epoch), so each epoch is searched by itself.

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::gtid::GtidSet;
use model::position::{Position, Time};
use model::progress::{Commit, HistoryPoint, Progress};

use super::source::Source;
use crate::history::{SeqRange, Watermark};

pub const FORMS: &str = "A moment is a timestamp, an interval such as '10 minutes ago', a seq, a binlog position such \
                         as 'binlog.000007:1234', a GTID, 'before <seq or GTID>', 'earliest' or 'latest'.";

/// Where a moment lies in a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Located {
    At(Seq),
    BeforeStart,
    NotReached,
}

/// Which end of a transaction is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    Before,
    After,
}

/// The part of an epoch that readers see.
struct VisibleEpoch {
    first: HistoryPoint,
    last: HistoryPoint,
}

fn visible_epochs(progress: &Progress) -> Vec<VisibleEpoch> {
    let watermark = progress.watermark();
    let is_visible = |point: &HistoryPoint| point.seq <= watermark.seq;
    let mut visible = Vec::new();
    for epoch in &progress.epochs {
        if let Some(first) = epoch.first.clone().filter(is_visible) {
            let last = epoch.last.clone().filter(is_visible).unwrap_or_else(|| watermark.clone());
            visible.push(VisibleEpoch { first, last });
        }
    }
    visible
}

/// The end of the last transaction of the range that is not beyond.
fn last_before(source: &Source, range: SeqRange, is_beyond: impl Fn(&Commit) -> bool) -> Located {
    let beyond = source.history.commit_log().first_beyond(range, &is_beyond);
    Located::At(beyond.map_or(range.last, |beyond| beyond.first_seq.previous()))
}

pub fn by_time(source: &Source, time: Time, watermark: Watermark) -> Located {
    if time >= watermark.clock {
        return Located::NotReached;
    }
    last_before(source, SeqRange::new(Seq::NONE, watermark.seq), |commit| commit.time > time)
}

pub fn after_seq(source: &Source, seq: Seq, last: Seq) -> Located {
    if seq > last {
        return Located::NotReached;
    }
    Located::At(source.history.commit_log().end_of_transaction(seq, last))
}

pub fn before_seq(source: &Source, seq: Seq, last: Seq) -> Located {
    if seq == Seq(1) {
        return Located::At(Seq(0));
    }
    if seq > last {
        return Located::NotReached;
    }
    let holding = source.history.commit_log().holding(seq);
    Located::At(holding.map_or(Seq::NONE, |holding| holding.first_seq.previous()))
}

pub fn by_position(source: &Source, position: &Position, when: &str) -> Result<Located> {
    let progress = source.history.progress()?;
    let epochs = visible_epochs(&progress);
    let is_in_series = |point: &HistoryPoint| point.position.series() == position.series();
    if !epochs.iter().any(|epoch| is_in_series(&epoch.first)) {
        let message = format!("source \"{}\" has no file {}", source.name(), position.file);
        let detail = format!("The source's binlog is at {}.", progress.resume_point.position);
        return Err(Error::new(ErrorCode::BadArgument, message, detail, FORMS));
    }
    let mut matches = Vec::new();
    for (index, VisibleEpoch { first, last }) in epochs.iter().enumerate() {
        if !is_in_series(first) || first.position > *position {
            continue;
        }
        if *position <= last.position {
            let range = SeqRange::new(first.seq, last.seq);
            matches.push(last_before(source, range, |commit| commit.place.position > *position));
            continue;
        }
        let Some(VisibleEpoch { first: next, .. }) = epochs.get(index + 1) else {
            matches.push(Located::NotReached);
            continue;
        };
        let is_in_gap = is_in_series(next) && *position < next.position && progress.gap_at(last.seq.next()).is_some();
        if is_in_gap {
            matches.push(Located::At(next.seq.previous()));
        }
    }
    only_match(source, &matches, when)
}

pub fn by_gtids(source: &Source, gtids: &GtidSet, edge: Edge, when: &str) -> Result<Located> {
    let progress = source.history.progress()?;
    let epochs = visible_epochs(&progress);
    if epochs.iter().all(|epoch| epoch.last.gtids.is_none()) {
        let message = format!("source \"{}\" has no GTIDs", source.name());
        let hint = "Name the moment by time, seq or position.";
        return Err(Error::new(ErrorCode::BadArgument, message, "Its server logs none.", hint));
    }
    let has_all = |point: &HistoryPoint| point.gtids.as_ref().is_some_and(|executed| executed.contains_all(gtids));
    let mut matches = Vec::new();
    for (index, VisibleEpoch { first, last }) in epochs.iter().enumerate() {
        let previous = index.checked_sub(1).map(|index| &epochs[index].last);
        // After a failover, an epoch's first point is that of its first transaction, so the search starts before it.
        let continued = previous.filter(|previous| progress.gap_at(previous.seq.next()).is_none());
        let start = continued.unwrap_or(first);
        if has_all(start) {
            let is_very_start = continued.is_none() && first.gtids.as_ref() == Some(gtids);
            if edge == Edge::After && is_very_start {
                matches.push(Located::At(first.seq));
            } else if previous.is_some_and(|previous| !has_all(previous)) {
                // They were executed inside the gap before this epoch.
                matches.push(Located::At(first.seq.previous()));
            }
        } else if has_all(last) {
            matches.push(Located::At(completing(source, gtids, edge, SeqRange::new(start.seq, last.seq))));
        } else if index + 1 == epochs.len() {
            matches.push(Located::NotReached);
        }
    }
    only_match(source, &matches, when)
}

/// An edge of the transaction within the range that is the last of the GTIDs. If that one changed no captured table,
/// both its edges are the end of the stored transaction before it.
fn completing(source: &Source, gtids: &GtidSet, edge: Edge, range: SeqRange) -> Seq {
    let mut commit_log = source.history.commit_log();
    let has_all = |commit: &Commit| commit.place.executed().is_some_and(|executed| executed.contains_all(gtids));
    let Some(found) = commit_log.first_beyond(range, &has_all) else { return range.last };
    let is_one_of_them = found.commit.gtid().is_some_and(|own| gtids.contains(&own));
    if edge == Edge::After && is_one_of_them {
        commit_log.end_of_transaction(found.first_seq, range.last)
    } else {
        found.first_seq.previous()
    }
}

fn only_match(source: &Source, matches: &[Located], when: &str) -> Result<Located> {
    match matches {
        [] => Ok(Located::BeforeStart),
        [only] => Ok(*only),
        _ => Err(Error::new(
            ErrorCode::BadArgument,
            format!("the moment {when} is ambiguous"),
            format!(
                "Source \"{}\" has read more than one log, after a failover or a reset, and it fits several.",
                source.name()
            ),
            "Name the moment by time or by seq.",
        )),
    }
}
