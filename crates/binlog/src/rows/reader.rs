//! Reads a rows event as changes to the columns of a definition. A field is decoded only when it is asked for.
//!
//! The binlog can hold more columns than the definition: MariaDB's hidden ones, and those that the MySQL user may not
//! read. With MariaDB's system versioning it also holds more rows, as old versions stay in the table. The reader hides
//! both.

use model::jsonb::Kind;
use model::schema::{Definition, Versioning};
use model::server::Server;
use model::value::Unreadable;

use super::event::{DAMAGED_ROWS, RowsEvent, RowsKind};
use super::table_map::TableMap;
use super::value_format::ValueFormat;
use super::walker::{Field, Framing, RowWalker};
use super::{agreement, json, json_diff};
use crate::bytes::Malformed;

/// A row before or after a change.
#[derive(Clone, Debug, Default)]
pub struct Image<'a> {
    /// There is a field for each column of the definition. All are absent in an insert's before image and in a delete's
    /// after image.
    pub fields: Vec<Field<'a>>,
}

/// Reads the rows of one table map.
#[derive(Clone, Debug)]
pub struct RowReader {
    /// These two have an entry for each logged column.
    framings: Vec<Framing>,
    formats: Vec<ValueFormat>,
    /// For each column of the definition, this holds its index among the logged columns.
    logged_indexes: Vec<usize>,
    /// Whether other logged columns lie before or between those of the definition.
    has_holes: bool,
    /// The index of the logged column that ends the period of system versioning.
    period_end: Option<usize>,
    server: Server,
}

impl RowReader {
    /// Fails with a phrase that says how the map disagrees with the definition.
    pub fn new(map: &TableMap, definition: &Definition) -> Result<Self, String> {
        let logged = map.columns.as_ref().map_err(Unreadable::to_string)?;
        let agreed = agreement::agree(logged, definition, map.server)?;
        let (framings, formats) = agreed.into_iter().map(|column| (column.framing, column.format)).unzip();
        let column_count = definition.columns.len();
        let logged_indexes = match &definition.granted {
            Some(granted) => granted.places.clone(),
            None => (0..column_count).collect(),
        };
        let has_holes = !logged_indexes.iter().copied().eq(0..column_count);
        let period_end = period_end(definition)?;
        Ok(Self { framings, formats, logged_indexes, has_holes, period_end, server: map.server })
    }

    /// Tells whether the map lays its rows out as the definition does, whatever it names the columns.
    pub fn fits(map: &TableMap, definition: &Definition) -> bool {
        map.columns.as_ref().is_ok_and(|logged| agreement::has_layout(logged, definition, map.server))
    }

    pub fn rows<'a>(&'a self, event: &'a RowsEvent<'_>) -> Result<Rows<'a>, Unreadable> {
        Ok(Rows { reader: self, kind: event.kind, walker: RowWalker::new(&self.framings, event)? })
    }

    /// Returns an image for [`Rows::next`] to fill.
    pub fn empty_image<'a>(&self) -> Image<'a> {
        Image { fields: Vec::with_capacity(self.framings.len()) }
    }

    /// Appends the value of a [`Field::Bytes`]. `column` is an index into the definition's columns.
    #[inline]
    pub fn write(&self, column: usize, bytes: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        let logged_index = *self.logged_indexes.get(column).ok_or(DAMAGED_ROWS)?;
        self.formats.get(logged_index).ok_or(DAMAGED_ROWS)?.write(bytes, out)
    }

    /// Appends the value of a [`Field::JsonDiff`], given the column's bytes in the before image.
    pub fn write_patched(&self, before: &[u8], diff: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        json::write_value(self.server, |documents, out| json_diff::write(before, diff, documents, out), out)
    }

    /// Tells whether an image of all logged columns is a current row, as opposed to a history row of system versioning.
    /// `if_left_out` is the answer for an image that does not hold the period's end.
    fn is_current(&self, image: &Image<'_>, if_left_out: Option<bool>) -> Result<bool, Unreadable> {
        let Some(end) = self.period_end else { return Ok(true) };
        match image.fields.get(end) {
            Some(Field::Bytes(bytes)) => Ok(is_open_ended(bytes)),
            _ => if_left_out.ok_or(Unreadable::Unsupported("a system-versioned row without its ROW END column")),
        }
    }

    /// Narrows an image of all logged columns to those of the definition. A row that is not current has only absent
    /// fields.
    #[inline]
    fn narrow(&self, image: &mut Image<'_>, is_current: bool) {
        if !is_current {
            image.fields.clear();
        } else if self.has_holes {
            for (index, &logged_index) in self.logged_indexes.iter().enumerate() {
                image.fields[index] = image.fields[logged_index];
            }
        }
        image.fields.resize(self.logged_indexes.len(), Field::Absent);
    }
}

