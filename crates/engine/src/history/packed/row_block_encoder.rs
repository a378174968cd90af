//! Lays changes out by column, as a [row block](super::row_block).

use std::cmp::Ordering;
use std::iter::repeat_n;

use model::change::{Change, Seq};
use model::jsonb::{Kind, Value, key_bytes_order, split_object};

use super::batch::PackRow;
use super::column::{ABSENT, ColumnEncoder, ColumnValue};
use super::row_block::{EMPTY, OBJECT, OPAQUE};
use super::strings::ByteStrings;
use super::wire::WireWriter;

/// Appends the numbers of a block, and leaves its text in the encoder.
pub fn encode_rows(changes: &[Change<PackRow<'_>>], encoder: &mut ColumnEncoder, out: &mut Vec<u8>) {
    let table = ValueTable::of(changes);
    out.put_size(changes.len());
    for (change, forms) in changes.iter().zip(table.forms.as_chunks::<2>().0) {
        out.extend_from_slice(&[change.op as u8, change.origin as u8, forms[0] << 4 | forms[1]]);
    }
    let mut seq_before = 0;
    for change in changes {
        out.put_delta(change.seq.0, seq_before);
        seq_before = change.seq.0;
    }
    out.put_bytes(&encode_keys(changes));
    out.put_bytes(&encode_transactions(changes));
    out.put_size(table.names.len());
    for name in &table.names {
        out.put_bytes(name);
    }
    encoder.text.clear();
    for column in table.values.chunks(2 * changes.len()) {
        encode_column(column.as_chunks().0, encoder, out);
    }
}

fn encode_keys(changes: &[Change<PackRow<'_>>]) -> Vec<u8> {
    let mut keys = ByteStrings::default();
    for change in changes {
        keys.push(change.key.bytes);
    }
    let mut out = Vec::with_capacity(keys.memory());
    keys.write(&mut out);
    out
}

/// A transaction is either that of the entry before, which is written as 0, or begins shortly before the change.
fn encode_transactions(changes: &[Change<PackRow<'_>>]) -> Vec<u8> {
    let mut out = Vec::with_capacity(2 * changes.len());
    let mut txn_before = Seq::NONE;
    for change in changes {
        debug_assert!(change.txn <= change.seq, "a transaction is known by its first seq");
        out.put_number(if change.txn == txn_before { 0 } else { 1 + change.seq.0.abs_diff(change.txn.0) });
        txn_before = change.txn;
    }
    out
}

/// Each entry has its image's value, and its old value.
fn encode_column(entries: &[[ColumnValue<'_>; 2]], encoder: &mut ColumnEncoder, out: &mut Vec<u8>) {
    let mut scaled = Vec::with_capacity(entries.len());
    let mut text_offset = encoder.text.len();
    let mut last_number = 0;
    let mut before = &ColumnValue::Absent;
    for [value, _] in entries {
        let number = encoder.push(value, before, last_number);
        last_number = number.unwrap_or(last_number);
        let repeated = scaled.last().copied().filter(|_| number.is_none() && value == before);
        scaled.push(number.or(repeated).unwrap_or(0));
        before = value;
    }
    finish_column(encoder, text_offset, out);

    text_offset = encoder.text.len();
    before = &ColumnValue::Absent;
    for ([value, old], near) in entries.iter().zip(scaled) {
        encoder.push(old, before, near);
        before = value;
    }
    finish_column(encoder, text_offset, out);
}

/// A column that no row has takes no tags.
fn finish_column(encoder: &mut ColumnEncoder, text_offset: usize, out: &mut Vec<u8>) {
    let is_used = encoder.tags.iter().any(|&tag| tag != ABSENT);
    out.put_bytes(if is_used { &encoder.tags } else { &[] });
    if is_used {
        out.put_bytes(&encoder.numbers);
        out.put_size(text_offset);
    }
    encoder.tags.clear();
    encoder.numbers.clear();
}

/// The objects of a block, taken apart. Its *rows* are each change's image and then its old values.
struct ValueTable<'a> {
    names: Vec<&'a [u8]>,
    forms: Vec<u8>,
    /// Each column has a value for each row. The column of opaque bytes comes last.
    values: Vec<ColumnValue<'a>>,
}

impl<'a> ValueTable<'a> {
    fn of(changes: &[Change<PackRow<'a>>]) -> Self {
        let rows = 2 * changes.len();
        let mut table = Self { names: Vec::new(), forms: Vec::with_capacity(rows), values: Vec::new() };
        table.values.resize(rows, ColumnValue::Absent);
        let mut parts = Vec::new();
        for (index, row) in changes.iter().flat_map(|change| [change.image, change.previous]).enumerate() {
            parts.clear();
            if row.bytes.is_empty() {
                table.forms.push(EMPTY);
            } else if split_object(row.bytes, &mut parts).is_some() {
                table.forms.push(OBJECT);
                table.add_object(index, rows, row, &parts);
            } else {
                table.forms.push(OPAQUE);
                let opaque = Value { kind: Kind::Container, bytes: row.bytes };
                table.values[table.names.len() * rows + index] = ColumnValue::Plain(opaque);
            }
        }
        table
    }

    fn add_object(&mut self, index: usize, rows: usize, row: PackRow<'a>, parts: &[Value<'a>]) {
        let (names, values) = parts.split_at(parts.len() / 2);
        let mut column = 0;
        for (position, (name, value)) in names.iter().zip(values).enumerate() {
            let name = name.bytes;
            loop {
                match self.names.get(column).map(|known| key_bytes_order(known, name)) {
                    Some(Ordering::Equal) => break,
                    Some(Ordering::Less) => column += 1,
                    Some(Ordering::Greater) | None => {
                        self.names.insert(column, name);
                        self.values.splice(column * rows..column * rows, repeat_n(ColumnValue::Absent, rows));
                    }
                }
            }
            let place = &mut self.values[column * rows + index];
            *place = ColumnValue::Plain(*value);
            if let Some(hole) = row.holes.iter().find(|hole| hole.position == position) {
                *place = ColumnValue::Large(hole.value as usize);
            }
            column += 1;
        }
    }
}
