//! Rows laid out in one buffer just as Postgres's heap holds them, so that each value is copied only once more: onto
//! its page.
//!
//! ```text
//! │ header │ bitmap, if a value is NULL │ padding │ value │ value │ … │ padding │ the next row's header │ …
//! ```

use std::mem::offset_of;

use pgrx::pg_sys::{self, Datum, HeapTupleData, HeapTupleHeaderData};

use super::datum::{Cell, append_varlena};

const BITMAP_OFFSET: usize = offset_of!(HeapTupleHeaderData, t_bits);
const ALIGN: usize = pg_sys::MAXIMUM_ALIGNOF as usize;
/// A value with a one-byte length holds at most this many bytes.
const LONGEST_SHORT_VALUE: usize = 126;

/// Where one value of a row is to be found.
#[derive(Clone, Copy)]
enum TupleField {
    Null,
    ByValue(Datum),
    /// These are the offsets in the buffer of a variable-length value's header, of its content, and of its end.
    InBuffer {
        header: u32,
        content: u32,
        end: u32,
    },
}

/// One row, which lies in the buffer from `start` to `end`.
struct BufferedTuple<const COLUMNS: usize> {
    start: usize,
    end: usize,
    fields: [TupleField; COLUMNS],
}

#[derive(Default)]
pub struct Tuples<const COLUMNS: usize> {
    rows: Vec<BufferedTuple<COLUMNS>>,
    buffer: Vec<u8>,
}

impl<const COLUMNS: usize> Tuples<COLUMNS> {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Returns how many bytes the rows take.
    pub fn size(&self) -> usize {
        self.buffer.len()
    }

    /// Drops the rows, and gives back the buffer's memory beyond `kept_bytes`.
    pub(super) fn clear(&mut self, kept_bytes: usize) {
        self.rows.clear();
        self.buffer.clear();
        self.buffer.shrink_to(kept_bytes);
    }

