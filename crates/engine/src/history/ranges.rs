//! Ranges of seqs and of keys, and the ways to go through them.

use model::change::Seq;
use model::key::successor;

/// The seqs after one, up to and including another. Between two moments lie just the changes of such a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SeqRange {
    pub after: Seq,
    pub last: Seq,
}

impl SeqRange {
    pub fn new(after: Seq, last: Seq) -> Self {
        Self { after, last }
    }

    pub fn only(seq: Seq) -> Self {
        Self::new(seq.previous(), seq)
    }

    pub fn is_empty(self) -> bool {
        self.after >= self.last
    }

    pub fn contains(self, seq: Seq) -> bool {
        self.after < seq && seq <= self.last
    }
}

/// The stored keys from one, up to and without another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyRange {
    pub from: Vec<u8>,
    pub to: Vec<u8>,
}

impl KeyRange {
    pub fn only(key: Vec<u8>) -> Self {
        let to = just_after(&key);
        Self { from: key, to }
    }

    pub fn is_one_key(&self) -> bool {
        self.to.split_last() == Some((&0, &self.from))
    }

    pub fn with_prefix(prefix: Vec<u8>) -> Self {
        let to = successor(&prefix);
        Self { from: prefix, to }
    }
}

/// The least key after this one.
pub fn just_after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// Where a search looks, seen from a seq. It finds the nearest thing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    AtOrBefore,
    After,
}

impl Side {
    pub fn direction(self) -> Direction {
        match self {
            Self::Before | Self::AtOrBefore => Direction::Backward,
            Self::After => Direction::Forward,
        }
    }
}
