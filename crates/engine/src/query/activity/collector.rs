//! Joins transactions into bursts, and teaches the baseline as it goes.

use std::ops::ControlFlow;

use model::position::Time;
use rustc_hash::FxHashMap;

use super::baseline::{Baseline, Intensity};
use super::run::{RunKey, RunSorter, is_long_pause, is_sweep_due};
use super::score::harm;
use super::summary::{CommitStamp, KindTally, TransactionDigest};
use crate::history::SeqRange;

/// Of more bursts than this, the least suspect are left out. Clients that connect for each request make one a change.
pub(super) const MOST_BURSTS: usize = 10_000;

/// A burst as the pass over the changes finds it.
pub(super) struct FoundBurst {
    /// This sums up the tallies of all its transactions.
    pub tally: KindTally,
    pub connection_id: Option<u32>,
    pub first_at: Time,
    pub last_at: Time,
    pub transactions: u64,
    intensity: Intensity,
}

impl FoundBurst {
    fn begin(transaction: &TransactionDigest, tally: &KindTally, intensity: Intensity) -> Self {
        Self {
            tally: tally.clone(),
            connection_id: transaction.connection_id,
            first_at: transaction.stamp.time,
            last_at: transaction.stamp.time,
            transactions: 1,
            intensity,
        }
    }

    fn extend(&mut self, transaction: &TransactionDigest, tally: &KindTally) {
        self.tally.last_seq = tally.last_seq;
        self.tally.rows += tally.rows;
        self.last_at = transaction.stamp.time;
        self.transactions += 1;
    }

    pub fn novelty(&self, baseline: &Baseline) -> f64 {
        baseline.novelty(self.tally.kind.id, self.first_at, self.last_at, self.intensity)
    }

    /// This is the score, as far as it is known without counting the rows of any table.
    fn rough_score(&self, baseline: &Baseline) -> f64 {
        let kind = &self.tally.kind;
        let rows = (!kind.is_ddl()).then_some(self.tally.rows);
        self.novelty(baseline) * harm(kind.op, rows, None)
    }
}

/// A run that may still go on.
struct OpenRun {
    last: CommitStamp,
    slice: u32,
    rows_in_slice: u64,
    /// This is the part of the run from the start of the range on, if its table is wanted.
    burst: Option<FoundBurst>,
}

pub(super) struct CollectedBursts {
    pub bursts: Vec<FoundBurst>,
    pub left_out: u64,
    pub baseline: Baseline,
}

impl CollectedBursts {
    fn add(&mut self, burst: Option<FoundBurst>) {
        self.bursts.extend(burst);
        if self.bursts.len() >= 4 * MOST_BURSTS {
            self.keep_most_suspect();
        }
    }

    fn keep_most_suspect(&mut self) {
        if self.bursts.len() <= MOST_BURSTS {
            return;
        }
        self.left_out += (self.bursts.len() - MOST_BURSTS) as u64;
        let mut scored: Vec<_> =
            self.bursts.drain(..).map(|burst| (burst.rough_score(&self.baseline), burst)).collect();
        scored.select_nth_unstable_by(MOST_BURSTS, |(score, burst), (other_score, other)| {
            other_score.total_cmp(score).then(other.tally.first_seq.cmp(&burst.tally.first_seq))
        });
        self.bursts.extend(scored.into_iter().take(MOST_BURSTS).map(|(_, burst)| burst));
    }
}

pub(super) struct BurstCollector<F> {
    /// Bursts begin within this range.
    range: SeqRange,
    is_wanted: F,
    sorter: RunSorter,
    open: FxHashMap<RunKey, OpenRun>,
    /// This is the last transaction that belongs to any burst.
    last_in_burst: Option<CommitStamp>,
    collected: CollectedBursts,
}

impl<F: FnMut(&KindTally) -> bool> BurstCollector<F> {
    pub fn new(range: SeqRange, baseline: Baseline, is_wanted: F) -> Self {
        Self {
            range,
            is_wanted,
            sorter: RunSorter::default(),
            open: FxHashMap::default(),
            last_in_burst: None,
            collected: CollectedBursts { bursts: Vec::new(), left_out: 0, baseline },
        }
    }

    /// It asks for no more once the range and all its bursts have ended.
    pub fn add(&mut self, transaction: &TransactionDigest) -> ControlFlow<()> {
        let now = transaction.stamp;
        if transaction.first_seq > self.range.last && self.last_in_burst.is_none_or(|last| is_long_pause(last, now)) {
            return ControlFlow::Break(());
        }
        if is_sweep_due(now) {
            for (_, run) in self.open.extract_if(|_, run| is_long_pause(run.last, now)) {
                self.collected.add(run.burst);
            }
        }
        for tally in &transaction.tallies {
            self.add_tally(transaction, tally);
        }
        ControlFlow::Continue(())
    }

    fn add_tally(&mut self, transaction: &TransactionDigest, tally: &KindTally) {
        let now = transaction.stamp;
        let slice = self.collected.baseline.slice_of(now.time);
        let key = self.sorter.key_of(transaction, tally);
        let run = self.open.entry(key).or_insert(OpenRun { last: now, slice, rows_in_slice: 0, burst: None });
        let has_ended = tally.kind.is_ddl() || is_long_pause(run.last, now);
        if has_ended {
            self.collected.add(run.burst.take());
        }
        if has_ended || run.slice != slice {
            run.rows_in_slice = 0;
        }
        run.last = now;
        run.slice = slice;
        run.rows_in_slice += tally.rows;

        let intensity = Intensity { rows_in_slice: run.rows_in_slice, rows_in_transaction: tally.rows };
        let is_in_period = transaction.first_seq <= self.range.last;
        if is_in_period {
            self.collected.baseline.note(tally.kind.id, now.time, intensity);
        }
        if let Some(burst) = &mut run.burst {
            burst.extend(transaction, tally);
            if is_in_period {
                burst.intensity.raise_to(intensity);
            }
        } else if self.range.contains(transaction.first_seq) && (self.is_wanted)(tally) {
            run.burst = Some(FoundBurst::begin(transaction, tally, intensity));
        }
        if run.burst.is_some() {
            self.last_in_burst = Some(now);
        }
    }

    pub fn finish(mut self) -> CollectedBursts {
        for run in self.open.into_values() {
            self.collected.add(run.burst);
        }
        self.collected.keep_most_suspect();
        self.collected
    }
}
