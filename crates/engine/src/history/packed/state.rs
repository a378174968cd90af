//! The one record that says how far upkeep has come. Only the holder of upkeep's lock writes it.

use model::change::Seq;

use super::address::STATE;
use super::frame::{plain_record, record_content};
use super::store::BlockStore;
use super::wire::{Unpacked, WireReader, WireWriter};
use crate::history::ranges::{Direction, KeyRange};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PackState {
    /// This changes whenever a pack or run is replaced.
    pub epoch: u64,
    /// The tail begins after this seq.
    pub packed: Seq,
    /// A change up to this seq may be gone, though the index still lists it.
    pub freeing: Seq,
    /// A sweep up to this seq has finished.
    pub freed: Seq,
    /// This is the id of a run that is partly written, or 0.
    pub merging: u64,
}

impl PackState {
    pub fn read(store: &dyn BlockStore) -> Unpacked<Self> {
        let Some(record) = store.first(&KeyRange::only(STATE.to_vec()), Direction::Forward) else {
            return Ok(Self { epoch: 0, packed: Seq::NONE, freeing: Seq(0), freed: Seq(0), merging: 0 });
        };
        let content = record_content(STATE, &record.bytes)?;
        let mut reader = WireReader(&content);
        Ok(Self {
            epoch: reader.number()?,
            packed: reader.seq()?,
            freeing: reader.seq()?,
            freed: reader.seq()?,
            merging: reader.number()?,
        })
    }

    pub fn write(&self, store: &dyn BlockStore) {
        let mut content = Vec::new();
        content.put_number(self.epoch);
        for seq in [self.packed, self.freeing, self.freed] {
            content.put_signed(seq.0);
        }
        content.put_number(self.merging);
        store.delete(&KeyRange::only(STATE.to_vec()));
        store.insert(STATE, &plain_record(STATE, &content));
    }
}
