//! Converts MySQL's binary JSON to `jsonb`, with each scalar as MySQL prints it. Strings may still hold NULs here.
//!
//! A container is its count, its size, an entry for each key and each value, and then what those point to. An edit in
//! place leaves gaps, so only the offsets say where things are.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use model::jsonb::{Builder, Kind, Value, key_order, write_integer};
use model::server::Server;
use model::value::{JsonScalarType, JsonTypes, Unreadable, finish_document, for_each_scalar, write_json_double};

use super::column::code;
use super::decimal;
use super::temporal::{self, TemporalParts, TemporalShape};
use crate::bytes::{ByteReader, little_endian, little_endian_signed};

/// A document may nest this deep, which is above MySQL's own limit of 100.
pub const MAX_DEPTH: usize = 128;
/// From this version on, MySQL prints a whole double as `1.0` and not as `1`.
const MARKS_DOUBLES_SINCE: u32 = 80_004;
const DAMAGED: Unreadable = Unreadable::Damaged("a JSON document");

// These are the tags that give the type of a value.
pub(super) const SMALL_OBJECT: u8 = 0;
pub(super) const LARGE_OBJECT: u8 = 1;
pub(super) const SMALL_ARRAY: u8 = 2;
pub(super) const LARGE_ARRAY: u8 = 3;
pub(super) const LITERAL: u8 = 4;
pub(super) const INT16: u8 = 5;
pub(super) const UINT16: u8 = 6;
pub(super) const INT32: u8 = 7;
pub(super) const UINT32: u8 = 8;
pub(super) const INT64: u8 = 9;
pub(super) const UINT64: u8 = 10;
pub(super) const DOUBLE: u8 = 11;
pub(super) const STRING: u8 = 12;
pub(super) const OPAQUE: u8 = 15;

/// Appends a whole `JSON` value. `assemble` puts its document together, from one or more that it has the reader read.
///
/// If a scalar may have an unusual type, `assemble` is run again, and then makes a document of the same shape that has
/// each scalar's type in the scalar's place. So a partial update moves the types just as it moves the values.
pub fn write_value(
    server: Server,
    assemble: impl Fn(&mut JsonReader, &mut Vec<u8>) -> Result<Kind, Unreadable>,
    out: &mut Vec<u8>,
) -> Result<Kind, Unreadable> {
    let marks_doubles = server.version >= MARKS_DOUBLES_SINCE;
    let mut reader = JsonReader { unread: 0, marks_doubles, reads_types: false, met_unusual_type: false };
    let start = out.len();
    let kind = assemble(&mut reader, out)?;
    let mut types = JsonTypes::default();
    if reader.met_unusual_type {
        reader.reads_types = true;
        let mut bytes = Vec::new();
        let letters = Value { kind: assemble(&mut reader, &mut bytes)?, bytes: &bytes };
        let mut actual = Vec::new();
        for_each_scalar(letters, &mut |letter| {
            actual.push(letter.bytes.first().copied().and_then(JsonScalarType::from_letter));
        });
        types = JsonTypes::new(Value { kind, bytes: &out[start..] }, &actual);
    }
    finish_document(kind, start, &types, out)
}

pub struct JsonReader {
    /// This many more bytes may be read. No byte of a sound document is read twice, and this budget stops offsets that
    /// overlap from multiplying the work.
    unread: usize,
    marks_doubles: bool,
    /// Each scalar is written as the letter of its type, or as null if it needs none.
    reads_types: bool,
    /// Some scalar may not have the type that its text would give it.
    met_unusual_type: bool,
}

impl JsonReader {
    /// Appends a document.
    pub fn write(&mut self, document: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        // A `NOT NULL` column that was given no value is empty, and reads as null.
        let Some((tag, bytes)) = document.split_first() else { return Ok(Kind::Null) };
        self.unread = bytes.len();
        self.value(*tag, bytes, MAX_DEPTH, out)
    }

