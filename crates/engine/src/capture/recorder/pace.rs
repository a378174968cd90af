//! When a table may next be copied. Breaks and failures in a row back off, so that neither keeps MySQL under a scan.

use std::time::{Duration, Instant};

const SHORTEST: Duration = Duration::from_millis(250);
const LONGEST_AFTER_BREAKS: Duration = Duration::from_secs(15 * 60);
const LONGEST_AFTER_FAILURES: Duration = Duration::from_secs(30);
/// A break this long after the last copy, and its wait, starts the count again.
const CALM: Duration = Duration::from_secs(60);
/// After this many failures in a row nobody waits for the table any more.
const PATIENCE: u32 = 3;
/// This many breaks in a row are a problem for health.
const RESTLESS: u32 = 6;

#[derive(Default)]
pub(super) struct Backoff {
    /// When the copying since the last break began, and when it last made a step.
    copying: Option<(Instant, Instant)>,
    breaks: u32,
    wait: Duration,
    failures: u32,
    lasting: bool,
    error: Option<String>,
    pub not_before: Option<Instant>,
}

impl Backoff {
    pub fn copying(&mut self) {
        let now = Instant::now();
        self.copying.get_or_insert((now, now)).1 = now;
    }

    pub fn progressed(&mut self) {
        self.copying();
        (self.failures, self.error) = (0, None);
    }

    /// The first heal starts at once. Later ones wait as long as the last copy took, and twice as long each time.
    pub fn broke(&mut self) {
        let Some((began, last)) = self.copying.take() else { return };
        self.breaks = if last.elapsed() < CALM + self.wait { self.breaks + 1 } else { 1 };
        let took = (last - began).max(SHORTEST);
        let doubled = |times: u32| took.saturating_mul(1 << times.min(20)).min(LONGEST_AFTER_BREAKS.max(4 * took));
        self.wait = self.breaks.checked_sub(2).map_or(Duration::ZERO, doubled);
        self.not_before = Some(Instant::now() + self.wait);
    }

    /// `lasting` unless it only waited too long for a lock.
    pub fn failed(&mut self, error: String, lasting: bool) {
        self.not_before = Some(Instant::now() + (SHORTEST * (1 << self.failures.min(10))).min(LONGEST_AFTER_FAILURES));
        self.failures += 1;
        (self.error, self.lasting) = (Some(error), lasting);
    }

    /// What keeps a copy from finishing.
    pub fn trouble(&self) -> Option<String> {
        let restarts = || {
            format!(
                "its copy has had to start over {} times in a row; the view coverage and the skips say why",
                self.breaks
            )
        };
        self.error.clone().or_else(|| (self.breaks >= RESTLESS).then(restarts))
    }

    pub fn is_hopeless(&self) -> bool {
        self.lasting && self.failures >= PATIENCE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn breaks_without_a_copy_between_them_share_one_wait_and_those_with_one_double_it() {
        let mut pace = Backoff::default();
        let waits = [1, 5, 1, 1].map(|breaks| {
            pace.copying();
            (0..breaks).for_each(|_| pace.broke());
            pace.wait.as_millis()
        });
        assert_eq!(waits, [0, 250, 500, 1000]);
    }
}
