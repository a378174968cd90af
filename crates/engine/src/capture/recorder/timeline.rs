//! Gives each transaction its `Seq` and its time, and keeps track of where in which log the history is.

use std::sync::Arc;
use std::time::Instant;

use model::change::Seq;
use model::gtid::GtidSet;
use model::position::{CLOCK_TOLERANCE, Position, Time};
use model::progress::{Commit, Epoch, HistoryPoint, LogPoint, Progress};
use model::resume_point::ResumePoint;

use super::Recorder;
use crate::capture::batch::Checkpoint;
use crate::history::HistoryWriter;

/// The last moment that readers are to see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StopAt {
    Position(Position),
    Time(Time),
    After(GtidSet),
    Before(GtidSet),
}

pub(super) struct Timeline {
    pub place: LogPoint,
    /// The transaction that is open.
    pub commit: Option<Commit>,
    /// Its first `Seq`, once it has one.
    first: Option<Seq>,
    /// The place that the current segment was made for.
    segment: Option<LogPoint>,
    /// The text behind the changes since that `Seq`.
    statement: Option<(String, Seq)>,
    /// The source's clock showed this time no earlier than that instant.
    source_clock: Option<(Time, Instant)>,
}

impl Timeline {
    pub fn new(place: LogPoint) -> Self {
        Self { place, commit: None, first: None, segment: None, statement: None, source_clock: None }
    }

    fn source_time(&self, at: Instant) -> Time {
        self.source_clock.map_or(Time::MAX, |(time, asked)| {
            Time(time.0.saturating_add(at.saturating_duration_since(asked).as_micros() as i64))
        })
    }
}

impl<S: HistoryWriter> Recorder<S> {
    /// Sets the bound on commit times, which a session can falsify. `asked` is when the clock was asked.
    pub fn set_source_clock(&mut self, time: Time, asked: Instant) {
        self.timeline.source_clock = Some((time, asked));
    }

    /// How far the history's clock is behind the source's.
    pub fn seconds_behind(&self) -> f64 {
        (self.timeline.source_time(Instant::now()).0 - self.progress.clock.0).max(0) as f64 / 1e6
    }

    /// All that the source had committed at this time is in the history, up to the last checkpoint.
    pub fn caught_up(&mut self, time: Time) {
        self.advance_clock(time);
        self.place_epoch();
        self.stop_if_reached();
    }

    fn advance_clock(&mut self, time: Time) {
        if time > self.progress.clock {
            self.progress.clock = time;
            self.progress.unclear_times.close(time);
        }
    }

    /// The time that the history gives to a commit. It never falls, and never lies after the commit was received.
    ///
    /// A logged time in the future is false. While capture keeps up, the time of receipt is close enough. In a backlog
    /// it could be hours late, and would drag all later commits along. So the commit keeps the time of the one before
    /// it, and the times from there to the next true one are refused.
    fn date(&mut self, logged: Time, received: Instant) -> Time {
        let (clock, latest) = (self.progress.clock, self.timeline.source_time(received));
        if logged.since(latest) > CLOCK_TOLERANCE && latest.since(clock) > CLOCK_TOLERANCE {
            self.progress.unclear_times.add(clock, Time::MAX);
            return clock;
        }
        logged.min(latest).max(clock)
    }

    /// Refuses the times around a commit that shows the source's clock to have been set back.
    ///
    /// Only a time with a fraction is that of the commit itself. One in whole seconds is when its last statement began,
    /// which may well lie before other commits.
    fn notice_fall(&mut self, logged: Time) {
        let clock = self.progress.clock;
        if logged.0 % 1_000_000 != 0 && clock.since(logged) > CLOCK_TOLERANCE {
            self.progress.unclear_times.add(Time(logged.0 - (clock.0 - logged.0)), Time(clock.0 + 1));
        }
    }

