//! Stores a dump as the source's first copy.
//!
//! A dump was read at one exact position, and the stream starts there only once all of it is stored. So its rows need
//! no comparing, and each table that it has whole gets its base at the dump's end. Until then no table has one, so a
//! load that stops part-way answers nothing. The rows commit together with the [progress](model::dump::DumpProgress).
//!
//! A table that the dump does not have whole keeps the rows that were stored, since each is right. It waits for a copy
//! from the server, which reaches back to the start as it does without a dump.
//!
//! A dump can also be wrong without a sign: `--single-transaction` does not hold a MyISAM table still, and a `start_at`
//! can be mistaken. So the table counts as never compared, and `unlogged` holds the log against its rows.

use model::change::Origin;
use model::dump::DumpState;
use model::layout::Layout;
use model::value::has_twins;
use model::version::TableId;

use super::history_editor::HistoryEditor;
use super::skip_ledger::UnstorableRow;
use crate::capture::batch::{DumpPart, RowBuffer};
use crate::history::HistoryWriter;

pub(super) fn apply(history: &mut HistoryEditor<'_, impl HistoryWriter>, part: DumpPart) {
    match part {
        DumpPart::Rows(table, rows) => {
            let Some(layout) = history.schemas.tables.get(table).filter(|_| is_loading(history, table)) else { return };
            if let Err(UnstorableRow(why)) = store_rows(history, &layout, &rows) {
                give_up(history, table, why.into());
            }
        }
        DumpPart::Flaw(table, why) => give_up(history, table, why),
        DumpPart::Progress(progress) => history.sequencer.progress.dump = Some(progress),
        DumpPart::End { whole, accepts_losses } => end(history, &whole, accepts_losses),
    }
}

fn is_loading(history: &HistoryEditor<'_, impl HistoryWriter>, table: TableId) -> bool {
    history.coverage.open_span(table).is_some_and(|span| span.copy.dump == Some(DumpState::Loading))
}

fn store_rows(
    history: &mut HistoryEditor<'_, impl HistoryWriter>,
    layout: &Layout,
    rows: &RowBuffer,
) -> Result<(), UnstorableRow> {
    history.stats.end_pristine(layout.version.table);
    let keys_may_read_alike = layout.key.iter().any(|&slot| has_twins(&layout.column(slot).kind));
    for row in rows.iter() {
        if keys_may_read_alike && history.stored_row(layout, &layout.key_of(row))?.is_some() {
            return Err(UnstorableRow("two keys in the dump differ in MySQL, but decode to the same value"));
        }
        history.change_row(layout, Origin::Snapshot, None, Some(row))?;
    }
    Ok(())
}

fn give_up(history: &mut HistoryEditor<'_, impl HistoryWriter>, table: TableId, why: String) {
    if is_loading(history, table) {
        history.coverage.edit_span(table, |span| span.copy.dump = Some(DumpState::Unusable(why)));
    }
}

fn end(history: &mut HistoryEditor<'_, impl HistoryWriter>, whole: &[TableId], accepts_losses: bool) {
    let now = history.current_seq();
    let clock = history.sequencer.progress.clock;
    for &table in whole {
        if is_loading(history, table) {
            history.coverage.set_base(table, now);
            history.coverage.edit_span(table, |span| {
                if accepts_losses {
                    span.verified = Some(now);
                    span.copy.verified_at = Some(clock);
                    span.copy.dump = None;
                } else {
                    // With no time of a last comparison, one is due. If the table differs, the span ends where it began.
                    span.verified = Some(span.opened);
                    span.copy.dump = Some(DumpState::Unconfirmed);
                }
            });
        }
    }
    for table in Vec::from_iter(history.coverage.tables_without_base()) {
        if is_loading(history, table) {
            history.coverage.edit_span(table, |span| span.copy.dump = None);
        }
    }
    history.sequencer.progress.dump = None;
}
