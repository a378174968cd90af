//! A view reads packs and index blocks under one snapshot, through the cache. It turns damage into an error that says
//! what is lost.

use std::cell::Cell;
use std::fmt::Display;
use std::rc::Rc;

use model::change::{Change, Seq};
use model::error::Error;
use model::version::VersionId;
use rustc_hash::FxHashMap;

use super::address::{self, IndexFamily, PackPart, RecordSeries};
use super::cache::{EpochCache, IndexSnapshot, PackCache, UpTo};
use super::directory::{FrameExtent, LogBlockPlace, PackDirectory, RowBlockPlace, RowRun};
use super::frame::{FramePlace, frame_content, record_content};
use super::index_block::{IndexBlock, IndexMark};
use super::index_run::IndexRun;
use super::log_block::LogBlock;
use super::outline::PackOutline;
use super::recent::RecentEntries;
use super::row_block::{BlockSupply, ChangeBuffers, EntryHeader, LargeBytes, RowBlock, WantedParts};
use super::state::PackState;
use super::store::{BlockStore, StoredRecord};
use super::strings::ByteStrings;
use super::wire::{Corrupt, Unpacked};
use crate::history::damaged_history;
use crate::history::ranges::{Direction, KeyRange, SeqRange};

/// So many index entries take about a third of the cache for them.
const LONGEST_CACHED_RUN: u64 = 400_000;

pub struct PackView {
    pub(super) store: Rc<dyn BlockStore>,
    pub(super) cache: Rc<PackCache>,
    pub(super) state: PackState,
    epoch: Rc<EpochCache>,
    /// This is the last seq of the last pack. The cache may know later packs, which the snapshot does not see.
    end: Cell<Seq>,
}

fn damage(lost: impl Display) -> Error {
    damaged_history(format!("A block is missing or fails its checksum. It held {lost}."))
}

fn seqs_text(seqs: SeqRange) -> String {
    format!("between seq {} and {}", seqs.after.next(), seqs.last)
}

impl PackView {
    pub fn open(store: Rc<dyn BlockStore>, cache: Rc<PackCache>) -> Self {
        let state = PackState::read(&*store).unwrap_or_else(|_| store.fail(damage("the state of packing and pruning")));
        let last_pack = store.first(&RecordSeries::DIRECTORIES.all(), Direction::Backward);
        let end = last_pack.map_or(Seq::NONE, |record| RecordSeries::seq_in(&record.address));
        Self { epoch: cache.of_epoch(state.epoch), store, cache, state, end: end.into() }
    }

    /// The last seq that is stored.
    pub fn end(&self) -> Seq {
        self.end.get()
    }

    /// Fails unless the packs reach a seq that capture has recorded.
    pub fn require_end(&self, recorded: Seq) {
        if self.end() < recorded {
            self.lost(format_args!("the changes {}", seqs_text(SeqRange::new(self.end(), recorded))));
        }
    }

    /// Is told that this transaction has added packs.
    pub(super) fn extend(&self, end: Seq) {
        self.end.set(end);
    }

    pub(super) fn lost(&self, what: impl Display) -> ! {
        self.store.fail(damage(what))
    }

    pub(super) fn lost_rows(&self, run: &RowRun) -> ! {
        let table = self.store.describe_version(run.version);
        self.lost(format_args!("changes of {table} {}", seqs_text(run.seqs)))
    }

    pub(super) fn lost_log(&self, place: &LogBlockPlace) -> ! {
        self.lost(format_args!("the transactions {}", seqs_text(place.seqs)))
    }

    pub(super) fn lost_index(&self, run: &IndexRun) -> ! {
        self.lost(format_args!("a part of the index of the changes {}", seqs_text(run.seqs)))
    }

    /// The records of a series from a seq on.
    pub(super) fn records(&self, series: RecordSeries, first: Seq) -> impl Iterator<Item = StoredRecord> {
        let mut next = first;
        std::iter::from_fn(move || {
            let record = self.store.first(&series.from(next), Direction::Forward)?;
            next = RecordSeries::seq_in(&record.address).next();
            Some(record)
        })
    }

    // Packs.

