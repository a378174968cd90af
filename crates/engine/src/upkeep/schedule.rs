//! Says when the worker is to prune.
//!
//! Pruning is housekeeping. When it fails, health says so, it is tried again later, and capture goes on meanwhile.

use std::time::{Duration, Instant};

use crate::clock::Clock;

/// The option `retention` is applied this often.
const RETENTION_EVERY: Duration = Duration::from_secs(5);

pub struct PruneSchedule {
    clock: Clock,
    retention_applied: Instant,
    may_have_more: bool,
    /// This is why the last step failed.
    trouble: Option<String>,
}

impl PruneSchedule {
    pub fn new(clock: Clock) -> Self {
        Self { retention_applied: clock.now(), clock, may_have_more: true, trouble: None }
    }

    /// Is told that a user may have given up more, or that a reader may have moved on.
    pub fn look_again(&mut self) {
        self.may_have_more = true;
    }

    pub fn is_due(&self) -> bool {
        self.may_have_more || self.is_retention_due()
    }

    fn is_retention_due(&self) -> bool {
        self.clock.since(self.retention_applied) >= RETENTION_EVERY
    }

    pub fn trouble(&self) -> Option<&str> {
        self.trouble.as_deref()
    }

    /// `step` is told whether to apply the option `retention`. It says whether more is left to free, or why it failed.
    pub fn run(&mut self, step: impl FnOnce(bool) -> Result<bool, String>) {
        let applies_retention = self.is_retention_due();
        if applies_retention {
            self.retention_applied = self.clock.now();
        }
        let outcome = step(applies_retention);
        self.may_have_more = outcome == Ok(true);
        self.trouble = outcome.err();
    }
}