    pub(super) fn begin(&mut self, mut commit: Commit, received: Instant) {
        self.notice_fall(commit.time);
        commit.time = self.date(commit.time, received);
        let beyond = self.stop().is_some_and(|stop| match stop {
            StopAt::Position(last) => commit.place.position.has_reached(last) && commit.place.position != *last,
            StopAt::Time(last) => commit.time > *last,
            StopAt::Before(gtids) => commit.place.executed().is_some_and(|executed| executed.contains_all(gtids)),
            StopAt::After(gtids) => {
                let own = commit.gtid().is_some_and(|own| gtids.contains(&own));
                !own && commit.place.executed().is_some_and(|executed| executed.contains_all(gtids))
            }
        });
        if beyond && self.progress.seq != Seq::NONE {
            self.freeze();
        }
        self.advance_clock(commit.time);
        self.timeline.place = commit.place.clone();
        if commit.has_gtid {
            self.place_epoch();
        }
        self.timeline.commit = Some(commit);
    }

    pub(super) fn end(&mut self) {
        self.statement(None);
        (self.timeline.commit, self.timeline.first) = (None, None);
    }

    /// Runs `act` as a transaction of its own, at the place and time that the history has reached.
    pub(super) fn on_its_own(&mut self, act: impl FnOnce(&mut Self)) {
        self.timeline.commit =
            Some(Commit { time: self.progress.clock, ..Commit::synthetic(self.timeline.place.clone()) });
        act(self);
        self.end();
    }

    /// The next `Seq`, and the first of its transaction.
    pub(super) fn next_seq(&mut self) -> (Seq, Seq) {
        let seq = self.progress.seq.next();
        self.progress.seq = seq;
        if let Some(first) = self.timeline.first {
            return (seq, first);
        }
        self.timeline.first = Some(seq);
        if let Some(commit) = &self.timeline.commit {
            let place = &commit.place;
            let shared =
                |other: &LogPoint| Arc::ptr_eq(&other.run, &place.run) && other.position.file == place.position.file;
            if !self.timeline.segment.as_ref().is_some_and(shared) {
                self.progress.segments += 1;
                self.store.add_segment(self.progress.segments, place);
                self.timeline.segment = Some(place.clone());
            }
            self.store.add_transaction(seq, self.progress.segments, commit);
        }
        (seq, seq)
    }

    /// The first `Seq` of the open transaction, or the one that it is going to get.
    pub(super) fn transaction(&self) -> Seq {
        self.timeline.first.unwrap_or(self.progress.seq.next())
    }

    /// A `Seq` of the open transaction, at or after all its rows so far.
    pub(super) fn now(&mut self) -> Seq {
        if self.timeline.first.is_none() { self.next_seq().0 } else { self.progress.seq }
    }

    pub(super) fn statement(&mut self, text: Option<String>) {
        let last = self.progress.seq;
        let ended = std::mem::replace(&mut self.timeline.statement, text.map(|text| (text, last.next())));
        if let Some((text, first)) = ended.filter(|(_, first)| *first <= last) {
            self.store.add_statement(first, last, &text);
        }
    }

    pub(super) fn checkpoint(&mut self, checkpoint: Checkpoint, received: Instant) {
        if self.progress.seq == Seq::NONE {
            self.on_its_own(|recorder| _ = recorder.now());
        }
        if checkpoint.time <= self.timeline.source_time(received) {
            self.advance_clock(checkpoint.time);
        }
        self.timeline.place = checkpoint.place;
        self.progress.resume_point = checkpoint.resume_point;
        self.unsaved.catalog = checkpoint.catalog.or(self.unsaved.catalog.take());
        self.at_checkpoint = true;
        self.stop_if_reached();
    }

    /// Goes on in another log, with nothing missing.
    pub fn moved(&mut self, resume_point: ResumePoint) {
        self.end_epoch();
        self.progress.epochs.push(Epoch::default());
        let is_same_server = resume_point.server == self.progress.resume_point.server;
        self.jump(resume_point);
        if is_same_server {
            self.place_epoch();
        }
    }

