//! The types of the scalars in a `JSON` document, which its text does not show.
//!
//! A scalar has its *usual* type if MySQL's JSON parser would give it that one. A document in which all do needs no
//! annotation. Any other has a letter for each scalar in order, up to the last unusual one, and a `.` for a usual one.

use super::annotation::annotate;
use super::unreadable::Unreadable;
use crate::jsonb::{Kind, Value};

const USUAL: u8 = b'.';

/// A type is stored as its letter. Strings, booleans and null need none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum JsonScalarType {
    Signed = b'i',
    Unsigned = b'u',
    Double = b'f',
    Decimal = b'n',
    Date = b'd',
    Time = b't',
    DateTime = b's',
    /// The scalar is bytes, and reads as `base64:type15:…` with the number of the SQL type that it came from.
    Opaque = b'o',
}

impl JsonScalarType {
    pub fn from_letter(letter: u8) -> Option<Self> {
        use JsonScalarType::*;
        [Signed, Unsigned, Double, Decimal, Date, Time, DateTime, Opaque].into_iter().find(|kind| *kind as u8 == letter)
    }

    /// Reads what `JSON_TYPE` returns.
    pub fn from_name(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"INTEGER" => Self::Signed,
            b"UNSIGNED INTEGER" => Self::Unsigned,
            b"DOUBLE" => Self::Double,
            b"DECIMAL" => Self::Decimal,
            b"DATE" => Self::Date,
            b"TIME" => Self::Time,
            b"DATETIME" | b"TIMESTAMP" => Self::DateTime,
            b"BLOB" | b"BIT" | b"OPAQUE" => Self::Opaque,
            _ => return None,
        })
    }

    /// Returns the type that the parser gives to an integer of 64 bits.
    pub fn of_integer(number: i128) -> Self {
        if number > u32::MAX.into() { Self::Unsigned } else { Self::Signed }
    }

    /// Returns the usual type of a scalar, if it is a number.
    pub fn usual(scalar: Value<'_>) -> Option<Self> {
        let text = scalar.as_number()?.to_string();
        let integer = text.parse::<i64>().map(i128::from).or_else(|_| text.parse::<u64>().map(i128::from));
        Some(integer.map_or(Self::Double, Self::of_integer))
    }
}

/// Whether a scalar that reads like this may have more than one type.
pub fn is_ambiguous_scalar(scalar: Value<'_>) -> bool {
    let is_temporal = |text: &[u8]| {
        let is_date = matches!(text, [_, _, _, _, b'-', _, _, b'-', _, _]);
        let ends_as_time = matches!(text, [.., b':', _, _, b'.', _, _, _, _, _, _]);
        is_date || ends_as_time
    };
    match scalar.kind {
        Kind::Number => true,
        Kind::String => is_temporal(scalar.bytes) || scalar.bytes.starts_with(b"base64:type"),
        _ => false,
    }
}

/// Visits a document's scalars in order.
pub fn for_each_scalar<'a>(document: Value<'a>, visit: &mut impl FnMut(Value<'a>)) {
    match document.as_container() {
        Some(container) => {
            for member in container.values() {
                for_each_scalar(member, visit);
            }
        }
        None => visit(document),
    }
}

/// The letters of one document's scalars.
#[derive(Default)]
pub struct JsonTypes {
    letters: String,
}

impl JsonTypes {
    /// `actual` has an entry for each scalar of the document, which is `None` where there is nothing to know.
    pub fn new(document: Value<'_>, actual: &[Option<JsonScalarType>]) -> Self {
        let mut letters = String::new();
        for_each_scalar(document, &mut |scalar| {
            let actual = actual.get(letters.len()).copied().flatten();
            let unusual = actual.filter(|actual| Some(*actual) != JsonScalarType::usual(scalar));
            letters.push(char::from(unusual.map_or(USUAL, |kind| kind as u8)));
        });
        letters.truncate(letters.trim_end_matches(char::from(USUAL)).len());
        Self { letters }
    }

    /// Annotates the document that was appended from `start` on, if it needs that.
    pub(super) fn annotate(&self, kind: Kind, start: usize, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        if self.letters.is_empty() { Ok(kind) } else { annotate(kind, start, &self.letters, out) }
    }
}
