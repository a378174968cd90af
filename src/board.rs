//! Who wants which worker, and what each worker has to say. A source or sink has a slot for as long as it should run,
//! and the one process that claims the slot is its only writer.

use std::cell::{Cell, RefCell};

use model::position::Time;
use serde::{Deserialize, Serialize};

use crate::ffi::datum::now;
use crate::ffi::process::{self, Child, Role};
use crate::ffi::shared::{self, Slot};
use crate::ffi::transaction;
use crate::storage::SourceId;
use crate::storage::sink::SinkId;

/// What a worker runs. Sources and sinks are numbered from one sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Job(pub i32);

impl From<SourceId> for Job {
    fn from(source: SourceId) -> Self {
        Self(source.0)
    }
}

impl From<SinkId> for Job {
    fn from(sink: SinkId) -> Self {
        Self(sink.0)
    }
}

/// A short-lived worker that looks for the jobs of a database.
pub const SCOUT: Job = Job(0);
const LONGEST_TEXT: usize = 500;

thread_local! {
    static TO_WAKE: RefCell<Vec<Job>> = const { RefCell::new(Vec::new()) };
    static WATCHING_COMMITS: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Starting,
    Running,
    Retrying,
}

/// The views in `sql/70-health.sql` read it as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub state: State,
    pub lag_seconds: f64,
    pub rows_per_second: f64,
    pub received: Option<String>,
    pub writing: Option<String>,
    pub error: Option<String>,
    pub hint: Option<String>,
    pub error_since: Option<Time>,
    pub retries: u32,
    /// Each with its hint.
    pub warnings: Vec<(String, String)>,
}

impl Report {
    pub fn fail(&mut self, error: &str, hint: &str) {
        let cut = |text: &str| text[..text.floor_char_boundary(LONGEST_TEXT)].replace(char::is_control, " ");
        (self.state, self.error, self.hint) = (State::Retrying, Some(cut(error)), Some(cut(hint)));
        self.error_since.get_or_insert_with(now);
        self.retries += 1;
        self.warnings.clear();
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WorkerSlot {
    pub database: u32,
    pub job: Job,
}

pub struct Occupancy {
    pub seat: WorkerSlot,
    pub pid: Option<i32>,
    pub heartbeat: Option<Time>,
    pub report: Report,
}

impl WorkerSlot {
    pub fn here(job: impl Into<Job>) -> Self {
        Self { database: process::database(), job: job.into() }
    }

    fn is(self, slot: &Slot) -> bool {
        (slot.database, slot.job) == (self.database, self.job.0)
    }

    fn with<T>(self, work: impl FnOnce(&mut Slot) -> T) -> Option<T> {
        shared::with(|_, slots| slots.iter_mut().find(|slot| self.is(slot)).map(work))
    }

    /// Asks the worker to look at its settings and catch up, starting it if need be. Returns the request's number,
    /// or `None` if all slots are taken.
    pub fn request(self) -> Option<u64> {
        let (number, worker, launcher) = shared::with(|header, slots| {
            let at = slots
                .iter()
                .position(|slot| self.is(slot))
                .or_else(|| slots.iter().position(|slot| slot.database == 0))?;
            header.requests += 1;
            let slot = &mut slots[at];
            (slot.database, slot.job, slot.requested) = (self.database, self.job.0, header.requests);
            Some((header.requests, slot.pid, header.launcher))
        })?;
        match (worker, launcher) {
            (0, 0) if process::is_preloaded() => {}
            (0, 0) if Child::spawn(Role::Launcher).is_none() => self.report_no_process(),
            (0, 0) => {}
            (0, pid) | (pid, _) => process::wake(pid),
        }
        Some(number)
    }

    pub fn report_no_process(self) {
        let hint = "Raise max_worker_processes, which needs a restart: mysql_cdc takes one, and one more for each source or sink.";
        self.edit_report(|report| report.fail("There is no free background worker slot.", hint));
    }

    /// The last request that is served. `None` if no worker is wanted.
    pub fn served(self) -> Option<u64> {
        self.with(|slot| slot.served)
    }

    pub fn requested(self) -> u64 {
        self.with(|slot| slot.requested).unwrap_or_default()
    }

    pub fn serve(self, request: u64) {
        self.with(|slot| slot.served = request);
    }

    pub fn claim(self) -> bool {
        let claimed =
            self.with(|slot| slot.pid == 0 && std::mem::replace(&mut slot.pid, process::pid()) == 0) == Some(true);
        if claimed {
            self.beat();
            process::at_exit(move || _ = self.with(|slot| slot.pid *= i32::from(slot.pid != process::pid())));
        }
        claimed
    }

    /// Frees the slot, unless there was a request after `seen`.
    pub fn leave(self, seen: u64) -> bool {
        self.with(|slot| (slot.requested <= seen).then(|| *slot = Slot::FREE).is_some()) != Some(false)
    }

    pub fn follow(self, source: SourceId) {
        self.with(|slot| slot.follows = source.0);
    }

    pub fn wake_followers(self) {
        let follows = |slot: &&mut Slot| (slot.database, slot.follows) == (self.database, self.job.0) && slot.pid != 0;
        let workers: Vec<_> = shared::with(|_, slots| slots.iter_mut().filter(follows).map(|slot| slot.pid).collect());
        workers.into_iter().for_each(process::wake);
    }

    pub fn beat(self) {
        let now = now();
        self.with(|slot| slot.heartbeat = now.0);
    }

    pub fn edit_report(self, edit: impl FnOnce(&mut Report)) {
        let Some(slot) = self.with(|slot| *slot) else { return };
        let mut report = report_of(&slot);
        edit(&mut report);
        let mut json = serde_json::to_vec(&report).unwrap_or_default();
        while json.len() > slot.report.len() && report.warnings.pop().is_some() {
            json = serde_json::to_vec(&report).unwrap_or_default();
        }
        self.with(|slot| {
            if let Some(room) = slot.report.get_mut(..json.len()) {
                room.copy_from_slice(&json);
                slot.report_length = json.len();
            }
        });
    }
}

fn report_of(slot: &Slot) -> Report {
    serde_json::from_slice(&slot.report[..slot.report_length]).unwrap_or_default()
}

pub fn occupancy() -> Vec<Occupancy> {
    let taken: Vec<Slot> = shared::with(|_, slots| slots.iter().filter(|slot| slot.database != 0).copied().collect());
    let describe = |slot: &Slot| Occupancy {
        seat: WorkerSlot { database: slot.database, job: Job(slot.job) },
        pid: Some(slot.pid).filter(|pid| *pid != 0),
        heartbeat: Some(Time(slot.heartbeat)).filter(|time| time.0 != 0),
        report: report_of(slot),
    };
    taken.iter().map(describe).collect()
}

/// Makes a request once the caller's changes to the job can be seen.
pub fn request_at_commit(job: Job) {
    // Attaching can fail, which it must not do after the commit.
    shared::with(|_, _| ());
    if !WATCHING_COMMITS.replace(true) {
        transaction::at_each_end(|committed| {
            TO_WAKE.take().into_iter().filter(|_| committed).for_each(|job| _ = WorkerSlot::here(job).request());
        });
    }
    TO_WAKE.with_borrow_mut(|jobs| jobs.push(job));
}

pub fn is_changed_in_this_transaction(job: impl Into<Job>) -> bool {
    TO_WAKE.with_borrow(|jobs| jobs.contains(&job.into()))
}