fn period_end(definition: &Definition) -> Result<Option<usize>, &'static str> {
    match definition.versioning {
        None => Ok(None),
        // The hidden start and end follow the visible columns.
        Some(Versioning::Hidden) => Ok(Some(definition.columns.len() + 1)),
        Some(Versioning::Declared { end }) => {
            let index = definition.columns.iter().position(|column| column.id == end);
            index.map(Some).ok_or("the period's end is no column")
        }
    }
}

/// The period of a current row ends at the last `TIMESTAMP(6)`, which is in 2038, or from MariaDB 11.5 on in 2106. If
/// the table is versioned by transaction, it ends at the greatest transaction id.
fn is_open_ended(period_end: &[u8]) -> bool {
    matches!(period_end, [0x7F | 0xFF, 0xFF, 0xFF, 0xFF, 0x0F, 0x42, 0x3F]) || period_end == [0xFF; 8]
}

/// The changes in one rows event.
pub struct Rows<'a> {
    reader: &'a RowReader,
    kind: RowsKind,
    walker: RowWalker<'a>,
}

impl<'a> Rows<'a> {
    /// Fills the images with the next change to the table's current rows. So with system versioning, history rows are
    /// skipped, and an update that closes a row's period is a delete.
    pub fn next(&mut self, before: &mut Image<'a>, after: &mut Image<'a>) -> Result<Option<RowsKind>, Unreadable> {
        while self.walker.has_more_rows() {
            let mut was_current = false;
            if self.kind != RowsKind::Insert {
                self.read_before(before).map_err(|Malformed| DAMAGED_ROWS)?;
                was_current = self.reader.is_current(before, None)?;
            }
            let mut is_current = false;
            if self.kind != RowsKind::Delete {
                self.read_after(after).map_err(|Malformed| DAMAGED_ROWS)?;
                // An update that leaves the period's end out has not changed it.
                let if_left_out = (self.kind == RowsKind::Update).then_some(was_current);
                is_current = self.reader.is_current(after, if_left_out)?;
            }
            self.reader.narrow(before, was_current);
            self.reader.narrow(after, is_current);
            match (was_current, is_current) {
                (false, true) => return Ok(Some(RowsKind::Insert)),
                (true, true) => return Ok(Some(RowsKind::Update)),
                (true, false) => return Ok(Some(RowsKind::Delete)),
                (false, false) => {}
            }
        }
        Ok(None)
    }

    fn read_before(&mut self, image: &mut Image<'a>) -> Result<(), Malformed> {
        image.fields.resize(self.reader.framings.len(), Field::Absent);
        let fields = image.fields.as_mut_slice();
        self.walker.before_image(|index, field| fields[index] = field)
    }

    fn read_after(&mut self, image: &mut Image<'a>) -> Result<(), Malformed> {
        let options = self.walker.value_options()?;
        if !options.are_known() {
            return Err(Malformed);
        }
        image.fields.resize(self.reader.framings.len(), Field::Absent);
        let fields = image.fields.as_mut_slice();
        self.walker.after_image(options, |index, field| fields[index] = field)
    }
}
