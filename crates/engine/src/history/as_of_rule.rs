//! The as-of rule: which stored change tells what row a key had at a moment.
//!
//! A table's history is a row of [spans](model::span). Within a span, every change that MySQL made is stored. A span
//! can be answered once a copy of the table has finished inside it. The copy is not taken at one instant, and it stores
//! a row only if the key has no change in the span yet and the row differs from what was stored before.
//!
//! At a moment of the span, each key reads as:
//!
//! 1. what its last change in the span, at or before the moment, *left*; or else
//! 2. what its first later change *found*, if that change came before the copy's end; or else
//! 3. what its last change before the span left.
//!
//! ```text
//!              span begins        moment                 copy ends
//! ──────────────────┼────────────────┼───────────────────────┼──────────────▶ seq
//! key A             │    update ●    │                       │                rule 1: the row after the update
//! key B             │                │    ● update           │                rule 2: the row before the update
//! key C             │                │          ● copied     │                rule 2: the row that was copied
//! key D             │                │    ● insert           │                rule 2: no row
//! key E   insert ●  │                │                       │   ● update     rule 3: the row that was inserted
//! key F             │                │                       │                no change at all: no row
//! ```
//!
//! # Why this is exact
//!
//! Rule 1 holds because the span misses no change, so nothing happened to the key between that change and the moment.
//!
//! Otherwise the key has no change from the span's start to the moment, so its row stayed the same from the span's start
//! until its first later change. A logged change carries the row that it replaced, and a copied row is the row itself.
//! Either one therefore tells the row at the moment, which is rule 2. This is also how a source that was added after an
//! accident reads the rows from before it.
//!
//! If there is no such change up to the copy's end either, then the copy met the key unchanged, and stored nothing. It
//! does that only where MySQL's row, or the lack of one, equals what the key's last change before the span left. That
//! is rule 3. A change after the copy's end would tell the same row, so it need not be looked for.

use std::borrow::Cow;

use model::change::{Change, Seq};
use model::jsonb::TooLarge;
use model::span::Span;

#[derive(Clone, Copy, Debug)]
pub struct AsOfRule {
    pub moment: Seq,
    /// The span holds every change after this one.
    span_start: Seq,
    copy_end: Seq,
}

/// How strongly a change claims to decide its key. Of a key's changes, the one with the greatest claim does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    /// By rule 3, the latest change wins.
    BeforeSpan(Seq),
    /// By rule 2, the earliest change wins.
    Later(std::cmp::Reverse<Seq>),
    /// By rule 1, the latest change wins.
    InSpan(Seq),
}

impl AsOfRule {
    /// This rule picks each key's very last change.
    pub const LAST: Self = Self { moment: Seq::MAX, span_start: Seq::NONE, copy_end: Seq::NONE };

    pub fn of(span: &Span, moment: Seq) -> Self {
        Self { moment, span_start: span.since, copy_end: span.copied.unwrap_or(Seq::NONE) }
    }

    /// This rule takes no notice of gaps, so its answers may be wrong.
    pub fn best_effort(moment: Seq) -> Self {
        Self { moment, span_start: Seq::NONE, copy_end: Seq::MAX }
    }

    /// This rule takes no notice of what the copy found after that seq.
    pub fn with_copy_up_to(self, last: Seq) -> Self {
        Self { copy_end: self.copy_end.min(last), ..self }
    }

    /// Returns the seq up to which the rows include what copies found. In a span without a base it is the moment.
    pub fn copied_up_to(&self) -> Seq {
        if self.copy_end == Seq::NONE { self.moment } else { self.copy_end }
    }

    pub fn is_in_span(&self, seq: Seq) -> bool {
        seq > self.span_start
    }

    pub fn is_before_copy_end(&self, seq: Seq) -> bool {
        seq <= self.copy_end
    }

    pub fn shares_span(&self, other: &Self) -> bool {
        self.span_start == other.span_start && self.copy_end == other.copy_end
    }

    /// No change after this seq has a claim.
    pub fn last_relevant(&self) -> Seq {
        self.moment.max(self.copy_end)
    }

    /// A change without a claim never decides its key.
    pub fn claim(&self, seq: Seq) -> Option<Claim> {
        if seq > self.moment {
            self.is_before_copy_end(seq).then_some(Claim::Later(std::cmp::Reverse(seq)))
        } else if self.is_in_span(seq) {
            Some(Claim::InSpan(seq))
        } else {
            Some(Claim::BeforeSpan(seq))
        }
    }

    /// The row that a key had at the moment, given the change that decides it.
    pub fn row<'a>(&self, deciding: Change<&'a [u8]>) -> Result<Option<Cow<'a, [u8]>>, TooLarge> {
        debug_assert!(self.claim(deciding.seq).is_some(), "a change without a claim decides nothing");
        if deciding.seq <= self.moment { Ok(deciding.after().map(Cow::from)) } else { deciding.found() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deciding(seqs: &[i64]) -> Option<i64> {
        let rule = AsOfRule { moment: Seq(20), span_start: Seq(10), copy_end: Seq(30) };
        let claims = seqs.iter().filter_map(|&seq| Some((rule.claim(Seq(seq))?, seq)));
        claims.max().map(|(_, seq)| seq)
    }

    #[test]
    fn the_last_change_in_the_span_goes_before_all_others() {
        assert_eq!(deciding(&[5, 11, 20, 21, 40]), Some(20));
    }

    #[test]
    fn the_first_change_before_the_copy_ends_goes_before_older_spans() {
        assert_eq!(deciding(&[5, 10, 25, 30]), Some(25));
    }

    #[test]
    fn a_change_after_the_copy_leaves_the_decision_to_the_span_before() {
        assert_eq!(deciding(&[5, 10, 31]), Some(10));
        assert_eq!(deciding(&[31]), None);
    }
}
