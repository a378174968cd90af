//! Cuts a rows event into rows and fields. A field is decoded only when it is asked for.

use model::jsonb::{Kind, Value};
use model::schema::{Definition, Versioning};
use model::server::Server;
use model::value::finish_document;

use super::agreement::{self, Extent, Slot};
use super::cursor::{Bitmap, Cursor};
use super::event::DAMAGED;
use super::format::Format;
use super::{RowsEvent, RowsKind, TableMap, Unreadable, json_diff};

/// The only flag in a partial update's `binlog_row_value_options`.
const PARTIAL_JSON: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    /// Left out of a minimal image.
    Absent,
    Null,
    Bytes(&'a [u8]),
    /// Edits of the document in the before image.
    JsonDiff(&'a [u8]),
    /// The log left it out, and the server has computed it since.
    Computed(Value<'a>),
}

#[derive(Clone, Debug, Default)]
pub struct Image<'a> {
    /// One for each column of the definition. All are absent in an insert's before image and a delete's after image.
    pub fields: Vec<Field<'a>>,
}

/// Reads the rows of one table map.
#[derive(Clone, Debug)]
pub struct RowReader {
    slots: Vec<Slot>,
    /// The slot of each of the definition's columns.
    places: Vec<usize>,
    /// Whether other slots lie between those.
    has_holes: bool,
    /// The slot that ends the period of system versioning.
    period_end: Option<usize>,
    server: Server,
}

impl RowReader {
    /// The error says how the map disagrees with the definition.
    pub fn new(map: &TableMap, definition: &Definition) -> Result<Self, String> {
        let slots = agreement::slots(map.columns.as_ref().map_err(Unreadable::to_string)?, definition, map.server)?;
        let visible = definition.columns.len();
        let period_end = definition.versioning.map(|versioning| match versioning {
            Versioning::Hidden => Ok(visible + 1),
            Versioning::Declared { end } => {
                definition.columns.iter().position(|column| column.id == end).ok_or("the period's end is no column")
            }
        });
        let places =
            definition.granted.as_ref().map_or_else(|| (0..visible).collect(), |granted| granted.places.clone());
        let has_holes = !places.iter().copied().eq(0..visible);
        Ok(Self { slots, places, has_holes, period_end: period_end.transpose()?, server: map.server })
    }

    /// Whether the map lays its rows out as the definition does, whatever it names the columns.
    pub fn fits(map: &TableMap, definition: &Definition) -> bool {
        map.columns.as_ref().is_ok_and(|logged| agreement::has_layout(logged, definition, map.server))
    }

    pub fn rows<'a>(&'a self, event: &'a RowsEvent<'_>) -> Result<Rows<'a>, Unreadable> {
        if event.width != self.slots.len() {
            return Err(DAMAGED);
        }
        let columns = event
            .present
            .map(|present| Columns { present, count: (0..event.width).filter(|index| present.has(*index)).count() });
        if columns.iter().all(|columns| columns.count == 0) {
            // A minimal insert of nothing but defaults takes no bytes, so its rows cannot be counted.
            return Err(Unreadable::Unsupported("a row image with no columns"));
        }
        Ok(Rows { reader: self, kind: event.kind, partial: event.partial, columns, cursor: Cursor(&event.rows) })
    }

    /// Appends the value of a [`Field::Bytes`].
    #[inline]
    pub fn write(&self, column: usize, bytes: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        self.places.get(column).and_then(|&place| self.slots.get(place)).ok_or(DAMAGED)?.format.write(bytes, out)
    }

    /// Appends the value of a [`Field::JsonDiff`], given the column's bytes in the before image.
    pub fn write_patched(&self, before: &[u8], diff: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        let start = out.len();
        finish_document(json_diff::write(before, diff, self.server, out)?, start, out)
    }
}

#[derive(Clone, Copy)]
struct Columns<'a> {
    present: Bitmap<'a>,
    count: usize,
}

