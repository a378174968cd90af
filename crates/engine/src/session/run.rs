//! The session's loop. It feeds the recorder, commits, and serves those who wait.

use std::time::{Duration, Instant};

use model::error::{Error, Result};
use model::layout::Layout;
use model::position::Position;
use model::probe::Probe;

use super::commit_group::CommitGroup;
use super::host::{LogLevel, SessionHost, VerifyRequest, VerifyResponse};
use super::monitor::Monitor;
use super::pipeline::{Logging, Pipeline, ProbeMessage, StreamMessage};
use super::probes::{PendingProbe, ProbeQueue};
use super::requests::RequestStages;
use crate::capture::Recorder;
use crate::clock::Clock;
use crate::history::TransactionalWriter;
use crate::upkeep::UpkeepSchedule;

/// The server is known to have more until the stream first reaches a probe, and then if one has waited this long.
const BEHIND_AFTER: Duration = Duration::from_millis(100);
/// The stream counts as caught up while it reaches each probe this soon.
const CAUGHT_UP_WITHIN: Duration = Duration::from_secs(2);

pub struct SessionSettings {
    pub clock: Clock,
    /// Files have no clock: theirs stops at the last commit.
    pub reads_files: bool,
    /// This is how far the session before this one had received the log, if it ended in an error. Until this one has
    /// come further or caught up, it may be about to meet the same error, and so it does not report that it is running.
    pub failed_at: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionEnd {
    SettingsChanged,
    /// The host [must leave](SessionHost::must_leave).
    Left,
    /// The source has reached its `stop_at`.
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionStep {
    /// There may be more to do at once.
    Busy,
    /// Nothing is to be done until the pipeline or a user has more, or some time has passed.
    Idle,
    Ended(SessionEnd),
}

/// The first error of the pipeline. It ends the session once all that came before it is taken.
struct PipelineFailure {
    error: Error,
    lacks_binlog: bool,
}

pub struct Session<W, P, H> {
    settings: SessionSettings,
    recorder: Recorder<W>,
    pipeline: P,
    host: H,
    probes: ProbeQueue,
    requests: RequestStages,
    verify_request: Option<VerifyRequest>,
    upkeep: UpkeepSchedule,
    monitor: Monitor,
    /// Whether the stream has proved which log it is reading.
    is_stream_open: bool,
    /// Whether the stream has brought anything since the last commit.
    has_taken_batch: bool,
    last_commit: Instant,
    last_recorded: Instant,
    failure: Option<PipelineFailure>,
}

impl<W: TransactionalWriter, P: Pipeline, H: SessionHost> Session<W, P, H> {
    pub fn new(settings: SessionSettings, recorder: Recorder<W>, pipeline: P, host: H) -> Self {
        Self {
            recorder,
            pipeline,
            host,
            probes: ProbeQueue::default(),
            requests: RequestStages::default(),
            verify_request: None,
            upkeep: UpkeepSchedule::new(settings.clock.clone()),
            monitor: Monitor::new(settings.clock.clone()),
            is_stream_open: false,
            has_taken_batch: false,
            last_commit: settings.clock.now(),
            last_recorded: settings.clock.now(),
            failure: None,
            settings,
        }
    }

    /// How far the log has been received, for the next session's [`SessionSettings::failed_at`].
    pub fn received(&self) -> Position {
        self.pipeline.received().unwrap_or_else(|| self.recorder.position().clone())
    }

    /// Does what can be done without waiting. After an error or an end, the session must be dropped.
    pub fn step(&mut self) -> Result<SessionStep> {
        self.take_probe_messages();
        let is_busy = self.record();
        if let Some(end) = self.take_request() {
            return Ok(SessionStep::Ended(end));
        }
        if self.is_stream_open
            && self.recorder.can_commit()
            && let Some(end) = self.between_transactions(is_busy)?
        {
            return Ok(SessionStep::Ended(end));
        }
        if !self.recorder.store.is_dirty() {
            self.recorder.store.commit();
        }
        self.host.set_copying(self.is_copying());
        if self.is_upkeep_due() {
            self.upkeep.run(self.is_copying(), |round| self.host.upkeep(round));
        }
        if self.monitor.is_due() {
            self.report();
        }
        if !is_busy && let Some(failure) = self.failure.take() {
            return Err(self.fail(failure));
        }
        Ok(if is_busy || self.is_upkeep_due() { SessionStep::Busy } else { SessionStep::Idle })
    }

    fn take_probe_messages(&mut self) {
        while let Some(message) = self.pipeline.next_probe_message() {
            match message {
                ProbeMessage::Probe { probe, logging, asked, request } => {
                    self.take_probe(probe, logging, asked, request)
                }
                ProbeMessage::Connections(list) => self.recorder.take_connections(list),
                ProbeMessage::Settings { drift, retention } => self.monitor.note_settings(drift, retention),
                ProbeMessage::NoBinlog(error) => {
                    self.failure.get_or_insert(PipelineFailure { error, lacks_binlog: true });
                }
                ProbeMessage::Failed(error) => {
                    self.failure.get_or_insert(PipelineFailure { error, lacks_binlog: false });
                }
            }
        }
    }

    fn take_probe(&mut self, probe: Probe, logging: Logging, asked: Instant, request: u64) {
        self.recorder.set_source_clock(probe.time, asked);
        self.monitor.note_clock(probe.clock_ahead);
        let is_in_lapse = logging.lapse.is_some();
        let has_replicated = self.recorder.has_replicated(logging.replicated.as_ref());
        let lapse = logging.lapse.or(has_replicated.then(|| "MySQL replicated changes without logging them".into()));
        if let Some(cause) = &lapse {
            self.recorder.store.begin();
            self.recorder.not_logging(cause);
        }
        self.probes.push(PendingProbe { probe, asked, request, follows_lapse: lapse.is_some() }, is_in_lapse);
    }

    /// Gives the recorder the next batch and the next chunk. It returns whether there was anything to do.
    fn record(&mut self) -> bool {
        // A commit cannot be dated before the server's clock is known.
        let wants_batch = self.probes.last_asked().is_some() && self.recorder.wants_batch();
        let message = if wants_batch { self.pipeline.next_stream_message() } else { None };
        let chunk = if self.recorder.wants_chunk() { self.pipeline.next_chunk() } else { None };
        if message.is_none() && chunk.is_none() && !self.recorder.can_advance() {
            return false;
        }
        self.recorder.store.begin();
        if let Some(chunk) = chunk {
            self.recorder.take_chunk(chunk);
        }
        if let Some(message) = message {
            self.take_stream_message(message);
        }
        self.recorder.advance();
        self.last_recorded = self.settings.clock.now();
        self.pipeline.keep_copying(self.recorder.request_id());
        if let Some(table) = self.recorder.take_outdated() {
            self.pipeline.recheck_table(table);
        }
        if let Some(alert) = self.recorder.take_alert() {
            self.host.log(LogLevel::Error, &alert.text());
        }
        true
    }

    fn take_stream_message(&mut self, message: StreamMessage) {
        match message {
            StreamMessage::Moved(resume_point) => self.recorder.moved(resume_point),
            StreamMessage::Lost { cause, resume_point, time } => {
                self.host.log(LogLevel::Warning, &format!("has a gap, and continues after it: {cause}"));
                self.recorder.lost(cause, resume_point, time);
            }
            StreamMessage::Batch(batch) => {
                self.recorder.take_batch(batch);
                self.is_stream_open = true;
                self.has_taken_batch = true;
            }
        }
    }

    fn take_request(&mut self) -> Option<SessionEnd> {
        let request = self.host.requested();
        if !self.requests.is_new(request) {
            return None;
        }
        self.recorder.store.begin();
        if self.host.has_new_settings() {
            return Some(SessionEnd::SettingsChanged);
        }
        self.requests.ask(request);
        self.pipeline.probe(request);
        self.upkeep.look_again();
        self.take_verify_request();
        None
    }

    /// A call that was cancelled is replaced by one that chooses no table.
    fn take_verify_request(&mut self) {
        let request = self.host.verify_request();
        if request == self.verify_request {
            return;
        }
        let is_chosen = |layout: &Layout| match &request {
            None => false,
            Some(VerifyRequest { tables: None, .. }) => true,
            Some(VerifyRequest { tables: Some(names), .. }) => names.contains(&layout.version.name.to_string()),
        };
        self.recorder.verify(is_chosen, request.as_ref().is_some_and(|request| request.repair));
        self.verify_request = request;
    }

    /// Does all that may be done only between two of the server's transactions.
    fn between_transactions(&mut self, is_busy: bool) -> Result<Option<SessionEnd>> {
        self.pass_probes()?;
        self.start_copy();
        let is_finished = self.recorder.finish_if_done();
        if (is_finished || self.should_commit(is_busy))
            && let Some(end) = self.commit()
        {
            return Ok(Some(end));
        }
        if is_finished {
            return Ok(Some(SessionEnd::Finished));
        }
        self.serve()?;
        Ok(None)
    }

    fn pass_probes(&mut self) -> Result<()> {
        while let Some(reached) = self.probes.pop_reached(&self.recorder.progress().resume_point)? {
            self.recorder.caught_up(reached.probe.time);
            self.requests.reach(reached.request);
            self.settings.failed_at = None;
            if self.recorder.progress().unlogged.is_some() && !self.probes.is_lapse_ahead() {
                self.recorder.store.begin();
                self.recorder.logging_again();
            }
        }
        Ok(())
    }

    fn start_copy(&mut self) {
        // A copy's positions mean nothing to a stream that is still in an earlier series of files.
        if !self.probes.is_in_current_series(self.recorder.position()) {
            return;
        }
        let is_caught_up = self.lag_seconds() < CAUGHT_UP_WITHIN.as_secs_f64();
        if let Some(request) = self.recorder.next_request(is_caught_up) {
            self.host.set_copying(true);
            self.pipeline.copy(request);
        }
    }

    fn has_news(&self) -> bool {
        self.recorder.store.is_dirty() || self.recorder.has_news()
    }

    fn should_commit(&self, is_busy: bool) -> bool {
        let clock = &self.settings.clock;
        let group = CommitGroup {
            age: clock.since(self.last_commit),
            quiet_for: if self.failure.is_some() { Duration::MAX } else { clock.since(self.last_recorded) },
            has_news: self.has_news(),
            is_awaited: self.requests.awaits_commit(),
            is_more_queued: is_busy && self.pipeline.has_more(),
            is_behind: !self.probes.has_reached_any() || self.oldest_probe_age() > BEHIND_AFTER,
            is_copy_alone: self.is_copying() && !self.has_taken_batch,
        };
        group.is_due(|| self.host.has_sinks())
    }

    fn commit(&mut self) -> Option<SessionEnd> {
        debug_assert!(self.recorder.can_commit(), "the watermark never lies inside a transaction");
        self.recorder.store.begin();
        if self.host.has_new_settings() {
            return Some(SessionEnd::SettingsChanged);
        }
        self.monitor.count(self.recorder.store.added_changes());
        self.upkeep.count_commit(self.recorder.store.added_changes());
        self.recorder.save();
        let must_leave = self.host.must_leave();
        self.recorder.store.commit();
        self.host.committed();
        self.last_commit = self.settings.clock.now();
        self.has_taken_batch = false;
        self.requests.save();
        let position = &self.recorder.progress().resume_point.position;
        self.settings.failed_at.take_if(|failed_at| position > failed_at || position.series() != failed_at.series());
        must_leave.then_some(SessionEnd::Left)
    }

    fn serve(&mut self) -> Result<()> {
        if !self.requests.awaits_serving() || self.has_news() || !self.recorder.is_settled() {
            return Ok(());
        }
        if let Some(VerifyRequest { id, .. }) = self.verify_request.take() {
            self.host.respond(VerifyResponse { id, findings: self.recorder.take_findings() })?;
        }
        self.report();
        self.host.serve(self.requests.serve());
        Ok(())
    }

    fn is_copying(&self) -> bool {
        self.recorder.request_id().is_some()
    }

    fn is_upkeep_due(&self) -> bool {
        let is_catching_up = !self.probes.has_reached_any() && self.failure.is_none();
        self.upkeep.is_due(is_catching_up) && !self.recorder.store.is_dirty()
    }

    fn fail(&mut self, failure: PipelineFailure) -> Error {
        if failure.lacks_binlog && self.recorder.can_commit() {
            self.recorder.store.begin();
            self.recorder.not_logging("MySQL ran with log_bin OFF");
            self.commit();
        }
        failure.error
    }

    fn oldest_probe_age(&self) -> Duration {
        self.probes.oldest_asked().map_or(Duration::ZERO, |asked| self.settings.clock.since(asked))
    }

    /// While probes are reached promptly, the lag is the wait for the oldest open one. Otherwise it is the age of the
    /// history's end.
    fn lag_seconds(&self) -> f64 {
        let waiting = self.oldest_probe_age().as_secs_f64();
        let age = if self.settings.reads_files { waiting } else { self.recorder.seconds_behind() };
        let is_heard =
            self.probes.last_asked().is_some_and(|asked| self.settings.clock.since(asked) < CAUGHT_UP_WITHIN);
        if is_heard && age < 2.0 * CAUGHT_UP_WITHIN.as_secs_f64() { waiting.min(age) } else { age }
    }

    fn report(&mut self) {
        self.host.heartbeat();
        if !self.is_stream_open || self.failure.is_some() {
            return;
        }
        let lag = self.lag_seconds();
        let writing = self.recorder.position().clone();
        let report = self.monitor.report(lag, self.pipeline.received(), writing, self.upkeep.trouble());
        if self.settings.failed_at.is_none() {
            self.host.report(report);
        }
        if self.monitor.should_log(lag > CAUGHT_UP_WITHIN.as_secs_f64() || self.is_copying()) {
            self.recorder.store.begin();
            self.host.log_progress();
        }
    }
}
