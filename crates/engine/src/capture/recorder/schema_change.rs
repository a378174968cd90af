//! Follows DDL: gives a table its new version, and decides whether its span goes on, ends, or needs a copy.

use std::sync::Arc;

use model::change::{Op, Origin};
use model::jsonb::{Container, TooLarge};
use model::layout::Layout;
use model::projection::Projection;
use model::span::BreakCause;
use model::value::has_twins;
use model::version::{SchemaState, TableId};

use super::cascade_links::CascadeLinks;
use super::doubt;
use super::history_editor::{ChangeBytes, HistoryEditor};
use super::present_rows::RowPass;
use super::skip_ledger::{ROW_TOO_LARGE, SkipLedger};
use super::snapshots::Snapshots;
use super::span_editor::SpanEditor;
use crate::capture::batch::ContentsAfterDdl;
use crate::history::HistoryWriter;

const EXCLUDED: &str = "it was excluded";
const KEY_REDEFINED: &str = "its key was redefined";

pub(super) struct SchemaChangeApplier<'a, S> {
    pub history: HistoryEditor<'a, S>,
    pub snapshots: &'a mut Snapshots,
    pub links: &'a mut CascadeLinks,
    pub skips: &'a mut SkipLedger,
}

impl<S: HistoryWriter> SchemaChangeApplier<'_, S> {
    fn spans(&mut self) -> SpanEditor<'_, S> {
        SpanEditor { history: self.history.reborrow(), snapshots: self.snapshots }
    }

    /// Makes `new` the table's present version. `ddl` is the row that the feed gets for it, if it gets one.
    pub fn define_table(&mut self, new: &Arc<Layout>, ddl: Option<Op>, contents: &ContentsAfterDdl) {
        let table = new.version.table;
        let old = self.history.schemas.tables.insert(new.clone());
        let old = old.as_deref();
        self.links.invalidate();
        self.snapshots.interrupt(table);
        self.record_version(old, new, ddl);

        self.end_or_continue_span(old, new, contents);
        if !new.version.captured {
            self.history.coverage.unexpose(table);
        }
        if new.version.is_recorded() && self.history.coverage.open_span(table).is_none() {
            self.open_span(old, new, contents);
        } else if let ContentsAfterDdl::Doubtful(cause) = contents {
            doubt::raise(&mut self.spans(), new, BreakCause::routine(cause));
        }

        self.history.index.replace_lookups(self.history.store, table, old, Some(new));
        self.continue_lookup_build(new);
        // While a table's own foreign keys are unknown, so are the cascades that pass through it.
        if old.is_some_and(|old| old.version.schema_state != new.version.schema_state) {
            self.spans().break_descendants(new, "the schema of a table that cascades into it was not known");
        }
    }

    fn record_version(&mut self, old: Option<&Layout>, new: &Arc<Layout>, ddl: Option<Op>) {
        let old_if_captured = old.filter(|old| old.version.captured);
        let shown_in_feed = if new.version.captured { Some(&**new) } else { old_if_captured };
        if let Some(op) = ddl
            && let Some(layout) = shown_in_feed
        {
            self.history.add_marker(layout, op);
        }
        let now = self.history.current_seq();
        if let Some(old) = old {
            self.history.schemas.end_version(old, now);
        }
        self.history.schemas.add_version(new.clone(), now);
        if new.version.captured && old_if_captured.is_none() {
            self.history.expose(new.version.table);
        }
    }

    fn end_or_continue_span(&mut self, old: Option<&Layout>, new: &Layout, contents: &ContentsAfterDdl) {
        if let Some(cause) = cause_of_span_end(new, contents) {
            let is_nothing_missing = !new.version.captured || *contents == ContentsAfterDdl::Empty;
            if is_nothing_missing {
                self.spans().close(new.version.table, cause);
            } else if old.is_some() || *contents != ContentsAfterDdl::Kept {
                self.spans().close_with_gap(new, cause);
            }
        } else if let Some(old) = old {
            if old.version.is_recorded() && old.version.keyspace != new.version.keyspace {
                self.move_to_new_key(old, new);
            } else {
                self.limit_copy(old, new);
            }
        }
    }

    fn open_span(&mut self, old: Option<&Layout>, new: &Layout, contents: &ContentsAfterDdl) {
        let table = new.version.table;
        let was_excluded = old.is_some_and(|old| !old.version.captured);
        if was_excluded && self.history.coverage.last_span(table).is_some() {
            self.spans().close_with_gap(new, EXCLUDED);
        }
        let cause = if *contents == ContentsAfterDdl::Empty {
            None
        } else {
            let ended_by = self.history.coverage.last_span(table).and_then(|last| last.ended_by.clone());
            Some(BreakCause::routine(ended_by.unwrap_or_default()))
        };
        self.spans().open(new, cause);
    }

    /// DDL that moves no rows still limits what a copy in progress can tell about the time before it.
    fn limit_copy(&mut self, old: &Layout, new: &Layout) {
        let table = new.version.table;
        if !self.history.coverage.lacks_base(table) {
            return;
        }
        if !Projection::is_reversible(old, new) {
            let now = self.history.current_seq();
            self.history.coverage.edit_span(table, |span| {
                span.floor = now;
                if span.copy.unchanged_since.is_some() {
                    span.copy.unchanged_since = Some(now);
                }
            });
        }
        // The orphans that a missed cascade left are found by the foreign key that made it.
        if old.version.definition.foreign_keys != new.version.definition.foreign_keys {
            self.history.coverage.edit_span(table, |span| span.copy.again |= span.copy.orphans);
        }
        // If the key's order has changed, the copy starts over and meets its own rows again.
        self.history.stats.end_pristine(table);
    }

    /// Stores a table's rows again when DDL gives it another key, so that MySQL need not be read. The new key space
    /// begins whole, in the DDL's own transaction. Where the stored rows cannot tell the new keys, the table is healed.
    fn move_to_new_key(&mut self, old: &Layout, new: &Layout) {
        let table = new.version.table;
        let keys_may_read_alike = new.key.iter().any(|&slot| has_twins(&new.column(slot).kind));
        let old_span = match self.history.coverage.open_span(table) {
            Some(span) if span.has_base() && !keys_may_read_alike => span.clone(),
            _ => return self.spans().break_table(new, BreakCause::routine(KEY_REDEFINED)),
        };
        self.spans().close(table, KEY_REDEFINED);
        self.spans().open(new, None);
        // The rows are no better confirmed than they were.
        self.history.coverage.edit_span(table, |span| {
            span.verified = old_span.verified;
            span.copy.verified_at = old_span.copy.verified_at;
            span.copy.dump = old_span.copy.dump;
        });
        self.history.stats.end_pristine(table);
        let are_keys_known = self.carry_rows(old, new).unwrap_or(false);
        if !are_keys_known {
            self.spans().break_table(new, BreakCause::routine(KEY_REDEFINED));
        }
    }

    /// Stores each row under its new key. Returns false if a value of some new key was redacted.
    fn carry_rows(&mut self, old: &Layout, new: &Layout) -> Result<bool, TooLarge> {
        let mut are_keys_known = true;
        let mut pass = RowPass::new(old.version.keyspace);
        while !pass.is_done() {
            for row in self.history.next_rows(&mut pass, new)? {
                if new.key.iter().any(|&slot| Container(&row.image).value(slot).is_redacted()) {
                    are_keys_known = false;
                }
                let key = if new.has_key() { new.key_of(&row.image) } else { self.history.new_row_id(new) };
                self.history.append(new, Op::Carry, Origin::Snapshot, ChangeBytes::row(&key, &row.image));
                self.history.stats.add_rows(new.version.table, 1);
            }
        }
        Ok(are_keys_known)
    }

    /// Takes one step in filling the lookups that DDL has given the table. That is all that a small table needs.
    pub fn continue_lookup_build(&mut self, layout: &Layout) {
        if self.history.index.builds.step(self.history.store, self.history.schemas, layout).is_err() {
            let mut spans = SpanEditor { history: self.history.reborrow(), snapshots: self.snapshots };
            spans.skip_change(self.skips, layout, ROW_TOO_LARGE);
        }
    }

    /// Ends a table's history. Unless the drop `was_logged` as DDL, the feed ends with a `gap` row.
    pub fn drop_table(&mut self, table: TableId, was_logged: bool) {
        let Some(old) = self.history.schemas.tables.remove(table) else { return };
        self.links.invalidate();
        self.snapshots.interrupt(table);
        doubt::confirm(&mut self.history, &old);
        if old.version.captured {
            self.history.add_marker(&old, if was_logged { Op::Drop } else { Op::Gap });
        }
        let now = self.history.current_seq();
        self.spans().close(table, "it was dropped");
        self.history.schemas.end_version(&old, now);
        self.history.index.replace_lookups(self.history.store, table, Some(&old), None);
        self.history.coverage.unexpose(table);
    }
}

/// Why the table's span cannot go on into the new version, if it cannot.
fn cause_of_span_end<'a>(new: &'a Layout, contents: &'a ContentsAfterDdl) -> Option<&'a str> {
    if !new.version.captured {
        return Some(EXCLUDED);
    }
    match (contents, &new.version.schema_state) {
        (ContentsAfterDdl::Changed(cause), _) => Some(cause),
        (_, SchemaState::Unknown) => Some("its schema is not known"),
        (_, SchemaState::Unreadable(why)) => Some(why),
        (ContentsAfterDdl::Empty, _) => Some("it was truncated"),
        (ContentsAfterDdl::Kept | ContentsAfterDdl::Doubtful(_), _) => None,
    }
}
