//! Says when the worker is to pack, merge and prune.
//!
//! That is housekeeping. When it fails, health says so, it is tried again later, and capture goes on meanwhile.

use std::time::{Duration, Instant};

use super::compaction::Freeing;
use crate::clock::Clock;

/// The option `retention` is applied this often.
const RETENTION_EVERY: Duration = Duration::from_secs(5);
/// What was given up is freed at least this often, however little it is.
const FREEING_EVERY: Duration = Duration::from_hours(24);
/// A new session does not know when that was last done, so it does it this soon.
const FIRST_FREEING_AFTER: Duration = Duration::from_hours(1);
/// Each so many changes earn upkeep another step, so that it keeps pace with a backlog.
const CHANGES_PER_STEP: u64 = 8192;

/// What upkeep is to do before capture goes on.
#[derive(Clone, Copy, Debug)]
pub struct UpkeepRound {
    pub applies_retention: bool,
    pub freeing: Freeing,
    /// It takes at most so many steps.
    pub steps: u64,
}

pub struct UpkeepSchedule {
    clock: Clock,
    retention_applied: Instant,
    freeing_due: Instant,
    may_have_more: bool,
    /// So many changes were committed since the last round.
    changes: u64,
    /// This is why the last round failed.
    trouble: Option<String>,
}

impl UpkeepSchedule {
    pub fn new(clock: Clock) -> Self {
        let now = clock.now();
        let freeing_due = now + FIRST_FREEING_AFTER;
        Self { clock, retention_applied: now, freeing_due, may_have_more: true, changes: 0, trouble: None }
    }

    /// Is told that a user may have given up more, or that a reader may have moved on.
    pub fn look_again(&mut self) {
        self.may_have_more = true;
    }

    pub fn count_commit(&mut self, changes: u64) {
        self.changes += changes;
    }

    /// Work that was left over gives way to a backlog, which earns upkeep its own steps.
    pub fn is_due(&self, is_catching_up: bool) -> bool {
        (self.may_have_more && !is_catching_up) || self.changes >= CHANGES_PER_STEP || self.is_retention_due()
    }

    fn is_retention_due(&self) -> bool {
        self.clock.since(self.retention_applied) >= RETENTION_EVERY
    }

    pub fn trouble(&self) -> Option<&str> {
        self.trouble.as_deref()
    }

    /// `round` says whether more is left to do, or why it failed.
    pub fn run(&mut self, is_copying: bool, round: impl FnOnce(UpkeepRound) -> Result<bool, String>) {
        let applies_retention = self.is_retention_due();
        if applies_retention {
            self.retention_applied = self.clock.now();
        }
        let freeing = if is_copying {
            Freeing::NotNow
        } else if self.clock.now() >= self.freeing_due {
            Freeing::Always
        } else {
            Freeing::IfWorthwhile
        };
        let steps = 1 + std::mem::take(&mut self.changes) / CHANGES_PER_STEP;
        let outcome = round(UpkeepRound { applies_retention, freeing, steps });
        if freeing == Freeing::Always && outcome == Ok(false) {
            self.freeing_due = self.clock.now() + FREEING_EVERY;
        }
        self.may_have_more = outcome == Ok(true);
        self.trouble = outcome.err();
    }
}
