//! The bytes of a `jsonb` container, as Postgres's `jsonb.h` defines them.
//!
//! ```text
//! header              entries                       data
//! [flags | count]     [flag | kind | length] …      each value's bytes, one after another
//! ```
//!
//! The header and each entry are 32-bit words in the machine's byte order. An array has an entry for each element. An
//! object has one for each key, in [`key_order`], and then one for each value. A lone scalar is an array of one, with
//! a flag.

use std::cmp::Ordering;

/// These bits hold a header's count, or an entry's length or offset.
pub const COUNT_MASK: u32 = 0x0FFF_FFFF;
pub const IS_SCALAR: u32 = 0x1000_0000;
pub const IS_OBJECT: u32 = 0x2000_0000;
pub const IS_ARRAY: u32 = 0x4000_0000;
/// This is set on every `STRIDE`th entry, which holds its end offset in place of its length.
pub const HAS_OFFSET: u32 = 0x8000_0000;
pub const STRIDE: usize = 32;
const KIND_SHIFT: u32 = 28;

/// A string or a container takes at most so many bytes.
pub const MAX_BYTES: usize = COUNT_MASK as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a row is larger than the 256 MiB that jsonb can hold")]
pub struct TooLarge;

/// A value's kind is stored as the type bits of its entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Kind {
    String = 0,
    Number = 1,
    False = 2,
    True = 3,
    Null = 4,
    Container = 5,
}

impl Kind {
    #[inline]
    pub(super) fn of_entry(entry: u32) -> Self {
        match (entry >> KIND_SHIFT) & 7 {
            0 => Self::String,
            1 => Self::Number,
            2 => Self::False,
            3 => Self::True,
            4 => Self::Null,
            _ => Self::Container,
        }
    }

    /// Returns the entry for a value of this kind. `extent` is its length, or its end offset with [`HAS_OFFSET`].
    #[inline]
    pub(super) fn entry(self, extent: u32) -> u32 {
        extent | (self as u32) << KIND_SHIFT
    }

    /// Numbers and containers start on a four-byte boundary, and their entry's length includes the padding.
    #[inline]
    pub(super) fn is_aligned(self) -> bool {
        matches!(self, Self::Number | Self::Container)
    }
}

/// Orders an object's keys: shorter ones first, and then by their bytes.
pub fn key_order(a: &str, b: &str) -> Ordering {
    key_bytes_order(a.as_bytes(), b.as_bytes())
}

#[inline]
pub fn key_bytes_order(a: &[u8], b: &[u8]) -> Ordering {
    (a.len(), a).cmp(&(b.len(), b))
}