    /// The pack that holds the seq, unless that lies after the end.
    pub(super) fn pack_at(&self, seq: Seq) -> Option<Rc<PackDirectory>> {
        let seq = seq.max(Seq(0));
        if seq > self.end() {
            return None;
        }
        let directories = &self.epoch.directories;
        if let Some(pack) = directories.next_from(&seq, |_, pack| pack.seqs.contains(seq)) {
            return Some(pack);
        }
        self.store.keep_alive();
        let record = self.store.first(&RecordSeries::DIRECTORIES.from(seq), Direction::Forward).ok_or(Corrupt);
        let pack = record.and_then(|record| PackDirectory::read(&record_content(&record.address, &record.bytes)?));
        let Some(pack) = pack.ok().filter(|pack| pack.seqs.contains(seq)).map(Rc::new) else {
            self.lost(format_args!("the directory of the changes around seq {seq}"))
        };
        directories.insert(pack.seqs.last, pack.clone(), pack.memory());
        Some(pack)
    }

    /// The packs that hold the seqs after this one, in order.
    pub(super) fn packs_after(&self, mut after: Seq) -> impl Iterator<Item = Rc<PackDirectory>> {
        std::iter::from_fn(move || self.pack_at(after.next()).inspect(|pack| after = pack.seqs.last))
    }

    fn frame(&self, pack: &PackDirectory, part: PackPart, extent: FrameExtent) -> Unpacked<Vec<u8>> {
        self.store.keep_alive();
        let address = address::body(pack.id, part);
        let place = FramePlace::record(&address).within(extent.offset);
        let range = extent.range();
        match &pack.inline {
            Some(bodies) => frame_content(place, bodies[part as usize].get(range).ok_or(Corrupt)?),
            None => frame_content(place, &self.store.read(&address, range)),
        }
    }

    fn numbers(&self, pack: &PackDirectory, place: &RowBlockPlace) -> Unpacked<Vec<u8>> {
        let (sheet, start) = pack.sheet_at(place.numbers.offset).ok_or(Corrupt)?;
        let item = (pack.id, sheet.frame.offset);
        let content = match self.cache.sheets.get(&item) {
            Some(content) => content,
            None => {
                let content = Rc::new(self.frame(pack, PackPart::Rows, sheet.frame)?);
                self.cache.sheets.insert(item, content.clone(), content.len() + 100);
                content
            }
        };
        let within = FrameExtent { offset: place.numbers.offset - start, ..place.numbers };
        Ok(content.get(within.range()).ok_or(Corrupt)?.to_vec())
    }

    pub(super) fn row_block(&self, pack: &Rc<PackDirectory>, run: usize, block: usize) -> OpenBlock {
        let place = &pack.runs[run].blocks[block];
        let item = (pack.id, place.numbers.offset);
        let rows = self.cache.rows.get(&item).unwrap_or_else(|| {
            let rows = self.unpack_rows(pack, run, place);
            self.cache.rows.insert(item, rows.clone(), rows.memory() + place.text_memory);
            rows
        });
        OpenBlock { pack: pack.clone(), run, block, rows }
    }

    /// All blocks of a pack. They are read once, and so are not cached.
    pub(super) fn row_blocks(&self, pack: &Rc<PackDirectory>) -> impl Iterator<Item = OpenBlock> {
        pack.runs.iter().enumerate().flat_map(move |(run, RowRun { blocks, .. })| {
            blocks.iter().enumerate().map(move |(block, place)| {
                let rows = self.unpack_rows(pack, run, place);
                OpenBlock { pack: pack.clone(), run, block, rows }
            })
        })
    }

    fn unpack_rows(&self, pack: &PackDirectory, run: usize, place: &RowBlockPlace) -> Rc<RowBlock> {
        let run = &pack.runs[run];
        let rows = self.numbers(pack, place).and_then(|bytes| RowBlock::read(run.version, bytes));
        Rc::new(rows.unwrap_or_else(|_| self.lost_rows(run)))
    }

    /// The block and the entry of a change that the index lists, unless it was freed.
    pub(super) fn locate(&self, key: &[u8], seq: Seq) -> Option<(OpenBlock, usize)> {
        let found = self.pack_at(seq).and_then(|pack| {
            pack.runs_for(key, seq).find_map(|run| {
                let block = self.row_block(&pack, run, pack.runs[run].block_for(key, seq)?);
                let entry = block.find(self, 0, key, seq)?;
                Some((block, entry))
            })
        });
        if found.is_none() && seq > self.state.freeing {
            self.lost(format_args!("the change with seq {seq}"));
        }
        found
    }

