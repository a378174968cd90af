//! Turns row images into keys and `jsonb`. This is the decoder's hot path.
//!
//! Each changed row becomes five strings in the batch's [`RowBuffer`], which [`RowBuffer::changes`] reads back:
//!
//! | change  | letter    | key    | image               | previous                | old key |
//! |---------|-----------|--------|---------------------|-------------------------|---------|
//! | insert  | its `Op`  | key    | the new row         |                         |         |
//! | delete  | its `Op`  | key    | the old row         |                         |         |
//! | update  | its `Op`  | key    | the new row         | the values it replaced  |         |
//! | rekey   | its `Op`  | new    | the new row         | the values it replaced  | old     |
//! | partial | `PARTIAL` | old    | the values it set   |                         |         |
//!
//! An *index* is a column's place in the table's definition, and a *slot* is its place in the `jsonb` object.

use std::convert::Infallible;
use std::ops::Range;

use binlog::rows::{Field, RowReader, RowsEvent, RowsKind};
use model::change::Op;
use model::jsonb::{Cells, Kind, TooLarge, Value, write_object};
use model::layout::Layout;
use model::value::Unreadable;

use super::generated::GeneratedValues;
use crate::capture::batch::{PARTIAL, RowBuffer};

#[derive(Debug, thiserror::Error)]
pub(super) enum RowEncodingError {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("the row image leaves out columns that cannot be filled in")]
    Incomplete,
}

/// The encoder's fields are buffers, which each row reuses so that it need not allocate.
#[derive(Default)]
pub(super) struct RowEncoder {
    /// The row's values, by slot.
    row: Cells,
    /// The slots that an update changed, in ascending order.
    changed_slots: Vec<usize>,
    /// A value for each changed slot: the old one for a whole update, and the new one for a partial update.
    changed_values: Cells,
}

impl RowEncoder {
    /// Appends the event's changes to `out`, and returns the range that they take.
    pub fn encode(
        &mut self,
        layout: &Layout,
        reader: &RowReader,
        event: &RowsEvent<'_>,
        generated: &GeneratedValues,
        out: &mut RowBuffer,
    ) -> Result<Range<usize>, RowEncodingError> {
        let start = out.size();
        let mut before = reader.empty_image();
        let mut after = reader.empty_image();
        let mut rows = reader.rows(event)?;
        let mut image_number = 0;
        while let Some(kind) = rows.next(&mut before, &mut after)? {
            if kind != RowsKind::Insert {
                generated.fill(image_number, &mut before);
                image_number += 1;
            }
            if kind != RowsKind::Delete {
                generated.fill(image_number, &mut after);
                image_number += 1;
            }
            match kind {
                RowsKind::Insert => self.whole_row(layout, reader, Op::Insert, &after.fields, out)?,
                RowsKind::Delete if is_whole(layout, &before.fields) => {
                    self.whole_row(layout, reader, Op::Delete, &before.fields, out)?
                }
                RowsKind::Update if is_whole(layout, &before.fields) => {
                    self.whole_update(layout, reader, &before.fields, &after.fields, out)?
                }
                RowsKind::Delete => self.partial_change(layout, reader, &before.fields, None, out)?,
                RowsKind::Update => self.partial_change(layout, reader, &before.fields, Some(&after.fields), out)?,
            }
        }
        Ok(start..out.size())
    }

