//! Stores logged changes of rows: as they come where nothing else is needed, or with the help of the stored rows.

use std::borrow::Cow;

use model::change::{Op, Origin};
use model::jsonb::Container;
use model::layout::{Layout, merge};
use model::span::BreakCause;

use super::cascade::CascadeDeriver;
use super::cascade_links::{CascadeLink, CascadeLinks};
use super::history_editor::{ChangeBytes, HistoryEditor};
use super::present_rows::PresentRow;
use super::skip_ledger::{SkipLedger, UnstorableRow};
use super::snapshots::Snapshots;
use super::span_editor::SpanEditor;
use super::{doubt, orphans, unlogged};
use crate::capture::batch::LoggedChange;
use crate::history::HistoryWriter;

/// The whole row before a change, and after it.
struct WholeImages<'a> {
    before: Option<PresentRow>,
    after: Option<Cow<'a, [u8]>>,
}

pub(super) struct RowChangeApplier<'a, S> {
    pub history: HistoryEditor<'a, S>,
    pub snapshots: &'a mut Snapshots,
    pub links: &'a mut CascadeLinks,
    pub skips: &'a mut SkipLedger,
}

impl<S: HistoryWriter> RowChangeApplier<'_, S> {
    fn cascades(&mut self) -> CascadeDeriver<'_, S> {
        CascadeDeriver { history: self.history.reborrow(), snapshots: self.snapshots, links: self.links }
    }

    /// Stores changes of one table. `cascades` says whether foreign keys acted on them without a trace in the log.
    pub fn apply<'c>(&mut self, layout: &Layout, changes: impl Iterator<Item = LoggedChange<'c>>, cascades: bool) {
        let table = layout.version.table;
        let links = cascades.then(|| self.links.of(&self.history.schemas.tables, layout));
        let links = links.as_deref().unwrap_or_default();
        // The changes of a plain table can be stored as they come, with no look at the stored rows.
        let is_plain = layout.version.captured
            && self.history.index.lookups(table).is_empty()
            && !self.history.coverage.is_in_doubt(table)
            && !self.awaits_comparison(layout);
        // Changes that are stored as they come are counted a run at a time.
        let mut uncounted = 0;
        let mut growth = 0;
        for change in changes {
            match change.op {
                // Only an excluded column has changed, which matters to nothing but a foreign key.
                Some(Op::Update) if links.is_empty() && Container(change.previous).is_empty() => {}
                Some(Op::Delete) if !is_plain && !cascades && self.is_just_deleted(change.key) => {}
                Some(op @ (Op::Insert | Op::Update | Op::Delete))
                    if is_plain && (links.is_empty() || op == Op::Insert) =>
                {
                    if uncounted == 0 {
                        self.history.expose(table);
                    }
                    let bytes = ChangeBytes { key: change.key, image: change.image, previous: change.previous };
                    self.history.append(layout, op, Origin::Binlog, bytes);
                    uncounted += 1;
                    match op {
                        Op::Insert => growth += 1,
                        Op::Delete => growth -= 1,
                        _ => {}
                    }
                }
                _ => {
                    if let Err(UnstorableRow(why)) = self.apply_with_stored_rows(layout, change, links) {
                        let mut spans = SpanEditor { history: self.history.reborrow(), snapshots: self.snapshots };
                        spans.skip_change(self.skips, layout, why);
                    }
                    self.history.count_changes(table, uncounted);
                    uncounted = 0;
                }
            }
        }
        self.history.count_changes(table, uncounted);
        self.history.stats.add_rows(table, growth);
    }

    /// MySQL 9.6 logs the delete of a row twice if its cascade leads back to it.
    fn is_just_deleted(&mut self, key: &[u8]) -> bool {
        if key.is_empty() {
            return false;
        }
        let transaction = self.history.sequencer.transaction_seq();
        self.history.store.last_change(key).is_some_and(|last| last.op == Op::Delete && last.txn == transaction)
    }

    /// The change of a table that is not captured is not stored, but its cascades are.
    fn apply_with_stored_rows(
        &mut self,
        layout: &Layout,
        change: LoggedChange<'_>,
        links: &[CascadeLink],
    ) -> Result<(), UnstorableRow> {
        let is_captured = layout.version.captured;
        if is_captured {
            self.history.expose(layout.version.table);
        }
        let WholeImages { mut before, after } = self.whole_images(layout, change)?;
        let after = after.as_deref();
        if is_captured {
            if let Some(before) = &mut before
                && !layout.has_key()
            {
                self.identify(layout, before)?;
            }
            doubt::check_logged_change(&mut self.history, layout, before.as_ref(), after)?;
            if self.awaits_comparison(layout)
                && doubt::contradicts_history(&mut self.history, layout, before.as_ref(), after)?
            {
                self.retract(layout);
            }
            let Self { history, snapshots, links, .. } = self;
            if orphans::guard_against_hiding(history, snapshots, links, layout, before.as_ref(), after)? {
                let mut spans = SpanEditor { history: self.history.reborrow(), snapshots: self.snapshots };
                spans.break_table(layout, BreakCause::trouble(orphans::CASCADED_PAST_COPY));
                self.history.expose(layout.version.table);
            }
            self.history.change_row(layout, Origin::Binlog, before.as_ref(), after)?;
        }
        if let Some(before) = before {
            self.cascades().derive(links, &before.image, after);
        }
        Ok(())
    }

    fn awaits_comparison(&self, layout: &Layout) -> bool {
        unlogged::awaits_comparison(&self.history, self.snapshots, layout.version.table)
    }

    /// Takes a logged change that contradicts the stored rows, which have not been confirmed.
    fn retract(&mut self, layout: &Layout) {
        let name = &layout.version.name;
        self.skips.report_gap(match self.history.coverage.rests_on_dump(layout.version.table) {
            true => format!("A change in the binlog found a row of {name} with other values than the dump gave it."),
            false => format!("A row of {name} had changed without being logged."),
        });
        let mut spans = SpanEditor { history: self.history.reborrow(), snapshots: self.snapshots };
        unlogged::break_since_last_comparison(&mut spans, layout);
        self.history.expose(layout.version.table);
    }

    fn whole_images<'c>(
        &mut self,
        layout: &Layout,
        change: LoggedChange<'c>,
    ) -> Result<WholeImages<'c>, UnstorableRow> {
        let Some(op) = change.op else { return self.complete_minimal_image(layout, change) };
        let image = Cow::Borrowed(change.image);
        Ok(match op {
            Op::Insert => WholeImages { before: None, after: Some(image) },
            Op::Delete => WholeImages { before: Some(PresentRow::logged(change.key, image.into_owned())), after: None },
            _ => {
                let old_key = if op == Op::Rekey { change.old_key } else { change.key };
                let before = PresentRow::logged(old_key, merge(change.image, change.previous)?);
                WholeImages { before: Some(before), after: Some(image) }
            }
        })
    }

    fn complete_minimal_image<'c>(
        &mut self,
        layout: &Layout,
        change: LoggedChange<'c>,
    ) -> Result<WholeImages<'c>, UnstorableRow> {
        let stored = self.history.stored_row(layout, change.key)?;
        let Some(before) = stored.filter(|row| self.history.is_certain(layout, row)) else {
            if self.awaits_comparison(layout) {
                self.retract(layout);
            }
            return Err(UnstorableRow(
                "MySQL logged only some columns of a row that was not stored (binlog_row_image is not FULL)",
            ));
        };
        let is_delete = change.image.is_empty();
        let after = if is_delete { None } else { Some(Cow::Owned(merge(&before.image, change.image)?)) };
        Ok(WholeImages { before: Some(before), after })
    }

    /// Gives a logged row of a table without a key the id of an equal stored row. Without a base there need be none.
    fn identify(&mut self, layout: &Layout, row: &mut PresentRow) -> Result<(), UnstorableRow> {
        let history = &mut self.history;
        history.complete_lookups(layout)?;
        if let Some(equal) = history.index.find_present(history.store, history.coverage, layout, &row.image) {
            row.seq = equal.seq;
            row.key = equal.key;
        } else if self.awaits_comparison(layout) {
            self.retract(layout);
        } else if !self.history.coverage.lacks_base(layout.version.table) {
            return Err(UnstorableRow("MySQL changed a row that is not in the history"));
        }
        Ok(())
    }
}