    pub(super) fn log_block(&self, pack: &PackDirectory, place: &LogBlockPlace) -> Rc<LogBlock> {
        let item = (pack.id, place.frame.offset);
        self.cache.logs.get(&item).unwrap_or_else(|| {
            let log = self.frame(pack, PackPart::Log, place.frame).and_then(|bytes| LogBlock::read(&bytes));
            let log = Rc::new(log.unwrap_or_else(|_| self.lost_log(place)));
            self.cache.logs.insert(item, log.clone(), log.memory);
            log
        })
    }

    /// It gives `None` once the pack's transactions were freed.
    pub(super) fn outline(&self, pack: &PackDirectory) -> Option<Rc<PackOutline>> {
        let extent = pack.outline?;
        let item = (pack.id, extent.offset);
        Some(self.cache.outlines.get(&item).unwrap_or_else(|| {
            let outline = self.frame(pack, PackPart::Log, extent).and_then(|bytes| PackOutline::read(&bytes));
            let lost = |_| self.lost(format_args!("the outline of the changes {}", seqs_text(pack.seqs)));
            let outline = Rc::new(outline.unwrap_or_else(lost));
            self.cache.outlines.insert(item, outline.clone(), outline.memory());
            outline
        }))
    }

    /// The room that the rows of each version take.
    pub fn stored_bytes(&self) -> Rc<FxHashMap<VersionId, u64>> {
        self.up_to_end(&self.epoch.stored_bytes, |sizes, after| {
            for pack in self.packs_after(after) {
                for run in &pack.runs {
                    *sizes.entry(run.version).or_default() += run.stored_bytes;
                }
            }
        })
    }

    /// Gives something that `extend` works out pack by pack, and goes on from what the cache has of it.
    fn up_to_end<T: Clone + Default>(&self, cached: &UpTo<T>, extend: impl FnOnce(&mut T, Seq)) -> Rc<T> {
        let known = cached.borrow().clone().filter(|(end, _)| *end <= self.end());
        let (end, mut value) = known.unwrap_or_else(|| (Seq::NONE, Rc::default()));
        if end < self.end() {
            extend(Rc::make_mut(&mut value), end);
            *cached.borrow_mut() = Some((self.end(), value.clone()));
        }
        value
    }

    // Indexes.

    /// The runs of an index that end after a seq, the oldest first.
    pub(super) fn runs_after(&self, family: IndexFamily, mut after: Seq) -> Vec<IndexRun> {
        let mut runs = Vec::new();
        for record in self.records(RecordSeries::runs(family), after.next()) {
            let Some(run) = IndexRun::read(&record).ok().filter(|run| run.seqs.after == after) else {
                self.lost(format_args!("the index of the changes after seq {after}"))
            };
            after = run.seqs.last;
            runs.push(run);
        }
        runs
    }

    pub(super) fn key_index(&self) -> Rc<IndexSnapshot> {
        self.up_to_end(&self.epoch.key_index, |index, known| {
            let new_runs = self.runs_after(IndexFamily::Keys, index.indexed());
            if !new_runs.is_empty() {
                index.runs.extend(new_runs);
                index.recent = RecentEntries::default();
            }
            let after = known.max(index.indexed());
            for pack in self.packs_after(after) {
                for block in self.row_blocks(&pack) {
                    for (key, header) in block.keys(self).iter().zip(block.headers(self)) {
                        if !key.is_empty() && header.seq > after {
                            index.recent.push(key, IndexMark::new(header.seq, header.op.leaves_row()));
                        }
                    }
                }
            }
            index.recent.settle();
        })
    }

    /// The run's block with the first entry from this key and seq on, or else its last block.
    pub(super) fn index_block(&self, run: &IndexRun, key: &[u8], seq: Seq) -> Rc<IndexBlock> {
        self.find_index_block(run, key, seq, true)
    }

    /// Does the same for a walk through the run. The blocks of a long run would only displace all others from the cache.
    pub(super) fn next_index_block(&self, run: &IndexRun, key: &[u8], seq: Seq) -> Rc<IndexBlock> {
        self.find_index_block(run, key, seq, run.entries <= LONGEST_CACHED_RUN)
    }

