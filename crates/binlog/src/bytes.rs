//! Reads the fields of a binary message. The bytes come from outside, so every read can fail and none can panic.

/// The bytes ran out, or a field holds something that its encoding does not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

/// Reads fields from the front of a slice. Numbers are little-endian, as they are nearly everywhere in MySQL.
#[derive(Clone, Debug)]
pub struct ByteReader<'a> {
    rest: &'a [u8],
}

impl<'a> ByteReader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// Returns the bytes that have not been read yet.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Reads the next `length` bytes. If there are fewer, it consumes nothing.
    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.rest.split_off(..length).ok_or(Malformed)
    }

    #[inline]
    pub fn skip(&mut self, length: usize) -> Result<(), Malformed> {
        self.take(length)?;
        Ok(())
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.rest.split_first_chunk().ok_or(Malformed)?;
        self.rest = rest;
        Ok(*array)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_le_bytes)
    }

    /// Reads an unsigned number of `width` bytes, at most 8.
    #[inline]
    pub fn uint(&mut self, width: usize) -> Result<u64, Malformed> {
        self.take(width).map(little_endian)
    }

    /// Reads a length of `width` bytes, and then that many bytes.
    #[inline]
    pub fn prefixed_bytes(&mut self, width: usize) -> Result<&'a [u8], Malformed> {
        let length = self.uint(width)?;
        self.take(to_usize(length)?)
    }

    /// Reads the client protocol's length-encoded integer. The first bytes 251 and 255, which no integer is written
    /// with, stand for themselves.
    pub fn packed(&mut self) -> Result<u64, Malformed> {
        match self.u8()? {
            252 => self.uint(2),
            253 => self.uint(3),
            254 => self.uint(8),
            small => Ok(small.into()),
        }
    }

    /// Reads a length-encoded count, index or length. Unlike [`Self::packed`], it refuses the first bytes 251 and 255.
    pub fn packed_usize(&mut self) -> Result<usize, Malformed> {
        if matches!(self.rest.first(), Some(251 | 255)) {
            return Err(Malformed);
        }
        to_usize(self.packed()?)
    }

    /// Reads a length-encoded length, and then that many bytes.
    pub fn packed_bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.packed_usize()?;
        self.take(length)
    }

    /// Reads an integer of MySQL 8.3's serialization format. Its lowest bits count, in ones, the bytes that follow.
    pub fn varint(&mut self) -> Result<u64, Malformed> {
        let first = self.u8()?;
        let following = first.trailing_ones() as usize;
        if following == 8 {
            return self.u64();
        }
        let all_bits = self.uint(following)? << 8 | u64::from(first);
        Ok(all_bits >> (following + 1))
    }

    /// Reads a length as a [`Self::varint`], and then that many bytes.
    pub fn varint_bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.varint()?;
        self.take(to_usize(length)?)
    }

    /// Reads as many whole bytes as hold `bits` bits.
    #[inline]
    pub fn bitmap(&mut self, bits: usize) -> Result<Bitmap<'a>, Malformed> {
        self.take(bits.div_ceil(8)).map(Bitmap)
    }
}

/// A set of bits, with the lowest bit of each byte first. Every bit past its end is clear.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bitmap<'a>(&'a [u8]);

impl Bitmap<'_> {
    #[inline]
    pub fn has(self, index: usize) -> bool {
        self.0.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 != 0)
    }
}

/// Appends what [`ByteReader::packed`] reads.
pub fn push_packed(value: u64, out: &mut Vec<u8>) {
    let (marker, width) = match value {
        ..251 => (None, 1),
        251..0x1_0000 => (Some(252), 2),
        0x1_0000..0x100_0000 => (Some(253), 3),
        _ => (Some(254), 8),
    };
    if let Some(marker) = marker {
        out.push(marker);
    }
    out.extend_from_slice(&value.to_le_bytes()[..width]);
}

#[inline]
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, byte| number << 8 | u64::from(*byte))
}

#[inline]
pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// Reads a little-endian number in two's complement, of any width up to 8 bytes.
#[inline]
pub fn little_endian_signed(bytes: &[u8]) -> i64 {
    let spare_bits = 64 - 8 * bytes.len().clamp(1, 8);
    (little_endian(bytes) << spare_bits).cast_signed() >> spare_bits
}

#[inline]
fn to_usize(number: u64) -> Result<usize, Malformed> {
    usize::try_from(number).map_err(|_| Malformed)
}
