//! The last span of each table, and the [`TableCondition`] that follows from it.
//!
//! ```text
//!               it exists already                     it is created empty
//!   NoSpan ───────────────────────────┐        NoSpan ───────┐
//!                                     ▼                      ▼
//!          a row is stored, or   ┌─────────┐ the copy ends ┌───────┐
//!     ┌─── a copy is requested ─▶│ Copying │──────────────▶│ Based │──────────────┐
//!     │                          └─────────┘               └───────┘              │ `verify` finds a
//! ┌────────┐                          ▲              a doubt │   ▲ the copy ends  │ difference, and no
//! │ Broken │◀── a break, in any       │                      ▼   │                │ repair is asked for
//! └────────┘    condition             │ a row differs     ┌─────────┐             ▼
//!     ▲                               └───────────────────│ InDoubt │        ┌──────────┐
//!     │                                                   └─────────┘        │ Diverged │
//!     └───────────────────────── a repair is asked for ──────────────────────┴──────────┘
//! ```
//!
//! From any condition, a table goes to `NoSpan` when it is dropped or excluded, or when its schema is not known.
//!
//! # Breaks in a row
//!
//! A break puts a `gap` row in the feed and opens a new span. If nothing has happened to the table since its last `gap`
//! row, a second row would say nothing, so the break only moves the start of the empty span. A break of all tables does
//! not even write to such spans: it sets `Progress::broken`, and each span catches up when its table is next
//! [exposed](Coverage::expose). So a run of breaks costs nothing for the tables that are idle.

use std::collections::{BTreeMap, BTreeSet};

use model::change::Seq;
use model::dump::DumpState;
use model::span::Span;
use model::version::TableId;
use rustc_hash::FxHashMap;

/// What the history can say about a table at present. The module's comment has the transitions.
///
/// The condition is read from the span, which is what is stored, so a restart cannot make the two disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TableCondition {
    /// The table has no open span, so its changes are not recorded.
    NoSpan,
    /// The span has no base, and nothing has happened since the table's `gap` row.
    Broken,
    /// The span has no base. Its changes are recorded, and a copy is due or under way.
    Copying,
    /// This is like `Copying`, but no difference has shown so far, and the feed has no `gap` row.
    InDoubt,
    /// `verify` found differences. The span has no base, and is not copied until a repair is asked for.
    Diverged,
    /// The span has a base, so the table can be answered.
    Based,
}

impl TableCondition {
    /// Whether the table has an open span without a base.
    pub fn lacks_base(self) -> bool {
        !matches!(self, Self::NoSpan | Self::Based)
    }
}

#[derive(Default)]
pub(super) struct Coverage {
    /// The last span of each table, open or not.
    last_spans: FxHashMap<TableId, Span>,
    /// The captured tables whose last row in the feed is not a `gap`.
    exposed: BTreeSet<TableId>,
    /// An index of the tables whose condition [lacks a base](TableCondition::lacks_base).
    without_base: BTreeSet<TableId>,
    /// The spans that changed since the last commit, by their table and by where they were opened.
    unsaved_spans: BTreeMap<(TableId, Seq), Span>,
    unsaved_tables: BTreeSet<TableId>,
}

impl Coverage {
    pub fn new(last_spans: Vec<Span>) -> Self {
        let mut coverage = Self::default();
        for span in last_spans {
            if span.until.is_none() && !span.has_base() {
                coverage.without_base.insert(span.table);
            }
            coverage.last_spans.insert(span.table, span);
        }
        coverage
    }

    pub fn last_span(&self, table: TableId) -> Option<&Span> {
        self.last_spans.get(&table)
    }

    pub fn open_span(&self, table: TableId) -> Option<&Span> {
        self.last_span(table).filter(|span| span.until.is_none())
    }

    pub fn condition(&self, table: TableId) -> TableCondition {
        let condition = match self.open_span(table) {
            None => TableCondition::NoSpan,
            Some(span) if span.has_base() => TableCondition::Based,
            Some(span) if span.copy.diverged => TableCondition::Diverged,
            Some(span) if span.copy.unchanged_since.is_some() => TableCondition::InDoubt,
            Some(_) if self.is_exposed(table) => TableCondition::Copying,
            Some(_) => TableCondition::Broken,
        };
        debug_assert_eq!(condition.lacks_base(), self.without_base.contains(&table));
        condition
    }

    pub fn lacks_base(&self, table: TableId) -> bool {
        self.without_base.contains(&table)
    }

    pub fn is_in_doubt(&self, table: TableId) -> bool {
        self.condition(table) == TableCondition::InDoubt
    }

    /// Whether the table has its base from a dump, which no comparison with MySQL has confirmed.
    pub fn rests_on_dump(&self, table: TableId) -> bool {
        self.open_span(table).is_some_and(|span| span.copy.dump == Some(DumpState::Unconfirmed))
    }

    pub fn tables_without_base(&self) -> impl Iterator<Item = TableId> {
        self.without_base.iter().copied()
    }

    /// Whether a break of the table needs a `gap` row, because the feed does not end with one.
    pub fn is_exposed(&self, table: TableId) -> bool {
        self.exposed.contains(&table)
    }

    pub fn exposed_tables(&self) -> impl Iterator<Item = TableId> {
        self.exposed.iter().copied()
    }

