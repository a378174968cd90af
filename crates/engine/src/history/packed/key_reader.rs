//! Reads changes by key: the index gives the seq, and the seq gives the pack.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::rc::Rc;

use model::change::{Change, Seq};

use super::cache::IndexSnapshot;
use super::deciding_change::DecidingChange;
use super::key_walk::{KeyWalk, MarksAround, last_stretch, mark_after, mark_before};
use super::row_block::{ChangeBuffers, WantedParts};
use super::strings::ByteStrings;
use super::view::{OpenBlock, PackView};
use crate::history::as_of_rule::AsOfRule;
use crate::history::ranges::{Direction, KeyRange, SeqRange, Side, just_after};
use crate::history::reader::{ColumnFilter, KeyIndex, KeyVisitor};

/// A walk that reads no block still looks for a cancel after this many keys.
const KEYS_BETWEEN_SIGNS: u32 = 4096;

/// A fetcher keeps its place in at most so many packs.
const MOST_PLACES: usize = 256;

/// This is the entry that was last fetched from one pack.
struct PackPlace {
    /// These are the pack's seqs.
    seqs: SeqRange,
    block: OpenBlock,
    entry: usize,
}

/// Fetches the changes that an index lists. In key order, the next change from a pack often lies in the same block.
#[derive(Default)]
pub struct ChangeFetcher {
    /// The places are in the order of their packs.
    places: Vec<PackPlace>,
    /// These are the last seqs of those packs. They lie side by side, so that a search among them is quick.
    pack_ends: Vec<Seq>,
    /// This is the number of the place that was used last.
    last: usize,
    /// The keys come in order, so a block that was left behind is dropped from the cache. A long scan then uses the same
    /// little memory again and again, which is much quicker, and displaces nothing.
    is_passing: bool,
    buffers: ChangeBuffers,
}

impl ChangeFetcher {
    /// It gives `None` if the change was freed.
    #[inline]
    pub fn fetch<'a>(&'a mut self, view: &PackView, key: &'a [u8], seq: Seq) -> Option<Change<&'a [u8]>> {
        self.seek(view, key, seq, Direction::Forward)?;
        let PackPlace { block, entry, .. } = &self.places[self.last];
        Some(block.change_of(view, *entry, key, WantedParts::All, &mut self.buffers))
    }

    /// Finds the change that decides a key, unless the index alone tells that the key has no row.
    #[inline]
    fn deciding<'a>(
        &'a mut self,
        view: &'a PackView,
        key: &'a [u8],
        around: MarksAround,
        rule: &'a AsOfRule,
        direction: Direction,
    ) -> Option<DecidingChange<'a>> {
        self.seek(view, key, deciding_seq(around, *rule)?, direction)?;
        let PackPlace { block, entry, .. } = &self.places[self.last];
        let header = block.header(view, *entry);
        Some(DecidingChange { key, rule, view, block, entry: *entry, header, buffers: &mut self.buffers })
    }

    /// Makes the change's place the last one. `direction` is the order in which keys are being asked for.
    #[inline]
    fn seek(&mut self, view: &PackView, key: &[u8], seq: Seq, direction: Direction) -> Option<()> {
        self.go_on_in_block(view, key, seq, direction).or_else(|| self.open_block(view, key, seq))
    }

    /// The number of the place in the seq's pack, or else where it would stand.
    #[inline]
    fn place_for(&self, seq: Seq) -> usize {
        match self.places.get(self.last) {
            Some(place) if place.seqs.contains(seq) => self.last,
            _ => self.pack_ends.partition_point(|&end| end < seq),
        }
    }

    #[inline]
    fn go_on_in_block(&mut self, view: &PackView, key: &[u8], seq: Seq, direction: Direction) -> Option<()> {
        let number = self.place_for(seq);
        let place = self.places.get_mut(number).filter(|place| place.seqs.contains(seq))?;
        place.entry = match direction {
            Direction::Forward => place.block.find(view, place.entry + 1..place.block.rows.entry_count(), key, seq)?,
            Direction::Backward => place.block.find(view, (0..place.entry).rev(), key, seq)?,
        };
        self.last = number;
        Some(())
    }

    fn open_block(&mut self, view: &PackView, key: &[u8], seq: Seq) -> Option<()> {
        if self.places.len() == MOST_PLACES {
            self.places.clear();
            self.pack_ends.clear();
        }
        let number = self.place_for(seq);
        let in_next_block = self.places.get(number).and_then(|old| old.block.locate_in_next(view, key, seq));
        let (block, entry) = in_next_block.or_else(|| view.locate(key, seq))?;
        self.last = number;
        let place = PackPlace { seqs: block.pack_seqs(), block, entry };
        match self.places.get_mut(self.last).filter(|old| old.seqs.contains(seq)) {
            Some(old) => {
                if self.is_passing && old.block.precedes(&place.block) {
                    old.block.forget(view);
                }
                *old = place;
            }
            None => {
                self.pack_ends.insert(self.last, place.seqs.last);
                self.places.insert(self.last, place);
            }
        }
        Some(())
    }
}

