//! How the sinks of a database share workers.
//!
//! A worker gives each of its sinks a *turn*, one after another. Most turns take milliseconds. While one takes long, as a
//! load does, any other worker may take the sinks that wait for it, and the launcher starts one if there is none. So a
//! sink that is not in its turn may have lost its slot, which the worker learns as the next turn begins.

use engine::history::SourceId;
use model::position::Time;

use super::{JobId, WorkerSlot};
use crate::ffi::datum::now;
use crate::ffi::process;
use crate::ffi::shared::{self, NO_PROCESS, SharedSlot};

const LONG_TURN_MICROSECONDS: i64 = 1_000_000;

pub(super) fn is_in_long_turn(slot: &SharedSlot, now: Time) -> bool {
    slot.turn_began != 0 && now.0 - slot.turn_began > LONG_TURN_MICROSECONDS
}

/// Makes this process the worker of each sink in the database that has none, or is held up. Returns those sinks.
pub fn claim_neglected(database: u32) -> Vec<WorkerSlot> {
    let now = now();
    shared::with(|_, slots| {
        let held_up = Vec::from_iter(slots.iter().filter(|slot| is_in_long_turn(slot, now)).map(|slot| slot.pid));
        let mut claimed = Vec::new();
        for slot in slots.iter_mut().filter(|slot| slot.database == database && slot.turn_began == 0) {
            let job = JobId::unpack(slot.job);
            if job.is_sink() && (slot.pid == NO_PROCESS || held_up.contains(&slot.pid)) {
                slot.pid = process::pid();
                slot.heartbeat = now.0;
                claimed.push(WorkerSlot { database, job });
            }
        }
        claimed
    })
}

/// This is what a sink's slot holds as its turn begins.
pub struct TurnStart {
    /// This is the number of the newest request.
    pub request: u64,
    /// Whether the source has committed since the last turn.
    pub has_news: bool,
}

impl WorkerSlot {
    /// Returns `None` if the sink is no longer this process's. Otherwise it stays so until [`Self::end_turn`].
    pub fn begin_turn(self) -> Option<TurnStart> {
        let now = now();
        self.with(|slot| {
            (slot.pid == process::pid()).then(|| {
                slot.turn_began = now.0;
                slot.heartbeat = now.0;
                TurnStart { request: slot.requested, has_news: std::mem::take(&mut slot.has_news) }
            })
        })?
    }

    pub fn end_turn(self) {
        self.with(|slot| slot.turn_began = 0);
    }

    /// Has the source's worker wake this sink's worker, through [`Self::wake_followers`].
    pub fn follow(self, source: SourceId) {
        self.with(|slot| slot.follows = source.0);
    }

    fn is_followed_by(self, slot: &SharedSlot) -> bool {
        slot.database == self.database && slot.follows == self.job.number()
    }

    /// Whether this source has a sink that runs.
    pub fn has_followers(self) -> bool {
        shared::with(|_, slots| slots.iter().any(|slot| self.is_followed_by(slot)))
    }

    /// Tells this source's sinks that it has committed.
    pub fn wake_followers(self) {
        let mut pids = Vec::new();
        shared::with(|_, slots| {
            for slot in slots.iter_mut().filter(|slot| self.is_followed_by(slot)) {
                slot.has_news = true;
                if slot.pid != NO_PROCESS && !pids.contains(&slot.pid) {
                    pids.push(slot.pid);
                }
            }
        });
        pids.into_iter().for_each(process::wake);
    }
}