    fn find_index_block(&self, run: &IndexRun, key: &[u8], seq: Seq, is_cached: bool) -> Rc<IndexBlock> {
        let from = address::index_entry(run.id, key, seq);
        let prefix = &from[..address::RUN_PREFIX_BYTES];
        let fits =
            |address: &Vec<u8>, block: &Rc<IndexBlock>| address.starts_with(prefix) && block.starts_before(key, seq);
        if let Some(block) = self.cache.index_blocks.next_from(&from[..], fits) {
            return block;
        }
        self.store.keep_alive();
        let to = KeyRange::only(address::end_of_run(run.id)).to;
        let found = self.store.first(&KeyRange { from: from.clone(), to }, Direction::Forward).and_then(|record| {
            let block = Rc::new(IndexBlock::from_record(&record.address, &record.bytes).ok()?);
            fits(&record.address, &block).then_some((record.address, block))
        });
        let Some((address, block)) = found else { self.lost_index(run) };
        if is_cached {
            self.cache.index_blocks.insert(address, block.clone(), block.memory);
        }
        block
    }
}

/// A row block, and where in which pack it lies.
#[derive(Clone)]
pub struct OpenBlock {
    pack: Rc<PackDirectory>,
    run: usize,
    block: usize,
    pub rows: Rc<RowBlock>,
}

impl OpenBlock {
    /// The seqs of the block's pack.
    #[inline]
    pub fn pack_seqs(&self) -> SeqRange {
        self.pack.seqs
    }

    /// Whether the other block comes later in the same run. Both must be of one pack.
    pub fn precedes(&self, other: &Self) -> bool {
        self.run == other.run && self.block < other.block
    }

    /// Drops the block from the cache, and with the last block of a sheet that sheet too.
    pub fn forget(&self, view: &PackView) {
        let numbers = self.pack.runs[self.run].blocks[self.block].numbers;
        view.cache.rows.remove(&(self.pack.id, numbers.offset));
        if let Some((sheet, _)) = self.pack.sheet_at(numbers.offset)
            && sheet.end == numbers.range().end
        {
            view.cache.sheets.remove(&(self.pack.id, sheet.frame.offset));
        }
    }

    #[inline]
    pub fn or_lost<T>(&self, view: &PackView, unpacked: Unpacked<T>) -> T {
        unpacked.unwrap_or_else(|_| view.lost_rows(&self.pack.runs[self.run]))
    }

    #[inline]
    pub fn header(&self, view: &PackView, entry: usize) -> EntryHeader {
        self.or_lost(view, self.rows.header(entry))
    }

    pub fn headers(&self, view: &PackView) -> impl Iterator<Item = EntryHeader> {
        (0..self.rows.entry_count()).map(move |entry| self.header(view, entry))
    }

    #[inline]
    pub fn keys(&self, view: &PackView) -> &ByteStrings {
        self.or_lost(view, self.rows.keys())
    }

    /// See [`RowBlock::find`].
    #[inline]
    pub fn find(&self, view: &PackView, from: usize, key: &[u8], seq: Seq) -> Option<usize> {
        self.or_lost(view, self.rows.find(from, key, seq))
    }

    #[inline]
    pub fn change<'a>(
        &'a self,
        view: &PackView,
        entry: usize,
        wanted: WantedParts,
        buffers: &'a mut ChangeBuffers,
    ) -> Change<&'a [u8]> {
        self.change_of(view, entry, self.keys(view).get(entry), wanted, buffers)
    }

    /// Gives the change of an entry whose key is known.
    #[inline]
    pub fn change_of<'a>(
        &self,
        view: &PackView,
        entry: usize,
        key: &'a [u8],
        wanted: WantedParts,
        buffers: &'a mut ChangeBuffers,
    ) -> Change<&'a [u8]> {
        self.or_lost(view, self.rows.change(entry, key, wanted, &(view, self), buffers))
    }
}

impl BlockSupply for (&PackView, &OpenBlock) {
    fn text(&self) -> Unpacked<Vec<u8>> {
        let (view, OpenBlock { pack, run, block, .. }) = self;
        let extent = pack.runs[*run].blocks[*block].text;
        if extent.length == 0 { Ok(Vec::new()) } else { view.frame(pack, PackPart::Rows, extent) }
    }

    fn large_value(&self, number: u32) -> Unpacked<LargeBytes> {
        let (view, OpenBlock { pack, .. }) = self;
        let extent = *pack.large_values.get(number as usize).ok_or(Corrupt)?;
        let item = (pack.id, extent.offset);
        if let Some(value) = view.cache.large_values.get(&item) {
            return Ok(value);
        }
        let value = Rc::new(view.frame(pack, PackPart::Rows, extent)?);
        view.cache.large_values.insert(item, value.clone(), value.len());
        Ok(value)
    }
}
