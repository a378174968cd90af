//! Fills in the generated columns that MariaDB 11.8 leaves out of the images of updates and deletes.
//!
//! MySQL's expressions are never imitated. The server is given the values of the other columns, and computes them.

use binlog::rows::{Field, Image, RowReader, RowsEvent, RowsKind};
use model::formulas::Formulas;
use model::jsonb::{Cells, Value};
use model::layout::Layout;

use super::decode_context::DecodeContext;
use super::host::DecoderHost;
use super::inspection_cache::InspectionCache;
use crate::capture::catalog_snapshot::definitions_agree;

/// The values of the generated columns for one rows event.
#[derive(Default)]
pub(super) struct GeneratedValues {
    /// The columns' indexes in the table's definition.
    columns: Vec<usize>,
    /// The columns' values, for each image of the event in turn: a delete has one image, and an update two.
    images: Vec<Cells>,
}

impl GeneratedValues {
    /// Has the server compute what the event lacks. The result is empty if nothing is lacking, or if the server's
    /// formulas may not be those of the event's time.
    pub fn compute<H: DecoderHost>(
        inspections: &mut InspectionCache,
        cx: &mut DecodeContext<'_, H>,
        layout: &Layout,
        reader: &RowReader,
        event: &RowsEvent<'_>,
    ) -> Result<Self, H::Error> {
        if event.kind == RowsKind::Insert || !lacks_only_generated(layout, reader, event) {
            return Ok(Self::default());
        }
        if let Some(inspection) = inspections.get(cx, &layout.version.name)?
            && let Some(formulas) = &inspection.formulas
            && definitions_agree(&layout.version.definition, &formulas.definition)
            && let Some(inputs) = event_inputs(formulas, reader, event)
        {
            let images = cx.host.compute(formulas, &inputs)?.unwrap_or_default();
            let columns = formulas.expressions.iter().map(|(column, _)| *column).collect();
            return Ok(Self { columns, images });
        }
        Ok(Self::default())
    }

    /// Completes the image with that number. The image stays as it is if nothing was computed.
    pub fn fill<'a>(&'a self, number: usize, image: &mut Image<'a>) {
        let Some(values) = self.images.get(number) else { return };
        for (&column, value) in self.columns.iter().zip(values.iter()) {
            if image.fields[column] == Field::Absent {
                image.fields[column] = Field::Computed(value);
            }
        }
    }
}

/// Whether the before images lack some columns, all of them generated. All rows of an event have the same columns, so
/// the first one tells.
fn lacks_only_generated(layout: &Layout, reader: &RowReader, event: &RowsEvent<'_>) -> bool {
    let columns = &layout.version.definition.columns;
    if !columns.iter().any(|column| column.generated) {
        return false;
    }
    let mut before = Image::default();
    let mut after = Image::default();
    let Ok(mut rows) = reader.rows(event) else { return false };
    let Ok(Some(_)) = rows.next(&mut before, &mut after) else { return false };
    let mut lacks_any = false;
    for (column, field) in columns.iter().zip(&before.fields) {
        if *field == Field::Absent {
            if !column.generated {
                return false;
            }
            lacks_any = true;
        }
    }
    lacks_any
}

/// Returns the values that the formulas need, for each image of the event, or `None` if any cannot be read.
fn event_inputs(formulas: &Formulas, reader: &RowReader, event: &RowsEvent<'_>) -> Option<Vec<Cells>> {
    let mut before = Image::default();
    let mut after = Image::default();
    let mut rows = reader.rows(event).ok()?;
    let mut inputs = Vec::new();
    while let Some(kind) = rows.next(&mut before, &mut after).ok()? {
        if kind != RowsKind::Insert {
            inputs.push(image_inputs(formulas, reader, &before)?);
        }
        if kind != RowsKind::Delete {
            inputs.push(image_inputs(formulas, reader, &after)?);
        }
    }
    Some(inputs)
}

fn image_inputs(formulas: &Formulas, reader: &RowReader, image: &Image<'_>) -> Option<Cells> {
    let mut values = Cells::default();
    for &column in &formulas.inputs {
        match image.fields.get(column)? {
            Field::Null => values.push(Value::NULL),
            Field::Bytes(bytes) => values.push_with(|out| reader.write(column, bytes, out)).ok()?,
            _ => return None,
        }
    }
    Some(values)
}
