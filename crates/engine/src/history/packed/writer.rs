//! Capture's end of the format. It only appends, and its reads see what it has not stored yet.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::{Arc, mpsc};

use model::change::{Change, Seq};
use model::key::successor;
use model::progress::Commit;

use super::address::IndexFamily;
use super::batch::{PackBatch, PackedStatement};
use super::cache::{IndexSnapshot, PackCache};
use super::change_fetcher::ChangeFetcher;
use super::index_block::IndexMark;
use super::index_run::RunWriter;
use super::key_walk::{KeyWalk, mark_before};
use super::limits::PackLimits;
use super::lookup_set::LookupSet;
use super::pack_encoder::EncodedPack;
use super::store::BlockStore;
use super::view::PackView;
use crate::history::ranges::{KeyRange, SeqRange, just_after};
use crate::history::reader::StoredCommit;

/// A batch that is being compressed.
struct BatchInFlight {
    seqs: SeqRange,
    batch: Arc<PackBatch>,
    encoded: mpsc::Receiver<EncodedPack>,
}

/// The changes that are in no stored pack yet.
#[derive(Default)]
struct UnstoredChanges {
    open: PackBatch,
    /// The oldest comes first.
    in_flight: VecDeque<BatchInFlight>,
}

impl UnstoredChanges {
    /// It gives `None` if the change was freed.
    fn fetch(&self, view: &PackView, fetcher: &mut ChangeFetcher, key: &[u8], seq: Seq) -> Option<Change<Vec<u8>>> {
        if seq <= view.end() {
            return fetcher.fetch(view, key, seq).map(|change| change.owned());
        }
        let in_flight = self.in_flight.iter().find(|sealed| sealed.seqs.contains(seq));
        in_flight.map_or(&self.open, |sealed| &sealed.batch).find(key, seq)
    }
}

/// After an error it must be dropped, since it then holds what was rolled back.
pub struct PackWriter {
    limits: PackLimits,
    open_store: Box<dyn Fn() -> Rc<dyn BlockStore>>,
    cache: Rc<PackCache>,
    /// This is open from its first use in a transaction to [`Self::flush`].
    view: Option<Rc<PackView>>,
    fetcher: ChangeFetcher,
    unstored: UnstoredChanges,
    /// These are the seqs of the open batch.
    seqs: SeqRange,
    keys: IndexSnapshot,
    /// The runs of `keys` were listed in this epoch.
    epoch: u64,
    unindexed_packs: usize,
    lookups: LookupSet,
}

impl PackWriter {
    /// It must be called within a transaction, and so will `open_store` be.
    pub fn open(limits: PackLimits, open_store: Box<dyn Fn() -> Rc<dyn BlockStore>>) -> Self {
        let view = PackView::open(open_store(), Rc::default());
        let keys = IndexSnapshot::clone(&view.key_index());
        Self {
            limits,
            open_store,
            cache: Rc::default(),
            view: None,
            fetcher: ChangeFetcher::default(),
            unstored: UnstoredChanges::default(),
            seqs: SeqRange::new(view.end(), view.end()),
            epoch: view.state.epoch,
            unindexed_packs: view.packs_after(keys.indexed()).count(),
            keys,
            lookups: LookupSet::load(&view),
        }
    }

    /// The last seq that was added.
    pub fn end(&self) -> Seq {
        self.seqs.last
    }

    fn view(&mut self) -> Rc<PackView> {
        if let Some(view) = &self.view {
            return view.clone();
        }
        let view = Rc::new(PackView::open((self.open_store)(), self.cache.clone()));
        if self.epoch != view.state.epoch {
            self.epoch = view.state.epoch;
            self.keys.runs = view.runs_after(IndexFamily::Keys, Seq::NONE);
        }
        self.lookups.refresh(&view);
        self.view.insert(view).clone()
    }

