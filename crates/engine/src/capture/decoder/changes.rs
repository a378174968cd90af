//! Row images to keys and `jsonb`. This is the decoder's hot path.

use std::convert::Infallible;

use binlog::rows::{Field, Image, RowReader, RowsEvent, RowsKind};
use model::change::Op;
use model::jsonb::{Cells, Kind, TooLarge, Value, write_object};
use model::layout::Layout;
use model::value::Unreadable;

use super::generated::Computed;
use super::{Decoder, DecoderHost};
use crate::capture::batch::{PARTIAL, RowBuffer, Step};

#[derive(Debug, thiserror::Error)]
pub(super) enum Unhandled {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("the row image leaves out columns that cannot be filled in")]
    Incomplete,
}

#[derive(Default)]
pub(super) struct Scratch {
    row: Cells,
    /// The old values of an update, in the order of `changed`.
    old: Cells,
    changed: Vec<usize>,
    /// The text behind the coming rows, until one of them is captured.
    statement: Option<String>,
    /// The bytes of statements in the batch.
    pub text_size: usize,
}

impl Scratch {
    pub fn announce(&mut self, text: &[u8]) {
        self.statement = Some(String::from_utf8_lossy(text).into_owned());
    }

    pub fn forget_statement(&mut self) {
        self.statement = None;
    }
}

impl<O: DecoderHost> Decoder<O> {
    pub(super) fn push_statement(&mut self, keep: bool) {
        if let Some(text) = self.scratch.statement.take() {
            self.scratch.text_size += text.len();
            self.push(Step::Statement(keep.then_some(text)));
        }
    }

    pub(super) fn changes(
        &mut self,
        layout: &Layout,
        reader: &RowReader,
        event: &RowsEvent<'_>,
        computed: &Computed,
    ) -> Result<(), Unhandled> {
        // A statement may spell out the value of an excluded column.
        self.push_statement(!self.filter.excludes_columns());
        let start = self.batch.rows.size();
        let mut writer = Writer { layout, reader, scratch: &mut self.scratch, out: &mut self.batch.rows };
        let (mut before, mut after) = (Image::default(), Image::default());
        let mut rows = reader.rows(event)?;
        let mut images = 0;
        while let Some(kind) = rows.next(&mut before, &mut after)? {
            if kind != RowsKind::Insert {
                computed.fill(images, &mut before);
                images += 1;
            }
            if kind != RowsKind::Delete {
                computed.fill(images, &mut after);
                images += 1;
            }
            match kind {
                RowsKind::Insert => writer.whole(Op::Insert, &after.fields)?,
                RowsKind::Delete if writer.is_whole(&before.fields) => writer.whole(Op::Delete, &before.fields)?,
                RowsKind::Delete => writer.partial(&before.fields, None)?,
                RowsKind::Update if writer.is_whole(&before.fields) => writer.update(&before.fields, &after.fields)?,
                RowsKind::Update => writer.partial(&before.fields, Some(&after.fields))?,
            }
        }
        let (range, cascades) = (start..self.batch.rows.size(), event.cascades_unlogged());
        self.push(Step::Rows { table: layout.version.table, version: layout.version.id, range, cascades });
        Ok(())
    }
}

struct Writer<'a> {
    layout: &'a Layout,
    reader: &'a RowReader,
    scratch: &'a mut Scratch,
    out: &'a mut RowBuffer,
}

