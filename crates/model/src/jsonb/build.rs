//! Puts values into containers.

use super::format::{HAS_OFFSET, IS_ARRAY, IS_OBJECT, Kind, MAX_BYTES, STRIDE, TooLarge};
use super::read::Value;

/// Appends an object. Its keys must be distinct and in [`key_order`](super::key_order).
pub fn write_object<'a, Pairs>(pairs: Pairs, out: &mut Vec<u8>) -> Result<(), TooLarge>
where
    Pairs: ExactSizeIterator<Item = (&'a str, Value<'a>)> + Clone,
{
    let mut builder = Builder::object(pairs.len(), out);
    for (key, _) in pairs.clone() {
        builder.push(Value::string(key), out);
    }
    for (_, value) in pairs {
        builder.push(value, out);
    }
    builder.finish(out)
}

pub fn write_array<'a>(values: impl ExactSizeIterator<Item = Value<'a>>, out: &mut Vec<u8>) -> Result<(), TooLarge> {
    let mut builder = Builder::array(values.len(), out);
    for value in values {
        builder.push(value, out);
    }
    builder.finish(out)
}

/// A builder appends one container to a buffer. An object takes all its keys first, then all its values.
pub struct Builder {
    /// The container's header is at this offset in the buffer.
    start: usize,
    /// The data starts at this offset, after the entries.
    data: usize,
    /// So many entries are filled in.
    index: usize,
}

impl Builder {
    #[inline]
    pub fn array(count: usize, out: &mut Vec<u8>) -> Self {
        Self::new(IS_ARRAY | count as u32, count, out)
    }

    #[inline]
    pub fn object(count: usize, out: &mut Vec<u8>) -> Self {
        Self::new(IS_OBJECT | count as u32, 2 * count, out)
    }

    #[inline]
    fn new(header: u32, entries: usize, out: &mut Vec<u8>) -> Self {
        let start = out.len();
        let data = start + 4 + 4 * entries;
        out.extend_from_slice(&header.to_ne_bytes());
        out.resize(data, 0);
        Self { start, data, index: 0 }
    }

    #[inline]
    pub fn push(&mut self, value: Value<'_>, out: &mut Vec<u8>) {
        let from = out.len();
        out.resize(from + self.padding(value.kind, from), 0);
        out.extend_from_slice(value.bytes);
        self.record(value.kind, from, out);
    }

    /// Adds the value that `write` appends.
    pub fn push_with<E>(
        &mut self,
        out: &mut Vec<u8>,
        write: impl FnOnce(&mut Vec<u8>) -> Result<Kind, E>,
    ) -> Result<(), E> {
        let from = out.len();
        let kind = write(out)?;
        out.splice(from..from, std::iter::repeat_n(0, self.padding(kind, from)));
        self.record(kind, from, out);
        Ok(())
    }

    /// Takes the container off the buffer again if it is too large.
    pub fn finish(self, out: &mut Vec<u8>) -> Result<(), TooLarge> {
        if out.len() - self.start > MAX_BYTES {
            out.truncate(self.start);
            return Err(TooLarge);
        }
        Ok(())
    }

    /// Returns how many bytes must come before a value that would start at `at`.
    #[inline]
    fn padding(&self, kind: Kind, at: usize) -> usize {
        if kind.is_aligned() { self.data.wrapping_sub(at) % 4 } else { 0 }
    }

    /// Fills in the next entry, for the value that lies between `from` and the end of the buffer.
    #[inline]
    fn record(&mut self, kind: Kind, from: usize, out: &mut [u8]) {
        let extent = if self.index.is_multiple_of(STRIDE) {
            (out.len() - self.data) as u32 | HAS_OFFSET
        } else {
            (out.len() - from) as u32
        };
        self.index += 1;
        let at = self.start + 4 * self.index;
        out[at..at + 4].copy_from_slice(&kind.entry(extent).to_ne_bytes());
    }
}
