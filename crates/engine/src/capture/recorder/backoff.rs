//! When a table may next be read. Breaks and failures in a row back off, so that neither keeps MySQL under a scan.

use std::time::{Duration, Instant};

const SHORTEST_WAIT: Duration = Duration::from_millis(250);
/// A table whose copy is slow may wait longer still: up to four times as long as the copy took.
const LONGEST_WAIT_AFTER_BREAKS: Duration = Duration::from_secs(15 * 60);
const LONGEST_WAIT_AFTER_FAILURES: Duration = Duration::from_secs(30);
/// A break this long after the last copy, and its wait, starts the count of breaks again.
const BREAK_COUNT_RESETS_AFTER: Duration = Duration::from_secs(60);
/// After this many failures in a row nobody waits for the table any more.
const FAILURES_UNTIL_HOPELESS: u32 = 3;
/// This many breaks in a row are a problem for health.
const BREAKS_UNTIL_REPORTED: u32 = 6;

/// When the copying since the last break began, and when it last made a step.
struct CopyPeriod {
    began: Instant,
    last_step: Instant,
}

#[derive(Default)]
pub(super) struct SnapshotBackoff {
    copying: Option<CopyPeriod>,
    breaks_in_a_row: u32,
    wait_after_break: Duration,
    failures_in_a_row: u32,
    is_failure_lasting: bool,
    error: Option<String>,
    not_before: Option<Instant>,
}

impl SnapshotBackoff {
    pub fn is_over(&self, now: Instant) -> bool {
        self.not_before.is_none_or(|time| time <= now)
    }

    pub fn note_copying(&mut self, now: Instant) {
        let period = self.copying.get_or_insert(CopyPeriod { began: now, last_step: now });
        period.last_step = now;
    }

    pub fn note_chunk(&mut self, now: Instant) {
        self.note_copying(now);
        self.failures_in_a_row = 0;
        self.error = None;
    }

    /// The first heal starts at once. Later ones wait as long as the last copy took, and twice as long each time.
    /// Breaks with no copy between them count as one.
    pub fn note_break(&mut self, now: Instant) {
        let Some(period) = self.copying.take() else { return };
        let quiet_for = now.saturating_duration_since(period.last_step);
        if quiet_for < BREAK_COUNT_RESETS_AFTER + self.wait_after_break {
            self.breaks_in_a_row += 1;
        } else {
            self.breaks_in_a_row = 1;
        }
        let took = (period.last_step - period.began).max(SHORTEST_WAIT);
        let longest = LONGEST_WAIT_AFTER_BREAKS.max(4 * took);
        self.wait_after_break = match self.breaks_in_a_row.checked_sub(2) {
            Some(doublings) => took.saturating_mul(1 << doublings.min(20)).min(longest),
            None => Duration::ZERO,
        };
        self.not_before = Some(now + self.wait_after_break);
    }

    /// A failure is `lasting` unless the read only waited too long for a lock.
    pub fn note_failure(&mut self, now: Instant, error: String, lasting: bool) {
        let wait = SHORTEST_WAIT * (1 << self.failures_in_a_row.min(10));
        self.not_before = Some(now + wait.min(LONGEST_WAIT_AFTER_FAILURES));
        self.failures_in_a_row += 1;
        self.error = Some(error);
        self.is_failure_lasting = lasting;
    }

    /// What keeps a copy from finishing.
    pub fn trouble(&self) -> Option<String> {
        if self.error.is_some() {
            return self.error.clone();
        }
        let breaks = self.breaks_in_a_row;
        (breaks >= BREAKS_UNTIL_REPORTED).then(|| {
            format!(
                "its copy has had to start over {breaks} times in a row; see ended_by in mysql_cdc.coverage, and \
                skips in mysql_cdc.capture_health()"
            )
        })
    }

    /// Lets a hopeless table be read once more. If that fails, it is hopeless again, and waits longer.
    pub fn allow_another_try(&mut self) {
        self.is_failure_lasting = false;
    }

    pub fn is_hopeless(&self) -> bool {
        self.is_failure_lasting && self.failures_in_a_row >= FAILURES_UNTIL_HOPELESS
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::Clock;

    #[test]
    fn breaks_without_a_copy_between_them_share_one_wait_and_those_with_one_double_it() {
        let now = Clock::manual().now();
        let mut backoff = SnapshotBackoff::default();
        let waits = [1, 5, 1, 1].map(|breaks| {
            backoff.note_copying(now);
            for _ in 0..breaks {
                backoff.note_break(now);
            }
            backoff.wait_after_break.as_millis()
        });
        assert_eq!(waits, [0, 250, 500, 1000]);
    }

    #[test]
    fn a_table_is_hopeless_from_its_third_lasting_failure_until_a_chunk_arrives() {
        let clock = Clock::manual();
        let mut backoff = SnapshotBackoff::default();
        for _ in 0..FAILURES_UNTIL_HOPELESS {
            assert!(!backoff.is_hopeless());
            backoff.note_failure(clock.now(), "denied".into(), true);
            assert!(!backoff.is_over(clock.now()));
            clock.advance(Duration::from_secs(1));
            assert!(backoff.is_over(clock.now()));
        }
        assert!(backoff.is_hopeless());
        backoff.note_chunk(clock.now());
        assert!(!backoff.is_hopeless() && backoff.trouble().is_none());
    }
}
