//! The launcher makes the running workers match the slots of the registry. There is one launcher for the cluster.
//!
//! It is connected to no database, so it cannot read which sources and sinks there are. At its start it sends a
//! discovery worker to each database in turn, which takes a slot for every source and sink there.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::ffi::process::{self, Child, Role};
use crate::ffi::shared::{self, NO_PROCESS, SharedSlot};
use crate::ffi::{catalog, transaction};
use crate::registry::{self, JobId, WorkerSlot, WorkerStatus};

/// The launcher looks at the registry this often, and whenever it is woken.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_RESTART_DELAY: Duration = Duration::from_secs(30);

/// Has Postgres start the launcher, when the library is preloaded.
///
/// `pg_upgrade` starts the old server too, and would carry over rows written then without the fate of their
/// transactions. So no launcher runs during an upgrade.
pub fn register() {
    if !process::is_being_upgraded() {
        process::register(Role::Launcher);
    }
}

/// Without preloading, nothing runs after a restart of Postgres. So each session's first call of any of our functions
/// starts the launcher, if there is none.
pub fn start_on_first_call() {
    thread_local! {
        static IS_FIRST_CALL: Cell<bool> = const { Cell::new(true) };
    }
    let may_start = IS_FIRST_CALL.replace(false) && !process::is_preloaded() && process::is_ordinary_session();
    if may_start && shared::with(|header, _| header.launcher_pid == NO_PROCESS) {
        Child::spawn(Role::Launcher);
    }
}

/// Runs the launcher process from its start to its end.
pub fn run() {
    if !claim_post() {
        return;
    }
    process::at_exit(release_post);
    process::connect(0);
    let mut launcher = Launcher { undiscovered: databases(), workers: FxHashMap::default() };
    loop {
        let is_discovery_done = launcher.advance_discovery();
        launcher.start_missing_workers();
        // A launcher that was started on demand ends with the last worker.
        if !process::is_preloaded() && is_discovery_done && release_post_if_idle() {
            return;
        }
        process::sleep(POLL_INTERVAL, None);
    }
}

struct Launcher {
    /// These databases have not had their discovery worker yet.
    undiscovered: Vec<u32>,
    /// This holds the newest process that was started for each slot.
    workers: FxHashMap<WorkerSlot, StartedWorker>,
}

struct StartedWorker {
    process: Child,
    started: Instant,
}

impl Launcher {
    /// Requests the next discovery worker, unless one is at work. Returns true once the last one has ended.
    fn advance_discovery(&mut self) -> bool {
        if self.is_discovering() {
            return false;
        }
        let Some(&database) = self.undiscovered.last() else { return true };
        let slot = WorkerSlot { database, job: JobId::DISCOVERY };
        if slot.request().is_some() {
            self.undiscovered.pop();
        }
        false
    }

    /// A discovery worker frees its slot before it does its work, so the processes count as well as the slots.
    fn is_discovering(&self) -> bool {
        registry::statuses().iter().any(|status| status.slot.job == JobId::DISCOVERY)
            || self.workers.iter().any(|(slot, worker)| slot.job == JobId::DISCOVERY && !worker.process.has_ended())
    }

    fn start_missing_workers(&mut self) {
        let statuses = registry::statuses();
        let is_wanted = |slot: &WorkerSlot| statuses.iter().any(|status| status.slot == *slot);
        self.workers.retain(|slot, worker| !worker.process.has_ended() || is_wanted(slot));
        for status in &statuses {
            if self.needs_worker(status) {
                self.start_worker(status.slot);
            }
        }
    }

    fn needs_worker(&self, status: &WorkerStatus) -> bool {
        if status.pid.is_some() {
            return false;
        }
        match self.workers.get(&status.slot) {
            Some(last) => last.process.has_ended() && last.started.elapsed() >= restart_delay(status),
            None => true,
        }
    }

    fn start_worker(&mut self, slot: WorkerSlot) {
        if !databases().contains(&slot.database) {
            slot.free();
        } else if let Some(process) = Child::spawn(Role::Worker { database: slot.database, job: slot.job.0 }) {
            self.workers.insert(slot, StartedWorker { process, started: Instant::now() });
        } else {
            slot.report_no_process();
        }
    }
}

/// Returns the least time between two starts of a slot's worker. An unclaimed slot with a heartbeat has lost its worker,
/// and the delay doubles with each error that it has reported.
fn restart_delay(status: &WorkerStatus) -> Duration {
    if status.heartbeat.is_none() {
        return Duration::ZERO;
    }
    Duration::from_secs(1 << status.report.retries.min(5)).min(LONGEST_RESTART_DELAY)
}

fn databases() -> Vec<u32> {
    transaction::begin();
    let databases = catalog::databases();
    transaction::commit();
    databases
}

/// Makes this process the cluster's launcher. Returns false if there is one already.
fn claim_post() -> bool {
    shared::with(|header, _| {
        let is_vacant = header.launcher_pid == NO_PROCESS;
        if is_vacant {
            header.launcher_pid = process::pid();
        }
        is_vacant
    })
}

fn release_post() {
    shared::with(|header, _| {
        if header.launcher_pid == process::pid() {
            header.launcher_pid = NO_PROCESS;
        }
    });
}

/// Gives up the post if no slot is in use. Both happen under one lock, so a later request starts a new launcher.
fn release_post_if_idle() -> bool {
    shared::with(|header, slots| {
        let is_idle = slots.iter().all(SharedSlot::is_free);
        if is_idle {
            header.launcher_pid = NO_PROCESS;
        }
        is_idle
    })
}
