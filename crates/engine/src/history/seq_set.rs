//! A set of seqs, kept as ranges.

use model::change::Seq;

use super::ranges::{Direction, SeqRange};

/// Ranges that lie closer than this are read in one scan.
const NEAR: i64 = 4096;

#[derive(Default)]
pub struct SeqSet {
    /// The ranges are in order, and none is empty or touches another.
    ranges: Vec<SeqRange>,
}

impl SeqSet {
    pub fn of(ranges: impl IntoIterator<Item = SeqRange>) -> Self {
        let mut set = Self::default();
        for range in ranges {
            set.push(range);
        }
        set.ranges.sort_by_key(|range| range.after);
        for range in std::mem::take(&mut set.ranges) {
            set.push(range);
        }
        set
    }

    /// Joins the range to the last one if the two touch.
    fn push(&mut self, range: SeqRange) {
        match self.ranges.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if range.after <= last.last && last.after <= range.last => {
                *last = SeqRange::new(last.after.min(range.after), last.last.max(range.last));
            }
            _ => self.ranges.push(range),
        }
    }

    pub fn with(self, more: Vec<SeqRange>) -> Self {
        Self::of(self.ranges.into_iter().chain(more))
    }

    pub fn into_ranges(self) -> Vec<SeqRange> {
        self.ranges
    }

    pub fn contains(&self, seq: Seq) -> bool {
        let place = self.ranges.partition_point(|range| range.last < seq);
        self.ranges.get(place).is_some_and(|range| range.contains(seq))
    }

    /// The least range that holds the whole set.
    pub fn extent(&self) -> Option<SeqRange> {
        Some(SeqRange::new(self.ranges.first()?.after, self.ranges.last()?.last))
    }

    /// The ranges that a reader scans, in the order in which it meets them. They hold some other seqs too.
    pub fn scans(&self, direction: Direction) -> Vec<SeqRange> {
        let mut scans = self.ranges.clone();
        scans.dedup_by(|next, scan| {
            let is_near = next.after.0 - scan.last.0 < NEAR;
            if is_near {
                scan.last = next.last;
            }
            is_near
        });
        if direction == Direction::Backward {
            scans.reverse();
        }
        scans
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seqs_in_any_order_and_with_repeats_make_few_ranges() {
        let set = SeqSet::of([9, 3, 2, 20_000, 3, 4, 8].map(|seq| SeqRange::only(Seq(seq))));
        assert_eq!(Vec::from_iter((0..12).filter(|&seq| set.contains(Seq(seq)))), [2, 3, 4, 8, 9]);
        assert_eq!(set.ranges.len(), 3);
        assert_eq!(set.scans(Direction::Backward), [SeqRange::only(Seq(20_000)), SeqRange::new(Seq(1), Seq(9))]);
    }
}
