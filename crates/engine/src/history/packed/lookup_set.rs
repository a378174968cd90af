//! The lookup entries: an ordered set of byte strings, kept as an index whose keys are the entries.
//!
//! Each addition or removal is a mark with the next *stamp* in place of a seq, and an entry's last mark decides. The
//! marks that are in no run yet are stored as a log, with one record for each commit. To remove all entries with a prefix
//! takes one record, a *clearing*, and a later merge drops them.

use std::collections::{BTreeMap, BTreeSet};

use model::change::Seq;
use model::key::successor;

use super::address::{IndexFamily, RecordSeries};
use super::cache::IndexSnapshot;
use super::frame::{plain_record, record_content};
use super::index_block::{IndexMark, SortedEntries};
use super::index_run::RunWriter;
use super::key_walk::KeyWalk;
use super::limits::PackLimits;
use super::recent::RecentEntries;
use super::view::PackView;
use crate::history::ranges::{KeyRange, SeqRange};

/// The prefixes that were cleared, each with the stamp of its last clearing.
#[derive(Default)]
pub struct Clearings {
    stamps: BTreeMap<Vec<u8>, Seq>,
    lengths: BTreeSet<usize>,
}

impl Clearings {
    pub fn read(view: &PackView) -> Self {
        let mut clearings = Self::default();
        for record in view.records(RecordSeries::CLEARINGS, Seq(0)) {
            let prefix = record_content(&record.address, &record.bytes).unwrap_or_else(|_| lost_entries(view));
            clearings.add(prefix, RecordSeries::seq_in(&record.address));
        }
        clearings
    }

    fn add(&mut self, prefix: Vec<u8>, stamp: Seq) {
        self.lengths.insert(prefix.len());
        self.stamps.insert(prefix, stamp);
    }

    /// The stamp of the entry's last clearing, or `Seq::NONE`.
    #[inline]
    pub fn cleared_at(&self, entry: &[u8]) -> Seq {
        let stamps = self.lengths.iter().filter_map(|&length| self.stamps.get(entry.get(..length)?));
        stamps.max().copied().unwrap_or(Seq::NONE)
    }

    fn last_stamp(&self) -> Seq {
        self.stamps.values().max().copied().unwrap_or(Seq::NONE)
    }
}

fn lost_entries(view: &PackView) -> ! {
    view.lost("entries that find rows by foreign key or by content")
}

pub struct LookupSet {
    index: IndexSnapshot,
    /// The runs were listed in this epoch.
    epoch: u64,
    clearings: Clearings,
    /// These are the marks of the open transaction that are not stored yet.
    unlogged: RecentEntries,
    log_records: usize,
    stamp: Seq,
}

impl LookupSet {
    pub fn load(view: &PackView) -> Self {
        let runs = view.runs_after(IndexFamily::Lookups, Seq::NONE);
        let mut index = IndexSnapshot { runs, recent: RecentEntries::default() };
        let clearings = Clearings::read(view);
        let mut stamp = index.indexed().max(clearings.last_stamp());
        let mut log_records = 0;
        for record in view.records(RecordSeries::LOOKUP_LOG, Seq(0)) {
            let entries = record_content(&record.address, &record.bytes).and_then(|bytes| SortedEntries::read(&bytes));
            for (entry, marks) in entries.unwrap_or_else(|_| lost_entries(view)).iter() {
                for &mark in marks {
                    index.recent.push(entry, mark);
                }
            }
            stamp = stamp.max(RecordSeries::seq_in(&record.address));
            log_records += 1;
        }
        Self { index, epoch: view.state.epoch, clearings, unlogged: RecentEntries::default(), log_records, stamp }
    }

    /// Takes note of the merges since the last transaction.
    pub fn refresh(&mut self, view: &PackView) {
        if self.epoch != view.state.epoch {
            self.epoch = view.state.epoch;
            self.index.runs = view.runs_after(IndexFamily::Lookups, Seq::NONE);
            self.clearings = Clearings::read(view);
        }
    }

    fn next_stamp(&mut self) -> Seq {
        self.stamp = self.stamp.next();
        self.stamp
    }

    pub fn set(&mut self, view: &PackView, entry: &[u8], is_present: bool, limits: &PackLimits) {
        let mark = IndexMark::new(self.next_stamp(), is_present);
        self.index.recent.push(entry, mark);
        // Beyond this many, the commit writes a run and no log.
        if self.index.recent.len() < limits.unindexed_entries {
            self.unlogged.push(entry, mark);
        }
        if self.index.recent.memory() >= limits.unindexed_bytes {
            self.write_run(view, limits);
        }
    }

    /// The first `limit` entries from `from` on that start with `prefix`.
    pub fn entries(&mut self, view: &PackView, prefix: &[u8], from: &[u8], limit: usize) -> Vec<Vec<u8>> {
        self.index.recent.settle();
        let range = KeyRange { from: from.to_vec(), to: successor(prefix) };
        // A run that ends before the prefix was cleared has nothing to tell.
        let cleared = self.clearings.cleared_at(prefix);
        let first_run = self.index.runs.partition_point(|run| run.seqs.last < cleared);
        let runs = &self.index.runs[first_run..];
        let mut walk = KeyWalk::new(view, runs, &self.index.recent, &range, Seq::MAX, Seq::MAX);
        let mut found = Vec::new();
        while found.len() < limit
            && let Some((entry, around)) = walk.next_key()
        {
            if around.before.is_some_and(|last| last.is_live() && last.seq() > self.clearings.cleared_at(entry)) {
                found.push(entry.to_vec());
            }
        }
        found
    }

    /// Returns whether there was anything to remove.
    pub fn clear(&mut self, view: &PackView, prefix: &[u8]) -> bool {
        if self.entries(view, prefix, prefix, 1).is_empty() {
            return false;
        }
        let stamp = self.next_stamp();
        let address = RecordSeries::CLEARINGS.at(stamp);
        view.store.insert(&address, &plain_record(&address, prefix));
        self.clearings.add(prefix.to_vec(), stamp);
        true
    }

    /// Stores all that the open transaction has done.
    pub fn flush(&mut self, view: &PackView, limits: &PackLimits) {
        if self.index.recent.len() >= limits.unindexed_entries || self.log_records >= limits.unindexed_packs {
            self.write_run(view, limits);
        } else if self.unlogged.len() > 0 {
            let address = RecordSeries::LOOKUP_LOG.at(self.stamp);
            view.store.insert(&address, &plain_record(&address, &self.unlogged.take().to_bytes()));
            self.log_records += 1;
        }
    }

    /// All marks of a run get one new stamp, which takes no room. So those that were cleared must be left out.
    fn write_run(&mut self, view: &PackView, limits: &PackLimits) {
        let store = &*view.store;
        let stamp = self.next_stamp();
        let mut writer = RunWriter::new(store.new_id(), SeqRange::new(self.index.indexed(), stamp), Seq(0), limits);
        for (entry, marks) in self.index.recent.take().iter() {
            if let Some(last) = marks.last().filter(|last| last.seq() > self.clearings.cleared_at(entry)) {
                writer.push(store, entry, IndexMark::new(stamp, last.is_live()));
            }
        }
        let run = writer.finish(store);
        run.publish(store, IndexFamily::Lookups);
        self.index.runs.push(run);
        store.delete(&RecordSeries::LOOKUP_LOG.all());
        self.unlogged = RecentEntries::default();
        self.log_records = 0;
    }
}
