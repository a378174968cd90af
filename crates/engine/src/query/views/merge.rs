//! The rows of several sources as one series.

use std::cmp::Ordering;
use std::iter::Peekable;

use model::error::Result;

use super::condition::ViewField;
use super::row::{ViewRow, ViewRows};
use crate::history::Direction;
use crate::query::source::Source;

/// An order by fields that [rise](ViewField::rises). With no field, one source follows the other.
#[derive(Clone, Debug)]
pub struct ViewOrder {
    pub fields: Vec<ViewField>,
    pub direction: Direction,
}

impl ViewOrder {
    fn compare<Row: ViewRow>(&self, one: &Row, other: &Row) -> Ordering {
        let of_one = self.fields.iter().map(|&field| one.rank(field));
        let of_other = self.fields.iter().map(|&field| other.rank(field));
        match self.direction {
            Direction::Forward => of_one.cmp(of_other),
            Direction::Backward => of_other.cmp(of_one),
        }
    }
}

pub struct MergedRows<Row> {
    inputs: Vec<(Source, Peekable<ViewRows<Row>>)>,
    order: ViewOrder,
}

impl<Row: ViewRow> MergedRows<Row> {
    /// Each source's rows must come by seq, in the order's direction. Of equal rows, the earlier source's comes first.
    pub fn new(inputs: impl IntoIterator<Item = (Source, ViewRows<Row>)>, order: ViewOrder) -> Self {
        Self { inputs: inputs.into_iter().map(|(source, rows)| (source, rows.peekable())).collect(), order }
    }

    /// The next row, with its source.
    pub fn next_row(&mut self) -> Result<Option<(&Source, Row)>> {
        let Some(index) = self.next_input()? else { return Ok(None) };
        let (source, rows) = &mut self.inputs[index];
        Ok(rows.next().transpose()?.map(|row| (&*source, row)))
    }

    fn next_input(&mut self) -> Result<Option<usize>> {
        let mut first: Option<(usize, &Row)> = None;
        for (index, (_, rows)) in self.inputs.iter_mut().enumerate() {
            let Some(head) = rows.peek() else { continue };
            let row = head.as_ref().map_err(Clone::clone)?;
            if self.order.fields.is_empty() {
                return Ok(Some(index));
            }
            if first.is_none_or(|(_, first)| self.order.compare(row, first).is_lt()) {
                first = Some((index, row));
            }
        }
        Ok(first.map(|(index, _)| index))
    }
}
