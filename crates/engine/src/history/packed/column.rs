//! One column of a row block, as three streams: a tag for each entry, numbers, and text.
//!
//! A value that equals the row's before it takes only its tag, so an update costs what it changed. A number or a time is
//! stored as its distance from the one before, and `"\\x00ff"` as the bytes that it spells.

use model::jsonb::{Kind, Value, write_scaled};

use super::timestamp;
use super::wire::{Corrupt, Unpacked, WireReader, WireWriter};

/// The row has no such column.
pub const ABSENT: u8 = 0;
/// The value is the one that the entry before left in this column.
const SAME: u8 = 1;
const NULL: u8 = 2;
const FALSE: u8 = 3;
const TRUE: u8 = 4;
const TEXT: u8 = 5;
const BINARY: u8 = 6;
/// The number is too long to be scaled, and is stored as `jsonb` has it.
const NUMERIC: u8 = 7;
const CONTAINER: u8 = 8;
/// The value is one of the pack's large values.
const LARGE: u8 = 9;
/// The tags from here up to `SCALED` are for a time, whose [form](timestamp::read) is added to the tag.
const TIMESTAMP: u8 = SCALED - timestamp::FORMS;
/// This tag and those above it are for a number, whose scale is added to the tag.
const SCALED: u8 = 32;

const HEX_START: &[u8] = b"\\x";

/// What one row has in one column.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ColumnValue<'a> {
    Absent,
    Plain(Value<'a>),
    Large(usize),
}

#[derive(Default)]
pub struct ColumnEncoder {
    pub tags: Vec<u8>,
    pub numbers: Vec<u8>,
    /// This takes the text of all columns of a block, one after the other.
    pub text: Vec<u8>,
    scratch: Vec<u8>,
}

impl ColumnEncoder {
    /// Adds a value, given the value before it and the number that it is probably near. Returns the value as a scaled
    /// number, if it was stored as one.
    #[inline]
    pub fn push(&mut self, value: &ColumnValue<'_>, before: &ColumnValue<'_>, near: i64) -> Option<i64> {
        match *value {
            ColumnValue::Absent => self.tags.push(ABSENT),
            _ if value == before => self.tags.push(SAME),
            ColumnValue::Large(number) => {
                self.tags.push(LARGE);
                self.numbers.put_size(number);
            }
            ColumnValue::Plain(value) => match self.scaled(value) {
                Some((tag, scaled)) => {
                    self.tags.push(tag);
                    self.numbers.put_delta(scaled, near);
                    return Some(scaled);
                }
                None => {
                    let start = self.text.len();
                    let tag = put_value(value, &mut self.text);
                    self.tags.push(tag);
                    if tag >= TEXT {
                        self.numbers.put_size(self.text.len() - start);
                    }
                }
            },
        }
        None
    }

    /// A number is scaled only if that gives its very bytes back.
    #[inline]
    fn scaled(&mut self, value: Value<'_>) -> Option<(u8, i64)> {
        if value.kind == Kind::String {
            return timestamp::read(value.bytes).map(|(form, number)| (TIMESTAMP + form, number));
        }
        let number = value.as_number()?;
        let tag = SCALED.checked_add(number.scale.try_into().ok()?)?;
        let scaled = number.to_scaled()?;
        self.scratch.clear();
        write_scaled(scaled, number.scale, &mut self.scratch)?;
        (self.scratch == value.bytes).then_some((tag, scaled))
    }
}

/// Appends a value's bytes, and returns its tag.
#[inline]
pub fn put_value(value: Value<'_>, out: &mut Vec<u8>) -> u8 {
    let tag = match value.kind {
        Kind::Null => NULL,
        Kind::False => FALSE,
        Kind::True => TRUE,
        Kind::Number => NUMERIC,
        Kind::Container => CONTAINER,
        Kind::String if put_binary(value.bytes, out).is_some() => return BINARY,
        Kind::String => TEXT,
    };
    out.extend_from_slice(value.bytes);
    tag
}

