//! Visits the changes that decide some keys at a moment.
//!
//! The index first gives the seq of each. The changes are then fetched pack by pack, so that each block is used up
//! while the processor still has it in its cache. In key order, a scan after scattered updates would turn to another
//! pack for each row.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use model::change::Seq;

use super::cache::IndexSnapshot;
use super::change_fetcher::ChangeFetcher;
use super::key_walk::{KeyWalk, MarksAround, last_stretch, mark_after, mark_before};
use super::strings::ByteStrings;
use super::view::PackView;
use crate::history::as_of_rule::AsOfRule;
use crate::history::ranges::{Direction, KeyRange, just_after};
use crate::history::reader::{KeyScan, KeyVisitor};

/// A walk that reads no block still looks for a cancel after this many keys.
const KEYS_BETWEEN_SIGNS: u32 = 4096;

/// See [`History::scan_keys`](crate::history::History::scan_keys).
pub fn scan_keys(view: &PackView, ranges: &mut VecDeque<KeyRange>, scan: KeyScan, visit: KeyVisitor<'_>) {
    let index = view.key_index();
    let mut window = KeyWindow::new(view, &index, scan);
    let mut finished = 0;
    let mut rest = None;
    while finished < ranges.len() {
        let number = if scan.direction == Direction::Forward { finished } else { ranges.len() - 1 - finished };
        if let ControlFlow::Break(left) = window.add_range(&ranges[number]) {
            rest = Some((number, left));
            break;
        }
        finished += 1;
    }
    if window.visit(visit).is_break() {
        return;
    }
    if let Some((number, left)) = rest {
        ranges[number] = left;
    }
    match scan.direction {
        Direction::Forward => drop(ranges.drain(..finished)),
        Direction::Backward => ranges.truncate(ranges.len() - finished),
    }
}

/// The change that decides one key of a window.
#[derive(Clone, Copy)]
struct WantedChange {
    seq: Seq,
    /// This is the number of its key.
    rank: usize,
}

/// The keys that one call visits, in the scan's direction.
struct KeyWindow<'a> {
    view: &'a PackView,
    index: &'a IndexSnapshot,
    scan: KeyScan,
    keys: ByteStrings,
    wanted: Vec<WantedChange>,
    /// This also counts the keys that have no row.
    passed: u32,
}

impl<'a> KeyWindow<'a> {
    fn new(view: &'a PackView, index: &'a IndexSnapshot, scan: KeyScan) -> Self {
        Self { view, index, scan, keys: ByteStrings::default(), wanted: Vec::new(), passed: 0 }
    }

    /// Adds the keys of a range. If they do not all fit, it breaks with the part that is left.
    fn add_range(&mut self, range: &KeyRange) -> ControlFlow<KeyRange> {
        match self.scan.direction {
            _ if range.is_one_key() => {
                let around = self.marks_around(&range.from);
                self.add(&range.from, around).map_break(|()| range.clone())
            }
            Direction::Forward => self.add_forward(range),
            Direction::Backward => self.add_backward(range.clone()),
        }
    }

    fn add_forward(&mut self, range: &KeyRange) -> ControlFlow<KeyRange> {
        let mut walk = self.walk(range);
        while let Some((key, around)) = walk.next_key() {
            self.add(key, around).map_break(|()| KeyRange { from: key.to_vec(), to: range.to.clone() })?;
        }
        ControlFlow::Continue(())
    }

    fn add_backward(&mut self, mut range: KeyRange) -> ControlFlow<KeyRange> {
        while range.from < range.to {
            let stretch = last_stretch(self.view, self.index, &range);
            let mut keys = ByteStrings::default();
            let mut marks = Vec::new();
            let mut walk = self.walk(&stretch);
            while let Some((key, around)) = walk.next_key() {
                keys.push(key);
                marks.push(around);
            }
            for (number, &around) in marks.iter().enumerate().rev() {
                let key = keys.get(number);
                self.add(key, around).map_break(|()| KeyRange { from: range.from.clone(), to: just_after(key) })?;
            }
            range.to = stretch.from;
        }
        ControlFlow::Continue(())
    }

    fn walk<'b>(&self, range: &'b KeyRange) -> KeyWalk<'b>
    where
        'a: 'b,
    {
        let rule = self.scan.rule;
        KeyWalk::new(self.view, &self.index.runs, &self.index.recent, range, rule.moment, rule.last_relevant())
    }

    /// The mark after the moment is looked for only if it could decide.
    fn marks_around(&self, key: &[u8]) -> MarksAround {
        let rule = self.scan.rule;
        let before = mark_before(self.view, self.index, key, rule.moment);
        let is_decided = rule.last_relevant() <= rule.moment || before.is_some_and(|mark| rule.is_in_span(mark.seq()));
        let after = if is_decided { None } else { mark_after(self.view, self.index, key, rule.moment) };
        MarksAround { before, after }
    }

    /// Adds a key, unless the index alone tells that it has no row. It breaks if there is no room for the key.
    #[inline]
    fn add(&mut self, key: &[u8], around: MarksAround) -> ControlFlow<()> {
        let rank = self.wanted.len();
        if rank == self.scan.most_keys {
            return ControlFlow::Break(());
        }
        self.passed = self.passed.wrapping_add(1);
        if self.passed.is_multiple_of(KEYS_BETWEEN_SIGNS) {
            self.view.store.keep_alive();
        }
        if let Some(seq) = deciding_seq(around, self.scan.rule) {
            self.keys.push(key);
            self.wanted.push(WantedChange { seq, rank });
        }
        ControlFlow::Continue(())
    }

    fn visit(mut self, visit: KeyVisitor<'_>) -> ControlFlow<()> {
        let mut fetcher = ChangeFetcher::passing();
        self.wanted.sort_unstable_by_key(|change| change.seq);
        let mut rest = &mut self.wanted[..];
        while let Some(first) = rest.first() {
            let pack_end = self.view.pack_at(first.seq).map_or(Seq::MAX, |pack| pack.seqs.last);
            let of_pack;
            (of_pack, rest) = rest.split_at_mut(rest.partition_point(|change| change.seq <= pack_end));
            of_pack.sort_unstable_by_key(|change| change.rank);
            if self.scan.direction == Direction::Backward {
                of_pack.reverse();
            }
            for &mut WantedChange { seq, rank } in of_pack {
                if let Some(mut deciding) = fetcher.deciding(self.view, self.keys.get(rank), seq, &self.scan.rule) {
                    visit(rank, &mut deciding)?;
                }
            }
        }
        ControlFlow::Continue(())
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