    /// Goes on at a later place, where the source's clock showed `time`. What lies between cannot be known.
    ///
    /// Nothing may be committed before the next checkpoint, by which the decoder has listed the tables anew.
    pub fn lost(&mut self, cause: String, resume_point: ResumePoint, time: Time) {
        self.on_its_own(|recorder| _ = recorder.now());
        self.end_epoch();
        self.on_its_own(|recorder| {
            recorder.now();
            recorder.close_all(&cause);
        });
        self.store.clear_prepared();
        self.jump(resume_point);
        self.advance_clock(time);
        self.on_its_own(|recorder| _ = recorder.now());
        self.progress.epochs.push(Epoch { first: Some(self.progress.mark()), last: None, gap: Some(cause.clone()) });
        self.unsaved.incidents += 1;
        self.unsaved.gap = Some(cause);
        self.at_checkpoint = false;
    }

    fn end_epoch(&mut self) {
        let mark = self.progress.mark();
        self.progress.epochs.pop_if(|epoch| epoch.first.is_none());
        if let Some(epoch) = self.progress.epochs.last_mut() {
            epoch.last.get_or_insert(mark);
        }
    }

    fn jump(&mut self, resume_point: ResumePoint) {
        // The positions of a running copy do not compare with the new ones.
        if let Some(table) = self.copier.job.as_ref().map(|job| job.layout.version.table) {
            self.interrupt(table);
        }
        self.timeline.place = LogPoint::new(&resume_point, None);
        self.copier.barrier = resume_point.clone();
        self.progress.resume_point = resume_point;
    }

    /// Positions of a new server mean something only from the first that was not read from the old one.
    fn place_epoch(&mut self) {
        if self.progress.epochs.last().is_some_and(|epoch| epoch.first.is_none()) {
            let mark = self.mark();
            self.progress.epochs.last_mut().into_iter().for_each(|epoch| epoch.first = Some(mark.clone()));
        }
    }

    fn mark(&self) -> HistoryPoint {
        HistoryPoint {
            position: self.timeline.place.position.clone(),
            gtids: self.timeline.place.executed(),
            ..self.progress.mark()
        }
    }

    fn stop(&self) -> Option<&StopAt> {
        self.settings.stop.as_ref().filter(|_| self.progress.stopped.is_none()).map(|(_, stop)| stop)
    }

    /// Whether the last checkpoint lies beyond a stop at which the history was not ended.
    pub fn has_overrun(&self) -> bool {
        let Progress { resume_point, clock, seq, .. } = &self.progress;
        let beyond = |stop: &StopAt| match stop {
            StopAt::Position(last) => resume_point.position.has_reached(last) && resume_point.position != *last,
            StopAt::Time(last) => clock > last,
            StopAt::After(gtids) | StopAt::Before(gtids) => {
                resume_point.gtids.as_ref().is_some_and(|all| all.contains_all(gtids))
            }
        };
        *seq != Seq::NONE && self.stop().is_some_and(beyond)
    }

    /// Whether the stop is reached and nothing is left to copy for the time before it.
    pub fn finish_if_done(&mut self) -> bool {
        self.progress.finished = self.progress.stopped.is_some() && self.is_settled();
        self.progress.finished
    }

    fn stop_if_reached(&mut self) {
        let exactly =
            matches!(self.stop(), Some(StopAt::Position(last)) if *last == self.progress.resume_point.position);
        if self.has_overrun() || (exactly && self.progress.seq != Seq::NONE) {
            self.freeze();
        }
    }

    /// Nothing that was stored lies beyond the stop, so the history as it stands holds up to the stop itself.
    fn freeze(&mut self) {
        let Some((option, stop)) = &self.settings.stop else { return };
        let mut mark = self.mark();
        match stop {
            StopAt::Position(last) => mark.position = last.clone(),
            StopAt::Time(last) => mark.clock = Time(last.0 + 1),
            StopAt::After(gtids) => mark.gtids.get_or_insert_default().insert_all(gtids),
            StopAt::Before(_) => {}
        }
        self.progress.stopped = Some((option.clone(), mark));
    }
}
