//! Joins the small packs that small commits have left.

use model::change::Seq;

use super::batch::{PackBatch, PackSize};
use super::rewrite::PackEditor;
use crate::history::ranges::SeqRange;

/// Small packs that follow each other.
#[derive(Clone, Copy)]
struct TailGroup {
    epoch: u64,
    seqs: SeqRange,
    packs: usize,
    size: PackSize,
}

/// It remembers how far it has looked, so that a step costs only what was added since the last.
#[derive(Default)]
pub struct TailPacker {
    group: Option<TailGroup>,
}

impl TailPacker {
    /// Joins one group of small packs, if it is large enough or can grow no more. With `takes_all` the last group is
    /// joined too, however small. Returns whether there may be more to do.
    pub fn step(&mut self, editor: &mut PackEditor, takes_all: bool) -> bool {
        let view = &editor.view;
        let limits = &editor.limits;
        let start = view.state.packed;
        let empty_at = |seq| TailGroup {
            epoch: view.state.epoch,
            seqs: SeqRange::new(seq, seq),
            packs: 0,
            size: PackSize::default(),
        };
        let known = self.group.take().filter(|group| group.epoch == view.state.epoch && group.seqs.after == start);
        let mut group = known.unwrap_or(empty_at(start));
        let mut is_complete = false;
        for pack in view.packs_after(group.seqs.last) {
            if pack.size.is_settled(limits) && group.packs <= 1 {
                group = empty_at(pack.seqs.last);
                continue;
            }
            if !pack.size.is_settled(limits) {
                group.seqs.last = pack.seqs.last;
                group.size = group.size.plus(pack.size);
                group.packs += 1;
            }
            // The large values of small packs are often the same ones, so more of them are taken than would fill a pack.
            let size = PackSize { large_bytes: group.size.large_bytes / 2, ..group.size };
            let is_long = group.packs >= 8 * limits.unindexed_packs;
            is_complete = pack.size.is_settled(limits) || size.is_full(limits) || is_long;
            if is_complete {
                break;
            }
        }
        if group.packs > 1 && (is_complete || takes_all) {
            join(editor, group.seqs);
            // A pack that is still small stays in the tail.
            editor.start_epoch(|state| state.packed = if is_complete { group.seqs.last } else { group.seqs.after });
            return is_complete;
        }
        if group.seqs.after != start {
            editor.edit_state(|state| state.packed = group.seqs.after);
        }
        self.group = Some(group);
        false
    }
}

fn join(editor: &PackEditor, seqs: SeqRange) {
    let mut packs = Vec::new();
    let mut batch = PackBatch::default();
    for pack in editor.view.packs_after(seqs.after) {
        editor.unpack_changes(&pack, |_| true, |change| batch.push_change(change, &editor.limits));
        editor.unpack_log(&pack, Seq::NONE, |_| true, &mut batch);
        let is_last = pack.seqs.last >= seqs.last;
        packs.push(pack);
        if is_last {
            break;
        }
    }
    editor.replace(&packs, &batch);
}
