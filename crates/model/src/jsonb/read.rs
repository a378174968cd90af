//! Values out of containers. Bytes that are no container read as an empty one.

use super::{COUNT_MASK, HAS_OFFSET, IS_OBJECT, IS_SCALAR, Kind, STRIDE, Value, key_order};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Container<'a>(pub &'a [u8]);

impl<'a> Container<'a> {
    /// The number of elements, or of pairs.
    pub fn len(self) -> usize {
        (self.word(0) & COUNT_MASK) as usize
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn is_object(self) -> bool {
        self.word(0) & IS_OBJECT != 0
    }

    /// The value of a whole document, which may be a scalar.
    pub fn document(self) -> Value<'a> {
        if self.word(0) & IS_SCALAR != 0 { self.value(0) } else { Value { kind: Kind::Container, bytes: self.0 } }
    }

    /// An array's element, or the value of an object's pair, counting in key order.
    pub fn value(self, index: usize) -> Value<'a> {
        self.entries(self.first_value() + index).next().unwrap_or(Value::NULL)
    }

    pub fn values(self) -> impl ExactSizeIterator<Item = Value<'a>> + Clone {
        self.entries(self.first_value())
    }

    pub fn pairs(self) -> impl ExactSizeIterator<Item = (&'a str, Value<'a>)> + Clone {
        self.entries(0).take(self.first_value()).map(|key| key.as_str().unwrap_or_default()).zip(self.values())
    }

    pub fn get(self, key: &str) -> Option<Value<'a>> {
        self.pairs()
            .find(|(found, _)| key_order(found, key).is_ge())
            .filter(|(found, _)| *found == key)
            .map(|pair| pair.1)
    }

    fn first_value(self) -> usize {
        if self.is_object() { self.len() } else { 0 }
    }

    fn word(self, index: usize) -> u32 {
        self.0.get(4 * index..).and_then(<[u8]>::first_chunk).map_or(0, |word| u32::from_ne_bytes(*word))
    }

    /// Where the entry ends, given where it starts.
    fn end(self, index: usize, start: usize) -> usize {
        let entry = self.word(1 + index);
        (entry & COUNT_MASK) as usize + if entry & HAS_OFFSET == 0 { start } else { 0 }
    }

    fn entries(self, first: usize) -> impl ExactSizeIterator<Item = Value<'a>> + Clone {
        let count = self.first_value() + self.len();
        let data = self.0.get(4 + 4 * count..).unwrap_or_default();
        let mut start =
            (first.saturating_sub(1) / STRIDE * STRIDE..first).fold(0, |start, index| self.end(index, start));
        (first..count.min(self.0.len() / 4)).map(move |index| {
            let kind = match (self.word(1 + index) >> 28) & 7 {
                0 => Kind::String,
                1 => Kind::Number,
                2 => Kind::False,
                3 => Kind::True,
                4 => Kind::Null,
                _ => Kind::Container,
            };
            let from = if kind.is_aligned() { start.next_multiple_of(4) } else { start };
            start = self.end(index, start);
            Value { kind, bytes: data.get(from..start).unwrap_or_default() }
        })
    }
}
