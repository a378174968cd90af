//! Goes through the keys of an index in order, merging its runs.

use std::rc::Rc;

use model::change::Seq;
use model::key::KeyHead;

use super::cache::IndexSnapshot;
use super::index_block::{IndexBlock, IndexMark, SortedEntries};
use super::index_run::IndexRun;
use super::recent::RecentEntries;
use super::view::PackView;
use crate::history::ranges::{KeyRange, just_after};

/// A key's last mark at or before a moment, and its first mark after it.
#[derive(Clone, Copy, Default)]
pub struct MarksAround {
    pub before: Option<IndexMark>,
    pub after: Option<IndexMark>,
}

impl MarksAround {
    #[inline]
    fn among(marks: &[IndexMark], moment: Seq) -> Self {
        // Most reads are of a moment after most runs.
        if let Some(&last) = marks.last().filter(|last| last.seq() <= moment) {
            return Self { before: Some(last), after: None };
        }
        let split = marks.partition_point(|mark| mark.seq() <= moment);
        Self { before: marks[..split].last().copied(), after: marks.get(split).copied() }
    }

    /// Adds what a later run tells.
    #[inline]
    fn then(self, later: Self) -> Self {
        Self { before: later.before.or(self.before), after: self.after.or(later.after) }
    }
}

/// A place in one run, or in one block in memory.
pub struct RunCursor<'a> {
    view: &'a PackView,
    run: Option<&'a IndexRun>,
    block: Rc<IndexBlock>,
    /// This is the number of the key in the block.
    at: usize,
    /// This is the head of that key, or [`KeyHead::AFTER_ALL`] at the end of the run.
    head: KeyHead,
}

impl<'a> RunCursor<'a> {
    /// Starts at the first key from this one on. Its marks before `seq` may be left out.
    pub fn in_run(view: &'a PackView, run: &'a IndexRun, key: &[u8], seq: Seq) -> Option<Self> {
        run.reaches(key).then(|| Self::at(view, Some(run), view.index_block(run, key, seq), key))
    }

    fn at(view: &'a PackView, run: Option<&'a IndexRun>, block: Rc<IndexBlock>, key: &[u8]) -> Self {
        let mut cursor = Self { view, run, head: KeyHead::of(&block.first_key), block, at: 0 };
        if *key > *cursor.block.first_key {
            cursor.move_to(cursor.entries().keys.partition_point(|_, found| found < key));
        }
        cursor
    }

    #[inline]
    fn move_to(&mut self, at: usize) {
        let keys = &self.entries().keys;
        self.head = if at < keys.len() { KeyHead::of(keys.get(at)) } else { KeyHead::AFTER_ALL };
        self.at = at;
    }

    #[inline]
    fn entries(&self) -> &SortedEntries {
        self.block.entries().unwrap_or_else(|_| self.view.lost_index(self.run.expect("only a stored block is packed")))
    }

    /// A block is not unpacked for its first key.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        match self.at {
            _ if self.head == KeyHead::AFTER_ALL => None,
            0 => Some(&self.block.first_key),
            at => Some(self.entries().keys.get(at)),
        }
    }

    /// Those marks of the key that lie in this block.
    #[inline]
    pub fn marks(&self) -> &[IndexMark] {
        self.entries().marks(self.at)
    }

    /// Goes on to the next key, or to the same key's marks in the next block.
    #[inline]
    pub fn advance(&mut self) {
        if self.at + 1 < self.entries().keys.len() {
            self.move_to(self.at + 1);
        } else if self.block.continues {
            let last = self.marks().last().map_or(Seq::MAX, |mark| mark.seq());
            self.jump(&self.block.last_key.clone(), last.next());
        } else {
            self.leave_block();
        }
    }

    /// Goes on to the first key after the block's last.
    fn leave_block(&mut self) {
        if self.block.is_last {
            self.head = KeyHead::AFTER_ALL;
        } else {
            self.jump(&just_after(&self.block.last_key), Seq(0));
        }
    }

    fn jump(&mut self, key: &[u8], seq: Seq) {
        match self.run.filter(|run| run.reaches(key)) {
            Some(run) => *self = Self::at(self.view, self.run, self.view.next_index_block(run, key, seq), key),
            None => self.head = KeyHead::AFTER_ALL,
        }
    }

    /// Goes on to the next key. A key with many blocks of marks takes two searches, however many there are.
    #[inline]
    fn pass_key(&mut self, moment: Seq) -> MarksAround {
        let is_long = self.block.continues && self.at + 1 == self.entries().keys.len();
        if let Some(run) = self.run.filter(|_| is_long) {
            let around = marks_in_run(self.view, run, &self.block.last_key, moment);
            self.leave_block();
            return around;
        }
        let around = MarksAround::among(self.marks(), moment);
        self.advance();
        around
    }
}

