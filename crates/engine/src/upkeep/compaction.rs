//! Chooses the next rewrite of a source's packs: joining the tail, merging index runs, or freeing what was pruned.

use model::change::Seq;
use model::error::Result;

use super::prune;
use crate::history::packed::{PackEditor, RunMerge, Sweep, SweepProgress, TailPacker};
use crate::history::{History, HistoryUpkeep, VersionSearch};

/// When the changes before the horizon are freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freeing {
    /// A copy is under way, which needs to see the keys that were deleted under it.
    NotNow,
    /// They are freed once there are enough to be worth a sweep.
    IfWorthwhile,
    Always,
}

/// It holds the work that takes several steps. It must be dropped if a step's transaction does not commit.
#[derive(Default)]
pub struct Compactor {
    /// A user has asked for it. Even the newest small packs are joined, and changes are freed up to this seq.
    asked_up_to: Option<Seq>,
    /// The lookup entries are yet to be merged into one run. Capture keeps adding runs, so that is done only once.
    merges_all_lookups: bool,
    tail: TailPacker,
    merge: Option<RunMerge>,
    sweep: Option<Sweep>,
}

/// Packs all that is not packed, and frees all that was pruned up to `horizon`, in the caller's transaction. No copy
/// that began before that seq may be under way.
pub fn compact(history: &dyn History, upkeep: &mut dyn HistoryUpkeep, horizon: Seq) -> Result<()> {
    upkeep.lock_packs();
    let mut compactor = Compactor { asked_up_to: Some(horizon), merges_all_lookups: true, ..Compactor::default() };
    while compactor.step(history, upkeep, Freeing::Always)? {}
    Ok(())
}

impl Compactor {
    /// Does a bounded amount of work, and says whether there may be more. It does nothing while another transaction
    /// rewrites packs.
    pub fn step(&mut self, history: &dyn History, upkeep: &mut dyn HistoryUpkeep, freeing: Freeing) -> Result<bool> {
        if !upkeep.try_lock_packs() {
            return Ok(false);
        }
        // The horizon is read before the packs are opened, so that they reach it.
        let horizon = history.state()?.horizon.min(self.asked_up_to.unwrap_or(Seq::MAX));
        let mut editor = upkeep.edit_packs();
        if self.tail.step(&mut editor, self.asked_up_to.is_some()) || self.merge_step(history, &mut editor) {
            return Ok(true);
        }
        if freeing == Freeing::NotNow {
            return Ok(false);
        }
        let start = || {
            let is_due =
                editor.freed() < horizon && (freeing == Freeing::Always || Sweep::is_worthwhile(&editor, horizon));
            is_due.then(|| Sweep::new(horizon, prune::ended_keyspaces(history, horizon)))
        };
        let Some(sweep) = self.sweep.take().or_else(start) else { return Ok(false) };
        let horizon = sweep.horizon;
        match sweep.step(&mut editor) {
            SweepProgress::Unfinished(sweep) => self.sweep = Some(sweep),
            SweepProgress::Finished(used_versions) => prune::finish(history, upkeep, horizon, &used_versions),
            SweepProgress::Overtaken => {}
        }
        Ok(true)
    }

    /// Returns whether there was anything to merge.
    fn merge_step(&mut self, history: &dyn History, editor: &mut PackEditor) -> bool {
        let keyspaces = || history.versions(VersionSearch::All).map(|version| version.key_prefix).collect();
        let is_thorough = self.merges_all_lookups;
        let Some(merge) = self.merge.take().or_else(|| RunMerge::start(editor, is_thorough, &keyspaces)) else {
            return false;
        };
        if merge.is_of_lookups() {
            self.merges_all_lookups = false;
        }
        self.merge = merge.step(editor);
        true
    }
}