    /// A batch is cut only when a new seq comes. So both halves of a change of key lie in one pack, and a statement lies
    /// in that of its last change.
    #[inline]
    fn reach(&mut self, seq: Seq) {
        debug_assert!(seq >= self.seqs.last && seq > self.seqs.after, "seqs come in order");
        if seq > self.seqs.last && self.unstored.open.is_full(&self.limits) {
            self.seal();
        }
        self.seqs.last = seq;
    }

    pub fn add_change(&mut self, change: Change<&[u8]>) {
        self.reach(change.seq);
        self.unstored.open.push_change(change, &self.limits);
        if !change.key.is_empty() {
            self.keys.recent.push(change.key, IndexMark::new(change.seq, change.op.leaves_row()));
        }
    }

    /// The transaction may be the one that was under way at the end of the stored packs.
    pub fn add_transaction(&mut self, first_seq: Seq, commit: &Commit) {
        self.reach(first_seq.max(self.seqs.after.next()));
        let open = &mut self.unstored.open;
        open.commits.pop_if(|carried| carried.first_seq <= self.seqs.after && first_seq == self.seqs.after.next());
        open.push_commit(StoredCommit { first_seq, commit: commit.clone() });
    }

    pub fn add_statement(&mut self, first: Seq, last: Seq, text: &str) {
        self.reach(last);
        self.unstored.open.push_statement(PackedStatement { first, last, text: text.into() });
    }

    /// Starts to encode the open batch, on a thread unless it is small. The next batch carries its last transaction on,
    /// and has the memory of `spare`, since memory that is new to the process costs more than the bytes that go into it.
    fn encode_open_batch(&mut self, view: &PackView, spare: Option<PackBatch>) {
        let limits = self.limits;
        let mut next = spare.map_or_else(|| self.unstored.open.with_same_room(), PackBatch::emptied);
        next.commits.extend(self.unstored.open.commits.last().cloned());
        let batch = Arc::new(std::mem::replace(&mut self.unstored.open, next));
        let seqs = self.seqs;
        self.seqs.after = seqs.last;
        self.unindexed_packs += 1;

        let is_small = !batch.size().is_settled(&limits);
        let id = view.store.new_id();
        let (sender, encoded) = mpsc::channel();
        self.unstored.in_flight.push_back(BatchInFlight { seqs, batch: batch.clone(), encoded });
        let encode = move || {
            let pack = EncodedPack::new(id, seqs, &batch, &limits);
            drop(batch);
            _ = sender.send(pack);
        };
        if is_small { encode() } else { view.store.spawn(Box::new(encode)) }
    }

    /// Ends the open batch, which is full.
    fn seal(&mut self) {
        let view = self.view();
        let is_huge = self.unstored.open.size().large_bytes > 3 * self.limits.pack_bytes;
        let spare = self.store_in_flight(&view, self.limits.threads.saturating_sub(1));
        self.encode_open_batch(&view, spare);
        // Memory has no room for a second batch of huge values beside this one.
        if is_huge {
            self.store_in_flight(&view, 0);
        }
        if self.keys.recent.memory() >= self.limits.unindexed_bytes {
            self.write_run(&view);
        }
    }

    /// Waits for the oldest batches and stores them, until at most `left` are in flight. Returns the last that it stored.
    fn store_in_flight(&mut self, view: &PackView, left: usize) -> Option<PackBatch> {
        let mut stored = None;
        while self.unstored.in_flight.len() > left
            && let Some(BatchInFlight { seqs, batch, encoded }) = self.unstored.in_flight.pop_front()
        {
            // If the thread could not be started, or has failed, the work is done here.
            let encode = |_| EncodedPack::new(view.store.new_id(), seqs, &batch, &self.limits);
            encoded.recv().unwrap_or_else(encode).write(&*view.store);
            view.extend(seqs.last);
            stored = Arc::into_inner(batch);
        }
        stored
    }

