//! How a source's history is read.
//!
//! Each call sees all that is committed when it is made. That is sound because the history up to a watermark changes
//! only by pruning and redaction: whatever is read after the watermark is at least as new as it.
//!
//! A cursor or iterator may hold resources of the database. It must be dropped before control returns to the user, so
//! readers fetch a page at a time. A failure of the database does not return, but ends the caller's transaction.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use model::change::{Change, Seq};
use model::error::{Error, Result};
use model::layout::Layout;
use model::position::Time;
use model::progress::{Commit, Progress};
use model::span::Span;
use model::version::{TableId, VersionId};

use super::as_of_rule::AsOfRule;
use super::catalog_state::CatalogState;
use super::packed::DecidingChange;
use super::ranges::{Direction, KeyRange, SeqRange, Side};
use super::streak::Streak;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceId(pub i32);

/// What users have set for a source, and what has become of it.
#[derive(Clone, Debug)]
pub struct SourceState {
    pub name: String,
    pub paused: bool,
    pub failure: Option<Error>,
    /// This is the first moment that is kept.
    pub horizon: Seq,
}

/// The end of what readers see.
#[derive(Clone, Copy, Debug)]
pub struct Watermark {
    /// It is `Seq::NONE` until capture's first commit.
    pub seq: Seq,
    /// Every earlier time is settled.
    pub clock: Time,
}

/// A version of a table, and the moments at which it holds.
#[derive(Clone, Debug)]
pub struct VersionRange {
    pub id: VersionId,
    pub table: TableId,
    pub since: Seq,
    /// It is `Seq::MAX` for a version that still holds.
    pub until: Seq,
    pub captured: bool,
    /// The table's name, as `db.table`.
    pub name: String,
    /// All keys of the version's rows start with these bytes.
    pub key_prefix: Vec<u8>,
}

impl VersionRange {
    pub fn holds(&self, moment: Seq) -> bool {
        self.since <= moment && moment < self.until
    }

    pub fn is_current(&self) -> bool {
        self.until == Seq::MAX
    }
}

#[derive(Clone, Copy, Debug)]
pub enum VersionSearch<'a> {
    All,
    Of(TableId),
    /// The versions with this name, in any database.
    Named(&'a str),
}

/// A point at which a version of a table begins or ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SchemaChange {
    pub seq: Seq,
    pub table: TableId,
}

/// A table's condition, as capture last saved it.
#[derive(Clone, Debug)]
pub struct TableSummary {
    /// This is the word that the view `tables` shows.
    pub state: String,
    pub error: Option<String>,
    pub estimated_rows: i64,
}

/// A stored transaction.
#[derive(Clone, Debug)]
pub struct StoredCommit {
    pub first_seq: Seq,
    pub commit: Commit,
}

/// Is shown stored changes one by one, for as long as it asks for more.
pub type ChangeVisitor<'a> = &'a mut dyn FnMut(Change<&[u8]>) -> ControlFlow<()>;

