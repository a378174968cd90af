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
use std::ops::Range;
use std::rc::Rc;

use model::change::{Change, Op, Origin, Seq};
use model::jsonb::{Builder, MAX_BYTES, ObjectHead, Value};
use model::version::VersionId;

use super::column::{ABSENT, CellContent, ColumnCell, get_value, unpack_column};
use super::strings::ByteStrings;
use super::wire::{Corrupt, Unpacked, WireReader};

/// The forms of an image, or of an update's old values.
pub const EMPTY: u8 = 0;
pub const OBJECT: u8 = 1;
pub const OPAQUE: u8 = 2;

/// Each entry has a letter for its op, one for its origin, and one for its two forms.
const LETTERS: usize = 3;

/// The two objects of a change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowSide {
    Image = 0,
    Previous = 1,
}

/// What a change is, without its key and its rows.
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
    /// A search passes many entries for each that it wants, so only their seqs are unpacked at once.
    seqs: Vec<Seq>,
    /// These four have ranges that lie in `numbers`.
    letters: Range<usize>,
    packed_keys: Range<usize>,
    packed_transactions: Range<usize>,
    names: Vec<Range<usize>>,
    /// This is the start of each image, up to its values, if all images have all columns.
    image_head: OnceCell<Option<ObjectHead>>,
    columns: Vec<[LazyColumn; 2]>,
    numbers: Vec<u8>,
    text: OnceCell<Vec<u8>>,
}

impl RowBlock {
    pub fn read(version: VersionId, numbers: Vec<u8>) -> Unpacked<Self> {
        let mut reader = WireReader(&numbers);
        let take_range = |reader: &mut WireReader<'_>, length: usize| {
            let start = numbers.len() - reader.0.len();
            reader.take(length).map(|_| start..start + length)
        };
        let next_range = |reader: &mut WireReader<'_>| reader.size().and_then(|length| take_range(reader, length));
        let count = reader.count()?;
        let letters = take_range(&mut reader, LETTERS * count)?;
        let seqs = read_seqs(&mut reader, count)?;
        let packed_keys = next_range(&mut reader)?;
        let packed_transactions = next_range(&mut reader)?;
        let names = reader.list(next_range)?;
        let mut read_column = || {
            let tags = next_range(&mut reader)?;
            if tags.is_empty() {
                return Ok(LazyColumn::default());
            }
            if tags.len() != count {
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
            seqs,
            letters,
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
    pub fn entry_count(&self) -> usize {
        self.seqs.len()
    }

    #[inline]
    pub fn header(&self, entry: usize) -> Unpacked<EntryHeader> {
        let &seq = self.seqs.get(entry).ok_or(Corrupt)?;
        let [op, origin, forms] = self.numbers[self.letters.clone()].as_chunks::<LETTERS>().0[entry];
        Ok(EntryHeader {
            seq,
            op: Op::from_letter(op).ok_or(Corrupt)?,
            origin: Origin::from_letter(origin).ok_or(Corrupt)?,
            forms: [forms >> 4, forms & 15],
        })
    }

    #[inline]
    pub fn keys(&self) -> Unpacked<&ByteStrings> {
        if let Some(keys) = self.keys.get() {
            return Ok(keys);
        }
        let keys = ByteStrings::read(&mut WireReader(&self.numbers[self.packed_keys.clone()]))?;
        if keys.len() != self.entry_count() {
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
        let mut transactions = Vec::with_capacity(self.entry_count());
        let mut txn = Seq::NONE;
        for seq in &self.seqs {
            if let Some(distance) = reader.number()?.checked_sub(1) {
                txn = Seq(seq.0.wrapping_sub_unsigned(distance));
            }
            transactions.push(txn);
        }
        Ok(self.transactions.get_or_init(|| transactions))
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> + Clone {
        (0..self.names.len()).map(|column| self.name(column))
    }

    /// About how much memory the block takes once all of it but its text is unpacked.
    pub fn memory(&self) -> usize {
        let per_entry = 2 * size_of::<Seq>() + self.columns.len() * size_of::<ColumnCell>();
        let per_column = size_of::<[LazyColumn; 2]>() + 64;
        2 * self.numbers.len() + self.entry_count() * per_entry + self.columns.len() * per_column
    }

    /// The entry of a change, if it is not before `from`. Only the two halves of a change of key share a seq.
    #[inline]
    pub fn find(&self, from: usize, key: &[u8], seq: Seq) -> Unpacked<Option<usize>> {
        for entry in (from..self.seqs.len()).filter(|&entry| self.seqs[entry] == seq) {
            let is_half = matches!(self.header(entry)?.op, Op::Rekey | Op::Vacate);
            if !is_half || self.keys()?.get(entry) == key {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// Whether an entry's image lies in the block's columns, and those are so many. An image has each column of its
    /// version, so if `width` is that version's, a column's number is its slot.
    #[inline]
    pub fn has_image_in_columns(&self, header: EntryHeader, width: usize) -> bool {
        header.forms[RowSide::Image as usize] == OBJECT && self.names.len() == width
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
    pub fn is_update_beside(&self, entry: usize, columns: &[bool]) -> Unpacked<bool> {
        let header = self.header(entry)?;
        let is_update = header.op == Op::Update && header.forms[RowSide::Previous as usize] == OBJECT;
        let is_changed =
            |(column, is_flagged): (usize, &bool)| *is_flagged && self.has(column, RowSide::Previous, entry);
        Ok(is_update && !columns.iter().enumerate().any(is_changed))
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
        let EntryHeader { seq, op, origin, forms } = self.header(entry)?;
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
            Some(head) => head.begin(out),
            None => Builder::with_keys(present.clone().map(|column| self.name(column)), out),
        };
        for column in present {
            if out.len() > MAX_BYTES {
                return Err(Corrupt);
            }
            self.with_value(self.cell(column, side, entry)?, supply, scratch, |value| builder.push(value, out))?;
        }
        builder.finish(out).map_err(|_| Corrupt)
    }

    #[inline]
    fn name(&self, column: usize) -> &[u8] {
        &self.numbers[self.names[column].clone()]
    }

    #[inline]
    fn image_head(&self) -> Option<&ObjectHead> {
        let make = || {
            let is_in_all = |[image, _]: &[LazyColumn; 2]| {
                !image.tags.is_empty() && !self.numbers[image.tags.clone()].contains(&ABSENT)
            };
            self.columns[..self.names.len()].iter().all(is_in_all).then(|| ObjectHead::new(self.names()))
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
            vec![ColumnCell::default(); self.entry_count()]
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

fn read_seqs(reader: &mut WireReader<'_>, count: usize) -> Unpacked<Vec<Seq>> {
    let mut seqs = vec![Seq(0); count];
    let mut before = 0;
    for seq in &mut seqs {
        before = reader.delta(before)?;
        *seq = Seq(before);
    }
    Ok(seqs)
}
