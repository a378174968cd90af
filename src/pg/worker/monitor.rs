//! What a running session tells the world: lag, rate and warnings on the board, and progress in the log.

use std::time::{Duration, Instant};

use crate::pg::board::{Report, Seat, State};
use crate::source::client::Check;

const REPORT_EVERY: Duration = Duration::from_millis(250);
const RATE_OVER: Duration = Duration::from_secs(1);
const FIRST_LOG: Duration = Duration::from_secs(5);
const LONGEST_LOG: Duration = Duration::from_secs(3600);

pub struct Monitor {
    seat: Seat,
    reported: Option<Instant>,
    counted: (Instant, u64),
    rate: f64,
    pub drift: Vec<Check>,
    pub retention: Option<Duration>,
    /// When the next line is due, and the wait after it, while there is something to wait for.
    log: Option<(Instant, Duration)>,
}

impl Monitor {
    pub fn new(seat: Seat) -> Self {
        Self {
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

    pub fn is_due(&self) -> bool {
        self.reported.is_none_or(|reported| reported.elapsed() >= REPORT_EVERY)
    }

    pub fn report(&mut self, lag_seconds: f64, received: Option<String>, writing: String) {
        let (since, rows) = self.counted;
        if since.elapsed() >= RATE_OVER {
            (self.rate, self.counted) = ((rows as f64 / since.elapsed().as_secs_f64()).round(), (Instant::now(), 0));
        }
        let drifted = |check: &Check| {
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
        let warnings = at_risk.into_iter().chain(self.drift.iter().map(drifted)).collect();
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
        self.seat.edit_report(|old| *old = report);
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
