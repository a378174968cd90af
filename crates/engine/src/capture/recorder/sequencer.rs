//! Gives each change its `Seq` and each transaction its time, and keeps track of where in which log the history is.
//!
//! A transaction is stored only when it takes its first `Seq`, so one that changes no captured table leaves no row.
//! What the recorder does by itself, such as storing a chunk, runs in a *synthetic* transaction at the place and time
//! that the history has reached.

use std::time::Instant;

use model::change::Seq;
use model::position::{CLOCK_TOLERANCE, Position, Time};
use model::progress::{Commit, Epoch, HistoryPoint, LogPoint, Progress};
use model::resume_point::ResumePoint;

use super::stop::StopAt;
use crate::history::HistoryWriter;

const MICROS_PER_SECOND: i64 = 1_000_000;

pub(super) struct Sequencer {
    pub progress: Progress,
    /// How far the steps taken so far reach. Between checkpoints this is ahead of the resume point.
    place: LogPoint,
    /// The transaction that is open.
    commit: Option<Commit>,
    /// The first `Seq` of the open transaction, once it has one.
    first_seq: Option<Seq>,
    statement: Option<OpenStatement>,
    source_clock: Option<SourceClockReading>,
    /// The option `stop_at` as it is written, and what it means.
    stop: Option<(String, StopAt)>,
}

/// The text behind the changes from `first_seq` on.
struct OpenStatement {
    text: String,
    first_seq: Seq,
}

/// The source's clock showed `time` no earlier than the instant `asked`.
struct SourceClockReading {
    time: Time,
    asked: Instant,
}

impl Sequencer {
    pub fn new(mut progress: Progress, stop: Option<(String, StopAt)>) -> Self {
        // A stop that was reached holds only for as long as the option is written the same.
        let option = stop.as_ref().map(|(option, _)| option);
        progress.stopped.take_if(|(stopped_by, _)| option != Some(&*stopped_by));
        if progress.stopped.is_none() {
            progress.finished = false;
        }
        Self {
            place: LogPoint::new(&progress.resume_point, None),
            progress,
            commit: None,
            first_seq: None,
            statement: None,
            source_clock: None,
            stop,
        }
    }

    /// How far the steps taken so far reach.
    pub fn position(&self) -> &Position {
        &self.place.position
    }

    pub fn open_commit(&self) -> Option<&Commit> {
        self.commit.as_ref()
    }

    // Transactions and their `Seq`s.

    /// Opens a transaction of the source, no byte of which arrived after `received`.
    pub fn begin(&mut self, mut commit: Commit, received: Instant) {
        self.notice_clock_set_back(commit.time);
        commit.time = self.commit_time(commit.time, received);
        let is_beyond_stop = self.pending_stop().is_some_and(|stop| stop.excludes(&commit));
        if is_beyond_stop && self.has_started() {
            self.stop_here();
        }
        self.advance_clock(commit.time);
        self.place = commit.place.clone();
        if commit.has_gtid {
            self.start_epoch_here();
        }
        self.commit = Some(commit);
    }

    /// Opens a transaction of the recorder's own.
    pub fn begin_synthetic(&mut self) {
        debug_assert!(self.commit.is_none(), "transactions do not nest");
        self.commit = Some(Commit { time: self.progress.clock, ..Commit::synthetic(self.place.clone()) });
    }

    pub fn end(&mut self, store: &mut impl HistoryWriter) {
        self.set_statement(store, None);
        self.commit = None;
        self.first_seq = None;
    }

    /// Stores a synthetic transaction with no change, so that the present place and time have a `Seq`.
    pub fn add_empty_transaction(&mut self, store: &mut impl HistoryWriter) {
        self.begin_synthetic();
        self.current_seq(store);
        self.end(store);
    }

    /// Takes the next `Seq`. If it is the first of the open transaction, the transaction is stored.
    pub fn take_seq(&mut self, store: &mut impl HistoryWriter) -> Seq {
        debug_assert!(self.commit.is_some(), "each seq belongs to a transaction");
        let seq = self.upcoming_seq();
        self.progress.seq = seq;
        if self.first_seq.is_none() {
            self.first_seq = Some(seq);
            if let Some(commit) = &self.commit {
                store.add_transaction(seq, commit);
            }
        }
        seq
    }

    /// The `Seq` that the next change is going to get.
    pub fn upcoming_seq(&self) -> Seq {
        self.progress.seq.next()
    }

