//! Rows laid out in one buffer just as Postgres's heap holds them, so that each value is copied only once more: onto
//! its page.

use pgrx::pg_sys::{self, Datum, HeapTupleData, HeapTupleHeaderData};

use super::datum::{Cell, append_varlena};

const BITMAP: usize = std::mem::offset_of!(HeapTupleHeaderData, t_bits);
const ALIGN: usize = pg_sys::MAXIMUM_ALIGNOF as usize;
/// The most that a value with a one-byte length holds.
const SHORT: usize = 126;

#[derive(Clone, Copy)]
enum Held {
    Null,
    Value(Datum),
    /// Where its length starts in the buffer, where its content does, and where it ends.
    Buffered(u32, u32, u32),
}

#[derive(Default)]
pub struct Tuples<const COLUMNS: usize> {
    /// Each row's start and end in the buffer, and its values.
    rows: Vec<(usize, usize, [Held; COLUMNS])>,
    buffer: Vec<u8>,
}

impl<const COLUMNS: usize> Tuples<COLUMNS> {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn size(&self) -> usize {
        self.buffer.len()
    }

    pub(super) fn clear(&mut self, kept_bytes: usize) {
        self.rows.clear();
        self.buffer.clear();
        self.buffer.shrink_to(kept_bytes);
    }

    /// The cells must have the types of the table's columns, none of which may be stored `PLAIN` or have a default
    /// that was added later.
    #[inline]
    pub fn push(&mut self, cells: &[Cell<'_>; COLUMNS]) {
        let is_null = |cell: &Cell<'_>| matches!(cell, Cell::Null);
        // Columns beyond a row's own count read as NULL, which often saves the bitmap.
        let cells = &cells[..cells.iter().rposition(|cell| !is_null(cell)).map_or(0, |last| last + 1)];
        let bitmap = if cells.iter().any(is_null) { cells.len().div_ceil(8) } else { 0 };
        let (start, header) = (self.buffer.len().next_multiple_of(ALIGN), (BITMAP + bitmap).next_multiple_of(ALIGN));
        self.buffer.resize(start + header, 0);
        let flags = (pg_sys::HEAP_HASVARWIDTH | if bitmap > 0 { pg_sys::HEAP_HASNULL } else { 0 }) as u16;
        let mut set = |offset: usize, bytes: &[u8]| self.buffer[start + offset..][..bytes.len()].copy_from_slice(bytes);
        set(std::mem::offset_of!(HeapTupleHeaderData, t_infomask2), &(cells.len() as u16).to_ne_bytes());
        set(std::mem::offset_of!(HeapTupleHeaderData, t_infomask), &flags.to_ne_bytes());
        set(std::mem::offset_of!(HeapTupleHeaderData, t_hoff), &[header as u8]);
        let mut values = [Held::Null; COLUMNS];
        for (column, cell) in cells.iter().enumerate().filter(|(_, cell)| !is_null(cell)) {
            if bitmap > 0 {
                self.buffer[start + BITMAP + column / 8] |= 1 << (column % 8);
            }
            values[column] = self.append(cell);
        }
        self.rows.push((start, self.buffer.len(), values));
    }

    #[inline]
    fn append(&mut self, cell: &Cell<'_>) -> Held {
        let buffer = &mut self.buffer;
        if let Some(datum) = cell.by_value() {
            match cell {
                Cell::Bool(_) | Cell::Char(_) => buffer.push(datum.value() as u8),
                Cell::Int(_) => aligned(buffer, (datum.value() as u32).to_ne_bytes()),
                _ => aligned(buffer, datum.value().to_ne_bytes()),
            }
            return Held::Value(datum);
        }
        let content = cell.content().expect("a column is of a fixed size, or text, bytea or jsonb");
        let start = if content.len() <= SHORT {
            let size = content.len() as u8 + 1;
            buffer.push(if cfg!(target_endian = "little") { size << 1 | 1 } else { size | 0x80 });
            buffer.extend_from_slice(&content);
            buffer.len() - usize::from(size)
        } else {
            append_varlena(&content, buffer)
        };
        Held::Buffered(start as u32, (buffer.len() - content.len()) as u32, buffer.len() as u32)
    }

    /// NULL is 0.
    pub fn number(&self, row: usize, column: usize) -> i64 {
        if let Held::Value(datum) = self.rows[row].2[column] { datum.value() as i64 } else { 0 }
    }

    /// NULL is empty, and so is a number.
    pub fn bytes(&self, row: usize, column: usize) -> &[u8] {
        if let Held::Buffered(_, from, to) = self.rows[row].2[column] {
            &self.buffer[from as usize..to as usize]
        } else {
            &[]
        }
    }

    /// A number that is never lower for a greater value, with NULL the greatest. It settles most comparisons of a sort.
    pub(super) fn rank(&self, row: usize, column: usize) -> u128 {
        match self.rows[row].2[column] {
            Held::Null => u128::MAX,
            Held::Value(_) => (self.number(row, column) ^ i64::MIN).cast_unsigned().into(),
            Held::Buffered(..) => {
                let (bytes, mut start) = (self.bytes(row, column), [0; 16]);
                let length = bytes.len().min(start.len());
                start[..length].copy_from_slice(&bytes[..length]);
                u128::from_be_bytes(start)
            }
        }
    }

    pub(super) fn datum(&self, row: usize, column: usize) -> Option<Datum> {
        match self.rows[row].2[column] {
            Held::Null => None,
            Held::Value(datum) => Some(datum),
            Held::Buffered(start, ..) => Some(self.buffer[start as usize..].as_ptr().into()),
        }
    }

    /// They point into the buffer, where Postgres completes their headers.
    pub(super) fn heap_tuples(&mut self) -> Vec<HeapTupleData> {
        let buffer = self.buffer.as_mut_ptr();
        assert!(buffer.addr().is_multiple_of(ALIGN), "the allocator aligns as malloc does");
        let tuple = |&(start, end, _): &(usize, usize, _)| HeapTupleData {
            t_len: (end - start) as u32,
            t_data: buffer.wrapping_add(start).cast(),
            ..HeapTupleData::default()
        };
        self.rows.iter().map(tuple).collect()
    }
}

#[inline]
fn aligned<const SIZE: usize>(buffer: &mut Vec<u8>, bytes: [u8; SIZE]) {
    while !buffer.len().is_multiple_of(SIZE) {
        buffer.push(0);
    }
    buffer.extend_from_slice(&bytes);
}
