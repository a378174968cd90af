//! Queues checks, and starts the next snapshot: a copy if any can run, and otherwise a check.

use std::sync::Arc;

use model::layout::Layout;

use super::coverage::TableCondition;
use super::eligibility::SnapshotEligibility;
use super::history_editor::HistoryParts;
use super::snapshot_messages::SnapshotRequest;
use super::snapshots::Snapshots;
use super::verify_queue::{CheckReason, Findings, RunningCheck, WaitingCheck};

pub(super) struct SnapshotScheduler<'a> {
    pub history: &'a mut HistoryParts,
    pub snapshots: &'a mut Snapshots,
}

/// What becomes of the first check in the queue.
enum CheckDecision {
    Start(Arc<Layout>),
    /// It stays first in the queue.
    Wait,
    /// Its table cannot be compared, and the findings say why.
    Refuse(Findings),
    /// Its table is gone, or no longer needs it.
    Discard,
}

impl SnapshotScheduler<'_> {
    fn eligibility(&self) -> SnapshotEligibility<'_> {
        SnapshotEligibility { history: self.history, snapshots: self.snapshots }
    }

    /// Queues the captured tables that `chosen` picks, in place of those that were asked for earlier.
    pub fn queue_asked_checks(&mut self, chosen: impl Fn(&Layout) -> bool, repair: bool) {
        self.snapshots.interrupt_check();
        self.snapshots.checks.clear_asked();
        for layout in self.history.schemas.tables.all() {
            if layout.version.captured && chosen(&layout) {
                if self.have_checks_failed(&layout) {
                    self.snapshots.reset_backoff(layout.version.table);
                }
                self.snapshots.checks.add(layout.version.table, CheckReason::Asked { repair });
            }
        }
        self.snapshots.note_new_work();
    }

    /// Queues the tables that were not compared since MySQL last started.
    pub fn queue_checks_after_restart(&mut self) {
        self.snapshots.interrupt_check();
        self.snapshots.checks.clear_unasked();
        self.queue_due_checks(CheckReason::Restart);
        self.snapshots.note_new_work();
    }

    fn queue_due_checks(&mut self, reason: CheckReason) {
        for layout in self.history.schemas.tables.all() {
            if self.have_checks_failed(&layout) && self.snapshots.is_backoff_over(layout.version.table) {
                self.snapshots.allow_another_try(layout.version.table);
            }
            if self.eligibility().is_check_due(&layout, reason) {
                self.snapshots.checks.add(layout.version.table, reason);
            }
        }
    }

    /// Such a table gets no copy, so only another check can notice that it can be read again.
    fn have_checks_failed(&self, layout: &Layout) -> bool {
        let table = layout.version.table;
        self.snapshots.is_hopeless(table)
            && matches!(self.history.coverage.condition(table), TableCondition::Based | TableCondition::Diverged)
    }

    /// The stream must be at a checkpoint, since that becomes the request's barrier.
    pub fn next_request(&mut self, caught_up: bool) -> Option<SnapshotRequest> {
        if !self.snapshots.may_search() {
            return None;
        }
        if let Some(layout) = self.eligibility().next_copy(caught_up) {
            self.snapshots.interrupt_check();
            return Some(self.request(layout));
        }
        if self.snapshots.request_id().is_none()
            && let Some(layout) = self.start_check(caught_up)
        {
            return Some(self.request(layout));
        }
        let do_tables_wait = self.history.coverage.tables_without_base().next().is_some();
        self.snapshots.note_fruitless_search(do_tables_wait);
        None
    }

    fn request(&mut self, layout: Arc<Layout>) -> SnapshotRequest {
        let table = layout.version.table;
        let progress = &self.history.sequencer.progress;
        self.history.coverage.expose(table, progress.broken);
        let copy = self.history.coverage.open_span(table).map(|span| span.copy.clone()).unwrap_or_default();
        self.snapshots.start(layout, copy, &progress.resume_point)
    }

    /// Starts the next check, if its table is ready to be read. Only a stream that has `caught_up` gets scheduled ones.
    fn start_check(&mut self, caught_up: bool) -> Option<Arc<Layout>> {
        let now = self.snapshots.now();
        if caught_up && self.snapshots.checks.start_scheduling(now) {
            self.queue_due_checks(CheckReason::Scheduled);
        }
        while let Some(check) = self.snapshots.checks.first_waiting() {
            let decision = self.decide(check, caught_up);
            let queue = &mut self.snapshots.checks;
            match decision {
                CheckDecision::Wait => return None,
                CheckDecision::Discard => queue.remove_first_waiting(),
                CheckDecision::Refuse(findings) => {
                    queue.remove_first_waiting();
                    queue.report(findings);
                }
                CheckDecision::Start(layout) => {
                    queue.remove_first_waiting();
                    queue.start(RunningCheck {
                        table: check.table,
                        reason: check.reason,
                        since: self.history.sequencer.progress.seq,
                        findings: Findings::of(&layout),
                    });
                    return Some(layout);
                }
            }
        }
        None
    }

    fn decide(&self, check: WaitingCheck, caught_up: bool) -> CheckDecision {
        let eligibility = self.eligibility();
        let Some(layout) = self.history.schemas.tables.get(check.table) else { return CheckDecision::Discard };
        let is_wanted =
            layout.version.captured && (check.reason.is_asked() || eligibility.is_check_due(&layout, check.reason));
        if !is_wanted {
            return CheckDecision::Discard;
        }
        if !eligibility.is_comparable(&layout) {
            return match eligibility.obstacle(&layout) {
                Some(error) => CheckDecision::Refuse(Findings { error: Some(error), ..Findings::of(&layout) }),
                // With no obstacle, a copy is going to make the table comparable.
                None => CheckDecision::Wait,
            };
        }
        let must_catch_up = check.reason == CheckReason::Scheduled && !caught_up;
        if must_catch_up || !eligibility.is_ready(&layout, caught_up) {
            return CheckDecision::Wait;
        }
        CheckDecision::Start(layout)
    }
}