    /// Indexes all changes so far. The open batch must be empty.
    fn write_run(&mut self, view: &PackView) {
        let store = &*view.store;
        let seqs = SeqRange::new(self.keys.indexed(), self.seqs.last);
        let mut writer = RunWriter::new(store.new_id(), seqs, Seq(0), &self.limits);
        for (key, marks) in self.keys.recent.take().iter() {
            for &mark in marks {
                writer.push(store, key, mark);
            }
        }
        let run = writer.finish(store);
        run.publish(store, IndexFamily::Keys);
        self.keys.runs.push(run);
        self.unindexed_packs = 0;
    }

    /// Stores all that was added, as the history up to `last`. The transaction can then commit.
    pub fn flush(&mut self, last: Seq) {
        self.seqs.last = self.seqs.last.max(last);
        if !self.seqs.is_empty() {
            let view = self.view();
            let spare = self.store_in_flight(&view, self.limits.threads.saturating_sub(1));
            self.encode_open_batch(&view, spare);
            let PackLimits { unindexed_entries, unindexed_packs, .. } = self.limits;
            // A run is written only along with a pack, since readers look for new runs only when the end has moved.
            if self.keys.recent.len() >= unindexed_entries || self.unindexed_packs >= unindexed_packs {
                self.write_run(&view);
            }
            self.store_in_flight(&view, 0);
        }
        if let Some(view) = &self.view {
            self.lookups.flush(view, &self.limits);
        }
        self.release();
    }

    /// Closes the store, as must be done before the transaction ends.
    pub fn release(&mut self) {
        debug_assert!(self.unstored.in_flight.is_empty(), "a transaction that wrote is flushed");
        self.view = None;
        self.fetcher = ChangeFetcher::default();
    }

    /// See [`HistoryWriter::last_seq`](crate::history::HistoryWriter::last_seq).
    pub fn last_seq(&mut self, key: &[u8]) -> Option<Seq> {
        let view = self.view();
        view.store.keep_alive();
        self.keys.recent.settle();
        mark_before(&view, &self.keys, key, Seq::MAX).map(|mark| mark.seq())
    }

    /// See [`HistoryWriter::change`](crate::history::HistoryWriter::change).
    pub fn change(&mut self, key: &[u8], seq: Seq) -> Option<Change<Vec<u8>>> {
        let view = self.view();
        self.unstored.fetch(&view, &mut self.fetcher, key, seq)
    }

    /// See [`HistoryWriter::live_rows`](crate::history::HistoryWriter::live_rows).
    pub fn live_rows(&mut self, prefix: &[u8], after: &[u8], moment: Seq) -> Vec<Change<Vec<u8>>> {
        let view = self.view();
        self.keys.recent.settle();
        let range = KeyRange { from: just_after(after), to: successor(prefix) };
        let mut walk = KeyWalk::new(&view, &self.keys.runs, &self.keys.recent, &range, moment, moment);
        let mut page = Vec::new();
        let mut bytes = 0;
        while page.len() < self.limits.pack_changes / 8
            && bytes < self.limits.pack_bytes / 2
            && let Some((key, around)) = walk.next_key()
        {
            let Some(last) = around.before.filter(|last| last.is_live()) else { continue };
            if let Some(change) = self.unstored.fetch(&view, &mut self.fetcher, key, last.seq()) {
                bytes += change.image.len();
                page.push(change);
            }
        }
        page
    }

    pub fn set_entry(&mut self, entry: &[u8], is_present: bool) {
        let view = self.view();
        self.lookups.set(&view, entry, is_present, &self.limits);
    }

    pub fn entries(&mut self, prefix: &[u8], from: &[u8], limit: usize) -> Vec<Vec<u8>> {
        let view = self.view();
        view.store.keep_alive();
        self.lookups.entries(&view, prefix, from, limit)
    }

    /// Returns whether there was anything to remove.
    pub fn clear_entries(&mut self, prefix: &[u8]) -> bool {
        let view = self.view();
        self.lookups.clear(&view, prefix)
    }
}
