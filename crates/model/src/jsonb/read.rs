//! Reads values and containers, and writes them as JSON text. Bytes that are no container read as an empty one.
//!
//! A value may be a container, and a container holds values, so the two share this file.

use super::format::{
    COUNT_MASK, HAS_OFFSET, IS_ARRAY, IS_OBJECT, IS_SCALAR, Kind, MAX_BYTES, STRIDE, TooLarge, key_order,
};
use super::number::Number;

/// This is the key of the object that holds a value with its annotation.
pub const ANNOTATED_TAG: &str = "$json";

/// A value's bytes are the UTF-8 of a string, a whole `numeric` datum, or a container.
///
/// Functions named `write_…` append such bytes to a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value<'a> {
    pub kind: Kind,
    pub bytes: &'a [u8],
}

impl<'a> Value<'a> {
    pub const NULL: Value<'static> = Value { kind: Kind::Null, bytes: &[] };

    pub fn string(text: &'a str) -> Self {
        Self { kind: Kind::String, bytes: text.as_bytes() }
    }

    pub fn is_null(self) -> bool {
        self.kind == Kind::Null
    }

    pub fn as_str(self) -> Option<&'a str> {
        if self.kind == Kind::String { str::from_utf8(self.bytes).ok() } else { None }
    }

    pub fn as_number(self) -> Option<Number<'a>> {
        if self.kind == Kind::Number { Number::read(self.bytes) } else { None }
    }

    pub fn as_container(self) -> Option<Container<'a>> {
        (self.kind == Kind::Container).then_some(Container(self.bytes))
    }

    /// Returns the string inside `{"<tag>": "…"}`, if the value is such an escape.
    pub fn escaped(self, tag: &str) -> Option<&'a str> {
        self.as_container().filter(|object| object.len() == 1)?.get(tag)?.as_str()
    }

    /// Returns a column's value as users see it, and its annotation if it has one. `value/annotation.rs` explains those.
    #[inline]
    pub fn split_annotation(self) -> (Self, Option<&'a str>) {
        let escape = self.as_container().filter(|object| object.len() == 1);
        match escape.and_then(|object| object.get(ANNOTATED_TAG)?.as_container()) {
            Some(pair) => (pair.value(0), pair.value(1).as_str()),
            None => (self, None),
        }
    }

    /// Returns a column's value without its annotation.
    #[inline]
    pub fn shown(self) -> Self {
        self.split_annotation().0
    }

    /// Whether this is the mark that `redact` puts in a value's place.
    pub fn is_redacted(self) -> bool {
        self.as_container().is_some_and(|object| {
            object.len() == 1 && object.get("$redacted").is_some_and(|mark| mark.kind == Kind::True)
        })
    }

    pub fn to_json(self) -> String {
        let mut text = String::new();
        write_text(self, &mut text);
        text
    }

    /// Appends the value as a whole document, in which a scalar is a flagged array of one.
    pub fn write_document(self, out: &mut Vec<u8>) -> Result<(), TooLarge> {
        if self.kind != Kind::Container {
            let header = IS_ARRAY | IS_SCALAR | 1;
            let entry = self.kind.entry(self.bytes.len() as u32 | HAS_OFFSET);
            if size_of_val(&header) + size_of_val(&entry) + self.bytes.len() > MAX_BYTES {
                return Err(TooLarge);
            }
            out.extend_from_slice(&header.to_ne_bytes());
            out.extend_from_slice(&entry.to_ne_bytes());
        }
        out.extend_from_slice(self.bytes);
        Ok(())
    }
}

/// A container is the bytes of an array or an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Container<'a>(pub &'a [u8]);

impl<'a> Container<'a> {
    /// Returns the number of elements, or of pairs.
    pub fn len(self) -> usize {
        (self.word(0) & COUNT_MASK) as usize
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn is_object(self) -> bool {
        self.word(0) & IS_OBJECT != 0
    }

    /// Returns the value of a whole document, which may be a scalar.
    pub fn document(self) -> Value<'a> {
        if self.word(0) & IS_SCALAR != 0 { self.value(0) } else { Value { kind: Kind::Container, bytes: self.0 } }
    }

    /// Returns an array's element, or the value of an object's pair, counting in key order.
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
        let (found, value) = self.pairs().find(|(found, _)| key_order(found, key).is_ge())?;
        (found == key).then_some(value)
    }

    /// Returns the index of the first entry that is no key.
    fn first_value(self) -> usize {
        if self.is_object() { self.len() } else { 0 }
    }

    /// Word 0 is the header, and the entries follow it.
    fn word(self, index: usize) -> u32 {
        self.0.get(4 * index..).and_then(<[u8]>::first_chunk).map_or(0, |word| u32::from_ne_bytes(*word))
    }

    /// Returns where the entry ends, given where it starts.
    fn end(self, index: usize, start: usize) -> usize {
        let entry = self.word(1 + index);
        let extent = (entry & COUNT_MASK) as usize;
        if entry & HAS_OFFSET == 0 { start + extent } else { extent }
    }

    /// Returns where the entry starts, by adding lengths to the last offset before it.
    #[inline]
    fn start(self, index: usize) -> usize {
        let last_with_offset = index.saturating_sub(1) / STRIDE * STRIDE;
        let mut start = 0;
        for earlier in last_with_offset..index {
            start = self.end(earlier, start);
        }
        start
    }

    fn entries(self, first: usize) -> impl ExactSizeIterator<Item = Value<'a>> + Clone {
        let count = self.first_value() + self.len();
        let data = self.0.get(4 + 4 * count..).unwrap_or_default();
        // A damaged header may count more entries than there is room for.
        let readable = count.min(self.0.len() / 4);
        let mut start = self.start(first);
        (first..readable).map(move |index| {
            let kind = Kind::of_entry(self.word(1 + index));
            let from = if kind.is_aligned() { start.next_multiple_of(4) } else { start };
            start = self.end(index, start);
            Value { kind, bytes: data.get(from..start).unwrap_or_default() }
        })
    }
}

/// Appends the value's JSON text, spaced as Postgres and MySQL both space it.
pub fn write_text(value: Value<'_>, out: &mut String) {
    let separator = |index: usize| if index == 0 { "" } else { ", " };
    match (value.kind, value.as_container()) {
        (_, Some(object)) if object.is_object() => {
            out.push('{');
            for (index, (key, value)) in object.pairs().enumerate() {
                out.push_str(separator(index));
                write_text(Value::string(key), out);
                out.push_str(": ");
                write_text(value, out);
            }
            out.push('}');
        }
        (_, Some(array)) => {
            out.push('[');
            for (index, value) in array.values().enumerate() {
                out.push_str(separator(index));
                write_text(value, out);
            }
            out.push(']');
        }
        (Kind::String, _) => out.push_str(&serde_json::Value::from(value.as_str()).to_string()),
        (Kind::Number, _) => out.extend(value.as_number().map(|number| number.to_string())),
        (Kind::True, _) => out.push_str("true"),
        (Kind::False, _) => out.push_str("false"),
        (Kind::Null | Kind::Container, _) => out.push_str("null"),
    }
}
