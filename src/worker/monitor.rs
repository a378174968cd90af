//! What a running session tells the world: lag, rate and warnings on the board, and progress in the log.

use std::time::{Duration, Instant};

use client::queries::PreflightCheck;
use model::position::Position;

use crate::registry::{Report, State, WorkerSlot};

const REPORT_EVERY: Duration = Duration::from_millis(250);
const RATE_OVER: Duration = Duration::from_secs(1);
const FIRST_LOG: Duration = Duration::from_secs(5);
const LONGEST_LOG: Duration = Duration::from_secs(3600);

pub struct Monitor {
    seat: WorkerSlot,
    reported: Option<Instant>,
    counted: (Instant, u64),
    rate: f64,
    pub drift: Vec<PreflightCheck>,
    pub retention: Option<Duration>,
    pub clock_ahead: Option<Duration>,
    pub pruning_trouble: Option<String>,
    /// How far the session before this one had received the log, if it ended in an error. Until this one has come
    /// further or caught up, it may be about to meet the same error, and so the report goes on showing that.
    failed_at: Option<Position>,
    /// When the next line is due, and the wait after it, while there is something to wait for.
    log: Option<(Instant, Duration)>,
}

impl Monitor {
    pub fn new(seat: WorkerSlot) -> Self {
        let mut failed_at = None;
        seat.edit_report(|last| {
            failed_at = last.error.as_ref().and(last.received.as_deref()).and_then(Position::parse)
        });
        Self {
            failed_at,
            clock_ahead: None,
            pruning_trouble: None,
            seat,
            reported: None,
            counted: (Instant::now(), 0),
            rate: 0.0,
            drift: Vec::new(),
            retention: None,
            log: None,
        }
    }

    pub fn count(&mut self, rows: u64) {
        self.counted.1 += rows;
    }

    pub fn caught_up(&mut self) {
        self.failed_at = None;
    }

    pub fn committed(&mut self, position: &Position) {
        self.failed_at.take_if(|failed_at| position > failed_at || position.series() != failed_at.series());
    }

    pub fn is_due(&self) -> bool {
        self.reported.is_none_or(|reported| reported.elapsed() >= REPORT_EVERY)
    }

    pub fn report(&mut self, lag_seconds: f64, received: Option<String>, writing: String) {
        let (since, rows) = self.counted;
        if since.elapsed() >= RATE_OVER {
            (self.rate, self.counted) = ((rows as f64 / since.elapsed().as_secs_f64()).round(), (Instant::now(), 0));
        }
        let drifted = |check: &PreflightCheck| {
            (
                format!("MySQL's {} is now {}, and should be {}.", check.item, check.found, check.wanted),
                check.hint.clone(),
            )
        };
        let at_risk = self.retention.filter(|retention| lag_seconds > (retention.as_secs_f64() / 2.0).max(10.0)).map(
            |retention| {
                let message = format!(
                    "Capture is {lag_seconds:.0} s behind, and MySQL keeps its binlog for {} s.",
                    retention.as_secs()
                );
                (message, "Keep the binlog for longer before what is unread is purged.".to_owned())
            },
        );
        let clock = self.clock_ahead.map(|ahead| {
            let message = format!(
                "MySQL's clock is {} s ahead of this machine's, so commits are dated by this one.",
                ahead.as_secs()
            );
            (message, "Set both clocks right. Until then, name moments by seq, position or GTID.".to_owned())
        });
        let pruning = self.pruning_trouble.as_ref().map(|trouble| {
            (
                format!("The history is not being pruned: {trouble}"),
                "Mend the cause. Capture goes on meanwhile.".to_owned(),
            )
        });
        let warnings = at_risk.into_iter().chain(self.drift.iter().map(drifted)).chain(clock).chain(pruning).collect();
        let (lag_seconds, writing) = ((lag_seconds * 1000.0).round() / 1000.0, Some(writing));
        let report = Report {
            state: State::Running,
            lag_seconds,
            rows_per_second: self.rate,
            received,
            writing,
            warnings,
            ..Report::default()
        };
        if self.failed_at.is_none() {
            self.seat.edit_report(|old| *old = report);
        }
        self.reported = Some(Instant::now());
    }

    /// Whether a line of progress is due: first after five seconds of being `behind`, then ever more rarely.
    pub fn should_log(&mut self, behind: bool) -> bool {
        let now = Instant::now();
        let (due, wait) = self.log.unwrap_or((now + FIRST_LOG, FIRST_LOG));
        self.log = behind.then_some(if now < due { (due, wait) } else { (now + wait, (2 * wait).min(LONGEST_LOG)) });
        behind && now >= due
    }
}
