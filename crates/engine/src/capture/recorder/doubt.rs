//! Events that make a loss possible, with no evidence that there was one.
//!
//! A table in doubt is refused and copied again, as after any break. But the feed gets its `gap` row only once a
//! difference shows: between a stored row and the copy, or between a stored row and the row that a logged change
//! found. If none does, the new span reaches back to the first doubt, and nothing is lost.
//!
//! ```text
//!              doubt         doubt            copy ends
//! ──── span ─────┤             │                  │
//!                ├─────────────┼──── new span ────┼────▶   if nothing differed
//!                   refused    ├──── new span ────┼────▶   if something did
//! ```

use std::sync::Arc;

use model::change::Op;
use model::jsonb::TooLarge;
use model::layout::Layout;
use model::span::BreakCause;
use model::version::TableId;

use super::Recorder;
use super::changes::Row;
use super::compare::keeping_redactions;
use crate::capture::batch::Outage;
use crate::history::HistoryWriter;

impl<S: HistoryWriter> Recorder<S> {
    pub(super) fn is_in_doubt(&self, table: TableId) -> bool {
        self.span(table).is_some_and(|span| span.copy.unchanged_since.is_some())
    }

    pub(super) fn doubt(&mut self, layout: &Layout, cause: BreakCause) {
        let table = layout.version.table;
        if !layout.version.captured || !layout.version.definition.holds_logged_rows() {
            return;
        }
        let has_base = self.span(table).is_some_and(|span| span.has_base());
        if !self.settings.copies || !(has_base || self.is_in_doubt(table)) {
            // No comparison can clear it.
            return self.break_for(layout, cause);
        }
        let now = self.now();
        if has_base {
            self.close(table, &cause.text);
            self.open(layout, Some(cause));
            self.edit_span(table, |span| span.copy.unchanged_since = Some(now));
            return;
        }
        // What was compared so far may have changed since, so the comparison starts over.
        self.interrupt(table);
        self.track(table).pace.broke();
        self.copier.look_again();
        self.edit_span(table, |span| {
            span.since = now;
            span.floor = now;
            span.copy.cursor = None;
            span.copy.cause = Some(cause);
        });
    }

    pub(super) fn doubt_all(&mut self, cause: &str) {
        for layout in self.tables.all() {
            self.doubt(&layout, BreakCause::trouble(cause));
        }
    }

    /// A table in doubt has turned out to differ.
    pub(super) fn confirm_doubt(&mut self, layout: &Layout) {
        let table = layout.version.table;
        if self.is_in_doubt(table) {
            self.add_marker(layout, Op::Gap);
            self.edit_span(table, |span| span.copy.unchanged_since = None);
        }
    }

    /// Holds a logged change of a table in doubt against the stored rows. The copy will pass over the row, since it
    /// has changed, so this is the last chance to see that it differed.
    pub(super) fn check_doubted_change(
        &mut self,
        layout: &Layout,
        before: Option<&Row>,
        after: Option<&[u8]>,
    ) -> Result<(), TooLarge> {
        let differs = if layout.has_key() {
            let new_key = after.map(|row| layout.key_of(row)).filter(|key| before.is_none_or(|row| row.key != *key));
            let is_taken = new_key.map_or(Ok(None), |key| self.stored_row(layout, &key))?.is_some();
            is_taken || before.map_or(Ok(false), |row| self.differs_from_stored(layout, row))?
        } else {
            before.is_some_and(|row| row.key.is_empty())
        };
        if differs {
            self.confirm_doubt(layout);
        }
        Ok(())
    }

    fn differs_from_stored(&mut self, layout: &Layout, logged: &Row) -> Result<bool, TooLarge> {
        let Some(stored) = self.stored_row(layout, &logged.key)? else { return Ok(true) };
        Ok(*keeping_redactions(&logged.image, Some(&stored))? != stored.image)
    }

    /// Tables that the outage is likely to have spared are still compared, with no refusal meanwhile: nothing shows
    /// whether the server ran for a time without its binlog.
    pub(super) fn outage(&mut self, outage: Outage) {
        let cause_for = |recorder: &Self, layout: &Arc<Layout>| {
            let definition = &layout.version.definition;
            match outage {
                _ if definition.engine == "memory" => Some(BreakCause::routine("a restart empties a MEMORY table")),
                Outage::UnsyncedCrash => {
                    Some(BreakCause::trouble("MySQL crashed, and does not sync each commit to disk"))
                }
                Outage::Crash if !definition.is_transactional() => {
                    Some(BreakCause::trouble("MySQL crashed, and the table's engine has no transactions"))
                }
                _ if recorder.is_in_doubt(layout.version.table) => {
                    recorder.span(layout.version.table)?.copy.cause.clone()
                }
                _ => None,
            }
        };
        for layout in self.tables.all() {
            if let Some(cause) = cause_for(self, &layout) {
                self.doubt(&layout, cause);
            }
        }
        self.progress.restarted = Some(self.now());
        self.queue_checks_after_restart();
    }

    /// The server may have changed any table since the history's clock, and not logged it.
    pub fn doubt_all_now(&mut self, cause: &str) {
        if self.tables.iter().next().is_none() {
            return;
        }
        if self.timeline.commit.is_some() {
            self.doubt_all(cause);
        } else {
            self.on_its_own(|recorder| recorder.doubt_all(cause));
        }
    }

    /// The server is changing tables without logging it. No table is copied or answered until [`Self::logging_again`].
    pub fn not_logging(&mut self, cause: &str) {
        if self.progress.unlogged.replace(cause.into()).is_none() {
            self.doubt_all_now(cause);
        }
    }

    /// The stream has passed the last change that may not have been logged.
    pub fn logging_again(&mut self) {
        if let Some(cause) = self.progress.unlogged.take() {
            self.doubt_all_now(&cause);
        }
    }

    /// Notes how far a server that does not log what it replicates has come. Returns whether it has moved on.
    pub fn has_replicated(&mut self, applied: Option<&String>) -> bool {
        let before = std::mem::replace(&mut self.progress.replicated, applied.cloned());
        before.as_ref().zip(applied).is_some_and(|(before, now)| before != now)
    }
}
