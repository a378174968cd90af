//! Postgres's binary `jsonb`, built and read without Postgres, so that any thread can do it.
//!
//! What is built here is byte for byte what Postgres builds from the same JSON text. Values of one column can
//! therefore be compared as bytes, also after a dump and restore. A container is held without the four-byte length
//! that starts a datum.

mod build;
mod number;
mod parse;
mod read;
#[cfg(test)]
mod tests;
mod text;

pub use build::{Builder, Cells, TooLarge, key_order, write_array, write_object};
pub use number::{Number, write_decimal, write_integer, write_number};
pub use parse::{write_json, write_loose_json};
pub use read::Container;
pub use text::write_text;

/// The type bits of an entry.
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

/// One value: the UTF-8 of a string, a whole `numeric` datum, or a container.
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
        (self.kind == Kind::String).then(|| str::from_utf8(self.bytes).ok()).flatten()
    }

    pub fn as_number(self) -> Option<Number<'a>> {
        (self.kind == Kind::Number).then(|| Number::read(self.bytes)).flatten()
    }

    pub fn as_container(self) -> Option<Container<'a>> {
        (self.kind == Kind::Container).then_some(Container(self.bytes))
    }

    /// The string inside `{"<tag>": "…"}`, if the value is such an escape.
    pub fn escaped(self, tag: &str) -> Option<&'a str> {
        self.as_container().filter(|object| object.len() == 1)?.get(tag)?.as_str()
    }

    /// What `redact` puts in a value's place.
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
}

/// The most that a string or a container can take.
pub const MAX_BYTES: usize = COUNT_MASK as usize;

const COUNT_MASK: u32 = 0x0FFF_FFFF;
const IS_SCALAR: u32 = 0x1000_0000;
const IS_OBJECT: u32 = 0x2000_0000;
const IS_ARRAY: u32 = 0x4000_0000;
/// Set on every `STRIDE`th entry, which holds its end offset in place of its length.
const HAS_OFFSET: u32 = 0x8000_0000;
const STRIDE: usize = 32;

impl Kind {
    /// Numbers and containers start on a four-byte boundary, and their entry's length includes the padding.
    fn is_aligned(self) -> bool {
        matches!(self, Self::Number | Self::Container)
    }
}
