//! Readers fetch a page at a time and hold no cursor in between, so a result can be abandoned anywhere.

use std::ops::ControlFlow;

use model::change::{Change, Seq};
use model::error::Result;

use crate::history::{Direction, History, SeqRange, VersionFilter};

const FIRST_ROWS: usize = 16;
const MOST_ROWS: usize = 2048;
const MOST_BYTES: usize = 1 << 20;
/// A page that has a row ends after it has passed over so many changes, since `LIMIT` may want no more.
const MOST_PASSED_OVER: usize = 50_000;

/// The size of a page. It is small at first, so that a query with `LIMIT` is quick.
#[derive(Clone, Copy)]
pub struct PageLimit {
    rows: usize,
}

impl PageLimit {
    pub fn first() -> Self {
        Self { rows: FIRST_ROWS }
    }

    pub fn grow(&mut self) {
        self.rows = (4 * self.rows).min(MOST_ROWS);
    }

    /// Stops a scan once the page is full.
    pub fn flow(self, rows: usize, bytes: usize) -> ControlFlow<()> {
        if rows < self.rows && bytes < MOST_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}

/// The changes that must be on one page.
#[derive(Clone, Copy)]
pub enum PageUnit {
    /// The two halves of a change of key share a seq.
    Seq,
    Transaction,
}

impl PageUnit {
    fn of(self, change: Change<&[u8]>) -> Seq {
        match self {
            Self::Seq => change.seq,
            Self::Transaction => change.txn,
        }
    }
}

/// Goes through the stored changes of a range, a page at a time.
pub struct SeqPager {
    unread: SeqRange,
    direction: Direction,
    unit: PageUnit,
    limit: PageLimit,
}

impl SeqPager {
    pub fn new(range: SeqRange, direction: Direction, unit: PageUnit) -> Self {
        Self { unread: range, direction, unit, limit: PageLimit::first() }
    }

    pub fn is_done(&self) -> bool {
        self.unread.is_empty()
    }

    /// Shows `take` the changes of the next page, and returns the seqs that the page covers. `take` returns the bytes
    /// that it keeps of a change, or `None` if it passes over it.
    pub fn read_page(
        &mut self,
        history: &dyn History,
        wanted: VersionFilter<'_>,
        mut take: impl FnMut(Change<&[u8]>) -> Option<usize>,
    ) -> SeqRange {
        let range = self.unread;
        let mut rows = 0;
        let mut bytes = 0;
        let mut passed_over = 0;
        let mut last_unit = None;
        let mut first_left = None;
        history.scan_versions(range, self.direction, wanted, &mut |change| {
            let unit = self.unit.of(change);
            let is_full = self.limit.flow(rows, bytes).is_break() || (rows > 0 && passed_over >= MOST_PASSED_OVER);
            if is_full && last_unit != Some(unit) {
                first_left = Some(change.seq);
                return ControlFlow::Break(());
            }
            last_unit = Some(unit);
            if let Some(kept) = take(change) {
                rows += 1;
                bytes += kept;
            } else {
                passed_over += 1;
            }
            ControlFlow::Continue(())
        });
        self.limit.grow();
        match self.direction {
            Direction::Forward => {
                self.unread.after = first_left.map_or(range.last, Seq::previous);
                SeqRange::new(range.after, self.unread.after)
            }
            Direction::Backward => {
                self.unread.last = first_left.unwrap_or(range.after);
                SeqRange::new(self.unread.last, range.last)
            }
        }
    }

    /// Returns the rows of all pages. `read` makes those of the next page.
    pub fn rows<Row>(
        mut self,
        mut read: impl FnMut(&mut Self) -> Result<Vec<Row>>,
    ) -> impl Iterator<Item = Result<Row>> {
        let mut page = Vec::new().into_iter();
        std::iter::from_fn(move || {
            while page.len() == 0 && !self.is_done() {
                match read(&mut self) {
                    Ok(rows) => page = rows.into_iter(),
                    Err(error) => return Some(Err(error)),
                }
            }
            page.next().map(Ok)
        })
    }
}
