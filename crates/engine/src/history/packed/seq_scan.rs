//! Reads changes in the order of their seqs. A pack has them in key order, so each of its runs is sorted once.

use std::ops::ControlFlow;
use std::rc::Rc;

use super::batch::feed_order;
use super::cache::PlaceBySeq;
use super::directory::PackDirectory;
use super::row_block::{ChangeBuffers, WantedParts};
use super::view::{OpenBlock, PackView};
use crate::history::ranges::{Direction, SeqRange};
use crate::history::reader::{ChangeVisitor, StreakVisitor, VersionFilter};

/// Once a scan has passed a larger pack, it drops the blocks from the cache, and so uses their memory again for the next.
/// The small packs of the tail stay, as several sinks may read them in turn.
const MOST_KEPT_CHANGES: usize = 4096;

/// See [`History::scan_versions`](crate::history::History::scan_versions).
pub fn scan(
    view: &PackView,
    range: SeqRange,
    direction: Direction,
    is_wanted: VersionFilter<'_>,
    visit: ChangeVisitor<'_>,
) {
    visit_packs(view, range, direction, |pack| scan_pack(view, pack, range, direction, is_wanted, visit));
}

/// See [`History::scan_streaks`](crate::history::History::scan_streaks).
pub fn scan_streaks(view: &PackView, range: SeqRange, direction: Direction, visit: StreakVisitor<'_>) {
    visit_packs(view, range, direction, |pack| {
        let Some(outline) = view.outline(pack) else { return ControlFlow::Continue(()) };
        match direction {
            Direction::Forward => outline.within(range).try_for_each(&mut *visit),
            Direction::Backward => outline.within(range).rev().try_for_each(&mut *visit),
        }
    });
}

fn visit_packs(
    view: &PackView,
    range: SeqRange,
    direction: Direction,
    mut visit: impl FnMut(&Rc<PackDirectory>) -> ControlFlow<()>,
) {
    let mut rest = SeqRange::new(range.after, range.last.min(view.end()));
    while !rest.is_empty() {
        view.store.keep_alive();
        let next = if direction == Direction::Forward { rest.after.next() } else { rest.last };
        let Some(pack) = view.pack_at(next) else { return };
        if visit(&pack).is_break() || pack.seqs.last < next {
            return;
        }
        match direction {
            Direction::Forward => rest.after = pack.seqs.last,
            Direction::Backward if pack.seqs.after >= next => return,
            Direction::Backward => rest.last = pack.seqs.after,
        }
    }
}

fn scan_pack(
    view: &PackView,
    pack: &Rc<PackDirectory>,
    range: SeqRange,
    direction: Direction,
    is_wanted: VersionFilter<'_>,
    visit: ChangeVisitor<'_>,
) -> ControlFlow<()> {
    let mut places = Vec::new();
    let mut open_blocks: Vec<Vec<Option<OpenBlock>>> = vec![Vec::new(); pack.runs.len()];
    for (number, run) in pack.runs.iter().enumerate() {
        if run.seqs.after < range.last && range.after < run.seqs.last && is_wanted(run.version) {
            let order = seq_order(view, pack, number);
            let up_to = |seq| order.partition_point(|place| place.order.0 <= seq);
            places.extend(order[up_to(range.after)..up_to(range.last)].iter().map(|&place| (place, number)));
            open_blocks[number].resize(run.blocks.len(), None);
        }
    }
    places.sort_by_key(|(place, _)| place.order);
    if direction == Direction::Backward {
        places.reverse();
    }
    let mut buffers = ChangeBuffers::default();
    for (PlaceBySeq { block, entry, .. }, run) in places {
        let block = open_blocks[run][block as usize].get_or_insert_with(|| view.row_block(pack, run, block as usize));
        visit(block.change(view, entry as usize, WantedParts::All, &mut buffers))?;
    }
    let is_passed =
        range.contains(if direction == Direction::Forward { pack.seqs.last } else { pack.seqs.after.next() });
    if is_passed && pack.size.changes > MOST_KEPT_CHANGES {
        for block in open_blocks.iter().flatten().flatten() {
            block.forget(view);
        }
    }
    ControlFlow::Continue(())
}

fn seq_order(view: &PackView, pack: &Rc<PackDirectory>, run: usize) -> Rc<Vec<PlaceBySeq>> {
    view.cache.seq_orders.get(&(pack.id, run)).unwrap_or_else(|| {
        let mut order = Vec::new();
        for block in 0..pack.runs[run].blocks.len() {
            for (entry, header) in view.row_block(pack, run, block).headers(view).enumerate() {
                order.push(PlaceBySeq {
                    order: feed_order(header.seq, header.op),
                    block: block as u32,
                    entry: entry as u32,
                });
            }
        }
        order.sort_unstable_by_key(|place| place.order);
        let order = Rc::new(order);
        view.cache.seq_orders.insert((pack.id, run), order.clone(), size_of_val(&order[..]) + 100);
        order
    })
}
