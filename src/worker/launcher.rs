//! Makes the running workers match the slots of the board. There is one for the cluster.
//!
//! It is connected to no database. At its start it sends a scout to each, which takes a slot for every source and sink there.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::board::{self, SCOUT, WorkerSlot};
use crate::ffi::process::{self, Child, Role};
use crate::ffi::{catalog, shared, transaction};

const LONGEST_WAIT: u32 = 30;

/// `pg_upgrade` starts the old server too, and would carry over rows written then without the fate of their transactions.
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
    if may_start && shared::with(|header, _| header.launcher == 0) {
        Child::spawn(Role::Launcher);
    }
}

pub fn run() {
    if !shared::with(|header, _| header.launcher == 0 && std::mem::replace(&mut header.launcher, process::pid()) == 0) {
        return;
    }
    process::at_exit(|| shared::with(|header, _| header.launcher *= i32::from(header.launcher != process::pid())));
    process::connect(0);
    let mut unscouted = databases();
    let mut children: FxHashMap<WorkerSlot, (Child, Instant)> = FxHashMap::default();
    loop {
        let is_scouting = board::occupancy().iter().any(|slot| slot.seat.job == SCOUT)
            || children.iter().any(|(seat, (child, _))| seat.job == SCOUT && !child.has_ended());
        let is_done_scouting = !is_scouting && unscouted.is_empty();
        if !is_scouting {
            unscouted.pop_if(|&mut database| WorkerSlot { database, job: SCOUT }.request().is_some());
        }
        let slots = board::occupancy();
        children.retain(|seat, (child, _)| !child.has_ended() || slots.iter().any(|slot| slot.seat == *seat));
        for slot in slots.iter().filter(|slot| slot.pid.is_none()) {
            let (seat, WorkerSlot { database, job }) = (slot.seat, slot.seat);
            // A slot with a heartbeat has lost its worker.
            let rest = Duration::from_secs(
                slot.heartbeat.map_or(0, |_| (1 << slot.report.retries.min(5)).min(LONGEST_WAIT)).into(),
            );
            if children.get(&seat).is_some_and(|(child, started)| !child.has_ended() || started.elapsed() < rest) {
                continue;
            }
            if !databases().contains(&database) {
                seat.leave(u64::MAX);
            } else if let Some(child) = Child::spawn(Role::Worker { database, job: job.0 }) {
                children.insert(seat, (child, Instant::now()));
            } else {
                seat.report_no_process();
            }
        }
        if !process::is_preloaded() && is_done_scouting && retire() {
            return;
        }
        process::sleep(Duration::from_millis(500), None);
    }
}

fn databases() -> Vec<u32> {
    transaction::begin();
    let databases = catalog::databases();
    transaction::commit();
    databases
}

/// A launcher that was started on demand ends with the last worker.
fn retire() -> bool {
    shared::with(|header, slots| slots.iter().all(|slot| slot.database == 0).then(|| header.launcher = 0).is_some())
}
