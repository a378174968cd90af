//! Puts values into containers, and takes an object apart so that it can be put together again.

use super::format::{COUNT_MASK, HAS_OFFSET, IS_ARRAY, IS_OBJECT, Kind, MAX_BYTES, STRIDE, TooLarge, key_bytes_order};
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

/// Appends an object's keys to `parts`, and then its values. Returns `None` unless the keys are in order and a
/// [`Builder`] would make these very bytes of the parts again.
pub fn split_object<'a>(object: &'a [u8], parts: &mut Vec<Value<'a>>) -> Option<()> {
    let (header, rest) = object.split_first_chunk()?;
    let header = u32::from_ne_bytes(*header);
    let count = (header & COUNT_MASK) as usize;
    if header & !COUNT_MASK != IS_OBJECT || object.len() > MAX_BYTES {
        return None;
    }
    let (entries, data) = rest.split_at_checked(8 * count)?;
    let mut start: usize = 0;
    let mut last_key: &[u8] = &[];
    for (index, entry) in entries.as_chunks().0.iter().enumerate() {
        let entry = u32::from_ne_bytes(*entry);
        let kind = Kind::of_entry(entry);
        let extent = entry & COUNT_MASK;
        let (end, flag) =
            if index.is_multiple_of(STRIDE) { (extent as usize, HAS_OFFSET) } else { (start + extent as usize, 0) };
        let from = if kind.is_aligned() { start.next_multiple_of(4) } else { start };
        let bytes = data.get(from..end)?;
        let has_stray_bytes = matches!(kind, Kind::Null | Kind::False | Kind::True) && !bytes.is_empty();
        if entry != kind.entry(extent | flag) || has_stray_bytes || data[start..from].iter().any(|&byte| byte != 0) {
            return None;
        }
        if index < count {
            let is_in_order = index == 0 || key_bytes_order(last_key, bytes).is_lt();
            if kind != Kind::String || !is_in_order {
                return None;
            }
            last_key = bytes;
        }
        parts.push(Value { kind, bytes });
        start = end;
    }
    (start == data.len()).then_some(())
}

/// This is the start of an object, up to its values. Objects with the same keys can share it.
#[derive(Clone, Debug)]
pub struct ObjectHead {
    bytes: Vec<u8>,
    builder: Builder,
}

impl ObjectHead {
    /// The keys must be distinct and in [`key_order`](super::key_order).
    pub fn new<'a>(keys: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let mut bytes = Vec::new();
        let builder = Builder::with_keys(keys, &mut bytes);
        Self { bytes, builder }
    }

    /// Begins an object, whose builder then takes a value for each key.
    #[inline]
    pub fn begin(&self, out: &mut Vec<u8>) -> Builder {
        let start = out.len();
        out.extend_from_slice(&self.bytes);
        Builder { start, data: start + self.builder.data, index: self.builder.index }
    }
}

/// A builder appends one container to a buffer. An object takes all its keys first, then all its values.
#[derive(Clone, Debug)]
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

    /// Begins an object with all its keys, so that only the values are left.
    #[inline]
    pub fn with_keys<'a>(keys: impl Iterator<Item = &'a [u8]> + Clone, out: &mut Vec<u8>) -> Self {
        let mut builder = Self::object(keys.clone().count(), out);
        for bytes in keys {
            builder.push(Value { kind: Kind::String, bytes }, out);
        }
        builder
    }

    #[inline]
    fn new(header: u32, entries: usize, out: &mut Vec<u8>) -> Self {
        let start = out.len();
        let data = start + 4 + 4 * entries;
        out.extend_from_slice(&header.to_ne_bytes());
        out.resize(data, 0);
        Self { start, data, index: 0 }
    }

    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>, out: &mut Vec<u8>) {
        let from = out.len();
        for _ in 0..self.padding(value.kind, from) {
            out.push(0);
        }
        if !value.bytes.is_empty() {
            out.extend_from_slice(value.bytes);
        }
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
