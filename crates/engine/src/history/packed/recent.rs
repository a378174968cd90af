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
        let keys = std::mem::take(&mut self.unsorted_keys);
        let marks = std::mem::take(&mut self.unsorted_marks);
        let mut sorter = EntrySorter { entries: Vec::with_capacity(marks.len()), long_keys: Vec::new() };
        for (key, marks) in blocks.iter().flat_map(|block| entries_of(block).iter()) {
            sorter.push(key, marks);
        }
        for (key, mark) in keys.iter().zip(marks) {
            sorter.push(key, &[mark]);
        }
        sorter.finish()
    }
}

/// Most keys fit their heads, and so are never fetched from elsewhere in memory while they are sorted.
struct EntrySorter<'a> {
    entries: Vec<UnsortedEntry>,
    long_keys: Vec<&'a [u8]>,
}

struct UnsortedEntry {
    head: KeyHead,
    mark: IndexMark,
    /// If the head is cut, this is the number of the long key.
    long_key: usize,
}

impl<'a> EntrySorter<'a> {
    #[inline]
    fn push(&mut self, key: &'a [u8], marks: &[IndexMark]) {
        let head = KeyHead::of(key);
        let long_key = self.long_keys.len();
        if head.is_cut() {
            self.long_keys.push(key);
        }
        self.entries.extend(marks.iter().map(|&mark| UnsortedEntry { head, mark, long_key }));
    }

    fn finish(self) -> SortedEntries {
        let Self { mut entries, long_keys } = self;
        entries.sort_by(|a, b| {
            a.head.order(b.head, || long_keys[a.long_key].cmp(long_keys[b.long_key])).then(a.mark.cmp(&b.mark))
        });
        let mut sorted = SortedEntries::default();
        let mut buffer = [0; 16];
        for UnsortedEntry { head, mark, long_key } in entries {
            sorted.push(head.whole_key(&mut buffer).unwrap_or_else(|| long_keys[long_key]), mark);
        }
        sorted
    }
}

fn entries_of(block: &IndexBlock) -> &SortedEntries {
    block.entries().expect("a block in memory is never packed")
}
