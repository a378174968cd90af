//! A block of an index: some keys in order, each with the marks of its changes.
//!
//! A stored block repeats the last entry of the block before it. So one block answers a search on both sides of a seq,
//! and a block that has gone missing is noticed.

use std::cell::OnceCell;

use model::change::Seq;

use super::frame::{FramePlace, frame_content, plain_record, put_frame, record_content};
use super::strings::ByteStrings;
use super::wire::{Corrupt, Unpacked, WireReader, WireWriter};

/// A change's seq, and whether it left its key a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IndexMark(i64);

impl IndexMark {
    #[inline]
    pub fn new(seq: Seq, is_live: bool) -> Self {
        Self(seq.0 << 1 | i64::from(is_live))
    }

    #[inline]
    pub fn seq(self) -> Seq {
        Seq(self.0 >> 1)
    }

    #[inline]
    pub fn is_live(self) -> bool {
        self.0 & 1 != 0
    }
}

/// Entries in the order of their keys and seqs.
#[derive(Default)]
pub struct SortedEntries {
    pub keys: ByteStrings,
    /// The marks of each key end here.
    ends: Vec<u32>,
    marks: Vec<IndexMark>,
}

impl SortedEntries {
    pub fn len(&self) -> usize {
        self.marks.len()
    }

    pub fn memory(&self) -> usize {
        self.keys.memory() + size_of_val(&self.ends[..]) + size_of_val(&self.marks[..])
    }

    /// About how many bytes the entries take before they are compressed.
    pub fn weight(&self) -> usize {
        self.keys.memory() + 2 * self.marks.len()
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], mark: IndexMark) {
        debug_assert!(self.last().is_none_or(|last| last < (key, mark)), "entries come in order");
        self.marks.push(mark);
        if self.keys.last() == Some(key) {
            self.ends.pop();
        } else {
            self.keys.push(key);
        }
        self.ends.push(self.marks.len() as u32);
    }

    /// The marks of the key with this number. There is at least one.
    #[inline]
    pub fn marks(&self, key: usize) -> &[IndexMark] {
        let start = if key == 0 { 0 } else { self.ends[key - 1] };
        &self.marks[start as usize..self.ends[key] as usize]
    }

    pub fn last(&self) -> Option<(&[u8], IndexMark)> {
        self.keys.last().zip(self.marks.last().copied())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[IndexMark])> {
        (0..self.keys.len()).map(|key| (self.keys.get(key), self.marks(key)))
    }

    /// A key's first mark is stored as its distance from the first mark of the key before.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.keys.write(&mut out);
        out.put_size(self.marks.len());
        for (_, marks) in self.iter() {
            out.put_size(marks.len() - 1);
        }
        let mut first_before = 0;
        for (_, marks) in self.iter() {
            let mut before = std::mem::replace(&mut first_before, marks[0].0);
            for mark in marks {
                out.put_delta(mark.0, before);
                before = mark.0;
            }
        }
        out
    }

    pub fn read(bytes: &[u8]) -> Unpacked<Self> {
        let mut reader = WireReader(bytes);
        let keys = ByteStrings::read(&mut reader)?;
        let count = reader.count()?;
        let mut ends = Vec::with_capacity(keys.len());
        let mut end = 0;
        for _ in 0..keys.len() {
            end += 1 + reader.size()?;
            ends.push(end as u32);
        }
        if end != count {
            return Err(Corrupt);
        }
        let mut marks = Vec::with_capacity(count);
        let mut first = 0;
        for &end in &ends {
            first = reader.delta(first)?;
            let mut mark = first;
            marks.push(IndexMark(mark));
            while marks.len() < end as usize {
                mark = reader.delta(mark)?;
                marks.push(IndexMark(mark));
            }
        }
        Ok(Self { keys, ends, marks })
    }
}

#[derive(Default)]
pub struct IndexBlock {
    /// This is the last entry of the block before.
    pub fence: Option<(Vec<u8>, IndexMark)>,
    pub is_last: bool,
    /// The last key has more marks in the next block.
    pub continues: bool,
    pub first_key: Vec<u8>,
    pub last_key: Vec<u8>,
    /// From this seq on none of the keys has a row, as far as this run tells. A scan can then pass the block unread.
    pub dead_from: Option<Seq>,
    pub memory: usize,
    frame: Vec<u8>,
    entries: OnceCell<SortedEntries>,
}

/// The frame of the entries lies within the frame of the block, which is checked for its place.
fn inner_place() -> FramePlace {
    FramePlace::record(&[])
}

impl IndexBlock {
    /// A block that is a whole run, and is not stored.
    pub fn in_memory(entries: SortedEntries) -> Self {
        let first_key = entries.keys.iter().next().unwrap_or_default().to_vec();
        Self {
            is_last: true,
            first_key,
            last_key: entries.keys.last().unwrap_or_default().to_vec(),
            memory: entries.memory(),
            entries: entries.into(),
            ..Self::default()
        }
    }

    /// `next_key` is the first of the next block, if there is one.
    pub fn encode(
        address: &[u8],
        fence: Option<&(Vec<u8>, IndexMark)>,
        entries: &SortedEntries,
        next_key: Option<&[u8]>,
    ) -> Vec<u8> {
        let mut out = vec![fence.is_some().into()];
        if let Some((key, mark)) = fence {
            out.put_bytes(key);
            out.put_signed(mark.0);
        }
        let continues = next_key.is_some() && next_key == entries.keys.last();
        out.extend_from_slice(&[next_key.is_none().into(), continues.into()]);
        out.put_bytes(entries.keys.iter().next().unwrap_or_default());
        out.put_bytes(entries.keys.last().unwrap_or_default());
        let is_dead = !continues && entries.iter().all(|(_, marks)| marks.last().is_some_and(|last| !last.is_live()));
        let dead_from = if is_dead { entries.marks.iter().max() } else { None };
        out.put_signed(dead_from.map_or(Seq::NONE, |mark| mark.seq()).0);
        out.put_size(entries.memory());
        put_frame(inner_place(), &entries.to_bytes(), &mut out);
        plain_record(address, &out)
    }

    pub fn from_record(address: &[u8], record: &[u8]) -> Unpacked<Self> {
        Self::read(&record_content(address, record)?)
    }

    pub fn read(content: &[u8]) -> Unpacked<Self> {
        let mut reader = WireReader(content);
        Ok(Self {
            fence: if reader.flag()? { Some((reader.bytes()?.to_vec(), IndexMark(reader.signed()?))) } else { None },
            is_last: reader.flag()?,
            continues: reader.flag()?,
            first_key: reader.bytes()?.to_vec(),
            last_key: reader.bytes()?.to_vec(),
            dead_from: Some(reader.seq()?).filter(|seq| *seq != Seq::NONE),
            memory: reader.size()? + content.len() + 400,
            frame: reader.0.to_vec(),
            entries: OnceCell::new(),
        })
    }

    /// Whether a search for the first entry from this one on cannot end in an earlier block.
    pub fn starts_before(&self, key: &[u8], seq: Seq) -> bool {
        self.fence.as_ref().is_none_or(|(fence, mark)| (&fence[..], mark.seq()) < (key, seq))
    }

    #[inline]
    pub fn entries(&self) -> Unpacked<&SortedEntries> {
        if let Some(entries) = self.entries.get() {
            return Ok(entries);
        }
        let entries = SortedEntries::read(&frame_content(inner_place(), &self.frame)?)?;
        Ok(self.entries.get_or_init(|| entries))
    }
}
