//! Changes that MySQL made without logging them, to a table that is being answered.
//!
//! A comparison finds most of them. It cannot find one whose row was changed again with the log on, since the logged
//! change brings the whole new row. Only the old row in that event tells. So from a restart of MySQL until a table has
//! been compared, each of its logged changes is held against the stored row. So it is for a table that was taken from a
//! dump, which may not be of the position that it claims.
//!
//! ```text
//!    last clean          restart,                 a logged change
//!    comparison          with a time off the log  finds another row
//! ───────┼───────────────────────┼───────────────────────┼─────────────▶
//!  span ─┤◀──────────────── refused ────────────────────▶├── new span, which waits for a copy
//! ```

use model::layout::Layout;
use model::span::BreakCause;
use model::version::TableId;

use super::coverage::TableCondition;
use super::history_editor::HistoryEditor;
use super::snapshots::Snapshots;
use super::span_editor::SpanEditor;
use crate::history::HistoryWriter;

/// This is the cause of the break.
pub(super) const UNLOGGED_CHANGES: &str = "verify found changes that were never logged";
const WRONG_DUMP: &str = "its rows in the dump do not fit the binlog";

/// Whether the table was never compared since it came from a dump. Or else whether MySQL has restarted since it was last
/// compared, and a comparison is to come.
pub(super) fn awaits_comparison<S>(history: &HistoryEditor<'_, S>, snapshots: &Snapshots, table: TableId) -> bool {
    if history.coverage.rests_on_dump(table) {
        return true;
    }
    let restarted = history.sequencer.progress.restarted;
    restarted.is_some()
        && snapshots.policy.verify_every.is_some()
        && history.coverage.condition(table) == TableCondition::Based
        && history.coverage.open_span(table).is_some_and(|span| span.verified < restarted)
}

/// Breaks a table that has turned out to differ from MySQL. When the changes were made is not known, so no moment since
/// the last clean comparison can be trusted.
pub(super) fn break_since_last_comparison(spans: &mut SpanEditor<'_, impl HistoryWriter>, layout: &Layout) {
    let table = layout.version.table;
    let Some(span) = spans.history.coverage.open_span(table).cloned() else { return };
    let cause = if spans.history.coverage.rests_on_dump(table) { WRONG_DUMP } else { UNLOGGED_CHANGES };
    spans.break_table(layout, BreakCause::trouble(cause));
    if let Some(verified) = span.verified {
        spans.history.coverage.shorten_closed_span(table, span.opened, verified.max(span.opened));
    }
}
