//! Counts changes by table, operation and bucket of time, from the packs' outlines alone.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use model::change::Op;
use model::error::{Error, ErrorCode, Result};
use model::position::Time;
use model::version::VersionId;
use rustc_hash::FxHashMap;

use super::moment::FixedMoment;
use super::range::feed_ranges;
use super::selection::Selection;
use super::source::Source;
use crate::history::{Direction, SeqRange};

/// One row of `change_counts`.
#[derive(Debug, PartialEq, Eq)]
pub struct ChangeCount {
    pub starts_at: Time,
    pub table_name: String,
    pub op: &'static str,
    pub changes: u64,
}

const YEAR: Duration = Duration::from_hours(366 * 24);
const LONGEST_BUCKET: Duration = YEAR.saturating_mul(100);
const FURTHEST_ALIGNMENT: Duration = YEAR.saturating_mul(10_000);

/// Cuts time into buckets of equal length.
#[derive(Clone, Copy)]
pub struct TimeBuckets {
    microseconds: i64,
    aligned_to: Time,
}

impl TimeBuckets {
    /// One of the buckets begins at `aligned_to`.
    pub fn new(length: Duration, aligned_to: Time) -> Result<Self> {
        let microseconds = length.as_micros() as i64;
        if length > LONGEST_BUCKET || microseconds == 0 {
            return Err(Error::new(
                ErrorCode::BadArgument,
                "bucket is no usable length of time",
                "Changes are counted in buckets that each last this long.",
                "Give an interval above zero and of at most 100 years, such as '1 hour'.",
            ));
        }
        if aligned_to.0.unsigned_abs() > FURTHEST_ALIGNMENT.as_micros() as u64 {
            return Err(Error::new(
                ErrorCode::BadArgument,
                "aligned_to is no usable time",
                "It is infinite, or many thousands of years away.",
                "Give a time at which one of the buckets is to begin, such as '2026-01-01 00:00'.",
            ));
        }
        Ok(Self { microseconds, aligned_to })
    }

    fn start_of(self, time: Time) -> Time {
        let since_aligned = i128::from(time.0) - i128::from(self.aligned_to.0);
        Time(time.0.saturating_sub(since_aligned.rem_euclid(self.microseconds.into()) as i64))
    }
}

/// The counts of the feed between two moments, in the order of their buckets and tables. Rows of a first copy are left out.
pub fn change_counts(
    source: &Source,
    buckets: TimeBuckets,
    since: &FixedMoment,
    until: &FixedMoment,
    tables: Option<&[String]>,
) -> Result<impl Iterator<Item = Result<ChangeCount>> + use<>> {
    let sources = std::slice::from_ref(source);
    let unread = feed_ranges(sources, since, until)?[0];
    let mut counter =
        BucketCounter { source: source.clone(), buckets, tables: Selection::new(sources, tables)?, unread };
    let mut counts = Vec::new().into_iter();
    Ok(std::iter::from_fn(move || {
        while counts.len() == 0 && !counter.unread.is_empty() {
            match counter.next_bucket() {
                Ok(next) => counts = next.into_iter(),
                Err(error) => return Some(Err(error)),
            }
        }
        counts.next().map(Ok)
    }))
}

struct BucketCounter {
    source: Source,
    buckets: TimeBuckets,
    tables: Selection,
    unread: SeqRange,
}

impl BucketCounter {
    /// Counts the bucket of the first unread change. Times rise with the seq, so a bucket is one range of seqs.
    fn next_bucket(&mut self) -> Result<Vec<ChangeCount>> {
        let after = self.unread.after;
        let mut commit_log = self.source.history.commit_log();
        let time = commit_log.holding(after.next()).map(|stored| stored.commit.time).unwrap_or_default();
        let starts_at = self.buckets.start_of(time);
        let rest = SeqRange::new(after.next(), self.unread.last);
        let later = commit_log.first_beyond(rest, &|commit| self.buckets.start_of(commit.time) > starts_at);
        let last = later.map_or(rest.last, |later| later.first_seq.previous());
        self.unread.after = last;

        let by_version = self.count_by_version(SeqRange::new(after, last));
        self.source.require_kept(after)?;
        let mut by_name: BTreeMap<_, u64> = BTreeMap::new();
        for ((version, op), changes) in by_version {
            let name = &self.source.history.layout(version).version.name;
            if self.tables.has(name) {
                *by_name.entry((name.to_string(), op)).or_default() += changes;
            }
        }
        let count = |((table_name, op), changes)| ChangeCount { starts_at, table_name, op, changes };
        Ok(by_name.into_iter().map(count).collect())
    }

    fn count_by_version(&self, range: SeqRange) -> FxHashMap<(VersionId, &'static str), u64> {
        let mut counts = FxHashMap::default();
        self.source.history.scan_streaks(range, Direction::Forward, &mut |streak| {
            if streak.effect.op != Op::Snapshot {
                *counts.entry((streak.effect.version, streak.effect.op.name())).or_default() += streak.changes();
            }
            ControlFlow::Continue(())
        });
        counts
    }
}