    /// Charges bytes to the budget. `None` stands for bytes that lie outside the document.
    fn spend<'a>(&mut self, bytes: Option<&'a [u8]>) -> Result<&'a [u8], Unreadable> {
        let bytes = bytes.ok_or(DAMAGED)?;
        self.unread = self.unread.checked_sub(bytes.len()).ok_or(DAMAGED)?;
        Ok(bytes)
    }

    /// Appends the value at the start of `bytes`, in which containers may nest `depth` deep.
    fn value(&mut self, tag: u8, bytes: &[u8], depth: usize, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        match tag {
            SMALL_OBJECT | LARGE_OBJECT | SMALL_ARRAY | LARGE_ARRAY => {
                let depth = depth.checked_sub(1).ok_or(DAMAGED)?;
                self.container(tag, bytes, depth, out)
            }
            _ if self.reads_types => {
                let Some(kind) = scalar_type(tag, bytes) else { return Ok(Kind::Null) };
                out.push(kind as u8);
                Ok(Kind::String)
            }
            STRING => {
                let text = utf8(self.spend(length_prefixed(bytes))?)?;
                out.extend_from_slice(text.as_bytes());
                Ok(Kind::String)
            }
            OPAQUE => {
                self.met_unusual_type = true;
                let (column_type, rest) = bytes.split_first().ok_or(DAMAGED)?;
                let value = self.spend(length_prefixed(rest))?;
                write_opaque(*column_type, value, out).ok_or(DAMAGED)
            }
            _ => self.scalar(tag, bytes, out),
        }
    }

    fn scalar(&mut self, tag: u8, bytes: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        let bytes = scalar_size(tag).and_then(|size| bytes.get(..size)).ok_or(DAMAGED)?;
        match tag {
            LITERAL => match bytes {
                [0] => Ok(Kind::Null),
                [1] => Ok(Kind::True),
                [2] => Ok(Kind::False),
                _ => Err(DAMAGED),
            },
            DOUBLE => {
                let number = f64::from_bits(little_endian(bytes));
                self.met_unusual_type |= number.fract() == 0.0;
                write_json_double(number, self.marks_doubles, out)
            }
            INT16 | INT32 | INT64 => {
                let number = little_endian_signed(bytes);
                self.met_unusual_type |= JsonScalarType::of_integer(number.into()) != JsonScalarType::Signed;
                Ok(write_integer(number < 0, number.unsigned_abs(), out))
            }
            _ => {
                let number = little_endian(bytes);
                self.met_unusual_type |= JsonScalarType::of_integer(number.into()) != JsonScalarType::Unsigned;
                Ok(write_integer(false, number, out))
            }
        }
    }

    fn container(&mut self, tag: u8, bytes: &[u8], depth: usize, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        // Counts, sizes and offsets all take this many bytes.
        let width = if matches!(tag, LARGE_OBJECT | LARGE_ARRAY) { 4 } else { 2 };
        let is_object = matches!(tag, SMALL_OBJECT | LARGE_OBJECT);
        // A key's entry is its offset and its length. A value's entry is its tag, and its offset or the value itself.
        let key_entry_size = width + 2;
        let value_entry_size = 1 + width;

        let mut reader = ByteReader::new(bytes);
        let (count, size) = self.spend(reader.take(2 * width).ok())?.split_at(width);
        let count = little_endian(count) as usize;
        let container = bytes.get(..little_endian(size) as usize).ok_or(DAMAGED)?;
        let from_offset = |offset: &[u8]| container.get(little_endian(offset) as usize..).ok_or(DAMAGED);
        let key_count = if is_object { count } else { 0 };
        let key_entries = self.spend(reader.take(key_count.saturating_mul(key_entry_size)).ok())?;
        let value_entries = self.spend(reader.take(count.saturating_mul(value_entry_size)).ok())?;

        let mut builder = if is_object { Builder::object(count, out) } else { Builder::array(count, out) };
        let mut previous_key = None;
        for entry in key_entries.chunks_exact(key_entry_size) {
            let (offset, length) = entry.split_at(width);
            let key = from_offset(offset)?.get(..little_endian(length) as usize);
            let key = utf8(self.spend(key)?)?;
            // MySQL keeps keys in the same order as Postgres.
            if previous_key.is_some_and(|previous| key_order(previous, key).is_ge()) {
                return Err(DAMAGED);
            }
            previous_key = Some(key);
            builder.push(Value::string(key), out);
        }
        for entry in value_entries.chunks_exact(value_entry_size) {
            let (&tag, field) = entry.split_first().ok_or(DAMAGED)?;
            let is_inlined = scalar_size(tag).is_some_and(|size| size <= width);
            let value = if is_inlined { field } else { from_offset(field)? };
            builder.push_with(out, |out| self.value(tag, value, depth, out))?;
        }
        builder.finish(out)?;
        Ok(Kind::Container)
    }
}

