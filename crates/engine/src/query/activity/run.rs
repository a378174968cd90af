//! Says which transactions belong to one run.
//!
//! A run is one connection's changes of one kind, with no long pause. But an `UPDATE` that lacks its `WHERE` is of the
//! same kind as the good ones around it, and MariaDB does not even tell their connections apart. So large transactions
//! amid small ones make a run of their own:
//!
//! ```text
//! rows    1   1   2   1   5000   1   1   5000   1
//! run     A   A   A   A    B     A   A    B     A
//! ```

use std::time::Duration;

use model::change::Seq;
use model::position::Time;
use rustc_hash::FxHashMap;

use super::summary::{CommitStamp, KindId, KindTally, TransactionDigest};
use crate::history::SeqRange;
use crate::query::source::Source;

/// A run ends after a longer pause than this.
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// It also ends once this many other transactions have passed, which bounds the number of runs that are open.
const LONGEST_PAUSE_IN_TRANSACTIONS: u64 = 100_000;
/// Runs that have ended are looked for after this many transactions.
const SWEEP_EVERY: u64 = LONGEST_PAUSE_IN_TRANSACTIONS / 4;

/// A transaction is small if it has at most this many rows of a kind.
const SMALL_ROWS: u64 = 3;
/// It is large if it has at least this many. Between the two lies room for a job whose batches vary.
const LARGE_ROWS: u64 = 20;
/// A large transaction stands out if this many small ones lie within one pause before it.
const SMALL_NEIGHBOURS: usize = 3;

pub(super) fn is_long_pause(earlier: CommitStamp, later: CommitStamp) -> bool {
    later.time.since(earlier.time) > LONGEST_PAUSE || later.ordinal - earlier.ordinal > LONGEST_PAUSE_IN_TRANSACTIONS
}

pub(super) fn is_sweep_due(now: CommitStamp) -> bool {
    now.ordinal.is_multiple_of(SWEEP_EVERY)
}

/// The last moment that lies longer than `distance` before the transaction that holds `seq`, or else the first moment
/// that is kept.
pub(super) fn moment_before(source: &Source, seq: Seq, distance: Duration) -> Seq {
    let mut commit_log = source.history.commit_log();
    let Some(holding) = commit_log.holding(seq) else { return source.horizon() };
    let from = Time(holding.commit.time.0.saturating_sub(distance.as_micros() as i64));
    let first = commit_log.first_beyond(SeqRange::new(source.horizon(), seq), &|commit| commit.time >= from);
    first.map_or(source.horizon(), |first| first.first_seq.previous())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct RunKey {
    connection_id: Option<u32>,
    kind: KindId,
    stands_out: bool,
}

/// Gives each tally the key of its run. The keys are right once it has seen the transactions of one pause.
#[derive(Default)]
pub(super) struct RunSorter {
    /// These are each run's last small transactions, the oldest first.
    last_small: FxHashMap<RunKey, [Option<CommitStamp>; SMALL_NEIGHBOURS]>,
    last_sweep: u64,
}

impl RunSorter {
    pub fn key_of(&mut self, transaction: &TransactionDigest, tally: &KindTally) -> RunKey {
        let now = transaction.stamp;
        let is_recent = |stamp: Option<CommitStamp>| stamp.is_some_and(|stamp| !is_long_pause(stamp, now));
        if now.ordinal - self.last_sweep >= SWEEP_EVERY {
            self.last_small.retain(|_, [.., newest]| is_recent(*newest));
            self.last_sweep = now.ordinal;
        }
        let mut key = RunKey { connection_id: transaction.connection_id, kind: tally.kind.id, stands_out: false };
        if tally.rows <= SMALL_ROWS {
            let stamps = self.last_small.entry(key).or_default();
            stamps.rotate_left(1);
            stamps[SMALL_NEIGHBOURS - 1] = Some(now);
        } else if tally.rows >= LARGE_ROWS {
            key.stands_out = self.last_small.get(&key).is_some_and(|[oldest, ..]| is_recent(*oldest));
        }
        key
    }
}