    /// The first `Seq` of the open transaction, or the one that it is going to get.
    pub fn transaction_seq(&self) -> Seq {
        self.first_seq.unwrap_or(self.upcoming_seq())
    }

    /// A `Seq` of the open transaction, at or after all its rows so far. One is taken if the transaction has none.
    pub fn current_seq(&mut self, store: &mut impl HistoryWriter) -> Seq {
        if self.first_seq.is_none() { self.take_seq(store) } else { self.progress.seq }
    }

    /// Sets the text behind the changes that follow. The previous text is stored if any change came of it.
    pub fn set_statement(&mut self, store: &mut impl HistoryWriter, text: Option<String>) {
        let last_seq = self.progress.seq;
        if let Some(ended) = self.statement.take()
            && ended.first_seq <= last_seq
        {
            store.add_statement(ended.first_seq, last_seq, &ended.text);
        }
        self.statement = text.map(|text| OpenStatement { text, first_seq: last_seq.next() });
    }

    fn has_started(&self) -> bool {
        self.progress.seq != Seq::NONE
    }

    /// Moves on to a place from which the stream can resume. `time` is that of the last transaction before it.
    pub fn checkpoint(
        &mut self,
        store: &mut impl HistoryWriter,
        resume_point: ResumePoint,
        place: LogPoint,
        time: Time,
        received: Instant,
    ) {
        if !self.has_started() {
            self.add_empty_transaction(store);
        }
        if time <= self.source_time(received) {
            self.advance_clock(time);
        }
        self.place = place;
        self.progress.resume_point = resume_point;
        self.stop_if_reached();
    }

    // Times.

    pub fn set_source_clock(&mut self, time: Time, asked: Instant) {
        self.source_clock = Some(SourceClockReading { time, asked });
    }

    /// The latest time that the source's clock can have shown at this instant.
    fn source_time(&self, at: Instant) -> Time {
        let Some(reading) = &self.source_clock else { return Time::MAX };
        let passed = at.saturating_duration_since(reading.asked);
        Time(reading.time.0.saturating_add(passed.as_micros() as i64))
    }

    pub fn seconds_behind(&self, now: Instant) -> f64 {
        let micros = self.source_time(now).0 - self.progress.clock.0;
        micros.max(0) as f64 / MICROS_PER_SECOND as f64
    }

