//! A row block holds some changes of one version of a table, sorted by key and seq. It can be read by itself.
//!
//! It has two parts, which lie in different frames, so that a query of numbers unpacks no text:
//!
//! ```text
//! numbers:  op, origin and forms │ seqs │ keys │ transactions │ names │ for each column, and for its old values:
//!                                                                       tags │ numbers │ where its text starts
//! text:     each column's strings and documents
//! ```
//!
//! The columns are all names that occur in the block's objects. One more column without a name takes any bytes that are
//! no object in `jsonb`'s own form, so that whatever was stored comes back byte for byte.

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::iter::repeat_n;
use std::ops::Range;
use std::rc::Rc;

use model::change::{Change, Op, Origin, Seq};
use model::jsonb::{Builder, Kind, MAX_BYTES, Value, key_bytes_order, split_object};
use model::version::VersionId;

use super::batch::BatchRow;
use super::column::{ABSENT, CellContent, ColumnCell, ColumnEncoder, ColumnValue, get_value, unpack_column};
use super::strings::ByteStrings;
use super::wire::{Corrupt, Unpacked, WireReader, WireWriter};

/// The forms of an image, or of an update's old values.
const EMPTY: u8 = 0;
const OBJECT: u8 = 1;
const OPAQUE: u8 = 2;

/// The two objects of a change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowSide {
    Image = 0,
    Previous = 1,
}

