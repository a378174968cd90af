//! The probes whose positions the stream has not reached yet.
//!
//! Once the stream passes a probe's position, the history is complete up to the probe's time, however idle the server is.

use std::collections::VecDeque;
use std::time::Instant;

use model::error::Result;
use model::position::Position;
use model::probe::Probe;
use model::resume_point::ResumePoint;

use super::pipeline::same_server;

/// Behind a longer queue, each new probe takes the place of the last.
const MOST_PENDING: usize = 1000;

pub struct PendingProbe {
    pub probe: Probe,
    pub asked: Instant,
    pub request: u64,
    /// The server may have changed tables without logging it, since the probe before.
    pub follows_lapse: bool,
}

#[derive(Default)]
pub struct ProbeQueue {
    pending: VecDeque<PendingProbe>,
    last: Option<LastProbe>,
    has_reached_any: bool,
}

struct LastProbe {
    asked: Instant,
    position: Position,
    is_in_lapse: bool,
}

impl ProbeQueue {
    /// `is_in_lapse` says that the server is still not logging all its changes.
    pub fn push(&mut self, mut new: PendingProbe, is_in_lapse: bool) {
        self.last = Some(LastProbe { asked: new.asked, position: new.probe.position.clone(), is_in_lapse });
        if self.pending.len() >= MOST_PENDING
            && let Some(replaced) = self.pending.pop_back()
        {
            new.follows_lapse |= replaced.follows_lapse;
            new.request = new.request.max(replaced.request);
        }
        self.pending.push_back(new);
    }

    /// Takes the oldest probe, if the stream has reached it.
    pub fn pop_reached(&mut self, stream: &ResumePoint) -> Result<Option<PendingProbe>> {
        let Some(oldest) = self.pending.front() else { return Ok(None) };
        same_server(&stream.server, &oldest.probe.server)?;
        if !stream.position.has_reached(&oldest.probe.position) {
            return Ok(None);
        }
        self.has_reached_any = true;
        Ok(self.pending.pop_front())
    }

    pub fn has_reached_any(&self) -> bool {
        self.has_reached_any
    }

    /// When the server was last heard from.
    pub fn last_asked(&self) -> Option<Instant> {
        self.last.as_ref().map(|last| last.asked)
    }

    pub fn oldest_asked(&self) -> Option<Instant> {
        self.pending.front().map(|oldest| oldest.asked)
    }

    /// Whether the position lies in the series of binlog files that the server writes now.
    pub fn is_in_current_series(&self, position: &Position) -> bool {
        self.last.as_ref().is_some_and(|last| last.position.series() == position.series())
    }

    /// Whether the stream has yet to pass a change that may not have been logged.
    pub fn is_lapse_ahead(&self) -> bool {
        self.last.as_ref().is_some_and(|last| last.is_in_lapse) || self.pending.iter().any(|next| next.follows_lapse)
    }
}
