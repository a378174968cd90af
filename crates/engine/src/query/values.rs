//! Some columns of a table's rows at a moment, in key order either way.
//!
//! Each value is taken straight from its column of a row block, and no row is put together. The columns with
//! [filters](super::value_filter) are read first, so the others are not even unpacked where no row passes.

use std::ops::Range;

use model::error::Result;
use model::jsonb::{Kind, Value};
use model::projection::Projection;
use model::version::VersionId;
use rustc_hash::FxHashMap;

use super::key_pager::{KeptBytes, KeyPager};
use super::table_at::TableAt;
use super::value_filter::ValueFilter;
use crate::history::packed::DecidingChange;
use crate::history::{Direction, KeyRange};

/// A whole number often comes as it was packed, which spares both sides its form in `jsonb`.
#[derive(Clone, Copy)]
pub enum ScannedValue<'a> {
    Integer(i64),
    Other(Value<'a>),
}

enum PagedValue {
    Integer(i64),
    /// The range lies in the page's bytes.
    Other(Kind, Range<usize>),
}

#[derive(Default)]
struct ValuePage {
    /// The values of each row follow those of the row before.
    values: Vec<PagedValue>,
    bytes: Vec<u8>,
}

impl ValuePage {
    #[inline]
    fn memory(&self) -> usize {
        size_of_val(&self.values[..]) + self.bytes.len()
    }

    fn clear(&mut self) {
        self.values.clear();
        self.bytes.clear();
    }

    #[inline]
    fn push(&mut self, value: ScannedValue<'_>) {
        self.values.push(match value {
            ScannedValue::Integer(integer) => PagedValue::Integer(integer),
            ScannedValue::Other(Value { kind, bytes }) => {
                let start = self.bytes.len();
                self.bytes.extend_from_slice(bytes);
                PagedValue::Other(kind, start..self.bytes.len())
            }
        });
    }

    #[inline]
    fn get(&self, index: usize) -> ScannedValue<'_> {
        match &self.values[index] {
            PagedValue::Integer(integer) => ScannedValue::Integer(*integer),
            PagedValue::Other(kind, range) => {
                ScannedValue::Other(Value { kind: *kind, bytes: &self.bytes[range.clone()] })
            }
        }
    }
}

/// This says how the rows of one version are read with the columns of the moment.
struct StoredForm {
    projection: Projection,
    width: usize,
}

/// This is where the values of one row are to be had.
enum RowInput<'a, 'b> {
    Columns(&'a mut DecidingChange<'b>),
    /// The row had to be put together, as when it is the one that a later update found.
    Object(&'a [u8]),
}

impl RowInput<'_, '_> {
    #[inline]
    fn with_value<T>(
        &mut self,
        projection: &Projection,
        slot: usize,
        scratch: &mut Vec<u8>,
        take: impl FnOnce(ScannedValue<'_>) -> T,
    ) -> T {
        match (self, projection.stored_slot(slot)) {
            (Self::Object(row), _) => take(ScannedValue::Other(projection.value(row, slot, scratch))),
            (Self::Columns(_), None) => take(ScannedValue::Other(projection.adapt(Value::NULL, slot, scratch))),
            (Self::Columns(change), Some(stored)) => match change.integer(stored) {
                Some(integer) if projection.keeps(slot) => take(ScannedValue::Integer(integer)),
                _ => {
                    change.with_value(stored, |value| take(ScannedValue::Other(projection.adapt(value, slot, scratch))))
                }
            },
        }
    }
}

/// This takes the wanted values of each row that passes the filters.
struct ValueCollector {
    slots: Vec<usize>,
    filters: Vec<ValueFilter>,
    forms: FxHashMap<VersionId, StoredForm>,
    scratch: Vec<u8>,
    page: ValuePage,
}

impl ValueCollector {
    #[inline]
    fn collect(&mut self, table: &TableAt, change: &mut DecidingChange<'_>) -> KeptBytes {
        let StoredForm { projection, width } = self.forms.entry(change.version()).or_insert_with(|| {
            let stored = table.source.history.layout(change.version());
            StoredForm { projection: Projection::new(&stored, &table.layout), width: stored.indexes.len() }
        });
        let whole_row;
        let mut input = if change.has_values(*width) {
            RowInput::Columns(change)
        } else {
            whole_row = change.row()?;
            let Some(row) = whole_row.as_deref() else { return Ok(None) };
            RowInput::Object(row)
        };
        for filter in &mut self.filters {
            if !input.with_value(projection, filter.slot, &mut self.scratch, |value| filter.may_pass(value)) {
                return Ok(None);
            }
        }
        let memory_before = self.page.memory();
        for &slot in &self.slots {
            input.with_value(projection, slot, &mut self.scratch, |value| self.page.push(value));
        }
        Ok(Some(self.page.memory() - memory_before))
    }
}

pub struct TableValues {
    pub table: TableAt,
    pager: KeyPager,
    collector: ValueCollector,
}

impl TableValues {
    /// Reads these slots of all rows.
    pub fn new(table: TableAt, slots: Vec<usize>, direction: Direction) -> Self {
        let ranges = vec![KeyRange::with_prefix(table.layout.version.keyspace.prefix())];
        let collector = ValueCollector {
            slots,
            filters: Vec::new(),
            forms: FxHashMap::default(),
            scratch: Vec::new(),
            page: ValuePage::default(),
        };
        Self { table, pager: KeyPager::new(ranges, direction), collector }
    }

    /// Starts again, with the rows of these keys that pass all filters. The ranges must ascend, and not overlap.
    pub fn restart(&mut self, ranges: Vec<KeyRange>, filters: Vec<ValueFilter>) {
        self.pager = KeyPager::new(ranges, self.pager.direction());
        self.collector.filters = filters;
    }

    /// Returns the next row's value for each slot.
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<impl Iterator<Item = ScannedValue<'_>>>> {
        let row = loop {
            match self.pager.next_of_page() {
                Some(number) => break number,
                None if self.pager.has_more_pages() => self.read_page()?,
                None => return Ok(None),
            }
        };
        let ValueCollector { slots, page, .. } = &self.collector;
        let first = row * slots.len();
        Ok(Some((first..first + slots.len()).map(|index| page.get(index))))
    }

    fn read_page(&mut self) -> Result<()> {
        let Self { table, pager, collector } = self;
        collector.page.clear();
        pager.read_page(table, |change| collector.collect(table, change))
    }
}
