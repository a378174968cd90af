//! Events that make a loss possible, with no evidence that there was one.
//!
//! A table in doubt is refused and copied again, as after any break. But the feed gets its `gap` row only once a
//! difference shows: between a stored row and the copy, or between a stored row and the row that a logged change
//! found. If none does, the new span reaches back to the doubt, and nothing is lost.
//!
//! A second doubt may come before the copy has ended. Its event may have undone what the first one did, as when a
//! trigger inserts a row and later deletes it. No comparison would show that, so the moments between the two stay
//! refused.
//!
//! ```text
//!              doubt         doubt            copy ends
//! ──── span ─────┤             │                  │
//!                ├─────────────┼──── new span ────┼────▶   if nothing differed or can have been undone
//!                   refused    ├──── new span ────┼────▶   otherwise
//! ```

use model::change::Op;
use model::jsonb::TooLarge;
use model::layout::Layout;
use model::span::BreakCause;

use super::coverage::{Coverage, TableCondition};
use super::history_editor::HistoryEditor;
use super::present_rows::{PresentRow, differ_for_certain};
use super::span_editor::SpanEditor;
use crate::capture::batch::Outage;
use crate::history::HistoryWriter;

/// Puts a table in doubt. It is broken instead if no comparison can clear it.
pub(super) fn raise(spans: &mut SpanEditor<'_, impl HistoryWriter>, layout: &Layout, cause: BreakCause) {
    let table = layout.version.table;
    if !layout.version.captured || !layout.version.definition.holds_logged_rows() {
        return;
    }
    let copies = spans.snapshots.policy.copies;
    match spans.history.coverage.condition(table) {
        TableCondition::Based if copies => {
            let now = spans.history.current_seq();
            spans.close(table, &cause.text);
            spans.open(layout, Some(cause));
            spans.history.coverage.edit_span(table, |span| span.copy.unchanged_since = Some(now));
        }
        // What was compared so far may have changed since, so the comparison starts over.
        TableCondition::InDoubt if copies => {
            let now = spans.history.current_seq();
            spans.snapshots.interrupt(table);
            spans.snapshots.note_break(table);
            spans.snapshots.note_new_work();
            spans.history.coverage.edit_span(table, |span| {
                if span.copy.cause.as_ref().is_none_or(|earlier| may_undo(layout, earlier, &cause)) {
                    span.copy.unchanged_since = Some(now);
                }
                span.since = now;
                span.floor = now;
                span.copy.cursor = None;
                span.copy.cause = Some(cause);
            });
        }
        _ => spans.break_table(layout, cause),
    }
}

/// Whether the later event may have put back what the earlier one changed. A routine event only empties the table, or
/// replaces values that do not fit their column. But it computes a generated column anew, perhaps by its old formula.
fn may_undo(layout: &Layout, earlier: &BreakCause, later: &BreakCause) -> bool {
    let has_formulas = layout.version.definition.columns.iter().any(|column| column.generated);
    has_formulas || !earlier.routine || !later.routine
}

pub(super) fn raise_for_all(spans: &mut SpanEditor<'_, impl HistoryWriter>, cause: &str) {
    for layout in spans.history.schemas.tables.all() {
        raise(spans, &layout, BreakCause::trouble(cause));
    }
}

/// Puts the tables in doubt that an outage of MySQL may have changed.
pub(super) fn raise_after_outage(spans: &mut SpanEditor<'_, impl HistoryWriter>, outage: Outage) {
    for layout in spans.history.schemas.tables.all() {
        if let Some(cause) = cause_after_outage(spans.history.coverage, &layout, outage) {
            raise(spans, &layout, cause);
        }
    }
}

fn cause_after_outage(coverage: &Coverage, layout: &Layout, outage: Outage) -> Option<BreakCause> {
    let table = layout.version.table;
    let definition = &layout.version.definition;
    if definition.engine == "memory" {
        Some(BreakCause::routine("a restart empties a MEMORY table"))
    } else if outage == Outage::UnsyncedCrash {
        Some(BreakCause::trouble("MySQL crashed, and does not sync each commit to disk"))
    } else if outage == Outage::Crash && !definition.is_transactional() {
        Some(BreakCause::trouble("MySQL crashed, and the table's engine has no transactions"))
    } else if coverage.is_in_doubt(table) {
        coverage.open_span(table)?.copy.cause.clone()
    } else {
        None
    }
}

/// Notes that the table has turned out to differ. If it was in doubt, its feed now gets the `gap` row.
pub(super) fn confirm(history: &mut HistoryEditor<'_, impl HistoryWriter>, layout: &Layout) {
    let table = layout.version.table;
    if history.coverage.is_in_doubt(table) {
        history.add_marker(layout, Op::Gap);
        history.coverage.edit_span(table, |span| span.copy.unchanged_since = None);
    }
}

/// Holds a logged change against the stored rows, if its table is in doubt. The copy will pass over the row, since it
/// has changed, so this is the last chance to see that it differed.
pub(super) fn check_logged_change(
    history: &mut HistoryEditor<'_, impl HistoryWriter>,
    layout: &Layout,
    before: Option<&PresentRow>,
    after: Option<&[u8]>,
) -> Result<(), TooLarge> {
    if history.coverage.is_in_doubt(layout.version.table) && contradicts_history(history, layout, before, after)? {
        confirm(history, layout);
    }
    Ok(())
}

/// Whether the row that a logged change found, or the lack of one, is not what the history has.
pub(super) fn contradicts_history(
    history: &mut HistoryEditor<'_, impl HistoryWriter>,
    layout: &Layout,
    before: Option<&PresentRow>,
    after: Option<&[u8]>,
) -> Result<bool, TooLarge> {
    if !layout.has_key() {
        // The row has an id only if an equal row is stored.
        return Ok(before.is_some_and(|row| row.key.is_empty()));
    }
    if let Some(after) = after {
        let key = layout.key_of(after);
        let is_new_key = before.is_none_or(|row| row.key != key);
        if is_new_key && history.stored_row(layout, &key)?.is_some() {
            return Ok(true);
        }
    }
    let Some(before) = before else { return Ok(false) };
    let Some(stored) = history.stored_row(layout, &before.key)? else { return Ok(true) };
    Ok(differ_for_certain(layout, &stored.image, &stored.redact_alike(&before.image)?))
}
