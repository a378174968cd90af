//! Reads the fields of an event, and fails where its bytes run out.

use super::Cause;

const SHORT: Cause = Cause::Bytes("an event is shorter than its fields");

pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn take(&mut self, length: u64) -> Result<&'a [u8], Cause> {
        usize::try_from(length).ok().and_then(|length| self.0.split_off(..length)).ok_or(SHORT)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Cause> {
        let (array, rest) = self.0.split_first_chunk().ok_or(SHORT)?;
        self.0 = rest;
        Ok(*array)
    }

    pub fn u8(&mut self) -> Result<u8, Cause> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Result<u16, Cause> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, Cause> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, Cause> {
        self.array().map(u64::from_le_bytes)
    }

    /// Little-endian, of up to 8 bytes.
    pub fn uint(&mut self, width: u64) -> Result<u64, Cause> {
        Ok(self.take(width)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// As many bytes as the first one says.
    pub fn counted(&mut self) -> Result<&'a [u8], Cause> {
        let length = self.u8()?;
        self.take(length.into())
    }

    /// The client protocol's length-encoded integer.
    pub fn packed(&mut self) -> Result<u64, Cause> {
        match self.u8()? {
            0xfc => self.uint(2),
            0xfd => self.uint(3),
            0xfe => self.uint(8),
            small => Ok(small.into()),
        }
    }

    /// The integer of MySQL 8.3's serialization format: its lowest bits count, in ones, the bytes that follow.
    pub fn varint(&mut self) -> Result<u64, Cause> {
        let first = self.u8()?;
        match u64::from(first.trailing_ones()) {
            8 => self.u64(),
            more => Ok((self.uint(more)? << 8 | u64::from(first)) >> (more + 1)),
        }
    }
}