impl Writer<'_> {
    fn is_whole(&self, fields: &[Field<'_>]) -> bool {
        self.layout.indexes.iter().all(|&index| fields[index] != Field::Absent)
    }

    fn whole(&mut self, op: Op, fields: &[Field<'_>]) -> Result<(), Unhandled> {
        let (layout, row) = (self.layout, &mut self.scratch.row);
        row.clear();
        for &index in &layout.indexes {
            row.push_with(|out| value(self.reader, index, fields[index], Field::Absent, out))?;
        }
        self.out.push(&[op as u8]);
        push_key(self.out, layout, |slot| row.get(slot));
        self.out.push_with(|out| layout.write_row(row, out))?;
        self.out.push(&[]);
        self.out.push(&[]);
        Ok(())
    }

    /// Decodes an old value only where its bytes differ from the new one's.
    fn update(&mut self, before: &[Field<'_>], after: &[Field<'_>]) -> Result<(), Unhandled> {
        let (layout, Scratch { row, old, changed, .. }) = (self.layout, &mut *self.scratch);
        row.clear();
        old.clear();
        changed.clear();
        for (slot, &index) in layout.indexes.iter().enumerate() {
            let field = match after[index] {
                Field::Absent if !layout.column(slot).generated => before[index],
                field => field,
            };
            row.push_with(|out| value(self.reader, index, field, before[index], out))?;
            if field != before[index] {
                old.push_with(|out| value(self.reader, index, before[index], Field::Absent, out))?;
                changed.push(slot);
                if old.get(changed.len() - 1) == row.get(slot) {
                    old.pop();
                    changed.pop();
                }
            }
        }
        let hidden = !layout.version.omitted.is_empty() && before != after;
        if changed.is_empty() && !hidden {
            return Ok(());
        }
        let rekeyed = layout.key.iter().any(|slot| changed.contains(slot));
        self.out.push(&[if rekeyed { Op::Rekey } else { Op::Update } as u8]);
        push_key(self.out, layout, |slot| row.get(slot));
        self.out.push_with(|out| layout.write_row(row, out))?;
        self.out.push_with(|out| write_some(layout, changed, old, out))?;
        if rekeyed {
            push_key(self.out, layout, |slot| changed.binary_search(&slot).map_or(row.get(slot), |at| old.get(at)));
        } else {
            self.out.push(&[]);
        }
        Ok(())
    }

    /// A minimal image, which the recorder completes from the stored row.
    fn partial(&mut self, before: &[Field<'_>], after: Option<&[Field<'_>]>) -> Result<(), Unhandled> {
        let (layout, Scratch { row, old: set, changed, .. }) = (self.layout, &mut *self.scratch);
        if !layout.has_key() {
            return Err(Unhandled::Incomplete);
        }
        row.clear();
        set.clear();
        changed.clear();
        for (slot, &index) in layout.indexes.iter().enumerate() {
            let field = if layout.key.contains(&slot) { before[index] } else { Field::Null };
            row.push_with(|out| value(self.reader, index, field, Field::Absent, out))?;
            if let Some(after) = after.filter(|after| after[index] != Field::Absent || layout.column(slot).generated) {
                set.push_with(|out| value(self.reader, index, after[index], before[index], out))?;
                changed.push(slot);
            }
        }
        self.out.push(&[PARTIAL]);
        push_key(self.out, layout, |slot| row.get(slot));
        self.out.push_with(|out| after.map_or(Ok(()), |_| write_some(layout, changed, set, out)))?;
        self.out.push(&[]);
        self.out.push(&[]);
        Ok(())
    }
}

fn value(
    reader: &RowReader,
    index: usize,
    field: Field<'_>,
    before: Field<'_>,
    out: &mut Vec<u8>,
) -> Result<Kind, Unhandled> {
    match (field, before) {
        (Field::Null, _) => Ok(Kind::Null),
        (Field::Bytes(bytes), _) => Ok(reader.write(index, bytes, out)?),
        (Field::Computed(value), _) => {
            out.extend_from_slice(value.bytes);
            Ok(value.kind)
        }
        (Field::JsonDiff(diff), Field::Bytes(document)) => Ok(reader.write_patched(document, diff, out)?),
        (Field::JsonDiff(_) | Field::Absent, _) => Err(Unhandled::Incomplete),
    }
}

fn push_key<'a>(out: &mut RowBuffer, layout: &'a Layout, value: impl Fn(usize) -> Value<'a>) {
    let Ok(()) = out.push_with::<Infallible>(|out| {
        if layout.has_key() {
            layout.write_key(value, out);
        }
        Ok(())
    });
}

fn write_some(layout: &Layout, slots: &[usize], values: &Cells, out: &mut Vec<u8>) -> Result<(), TooLarge> {
    write_object(slots.iter().map(|&slot| layout.column(slot).name.as_str()).zip(values.iter()), out)
}
