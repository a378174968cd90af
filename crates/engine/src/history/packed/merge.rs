//! Joins index runs, so that a search has few to look at. It drops the entries that are no longer needed.
//!
//! A merge may take many steps, each in a transaction of its own. Readers see the new run only after the last.

use std::collections::BTreeSet;

use model::change::Seq;
use model::key::KeySpace;

use super::address::{IndexFamily, RecordSeries};
use super::index_block::IndexMark;
use super::index_run::{IndexRun, RunWriter, delete_blocks};
use super::key_walk::RunCursor;
use super::lookup_set::Clearings;
use super::rewrite::PackEditor;
use crate::history::ranges::{KeyRange, SeqRange, just_after};

/// A run is merged with all newer ones once they together are this many times its size. Each entry is then rewritten
/// once for each fourfold growth of the index.
const GROWTH: u64 = 3;

pub struct RunMerge {
    family: IndexFamily,
    inputs: Vec<IndexRun>,
    output: RunWriter,
    /// The merge goes on at this key.
    from: Vec<u8>,
    /// Of a key's marks up to this seq only the last is needed.
    freed: Seq,
    /// No older run has a mark that a removal would have to hide.
    has_oldest: bool,
    /// The keys of all other key spaces are dropped.
    keyspaces: Option<BTreeSet<Vec<u8>>>,
    clearings: Clearings,
}

/// The runs that are worth a merge.
fn choose(mut runs: Vec<IndexRun>, freed: Seq, takes_all: bool) -> Option<Vec<IndexRun>> {
    if takes_all && !runs.is_empty() {
        return Some(runs);
    }
    if runs.first().is_some_and(|oldest| oldest.freed < freed) {
        runs.retain(|run| run.seqs.after < freed);
        return Some(runs);
    }
    let mut newer: u64 = runs.iter().map(|run| run.entries).sum();
    for (number, run) in runs.iter().enumerate() {
        newer -= run.entries;
        if runs.len() - number > GROWTH as usize && GROWTH * run.entries <= newer {
            return Some(runs.split_off(number));
        }
    }
    None
}

impl RunMerge {
    /// Starts a merge, if one is due. `keyspaces` gives the prefixes of the key spaces that still have a version. With
    /// `is_thorough`, the lookup entries are merged into one run, which has none that were removed.
    pub fn start(
        editor: &mut PackEditor,
        is_thorough: bool,
        keyspaces: &dyn Fn() -> BTreeSet<Vec<u8>>,
    ) -> Option<Self> {
        let view = &editor.view;
        let due = |family, freed, all| Some((family, choose(view.runs_after(family, Seq::NONE), freed, all)?));
        let (family, inputs) = due(IndexFamily::Keys, view.state.freed, false)
            .or_else(|| due(IndexFamily::Lookups, Seq(0), is_thorough))?;
        let seqs = SeqRange::new(inputs.first()?.seqs.after, inputs.last()?.seqs.last);
        let has_oldest = seqs.after == Seq::NONE;
        let is_of_keys = family == IndexFamily::Keys;
        let merge = Self {
            family,
            inputs,
            output: RunWriter::new(view.store.new_id(), seqs, view.state.freed, &editor.limits),
            from: Vec::new(),
            freed: if is_of_keys { view.state.freed } else { Seq::MAX },
            has_oldest,
            keyspaces: (is_of_keys && has_oldest).then(keyspaces),
            clearings: if is_of_keys { Clearings::default() } else { Clearings::read(view) },
        };
        // A merge that was broken off has left its blocks behind.
        if view.state.merging != 0 {
            delete_blocks(&*view.store, view.state.merging);
        }
        editor.edit_state(|state| state.merging = merge.output.id());
        Some(merge)
    }

    pub fn is_of_lookups(&self) -> bool {
        self.family == IndexFamily::Lookups
    }

    /// Returns the merge, unless it is done or another has taken its place.
    pub fn step(mut self, editor: &mut PackEditor) -> Option<Self> {
        if editor.view.state.merging != self.output.id() {
            return None;
        }
        if self.merge_some_keys(editor) {
            return Some(self);
        }
        let store = &*editor.view.store;
        let run = self.output.finish(store);
        for input in &self.inputs {
            input.delete(store, self.family);
        }
        run.publish(store, self.family);
        if self.family == IndexFamily::Lookups && self.has_oldest {
            store.delete(&KeyRange { to: RecordSeries::CLEARINGS.at(run.seqs.last), ..RecordSeries::CLEARINGS.all() });
        }
        editor.start_epoch(|state| state.merging = 0);
        None
    }

    /// Returns whether keys are left.
    fn merge_some_keys(&mut self, editor: &PackEditor) -> bool {
        let view = &editor.view;
        let store = &*view.store;
        let start = |run| RunCursor::in_run(view, run, &self.from, Seq(0));
        let mut cursors = Vec::from_iter(self.inputs.iter().filter_map(start));
        let mut key = Vec::new();
        let mut passed = 0;
        while passed < editor.limits.step_entries {
            let Some(least) = cursors.iter().filter_map(RunCursor::key).min() else { return false };
            least.clone_into(&mut key);
            let has_ended = self.keyspaces.as_ref().is_some_and(|kept| !kept.contains(KeySpace::prefix_of(&key)));
            let dropped = if has_ended { Seq::MAX } else { self.clearings.cleared_at(&key) };
            let is_needed = |last_freed: &IndexMark| last_freed.is_live() || !self.has_oldest;
            let mut last_freed = None;
            for cursor in &mut cursors {
                while cursor.key() == Some(&key) {
                    for &mark in cursor.marks().iter().filter(|mark| mark.seq() > dropped) {
                        if mark.seq() <= self.freed {
                            last_freed = Some(mark);
                            continue;
                        }
                        if let Some(last) = last_freed.take().filter(is_needed) {
                            self.output.push(store, &key, last);
                        }
                        self.output.push(store, &key, mark);
                    }
                    passed += cursor.marks().len();
                    cursor.advance();
                }
            }
            if let Some(last) = last_freed.filter(is_needed) {
                self.output.push(store, &key, last);
            }
        }
        self.from = just_after(&key);
        true
    }
}
