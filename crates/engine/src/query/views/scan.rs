//! One scan of a view, which a join may start again with other conditions.

use model::change::Seq;
use model::error::Result;

use super::condition::{ViewCondition, ViewField};
use super::estimate::{NarrowedSize, ViewEstimate, estimate};
use super::merge::{MergedRows, ViewOrder};
use super::narrow;
use super::row::{SourceRead, ViewRow, ViewRows};
use crate::history::{Direction, SeqRange};
use crate::query::feed::FeedDetails;
use crate::query::source::Source;

struct ScannedSource {
    source: Source,
    /// These seqs lie between the horizon and the end of the caller's snapshot.
    kept: SeqRange,
}

pub struct ViewScan<Row> {
    sources: Vec<ScannedSource>,
    order: ViewOrder,
    details: FeedDetails,
    rows: MergedRows<Row>,
}

impl<Row: ViewRow> ViewScan<Row> {
    /// The scan has no rows until it is [started](Self::start).
    pub fn open(sources: Vec<Source>, order: ViewOrder, mut details: FeedDetails) -> Self {
        details.commit |= order.fields.contains(&ViewField::Time);
        let scanned = sources.into_iter().map(|source| {
            let end = source.history.end_in_snapshot().unwrap_or(Seq::NONE);
            ScannedSource { kept: SeqRange::new(source.horizon(), end), source }
        });
        Self { sources: scanned.collect(), rows: MergedRows::new([], order.clone()), order, details }
    }

    fn admitted(&self, conditions: &[ViewCondition]) -> impl Iterator<Item = &ScannedSource> {
        self.sources.iter().filter(|scanned| narrow::admits(conditions, &scanned.source))
    }

    pub fn estimate(&self, conditions: &[ViewCondition]) -> ViewEstimate {
        let mut size = NarrowedSize::default();
        for ScannedSource { source, kept } in self.admitted(conditions) {
            let whole = SeqRange::new(Row::whole(*kept).after, kept.last);
            size.sources += 1.0;
            for range in narrow::ranges(conditions, source, whole) {
                size.ranges += 1.0;
                size.seqs += (range.last.0 - range.after.0) as f64;
            }
        }
        estimate(size, conditions, Row::CHANGES_PER_ROW)
    }

    /// Starts at the first of the rows that may pass.
    pub fn start(&mut self, conditions: &[ViewCondition]) {
        let direction = self.order.direction;
        let mut inputs = Vec::new();
        for ScannedSource { source, kept } in self.admitted(conditions) {
            let whole = Row::whole(*kept);
            let mut ranges = narrow::ranges(conditions, source, whole);
            if direction == Direction::Backward {
                ranges.reverse();
            }
            let tables = narrow::tables(conditions);
            let read = SourceRead { source: source.clone(), whole, direction, tables, details: self.details };
            let rows: ViewRows<Row> = Box::new(ranges.into_iter().flat_map(move |range| Row::read(&read, range)));
            inputs.push((source.clone(), rows));
        }
        self.rows = MergedRows::new(inputs, self.order.clone());
    }

    /// The next row, with its source.
    pub fn next_row(&mut self) -> Result<Option<(&Source, Row)>> {
        self.rows.next_row()
    }
}
