//! Reads the stored changes of a range a page at a time, in either direction.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use model::change::{Change, Seq};
use model::error::Result;

use crate::history::{Direction, SeqRange};
use crate::query::Source;

/// A page is small at first, since some readers want only the next few changes.
const FIRST_CHANGES: usize = 64;
const MOST_CHANGES: usize = 16_384;
const MOST_BYTES: usize = 4 << 20;

/// It gives the changes that the feed shows, without the facts of their transactions.
pub struct StoredChanges {
    source: Source,
    /// These seqs have not been read yet.
    range: SeqRange,
    direction: Direction,
    page_size: usize,
    page: VecDeque<Change<Vec<u8>>>,
}

impl StoredChanges {
    pub fn new(source: &Source, range: SeqRange, direction: Direction) -> Self {
        Self { source: source.clone(), range, direction, page_size: FIRST_CHANGES, page: VecDeque::new() }
    }

    fn read_page(&mut self) -> Result<()> {
        let range = self.range;
        let mut bytes = 0;
        let mut stopped_at = None;
        self.source.history.scan(range, self.direction, &mut |change| {
            if change.op.is_in_feed() {
                bytes += change.image.len() + change.previous.len();
                self.page.push_back(change.owned());
                if self.page.len() == self.page_size || bytes >= MOST_BYTES {
                    stopped_at = Some(change.seq);
                    return ControlFlow::Break(());
                }
            }
            ControlFlow::Continue(())
        });
        self.page_size = (4 * self.page_size).min(MOST_CHANGES);
        self.range = match (stopped_at, self.direction) {
            (None, _) => SeqRange::new(range.last, range.last),
            (Some(seq), Direction::Forward) => SeqRange::new(seq, range.last),
            (Some(seq), Direction::Backward) => SeqRange::new(range.after, seq.previous()),
        };
        self.source.require_kept(range.after)
    }
}

impl Iterator for StoredChanges {
    type Item = Result<Change<Vec<u8>>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.page.is_empty()
            && !self.range.is_empty()
            && let Err(error) = self.read_page()
        {
            return Some(Err(error));
        }
        self.page.pop_front().map(Ok)
    }
}

/// Whether the change is something that happened to a row. DDL is not, and neither is what a copy found.
pub fn changes_row(change: &Change<Vec<u8>>) -> bool {
    !change.key.is_empty() && !change.origin.is_copy()
}

/// The seqs of the transaction that holds this one.
pub fn transaction_of(source: &Source, seq: Seq) -> Result<SeqRange> {
    let end = source.history.watermark()?.seq;
    let mut log = source.history.commit_log();
    let first = log.holding(seq).map_or(seq, |stored| stored.first_seq);
    Ok(SeqRange::new(first.previous(), log.end_of_transaction(seq, end)))
}
