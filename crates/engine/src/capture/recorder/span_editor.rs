//! Opens and ends spans. Whatever is not understood comes here, and takes one path: end the span, put a `gap` row in
//! the feed, and open a new span that waits for a copy.

use model::change::Op;
use model::dump::DumpState;
use model::layout::Layout;
use model::ledger::{Skip, SkipReason};
use model::span::{BreakCause, CopyState, Span};
use model::version::TableId;

use super::history_editor::HistoryEditor;
use super::skip_ledger::SkipLedger;
use super::snapshots::Snapshots;
use crate::history::HistoryWriter;

pub(super) struct SpanEditor<'a, S> {
    pub history: HistoryEditor<'a, S>,
    pub snapshots: &'a mut Snapshots,
}

impl<S: HistoryWriter> SpanEditor<'_, S> {
    /// With a cause, the new span waits for a copy. Without one, the table is known to be empty.
    pub fn open(&mut self, layout: &Layout, cause: Option<BreakCause>) {
        let table = layout.version.table;
        let keyspace = layout.version.keyspace;
        let now = self.history.current_seq();
        let progress = &self.history.sequencer.progress;
        let is_empty = cause.is_none() && layout.version.definition.holds_logged_rows() && progress.unlogged.is_none();

        let mut copy = CopyState { verified_at: is_empty.then_some(progress.clock), ..CopyState::default() };
        if let Some(last) = self.history.coverage.last_span(table) {
            copy.cause = cause;
            if last.keyspace == keyspace {
                copy.has_past = true;
                copy.heals = last.has_base() || last.copy.heals;
            }
        } else if progress.dump.is_some_and(|dump| !dump.has_begun()) && layout.version.definition.holds_logged_rows() {
            copy.dump = Some(DumpState::Loading);
        }
        if copy.has_past {
            self.history.stats.end_pristine(table);
        } else {
            self.history.stats.start_empty(table);
        }
        self.history.index.reset_unclear_texts(table);
        self.snapshots.note_break(table);

        let based_at = is_empty.then_some(now);
        self.history.coverage.open(Span {
            table,
            opened: now,
            keyspace,
            since: now,
            until: None,
            ended_by: None,
            floor: now,
            copied: based_at,
            verified: based_at,
            copy,
        });
        if !is_empty {
            self.snapshots.note_new_work();
        }
    }

    /// Ends the table's span with no `gap` row.
    pub fn close(&mut self, table: TableId, cause: &str) {
        let now = self.history.current_seq();
        self.snapshots.interrupt(table);
        self.history.coverage.close(table, now, cause);
    }

    /// Ends the table's span, and its feed with a `gap` row.
    pub fn close_with_gap(&mut self, layout: &Layout, cause: &str) {
        let table = layout.version.table;
        if self.history.coverage.is_exposed(table) {
            self.history.add_marker(layout, Op::Gap);
            self.history.coverage.unexpose(table);
        }
        self.close(table, cause);
    }

    pub fn close_all_with_gap(&mut self, cause: &str) {
        for layout in self.history.schemas.tables.all() {
            if layout.version.captured {
                self.close_with_gap(&layout, cause);
            }
        }
    }

    /// Breaks the table's history here. Breaks in a row share one `gap` row and one span. While cascades that cannot be
    /// followed may reach the table, all its breaks share one `gap` row, whatever changes lie between them.
    pub fn break_table(&mut self, layout: &Layout, cause: BreakCause) {
        let table = layout.version.table;
        if !layout.version.captured {
            return;
        }
        if self.history.coverage.is_exposed(table) {
            if self.history.coverage.open_span(table).is_some_and(|span| span.copy.within_gap && !span.has_base()) {
                self.history.coverage.unexpose(table);
            }
            self.close_with_gap(layout, &cause.text);
            if layout.version.is_recorded() {
                self.open(layout, Some(cause));
                let within_gap = self.history.schemas.tables.may_get_unknown_cascades(layout);
                self.history.coverage.edit_span(table, |span| span.copy.within_gap = within_gap);
            }
        } else {
            let now = self.history.current_seq();
            self.history.coverage.edit_span(table, |span| {
                span.since = now;
                span.floor = now;
                span.copy.cause = Some(cause);
            });
        }
    }

    /// Breaks the tables that a cascade from this one can reach.
    pub fn break_descendants(&mut self, parent: &Layout, cause: &str) {
        for descendant in self.history.schemas.tables.descendants(&parent.version.name) {
            self.break_table(&descendant, BreakCause::trouble(cause));
        }
    }

    /// Breaks a table of which changes were lost, and with them their cascades.
    pub fn break_with_descendants(&mut self, table: TableId, cause: &str) {
        if let Some(layout) = self.history.schemas.tables.get(table) {
            self.break_table(&layout, BreakCause::trouble(cause));
            self.break_descendants(&layout, cause);
        }
    }

    /// Breaks every table. Those that are not exposed take note of it only when they next are.
    pub fn break_all(&mut self, cause: &str) {
        let exposed: Vec<TableId> = self.history.coverage.exposed_tables().collect();
        for table in exposed {
            if let Some(layout) = self.history.schemas.tables.get(table) {
                self.break_table(&layout, BreakCause::trouble(cause));
            }
        }
        self.history.sequencer.progress.broken = self.history.current_seq();
    }

    /// Counts a change that cannot be stored as a skip, and breaks the tables that it may have touched.
    pub fn skip_change(&mut self, skips: &mut SkipLedger, layout: &Layout, detail: &str) {
        let reason = SkipReason::UnhandledRowEvent;
        if layout.version.captured {
            let skip = Skip { tables: vec![layout.version.name.to_string()], ..Skip::new(reason).with_detail(detail) };
            skips.count(skip, self.history.sequencer);
        }
        self.break_with_descendants(layout.version.table, reason.cause());
    }
}
