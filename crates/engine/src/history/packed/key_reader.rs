//! Reads single changes by key: the index gives the seq, and the seq gives the pack.

use std::rc::Rc;

use model::change::{Change, Seq};

use super::cache::IndexSnapshot;
use super::change_fetcher::ChangeFetcher;
use super::key_walk::{KeyWalk, mark_after, mark_before};
use super::view::PackView;
use crate::history::ranges::{KeyRange, Side};
use crate::history::reader::{ColumnFilter, KeyIndex};

pub struct KeyReader {
    view: PackView,
    index: Rc<IndexSnapshot>,
    fetcher: ChangeFetcher,
}

impl KeyReader {
    pub fn new(view: PackView) -> Self {
        Self { index: view.key_index(), view, fetcher: ChangeFetcher::default() }
    }
}

impl KeyIndex for KeyReader {
    fn nearest(&mut self, key: &[u8], side: Side, seq: Seq) -> Option<Change<Vec<u8>>> {
        let mut moment = if side == Side::Before { seq.previous() } else { seq };
        // The index may still list changes that were freed.
        loop {
            self.view.store.keep_alive();
            let search = if side == Side::After { mark_after } else { mark_before };
            let found = search(&self.view, &self.index, key, moment)?.seq();
            if let Some(change) = self.fetcher.fetch(&self.view, key, found) {
                return Some(change.owned());
            }
            moment = if side == Side::After { found } else { found.previous() };
        }
    }

    fn nearest_that_matters(
        &mut self,
        key: &[u8],
        side: Side,
        mut seq: Seq,
        matters: ColumnFilter<'_>,
        pass: &mut dyn FnMut(Seq),
    ) -> Option<Change<Vec<u8>>> {
        debug_assert!(side != Side::AtOrBefore, "the search goes on from the last update that it passed");
        loop {
            let nearest = self.nearest(key, side, seq)?;
            let (block, entry) = self.fetcher.last_place();
            let rows = &block.rows;
            let flags = Vec::from_iter(rows.names().map(|name| matters(rows.version, name)));
            let is_beside = |entry: usize| block.or_lost(&self.view, rows.is_update_beside(entry, &flags));
            if !is_beside(entry) {
                return Some(nearest);
            }
            // A pack's changes of one key and version lie side by side, and are passed without being unpacked.
            let keys = block.keys(&self.view);
            let step = if side == Side::After { 1 } else { -1 };
            let neighbours = std::iter::successors(Some(entry), |entry| entry.checked_add_signed(step));
            let is_passed = |&entry: &usize| entry < keys.len() && keys.get(entry) == key && is_beside(entry);
            for entry in neighbours.take_while(is_passed) {
                seq = block.header(&self.view, entry).seq;
                pass(seq);
            }
        }
    }

    fn first_in(&mut self, range: &KeyRange) -> Option<Vec<u8>> {
        let mut walk = KeyWalk::new(&self.view, &self.index.runs, &self.index.recent, range, Seq::NONE, Seq::MAX);
        walk.next_key().map(|(key, _)| key.to_vec())
    }
}
