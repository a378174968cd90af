//! Cuts the rows of an event into fields. It needs to know only where each value ends, and not what it means.
//!
//! ```text
//! insert:          after image
//! delete:          before image
//! update:          before image | after image
//! partial update:  before image | value options | bitmap of the JSON columns that hold edits | after image
//!
//! image:           a NULL bit for each column that is present | the value of each of those that is not NULL
//! ```
//!
//! The event says once, for all its rows, which columns are present in each of the two images.

use model::jsonb::Value;
use model::value::Unreadable;

use super::column::ColumnLayout;
use super::decimal;
use super::event::{DAMAGED_ROWS, RowsEvent};
use super::temporal::Temporal;
use crate::bytes::{Bitmap, ByteReader, Malformed};

/// This is the only flag that is defined for a partial update's `binlog_row_value_options`.
const PARTIAL_JSON: usize = 1;

/// What a row image holds for one column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    /// The column is left out of a minimal image.
    Absent,
    Null,
    Bytes(&'a [u8]),
    /// The column holds edits of the document in the before image.
    JsonDiff(&'a [u8]),
    /// The log left the column out, and the server has computed it since.
    Computed(Value<'a>),
}

/// Says where a column's value ends.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    /// Every value takes this many bytes.
    Fixed(usize),
    /// Each value follows its length, which takes this many bytes.
    Prefixed(usize),
}

impl Extent {
    /// Returns `None` for an old temporal type, whose size the table map does not give.
    pub fn of(layout: ColumnLayout) -> Option<Self> {
        Some(match layout {
            ColumnLayout::Integer { bytes } | ColumnLayout::Enum { bytes } | ColumnLayout::Set { bytes } => {
                Self::Fixed(bytes.into())
            }
            ColumnLayout::Decimal { precision, scale } => Self::Fixed(decimal::size(precision, scale)),
            ColumnLayout::Float => Self::Fixed(4),
            ColumnLayout::Double => Self::Fixed(8),
            ColumnLayout::Bit { bits } => Self::Fixed(bits.div_ceil(8).into()),
            ColumnLayout::Year => Self::Fixed(1),
            ColumnLayout::Date => Self::Fixed(3),
            ColumnLayout::Temporal { shape, digits } => Self::Fixed(Temporal { shape, digits, old: false }.size()),
            ColumnLayout::OldTemporal { .. } => return None,
            ColumnLayout::Char { bytes } | ColumnLayout::VarChar { bytes, .. } => {
                Self::Prefixed(if bytes > 255 { 2 } else { 1 })
            }
            ColumnLayout::Blob { length_bytes, .. }
            | ColumnLayout::Json { length_bytes }
            | ColumnLayout::Geometry { length_bytes }
            | ColumnLayout::Vector { length_bytes } => Self::Prefixed(length_bytes.into()),
        })
    }
}

/// All that the walker must know of a column.
#[derive(Clone, Copy, Debug)]
pub struct Framing {
    extent: Extent,
    /// A partial update has a bit for each JSON column.
    is_json: bool,
}

impl Framing {
    /// Returns `None` if the table map does not give the size of the column's values.
    pub fn of(layout: ColumnLayout) -> Option<Self> {
        Some(Self { extent: Extent::of(layout)?, is_json: matches!(layout, ColumnLayout::Json { .. }) })
    }

    /// Frames a temporal column whose digits are known, from the table map or from elsewhere.
    pub fn of_temporal(temporal: Temporal) -> Self {
        Self { extent: Extent::Fixed(temporal.size()), is_json: false }
    }
}

/// What a partial update logs between a row's two images. In any other event it is empty, and takes no bytes.
#[derive(Clone, Copy, Default)]
pub struct ValueOptions<'a> {
    flags: usize,
    /// This has a bit for each JSON column of the table, in the image or not, which is set if the column holds edits.
    json_diffs: Bitmap<'a>,
}