    /// Notes that all that the source had committed at this time is in the history, up to the last checkpoint.
    pub fn caught_up(&mut self, time: Time) {
        self.advance_clock(time);
        self.start_epoch_here();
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
    fn commit_time(&mut self, logged: Time, received: Instant) -> Time {
        let clock = self.progress.clock;
        let latest = self.source_time(received);
        let is_in_future = logged.since(latest) > CLOCK_TOLERANCE;
        let is_in_backlog = latest.since(clock) > CLOCK_TOLERANCE;
        if is_in_future && is_in_backlog {
            self.progress.unclear_times.add(clock, Time::MAX);
            return clock;
        }
        logged.min(latest).max(clock)
    }

    /// Refuses the times around a commit that shows the source's clock to have been set back.
    ///
    /// Only a time with a fraction is that of the commit itself. One in whole seconds is when its last statement began,
    /// which may well lie before other commits.
    fn notice_clock_set_back(&mut self, logged: Time) {
        let clock = self.progress.clock;
        let has_fraction = logged.0 % MICROS_PER_SECOND != 0;
        if has_fraction && clock.since(logged) > CLOCK_TOLERANCE {
            let set_back_by = clock.0 - logged.0;
            self.progress.unclear_times.add(Time(logged.0 - set_back_by), Time(clock.0 + 1));
        }
    }

    // Epochs, within each of which positions can be compared.

    /// Goes on in another log, with nothing missing.
    pub fn switch_log(&mut self, resume_point: ResumePoint) {
        self.end_epoch();
        self.progress.epochs.push(Epoch::default());
        let is_same_server = resume_point.server == self.progress.resume_point.server;
        self.jump_to(resume_point);
        if is_same_server {
            self.start_epoch_here();
        }
    }

    /// Ends the epoch at the last checkpoint. An epoch that never started is forgotten.
    pub fn end_epoch(&mut self) {
        let end = self.progress.mark();
        self.progress.epochs.pop_if(|epoch| epoch.first.is_none());
        if let Some(epoch) = self.progress.epochs.last_mut() {
            epoch.last.get_or_insert(end);
        }
    }

    /// Starts an epoch at a later place, where the source's clock showed `time`.
    pub fn start_epoch_after_gap(
        &mut self,
        store: &mut impl HistoryWriter,
        cause: &str,
        resume_point: ResumePoint,
        time: Time,
    ) {
        self.jump_to(resume_point);
        self.advance_clock(time);
        self.add_empty_transaction(store);
        self.progress.epochs.push(Epoch { first: Some(self.progress.mark()), last: None, gap: Some(cause.into()) });
    }

    fn jump_to(&mut self, resume_point: ResumePoint) {
        self.place = LogPoint::new(&resume_point, None);
        self.progress.resume_point = resume_point;
    }

    /// Gives the last epoch its start, unless it has one. The positions of a new server mean something only from the
    /// first that was not read from the old server.
    fn start_epoch_here(&mut self) {
        let lacks_start = self.progress.epochs.last().is_some_and(|epoch| epoch.first.is_none());
        if !lacks_start {
            return;
        }
        let start = self.present_point();
        if let Some(epoch) = self.progress.epochs.last_mut() {
            epoch.first = Some(start);
        }
    }

    fn present_point(&self) -> HistoryPoint {
        HistoryPoint { position: self.place.position.clone(), gtids: self.place.executed(), ..self.progress.mark() }
    }

    // The stop.

    /// The stop, unless the history has already been ended at it.
    fn pending_stop(&self) -> Option<&StopAt> {
        let (_, stop) = self.stop.as_ref()?;
        self.progress.stopped.is_none().then_some(stop)
    }

    /// Whether the last checkpoint lies beyond a stop at which the history was not ended.
    pub fn has_overrun(&self) -> bool {
        self.has_started() && self.pending_stop().is_some_and(|stop| stop.is_passed_by(&self.progress))
    }

    fn stop_if_reached(&mut self) {
        let position = &self.progress.resume_point.position;
        let is_at_stop = self.pending_stop().is_some_and(|stop| stop.is_exactly_at(position));
        if self.has_overrun() || (is_at_stop && self.has_started()) {
            self.stop_here();
        }
    }

    /// Ends what readers see. Nothing that was stored lies beyond the stop, so the history as it stands holds up to the
    /// stop itself.
    fn stop_here(&mut self) {
        let Some((option, stop)) = &self.stop else { return };
        let mut end = self.present_point();
        stop.extend(&mut end);
        self.progress.stopped = Some((option.clone(), end));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::Clock;

    fn progress_at(seconds: u32) -> Progress {
        let resume_point = ResumePoint {
            server: "server".into(),
            position: Position::new("binlog.000001", 4),
            gtids: None,
            read_elsewhere: None,
            fingerprint: Default::default(),
        };
        Progress { seq: Seq(0), ..Progress::starting_at(resume_point, Time::from_seconds(seconds)) }
    }

    /// Begins a transaction that was logged at one time, and received when the source's clock showed another.
    fn begin(sequencer: &mut Sequencer, logged: u32, received: u32) {
        let now = Clock::manual().now();
        sequencer.set_source_clock(Time::from_seconds(received), now);
        let commit = Commit { time: Time::from_seconds(logged), ..Commit::synthetic(sequencer.place.clone()) };
        sequencer.begin(commit, now);
    }

    #[test]
    fn a_time_in_the_future_is_refused_until_the_next_true_one() {
        let mut sequencer = Sequencer::new(progress_at(1000), None);
        begin(&mut sequencer, 90_000, 5000);
        assert_eq!(sequencer.progress.clock, Time::from_seconds(1000));
        begin(&mut sequencer, 2000, 5000);
        let unclear = sequencer.progress.unclear_times.around(Time::from_seconds(1500));
        assert_eq!(unclear, Some((Time::from_seconds(1000), Time::from_seconds(2000))));
    }

    #[test]
    fn a_stop_holds_until_its_option_is_changed() {
        let stop = |option: &str| Some((option.to_string(), StopAt::Time(Time::from_seconds(1500))));
        let mut sequencer = Sequencer::new(progress_at(1000), stop("first"));
        begin(&mut sequencer, 1500, 5000);
        assert!(sequencer.progress.stopped.is_none());
        begin(&mut sequencer, 1501, 5000);
        assert!(Sequencer::new(sequencer.progress.clone(), stop("first")).progress.stopped.is_some());
        assert!(Sequencer::new(sequencer.progress, stop("second")).progress.stopped.is_none());
    }
}
