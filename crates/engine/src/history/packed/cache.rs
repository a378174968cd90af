//! What a process keeps of one source's packs between reads.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::rc::Rc;

use model::change::Seq;
use model::version::VersionId;
use rustc_hash::FxHashMap;

use super::directory::PackDirectory;
use super::index_block::IndexBlock;
use super::index_run::IndexRun;
use super::log_block::LogBlock;
use super::outline::PackOutline;
use super::recent::RecentEntries;
use super::row_block::{LargeBytes, RowBlock};

const MEBIBYTE: usize = 1 << 20;

/// A map that forgets what has not been used for long, so that it stays within a budget.
///
/// It has two generations. Whatever is used goes into the young one, and once that has half the budget, the old one is
/// dropped.
pub struct BoundedMap<K, V> {
    generations: RefCell<Generations<K, V>>,
    budget: usize,
}

/// Each value has its size beside it.
struct Generations<K, V> {
    young: BTreeMap<K, (V, usize)>,
    old: BTreeMap<K, (V, usize)>,
    young_bytes: usize,
}

impl<K: Ord + Clone, V: Clone> BoundedMap<K, V> {
    fn new(budget: usize) -> Self {
        let generations = Generations { young: BTreeMap::new(), old: BTreeMap::new(), young_bytes: 0 };
        Self { generations: RefCell::new(generations), budget }
    }

    pub fn insert(&self, key: K, value: V, bytes: usize) {
        let generations = &mut *self.generations.borrow_mut();
        if generations.young_bytes + bytes > self.budget / 2 {
            generations.old = std::mem::take(&mut generations.young);
            generations.young_bytes = 0;
        }
        if bytes <= self.budget {
            generations.young_bytes += bytes;
            generations.young.insert(key, (value, bytes));
        }
    }

    /// Drops a value that was used a short while ago.
    pub fn remove(&self, key: &K) {
        let generations = &mut *self.generations.borrow_mut();
        if let Some((_, bytes)) = generations.young.remove(key) {
            generations.young_bytes -= bytes;
        }
    }

    /// The value under the first key from `from` on, if it `fits`.
    #[inline]
    pub fn next_from<Q: Ord + ?Sized>(&self, from: &Q, fits: impl Fn(&K, &V) -> bool) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let mut generations = self.generations.borrow_mut();
        let onward = (Bound::Included(from), Bound::Unbounded);
        if let Some((key, (value, _))) = generations.young.range::<Q, _>(onward).next()
            && fits(key, value)
        {
            return Some(value.clone());
        }
        let (key, _) = generations.old.range::<Q, _>(onward).next().filter(|(key, (value, _))| fits(key, value))?;
        let key = key.clone();
        let (value, bytes) = generations.old.remove::<K>(&key)?;
        drop(generations);
        self.insert(key, value.clone(), bytes);
        Some(value)
    }

    #[inline]
    pub fn get(&self, key: &K) -> Option<V> {
        let young = self.generations.borrow().young.get(key).map(|(value, _)| value.clone());
        young.or_else(|| self.next_from(key, |found, _| found == key))
    }
}

/// A pack's id, and an offset or a number within the pack.
pub type PackItem = (u64, usize);

/// A change of a run, by its place.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PlaceBySeq {
    pub order: (Seq, bool),
    pub block: u32,
    pub entry: u32,
}

/// An index as it stood at one time.
#[derive(Clone, Default)]
pub struct IndexSnapshot {
    /// The oldest run comes first.
    pub runs: Vec<IndexRun>,
    pub recent: RecentEntries,
}

impl IndexSnapshot {
    /// The runs cover all seqs up to this one.
    pub fn indexed(&self) -> Seq {
        self.runs.last().map_or(Seq::NONE, |run| run.seqs.last)
    }
}

/// Something that was worked out from the packs up to a seq.
pub type UpTo<T> = RefCell<Option<(Seq, Rc<T>)>>;

/// What holds only until the next rewrite.
pub struct EpochCache {
    epoch: u64,
    /// Each directory is under its last seq.
    pub directories: BoundedMap<Seq, Rc<PackDirectory>>,
    pub key_index: UpTo<IndexSnapshot>,
    pub stored_bytes: UpTo<FxHashMap<VersionId, u64>>,
}

/// The budgets add up to about 80 MiB, which only a scan of many packs takes.
pub struct PackCache {
    epoch: RefCell<Option<Rc<EpochCache>>>,
    pub(super) sheets: BoundedMap<PackItem, Rc<Vec<u8>>>,
    pub(super) outlines: BoundedMap<PackItem, Rc<PackOutline>>,
    pub(super) rows: BoundedMap<PackItem, Rc<RowBlock>>,
    pub(super) large_values: BoundedMap<PackItem, LargeBytes>,
    pub(super) logs: BoundedMap<PackItem, Rc<LogBlock>>,
    pub(super) seq_orders: BoundedMap<PackItem, Rc<Vec<PlaceBySeq>>>,
    /// Each block is under its address.
    pub(super) index_blocks: BoundedMap<Vec<u8>, Rc<IndexBlock>>,
}

impl Default for PackCache {
    fn default() -> Self {
        Self {
            epoch: RefCell::default(),
            sheets: BoundedMap::new(4 * MEBIBYTE),
            outlines: BoundedMap::new(2 * MEBIBYTE),
            rows: BoundedMap::new(32 * MEBIBYTE),
            large_values: BoundedMap::new(4 * MEBIBYTE),
            logs: BoundedMap::new(4 * MEBIBYTE),
            seq_orders: BoundedMap::new(4 * MEBIBYTE),
            index_blocks: BoundedMap::new(24 * MEBIBYTE),
        }
    }
}

impl PackCache {
    pub(super) fn of_epoch(&self, epoch: u64) -> Rc<EpochCache> {
        let mut current = self.epoch.borrow_mut();
        current.take_if(|cache| cache.epoch != epoch);
        let new = || EpochCache {
            epoch,
            directories: BoundedMap::new(8 * MEBIBYTE),
            key_index: RefCell::default(),
            stored_bytes: RefCell::default(),
        };
        current.get_or_insert_with(|| Rc::new(new())).clone()
    }
}