fn marks_in_block(block: &IndexBlock, entries: &SortedEntries, key: &[u8], moment: Seq) -> MarksAround {
    let at = entries.keys.partition_point(|_, found| found < key);
    let has_key = at < entries.keys.len() && entries.keys.get(at) == key;
    let fence = block.fence.as_ref().filter(|(fence, _)| fence == key).map(|(_, mark)| *mark);
    let within = if has_key { MarksAround::among(entries.marks(at), moment) } else { MarksAround::default() };
    MarksAround { before: fence, after: None }.then(within)
}

fn marks_in_run(view: &PackView, run: &IndexRun, key: &[u8], moment: Seq) -> MarksAround {
    if !run.reaches(key) || *key < *run.first_key {
        return MarksAround::default();
    }
    let block = view.index_block(run, key, moment.next());
    marks_in_block(&block, block.entries().unwrap_or_else(|_| view.lost_index(run)), key, moment)
}

fn marks_in_memory(block: &IndexBlock, key: &[u8], moment: Seq) -> MarksAround {
    block.entries().map(|entries| marks_in_block(block, entries, key, moment)).unwrap_or_default()
}

/// The key's last mark at or before the moment. The search stops at the newest run that has one.
pub fn mark_before(view: &PackView, index: &IndexSnapshot, key: &[u8], moment: Seq) -> Option<IndexMark> {
    let in_memory = index.recent.blocks().iter().rev().find_map(|block| marks_in_memory(block, key, moment).before);
    let mut runs = index.runs.iter().rev().filter(|run| run.seqs.after < moment);
    in_memory.or_else(|| runs.find_map(|run| marks_in_run(view, run, key, moment).before))
}

/// The key's first mark after the moment.
pub fn mark_after(view: &PackView, index: &IndexSnapshot, key: &[u8], moment: Seq) -> Option<IndexMark> {
    let mut runs = index.runs.iter().filter(|run| run.seqs.last > moment);
    let stored = runs.find_map(|run| marks_in_run(view, run, key, moment).after);
    stored.or_else(|| index.recent.blocks().iter().find_map(|block| marks_in_memory(block, key, moment).after))
}

/// Of a block in memory, which may be large, a stretch takes at most so many keys.
const STRETCH_KEYS: usize = 256;

/// The end of a range, cut so that it holds at most one block's keys of each run. A run can only be read forward, so a
/// backward scan reads such stretches and turns each one round. A stretch is the whole range, or holds at least one key.
pub fn last_stretch(view: &PackView, index: &IndexSnapshot, range: &KeyRange) -> KeyRange {
    let mut from = range.from.clone();
    let mut start_at = |key: &[u8]| {
        if *key > *from {
            from = key.to_vec();
        }
    };
    for run in index.runs.iter().filter(|run| run.entries > 0 && run.first_key < range.to && range.from <= run.last_key)
    {
        let block = view.index_block(run, &range.to, Seq(0));
        match &block.fence {
            // The last key before the end lies in the block before.
            Some((fence, _)) if block.first_key >= range.to => start_at(fence),
            _ => start_at(&block.first_key),
        }
    }
    for entries in index.recent.blocks().iter().filter_map(|block| block.entries().ok()) {
        let before_end = entries.keys.partition_point(|_, key| *key < *range.to);
        if before_end > STRETCH_KEYS {
            start_at(entries.keys.get(before_end - STRETCH_KEYS));
        }
    }
    KeyRange { from, to: range.to.clone() }
}

