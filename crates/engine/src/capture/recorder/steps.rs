//! Hands each of the decoder's steps to the operation that carries it out.

use std::time::Instant;

use model::ledger::{Skip, SkipReason};
use model::span::BreakCause;

use super::accounts::{AccountTracker, ClientTransaction};
use super::cascade_links::CascadeLinks;
use super::changes::RowChangeApplier;
use super::history_editor::HistoryParts;
use super::scheduler::SnapshotScheduler;
use super::schema_change::SchemaChangeApplier;
use super::skip_ledger::SkipLedger;
use super::snapshots::Snapshots;
use super::span_editor::SpanEditor;
use super::{doubt, dump};
use crate::capture::batch::{Batch, Outage, RowBuffer, Step};
use crate::history::HistoryWriter;

pub(super) struct StepApplier<'a, S> {
    pub store: &'a mut S,
    pub history: &'a mut HistoryParts,
    pub snapshots: &'a mut Snapshots,
    pub links: &'a mut CascadeLinks,
    pub skips: &'a mut SkipLedger,
    pub accounts: &'a mut AccountTracker,
}

impl<S: HistoryWriter> StepApplier<'_, S> {
    fn spans(&mut self) -> SpanEditor<'_, S> {
        SpanEditor { history: self.history.edit(self.store), snapshots: self.snapshots }
    }

    fn row_changes(&mut self) -> RowChangeApplier<'_, S> {
        let history = self.history.edit(self.store);
        RowChangeApplier { history, snapshots: self.snapshots, links: self.links, skips: self.skips }
    }

    fn schema_changes(&mut self) -> SchemaChangeApplier<'_, S> {
        let history = self.history.edit(self.store);
        SchemaChangeApplier { history, snapshots: self.snapshots, links: self.links, skips: self.skips }
    }

    /// `rows` and `received` are those of the step's batch.
    pub fn apply(&mut self, step: Step, rows: &RowBuffer, received: Instant) {
        match step {
            Step::Begin(commit) => self.history.sequencer.begin(commit, received),
            Step::End { server_id } => self.end_transaction(server_id),
            Step::Statement(text) => self.history.sequencer.set_statement(self.store, text),
            Step::Rows { table, version, range, cascades } => {
                let Some(layout) = self.history.schemas.tables.get(table) else { return };
                if layout.version.id == version || self.store.layout(version).has_same_rows(&layout) {
                    self.skips.note_captured();
                    self.row_changes().apply(&layout, rows.changes(range), cascades);
                } else {
                    let mut spans = SpanEditor { history: self.history.edit(self.store), snapshots: self.snapshots };
                    spans.skip_change(
                        self.skips,
                        &layout,
                        "the table was altered while an XA transaction on it was prepared",
                    );
                }
            }
            Step::Skip(skip) => self.skips.count(skip, &self.history.sequencer),
            Step::Break(table, cause) => self.spans().break_with_descendants(table, &cause),
            Step::BreakAll(cause) => self.spans().break_all(&cause),
            Step::Doubt(table, cause) => {
                if let Some(layout) = self.history.schemas.tables.get(table) {
                    doubt::raise(&mut self.spans(), &layout, BreakCause::trouble(cause));
                }
            }
            Step::DoubtAll(cause) => doubt::raise_for_all(&mut self.spans(), &cause),
            Step::Outage(outage) => self.recover_from(outage),
            Step::Define { layout, ddl, contents } => self.schema_changes().define_table(&layout, ddl, &contents),
            Step::Drop { table, ddl } => self.schema_changes().drop_table(table, ddl),
            Step::Prepare { xid, part } => self.store.add_prepared(&xid, &part),
            Step::FinishXa { xid, commit: true } => self.commit_prepared(&xid, received),
            Step::FinishXa { xid, commit: false } => self.roll_back_prepared(&xid),
            Step::Dump(part) => dump::apply(&mut self.history.edit(self.store), part),
        }
    }

    fn end_transaction(&mut self, server_id: Option<u32>) {
        let sequencer = &mut self.history.sequencer;
        let first_seq = sequencer.transaction_seq();
        let last_seq = sequencer.progress.seq;
        if let Some(commit) = sequencer.open_commit()
            && let Some(connection_id) = commit.connection_id
            && first_seq <= last_seq
        {
            let position = commit.place.position.clone();
            self.accounts.add_transaction(ClientTransaction {
                position,
                first_seq,
                last_seq,
                connection_id,
                server_id,
            });
        }
        sequencer.end(self.store);
    }

    /// Tables that the outage is likely to have spared are still compared, with no refusal meanwhile: nothing shows
    /// whether the server ran for a time without its binlog.
    fn recover_from(&mut self, outage: Outage) {
        doubt::raise_after_outage(&mut self.spans(), outage);
        let now = self.history.sequencer.current_seq(self.store);
        self.history.sequencer.progress.restarted = Some(now);
        SnapshotScheduler { history: self.history, snapshots: self.snapshots }.queue_checks_after_restart();
    }

    /// Takes the steps that were stored when an XA transaction was prepared.
    fn commit_prepared(&mut self, xid: &str, received: Instant) {
        let mut has_parts = false;
        let mut has_unreadable_part = false;
        while let Some(part) = self.store.take_prepared(xid) {
            has_parts = true;
            let Some(Batch { steps, rows, .. }) = Batch::from_part(part) else {
                has_unreadable_part = true;
                continue;
            };
            for step in steps {
                self.apply(step, &rows, received);
            }
        }
        if !has_parts || has_unreadable_part {
            let cause = "an XA transaction was committed whose rows were not stored, as happens if it was prepared \
                before capture began or the patterns changed";
            self.skips.count(Skip::new(SkipReason::UnhandledRowEvent).with_detail(cause), &self.history.sequencer);
            self.spans().break_all(cause);
        }
    }

    fn roll_back_prepared(&mut self, xid: &str) {
        while self.store.take_prepared(xid).is_some() {}
    }
}
