//! What a snapshot that has read its whole table means for the table's span.

use model::change::Seq;
use model::jsonb::TooLarge;
use model::layout::Layout;
use model::span::BreakCause;
use model::version::TableId;

use super::cascade_links::CascadeLinks;
use super::history_editor::HistoryEditor;
use super::skip_ledger::SkipLedger;
use super::span_editor::SpanEditor;
use super::verify_queue::{CheckReason, RunningCheck};
use super::{orphans, unlogged};
use crate::history::HistoryWriter;

/// Gives the span its base, unless a cascade got past the copy. The table is then broken, and so copied again.
pub(super) fn finish_copy(
    spans: &mut SpanEditor<'_, impl HistoryWriter>,
    links: &mut CascadeLinks,
    layout: &Layout,
) -> Result<(), TooLarge> {
    let table = layout.version.table;
    let copy = spans.history.coverage.open_span(table).map(|span| span.copy.clone()).unwrap_or_default();
    if copy.again || (copy.orphans && orphans::exist(&mut spans.history, links, layout)?) {
        spans.history.expose(table);
        spans.break_table(layout, BreakCause::trouble("a foreign key cascaded past its copy"));
        return Ok(());
    }
    spans.snapshots.interrupt(table);
    let now = spans.history.current_seq();
    spans.history.coverage.set_base(table, now);
    mark_verified(&mut spans.history, table, now);
    Ok(())
}

/// Reports what a check found, and breaks the table unless it has a base and agrees with MySQL.
pub(super) fn finish_check(
    spans: &mut SpanEditor<'_, impl HistoryWriter>,
    skips: &mut SkipLedger,
    layout: &Layout,
    check: RunningCheck,
) {
    let RunningCheck { table, reason, findings, .. } = check;
    spans.snapshots.interrupt(table);
    let differences = findings.missing + findings.extra + findings.different;
    if reason.is_asked() {
        spans.snapshots.checks.report(findings);
    } else if differences > 0 {
        skips.report_gap(format!("{differences} row(s) of {} had changed without being logged.", layout.version.name));
    }
    let now = spans.history.current_seq();
    let Some(span) = spans.history.coverage.open_span(table) else { return };
    if span.has_base() && differences == 0 {
        mark_verified(&mut spans.history, table, now);
        return;
    }
    unlogged::break_since_last_comparison(spans, layout);
    let stays_diverged = differences > 0 && reason == (CheckReason::Asked { repair: false });
    spans.history.coverage.edit_span(table, |span| span.copy.diverged = stays_diverged);
    spans.snapshots.reset_backoff(table);
}

fn mark_verified(history: &mut HistoryEditor<'_, impl HistoryWriter>, table: TableId, at: Seq) {
    let time = history.sequencer.progress.clock;
    history.coverage.edit_span(table, |span| {
        span.verified = Some(at);
        span.copy.verified_at = Some(time);
    });
}
