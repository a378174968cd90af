//! The entries of an index that are in no run yet. They are held in memory.
//!
//! Adding one costs next to nothing, since they are sorted only when they are searched. Each sorted block is then more
//! than twice as large as the next, so there are few.

use std::rc::Rc;

use model::key::KeyHead;

use super::index_block::{IndexBlock, IndexMark, SortedEntries};
use super::strings::ByteStrings;

#[derive(Clone, Default)]
pub struct RecentEntries {
    /// The oldest block comes first.
    sorted: Vec<Rc<IndexBlock>>,
    unsorted_keys: ByteStrings,
    unsorted_marks: Vec<IndexMark>,
    count: usize,
    memory: usize,
}

impl RecentEntries {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn memory(&self) -> usize {
        self.memory
    }

    /// The mark must be later than all that were added before the last search.
    #[inline]
    pub fn push(&mut self, key: &[u8], mark: IndexMark) {
        self.unsorted_keys.push(key);
        self.unsorted_marks.push(mark);
        self.count += 1;
        self.memory += key.len() + size_of::<u32>() + size_of::<IndexMark>();
    }

    /// Sorts what was added, so that [`Self::blocks`] has it.
    pub fn settle(&mut self) {
        if self.unsorted_marks.is_empty() {
            return;
        }
        let mut count = self.unsorted_marks.len();
        let mut first = self.sorted.len();
        while let Some(older) = self.sorted[..first].last().map(|block| entries_of(block).len())
            && older <= 2 * count
        {
            count += older;
            first -= 1;
        }
        let joined = self.join(first);
        self.sorted.push(Rc::new(IndexBlock::in_memory(joined)));
    }

    pub fn blocks(&self) -> &[Rc<IndexBlock>] {
        debug_assert!(self.unsorted_marks.is_empty(), "the entries are settled before a search");
        &self.sorted
    }

    /// Removes all entries, and returns them.
    pub fn take(&mut self) -> SortedEntries {
        std::mem::take(self).join(0)
    }

    /// Removes the unsorted entries and the blocks from `first` on, and returns them in order.
    fn join(&mut self, first: usize) -> SortedEntries {
        let blocks = self.sorted.split_off(first);
        let mut keys = std::mem::take(&mut self.unsorted_keys);
        let mut marks = std::mem::take(&mut self.unsorted_marks);
        for (key, of_key) in blocks.iter().flat_map(|block| entries_of(block).iter()) {
            for &mark in of_key {
                keys.push(key);
                marks.push(mark);
            }
        }
        sort_entries(&keys, &marks)
    }
}

/// The start of its key places most entries. So they are first sorted as plain numbers, each tagged with where its entry
/// lies, and only ties are settled by the whole keys.
fn sort_entries(keys: &ByteStrings, marks: &[IndexMark]) -> SortedEntries {
    let entry_of = |tagged: &u128| {
        let number = *tagged as u32 as usize;
        (keys.get(number), marks[number])
    };
    let mut order = Vec::with_capacity(marks.len());
    order.extend(keys.iter().zip(0..).map(|(key, number)| KeyHead::of(key).with_tag(number)));
    order.sort();
    for ties in order.chunk_by_mut(|a, b| a >> u32::BITS == b >> u32::BITS) {
        ties.sort_by_key(entry_of);
    }
    let mut sorted = SortedEntries::default();
    for (key, mark) in order.iter().map(entry_of) {
        sorted.push(key, mark);
    }
    sorted
}

fn entries_of(block: &IndexBlock) -> &SortedEntries {
    block.entries().expect("a block in memory is never packed")
}
