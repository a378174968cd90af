//! The history by key: the rule of a span, applied to a range of keys in one pass over each stripe.

use std::ops::ControlFlow;

use model::change::{Change, Seq};
use model::key::successor;
use model::span::Span;
use model::stripe::Stripe;
use model::version::KeySpace;
use rustc_hash::FxHashMap;

use super::lane::Lane;
use super::{SourceId, change};
use crate::ffi::datum::Cell;
use crate::ffi::process::check_interrupts;
use crate::ffi::scan::Compare::{self, Above, AtMost, Below, Equal};
use crate::ffi::scan::{Address, Direction, Scan, Tuple, Visibility};

/// See [`model::span`].
#[derive(Clone, Copy, Debug)]
pub struct AsOfRule {
    pub moment: Seq,
    since: Seq,
    copied: Seq,
}

impl AsOfRule {
    /// Each key's last row.
    pub const LAST: Self = Self { moment: Seq::MAX, since: Seq::NONE, copied: Seq::NONE };

    pub fn of(span: &Span, moment: Seq) -> Self {
        Self { moment, since: span.since, copied: span.copied.unwrap_or(Seq::NONE) }
    }

    pub fn is_in_span(&self, seq: Seq) -> bool {
        seq > self.since
    }

    /// Whether a key's first later row, at this `Seq`, tells what a key without a row in the span was.
    pub fn is_decided_by(&self, later: Seq) -> bool {
        later <= self.copied
    }

    pub fn shares_span(&self, other: &Self) -> bool {
        self.since == other.since
    }

    /// Of a key's rows, the one of the highest rank decides it. One without a rank never does.
    fn rank(&self, seq: Seq) -> Option<(u8, i64)> {
        if seq > self.moment {
            self.is_decided_by(seq).then_some((1, -seq.0))
        } else {
            Some((if self.is_in_span(seq) { 2 } else { 0 }, seq.0))
        }
    }

    /// Takes no notice of gaps.
    pub fn best_effort(moment: Seq) -> Self {
        Self { moment, since: Seq::NONE, copied: Seq::MAX }
    }
}

/// Keys from the first, up to and without the second.
pub type KeyRange = (Vec<u8>, Vec<u8>);

/// The least key after this one.
pub fn just_after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

const STRIPES: usize = Stripe::ALL.len();

/// The stripes that hold anything of a key space. Most have one. It holds for all that was written before it was found.
#[derive(Clone, Copy)]
pub struct Used([bool; STRIPES]);

impl Used {
    fn stripes(self) -> impl Iterator<Item = Stripe> {
        Stripe::ALL.into_iter().zip(self.0).filter_map(|(stripe, is_used)| is_used.then_some(stripe))
    }
}

/// Sees all stripes as of one instant. It must be opened again for what was written since.
pub struct Keys {
    scan: Scan,
    used: FxHashMap<Vec<u8>, Used>,
}

impl Keys {
    pub fn open(source: SourceId, sight: Visibility) -> Self {
        Self { scan: source.scan("history", "key", sight), used: FxHashMap::default() }
    }

    /// For the key space that this starts with.
    pub fn used(&mut self, key: &[u8]) -> Used {
        let space = KeySpace::prefix_of(key);
        self.used.get(space).copied().unwrap_or_else(|| {
            let holds_any = |stripe| Lane::start(&self.scan, stripe, space, &successor(space)).key().is_some();
            let used = Used(Stripe::ALL.map(holds_any));
            self.used.insert(space.to_vec(), used);
            used
        })
    }

    /// The first key of the range that has any entry, visible or not.
    pub fn first_in(&mut self, (from, to): &KeyRange) -> Option<Vec<u8>> {
        let lanes = self.used(from).stripes().map(|stripe| Lane::start(&self.scan, stripe, from, to));
        lanes.filter_map(|lane| lane.key().map(<[u8]>::to_vec)).min()
    }

    /// The key's nearest row on one side of a `Seq`.
    pub fn nearest(&mut self, key: &[u8], compare: Compare, seq: Seq) -> Option<Tuple<'_>> {
        let (_, address) = self.find(key, compare, seq)?;
        self.scan.fetch(address)
    }

    fn find(&mut self, key: &[u8], compare: Compare, seq: Seq) -> Option<(Seq, Address)> {
        let direction = if matches!(compare, Below | AtMost) { Direction::Backward } else { Direction::Forward };
        let mut stored = Vec::new();
        let found = self.used(key).stripes().filter_map(|stripe| {
            stripe.write(key, &mut stored);
            let scan = self.scan.seek(&[(0, Equal, Cell::bytes(&stored)), (1, compare, Cell::BigInt(seq.0))]);
            Some((Seq(scan.next(direction)?.bigint(0)?), scan.address()))
        });
        found.min_by_key(|(found, _)| found.0.abs_diff(seq.0))
    }

    /// Shows `visit`, for each key, the row that decides it: a change at or before the moment says what it left, a
    /// later one what it found. Returns where to go on if `visit` stopped it.
    pub fn walk(
        &mut self,
        (from, to): &KeyRange,
        used: Used,
        rule: AsOfRule,
        mut visit: impl FnMut(Change<&[u8]>) -> ControlFlow<()>,
    ) -> Option<Vec<u8>> {
        let mut lanes = Vec::from_iter(used.stripes().map(|stripe| Lane::start(&self.scan, stripe, from, to)));
        let (mut key, mut flow) = (Vec::new(), ControlFlow::Continue(()));
        loop {
            lanes.iter().filter_map(Lane::key).min()?.clone_into(&mut key);
            if flow.is_break() {
                return Some(key);
            }
            check_interrupts();
            let (mut rank, mut best, mut saw_all) = (None, None, true);
            for lane in lanes.iter_mut().filter(|lane| lane.key() == Some(&key)) {
                saw_all &= lane.pass(&self.scan, |seq, address| {
                    if rule.rank(seq) > rank {
                        (rank, best) = (rule.rank(seq), address);
                    }
                });
            }
            if saw_all && rank.is_none() {
                continue;
            }
            // The best entry may be of a transaction that never committed, or of a row that was rewritten or freed.
            flow = match best.filter(|_| saw_all).and_then(|address| self.scan.fetch(address)) {
                Some(row) => visit(change(&row).borrowed()),
                None => self.decide(&key, rule).map_or(flow, |row| visit(change(&row).borrowed())),
            };
        }
    }

    /// Seeks the row that decides a key, among those that are visible.
    fn decide(&mut self, key: &[u8], rule: AsOfRule) -> Option<Tuple<'_>> {
        let last = self.find(key, AtMost, rule.moment);
        let later = rule.is_decided_by(rule.moment.next()).then(|| self.find(key, Above, rule.moment)).flatten();
        let ranked = last.into_iter().chain(later).filter_map(|(seq, address)| Some((rule.rank(seq)?, address)));
        self.scan.fetch(ranked.max_by_key(|(rank, _)| *rank)?.1)
    }
}