    /// Notes that something is about to rely on where the table's span starts. If the span sat out the last break of
    /// all tables, which was at `all_broken_at`, its start is first moved there.
    pub fn expose(&mut self, table: TableId, all_broken_at: Seq) {
        let is_newly_exposed = self.exposed.insert(table);
        if !is_newly_exposed || !self.lacks_base(table) {
            return;
        }
        if self.open_span(table).is_some_and(|span| span.since < all_broken_at) {
            self.edit_span(table, |span| {
                span.since = all_broken_at;
                span.floor = span.floor.max(all_broken_at);
            });
        }
    }

    /// Notes that the table's feed ends with a `gap` row, or that the table is no longer captured.
    pub fn unexpose(&mut self, table: TableId) {
        self.exposed.remove(&table);
    }

    pub fn open(&mut self, span: Span) {
        let table = span.table;
        debug_assert!(self.open_span(table).is_none(), "a table has at most one open span");
        debug_assert!(span.until.is_none());
        if !span.has_base() {
            self.without_base.insert(table);
        }
        self.unsaved_spans.insert((table, span.opened), span.clone());
        self.unsaved_tables.insert(table);
        self.last_spans.insert(table, span);
    }

    /// Ends the open span, if there is one.
    pub fn close(&mut self, table: TableId, at: Seq, cause: &str) {
        self.edit_span(table, |span| {
            span.until = Some(at);
            span.ended_by = Some(cause.into());
        });
        self.without_base.remove(&table);
    }

    /// Gives the open span its base, since a copy has ended at `at`. A table that is still in doubt never differed, so
    /// its span then reaches back as far as the comparison vouches for.
    pub fn set_base(&mut self, table: TableId, at: Seq) {
        debug_assert!(self.lacks_base(table), "only a table without a base is copied");
        self.without_base.remove(&table);
        self.edit_span(table, |span| {
            debug_assert!(span.floor <= at, "a copy ends after all that it must make up for");
            span.copied = Some(at);
            if let Some(unchanged_since) = span.copy.unchanged_since.take() {
                span.since = span.since.min(unchanged_since);
                span.floor = unchanged_since;
                span.copy.cleared = unchanged_since == span.opened;
            }
        });
    }

    /// Changes the open span, if there is one. Only [`Self::close`] ends a span, and only [`Self::set_base`] bases it.
    pub fn edit_span(&mut self, table: TableId, edit: impl FnOnce(&mut Span)) {
        if let Some(span) = self.last_spans.get_mut(&table)
            && span.until.is_none()
        {
            edit(span);
            debug_assert!(span.opened <= span.since && span.since <= span.floor, "the marks of a span are in order");
            self.unsaved_spans.insert((table, span.opened), span.clone());
        }
        self.unsaved_tables.insert(table);
    }

    /// Moves the end of a span that has just been closed back to `until`.
    pub fn shorten_closed_span(&mut self, table: TableId, opened: Seq, until: Seq) {
        if let Some(span) = self.unsaved_spans.get_mut(&(table, opened)) {
            debug_assert!(span.until >= Some(until), "the span is closed, and does not grow");
            span.until = Some(until);
        }
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved_tables.is_empty()
    }

    pub fn take_unsaved_tables(&mut self) -> BTreeSet<TableId> {
        std::mem::take(&mut self.unsaved_tables)
    }

    pub fn take_unsaved_spans(&mut self) -> Vec<Span> {
        std::mem::take(&mut self.unsaved_spans).into_values().collect()
    }

    /// Frees what is kept of a table that was dropped.
    pub fn forget(&mut self, table: TableId) {
        self.last_spans.remove(&table);
    }
}

#[cfg(test)]
mod tests {
    use model::span::CopyState;
    use model::version::KeySpace;

    use super::*;

    const TABLE: TableId = TableId(1);

    fn opened_at(seq: Seq) -> Coverage {
        let mut coverage = Coverage::default();
        coverage.open(Span {
            table: TABLE,
            opened: seq,
            keyspace: KeySpace(1),
            since: seq,
            until: None,
            ended_by: None,
            floor: seq,
            copied: None,
            verified: None,
            copy: CopyState::default(),
        });
        coverage
    }

    #[test]
    fn a_table_goes_from_a_break_through_a_copy_to_a_base() {
        let mut coverage = opened_at(Seq(5));
        assert_eq!(coverage.condition(TABLE), TableCondition::Broken);
        coverage.expose(TABLE, Seq::NONE);
        assert_eq!(coverage.condition(TABLE), TableCondition::Copying);
        coverage.set_base(TABLE, Seq(8));
        assert_eq!(coverage.condition(TABLE), TableCondition::Based);
        coverage.close(TABLE, Seq(9), "it was dropped");
        assert_eq!(coverage.condition(TABLE), TableCondition::NoSpan);
        assert_eq!(coverage.take_unsaved_spans().len(), 1);
    }

    #[test]
    fn an_idle_span_catches_up_with_a_break_of_all_tables() {
        let mut coverage = opened_at(Seq(5));
        coverage.expose(TABLE, Seq(7));
        let span = coverage.open_span(TABLE).unwrap();
        assert_eq!([span.opened, span.since, span.floor], [Seq(5), Seq(7), Seq(7)]);
    }

    #[test]
    fn a_span_reaches_back_to_a_doubt_that_came_to_nothing() {
        let mut coverage = opened_at(Seq(5));
        coverage.edit_span(TABLE, |span| {
            span.copy.unchanged_since = Some(Seq(5));
            span.since = Seq(7);
            span.floor = Seq(7);
        });
        assert_eq!(coverage.condition(TABLE), TableCondition::InDoubt);
        coverage.set_base(TABLE, Seq(9));
        let span = coverage.open_span(TABLE).unwrap();
        assert!(span.answers(Seq(5)) && span.copy.cleared);
    }
}
