//! An index run is a series of index blocks, with the entries of a range of seqs. It never changes once it is written.

use model::change::Seq;

use super::address::{self, IndexFamily, RecordSeries};
use super::frame::{plain_record, record_content};
use super::index_block::{IndexBlock, IndexMark, SortedEntries};
use super::limits::PackLimits;
use super::store::{BlockStore, StoredRecord};
use super::strings::ByteStrings;
use super::wire::{Unpacked, WireReader, WireWriter};
use crate::history::ranges::{KeyRange, SeqRange};

#[derive(Clone)]
pub struct IndexRun {
    pub id: u64,
    pub seqs: SeqRange,
    pub entries: u64,
    /// The run lists no change that was freed by a sweep up to this seq.
    pub freed: Seq,
    pub first_key: Vec<u8>,
    pub last_key: Vec<u8>,
}

impl IndexRun {
    pub fn read(record: &StoredRecord) -> Unpacked<Self> {
        let content = record_content(&record.address, &record.bytes)?;
        let mut reader = WireReader(&content);
        Ok(Self {
            id: reader.number()?,
            seqs: reader.seqs()?,
            entries: reader.number()?,
            freed: reader.seq()?,
            first_key: reader.bytes()?.to_vec(),
            last_key: reader.bytes()?.to_vec(),
        })
    }

    /// Whether the run has any key from this one on.
    pub fn reaches(&self, key: &[u8]) -> bool {
        self.entries > 0 && *key <= *self.last_key
    }

    /// Lists the run, whose blocks have been written.
    pub fn publish(&self, store: &dyn BlockStore, family: IndexFamily) {
        let mut content = Vec::new();
        content.put_number(self.id);
        content.put_seqs(self.seqs);
        content.put_number(self.entries);
        content.put_signed(self.freed.0);
        content.put_bytes(&self.first_key);
        content.put_bytes(&self.last_key);
        let address = RecordSeries::runs(family).at(self.seqs.last);
        store.insert(&address, &plain_record(&address, &content));
    }

    pub fn delete(&self, store: &dyn BlockStore, family: IndexFamily) {
        store.delete(&KeyRange::only(RecordSeries::runs(family).at(self.seqs.last)));
        delete_blocks(store, self.id);
    }
}

pub fn delete_blocks(store: &dyn BlockStore, run: u64) {
    store.delete(&KeyRange::with_prefix(address::run_prefix(run)));
}

/// Writes the blocks of a run. It may do so over several transactions.
pub struct RunWriter {
    run: IndexRun,
    block: SortedEntries,
    fence: Option<(Vec<u8>, IndexMark)>,
    block_bytes: usize,
}

impl RunWriter {
    pub fn new(id: u64, seqs: SeqRange, freed: Seq, limits: &PackLimits) -> Self {
        let run = IndexRun { id, seqs, entries: 0, freed, first_key: Vec::new(), last_key: Vec::new() };
        Self { run, block: SortedEntries::default(), fence: None, block_bytes: limits.index_block_bytes }
    }

    pub fn id(&self) -> u64 {
        self.run.id
    }

    /// A block ends between two keys, unless one key would make it twice as large as it should be.
    #[inline]
    pub fn push(&mut self, store: &dyn BlockStore, key: &[u8], mark: IndexMark) {
        let weight = self.block.weight();
        if weight >= self.block_bytes && (weight >= 2 * self.block_bytes || self.block.keys.last() != Some(key)) {
            self.write_block(store, Some(key));
        }
        if self.run.entries == 0 {
            self.run.first_key = key.to_vec();
        }
        self.run.entries += 1;
        self.block.push(key, mark);
    }

    fn write_block(&mut self, store: &dyn BlockStore, next_key: Option<&[u8]>) {
        let Some((key, mark)) = self.block.last() else { return };
        let address = match next_key {
            Some(_) => address::index_entry(self.run.id, key, mark.seq()),
            None => address::end_of_run(self.run.id),
        };
        store.insert(&address, &IndexBlock::encode(&address, self.fence.as_ref(), &self.block, next_key));
        self.fence = Some((key.to_vec(), mark));
        self.block = SortedEntries::default();
    }

    /// The caller is to [publish](IndexRun::publish) the run.
    pub fn finish(mut self, store: &dyn BlockStore) -> IndexRun {
        self.run.last_key = ByteStrings::last(&self.block.keys).unwrap_or_default().to_vec();
        self.write_block(store, None);
        self.run
    }
}
