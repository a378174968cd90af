//! Fills in the generated columns that MariaDB 11.8 leaves out of the images of updates and deletes.
//!
//! MySQL's expressions are never imitated. The server is given the values of the other columns, and computes them.

use binlog::rows::{Field, Image, RowReader, RowsEvent, RowsKind};
use model::formulas::Formulas;
use model::jsonb::{Cells, Value};
use model::layout::Layout;
use model::resume_point::ResumePoint;
use model::server::Server;

use super::{Decoder, DecoderHost};
use crate::capture::survey::agrees;

/// The generated columns for one rows event.
#[derive(Default)]
pub(super) struct Computed {
    /// Their indexes in the table's definition.
    columns: Vec<usize>,
    /// Their values, for each image of the event in turn: a delete has one image, and an update two.
    images: Vec<Cells>,
}

impl Computed {
    /// Completes the image with that number. It stays as it is if nothing was computed.
    pub fn fill<'a>(&'a self, number: usize, image: &mut Image<'a>) {
        let Some(values) = self.images.get(number) else { return };
        for (&column, value) in self.columns.iter().zip(values.iter()) {
            if image.fields[column] == Field::Absent {
                image.fields[column] = Field::Computed(value);
            }
        }
    }
}

impl<O: DecoderHost> Decoder<O> {
    pub(super) fn compute_generated(
        &mut self,
        layout: &Layout,
        reader: &RowReader,
        event: &RowsEvent<'_>,
        server: Server,
        at: &ResumePoint,
    ) -> Result<Computed, O::Error> {
        if !server.is_mariadb() || event.kind == RowsKind::Insert || !lacks_only_generated(layout, reader, event) {
            return Ok(Computed::default());
        }
        let formulas = self.inspection(&layout.version.name, at)?.and_then(|found| found.formulas.clone());
        let Some(formulas) = formulas.filter(|found| agrees(&layout.version.definition, &found.definition)) else {
            return Ok(Computed::default());
        };
        let Some(inputs) = inputs(&formulas, reader, event) else { return Ok(Computed::default()) };
        let images = self.outside.compute(&formulas, &inputs)?.unwrap_or_default();
        Ok(Computed { columns: formulas.expressions.iter().map(|(column, _)| *column).collect(), images })
    }
}

/// All rows of an event have the same columns, so the first one tells.
fn lacks_only_generated(layout: &Layout, reader: &RowReader, event: &RowsEvent<'_>) -> bool {
    let columns = &layout.version.definition.columns;
    if !columns.iter().any(|column| column.generated) {
        return false;
    }
    let (mut before, mut after) = (Image::default(), Image::default());
    let has_row = reader.rows(event).is_ok_and(|mut rows| matches!(rows.next(&mut before, &mut after), Ok(Some(_))));
    let mut absent = columns.iter().zip(&before.fields).filter(|(_, field)| **field == Field::Absent).peekable();
    has_row && absent.peek().is_some() && absent.all(|(column, _)| column.generated)
}

/// The values that the formulas need, for each image of the event.
fn inputs(formulas: &Formulas, reader: &RowReader, event: &RowsEvent<'_>) -> Option<Vec<Cells>> {
    let values_of = |image: &Image<'_>| {
        let mut values = Cells::default();
        for &column in &formulas.inputs {
            match image.fields.get(column)? {
                Field::Null => values.push(Value::NULL),
                Field::Bytes(bytes) => values.push_with(|out| reader.write(column, bytes, out)).ok()?,
                _ => return None,
            }
        }
        Some(values)
    };
    let (mut before, mut after) = (Image::default(), Image::default());
    let mut rows = reader.rows(event).ok()?;
    let mut inputs = Vec::new();
    while let Some(kind) = rows.next(&mut before, &mut after).ok()? {
        if kind != RowsKind::Insert {
            inputs.push(values_of(&before)?);
        }
        if kind != RowsKind::Delete {
            inputs.push(values_of(&after)?);
        }
    }
    Some(inputs)
}
