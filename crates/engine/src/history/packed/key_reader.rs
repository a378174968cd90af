//! Reads changes by key: the index gives the seq, and the seq gives the pack.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::rc::Rc;

use model::change::{Change, Seq};

use super::cache::IndexParts;
use super::key_walk::{KeyWalk, MarksAround, mark_after, mark_before};
use super::row_block::{ChangeBuffers, WantedParts};
use super::view::{OpenBlock, PackView};
use crate::history::as_of_rule::AsOfRule;
use crate::history::ranges::{KeyRange, Side, just_after};
use crate::history::reader::{ChangeVisitor, ColumnFilter, KeyIndex};

/// A walk that reads no block still looks for a cancel after this many keys.
const KEYS_BETWEEN_SIGNS: u32 = 4096;

/// Fetches the changes that an index lists. In key order, the next change is often the next entry of the same block.
#[derive(Default)]
pub struct ChangeFetcher {
    last: Option<(OpenBlock, usize)>,
    /// These flags say which columns of the last block are wanted.
    columns: Vec<bool>,
    buffers: ChangeBuffers,
}

impl ChangeFetcher {
    /// It gives `None` if the change was freed.
    #[inline]
    pub fn fetch(
        &mut self,
        view: &PackView,
        key: &[u8],
        seq: Seq,
        columns: Option<ColumnFilter<'_>>,
        previous: bool,
    ) -> Option<Change<&[u8]>> {
        match &mut self.last {
            Some((block, entry)) if block.rows.is_at(*entry + 1, key, seq) => *entry += 1,
            _ => self.move_to(view, key, seq, columns)?,
        }
        let (block, entry) = self.last.as_ref()?;
        Some(block.change(view, *entry, WantedParts { columns: &self.columns, previous }, &mut self.buffers))
    }

    fn move_to(&mut self, view: &PackView, key: &[u8], seq: Seq, columns: Option<ColumnFilter<'_>>) -> Option<()> {
        let (block, entry) = view.locate(key, seq)?;
        let rows = &block.rows;
        let is_alike = |(last, _): &(OpenBlock, usize)| {
            Rc::ptr_eq(&last.rows, rows) || (last.rows.version == rows.version && last.rows.names == rows.names)
        };
        if let Some(is_wanted) = columns
            && !self.last.as_ref().is_some_and(is_alike)
        {
            self.columns = rows.names.iter().map(|name| is_wanted(rows.version, name)).collect();
        }
        self.last = Some((block, entry));
        Some(())
    }
}

pub struct KeyReader {
    view: PackView,
    index: Rc<IndexParts>,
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
        rule: AsOfRule,
        columns: Option<ColumnFilter<'_>>,
        visit: ChangeVisitor<'_>,
    ) {
        let mut fetcher = ChangeFetcher::default();
        let mut passed: u32 = 0;
        let mut visit_key = |key: &[u8], around: MarksAround| {
            passed = passed.wrapping_add(1);
            if passed.is_multiple_of(KEYS_BETWEEN_SIGNS) {
                self.view.store.keep_alive();
            }
            let change = deciding_seq(around, rule)
                .and_then(|seq| fetcher.fetch(&self.view, key, seq, columns, seq > rule.moment));
            change.map_or(ControlFlow::Continue(()), &mut *visit)
        };
        while let Some(range) = ranges.pop_front() {
            if range.is_one_key() {
                if visit_key(&range.from, self.marks_around(&range.from, rule)).is_break() {
                    return;
                }
                continue;
            }
            let mut walk = KeyWalk::new(
                &self.view,
                &self.index.runs,
                &self.index.recent,
                &range,
                rule.moment,
                rule.last_relevant(),
            );
            while let Some((key, around)) = walk.next_key() {
                if visit_key(key, around).is_break() {
                    return ranges.push_front(KeyRange { from: just_after(key), to: range.to.clone() });
                }
            }
        }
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
            if let Some(change) = self.fetcher.fetch(&self.view, key, found, None, true) {
                return Some(change.owned());
            }
            moment = if side == Side::After { found } else { found.previous() };
        }
    }

    fn first_in(&mut self, range: &KeyRange) -> Option<Vec<u8>> {
        let mut walk = KeyWalk::new(&self.view, &self.index.runs, &self.index.recent, range, Seq::NONE, Seq::MAX);
        walk.next_key().map(|(key, _)| key.to_vec())
    }
}
