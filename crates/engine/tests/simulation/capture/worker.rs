//! One run of capture: the real session, and the three threads that feed it. Dropping it is a crash.

use std::ops::RangeInclusive;
use std::time::Duration;

use engine::capture::{Recorder, RecorderSettings};
use engine::session::{Logging, ProbeMessage, Session, SessionSettings, SessionStep};
use fastrand::Rng;
use model::probe::Probe;

use super::copier::SimulatedCopier;
use super::host::SimulatedHost;
use super::queues::SimulatedPipeline;
use super::stream::SimulatedStream;
use crate::mysql::events::SERVER_UUID;
use crate::mysql::server::SharedServer;
use crate::store::SimulatedWriter;

pub struct SimulatedWorker {
    server: SharedServer,
    pipeline: SimulatedPipeline,
    stream: SimulatedStream,
    copier: SimulatedCopier,
    session: Session<SimulatedWriter, SimulatedPipeline, SimulatedHost>,
}

impl SimulatedWorker {
    /// Starts from what is committed.
    pub fn start(server: SharedServer, host: SimulatedHost, verify_every: Option<Duration>) -> Self {
        let clock = server.borrow().clock.clone();
        let (writer, stored) = host.store.writer();
        let catalog = host.store.source().history.catalog().unwrap();
        let pipeline = SimulatedPipeline::default();
        let stream = SimulatedStream::open(server.clone(), pipeline.clone(), &stored, catalog);
        let settings = RecorderSettings { clock: clock.clone(), copies: true, verify_every, stop: None };
        let recorder = Recorder::new(writer, settings, stored);
        let settings = SessionSettings { clock, reads_files: false, failed_at: None };
        let session = Session::new(settings, recorder, pipeline.clone(), host);
        Self { server, pipeline, stream, copier: SimulatedCopier::default(), session }
    }

    /// The entries that were purged before this run could read them.
    pub fn lost(&self) -> Option<RangeInclusive<usize>> {
        self.stream.lost.clone()
    }

    pub fn step_stream(&mut self, dice: &mut Rng) {
        self.stream.step(dice);
    }

    pub fn step_copier(&mut self, dice: &mut Rng) {
        self.copier.step(&self.server.borrow(), &mut self.pipeline.0.borrow_mut(), dice);
    }

    pub fn probe(&mut self) {
        let server = self.server.borrow();
        let mut queues = self.pipeline.0.borrow_mut();
        let probe = Probe {
            time: server.time(),
            position: server.last().end.clone(),
            server: SERVER_UUID.into(),
            clock_ahead: None,
            has_filter: false,
        };
        let request = queues.probe_request;
        let message = ProbeMessage::Probe { probe, logging: Logging::default(), asked: server.clock.now(), request };
        queues.probe_messages.push_back(message);
    }

    /// Gives each part one turn, and returns whether the session had anything to do.
    pub fn round(&mut self, dice: &mut Rng) -> bool {
        self.probe();
        self.step_stream(dice);
        self.step_copier(dice);
        self.step_session()
    }

    /// Returns whether the session had anything to do.
    pub fn step_session(&mut self) -> bool {
        match self.session.step().unwrap() {
            SessionStep::Busy => true,
            SessionStep::Idle => false,
            SessionStep::Ended(end) => panic!("the session ended with {end:?}"),
        }
    }
}
