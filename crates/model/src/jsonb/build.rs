//! Values into containers.

use std::cmp::Ordering;

use super::{HAS_OFFSET, IS_ARRAY, IS_OBJECT, IS_SCALAR, Kind, MAX_BYTES, STRIDE, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a row is larger than the 256 MiB that jsonb can hold")]
pub struct TooLarge;

/// The order of an object's keys: shorter first, then by bytes.
pub fn key_order(a: &str, b: &str) -> Ordering {
    (a.len(), a).cmp(&(b.len(), b))
}

/// Appends an object. Its keys must be distinct and in [`key_order`].
pub fn write_object<'a, Pairs>(pairs: Pairs, out: &mut Vec<u8>) -> Result<(), TooLarge>
where
    Pairs: ExactSizeIterator<Item = (&'a str, Value<'a>)> + Clone,
{
    let count = pairs.len();
    let values = pairs.clone().map(|(key, _)| Value::string(key)).chain(pairs.map(|(_, value)| value));
    write_container(IS_OBJECT | count as u32, count * 2, values, out)
}

pub fn write_array<'a>(values: impl ExactSizeIterator<Item = Value<'a>>, out: &mut Vec<u8>) -> Result<(), TooLarge> {
    write_container(IS_ARRAY | values.len() as u32, values.len(), values, out)
}

impl Value<'_> {
    /// Appends the value as a whole document, in which a scalar is a flagged array of one.
    pub fn write_document(self, out: &mut Vec<u8>) -> Result<(), TooLarge> {
        if self.kind == Kind::Container {
            out.extend_from_slice(self.bytes);
            return Ok(());
        }
        write_container(IS_ARRAY | IS_SCALAR | 1, 1, std::iter::once(self), out)
    }
}

fn write_container<'a>(
    header: u32,
    entries: usize,
    values: impl Iterator<Item = Value<'a>>,
    out: &mut Vec<u8>,
) -> Result<(), TooLarge> {
    let mut builder = Builder::new(header, entries, out);
    values.for_each(|value| builder.push(value, out));
    builder.finish(out)
}

/// A container that is being appended to a buffer. An object takes all its keys first, then all its values.
pub struct Builder {
    start: usize,
    data: usize,
    index: usize,
}

impl Builder {
    pub fn array(count: usize, out: &mut Vec<u8>) -> Self {
        Self::new(IS_ARRAY | count as u32, count, out)
    }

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

    pub fn finish(self, out: &mut Vec<u8>) -> Result<(), TooLarge> {
        if out.len() - self.start > MAX_BYTES {
            out.truncate(self.start);
            return Err(TooLarge);
        }
        Ok(())
    }

    #[inline]
    fn padding(&self, kind: Kind, at: usize) -> usize {
        if kind.is_aligned() { self.data.wrapping_sub(at) % 4 } else { 0 }
    }

    #[inline]
    fn record(&mut self, kind: Kind, from: usize, out: &mut [u8]) {
        let extent = if self.index.is_multiple_of(STRIDE) {
            (out.len() - self.data) as u32 | HAS_OFFSET
        } else {
            (out.len() - from) as u32
        };
        self.index += 1;
        let at = self.start + 4 * self.index;
        out[at..at + 4].copy_from_slice(&(extent | (kind as u32) << 28).to_ne_bytes());
    }
}

/// A list of values in one buffer, to be filled and cleared over and over.
#[derive(Clone, Debug, Default)]
pub struct Cells {
    bytes: Vec<u8>,
    cells: Vec<(Kind, usize, usize)>,
}

impl Cells {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.cells.clear();
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    pub fn push(&mut self, value: Value<'_>) {
        let from = self.bytes.len();
        self.bytes.extend_from_slice(value.bytes);
        self.cells.push((value.kind, from, self.bytes.len()));
    }

    /// Adds the value that `write` appends to the buffer it is given.
    pub fn push_with<E>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<Kind, E>) -> Result<(), E> {
        let from = self.bytes.len();
        let kind = write(&mut self.bytes)?;
        self.cells.push((kind, from, self.bytes.len()));
        Ok(())
    }

    pub fn pop(&mut self) {
        self.cells.pop();
    }

    /// NULL past the end.
    pub fn get(&self, index: usize) -> Value<'_> {
        self.cells.get(index).map_or(Value::NULL, |&(kind, from, to)| Value { kind, bytes: &self.bytes[from..to] })
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Value<'_>> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }
}
