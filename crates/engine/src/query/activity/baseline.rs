//! What is usual for each table, and how far a burst departs from it.
//!
//! The period that was read is cut into slices of equal length. For each kind of change, a slice notes the most rows
//! that one run changed in it, and the most that one transaction did. A slice is *like* a burst if it has at least a
//! quarter of the burst's own two figures. A burst is usual if such slices fill the period, or if they recur.
//!
//! ```text
//! steady traffic    ████████████████████████    fills the period: usual
//! an hourly job     █   █   █   █   █   █       recurs: usual
//! a backfill                  █████             neither: unusual
//! ```

use model::position::Time;
use rustc_hash::FxHashMap;

use super::summary::KindId;

/// A set of slices is the bits of one `u64`.
const SLICES: u32 = u64::BITS;
/// Figures are alike up to this factor.
const LIKENESS: u64 = 4;
/// Further kinds are not learned, and so count as unusual.
const MOST_KINDS: usize = 50_000;
/// A burst that fills a very short period keeps this much novelty, since such a period proves little.
const DOUBT: f64 = 0.02;
const SECONDS_PER_HOUR: f64 = 3600.0;

/// How hard a run worked.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Intensity {
    pub rows_in_slice: u64,
    pub rows_in_transaction: u64,
}

impl Intensity {
    pub fn raise_to(&mut self, other: Self) {
        self.rows_in_slice = self.rows_in_slice.max(other.rows_in_slice);
        self.rows_in_transaction = self.rows_in_transaction.max(other.rows_in_transaction);
    }

    fn comes_near(self, other: Self) -> bool {
        self.rows_in_slice * LIKENESS >= other.rows_in_slice
            && self.rows_in_transaction * LIKENESS >= other.rows_in_transaction
    }
}

struct SlicePeak {
    slice: u32,
    peak: Intensity,
}

pub(super) struct Baseline {
    /// The period begins with the first change that is noted.
    start: Option<Time>,
    end: Time,
    /// These are the slices in which any table changed. Idle ones say nothing of what is usual.
    active: u64,
    peaks: FxHashMap<KindId, Vec<SlicePeak>>,
}

impl Baseline {
    pub fn ending_at(end: Time) -> Self {
        Self { start: None, end, active: 0, peaks: FxHashMap::default() }
    }

    pub fn slice_of(&self, time: Time) -> u32 {
        let start = self.start.unwrap_or(time);
        let length = (self.end.0 - start.0).max(0) + 1;
        let slice = (time.0 - start.0).saturating_mul(SLICES.into()) / length;
        slice.clamp(0, i64::from(SLICES - 1)) as u32
    }

    /// Times must not fall from one call to the next.
    pub fn note(&mut self, kind: KindId, time: Time, intensity: Intensity) {
        self.start.get_or_insert(time);
        let slice = self.slice_of(time);
        self.active |= 1 << slice;
        if self.peaks.len() >= MOST_KINDS && !self.peaks.contains_key(&kind) {
            return;
        }
        let peaks = self.peaks.entry(kind).or_default();
        match peaks.last_mut() {
            Some(last) if last.slice == slice => last.peak.raise_to(intensity),
            _ => peaks.push(SlicePeak { slice, peak: intensity }),
        }
    }

    /// It is near 1 for a burst that has no like, and near 0 for a usual one.
    pub fn novelty(&self, kind: KindId, first_at: Time, last_at: Time, intensity: Intensity) -> f64 {
        let own = (u64::MAX << self.slice_of(first_at)) & (u64::MAX >> (SLICES - 1 - self.slice_of(last_at)));
        let mut alike = own;
        for other in self.peaks.get(&kind).into_iter().flatten() {
            if other.peak.comes_near(intensity) {
                alike |= 1 << other.slice;
            }
        }
        // Every burst fills one slice, so that one does not count.
        let filled_slices = (alike & self.active).count_ones().saturating_sub(1);
        let filled = f64::from(filled_slices) / f64::from(self.active.count_ones().saturating_sub(1).max(1));
        let occasions = (alike & !(alike << 1)).count_ones();
        let hours = self.end.since(self.start.unwrap_or(self.end)).as_secs_f64() / SECONDS_PER_HOUR;
        let unfilled = (1.0 - filled).powi(2).max(DOUBT / (1.0 + hours));
        unfilled / f64::from(occasions).powi(2)
    }
}