impl ValueOptions<'_> {
    /// Tells whether it is known what the options mean for the values that follow.
    pub fn are_known(self) -> bool {
        matches!(self.flags, 0 | PARTIAL_JSON)
    }
}

/// The columns that one of a row's two images holds.
#[derive(Clone, Copy)]
struct PresentColumns<'a> {
    bitmap: Bitmap<'a>,
    count: usize,
}

impl<'a> PresentColumns<'a> {
    fn new(bitmap: Bitmap<'a>, column_count: usize) -> Self {
        Self { bitmap, count: (0..column_count).filter(|&index| bitmap.has(index)).count() }
    }
}

/// Walks through the images of one event. Its user asks for the parts of each row in the order of the diagram above.
pub struct RowWalker<'a> {
    framings: &'a [Framing],
    is_partial: bool,
    before: PresentColumns<'a>,
    after: PresentColumns<'a>,
    bytes: ByteReader<'a>,
}

impl<'a> RowWalker<'a> {
    /// `framings` has an entry for each column of the event's table map.
    pub fn new(framings: &'a [Framing], event: &'a RowsEvent<'_>) -> Result<Self, Unreadable> {
        if event.column_count != framings.len() {
            return Err(DAMAGED_ROWS);
        }
        let before = PresentColumns::new(event.before_columns, event.column_count);
        let after = PresentColumns::new(event.after_columns, event.column_count);
        if before.count == 0 && after.count == 0 {
            // A minimal insert of nothing but defaults takes no bytes, so its rows cannot be counted.
            return Err(Unreadable::Unsupported("a row image with no columns"));
        }
        Ok(Self { framings, is_partial: event.is_partial, before, after, bytes: ByteReader::new(&event.rows) })
    }

    #[inline]
    pub fn has_more_rows(&self) -> bool {
        !self.bytes.is_empty()
    }

    /// Calls `visit` with the index and the field of each column. The before image of an insert takes no bytes.
    #[inline]
    pub fn before_image(&mut self, visit: impl FnMut(usize, Field<'a>)) -> Result<(), Malformed> {
        self.image(self.before, Bitmap::default(), visit)
    }

    #[inline]
    pub fn value_options(&mut self) -> Result<ValueOptions<'a>, Malformed> {
        let flags = if self.is_partial { self.bytes.packed_usize()? } else { 0 };
        if flags == 0 {
            return Ok(ValueOptions::default());
        }
        let json_columns = self.framings.iter().filter(|framing| framing.is_json).count();
        Ok(ValueOptions { flags, json_diffs: self.bytes.bitmap(json_columns)? })
    }

    /// Calls `visit` with the index and the field of each column. The after image of a delete takes no bytes.
    #[inline]
    pub fn after_image(
        &mut self,
        options: ValueOptions<'a>,
        visit: impl FnMut(usize, Field<'a>),
    ) -> Result<(), Malformed> {
        self.image(self.after, options.json_diffs, visit)
    }

    #[inline]
    fn image(
        &mut self,
        present: PresentColumns<'a>,
        json_diffs: Bitmap<'a>,
        mut visit: impl FnMut(usize, Field<'a>),
    ) -> Result<(), Malformed> {
        let nulls = self.bytes.bitmap(present.count)?;
        let mut present_index = 0;
        let mut json_index = 0;
        for (index, framing) in self.framings.iter().enumerate() {
            let is_present = present.bitmap.has(index);
            let field = if !is_present {
                Field::Absent
            } else if nulls.has(present_index) {
                Field::Null
            } else {
                let bytes = match framing.extent {
                    Extent::Fixed(size) => self.bytes.take(size)?,
                    Extent::Prefixed(width) => self.bytes.prefixed_bytes(width)?,
                };
                if framing.is_json && json_diffs.has(json_index) { Field::JsonDiff(bytes) } else { Field::Bytes(bytes) }
            };
            visit(index, field);
            if is_present {
                present_index += 1;
            }
            if framing.is_json {
                json_index += 1;
            }
        }
        Ok(())
    }
}
