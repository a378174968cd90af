//! Counts what capture had to leave out, so that health and the view of skips can report it.

use model::jsonb::TooLarge;
use model::ledger::{Ledger, Skip, SkipReason};

use super::sequencer::Sequencer;

/// This is the detail of a skip for a row that cannot be built.
pub(super) const ROW_TOO_LARGE: &str = "a row is too large for jsonb";
/// This many skips with no captured event between them raise a [`SkipAlert`].
const SKIPS_BEFORE_ALERT: u64 = 100;

/// This says why a row or its change cannot be stored.
pub(super) struct UnstorableRow(pub &'static str);

impl From<TooLarge> for UnstorableRow {
    fn from(_: TooLarge) -> Self {
        Self(ROW_TOO_LARGE)
    }
}

/// Capture drops everything that it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SkipAlert(SkipReason);

impl SkipAlert {
    /// Completes "The source …", for the log.
    pub fn text(self) -> String {
        format!("has skipped {SKIPS_BEFORE_ALERT} events in a row, because {}. {}", self.0.cause(), self.0.remedy())
    }
}

/// The skips and gaps since the last commit.
#[derive(Default)]
pub(super) struct UnsavedIncidents {
    pub count: u64,
    /// This describes the last gap among them.
    pub gap: Option<String>,
}

pub(super) struct SkipLedger {
    ledger: Ledger,
    skips_in_a_row: u64,
    alert: Option<SkipAlert>,
    unsaved: UnsavedIncidents,
}

impl SkipLedger {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, skips_in_a_row: 0, alert: None, unsaved: UnsavedIncidents::default() }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Counts a skip at the place and time that the sequencer has reached.
    pub fn count(&mut self, mut skip: Skip, sequencer: &Sequencer) {
        let mut position = sequencer.position();
        if let Some(commit) = sequencer.open_commit() {
            position = &commit.place.position;
            skip.connection_id = skip.connection_id.or(commit.connection_id);
        }
        self.skips_in_a_row += 1;
        if self.skips_in_a_row == SKIPS_BEFORE_ALERT {
            self.alert = Some(SkipAlert(skip.reason));
        }
        self.ledger.count(skip, position, sequencer.progress.clock);
        self.unsaved.count += 1;
    }

    /// Notes that an event was captured, which ends a run of skips.
    pub fn note_captured(&mut self) {
        self.skips_in_a_row = 0;
    }

    pub fn report_gap(&mut self, description: String) {
        self.unsaved.count += 1;
        self.unsaved.gap = Some(description);
    }

    pub fn take_alert(&mut self) -> Option<SkipAlert> {
        self.alert.take()
    }

    pub fn has_unsaved(&self) -> bool {
        self.unsaved.count > 0
    }

    pub fn take_unsaved(&mut self) -> UnsavedIncidents {
        std::mem::take(&mut self.unsaved)
    }
}
