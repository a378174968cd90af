//! What users are shown of each table: its state, how far its copy is, and its counts.

use model::dump::DumpState;
use model::version::TableId;

use super::coverage::TableCondition;
use super::eligibility::SnapshotEligibility;
use super::history_editor::HistoryParts;
use super::snapshots::Snapshots;
use super::unlogged::UNLOGGED_CHANGES;
use crate::history::TableStatus;

const READY: &str = "ready";

pub(super) fn table_status(history: &HistoryParts, snapshots: &Snapshots, table: TableId) -> TableStatus {
    let span = history.coverage.open_span(table);
    let estimate = snapshots.estimate_copy(table, span.map_or(0, |span| span.copy.rows));
    let (state, error) = state_and_error(history, snapshots, table);
    let copied_percent = if state == READY {
        Some(100.0)
    } else {
        let share = estimate.as_ref().map_or(0.0, |estimate| estimate.share);
        span.map(|_| 100.0 * share)
    };
    let counters = history.stats.of(table);
    TableStatus {
        table_id: table,
        changes: counters.changes,
        last_change_at: counters.last_change,
        state,
        copied_percent,
        seconds_left: estimate.and_then(|estimate| estimate.seconds_left),
        error,
        rows: counters.rows,
    }
}

fn state_and_error(history: &HistoryParts, snapshots: &Snapshots, table: TableId) -> (&'static str, Option<String>) {
    let Some(layout) = history.schemas.tables.get(table) else { return ("dropped", None) };
    if !layout.version.captured {
        return ("excluded", None);
    }
    let holds_rows = layout.version.definition.holds_logged_rows();
    let is_copied = snapshots.policy.copies && holds_rows;
    if let Some(span) = history.coverage.open_span(table) {
        if span.copy.dump == Some(DumpState::Loading) {
            return ("copying", None);
        }
        if let Some(flaw) = span.dump_flaw().filter(|_| !snapshots.policy.copies && holds_rows) {
            return ("error", Some(flaw));
        }
    }
    match history.coverage.condition(table) {
        TableCondition::Based if holds_rows => return (READY, None),
        TableCondition::Diverged => return ("diverged", Some(UNLOGGED_CHANGES.into())),
        TableCondition::NoSpan => {}
        _ if !is_copied => return ("changes_only", None),
        _ => {}
    }
    if let Some(obstacle) = (SnapshotEligibility { history, snapshots }).obstacle(&layout) {
        return ("error", Some(obstacle));
    }
    match history.coverage.open_span(table) {
        Some(span) if span.copy.heals => ("healing", snapshots.trouble(table)),
        Some(_) => ("copying", snapshots.trouble(table)),
        None => ("schema_unknown", None),
    }
}
