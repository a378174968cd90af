//! Where each record lies. An address starts with a letter for the kind of record, and sorts as its numbers do.

use model::change::Seq;

use crate::history::ranges::KeyRange;

pub const STATE: &[u8] = b"s";
const DIRECTORY: u8 = b'p';
const BODY: u8 = b'b';
const INDEX_BLOCK: u8 = b'i';
pub const RUN_PREFIX_BYTES: usize = 1 + size_of::<u64>();

/// The two indexes. Each is stored as its letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum IndexFamily {
    Keys = b'k',
    Lookups = b'l',
}

/// The two records that hold a pack's blocks. The log can be deleted without the rows being rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PackPart {
    Rows = 0,
    Log = 1,
}

/// A series of records, each of which lies under the last seq or stamp that it covers.
#[derive(Clone, Copy)]
pub struct RecordSeries(u8);

impl RecordSeries {
    pub const DIRECTORIES: Self = Self(DIRECTORY);
    /// These are the lookup entries that are in no run yet.
    pub const LOOKUP_LOG: Self = Self(b'j');
    /// These are the prefixes whose lookup entries were all removed.
    pub const CLEARINGS: Self = Self(b'c');

    pub fn runs(family: IndexFamily) -> Self {
        Self(family as u8)
    }

    pub fn at(self, last: Seq) -> Vec<u8> {
        [&[self.0][..], &last.0.max(0).to_be_bytes()].concat()
    }

    /// The addresses from this seq on.
    pub fn from(self, first: Seq) -> KeyRange {
        KeyRange { from: self.at(first), to: vec![self.0 + 1] }
    }

    pub fn all(self) -> KeyRange {
        self.from(Seq(0))
    }

    /// The seq in an address of any series.
    pub fn seq_in(address: &[u8]) -> Seq {
        address.last_chunk().map_or(Seq::NONE, |bytes| Seq(i64::from_be_bytes(*bytes)))
    }
}

pub fn body(pack: u64, part: PackPart) -> Vec<u8> {
    [&[BODY][..], &pack.to_be_bytes(), &[part as u8]].concat()
}

/// All addresses of one run's blocks start with these bytes.
pub fn run_prefix(run: u64) -> Vec<u8> {
    let mut prefix = Vec::with_capacity(48);
    prefix.push(INDEX_BLOCK);
    prefix.extend_from_slice(&run.to_be_bytes());
    prefix
}

/// An index block lies under its last entry. Zeros in the key are escaped, so that the addresses sort by key and then
/// by seq.
pub fn index_entry(run: u64, key: &[u8], seq: Seq) -> Vec<u8> {
    let mut address = run_prefix(run);
    address.push(0);
    for &byte in key {
        address.push(byte);
        if byte == 0 {
            address.push(0xFF);
        }
    }
    address.extend_from_slice(&[0, 0]);
    address.extend_from_slice(&seq.0.max(0).to_be_bytes());
    address
}

/// A run's last block lies after every possible entry, so that each search finds a block.
pub fn end_of_run(run: u64) -> Vec<u8> {
    let mut address = run_prefix(run);
    address.push(1);
    address
}
