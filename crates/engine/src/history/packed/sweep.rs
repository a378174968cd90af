//! A sweep frees the changes up to a horizon, but for the *survivors*: each key's last change there, if it left a row.
//!
//! It reads the survivors' seqs from the index, and then goes through the packs. A pack with no survivor is deleted
//! unread, one with nothing else keeps its rows, and the survivors of all others are gathered into new packs.
//!
//! ```text
//!    ┌──────────────────────── the next seqs, if there are more survivors than memory may hold ─┐
//!    ▼                                                                                          │
//! listing survivors ──▶ rewriting packs ────────────────────────────────────────────────────────┴──▶ done
//! ```
//!
//! Each step leaves a sound history. The packs go from the oldest on, so a delete is never freed before the row that it
//! hides. The index keeps listing what was freed until a merge drops it, and readers pass over that.

use std::collections::BTreeSet;
use std::rc::Rc;

use model::change::Seq;
use model::key::KeySpace;
use model::version::VersionId;

use super::address::IndexFamily;
use super::batch::PackBatch;
use super::directory::{PackDirectory, digest};
use super::key_walk::KeyWalk;
use super::rewrite::PackEditor;
use super::row_block::EntryHeader;
use crate::history::ranges::{KeyRange, SeqRange, just_after};

/// A sweep may have to rewrite all survivors, so it waits until it can free one part in this many of what it passes.
const WORTHWHILE_SHARE: u64 = 4;
/// One step replaces at most so many packs.
const PACKS_PER_STEP: usize = 2048;

pub struct Sweep {
    pub horizon: Seq,
    /// No change in these key spaces survives.
    ended_keyspaces: BTreeSet<Vec<u8>>,
    /// The packs before these seqs are done, and the survivors are listed within them.
    window: SeqRange,
    survivors: Vec<Seq>,
    /// The listing goes on at this key. It is `None` while packs are rewritten.
    next_key: Option<Vec<u8>>,
    /// The changes that stay in the packs so far are of these versions.
    used_versions: BTreeSet<VersionId>,
}

pub enum SweepProgress {
    Unfinished(Sweep),
    /// Each change that is left up to the horizon is of one of these versions.
    Finished(BTreeSet<VersionId>),
    /// Another sweep has come at least as far.
    Overtaken,
}

impl Sweep {
    pub fn is_worthwhile(editor: &PackEditor, horizon: Seq) -> bool {
        let runs = editor.view.runs_after(IndexFamily::Keys, Seq::NONE);
        let passed: u64 = runs.iter().filter(|run| run.seqs.after < horizon).map(|run| run.entries).sum();
        let given_up = horizon.0.abs_diff(editor.freed().0);
        passed <= editor.limits.cheap_sweep_entries || given_up >= passed / WORTHWHILE_SHARE
    }

    pub fn new(horizon: Seq, ended_keyspaces: BTreeSet<Vec<u8>>) -> Self {
        Self {
            horizon,
            ended_keyspaces,
            window: SeqRange::new(Seq::NONE, horizon),
            survivors: Vec::new(),
            next_key: Some(Vec::new()),
            used_versions: BTreeSet::new(),
        }
    }

    pub fn step(mut self, editor: &mut PackEditor) -> SweepProgress {
        if editor.freed() >= self.horizon {
            return SweepProgress::Overtaken;
        }
        if let Some(from) = self.next_key.take() {
            self.list_survivors(editor, from);
            return SweepProgress::Unfinished(self);
        }
        self.rewrite_packs(editor);
        let is_finished = self.window.after >= self.horizon;
        editor.start_epoch(|state| {
            state.freeing = state.freeing.max(self.horizon);
            state.freed = if is_finished { self.horizon } else { state.freed };
        });
        if is_finished { SweepProgress::Finished(self.used_versions) } else { SweepProgress::Unfinished(self) }
    }

