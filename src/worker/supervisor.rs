//! The main loop of a worker. A worker runs one source or one sink, in sessions: each starts from what is committed, and
//! ends at the first error or change of settings.
//!
//! ```text
//! starting ──▶ running ──▶ retrying ──▶ running …     for ever, if trying again can help
//!                              └──────▶ failed        after three tries, if it cannot; until resume
//! ```

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use engine::history::SourceId;
use engine::session::SessionEnd;
use model::error::{Error, ErrorCode, Result};
use serde_json::json;

use super::settings::Settings;
use super::{delivery, session};
use crate::fault::stored;
use crate::ffi::datum::{Cell, now};
use crate::ffi::{self, catalog, process, spi, transaction};
use crate::registry::{JobId, WorkerSlot, WorkerState};
use crate::storage::conversion;

/// A job fails after this many errors in a row that trying again is unlikely to cure.
const TRIES: u32 = 3;
/// The wait after an error starts at this, and doubles with each further error.
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// After a session has run this long, the waits start short again.
const RESET_WAIT_AFTER: Duration = Duration::from_secs(1);
/// An error after a session this long is not the same one again, so the tries are counted anew.
const RESET_TRIES_AFTER: Duration = Duration::from_secs(30);

const JOBS_TO_START: &str = "
    SELECT coalesce(json_agg(id), '[]')
    FROM (SELECT id FROM mysql_cdc._runnable
          UNION SELECT id FROM mysql_cdc.source WHERE to_regclass('mysql_cdc.history_' || id) IS NOT NULL) jobs";

/// A database's or the cluster's own values of these settings would change what the worker's SQL means, or stop it.
const FORCED_SETTINGS: &[(&str, &str)] = &[
    ("role", "none"),
    ("standard_conforming_strings", "on"),
    ("array_nulls", "on"),
    ("transform_null_equals", "off"),
    ("row_security", "on"),
    ("exit_on_error", "off"),
    ("transaction_timeout", "0"),
    ("search_path", "pg_catalog"),
    ("default_transaction_isolation", "read committed"),
    ("default_transaction_read_only", "off"),
    ("statement_timeout", "0"),
    ("lock_timeout", "0"),
    ("jit", "off"),
    ("extra_float_digits", "1"),
    // What the worker passes to SQL must not reach any log.
    ("log_parameter_max_length", "0"),
    ("log_parameter_max_length_on_error", "0"),
];

/// Runs a worker process from its start to its end.
pub fn run(database: u32, job: i32) {
    let slot = WorkerSlot { database, job: JobId(job) };
    if !slot.claim() {
        return;
    }
    if slot.job == JobId::DISCOVERY {
        // The slot is freed first, so that a worker is not sent again and again to a database that cannot be entered.
        slot.free();
        connect(database);
        discover_jobs();
        return;
    }
    connect(database);
    let hint = "The worker is started again, and nothing is lost. The Postgres log has the details.";
    process::observing_errors(|| supervise(slot), |error| slot.edit_report(|report| report.fail(error, hint)));
}

fn connect(database: u32) {
    process::connect(database);
    for (name, value) in FORCED_SETTINGS {
        ffi::settings::force(name, value);
    }
}

/// Requests a worker for each source and sink of this database that should run, or has a history to convert.
fn discover_jobs() {
    transaction::begin();
    if catalog::has_extension()
        && let Some(json) = spi::query(JOBS_TO_START, &[])
    {
        for id in stored::<Vec<i32>>(&json) {
            WorkerSlot::here(JobId(id)).request();
        }
    }
    transaction::commit();
}

/// Counts the errors that have ended sessions lately.
#[derive(Default)]
struct ErrorCounts {
    /// This counts errors of any kind, and sets the length of the wait.
    in_a_row: u32,
    /// This counts the errors that trying again is unlikely to cure. At [`TRIES`], the job fails.
    persistent: u32,
}

impl ErrorCounts {
    fn count(&mut self, error: &Error, session_length: Duration, was_running: bool) {
        if was_running && session_length > RESET_WAIT_AFTER {
            self.in_a_row = 0;
        }
        self.in_a_row += 1;

        if session_length >= RESET_TRIES_AFTER {
            self.persistent = 0;
        }
        if error.code == ErrorCode::Unreachable {
            self.persistent = 0;
        } else {
            self.persistent += 1;
        }
    }

