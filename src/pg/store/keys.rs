//! The history by key: the rule of a span, applied to a range of keys in one pass over the index.

use std::ops::ControlFlow;

use super::{SourceId, change};
use crate::model::change::{Change, Seq};
use crate::model::span::Span;
use crate::pg::ffi::datum::Cell;
use crate::pg::ffi::process::check_interrupts;
use crate::pg::ffi::scan::Compare::{self, Above, AtLeast, AtMost, Below, Equal};
use crate::pg::ffi::scan::{Address, Direction, Scan, Sight, Tuple};

/// With more rows than this under one key, it is quicker to seek than to step.
const LONG_HISTORY: usize = 64;

/// See [`crate::model::span`].
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub moment: Seq,
    since: Seq,
    copied: Seq,
}

impl Rule {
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

pub struct Keys(Scan);

impl Keys {
    pub fn open(source: SourceId, sight: Sight) -> Self {
        Self(source.scan("history", "key", sight))
    }

    /// The key's nearest row on one side of a `Seq`.
    pub fn nearest(&mut self, key: &[u8], compare: Compare, seq: Seq) -> Option<Tuple<'_>> {
        let direction = if matches!(compare, Below | AtMost) { Direction::Backward } else { Direction::Forward };
        self.0.seek(&[(0, Equal, Cell::bytes(key)), (1, compare, Cell::BigInt(seq.0))]).next(direction)
    }

    /// Shows `visit`, for each key, the row that decides it: a change at or before the moment says what it left, a
    /// later one what it found. Returns where to go on if `visit` stopped it.
    pub fn walk(
        &mut self,
        (from, to): &KeyRange,
        rule: Rule,
        mut visit: impl FnMut(Change<&[u8]>) -> ControlFlow<()>,
    ) -> Option<Vec<u8>> {
        let (mut key, mut next_key, mut rows) = (Vec::new(), Vec::new(), Vec::with_capacity(LONG_HISTORY));
        self.0.seek(&[(0, AtLeast, Cell::bytes(from)), (0, Below, Cell::bytes(to))]);
        loop {
            let mut next = self.next_key(&mut rows, &mut next_key);
            if next.is_some() && next_key == key {
                let row = |tuple: Tuple<'_>| (tuple.bigint(0).unwrap_or_default(), tuple.address());
                rows.clear();
                rows.extend(self.nearest(&key, AtMost, rule.moment).map(row));
                rows.extend(self.nearest(&key, Above, rule.moment).map(row));
                self.0.seek(&[(0, Above, Cell::bytes(&key)), (0, Below, Cell::bytes(to))]);
                next = self.next_key(&mut rows, &mut next_key);
            }
            check_interrupts();
            if self.decide(&rows, rule, &mut visit).is_break() {
                return next.map(|_| next_key);
            }
            rows.clear();
            rows.push(next?);
            std::mem::swap(&mut key, &mut next_key);
        }
    }

    /// Adds the rest of one key's rows, and returns the row after them.
    fn next_key(&mut self, rows: &mut Vec<(i64, Address)>, key: &mut Vec<u8>) -> Option<(i64, Address)> {
        let (found, seq, address) = self.0.next_entries(rows)?;
        found.as_ref().clone_into(key);
        Some((seq, address))
    }

    /// An entry may belong to a transaction that never committed, so each counts only once its row is seen.
    fn decide(
        &mut self,
        rows: &[(i64, Address)],
        rule: Rule,
        visit: &mut impl FnMut(Change<&[u8]>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let (past, later) = rows.split_at(rows.partition_point(|(seq, _)| Seq(*seq) <= rule.moment));
        let (before_span, in_span) = past.split_at(past.partition_point(|(seq, _)| !rule.is_in_span(Seq(*seq))));
        let during_copy = later.iter().take_while(|(seq, _)| rule.is_decided_by(Seq(*seq)));
        for (_, address) in in_span.iter().rev().chain(during_copy).chain(before_span.iter().rev()) {
            if let Some(row) = self.0.fetch(*address) {
                return visit(change(&row).borrowed());
            }
        }
        ControlFlow::Continue(())
    }
}