    /// Adds a row. The cells must have the types of the table's columns, none of which may be stored `PLAIN` or have a
    /// default that was added later.
    #[inline]
    pub fn push(&mut self, cells: &[Cell<'_>; COLUMNS]) {
        let is_null = |cell: &Cell<'_>| matches!(cell, Cell::Null);
        // Columns beyond a row's own count read as NULL, which often saves the bitmap.
        let count = cells.iter().rposition(|cell| !is_null(cell)).map_or(0, |last| last + 1);
        let cells = &cells[..count];
        let has_bitmap = cells.iter().any(is_null);
        let start = self.append_header(count, has_bitmap);
        let mut fields = [TupleField::Null; COLUMNS];
        for (column, cell) in cells.iter().enumerate() {
            if is_null(cell) {
                continue;
            }
            if has_bitmap {
                self.buffer[start + BITMAP_OFFSET + column / 8] |= 1 << (column % 8);
            }
            fields[column] = self.append_value(cell);
        }
        self.rows.push(BufferedTuple { start, end: self.buffer.len(), fields });
    }

    /// Starts a row, with a bitmap in which every column is NULL if it is to have one. Returns the row's offset.
    #[inline]
    fn append_header(&mut self, columns: usize, has_bitmap: bool) -> usize {
        let mut flags = pg_sys::HEAP_HASVARWIDTH;
        let mut bitmap_bytes = 0;
        if has_bitmap {
            flags |= pg_sys::HEAP_HASNULL;
            bitmap_bytes = columns.div_ceil(8);
        }
        let start = self.buffer.len().next_multiple_of(ALIGN);
        let header_bytes = (BITMAP_OFFSET + bitmap_bytes).next_multiple_of(ALIGN);
        self.buffer.resize(start + header_bytes, 0);
        let mut set = |offset: usize, bytes: &[u8]| self.buffer[start + offset..][..bytes.len()].copy_from_slice(bytes);
        set(offset_of!(HeapTupleHeaderData, t_infomask2), &(columns as u16).to_ne_bytes());
        set(offset_of!(HeapTupleHeaderData, t_infomask), &(flags as u16).to_ne_bytes());
        set(offset_of!(HeapTupleHeaderData, t_hoff), &[header_bytes as u8]);
        start
    }

    #[inline]
    fn append_value(&mut self, cell: &Cell<'_>) -> TupleField {
        let buffer = &mut self.buffer;
        if let Some(datum) = cell.by_value() {
            match cell {
                Cell::Bool(_) | Cell::Char(_) => buffer.push(datum.value() as u8),
                Cell::Int(_) => append_aligned(buffer, (datum.value() as u32).to_ne_bytes()),
                _ => append_aligned(buffer, datum.value().to_ne_bytes()),
            }
            return TupleField::ByValue(datum);
        }
        let content = cell.content().expect("a column is of a fixed size, or text, bytea or jsonb");
        let header = if content.len() <= LONGEST_SHORT_VALUE {
            append_short_varlena(&content, buffer)
        } else {
            append_varlena(&content, buffer)
        };
        let end = buffer.len();
        TupleField::InBuffer { header: header as u32, content: (end - content.len()) as u32, end: end as u32 }
    }

    /// Returns a value of a fixed size. Any other value, and NULL, reads as 0.
    pub fn number(&self, row: usize, column: usize) -> i64 {
        match self.rows[row].fields[column] {
            TupleField::ByValue(datum) => datum.value() as i64,
            _ => 0,
        }
    }

    /// Returns the content of a variable-length value. Any other value, and NULL, reads as empty.
    pub fn bytes(&self, row: usize, column: usize) -> &[u8] {
        match self.rows[row].fields[column] {
            TupleField::InBuffer { content, end, .. } => &self.buffer[content as usize..end as usize],
            _ => &[],
        }
    }

    /// Returns a number that is never lower for a greater value, with NULL the greatest. It settles most comparisons of a
    /// sort.
    pub(super) fn rank(&self, row: usize, column: usize) -> u128 {
        match self.rows[row].fields[column] {
            TupleField::Null => u128::MAX,
            // With its sign bit flipped, a number keeps its order when it is read as unsigned.
            TupleField::ByValue(_) => (self.number(row, column) ^ i64::MIN).cast_unsigned().into(),
            TupleField::InBuffer { .. } => {
                let bytes = self.bytes(row, column);
                let mut first = [0; 16];
                let length = bytes.len().min(first.len());
                first[..length].copy_from_slice(&bytes[..length]);
                u128::from_be_bytes(first)
            }
        }
    }

    /// Returns `None` for NULL. A variable-length datum points into the buffer.
    pub(super) fn datum(&self, row: usize, column: usize) -> Option<Datum> {
        match self.rows[row].fields[column] {
            TupleField::Null => None,
            TupleField::ByValue(datum) => Some(datum),
            TupleField::InBuffer { header, .. } => Some(self.buffer[header as usize..].as_ptr().into()),
        }
    }

    /// Returns the rows as Postgres takes them. They point into the buffer, where Postgres completes their headers.
    pub(super) fn heap_tuples(&mut self) -> Vec<HeapTupleData> {
        let buffer = self.buffer.as_mut_ptr();
        assert!(buffer.addr().is_multiple_of(ALIGN), "the allocator aligns as malloc does");
        let heap_tuple = |row: &BufferedTuple<COLUMNS>| HeapTupleData {
            t_len: (row.end - row.start) as u32,
            t_data: buffer.wrapping_add(row.start).cast(),
            ..HeapTupleData::default()
        };
        self.rows.iter().map(heap_tuple).collect()
    }
}

/// Appends a value with a one-byte header, which needs no alignment, and returns its offset.
#[inline]
fn append_short_varlena(content: &[u8], buffer: &mut Vec<u8>) -> usize {
    let offset = buffer.len();
    // This is Postgres's `SET_VARSIZE_SHORT`: the size includes the header, and one bit marks the header as short.
    let size = content.len() as u8 + 1;
    buffer.push(if cfg!(target_endian = "little") { size << 1 | 1 } else { size | 0x80 });
    buffer.extend_from_slice(content);
    offset
}

#[inline]
fn append_aligned<const SIZE: usize>(buffer: &mut Vec<u8>, bytes: [u8; SIZE]) {
    while !buffer.len().is_multiple_of(SIZE) {
        buffer.push(0);
    }
    buffer.extend_from_slice(&bytes);
}
