//! A reusable buffer for the values of one row or container.

use super::format::Kind;
use super::read::Value;

/// This is a list of values in one buffer, to be filled and cleared over and over.
#[derive(Clone, Debug, Default)]
pub struct Cells {
    bytes: Vec<u8>,
    cells: Vec<CellExtent>,
}

/// This tells where one value lies in the buffer.
#[derive(Clone, Copy, Debug)]
struct CellExtent {
    kind: Kind,
    from: usize,
    to: usize,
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
        self.cells.push(CellExtent { kind: value.kind, from, to: self.bytes.len() });
    }

    /// Adds the value that `write` appends to the buffer it is given.
    pub fn push_with<E>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<Kind, E>) -> Result<(), E> {
        let from = self.bytes.len();
        let kind = write(&mut self.bytes)?;
        self.cells.push(CellExtent { kind, from, to: self.bytes.len() });
        Ok(())
    }

    pub fn pop(&mut self) {
        self.cells.pop();
    }

    /// Returns NULL for an index past the end.
    pub fn get(&self, index: usize) -> Value<'_> {
        match self.cells.get(index) {
            Some(&CellExtent { kind, from, to }) => Value { kind, bytes: &self.bytes[from..to] },
            None => Value::NULL,
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Value<'_>> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }
}