fn scalar_type(tag: u8, bytes: &[u8]) -> Option<JsonScalarType> {
    Some(match tag {
        INT16 | INT32 | INT64 => JsonScalarType::Signed,
        UINT16 | UINT32 | UINT64 => JsonScalarType::Unsigned,
        DOUBLE => JsonScalarType::Double,
        OPAQUE => match *bytes.first()? {
            code::NEWDECIMAL => JsonScalarType::Decimal,
            code::DATE => JsonScalarType::Date,
            code::TIME => JsonScalarType::Time,
            code::DATETIME | code::TIMESTAMP => JsonScalarType::DateTime,
            _ => JsonScalarType::Opaque,
        },
        _ => return None,
    })
}

pub(super) fn scalar_size(tag: u8) -> Option<usize> {
    match tag {
        LITERAL => Some(1),
        INT16 | UINT16 => Some(2),
        INT32 | UINT32 => Some(4),
        INT64 | UINT64 | DOUBLE => Some(8),
        _ => None,
    }
}

fn utf8(bytes: &[u8]) -> Result<&str, Unreadable> {
    str::from_utf8(bytes).map_err(|_| DAMAGED)
}

/// Returns the bytes that follow their length. The length has seven bits in each of its bytes, lowest first.
fn length_prefixed(bytes: &[u8]) -> Option<&[u8]> {
    let width = 1 + bytes.iter().take(5).position(|byte| byte & 0x80 == 0)?;
    let (length, rest) = bytes.split_at(width);
    let length = length.iter().rfold(0, |length, byte| length << 7 | usize::from(byte & 0x7F));
    rest.get(..length)
}

/// Appends a value of an SQL type that JSON lacks.
fn write_opaque(column_type: u8, bytes: &[u8], out: &mut Vec<u8>) -> Option<Kind> {
    let parts = |shape| Some(TemporalParts::of_packed(shape, i64::from_le_bytes(bytes.try_into().ok()?)));
    match column_type {
        code::NEWDECIMAL => {
            let ([precision, scale], digits) = bytes.split_first_chunk()?;
            decimal::write(*precision, *scale, digits, out)
        }
        code::DATE => parts(TemporalShape::DateTime)?.write_date(out),
        code::TIME => parts(TemporalShape::Time)?.write_time(temporal::MAX_DIGITS, out),
        code::DATETIME | code::TIMESTAMP => {
            let parts = parts(TemporalShape::DateTime)?;
            parts.write_date(out)?;
            out.push(b' ');
            parts.write_time(temporal::MAX_DIGITS, out)
        }
        _ => {
            // MySQL breaks base64 into lines of 76 characters.
            let lines: Vec<_> = bytes.chunks(57).map(|line| STANDARD.encode(line)).collect();
            out.extend_from_slice(format!("base64:type{column_type}:{}", lines.join("\n")).as_bytes());
            Some(Kind::String)
        }
    }
}
