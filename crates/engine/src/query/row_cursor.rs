//! Steps along the changes of one row, also where its key changes.
//!
//! A change of key is stored as two halves with one seq: a `Vacate` under the old key, and a `Rekey` under the new one.

use std::rc::Rc;

use model::change::{Change, Op, Seq};

use super::source::Source;
use crate::history::{ColumnFilter, History, KeyIndex, Side};

pub struct KeyCursor {
    history: Rc<dyn History>,
    index: Box<dyn KeyIndex>,
}

impl KeyCursor {
    pub fn open(source: &Source) -> Self {
        Self { history: source.history.clone(), index: source.history.key_index() }
    }

    pub fn nearest(&mut self, key: &[u8], side: Side, seq: Seq) -> Option<Change<Vec<u8>>> {
        self.index.nearest(key, side, seq)
    }

    /// See [`KeyIndex::nearest_that_matters`].
    pub fn nearest_that_matters(
        &mut self,
        key: &[u8],
        side: Side,
        seq: Seq,
        matters: ColumnFilter<'_>,
        pass: &mut dyn FnMut(Seq),
    ) -> Option<Change<Vec<u8>>> {
        self.index.nearest_that_matters(key, side, seq, matters, pass)
    }

    /// The other half of a change of key. It gives `None` for any other change.
    pub fn other_half(&mut self, half: &Change<Vec<u8>>) -> Option<Change<Vec<u8>>> {
        if !matches!(half.op, Op::Rekey | Op::Vacate) {
            return None;
        }
        self.history.changes_at(half.seq).into_iter().find(|other| other.op != half.op)
    }

    /// The change that left the row which this one found.
    pub fn earlier(&mut self, change: &Change<Vec<u8>>) -> Option<Change<Vec<u8>>> {
        let key = match change.op {
            Op::Rekey => self.other_half(change)?.key,
            Op::Update | Op::Delete => change.key.clone(),
            _ => return None,
        };
        self.nearest(&key, Side::Before, change.seq).filter(|earlier| earlier.op.leaves_row())
    }

    /// The change that found the row which this one left.
    pub fn later(&mut self, change: &Change<Vec<u8>>) -> Option<Change<Vec<u8>>> {
        if !change.op.leaves_row() {
            return None;
        }
        let later = self.nearest(&change.key, Side::After, change.seq)?;
        match later.op {
            Op::Vacate => self.other_half(&later),
            Op::Update | Op::Delete => Some(later),
            _ => None,
        }
    }
}
