//! Opens and ends spans. Whatever is not understood comes here, and takes one path: end the span, put a `gap` row in
//! the feed, and open a new span that waits for a copy.

use std::sync::Arc;

use model::change::{Op, Origin};
use model::layout::Layout;
use model::projection::Projection;
use model::span::{BreakCause, CopyState, Span};
use model::version::{SchemaState, TableId};

use super::Recorder;
use crate::capture::batch::Contents;
use crate::history::HistoryWriter;

impl<S: HistoryWriter> Recorder<S> {
    pub(super) fn define(&mut self, new: Arc<Layout>, ddl: Option<Op>, contents: Contents) {
        let table = new.version.table;
        let old = self.tables.insert(new.clone());
        self.links.clear();
        self.interrupt(table);
        let captured = old.as_deref().filter(|old| old.version.captured);
        if let Some((op, shown)) = ddl.zip(Some(&*new).filter(|new| new.version.captured).or(captured)) {
            self.add_marker(shown, op);
        }
        let now = self.now();
        self.unsaved.add_version(new.clone(), old.as_deref(), now);
        if new.version.captured && captured.is_none() {
            self.expose(table);
        }
        let cause = match (&contents, &new.version.schema_state) {
            _ if !new.version.captured => Some("it was excluded"),
            (Contents::Changed(cause), _) => Some(cause.as_str()),
            (_, SchemaState::Unknown) => Some("its schema is not known"),
            (_, SchemaState::Unreadable(why)) => Some(why.as_str()),
            (Contents::Empty, _) => Some("it was truncated"),
            (Contents::Kept | Contents::Doubtful(_), _) => None,
        };
        let rekeyed =
            old.as_deref().filter(|old| old.version.is_recorded() && old.version.keyspace != new.version.keyspace);
        match cause {
            Some(cause) if !new.version.captured || contents == Contents::Empty => self.close(table, cause),
            Some(cause) if old.is_some() || contents != Contents::Kept => self.mark_gap(&new, cause),
            Some(_) => {}
            None => match (rekeyed, &old) {
                (Some(old), _) => self.carry_rows(old, &new),
                (None, Some(old)) => self.follow(old, &new),
                (None, None) => {}
            },
        }
        if !new.version.captured {
            self.exposed.remove(&table);
        }
        if new.version.is_recorded() && self.span(table).is_none() {
            if old.is_some() && captured.is_none() && self.track(table).span.is_some() {
                self.mark_gap(&new, "it was excluded");
            }
            let ended_by = self.track(table).span.as_ref().and_then(|last| last.ended_by.clone());
            self.open(&new, (contents != Contents::Empty).then(|| BreakCause::routine(ended_by.unwrap_or_default())));
        } else if let Contents::Doubtful(cause) = &contents {
            self.doubt(&new, BreakCause::routine(cause));
        }
        self.update_lookups(old.as_deref(), Some(&new));
        // While a table's own foreign keys are unknown, so are the cascades that pass through it.
        if old.is_some_and(|old| old.version.schema_state != new.version.schema_state) {
            self.break_below(&new, "the schema of a table that cascades into it was not known");
        }
    }

    /// DDL that moves no rows still limits what a copy in progress can tell about the time before it.
    fn follow(&mut self, old: &Layout, new: &Layout) {
        let table = new.version.table;
        if !self.unbased.contains(&table) {
            return;
        }
        if !Projection::is_reversible(old, new) {
            let now = self.now();
            self.edit_span(table, |span| {
                span.floor = now;
                span.copy.unchanged_since = span.copy.unchanged_since.and(Some(now));
            });
        }
        // If the key's order has changed, the copy starts over and meets its own rows again.
        self.track(table).pristine = false;
    }

    pub(super) fn drop_table(&mut self, table: TableId, ddl: bool) {
        let Some(old) = self.tables.remove(table) else { return };
        self.links.clear();
        self.interrupt(table);
        self.confirm_doubt(&old);
        if old.version.captured {
            self.add_marker(&old, if ddl { Op::Drop } else { Op::Gap });
        }
        let now = self.now();
        self.close(table, "it was dropped");
        self.unsaved.end_version(&old, now);
        self.update_lookups(Some(&old), None);
        self.exposed.remove(&table);
    }

    /// Changes of the table were lost.
    pub(super) fn miss(&mut self, table: TableId, cause: &str) {
        if let Some(layout) = self.tables.get(table) {
            self.break_table(&layout, cause);
            self.break_below(&layout, cause);
        }
    }