    fn list_survivors(&mut self, editor: &PackEditor, from: Vec<u8>) {
        let view = &editor.view;
        let index = view.key_index();
        // A key starts with at most five bytes that have their top bit set.
        let keys = KeyRange { from, to: vec![0xFF; 8] };
        let mut walk = KeyWalk::new(view, &index.runs, &index.recent, &keys, self.horizon, self.horizon);
        for passed in 1.. {
            let Some((key, around)) = walk.next_key() else { return self.survivors.sort_unstable() };
            if let Some(last) = around.before.filter(|last| last.is_live() && self.window.contains(last.seq()))
                && !self.ended_keyspaces.contains(KeySpace::prefix_of(key))
            {
                self.survivors.push(last.seq());
            }
            if passed >= editor.limits.step_entries {
                self.next_key = Some(just_after(key));
                break;
            }
        }
        if self.survivors.len() > editor.limits.sweep_survivors {
            self.halve_window(editor);
        }
    }

    /// The window keeps at least its first pack.
    fn halve_window(&mut self, editor: &PackEditor) {
        let half = self.survivors.len() / 2;
        let (_, &mut middle, _) = self.survivors.select_nth_unstable(half);
        let end_of_pack = editor.view.pack_at(middle).map_or(Seq::MAX, |pack| pack.seqs.last);
        self.window.last = self.window.last.min(end_of_pack);
        self.survivors.retain(|&seq| seq <= self.window.last);
    }

    fn survivors_in(&self, seqs: SeqRange) -> &[Seq] {
        let up_to = |last| self.survivors.partition_point(|&seq| seq <= last);
        &self.survivors[up_to(seqs.after)..up_to(seqs.last)]
    }

    /// Writes at most one new pack.
    fn rewrite_packs(&mut self, editor: &PackEditor) {
        let mut replaced = Vec::new();
        let mut batch = PackBatch::default();
        for pack in editor.view.packs_after(self.window.after).take(PACKS_PER_STEP) {
            // Between two steps, the tail may have been joined into a pack that reaches out of the window.
            if pack.seqs.after < self.window.after || pack.seqs.last.min(self.horizon) > self.window.last {
                self.list_again(pack.seqs.after);
                break;
            }
            let survivors = self.survivors_in(pack.seqs);
            let is_all_alive = pack.seqs.last < self.horizon
                && survivors.len() == pack.size.changes
                && digest(survivors.iter().copied()) == pack.digest;
            if is_all_alive && !survivors.is_empty() && pack.size.is_settled(&editor.limits) {
                if !replaced.is_empty() {
                    break;
                }
                if !pack.logs.is_empty() {
                    editor.delete_log(&pack);
                }
                self.used_versions.extend(pack.runs.iter().map(|run| run.version));
            } else {
                self.gather(editor, &pack, &mut batch);
                replaced.push(pack.clone());
            }
            self.window.after = pack.seqs.last;
            if self.window.after >= self.horizon || batch.size().is_full(&editor.limits) {
                break;
            }
        }
        editor.replace(&replaced, &batch);
    }

    fn list_again(&mut self, after: Seq) {
        self.window = SeqRange::new(after, self.horizon);
        self.survivors.clear();
        self.next_key = Some(Vec::new());
    }

    /// The transaction that holds the horizon stays, as it tells the horizon's time and position.
    fn gather(&mut self, editor: &PackEditor, pack: &Rc<PackDirectory>, batch: &mut PackBatch) {
        let horizon = self.horizon;
        let survivors = self.survivors_in(pack.seqs);
        let mut versions = BTreeSet::new();
        if !survivors.is_empty() || pack.seqs.last > horizon {
            let stays = |header: &EntryHeader| {
                header.seq > horizon || (header.op.leaves_row() && survivors.binary_search(&header.seq).is_ok())
            };
            editor.unpack_changes(pack, stays, |change| {
                versions.insert(change.version);
                batch.push_change(change, &editor.limits);
            });
        }
        editor.unpack_log(pack, horizon, |statement| statement.last > horizon, batch);
        self.used_versions.append(&mut versions);
    }
}
