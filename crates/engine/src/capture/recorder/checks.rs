//! Decides which table is next compared with MySQL, while it goes on being answered.
//!
//! A check is asked for by `verify`, or is due by the option `verify_every`, or follows a restart of the server. One
//! runs at a time, and any copy goes first.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use model::change::Seq;
use model::layout::Layout;
use model::span::{BreakCause, Span};
use model::version::TableId;
use serde::{Deserialize, Serialize};

use super::Recorder;
use super::pace::Backoff;
use crate::history::HistoryWriter;

/// How often the tables are searched for those that are due.
const SCHEDULE_EVERY: Duration = Duration::from_secs(1);
/// A table with neither a key nor transactions is locked while it is read. One with more rows is not checked unasked.
const MOST_LOCKED_ROWS: i64 = 100_000;

/// One row of `verify`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub table_name: String,
    pub checked: i64,
    /// The rows that MySQL has and the history lacks.
    pub missing: i64,
    pub extra: i64,
    pub different: i64,
    /// Why the table could not be compared.
    pub error: Option<String>,
}

impl Findings {
    fn of(layout: &Layout) -> Self {
        Self { table_name: layout.version.name.to_string(), ..Self::default() }
    }
}

/// Why a table is checked. The more urgent come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CheckReason {
    Asked {
        repair: bool,
    },
    Restart,
    /// Nobody waits for it, and it leaves MySQL time to rest.
    Scheduled,
}

/// A comparison that writes nothing.
pub(super) struct Check {
    pub table: TableId,
    pub reason: CheckReason,
    /// Keys changed after this are not compared.
    pub since: Seq,
    pub findings: Findings,
}

#[derive(Default)]
pub(super) struct Checks {
    /// The one that the copier is carrying out. It is not among those that wait.
    pub running: Option<Check>,
    /// In the order of their reasons.
    waiting: VecDeque<(CheckReason, TableId)>,
    findings: Vec<Findings>,
    last_scheduled: Option<Instant>,
}

impl Checks {
    fn add(&mut self, reason: CheckReason, table: TableId) {
        let place = self.waiting.partition_point(|(other, _)| *other <= reason);
        self.waiting.insert(place, (reason, table));
    }

    /// Has the running check start over later.
    pub fn postpone(&mut self) {
        if let Some(check) = self.running.take() {
            self.add(check.reason, check.table);
        }
    }

    /// The running check could not read its table. Unless it was asked for, nobody is to wait for it any more.
    pub fn give_way(&mut self) {
        if let Some(check) = self.running.as_mut().filter(|check| check.reason == CheckReason::Restart) {
            check.reason = CheckReason::Scheduled;
        }
    }

    pub fn is_any_awaited(&self) -> bool {
        let running = self.running.as_ref().map(|check| check.reason);
        let next = self.waiting.front().map(|(reason, _)| *reason);
        running.into_iter().chain(next).any(|reason| reason != CheckReason::Scheduled)
    }
}

impl<S: HistoryWriter> Recorder<S> {
    /// Queues the captured tables that `chosen` picks, in place of those of any earlier call.
    /// [`take_findings`](Self::take_findings) has the result.
    pub fn verify(&mut self, chosen: impl Fn(&Layout) -> bool, repair: bool) {
        self.interrupt_check();
        self.checks.waiting.retain(|(reason, _)| !matches!(reason, CheckReason::Asked { .. }));
        self.checks.findings.clear();
        for layout in self.tables.all().iter().filter(|layout| layout.version.captured && chosen(layout)) {
            self.checks.add(CheckReason::Asked { repair }, layout.version.table);
        }
        self.copier.look_again();
    }

    pub fn take_findings(&mut self) -> Vec<Findings> {
        std::mem::take(&mut self.checks.findings)
    }

    pub(super) fn interrupt_check(&mut self) {
        if let Some(table) = self.checks.running.as_ref().map(|check| check.table) {
            self.interrupt(table);
        }
    }

    pub(super) fn queue_checks_after_restart(&mut self) {
        self.interrupt_check();
        self.checks.waiting.retain(|(reason, _)| matches!(reason, CheckReason::Asked { .. }));
        self.queue_due(CheckReason::Restart);
        self.copier.look_again();
    }