    /// Encodes an insert, or a delete whose image has every stored column.
    fn whole_row(
        &mut self,
        layout: &Layout,
        reader: &RowReader,
        op: Op,
        fields: &[Field<'_>],
        out: &mut RowBuffer,
    ) -> Result<(), RowEncodingError> {
        self.row.clear();
        for &index in &layout.indexes {
            self.row.push_with(|out| write_value(reader, index, fields[index], Field::Absent, out))?;
        }
        out.push(&[op as u8]);
        push_key(out, layout, |slot| self.row.get(slot));
        out.push_with(|out| layout.write_row(&self.row, out))?;
        out.push(&[]);
        out.push(&[]);
        Ok(())
    }

    /// Encodes an update whose before image has every stored column. An update that changed nothing is left out.
    fn whole_update(
        &mut self,
        layout: &Layout,
        reader: &RowReader,
        before: &[Field<'_>],
        after: &[Field<'_>],
        out: &mut RowBuffer,
    ) -> Result<(), RowEncodingError> {
        self.compare_images(layout, reader, before, after)?;
        let may_change_excluded_column = !layout.version.omitted.is_empty() && before != after;
        if self.changed_slots.is_empty() && !may_change_excluded_column {
            return Ok(());
        }
        let changes_key = layout.key.iter().any(|slot| self.changed_slots.contains(slot));
        let op = if changes_key { Op::Rekey } else { Op::Update };
        out.push(&[op as u8]);
        push_key(out, layout, |slot| self.row.get(slot));
        out.push_with(|out| layout.write_row(&self.row, out))?;
        out.push_with(|out| self.write_changed_values(layout, out))?;
        if changes_key {
            push_key(out, layout, |slot| self.old_value(slot));
        } else {
            out.push(&[]);
        }
        Ok(())
    }

    /// Fills the buffers with an update's new row, and the old values that differ from it. An old value is decoded only
    /// where its bytes differ from the new one's.
    fn compare_images(
        &mut self,
        layout: &Layout,
        reader: &RowReader,
        before: &[Field<'_>],
        after: &[Field<'_>],
    ) -> Result<(), RowEncodingError> {
        self.clear();
        for (slot, &index) in layout.indexes.iter().enumerate() {
            let old = before[index];
            // A column that the after image leaves out is unchanged, unless it is generated.
            let new = match after[index] {
                Field::Absent if !layout.column(slot).generated => old,
                field => field,
            };
            self.row.push_with(|out| write_value(reader, index, new, old, out))?;
            if new == old {
                continue;
            }
            self.changed_values.push_with(|out| write_value(reader, index, old, Field::Absent, out))?;
            // Different bytes can still decode to the same value.
            if self.changed_values.get(self.changed_slots.len()) == self.row.get(slot) {
                self.changed_values.pop();
            } else {
                self.changed_slots.push(slot);
            }
        }
        Ok(())
    }

    /// Encodes a change with a minimal image, which the recorder completes from the stored row. A delete has no
    /// `after`.
    fn partial_change(
        &mut self,
        layout: &Layout,
        reader: &RowReader,
        before: &[Field<'_>],
        after: Option<&[Field<'_>]>,
        out: &mut RowBuffer,
    ) -> Result<(), RowEncodingError> {
        if !layout.has_key() {
            return Err(RowEncodingError::Incomplete);
        }
        self.clear();
        for (slot, &index) in layout.indexes.iter().enumerate() {
            // The row serves only to make the key.
            let field = if layout.key.contains(&slot) { before[index] } else { Field::Null };
            self.row.push_with(|out| write_value(reader, index, field, Field::Absent, out))?;
            // A generated column may have changed even if the image leaves it out, and the change is then incomplete.
            if let Some(after) = after
                && (after[index] != Field::Absent || layout.column(slot).generated)
            {
                self.changed_values.push_with(|out| write_value(reader, index, after[index], before[index], out))?;
                self.changed_slots.push(slot);
            }
        }
        out.push(&[PARTIAL]);
        push_key(out, layout, |slot| self.row.get(slot));
        if after.is_some() {
            out.push_with(|out| self.write_changed_values(layout, out))?;
        } else {
            out.push(&[]);
        }
        out.push(&[]);
        out.push(&[]);
        Ok(())
    }

    /// Returns the value that a slot had before a whole update.
    fn old_value(&self, slot: usize) -> Value<'_> {
        match self.changed_slots.binary_search(&slot) {
            Ok(place) => self.changed_values.get(place),
            Err(_) => self.row.get(slot),
        }
    }

    fn write_changed_values(&self, layout: &Layout, out: &mut Vec<u8>) -> Result<(), TooLarge> {
        let names = self.changed_slots.iter().map(|&slot| layout.column(slot).name.as_str());
        write_object(names.zip(self.changed_values.iter()), out)
    }

    fn clear(&mut self) {
        self.row.clear();
        self.changed_slots.clear();
        self.changed_values.clear();
    }
}

/// Whether the image has every stored column.
fn is_whole(layout: &Layout, fields: &[Field<'_>]) -> bool {
    layout.indexes.iter().all(|&index| fields[index] != Field::Absent)
}

/// Appends a field's value. `before` is the column's old field, to which the edits of a partial JSON update apply.
fn write_value(
    reader: &RowReader,
    index: usize,
    field: Field<'_>,
    before: Field<'_>,
    out: &mut Vec<u8>,
) -> Result<Kind, RowEncodingError> {
    match (field, before) {
        (Field::Null, _) => Ok(Kind::Null),
        (Field::Bytes(bytes), _) => Ok(reader.write(index, bytes, out)?),
        (Field::Computed(value), _) => {
            out.extend_from_slice(value.bytes);
            Ok(value.kind)
        }
        (Field::JsonDiff(diff), Field::Bytes(document)) => Ok(reader.write_patched(document, diff, out)?),
        (Field::JsonDiff(_) | Field::Absent, _) => Err(RowEncodingError::Incomplete),
    }
}

/// Appends the key of the row that has `value` in each slot. The key is empty for a table without one.
fn push_key<'a>(out: &mut RowBuffer, layout: &'a Layout, value: impl Fn(usize) -> Value<'a>) {
    let Ok(()) = out.push_with::<Infallible>(|out| {
        if layout.has_key() {
            layout.write_key(value, out);
        }
        Ok(())
    });
}