pub struct Rows<'a> {
    reader: &'a RowReader,
    kind: RowsKind,
    partial: bool,
    columns: [Columns<'a>; 2],
    cursor: Cursor<'a>,
}

impl<'a> Rows<'a> {
    /// Fills the images with the next change to the table's current rows. So with system versioning history rows are
    /// passed over, and an update that closes a row's period is a delete.
    pub fn next(&mut self, before: &mut Image<'a>, after: &mut Image<'a>) -> Result<Option<RowsKind>, Unreadable> {
        while !self.cursor.is_empty() {
            let [first, second] = self.columns;
            let (mut was, mut is) = (false, false);
            if self.kind != RowsKind::Insert {
                self.read(first, Bitmap::default(), before).ok_or(DAMAGED)?;
                was = self.is_current(before, None)?;
            }
            if self.kind != RowsKind::Delete {
                let updates = self.kind == RowsKind::Update;
                let diffs = self.read_diffs().ok_or(DAMAGED)?;
                self.read(if updates { second } else { first }, diffs, after).ok_or(DAMAGED)?;
                is = self.is_current(after, updates.then_some(was))?;
            }
            for (image, exists) in [(&mut *before, was), (&mut *after, is)] {
                if !exists {
                    image.fields.clear();
                } else if self.reader.has_holes {
                    for (index, &place) in self.reader.places.iter().enumerate() {
                        image.fields[index] = image.fields[place];
                    }
                }
                image.fields.resize(self.reader.places.len(), Field::Absent);
            }
            match (was, is) {
                (false, true) => return Ok(Some(RowsKind::Insert)),
                (true, true) => return Ok(Some(RowsKind::Update)),
                (true, false) => return Ok(Some(RowsKind::Delete)),
                (false, false) => {}
            }
        }
        Ok(None)
    }

    /// One bit for each JSON column of the table, in the image or not.
    fn read_diffs(&mut self) -> Option<Bitmap<'a>> {
        match if self.partial { self.cursor.packed()? } else { 0 } {
            0 => Some(Bitmap::default()),
            PARTIAL_JSON => self
                .cursor
                .bitmap(self.reader.slots.iter().filter(|slot| matches!(slot.format, Format::Json(_))).count()),
            _ => None,
        }
    }

    fn read(&mut self, columns: Columns<'a>, diffs: Bitmap<'a>, image: &mut Image<'a>) -> Option<()> {
        let nulls = self.cursor.bitmap(columns.count)?;
        let (mut present, mut documents) = (0, 0);
        image.fields.resize(self.reader.slots.len(), Field::Absent);
        for (index, (slot, field)) in self.reader.slots.iter().zip(&mut image.fields).enumerate() {
            let is_json = matches!(slot.format, Format::Json(_));
            let is_present = columns.present.has(index);
            *field = if !is_present {
                Field::Absent
            } else if nulls.has(present) {
                Field::Null
            } else {
                let bytes = match slot.extent {
                    Extent::Fixed(size) => self.cursor.take(size)?,
                    Extent::Prefixed(width) => self.cursor.prefixed(width)?,
                };
                if is_json && diffs.has(documents) { Field::JsonDiff(bytes) } else { Field::Bytes(bytes) }
            };
            present += usize::from(is_present);
            documents += usize::from(is_json);
        }
        Some(())
    }

    /// `unchanged` is the answer for an image that leaves the period's end out.
    fn is_current(&self, image: &Image<'_>, unchanged: Option<bool>) -> Result<bool, Unreadable> {
        let Some(end) = self.reader.period_end else { return Ok(true) };
        match image.fields.get(end) {
            // The last `TIMESTAMP(6)`, in 2038 or from MariaDB 11.5 in 2106, or the greatest transaction id.
            Some(Field::Bytes(bytes)) => {
                Ok(matches!(bytes, [0x7F | 0xFF, 0xFF, 0xFF, 0xFF, 0x0F, 0x42, 0x3F]) || *bytes == [0xFF; 8])
            }
            _ => unchanged.ok_or(Unreadable::Unsupported("a versioned row without the end of its period")),
        }
    }
}