/// Appends the bytes that a text spells, if it is in the very form that [`get_value`] writes.
#[inline]
fn put_binary(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (pairs, []) = text.strip_prefix(HEX_START)?.as_chunks::<2>() else { return None };
    if !pairs.as_flattened().iter().fold(true, |all, digit| all & matches!(digit, b'0'..=b'9' | b'a'..=b'f')) {
        return None;
    }
    let nibble = |digit: u8| (digit & 15) + 9 * (digit >> 6);
    out.extend(pairs.iter().map(|&[high, low]| nibble(high) << 4 | nibble(low)));
    Some(())
}

/// Undoes [`put_value`]. The value may be written into `scratch`.
#[inline]
pub fn get_value<'a>(tag: u8, bytes: &'a [u8], scratch: &'a mut Vec<u8>) -> Unpacked<Value<'a>> {
    let kind = match tag {
        NULL => Kind::Null,
        FALSE => Kind::False,
        TRUE => Kind::True,
        NUMERIC => Kind::Number,
        CONTAINER => Kind::Container,
        TEXT => Kind::String,
        BINARY => {
            let digit = |nibble: u8| if nibble < 10 { b'0' + nibble } else { b'a' - 10 + nibble };
            scratch.clear();
            scratch.extend_from_slice(HEX_START);
            scratch.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
            return Ok(Value { kind: Kind::String, bytes: scratch });
        }
        _ => return Err(Corrupt),
    };
    Ok(Value { kind, bytes })
}

/// One entry's value in an unpacked column.
#[derive(Clone, Copy, Default)]
pub struct ColumnCell {
    tag: u8,
    length: u32,
    /// This is the scaled number, the number of the large value, or the offset in the block's text.
    number: i64,
}

/// Where a cell's value is to be had.
pub enum CellContent<'a> {
    Ready(Value<'a>),
    Text { tag: u8, offset: usize, length: usize },
    Large(u32),
}

impl ColumnCell {
    /// The value as a scaled number, or 0.
    pub fn scaled(self) -> i64 {
        if self.tag >= TIMESTAMP { self.number } else { 0 }
    }

    /// The value, if it is stored as a number without decimals.
    #[inline]
    pub fn integer(self) -> Option<i64> {
        (self.tag == SCALED).then_some(self.number)
    }

    #[inline]
    pub fn content<'a>(self, scratch: &'a mut Vec<u8>) -> Unpacked<CellContent<'a>> {
        Ok(match self.tag {
            SCALED.. => {
                scratch.clear();
                let kind = write_scaled(self.number, (self.tag - SCALED).into(), scratch).ok_or(Corrupt)?;
                CellContent::Ready(Value { kind, bytes: scratch })
            }
            TIMESTAMP.. => {
                timestamp::write(self.tag - TIMESTAMP, self.number, scratch);
                CellContent::Ready(Value { kind: Kind::String, bytes: scratch })
            }
            LARGE => CellContent::Large(self.number as u32),
            TEXT.. => CellContent::Text { tag: self.tag, offset: self.number as usize, length: self.length as usize },
            _ => CellContent::Ready(get_value(self.tag, &[], scratch)?),
        })
    }
}

/// Unpacks a column of rows. With `rows`, it unpacks the old values beside that column, each of which is like the row
/// before it or near its own row.
pub fn unpack_column(
    tags: &[u8],
    mut numbers: WireReader<'_>,
    text_offset: usize,
    rows: Option<&[ColumnCell]>,
) -> Unpacked<Vec<ColumnCell>> {
    let mut cells: Vec<ColumnCell> = Vec::with_capacity(tags.len());
    let mut offset = text_offset as i64;
    let mut last_number = 0;
    for (entry, &tag) in tags.iter().enumerate() {
        let cell = match tag {
            SAME => *rows.unwrap_or(&cells).get(entry.wrapping_sub(1)).ok_or(Corrupt)?,
            TIMESTAMP.. => {
                let near = rows.and_then(|rows| rows.get(entry)).map_or(last_number, |cell| cell.scaled());
                last_number = numbers.delta(near)?;
                ColumnCell { tag, length: 0, number: last_number }
            }
            LARGE => ColumnCell { tag, length: 0, number: numbers.small()?.into() },
            TEXT.. => {
                let cell = ColumnCell { tag, length: numbers.small()?, number: offset };
                offset += i64::from(cell.length);
                cell
            }
            _ => ColumnCell { tag, ..ColumnCell::default() },
        };
        cells.push(cell);
    }
    Ok(cells)
}
