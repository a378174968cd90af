//! Numbers and byte strings as the format stores them: seven bits a byte, and a length before each string.

use model::change::Seq;

use crate::history::ranges::SeqRange;

/// Stored bytes are not what was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Corrupt;

pub type Unpacked<T> = Result<T, Corrupt>;

const CONTINUES: u8 = 0x80;

pub trait WireWriter {
    fn put_number(&mut self, number: u64);
    fn put_bytes(&mut self, bytes: &[u8]);

    fn put_size(&mut self, size: usize) {
        self.put_number(size as u64);
    }

    /// Numbers near zero are short, whatever their sign.
    #[inline]
    fn put_signed(&mut self, number: i64) {
        self.put_number(((number << 1) ^ (number >> 63)) as u64);
    }

    #[inline]
    fn put_delta(&mut self, number: i64, base: i64) {
        self.put_signed(number.wrapping_sub(base));
    }

    fn put_seqs(&mut self, seqs: SeqRange) {
        self.put_signed(seqs.after.0);
        self.put_delta(seqs.last.0, seqs.after.0);
    }
}

impl WireWriter for Vec<u8> {
    #[inline]
    fn put_number(&mut self, mut number: u64) {
        while number >= u64::from(CONTINUES) {
            self.push(number as u8 | CONTINUES);
            number >>= 7;
        }
        self.push(number as u8);
    }

    #[inline]
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_size(bytes.len());
        self.extend_from_slice(bytes);
    }
}

/// It holds the bytes that are still to be read.
#[derive(Clone, Copy)]
pub struct WireReader<'a>(pub &'a [u8]);

impl<'a> WireReader<'a> {
    #[inline]
    pub fn byte(&mut self) -> Unpacked<u8> {
        self.0.split_off_first().copied().ok_or(Corrupt)
    }

    pub fn flag(&mut self) -> Unpacked<bool> {
        Ok(self.byte()? != 0)
    }

    /// Nearly all numbers take three bytes at most, and those are read without a loop.
    #[inline(always)]
    pub fn number(&mut self) -> Unpacked<u64> {
        let bits = |byte: &u8, place: u32| u64::from(byte & !CONTINUES) << (7 * place);
        let (number, rest) = match self.0 {
            [only @ ..CONTINUES, rest @ ..] => (bits(only, 0), rest),
            [low, high @ ..CONTINUES, rest @ ..] => (bits(low, 0) | bits(high, 1), rest),
            [low, middle, high @ ..CONTINUES, rest @ ..] => (bits(low, 0) | bits(middle, 1) | bits(high, 2), rest),
            _ => return self.long_number(),
        };
        self.0 = rest;
        Ok(number)
    }

    fn long_number(&mut self) -> Unpacked<u64> {
        let mut number = 0;
        let mut shift = 0;
        while shift < u64::BITS {
            let byte = self.byte()?;
            number |= u64::from(byte & !CONTINUES) << shift;
            if byte < CONTINUES {
                return Ok(number);
            }
            shift += 7;
        }
        Err(Corrupt)
    }

    #[inline]
    pub fn small(&mut self) -> Unpacked<u32> {
        self.number()?.try_into().map_err(|_| Corrupt)
    }

    #[inline]
    pub fn size(&mut self) -> Unpacked<usize> {
        Ok(self.small()? as usize)
    }

    /// The number of things that follow, each of which takes at least a byte. It is safe to allocate for that many.
    #[inline]
    pub fn count(&mut self) -> Unpacked<usize> {
        let count = self.size()?;
        if count <= self.0.len() { Ok(count) } else { Err(Corrupt) }
    }

    #[inline]
    pub fn signed(&mut self) -> Unpacked<i64> {
        let number = self.number()?;
        Ok((number >> 1) as i64 ^ -((number & 1) as i64))
    }

    #[inline]
    pub fn delta(&mut self, base: i64) -> Unpacked<i64> {
        Ok(base.wrapping_add(self.signed()?))
    }

    pub fn seq(&mut self) -> Unpacked<Seq> {
        self.signed().map(Seq)
    }

    pub fn seqs(&mut self) -> Unpacked<SeqRange> {
        let after = self.seq()?;
        Ok(SeqRange::new(after, Seq(self.delta(after.0)?)))
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Unpacked<&'a [u8]> {
        self.0.split_off(..length).ok_or(Corrupt)
    }

    #[inline]
    pub fn bytes(&mut self) -> Unpacked<&'a [u8]> {
        let length = self.size()?;
        self.take(length)
    }

    pub fn text(&mut self) -> Unpacked<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| Corrupt)
    }

    /// Reads a count, and then that many things.
    pub fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Unpacked<T>) -> Unpacked<Vec<T>> {
        (0..self.count()?).map(|_| read(self)).collect()
    }
}
