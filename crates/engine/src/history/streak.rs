//! What changes did, without their keys and values. That is enough to count them, and far quicker to read.

use model::change::{Op, Origin, Seq};
use model::version::VersionId;

use super::ranges::SeqRange;

/// What several changes have in common.
#[derive(Debug, PartialEq, Eq)]
pub struct ChangeEffect {
    pub version: VersionId,
    pub op: Op,
    pub origin: Origin,
    /// These are the columns that an update changed, in the order of a `jsonb` object.
    pub changed: Vec<String>,
}

/// A streak is one transaction's changes that follow each other and have the same effect. Each of its seqs is one
/// change of the feed.
#[derive(Clone, Copy, Debug)]
pub struct Streak<'a> {
    pub seqs: SeqRange,
    pub txn: Seq,
    pub effect: &'a ChangeEffect,
}

impl Streak<'_> {
    pub fn first_seq(self) -> Seq {
        self.seqs.after.next()
    }

    pub fn changes(self) -> u64 {
        self.seqs.last.0.abs_diff(self.seqs.after.0)
    }
}
