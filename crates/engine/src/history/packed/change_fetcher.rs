//! Fetches the changes that an index lists. In key order, the next change from a pack often lies in the same block.

use model::change::{Change, Seq};

use super::deciding_change::DecidingChange;
use super::row_block::{ChangeBuffers, WantedParts};
use super::view::{OpenBlock, PackView};
use crate::history::as_of_rule::AsOfRule;
use crate::history::ranges::SeqRange;

/// A fetcher keeps its place in at most so many packs.
const MOST_PLACES: usize = 256;

/// This is the entry that was last fetched from one pack.
struct PackPlace {
    /// These are the pack's seqs.
    seqs: SeqRange,
    block: OpenBlock,
    entry: usize,
}

#[derive(Default)]
pub struct ChangeFetcher {
    /// The places are in the order of their packs.
    places: Vec<PackPlace>,
    /// This is the number of the place that was used last.
    last: usize,
    is_passing: bool,
    buffers: ChangeBuffers,
}

impl ChangeFetcher {
    /// A fetcher for keys that come in order, which drops a block from the cache once it has left it behind. A long scan
    /// then uses the same little memory again and again, which is much quicker, and displaces nothing.
    pub fn passing() -> Self {
        Self { is_passing: true, ..Self::default() }
    }

    /// It gives `None` if the change was freed.
    #[inline]
    pub fn fetch<'a>(&'a mut self, view: &PackView, key: &'a [u8], seq: Seq) -> Option<Change<&'a [u8]>> {
        self.seek(view, key, seq)?;
        let PackPlace { block, entry, .. } = &self.places[self.last];
        Some(block.change_of(view, *entry, key, WantedParts::All, &mut self.buffers))
    }

    /// Finds the change that decides a key, and unpacks none of its values. It gives `None` if the change was freed.
    #[inline]
    pub fn deciding<'a>(
        &'a mut self,
        view: &'a PackView,
        key: &'a [u8],
        seq: Seq,
        rule: &'a AsOfRule,
    ) -> Option<DecidingChange<'a>> {
        self.seek(view, key, seq)?;
        let PackPlace { block, entry, .. } = &self.places[self.last];
        let header = block.header(view, *entry);
        Some(DecidingChange { key, rule, view, block, entry: *entry, header, buffers: &mut self.buffers })
    }

    /// The block and the entry of the change that was fetched last. There must have been one.
    pub fn last_place(&self) -> (&OpenBlock, usize) {
        let PackPlace { block, entry, .. } = &self.places[self.last];
        (block, *entry)
    }

    /// Makes the change's place the last one.
    #[inline]
    fn seek(&mut self, view: &PackView, key: &[u8], seq: Seq) -> Option<()> {
        self.go_on_in_block(view, key, seq).or_else(|| self.open_block(view, key, seq))
    }

    /// The number of the place in the seq's pack, or else where it would stand.
    #[inline]
    fn place_for(&self, seq: Seq) -> usize {
        match self.places.get(self.last) {
            Some(place) if place.seqs.contains(seq) => self.last,
            _ => self.places.partition_point(|place| place.seqs.last < seq),
        }
    }

    #[inline]
    fn go_on_in_block(&mut self, view: &PackView, key: &[u8], seq: Seq) -> Option<()> {
        let number = self.place_for(seq);
        let place = self.places.get_mut(number).filter(|place| place.seqs.contains(seq))?;
        place.entry = place.block.find(view, place.entry + 1, key, seq)?;
        self.last = number;
        Some(())
    }

    fn open_block(&mut self, view: &PackView, key: &[u8], seq: Seq) -> Option<()> {
        if self.places.len() == MOST_PLACES {
            self.places.clear();
        }
        let (block, entry) = view.locate(key, seq)?;
        self.last = self.place_for(seq);
        let place = PackPlace { seqs: block.pack_seqs(), block, entry };
        match self.places.get_mut(self.last).filter(|old| old.seqs.contains(seq)) {
            Some(old) => {
                if self.is_passing && old.block.precedes(&place.block) {
                    old.block.forget(view);
                }
                *old = place;
            }
            None => self.places.insert(self.last, place),
        }
        Some(())
    }
}