/// Is shown streaks one by one, for as long as it asks for more.
pub type StreakVisitor<'a> = &'a mut dyn FnMut(Streak<'_>) -> ControlFlow<()>;

/// Is shown the change that decides each key, and the key's rank: its number in the scan's direction, from 0.
pub type KeyVisitor<'a> = &'a mut dyn FnMut(usize, &mut DecidingChange<'_>) -> ControlFlow<()>;

/// What [`History::scan_keys`] is asked for.
#[derive(Clone, Copy)]
pub struct KeyScan {
    pub direction: Direction,
    pub rule: AsOfRule,
    pub most_keys: usize,
}

/// Says whether the changes of a version are wanted.
pub type VersionFilter<'a> = &'a mut dyn FnMut(VersionId) -> bool;
/// Says whether a version's column with this name is wanted.
pub type ColumnFilter<'a> = &'a dyn Fn(VersionId, &[u8]) -> bool;

pub trait History {
    /// This and the next three fail if the source has been dropped.
    fn state(&self) -> Result<SourceState>;
    fn watermark(&self) -> Result<Watermark>;
    fn progress(&self) -> Result<Progress>;
    fn catalog(&self) -> Result<CatalogState>;

    /// The watermark as the caller's own snapshot has it, which stays the same throughout a statement. It is `None` if
    /// nothing was captured by then.
    fn end_in_snapshot(&self) -> Option<Seq>;

    /// Asks `is_reached` again and again until it says yes or the time is up, and urges capture on meanwhile.
    fn wait_until(&self, timeout: Duration, is_reached: &mut dyn FnMut() -> bool);

    fn layout(&self, version: VersionId) -> Arc<Layout>;
    /// The newest version comes first.
    fn versions(&self, search: VersionSearch<'_>) -> Box<dyn Iterator<Item = VersionRange>>;
    /// The beginnings and ends of versions after a moment, in order.
    fn schema_changes(&self, after: Seq) -> Box<dyn Iterator<Item = SchemaChange>>;
    /// The table's spans that were opened on one side of a moment, the nearest first. Of the state of their copies,
    /// only `cleared`, `heals` and `dump` need be filled in.
    fn spans(&self, table: TableId, side: Side, moment: Seq) -> Box<dyn Iterator<Item = Span>>;
    fn table_summary(&self, table: TableId) -> Option<TableSummary>;

    /// Visits the stored changes of a range in the order of their seqs, also those that the feed does not show. The
    /// changes of versions that are not wanted cost next to nothing.
    fn scan_versions(&self, range: SeqRange, direction: Direction, wanted: VersionFilter<'_>, visit: ChangeVisitor<'_>);
    /// Visits the changes of the feed in a range after the horizon, as streaks, in the order of their seqs.
    fn scan_streaks(&self, range: SeqRange, direction: Direction, visit: StreakVisitor<'_>);
    /// Takes the next keys out of the ranges, and visits for each the change that has the greatest claim under the rule.
    /// The visits come in any order. A change up to the moment is left out if it left no row. The ranges ascend,
    /// whatever the direction, and stay as they were if `visit` stops the scan.
    fn scan_keys(&self, ranges: &mut VecDeque<KeyRange>, scan: KeyScan, visit: KeyVisitor<'_>);
    fn key_index(&self) -> Box<dyn KeyIndex>;
    fn commit_log(&self) -> Box<dyn CommitLog>;
    fn account_index(&self) -> Box<dyn AccountIndex>;

    /// Visits the stored changes of all versions.
    fn scan(&self, range: SeqRange, direction: Direction, visit: ChangeVisitor<'_>) {
        self.scan_versions(range, direction, &mut |_| true, visit);
    }

    /// The change with this seq, or the two halves of a change of key.
    fn changes_at(&self, seq: Seq) -> Vec<Change<Vec<u8>>> {
        let mut changes = Vec::new();
        self.scan(SeqRange::only(seq), Direction::Forward, &mut |change| {
            changes.push(change.owned());
            ControlFlow::Continue(())
        });
        changes
    }

    /// The last span of the table that was opened at or before the moment. It may have ended before the moment.
    fn span_at(&self, table: TableId, moment: Seq) -> Option<Span> {
        self.spans(table, Side::AtOrBefore, moment).next()
    }

    /// That span, and then all later ones.
    fn spans_from(&self, table: TableId, moment: Seq) -> Box<dyn Iterator<Item = Span>> {
        Box::new(self.span_at(table, moment).into_iter().chain(self.spans(table, Side::After, moment)))
    }
}

/// Finds changes by key. It sees the history as it stood when it was opened.
pub trait KeyIndex {
    /// The key's nearest change on one side of a seq.
    fn nearest(&mut self, key: &[u8], side: Side, seq: Seq) -> Option<Change<Vec<u8>>>;
    /// The key's nearest change before or after a seq, other than an update that changed no column which `matters`.
    /// `pass` is told each such update on the way. They cost next to nothing.
    fn nearest_that_matters(
        &mut self,
        key: &[u8],
        side: Side,
        seq: Seq,
        matters: ColumnFilter<'_>,
        pass: &mut dyn FnMut(Seq),
    ) -> Option<Change<Vec<u8>>>;
    /// The first key of a range within one key space that may have a change.
    fn first_in(&mut self, range: &KeyRange) -> Option<Vec<u8>>;
}

/// Tells the account behind a connection. It sees the history as it stood when it was opened.
pub trait AccountIndex {
    /// The `user@host` that made the connection's change with this seq, if it was seen.
    fn account(&mut self, connection_id: u32, seq: Seq) -> Option<String>;
}

/// Tells the time, position, GTID and statement behind a seq. It sees the history as it stood when it was opened.
pub trait CommitLog {
    /// The transaction that holds the seq.
    fn holding(&mut self, seq: Seq) -> Option<StoredCommit>;
    /// The first seq of the next transaction.
    fn following(&mut self, seq: Seq) -> Option<Seq>;
    fn statement(&mut self, seq: Seq) -> Option<Rc<str>>;

    /// The end of the transaction that holds the seq, or `last` if that is earlier.
    fn end_of_transaction(&mut self, seq: Seq, last: Seq) -> Seq {
        self.following(seq).map_or(last, |next| next.previous().min(last))
    }

    /// The first transaction that begins in the range and `is_beyond`, which must hold for all after it too.
    ///
    /// Times, positions and executed GTIDs all rise with the seq, so this binary search serves for each of them.
    fn first_beyond(&mut self, range: SeqRange, is_beyond: &dyn Fn(&Commit) -> bool) -> Option<StoredCommit> {
        let mut low = range.after.next();
        let mut high = range.last;
        let mut first = None;
        while low <= high {
            let middle = Seq(low.0 + (high.0 - low.0) / 2);
            match self.holding(middle) {
                Some(found) if found.first_seq > range.after && is_beyond(&found.commit) => {
                    high = found.first_seq.previous();
                    first = Some(found);
                }
                _ => low = middle.next(),
            }
        }
        first
    }
}
