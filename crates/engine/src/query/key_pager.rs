//! Goes through a table's keys a page at a time, and puts each page's rows in order.
//!
//! The history shows the rows of a page in the order in which it stores them, so a page cannot end at just any row. Its
//! number of keys is chosen beforehand, from the size of the rows before.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use model::error::Result;
use model::jsonb::TooLarge;

use super::table_at::TableAt;
use crate::history::packed::DecidingChange;
use crate::history::{Direction, KeyRange, KeyScan};

/// The first page is short, so that a query with `LIMIT` is quick. Each may be [`GROWTH`] times the one before.
const FIRST_KEYS: usize = 16;
const GROWTH: usize = 4;
/// A scan has to find its place in each pack again for each page, so the pages get long.
const MOST_KEYS: usize = 32_768;
const USUAL_BYTES: usize = 4 << 20;
/// A page that is past this size before its last key is given up, and read again with fewer keys.
const MOST_BYTES: usize = 2 * USUAL_BYTES;

/// How many bytes the caller has kept of a key's row. It is `None` if the key has no row that is wanted.
pub type KeptBytes = std::result::Result<Option<usize>, TooLarge>;

pub struct KeyPager {
    unread: VecDeque<KeyRange>,
    direction: Direction,
    /// The next page has at most so many keys.
    most_keys: usize,
    /// Each key of the page that is still to come has the number of its row, if it has a row.
    order: VecDeque<Option<u32>>,
}

impl KeyPager {
    /// The ranges must ascend, and not overlap.
    pub fn new(ranges: Vec<KeyRange>, direction: Direction) -> Self {
        Self { unread: ranges.into(), direction, most_keys: FIRST_KEYS, order: VecDeque::new() }
    }

    pub fn direction(&self) -> Direction {
        self.direction
    }

    pub fn has_more_pages(&self) -> bool {
        !self.unread.is_empty()
    }

    /// The number of the page's next row in key order. The rows are numbered in the order in which they were kept.
    #[inline]
    pub fn next_of_page(&mut self) -> Option<usize> {
        std::iter::from_fn(|| self.order.pop_front()).flatten().next().map(|row| row as usize)
    }

    /// Shows `keep` the change that decides each key of the next page. The page may turn out to have no row.
    pub fn read_page(
        &mut self,
        table: &TableAt,
        mut keep: impl FnMut(&mut DecidingChange<'_>) -> KeptBytes,
    ) -> Result<()> {
        let scan = KeyScan { direction: self.direction, rule: table.rule, most_keys: self.most_keys };
        let mut order = vec![None; scan.most_keys];
        let mut visited = 0;
        let mut rows = 0;
        let mut bytes = 0;
        let mut failure = None;
        let mut is_given_up = false;
        table.source.history.scan_keys(&mut self.unread, scan, &mut |rank, change| {
            if bytes > MOST_BYTES {
                is_given_up = true;
                return ControlFlow::Break(());
            }
            visited += 1;
            match keep(change) {
                Ok(Some(kept)) => {
                    order[rank] = Some(rows);
                    rows += 1;
                    bytes += kept;
                }
                Ok(None) => {}
                Err(error) => failure = Some(error),
            }
            if failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        if let Some(error) = failure {
            return Err(error.into());
        }
        table.source.require_kept(table.rule.moment)?;
        if !is_given_up {
            self.order = order.into();
        }
        let keys_that_fit = visited.max(1) * USUAL_BYTES / bytes.max(1);
        self.most_keys = keys_that_fit.clamp(1, MOST_KEYS.min(GROWTH * scan.most_keys));
        Ok(())
    }
}
