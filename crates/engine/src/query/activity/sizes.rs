//! How many rows a table had before a burst.
//!
//! To count a table for each burst would take too long. So the pass over the changes notes how each table grew, and a
//! size follows from the one at the end of the table's *filling*: at its next `TRUNCATE` or `DROP`, or where the pass
//! stopped.

use model::change::{Op, Seq};
use model::error::Result;
use model::version::TableId;
use rustc_hash::FxHashMap;

use crate::history::{AsOfRule, Streak, VersionSearch};
use crate::query::rows::TableRows;
use crate::query::source::Source;
use crate::query::table_at::TableAt;

/// A larger table that still stands is not counted, and capture's running figure serves for it.
const MOST_COUNTED_ROWS: i64 = 10_000;

/// Stands for a table's size at some point of the pass.
#[derive(Clone, Copy, Debug)]
pub(super) struct SizeMark {
    pub table: TableId,
    filling: usize,
    growth: i64,
}

/// A part of a table's history with no `TRUNCATE` or `DROP` in it.
struct Filling {
    first_change: Seq,
    /// This is the number of rows that were inserted since the first change, less those that were deleted.
    growth: i64,
    /// This is the moment before the statement that emptied the table.
    emptied_after: Option<Seq>,
}

#[derive(Default)]
pub(super) struct TableSizes {
    fillings: Vec<Filling>,
    current: FxHashMap<TableId, usize>,
    /// The pass stopped at this moment.
    end: Seq,
    counts: FxHashMap<(TableId, Seq), Option<u64>>,
}

impl TableSizes {
    /// Takes the next streak, and returns the mark of the size before it.
    pub fn pass(&mut self, table: TableId, streak: Streak<'_>) -> SizeMark {
        let index = *self.current.entry(table).or_insert_with(|| {
            self.fillings.push(Filling { first_change: streak.first_seq(), growth: 0, emptied_after: None });
            self.fillings.len() - 1
        });
        let filling = &mut self.fillings[index];
        let mark = SizeMark { table, filling: index, growth: filling.growth };
        match streak.effect.op {
            Op::Insert => filling.growth += streak.changes() as i64,
            Op::Delete => filling.growth -= streak.changes() as i64,
            Op::Truncate | Op::Drop => {
                filling.emptied_after = Some(streak.txn.previous());
                self.current.remove(&table);
            }
            _ => {}
        }
        mark
    }

    pub fn end_at(&mut self, moment: Seq) {
        self.end = moment;
    }

    /// It is `None` if the table's rows are not known.
    pub fn size_at(&mut self, source: &Source, mark: SizeMark) -> Result<Option<u64>> {
        let Filling { first_change, growth, emptied_after } = self.fillings[mark.filling];
        let running_figure = match emptied_after {
            Some(_) => None,
            None => self.running_figure(source, mark.table, first_change),
        };
        let at_end = match running_figure {
            Some(rows) => Some(rows),
            None => self.count(source, mark.table, emptied_after.unwrap_or(self.end))?,
        };
        Ok(at_end.and_then(|rows| rows.checked_add_signed(mark.growth - growth)))
    }

    /// Capture's figure misses the rows that changed before they were copied, so it serves only after the copy.
    fn running_figure(&self, source: &Source, table: TableId, first_change: Seq) -> Option<u64> {
        let rows = source.history.table_summary(table)?.estimated_rows;
        if rows <= MOST_COUNTED_ROWS {
            return None;
        }
        let copied = source.history.span_at(table, first_change)?.copied?;
        (copied <= first_change).then_some(rows as u64)
    }

    /// The exact number of the table's rows at a moment, if that can be answered.
    pub fn count(&mut self, source: &Source, table: TableId, moment: Seq) -> Result<Option<u64>> {
        if let Some(count) = self.counts.get(&(table, moment)) {
            return Ok(*count);
        }
        let count = answerable(source, table, moment).map(TableRows::count).transpose()?;
        self.counts.insert((table, moment), count);
        Ok(count)
    }
}

/// The table at the moment, unless a read of it would be refused.
pub(super) fn answerable(source: &Source, table: TableId, moment: Seq) -> Option<TableAt> {
    let span = source.history.span_at(table, moment).filter(|span| span.answers(moment))?;
    let version = source.history.versions(VersionSearch::Of(table)).find(|version| version.holds(moment))?;
    let layout = source.history.layout(version.id);
    let holds_rows = layout.version.definition.holds_logged_rows();
    holds_rows.then(|| TableAt { source: source.clone(), layout, rule: AsOfRule::of(&span, moment) })
}