    /// Returns how long to wait before the next session, with a jitter of a quarter either way.
    fn wait(&self) -> Duration {
        debug_assert!(self.in_a_row > 0);
        let doublings = (self.in_a_row - 1).min(10);
        let wait = FIRST_WAIT.saturating_mul(1 << doublings).min(LONGEST_WAIT);
        wait.mul_f64(0.75 + fastrand::f64() / 2.0)
    }
}

/// Runs sessions until the worker is to exit.
fn supervise(slot: WorkerSlot) {
    let mut errors = ErrorCounts::default();
    loop {
        let request = slot.requested();
        let started = Instant::now();
        transaction::begin();
        if catalog::has_extension() && conversion::is_pending(SourceId(slot.job.0)) {
            process::show_activity("converting the history of version 0.1.0");
            if !conversion::run(SourceId(slot.job.0), slot) {
                return;
            }
            continue;
        }
        let Some(settings) = Settings::read(slot.job) else {
            transaction::commit();
            if slot.leave(request) {
                return;
            }
            continue;
        };
        let error = match run_session(slot, &settings, errors.persistent > 0) {
            Ok(SessionEnd::Finished) if slot.leave(request) => return,
            Ok(SessionEnd::Left) => return,
            Ok(SessionEnd::Finished | SessionEnd::SettingsChanged) => continue,
            Err(error) => error,
        };

        let mut was_running = false;
        slot.edit_report(|report| {
            was_running = report.state == WorkerState::Running;
            report.fail(&error.to_string(), &error.hint);
        });
        errors.count(&error, started.elapsed(), was_running);
        if errors.persistent == TRIES {
            log_error(&settings, "has failed", &error);
            mark_failed(slot.job, &settings, &error);
            errors = ErrorCounts::default();
            continue;
        }
        if errors.in_a_row == 1 {
            log_error(&settings, "is retrying", &error);
        }
        if back_off(slot, errors.wait(), request).is_break() {
            return;
        }
    }
}

/// Runs one session, and rolls back whatever it has not committed.
fn run_session(slot: WorkerSlot, settings: &Settings, is_retry: bool) -> Result<SessionEnd> {
    let outcome = if settings.is_sink() {
        process::show_activity(&format!("delivering to sink {}", settings.name));
        delivery::run(slot, settings, is_retry)
    } else {
        process::show_activity(&format!("capturing source {}", settings.name));
        session::run(slot, settings)
    };
    transaction::abort();
    slot.set_copying(false);
    outcome
}

fn log_error(settings: &Settings, state: &str, error: &Error) {
    let (kind, cause) = if settings.is_sink() {
        // The detail of a sink's error may hold a row's values.
        ("sink", format!("{}; see mysql_cdc.sinks", error.message))
    } else {
        ("source", error.to_string())
    };
    pgrx::log!("mysql_cdc: {kind} {:?} {state}: {}", settings.name, cause.replace(char::is_control, " "));
}

/// Stores the job's failure, unless its settings were changed meanwhile, which may be the cure.
fn mark_failed(job: JobId, settings: &Settings, error: &Error) {
    transaction::begin();
    if settings.are_current() {
        let circumstances = json!({"gap": error.code == ErrorCode::Gap, "since": now(), "retries": TRIES});
        let error = serde_json::to_string(error).unwrap_or_default();
        let sql = "SELECT mysql_cdc._fail($1, $2::jsonb || $3::jsonb)";
        spi::query(sql, &[Cell::Int(job.0), Cell::text(error), Cell::text(circumstances.to_string())]);
    }
    transaction::commit();
}

/// Waits before the next session. Any request after `request` cuts the wait short. Breaks if the worker is to leave the
/// database.
fn back_off(slot: WorkerSlot, wait: Duration, request: u64) -> ControlFlow<()> {
    let started = Instant::now();
    while started.elapsed() < wait && slot.requested() == request {
        process::sleep(FIRST_WAIT, None);
        slot.beat();
        transaction::begin();
        let is_database_wanted = catalog::is_database_wanted();
        transaction::commit();
        if is_database_wanted {
            return ControlFlow::Break(());
        }
    }
    ControlFlow::Continue(())
}