    pub(super) fn break_below(&mut self, parent: &Layout, cause: &str) {
        self.tables.descendants(&parent.version.name).iter().for_each(|child| self.break_table(child, cause));
    }

    pub(super) fn break_all(&mut self, cause: &str) {
        let exposed = Vec::from_iter(self.exposed.iter().filter_map(|&table| self.tables.get(table)));
        exposed.iter().for_each(|layout| self.break_table(layout, cause));
        self.progress.broken = self.now();
    }

    pub(super) fn break_table(&mut self, layout: &Layout, cause: &str) {
        self.break_for(layout, BreakCause::trouble(cause));
    }

    pub(super) fn break_for(&mut self, layout: &Layout, cause: BreakCause) {
        let table = layout.version.table;
        if !layout.version.captured {
            return;
        }
        if self.exposed.contains(&table) {
            self.mark_gap(layout, &cause.text);
            if layout.version.is_recorded() {
                self.open(layout, Some(cause));
            }
        } else {
            let now = self.now();
            self.edit_span(table, |span| {
                span.since = now;
                span.floor = now;
                span.copy.cause = Some(cause);
            });
        }
    }

    pub(super) fn close_all(&mut self, cause: &str) {
        let captured = self.tables.all().into_iter().filter(|layout| layout.version.captured);
        captured.for_each(|layout| self.mark_gap(&layout, cause));
    }

    fn mark_gap(&mut self, layout: &Layout, cause: &str) {
        let table = layout.version.table;
        if self.exposed.contains(&table) {
            self.add_marker(layout, Op::Gap);
            self.exposed.remove(&table);
        }
        self.close(table, cause);
    }

    pub(super) fn add_marker(&mut self, layout: &Layout, op: Op) {
        self.append(layout, op, Origin::Binlog, [&[]; 3]);
        self.expose(layout.version.table);
    }

    pub(super) fn close(&mut self, table: TableId, cause: &str) {
        let now = self.now();
        self.interrupt(table);
        self.edit_span(table, |span| (span.until, span.ended_by) = (Some(now), Some(cause.into())));
        self.unbased.remove(&table);
    }

    /// With a cause, the new span waits for a copy. Without one, the table is known to be empty.
    pub(super) fn open(&mut self, layout: &Layout, cause: Option<BreakCause>) {
        let empty =
            cause.is_none() && layout.version.definition.holds_logged_rows() && self.progress.unlogged.is_none();
        let (table, keyspace) = (layout.version.table, layout.version.keyspace);
        let now = self.now();
        let last = self.track(table).span.take();
        let cause = cause.filter(|_| last.is_some());
        let mut copy = last.filter(|last| last.keyspace == keyspace).map_or_else(CopyState::default, |last| {
            CopyState { has_past: true, heals: last.has_base() || last.copy.heals, ..CopyState::default() }
        });
        copy.cause = cause;
        copy.verified_at = empty.then_some(self.progress.clock);
        let track = self.track(table);
        track.pristine = !copy.has_past;
        track.unclear_texts.clear();
        track.rows *= i64::from(copy.has_past);
        track.pace.broke();
        let based = empty.then_some(now);
        track.span = Some(Span {
            table,
            opened: now,
            keyspace,
            since: now,
            until: None,
            ended_by: None,
            floor: now,
            copied: based,
            verified: based,
            copy,
        });
        self.edit_span(table, |_| {});
        if !empty {
            self.unbased.insert(table);
            self.copier.look_again();
        }
    }

    /// Changes the open span, if there is one.
    pub(super) fn edit_span(&mut self, table: TableId, edit: impl FnOnce(&mut Span)) {
        let span = self.tracks.get_mut(&table).and_then(|track| track.span.as_mut());
        if let Some(span) = span.filter(|span| span.until.is_none()) {
            edit(span);
            self.unsaved.spans.insert((table, span.opened), span.clone());
        }
        self.unsaved.tables.insert(table);
    }

    /// To be called before anything relies on where the table's span starts.
    pub(super) fn expose(&mut self, table: TableId) {
        let broken = self.progress.broken;
        if self.exposed.insert(table) && self.unbased.contains(&table) && self.since(table) < broken {
            self.edit_span(table, |span| (span.since, span.floor) = (broken, span.floor.max(broken)));
        }
    }
}
