//! The start of each worker, and the main loop of one that runs a source. It does so in sessions: each starts from what is
//! committed, and ends at the first error or change of settings.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use engine::history::SourceId;
use engine::session::SessionEnd;

use super::failures::ErrorCounts;
use super::settings::Settings;
use super::{session, sink_worker};
use crate::fault::stored;
use crate::ffi::{self, catalog, process, spi, transaction};
use crate::registry::{JobId, WorkerSlot};
use crate::storage::conversion;

/// A worker that waits to try again looks this often whether it is to leave.
const BACK_OFF_POLL: Duration = Duration::from_millis(250);

/// Each job comes with whether it is a sink.
const JOBS_TO_START: &str = "
    SELECT coalesce(json_agg(json_build_array(id, is_sink)), '[]')
    FROM (SELECT id, source_options IS NOT NULL FROM mysql_cdc._runnable
          UNION SELECT id, false FROM mysql_cdc.source WHERE to_regclass('mysql_cdc.history_' || id) IS NOT NULL) jobs (id, is_sink)";

/// A database's or the cluster's own values of these settings would change what the worker's SQL means, or stop it.
const FORCED_SETTINGS: &[(&str, &str)] = &[
    ("role", "none"),
    ("standard_conforming_strings", "on"),
    ("array_nulls", "on"),
    ("transform_null_equals", "off"),
    ("application_name", "mysql_cdc"),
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
    let slot = WorkerSlot { database, job: JobId::unpack(job) };
    if slot.job.is_sink() {
        connect(database);
        return sink_worker::run(database);
    }
    if !slot.claim() {
        return;
    }
    if slot.job == JobId::Discovery {
        // The slot is freed first, so that a worker is not sent again and again to a database that cannot be entered.
        slot.free();
        connect(database);
        discover_jobs();
        return;
    }
    connect(database);
    ffi::keep_freed_memory();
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
        for (id, is_sink) in stored::<Vec<(i32, bool)>>(&json) {
            WorkerSlot::here(if is_sink { JobId::Sink(id) } else { JobId::Source(id) }).request();
        }
    }
    transaction::commit();
}

/// Runs sessions until the worker is to exit.
fn supervise(slot: WorkerSlot) {
    let source = SourceId(slot.job.number());
    let mut errors = ErrorCounts::default();
    loop {
        let request = slot.requested();
        let started = Instant::now();
        transaction::begin();
        if catalog::has_extension() && conversion::is_pending(source) {
            process::show_activity("converting the history of version 0.1.0");
            if !conversion::run(source, slot) {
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
        process::show_activity(&format!("capturing source {}", settings.name));
        let outcome = session::run(slot, &settings);
        transaction::abort();
        slot.set_copying(false);
        let error = match outcome {
            Ok(SessionEnd::Finished) if slot.leave(request) => return,
            Ok(SessionEnd::Left) => return,
            Ok(SessionEnd::Finished | SessionEnd::SettingsChanged) => continue,
            Err(error) => error,
        };
        let wait = errors.record(slot, &settings, &error, started.elapsed());
        if back_off(slot, wait, request).is_break() {
            return;
        }
    }
}

/// Waits before the next session. Any request after `request` cuts the wait short. Breaks if the worker is to leave the
/// database.
fn back_off(slot: WorkerSlot, wait: Duration, request: u64) -> ControlFlow<()> {
    let started = Instant::now();
    while started.elapsed() < wait && slot.requested() == request {
        process::sleep(BACK_OFF_POLL, None);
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
