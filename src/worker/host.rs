//! Connects a source's session to its slot in the registry, its settings and the Postgres log.

use engine::session::{LogLevel, SessionHost, SessionReport, VerifyRequest, VerifyResponse};
use engine::upkeep::UpkeepRound;
use model::error::{Error, ErrorCode, Result};

use super::settings::Settings;
use super::upkeep::WorkerUpkeep;
use super::verify_channel::VerifyChannel;
use crate::ffi::datum::Cell;
use crate::ffi::{catalog, log, spi};
use crate::registry::{WorkerReport, WorkerSlot, WorkerState};

pub struct WorkerHost<'a> {
    pub slot: WorkerSlot,
    pub settings: &'a Settings,
    pub upkeep: WorkerUpkeep,
    /// This is what the slot was last told.
    pub is_copying: bool,
}

pub fn lacks_resource(error: std::io::Error) -> Error {
    let hint = "Check the disk and the limit on open files.";
    Error::new(
        ErrorCode::Unreachable,
        "the background worker cannot get a resource from the operating system",
        error.to_string(),
        hint,
    )
}

impl SessionHost for WorkerHost<'_> {
    fn requested(&self) -> u64 {
        self.slot.requested()
    }

    fn serve(&mut self, request: u64) {
        self.slot.serve(request);
    }

    fn verify_request(&self) -> Option<VerifyRequest> {
        VerifyChannel(self.slot).pending_request()
    }

    fn respond(&mut self, response: VerifyResponse) -> Result<()> {
        VerifyChannel(self.slot).send_response(&response).map_err(lacks_resource)
    }

    fn has_new_settings(&self) -> bool {
        !self.settings.are_current()
    }

    fn must_leave(&self) -> bool {
        catalog::is_database_wanted()
    }

    fn has_sinks(&self) -> bool {
        self.slot.has_followers()
    }

    fn committed(&mut self) {
        self.slot.wake_followers();
    }

    fn upkeep(&mut self, round: UpkeepRound) -> std::result::Result<bool, String> {
        self.upkeep.run(round)
    }

    fn set_copying(&mut self, is_copying: bool) {
        if self.is_copying != is_copying {
            self.is_copying = is_copying;
            self.slot.set_copying(is_copying);
        }
    }

    fn heartbeat(&mut self) {
        self.slot.beat();
    }

    fn report(&mut self, report: SessionReport) {
        let report = WorkerReport {
            state: WorkerState::Running,
            lag_seconds: report.lag_seconds,
            rows_per_second: report.rows_per_second,
            received: report.received.map(|position| position.to_string()),
            writing: Some(report.writing.to_string()),
            warnings: report.warnings.into_iter().map(|warning| (warning.message, warning.hint)).collect(),
            ..WorkerReport::default()
        };
        self.slot.edit_report(|last| *last = report);
    }

    fn log(&mut self, level: LogLevel, text: &str) {
        let line = format!("mysql_cdc: source {:?} {text}", self.settings.name);
        match level {
            LogLevel::Warning => pgrx::warning!("{line}"),
            LogLevel::Error => log::error(&line),
        }
    }

    fn log_progress(&mut self) {
        let progress = spi::text("SELECT mysql_cdc._progress($1)", &[Cell::text(&self.settings.name)]);
        pgrx::log!("mysql_cdc: {}", progress.unwrap_or_default());
    }
}
