//! Many short byte strings in one buffer. They are stored without the start that each shares with the one before it.

use super::wire::{Corrupt, Unpacked, WireReader, WireWriter};

/// No key or lookup entry comes near this length. It keeps damaged bytes from filling the memory.
const LONGEST_SHARED_START: usize = 1024;

#[derive(Clone, Default)]
pub struct ByteStrings {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl ByteStrings {
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..])
    }

    #[inline]
    pub fn push(&mut self, string: &[u8]) {
        self.bytes.extend_from_slice(string);
        self.ends.push(self.bytes.len() as u32);
    }

    /// The index must be below the length.
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        &self.bytes[start as usize..self.ends[index] as usize]
    }

    #[inline]
    pub fn last(&self) -> Option<&[u8]> {
        self.len().checked_sub(1).map(|last| self.get(last))
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The number of strings before the first that `is_before` denies, which must deny all later ones too.
    #[inline]
    pub fn partition_point(&self, is_before: impl Fn(usize, &[u8]) -> bool) -> usize {
        let mut low = 0;
        let mut high = self.len();
        while low < high {
            let middle = low + (high - low) / 2;
            if is_before(middle, self.get(middle)) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    /// The lengths come apart from the bytes, so that each compresses well.
    pub fn write(&self, out: &mut Vec<u8>) {
        let mut rests = Vec::with_capacity(self.bytes.len());
        let mut before: &[u8] = &[];
        out.put_size(self.len());
        for string in self.iter() {
            let shared = string.iter().zip(before).take(LONGEST_SHARED_START).take_while(|(a, b)| a == b).count();
            out.put_size(shared);
            out.put_size(string.len() - shared);
            rests.extend_from_slice(&string[shared..]);
            before = string;
        }
        out.put_bytes(&rests);
    }

    pub fn read(reader: &mut WireReader<'_>) -> Unpacked<Self> {
        let count = reader.count()?;
        let mut lengths = *reader;
        let mut total = 0;
        for _ in 0..count {
            total += reader.size()?.min(LONGEST_SHARED_START);
            reader.size()?;
        }
        let mut rests = WireReader(reader.bytes()?);
        let mut bytes = Vec::new();
        let total = u32::try_from(total + rests.0.len()).map_err(|_| Corrupt)?;
        bytes.try_reserve_exact(total as usize).map_err(|_| Corrupt)?;
        let mut ends = Vec::with_capacity(count);
        let mut before = 0;
        for _ in 0..count {
            let shared = lengths.size()?;
            let start = bytes.len();
            if shared > LONGEST_SHARED_START.min(start - before) {
                return Err(Corrupt);
            }
            bytes.extend_from_within(before..before + shared);
            bytes.extend_from_slice(rests.take(lengths.size()?)?);
            ends.push(bytes.len() as u32);
            before = start;
        }
        Ok(Self { bytes, ends })
    }
}