pub struct KeyReader {
    view: PackView,
    index: Rc<IndexSnapshot>,
    fetcher: ChangeFetcher,
}

impl KeyReader {
    pub fn new(view: PackView) -> Self {
        Self { index: view.key_index(), view, fetcher: ChangeFetcher::default() }
    }

    /// See [`History::scan_keys`](crate::history::History::scan_keys).
    pub fn scan_keys(
        &self,
        ranges: &mut VecDeque<KeyRange>,
        direction: Direction,
        rule: AsOfRule,
        visit: KeyVisitor<'_>,
    ) {
        let mut fetcher = ChangeFetcher { is_passing: true, ..ChangeFetcher::default() };
        let mut passed: u32 = 0;
        let mut visit_key = |key: &[u8], around: MarksAround| {
            passed = passed.wrapping_add(1);
            if passed.is_multiple_of(KEYS_BETWEEN_SIGNS) {
                self.view.store.keep_alive();
            }
            match fetcher.deciding(&self.view, key, around, &rule, direction) {
                Some(mut deciding) => visit(&mut deciding),
                None => ControlFlow::Continue(()),
            }
        };
        loop {
            let next = if direction == Direction::Forward { ranges.pop_front() } else { ranges.pop_back() };
            let Some(range) = next else { return };
            let flow = match direction {
                _ if range.is_one_key() => visit_key(&range.from, self.marks_around(&range.from, rule)),
                Direction::Forward => self.walk_forward(&range, rule, ranges, &mut visit_key),
                Direction::Backward => self.walk_backward(range, rule, ranges, &mut visit_key),
            };
            if flow.is_break() {
                return;
            }
        }
    }

    fn walk<'a>(&'a self, range: &'a KeyRange, rule: AsOfRule) -> KeyWalk<'a> {
        KeyWalk::new(&self.view, &self.index.runs, &self.index.recent, range, rule.moment, rule.last_relevant())
    }

    /// Visits the keys of the range, and puts any that are left at the front of `unread`.
    fn walk_forward(
        &self,
        range: &KeyRange,
        rule: AsOfRule,
        unread: &mut VecDeque<KeyRange>,
        mut visit: impl FnMut(&[u8], MarksAround) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let mut walk = self.walk(range, rule);
        while let Some((key, around)) = walk.next_key() {
            if visit(key, around).is_break() {
                unread.push_front(KeyRange { from: just_after(key), to: range.to.clone() });
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    /// Visits the last few keys of the range, the greatest first, and puts the others at the back of `unread`.
    fn walk_backward(
        &self,
        range: KeyRange,
        rule: AsOfRule,
        unread: &mut VecDeque<KeyRange>,
        mut visit: impl FnMut(&[u8], MarksAround) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let stretch = last_stretch(&self.view, &self.index, &range);
        let mut keys = ByteStrings::default();
        let mut marks = Vec::new();
        let mut walk = self.walk(&stretch, rule);
        while let Some((key, around)) = walk.next_key() {
            keys.push(key);
            marks.push(around);
        }
        let stop = (0..keys.len()).rev().find(|&number| visit(keys.get(number), marks[number]).is_break());
        let to = stop.map_or(&stretch.from[..], |number| keys.get(number)).to_vec();
        if range.from < to {
            unread.push_back(KeyRange { from: range.from, to });
        }
        if stop.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// The mark after the moment is looked for only if it could decide.
    fn marks_around(&self, key: &[u8], rule: AsOfRule) -> MarksAround {
        let before = mark_before(&self.view, &self.index, key, rule.moment);
        let is_decided = rule.last_relevant() <= rule.moment || before.is_some_and(|mark| rule.is_in_span(mark.seq()));
        MarksAround {
            before,
            after: if is_decided { None } else { mark_after(&self.view, &self.index, key, rule.moment) },
        }
    }
}

/// The seq of the change that decides a key, unless the index alone tells that the key has no row.
#[inline]
fn deciding_seq(around: MarksAround, rule: AsOfRule) -> Option<Seq> {
    let later = around.after.map(|mark| mark.seq()).filter(|&seq| rule.claim(seq).is_some());
    match around.before {
        Some(before) if later.is_none_or(|later| rule.claim(before.seq()) > rule.claim(later)) => {
            before.is_live().then(|| before.seq())
        }
        _ => later,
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
            let PackPlace { block, entry, .. } = &self.fetcher.places[self.fetcher.last];
            let rows = &block.rows;
            let flags = Vec::from_iter(rows.names().map(|name| matters(rows.version, name)));
            let is_beside = |entry: usize| block.or_lost(&self.view, rows.is_update_beside(entry, &flags));
            if !is_beside(*entry) {
                return Some(nearest);
            }
            // A pack's changes of one key and version lie side by side, and are passed without being unpacked.
            let keys = block.keys(&self.view);
            let step = if side == Side::After { 1 } else { -1 };
            let neighbours = std::iter::successors(Some(*entry), |entry| entry.checked_add_signed(step));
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