/// Appends the numbers of a block, and leaves its text in the encoder.
pub fn encode_rows(changes: &[Change<BatchRow<'_>>], encoder: &mut ColumnEncoder, out: &mut Vec<u8>) {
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

fn encode_keys(changes: &[Change<BatchRow<'_>>]) -> Vec<u8> {
    let mut keys = ByteStrings::default();
    for change in changes {
        keys.push(change.key.bytes);
    }
    let mut out = Vec::with_capacity(keys.memory());
    keys.write(&mut out);
    out
}

/// A transaction is either that of the entry before, which is written as 0, or begins shortly before the change.
fn encode_transactions(changes: &[Change<BatchRow<'_>>]) -> Vec<u8> {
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
    let mut before = ColumnValue::Absent;
    for &[value, _] in entries {
        let number = encoder.push(value, before, last_number);
        last_number = number.unwrap_or(last_number);
        let repeated = scaled.last().copied().filter(|_| number.is_none() && value == before);
        scaled.push(number.or(repeated).unwrap_or(0));
        before = value;
    }
    finish_column(encoder, text_offset, out);

    text_offset = encoder.text.len();
    before = ColumnValue::Absent;
    for (&[value, old], near) in entries.iter().zip(scaled) {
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
    fn of(changes: &[Change<BatchRow<'a>>]) -> Self {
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

    fn add_object(&mut self, index: usize, rows: usize, row: BatchRow<'a>, parts: &[Value<'a>]) {
        let (names, values) = parts.split_at(parts.len() / 2);
        let mut column = 0;
        for (position, (name, &value)) in names.iter().zip(values).enumerate() {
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
            self.values[column * rows + index] = match row.holes.iter().find(|hole| hole.position == position) {
                Some(hole) => ColumnValue::Large(hole.value),
                None => ColumnValue::Plain(value),
            };
            column += 1;
        }
    }
}

/// What a scan needs to know of every change that it passes.
#[derive(Clone, Copy)]
pub struct EntryHeader {
    pub seq: Seq,
    pub op: Op,
    pub origin: Origin,
    forms: [u8; 2],
}

/// A column is unpacked when it is first needed. The ranges lie in the block's numbers.
#[derive(Default)]
struct LazyColumn {
    tags: Range<usize>,
    numbers: Range<usize>,
    text_offset: usize,
    cells: OnceCell<Vec<ColumnCell>>,
}

/// A large value, with its tag in the first byte.
pub type LargeBytes = Rc<Vec<u8>>;

/// Fetches the parts of a block that are read only if they are needed.
pub trait BlockSupply {
    fn text(&self) -> Unpacked<Vec<u8>>;
    fn large_value(&self, number: u32) -> Unpacked<LargeBytes>;
}

/// The buffers in which changes are put together, one after another.
#[derive(Default)]
pub struct ChangeBuffers {
    objects: [Vec<u8>; 2],
    scratch: Vec<u8>,
}

/// What a reader wants of a change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WantedParts {
    All,
    /// An update's old values are left out.
    Image,
}

pub struct RowBlock {
    pub version: VersionId,
    /// A reader who comes from the index knows the keys already.
    keys: OnceCell<ByteStrings>,
    transactions: OnceCell<Vec<Seq>>,
    pub entries: Vec<EntryHeader>,
    /// These three have ranges that lie in `numbers`.
    packed_keys: Range<usize>,
    packed_transactions: Range<usize>,
    names: Vec<Range<usize>>,
    /// This is the start of each image, up to its values, if all images have all columns.
    image_head: OnceCell<Option<(Vec<u8>, Builder)>>,
    columns: Vec<[LazyColumn; 2]>,
    numbers: Vec<u8>,
    text: OnceCell<Vec<u8>>,
}

impl RowBlock {
    pub fn read(version: VersionId, numbers: Vec<u8>) -> Unpacked<Self> {
        let mut reader = WireReader(&numbers);
        let entries = read_headers(&mut reader)?;
        let next_range = |reader: &mut WireReader<'_>| {
            let length = reader.bytes()?.len();
            let end = numbers.len() - reader.0.len();
            Ok(end - length..end)
        };
        let packed_keys = next_range(&mut reader)?;
        let packed_transactions = next_range(&mut reader)?;
        let names = reader.list(next_range)?;
        let mut read_column = || {
            let tags = next_range(&mut reader)?;
            if tags.is_empty() {
                return Ok(LazyColumn::default());
            }
            if tags.len() != entries.len() {
                return Err(Corrupt);
            }
            let numbers = next_range(&mut reader)?;
            Ok(LazyColumn { tags, numbers, text_offset: reader.size()?, cells: OnceCell::new() })
        };
        let mut columns = Vec::with_capacity(names.len() + 1);
        for _ in 0..=names.len() {
            columns.push([read_column()?, read_column()?]);
        }
        Ok(Self {
            version,
            keys: OnceCell::new(),
            transactions: OnceCell::new(),
            entries,
            packed_keys,
            packed_transactions,
            names,
            image_head: OnceCell::new(),
            columns,
            numbers,
            text: OnceCell::new(),
        })
    }

    #[inline]
    pub fn keys(&self) -> Unpacked<&ByteStrings> {
        if let Some(keys) = self.keys.get() {
            return Ok(keys);
        }
        let keys = ByteStrings::read(&mut WireReader(&self.numbers[self.packed_keys.clone()]))?;
        if keys.len() != self.entries.len() {
            return Err(Corrupt);
        }
        Ok(self.keys.get_or_init(|| keys))
    }

    /// Each entry's transaction.
    #[inline]
    fn transactions(&self) -> Unpacked<&[Seq]> {
        if let Some(transactions) = self.transactions.get() {
            return Ok(transactions);
        }
        let mut reader = WireReader(&self.numbers[self.packed_transactions.clone()]);
        let mut transactions = Vec::with_capacity(self.entries.len());
        let mut txn = Seq::NONE;
        for entry in &self.entries {
            if let Some(distance) = reader.number()?.checked_sub(1) {
                txn = Seq(entry.seq.0.wrapping_sub_unsigned(distance));
            }
            transactions.push(txn);
        }
        Ok(self.transactions.get_or_init(|| transactions))
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.names.iter().map(|name| &self.numbers[name.clone()])
    }

    /// About how much memory the block takes once all of it but its text is unpacked.
    pub fn memory(&self) -> usize {
        let per_entry = size_of::<EntryHeader>() + size_of::<Seq>() + self.columns.len() * size_of::<ColumnCell>();
        let per_column = size_of::<[LazyColumn; 2]>() + 64;
        2 * self.numbers.len() + self.entries.len() * per_entry + self.columns.len() * per_column
    }

    /// The entry of a change, if it is among those given. Only the two halves of a change of key share a seq.
    #[inline]
    pub fn find(&self, among: impl Iterator<Item = usize>, key: &[u8], seq: Seq) -> Unpacked<Option<usize>> {
        for entry in among {
            let header = self.entries.get(entry).ok_or(Corrupt)?;
            if header.seq == seq && (!matches!(header.op, Op::Rekey | Op::Vacate) || self.keys()?.get(entry) == key) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// Whether the entry's image lies in the block's columns, and those are so many. An image has each column of its
    /// version, so if `width` is that version's, a column's number is its slot.
    #[inline]
    pub fn has_image_in_columns(&self, entry: usize, width: usize) -> bool {
        self.entries[entry].forms[RowSide::Image as usize] == OBJECT && self.names.len() == width
    }

    /// One value of an image, if it is stored as a whole number.
    #[inline]
    pub fn image_integer(&self, entry: usize, column: usize) -> Unpacked<Option<i64>> {
        Ok(self.cell(column, RowSide::Image, entry)?.integer())
    }

    /// Shows `take` one value of an image. No other column is unpacked.
    #[inline]
    pub fn with_image_value<T>(
        &self,
        entry: usize,
        column: usize,
        supply: &impl BlockSupply,
        buffers: &mut ChangeBuffers,
        take: impl FnOnce(Value<'_>) -> T,
    ) -> Unpacked<T> {
        self.with_value(self.cell(column, RowSide::Image, entry)?, supply, &mut buffers.scratch, take)
    }

    /// Whether the entry is an update that changed none of the flagged columns. The flags go by the block's names.
    #[inline]
    pub fn is_update_beside(&self, entry: usize, columns: &[bool]) -> bool {
        let header = self.entries[entry];
        let is_changed =
            |(column, is_flagged): (usize, &bool)| *is_flagged && self.has(column, RowSide::Previous, entry);
        header.op == Op::Update
            && header.forms[RowSide::Previous as usize] == OBJECT
            && !columns.iter().enumerate().any(is_changed)
    }

    #[inline]
    fn has(&self, column: usize, side: RowSide, entry: usize) -> bool {
        let tags = &self.columns[column][side as usize].tags;
        !tags.is_empty() && self.numbers[tags.start + entry] != ABSENT
    }

    /// `key` is the entry's own.
    #[inline]
    pub fn change<'a>(
        &self,
        entry: usize,
        key: &'a [u8],
        wanted: WantedParts,
        supply: &impl BlockSupply,
        buffers: &'a mut ChangeBuffers,
    ) -> Unpacked<Change<&'a [u8]>> {
        let EntryHeader { seq, op, origin, forms } = *self.entries.get(entry).ok_or(Corrupt)?;
        let txn = self.transactions()?[entry];
        for side in [RowSide::Image, RowSide::Previous] {
            let out = &mut buffers.objects[side as usize];
            let scratch = &mut buffers.scratch;
            out.clear();
            match forms[side as usize] {
                _ if side == RowSide::Previous && wanted == WantedParts::Image => {}
                EMPTY => {}
                OBJECT => self.put_object(entry, side, supply, scratch, out)?,
                _ => {
                    let cell = self.cell(self.names.len(), side, entry)?;
                    self.with_value(cell, supply, scratch, |value| out.extend_from_slice(value.bytes))?;
                }
            }
        }
        let [image, previous] = &buffers.objects;
        Ok(Change { seq, txn, version: self.version, op, origin, key, image, previous })
    }

    #[inline]
    fn put_object(
        &self,
        entry: usize,
        side: RowSide,
        supply: &impl BlockSupply,
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Unpacked<()> {
        let shared_head = if side == RowSide::Image { self.image_head() } else { None };
        let present = (0..self.names.len()).filter(|&column| shared_head.is_some() || self.has(column, side, entry));
        let mut builder = match shared_head {
            Some((head, builder)) => {
                out.extend_from_slice(head);
                builder.clone()
            }
            None => self.put_head(present.clone(), out),
        };
        for column in present {
            if out.len() > MAX_BYTES {
                return Err(Corrupt);
            }
            self.with_value(self.cell(column, side, entry)?, supply, scratch, |value| builder.push(value, out))?;
        }
        builder.finish(out).map_err(|_| Corrupt)
    }

    /// Begins an object with these columns.
    fn put_head(&self, columns: impl Iterator<Item = usize> + Clone, out: &mut Vec<u8>) -> Builder {
        let mut builder = Builder::object(columns.clone().count(), out);
        for column in columns {
            builder.push(Value { kind: Kind::String, bytes: &self.numbers[self.names[column].clone()] }, out);
        }
        builder
    }

    #[inline]
    fn image_head(&self) -> Option<&(Vec<u8>, Builder)> {
        let make = || {
            let is_in_all = |[image, _]: &[LazyColumn; 2]| {
                !image.tags.is_empty() && !self.numbers[image.tags.clone()].contains(&ABSENT)
            };
            let mut head = Vec::with_capacity(24 * self.names.len());
            let builder = self.put_head(0..self.names.len(), &mut head);
            self.columns[..self.names.len()].iter().all(is_in_all).then_some((head, builder))
        };
        self.image_head.get_or_init(make).as_ref()
    }

    #[inline]
    fn cell(&self, column: usize, side: RowSide, entry: usize) -> Unpacked<ColumnCell> {
        let cells = match self.columns[column][side as usize].cells.get() {
            Some(cells) => cells,
            None => self.unpack(column, side)?,
        };
        cells.get(entry).copied().ok_or(Corrupt)
    }

    fn unpack(&self, column: usize, side: RowSide) -> Unpacked<&Vec<ColumnCell>> {
        let lazy = &self.columns[column][side as usize];
        if let Some(cells) = lazy.cells.get() {
            return Ok(cells);
        }
        let cells = if side == RowSide::Image && lazy.tags.is_empty() {
            vec![ColumnCell::default(); self.entries.len()]
        } else {
            let rows = if side == RowSide::Previous { Some(&self.unpack(column, RowSide::Image)?[..]) } else { None };
            let numbers = WireReader(&self.numbers[lazy.numbers.clone()]);
            unpack_column(&self.numbers[lazy.tags.clone()], numbers, lazy.text_offset, rows)?
        };
        Ok(lazy.cells.get_or_init(|| cells))
    }

    #[inline]
    fn with_value<T>(
        &self,
        cell: ColumnCell,
        supply: &impl BlockSupply,
        scratch: &mut Vec<u8>,
        take: impl FnOnce(Value<'_>) -> T,
    ) -> Unpacked<T> {
        Ok(match cell.content(scratch)? {
            CellContent::Ready(value) => take(value),
            CellContent::Text { tag, offset, length } => {
                if self.text.get().is_none() {
                    _ = self.text.set(supply.text()?);
                }
                let bytes = self.text.get().and_then(|text| text.get(offset..)?.get(..length));
                take(get_value(tag, bytes.ok_or(Corrupt)?, scratch)?)
            }
            CellContent::Large(number) => {
                let large = supply.large_value(number)?;
                let (&tag, bytes) = large.split_first().ok_or(Corrupt)?;
                take(get_value(tag, bytes, scratch)?)
            }
        })
    }
}

fn read_headers(reader: &mut WireReader<'_>) -> Unpacked<Vec<EntryHeader>> {
    let count = reader.count()?;
    let letters = reader.take(3 * count)?;
    let mut entries = Vec::with_capacity(count);
    let mut seq = Seq(0);
    for &[op, origin, forms] in letters.as_chunks().0 {
        seq = Seq(reader.delta(seq.0)?);
        let op = Op::from_letter(op).ok_or(Corrupt)?;
        let origin = Origin::from_letter(origin).ok_or(Corrupt)?;
        entries.push(EntryHeader { seq, op, origin, forms: [forms >> 4, forms & 15] });
    }
    Ok(entries)
}
