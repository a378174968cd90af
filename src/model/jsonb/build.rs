//! Values into containers.

use std::cmp::Ordering;

use super::{COUNT_MASK, HAS_OFFSET, IS_ARRAY, IS_OBJECT, IS_SCALAR, Kind, STRIDE, Value};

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
    let start = out.len();
    let data = start + 4 + 4 * entries;
    out.extend_from_slice(&header.to_ne_bytes());
    out.resize(data, 0);
    values.enumerate().for_each(|(index, value)| {
        let from = out.len();
        if value.kind.is_aligned() {
            out.resize(data + (from - data).next_multiple_of(4), 0);
        }
        out.extend_from_slice(value.bytes);
        let extent =
            if index % STRIDE == 0 { (out.len() - data) as u32 | HAS_OFFSET } else { (out.len() - from) as u32 };
        let at = start + 4 + 4 * index;
        out[at..at + 4].copy_from_slice(&(extent | (value.kind as u32) << 28).to_ne_bytes());
    });
    if out.len() - start > COUNT_MASK as usize {
        out.truncate(start);
        return Err(TooLarge);
    }
    Ok(())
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

    /// NULL past the end.
    pub fn get(&self, index: usize) -> Value<'_> {
        self.cells.get(index).map_or(Value::NULL, |&(kind, from, to)| Value { kind, bytes: &self.bytes[from..to] })
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Value<'_>> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }
}
