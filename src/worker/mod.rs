//! The background processes. A worker runs one source or one sink, in sessions: each starts from what is committed, and
//! ends at the first error or change of settings.
//!
//! ```text
//! starting ──▶ running ──▶ retrying ──▶ running …     for ever, if trying again can help
//!                              └──────▶ failed        after three tries, if it cannot; until resume
//! ```

mod delivery;
pub mod launcher;
pub mod mailbox;
mod monitor;
mod retention;
mod session;
pub mod settings;

use std::time::{Duration, Instant};

use model::error::{Error, ErrorCode};
use serde_json::json;

use super::board::{Job, SCOUT, State, WorkerSlot};
use super::fault::stored;
use super::ffi::datum::{Cell, now};
use super::ffi::{self, catalog, process, spi, transaction};

const TRIES: u32 = 3;
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// After capture has run this long, the waits start short again.
const STEADY_SESSION: Duration = Duration::from_secs(1);
/// An error after a session this long is not the same one again.
const SOUND_SESSION: Duration = Duration::from_secs(30);

/// A database's or the cluster's own values of these would change what the worker's SQL means, or stop it.
const FORCED: &[(&str, &str)] = &[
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
    // What the worker passes to SQL is for no log.
    ("log_parameter_max_length", "0"),
    ("log_parameter_max_length_on_error", "0"),
];

enum End {
    SettingsChanged,
    DatabaseWanted,
    /// `stop_at` is reached.
    Finished,
}

pub fn run(database: u32, job: i32) {
    let seat = WorkerSlot { database, job: Job(job) };
    if !seat.claim() {
        return;
    }
    if seat.job == SCOUT {
        // It leaves first, so that it is not sent again and again to a database that cannot be entered.
        seat.leave(u64::MAX);
    }
    process::connect(database);
    FORCED.iter().for_each(|(name, value)| ffi::settings::force(name, value));
    if seat.job == SCOUT {
        return scout();
    }
    let hint = "The worker is started again, and nothing is lost. The Postgres log has the details.";
    process::observing_errors(|| supervise(seat), |error| seat.edit_report(|report| report.fail(error, hint)));
}

fn scout() {
    transaction::begin();
    let sql = "SELECT coalesce(json_agg(id), '[]') FROM mysql_cdc._runnable";
    let sources = catalog::has_extension().then(|| spi::query(sql, &[])).flatten();
    sources
        .into_iter()
        .flat_map(|json| stored::<Vec<i32>>(&json))
        .for_each(|id| _ = WorkerSlot::here(Job(id)).request());
    transaction::commit();
}

fn supervise(seat: WorkerSlot) {
    let (mut errors, mut lasting) = (0, 0);
    loop {
        let (request, started) = (seat.requested(), Instant::now());
        transaction::begin();
        let Some(settings) = settings::Settings::read(seat.job) else {
            transaction::commit();
            if seat.leave(request) { return } else { continue }
        };
        let (doing, kind) = if settings.is_sink() { ("delivering to", "sink") } else { ("capturing", "source") };
        process::show_activity(&format!("{doing} {kind} {}", settings.name));
        let outcome = if settings.is_sink() {
            delivery::run(seat, &settings, lasting > 0)
        } else {
            session::run(seat, &settings)
        };
        transaction::abort();
        let error = match outcome {
            Ok(End::Finished) if seat.leave(request) => return,
            Ok(End::DatabaseWanted) => return,
            Ok(End::Finished | End::SettingsChanged) => continue,
            Err(error) => error,
        };
        let mut was_running = false;
        seat.edit_report(|report| {
            was_running = report.state == State::Running;
            report.fail(&error.to_string(), &error.hint);
        });
        errors = if was_running && started.elapsed() > STEADY_SESSION { 1 } else { errors + 1 };
        lasting *= u32::from(started.elapsed() < SOUND_SESSION);
        lasting = if error.code == ErrorCode::Unreachable { 0 } else { lasting + 1 };
        if errors == 1 || lasting == TRIES {
            // The detail of a sink's error may hold a row's values.
            let cause =
                if settings.is_sink() { format!("{}; see mysql_cdc.sinks", error.message) } else { error.to_string() };
            let state = if lasting == TRIES { "has failed" } else { "is retrying" };
            pgrx::log!("mysql_cdc: {kind} {:?} {state}: {}", settings.name, cause.replace(char::is_control, " "));
        }
        if lasting == TRIES {
            fail(seat.job, &settings, error);
            (errors, lasting) = (0, 0);
        } else if !back_off(seat, errors, request) {
            return;
        }
    }
}

/// Unless the settings were changed meanwhile, which may be the cure.
fn fail(job: Job, settings: &settings::Settings, error: Error) {
    transaction::begin();
    if settings.are_current() {
        let more = json!({"gap": error.code == ErrorCode::Gap, "since": now(), "retries": TRIES});
        let fault = serde_json::to_string(&error).unwrap_or_default();
        let sql = "SELECT mysql_cdc._fail($1, $2::jsonb || $3::jsonb)";
        spi::query(sql, &[Cell::Int(job.0), Cell::text(fault), Cell::text(more.to_string())]);
    }
    transaction::commit();
}

/// Any request after `request` cuts the wait short. Returns false if the worker is to leave the database.
fn back_off(seat: WorkerSlot, errors: u32, request: u64) -> bool {
    let wait =
        FIRST_WAIT.saturating_mul(1 << (errors - 1).min(10)).min(LONGEST_WAIT).mul_f64(0.75 + fastrand::f64() / 2.0);
    let started = Instant::now();
    while started.elapsed() < wait && seat.requested() == request {
        process::sleep(FIRST_WAIT, None);
        seat.beat();
        transaction::begin();
        let wanted = catalog::is_database_wanted();
        transaction::commit();
        if wanted {
            return false;
        }
    }
    true
}
