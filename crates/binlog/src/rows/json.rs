//! MySQL's binary JSON as `jsonb`, with each scalar as MySQL prints it. Strings may hold NULs here.
//!
//! A container is its count, its size, an entry for each key and each value, and then what those point to. An edit in
//! place leaves gaps, so only the offsets say where things are.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use model::jsonb::{Builder, Kind, Value, key_order, write_integer};
use model::server::Server;
use model::value::write_json_double;

use super::cursor::{Cursor, little_endian, signed};
use super::temporal::{self, Parts, Shape};
use super::{Unreadable, decimal};

/// Above MySQL's own limit of 100.
pub const MAX_DEPTH: usize = 128;
const DAMAGED: Unreadable = Unreadable::Damaged("a JSON document");

const SMALL_OBJECT: u8 = 0;
const LARGE_OBJECT: u8 = 1;
const LARGE_ARRAY: u8 = 3;
const LITERAL: u8 = 4;
const INT16: u8 = 5;
const UINT16: u8 = 6;
const INT32: u8 = 7;
const UINT32: u8 = 8;
const INT64: u8 = 9;
const UINT64: u8 = 10;
const DOUBLE: u8 = 11;
const STRING: u8 = 12;
const OPAQUE: u8 = 15;

pub fn write(document: &[u8], server: Server, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
    // A `NOT NULL` column that was given no value is empty, and reads as null.
    let Some((tag, bytes)) = document.split_first() else { return Ok(Kind::Null) };
    Decoder { unread: bytes.len(), marks_doubles: server.version >= 80004 }.value(*tag, bytes, MAX_DEPTH, out)
}

struct Decoder {
    /// A sound document has no byte read twice. This stops offsets that overlap from multiplying the work.
    unread: usize,
    marks_doubles: bool,
}

impl Decoder {
    fn spend<'a>(&mut self, bytes: Option<&'a [u8]>) -> Result<&'a [u8], Unreadable> {
        let bytes = bytes.ok_or(DAMAGED)?;
        self.unread = self.unread.checked_sub(bytes.len()).ok_or(DAMAGED)?;
        Ok(bytes)
    }

    fn value(&mut self, tag: u8, bytes: &[u8], depth: usize, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        match tag {
            ..=LARGE_ARRAY => self.container(tag, bytes, depth.checked_sub(1).ok_or(DAMAGED)?, out),
            STRING => {
                out.extend_from_slice(utf8(self.spend(counted(bytes))?)?.as_bytes());
                Ok(Kind::String)
            }
            OPAQUE => {
                let (column_type, rest) = bytes.split_first().ok_or(DAMAGED)?;
                write_opaque(*column_type, self.spend(counted(rest))?, out).ok_or(DAMAGED)
            }
            _ => self.scalar(tag, bytes, out),
        }
    }

    fn scalar(&self, tag: u8, bytes: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        let bytes = scalar_size(tag).and_then(|size| bytes.get(..size)).ok_or(DAMAGED)?;
        match tag {
            LITERAL => [Kind::Null, Kind::True, Kind::False].get(little_endian(bytes) as usize).copied().ok_or(DAMAGED),
            DOUBLE => write_json_double(f64::from_bits(little_endian(bytes)), self.marks_doubles, out),
            INT16 | INT32 | INT64 => Ok(write_integer(signed(bytes) < 0, signed(bytes).unsigned_abs(), out)),
            _ => Ok(write_integer(false, little_endian(bytes), out)),
        }
    }

    fn container(&mut self, tag: u8, bytes: &[u8], depth: usize, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        let width = if matches!(tag, LARGE_OBJECT | LARGE_ARRAY) { 4 } else { 2 };
        let is_object = matches!(tag, SMALL_OBJECT | LARGE_OBJECT);
        let mut cursor = Cursor(bytes);
        let (count, size) = self.spend(cursor.take(2 * width))?.split_at(width);
        let count = little_endian(count) as usize;
        let bytes = bytes.get(..little_endian(size) as usize).ok_or(DAMAGED)?;
        let at = |offset: &[u8]| bytes.get(little_endian(offset) as usize..).ok_or(DAMAGED);
        let keys = self.spend(cursor.take(if is_object { count.saturating_mul(width + 2) } else { 0 }))?;
        let values = self.spend(cursor.take(count.saturating_mul(1 + width)))?;

        let mut builder = if is_object { Builder::object(count, out) } else { Builder::array(count, out) };
        let mut previous = None;
        for entry in keys.chunks_exact(width + 2) {
            let (offset, length) = entry.split_at(width);
            let key = utf8(self.spend(at(offset)?.get(..little_endian(length) as usize))?)?;
            // MySQL keeps keys in the same order as Postgres.
            if previous.replace(key).is_some_and(|previous| key_order(previous, key).is_ge()) {
                return Err(DAMAGED);
            }
            builder.push(Value::string(key), out);
        }
        for entry in values.chunks_exact(1 + width) {
            let (tag, field) = (entry[0], &entry[1..]);
            let inlined = scalar_size(tag).is_some_and(|size| size <= width);
            builder.push_with(out, |out| self.value(tag, if inlined { field } else { at(field)? }, depth, out))?;
        }
        builder.finish(out)?;
        Ok(Kind::Container)
    }
}

fn scalar_size(tag: u8) -> Option<usize> {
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

/// Bytes after their length, which has seven bits in each byte, lowest first.
fn counted(bytes: &[u8]) -> Option<&[u8]> {
    let width = 1 + bytes.iter().take(5).position(|byte| byte & 0x80 == 0)?;
    let (length, rest) = bytes.split_at(width);
    rest.get(..length.iter().rfold(0, |length, byte| length << 7 | usize::from(byte & 0x7F)))
}

/// A value of an SQL type that JSON lacks.
fn write_opaque(column_type: u8, bytes: &[u8], out: &mut Vec<u8>) -> Option<Kind> {
    use super::table_map::code::{DATE, DATETIME, NEWDECIMAL, TIME, TIMESTAMP};

    let parts = |shape| Some(Parts::of_packed(shape, i64::from_le_bytes(bytes.try_into().ok()?)));
    match column_type {
        NEWDECIMAL => {
            let ([precision, scale], digits) = bytes.split_first_chunk()?;
            decimal::write(*precision, *scale, digits, out)
        }
        DATE => parts(Shape::DateTime)?.write_date(out),
        TIME => parts(Shape::Time)?.write_time(temporal::MAX_DIGITS, out),
        DATETIME | TIMESTAMP => {
            let parts = parts(Shape::DateTime)?;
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
