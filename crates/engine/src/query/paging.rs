//! Readers fetch a page at a time and hold no cursor in between, so a result can be abandoned anywhere.

use std::ops::ControlFlow;

const FIRST_ROWS: usize = 16;
const MOST_ROWS: usize = 2048;
const MOST_BYTES: usize = 1 << 20;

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