pub struct KeyWalk<'a> {
    /// The oldest run comes first.
    cursors: Vec<RunCursor<'a>>,
    end: &'a [u8],
    end_head: KeyHead,
    moment: Seq,
    /// Marks after the moment are of no interest, so neither is a key that has no row at the moment.
    skips_dead: bool,
    key: Vec<u8>,
    /// These are the numbers of the cursors that are at `key`.
    at_key: Vec<usize>,
}

impl<'a> KeyWalk<'a> {
    /// Marks after `last_relevant` may be left out, and so may keys that have no row if that is the moment itself.
    pub fn new(
        view: &'a PackView,
        runs: &'a [IndexRun],
        recent: &RecentEntries,
        keys: &'a KeyRange,
        moment: Seq,
        last_relevant: Seq,
    ) -> Self {
        let mut cursors = Vec::new();
        for run in runs.iter().filter(|run| run.seqs.after < last_relevant && run.first_key < keys.to) {
            cursors.extend(RunCursor::in_run(view, run, &keys.from, Seq(0)));
        }
        for block in recent.blocks() {
            if keys.from <= block.last_key && block.first_key < keys.to {
                cursors.push(RunCursor::at(view, None, block.clone(), &keys.from));
            }
        }
        Self {
            cursors,
            end: &keys.to,
            end_head: KeyHead::of(&keys.to),
            moment,
            skips_dead: last_relevant <= moment,
            key: Vec::new(),
            at_key: Vec::new(),
        }
    }

    /// The next key, and its marks around the moment.
    #[inline]
    pub fn next_key(&mut self) -> Option<(&[u8], MarksAround)> {
        loop {
            self.find_least()?;
            if let [only] = self.at_key[..]
                && self.is_dead_block(only)
            {
                self.cursors[only].leave_block();
                continue;
            }
            let mut around = MarksAround::default();
            for &number in &self.at_key {
                around = around.then(self.cursors[number].pass_key(self.moment));
            }
            return Some((&self.key, around));
        }
    }

    /// Sets `key` to the least that is left, and lists the cursors that are at it.
    #[inline]
    fn find_least(&mut self) -> Option<()> {
        let head = self.cursors.iter().map(|cursor| cursor.head).min().filter(|&head| head <= self.end_head)?;
        // Which cursors are at a key is hard to foresee, so they are listed without a branch.
        self.at_key.resize(self.cursors.len(), 0);
        let mut count = 0;
        for (number, cursor) in self.cursors.iter().enumerate() {
            self.at_key[count] = number;
            count += usize::from(cursor.head == head);
        }
        self.at_key.truncate(count);
        let mut least = self.cursors[self.at_key[0]].key()?;
        if head.is_cut() {
            least = self.at_key.iter().filter_map(|&number| self.cursors[number].key()).min()?;
            self.at_key.retain(|&number| self.cursors[number].key() == Some(least));
        }
        least.clone_into(&mut self.key);
        (head < self.end_head || least < self.end).then_some(())
    }

    /// Whether the cursor is at the start of a block whose keys have no row, and are in no other run.
    #[inline]
    fn is_dead_block(&self, number: usize) -> bool {
        let RunCursor { block, at, .. } = &self.cursors[number];
        let is_beyond = |(other, cursor): (usize, &RunCursor<'_>)| {
            other == number || cursor.key().is_none_or(|key| *key > *block.last_key)
        };
        self.skips_dead
            && *at == 0
            && block.dead_from.is_some_and(|dead_from| dead_from <= self.moment)
            && self.cursors.iter().enumerate().all(is_beyond)
    }
}