    fn queue_due(&mut self, reason: CheckReason) {
        for layout in self.tables.all() {
            if self.is_due(&layout, reason) {
                self.checks.add(reason, layout.version.table);
            }
        }
    }

    fn is_due(&self, layout: &Layout, reason: CheckReason) -> bool {
        let Some(every) = self.settings.verify_every.filter(|_| self.progress.stopped.is_none()) else { return false };
        let table = layout.version.table;
        let is_stale = |span: &Span| {
            let is_old = span.copy.verified_at.is_none_or(|at| self.progress.clock.since(at) >= every);
            span.has_base() && (span.verified < self.progress.restarted || (reason == CheckReason::Scheduled && is_old))
        };
        let would_lock = !layout.has_key()
            && !layout.version.definition.is_transactional()
            && self.tracks.get(&table).is_some_and(|track| track.rows > MOST_LOCKED_ROWS);
        self.span(table).is_some_and(is_stale) && self.is_comparable(layout) && !would_lock
    }

    fn is_comparable(&self, layout: &Layout) -> bool {
        let table = layout.version.table;
        layout.version.definition.holds_logged_rows()
            && self.tracks.get(&table).is_some_and(|track| !track.pace.is_hopeless())
            && self.span(table).is_some_and(|span| span.has_base() || span.copy.diverged)
    }

    /// Starts the next check, if its table is `ready` to be read. Only a stream that has `caught_up` gets scheduled ones.
    pub(super) fn start_check(&mut self, caught_up: bool) -> Option<Arc<Layout>> {
        let may_schedule = self.checks.last_scheduled.is_none_or(|last| last.elapsed() >= SCHEDULE_EVERY);
        if self.checks.waiting.is_empty() && may_schedule && caught_up {
            self.checks.last_scheduled = Some(Instant::now());
            self.queue_due(CheckReason::Scheduled);
        }
        while let Some(&(reason, table)) = self.checks.waiting.front() {
            let is_asked = matches!(reason, CheckReason::Asked { .. });
            let layout = self.tables.get(table).filter(|layout| layout.version.captured);
            match layout.filter(|layout| is_asked || self.is_due(layout, reason)) {
                Some(layout) if self.is_comparable(&layout) => {
                    if !self.is_ready(&layout, caught_up) || (reason == CheckReason::Scheduled && !caught_up) {
                        return None;
                    }
                    self.checks.waiting.pop_front();
                    let findings = Findings::of(&layout);
                    self.checks.running = Some(Check { table, reason, since: self.progress.seq, findings });
                    return Some(layout);
                }
                Some(layout) => {
                    // With no obstacle, a copy is going to make it comparable.
                    let error = self.obstacle(&layout)?;
                    self.checks.findings.push(Findings { error: Some(error), ..Findings::of(&layout) });
                }
                None => {}
            }
            self.checks.waiting.pop_front();
        }
        None
    }

    pub(super) fn finish_check(&mut self, layout: &Layout, check: Check) {
        let Check { table, reason, findings, .. } = check;
        let differences = findings.missing + findings.extra + findings.different;
        if matches!(reason, CheckReason::Asked { .. }) {
            self.checks.findings.push(findings);
        } else if differences > 0 {
            self.unsaved.incidents += 1;
            self.unsaved.gap =
                Some(format!("{differences} row(s) of {} had changed without being logged.", layout.version.name));
        }
        let (now, time) = (self.now(), self.progress.clock);
        let Some(span) = self.span(table).cloned() else { return };
        if span.has_base() && differences == 0 {
            return self.edit_span(table, |span| {
                span.verified = Some(now);
                span.copy.verified_at = Some(time);
            });
        }
        self.break_for(layout, BreakCause::trouble("verify found changes that were never logged"));
        // When they were made is not known, so no moment since the last clean comparison can be trusted.
        if let (Some(verified), Some(ended)) = (span.verified, self.unsaved.spans.get_mut(&(table, span.opened))) {
            ended.until = Some(verified);
        }
        let stays_diverged = differences > 0 && reason == (CheckReason::Asked { repair: false });
        self.edit_span(table, |span| span.copy.diverged = stays_diverged);
        self.track(table).pace = Backoff::default();
    }
}
