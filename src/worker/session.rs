//! One run of capture: feeds the recorder from the pipeline, and commits.
//!
//! Commits are grouped by what is waiting. Idle, one transaction is visible at once; behind, many share a commit.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use client::denial;
use connector::pipeline::{CatalogSeed, Logging, Pipeline, ProbeMessage, ResumeState, StreamMessage, same_server};
use engine::capture::{self, Recorder, SkipAlert, StoredState};
use engine::history::{CatalogState, HistoryWriter};
use model::error::{Error, ErrorCode};
use model::layout::Layout;
use model::probe::Probe;
use model::progress::Progress;
use model::span::Span;
use model::version::TableId;
use serde::Deserialize;

use super::End;
use super::monitor::Monitor;
use super::retention::Retention;
use super::settings::{self, Settings};
use super::verify_channel::{VerifyChannel, VerifyRequest, VerifyResponse};
use crate::fault::stored;
use crate::ffi::datum::Cell;
use crate::ffi::{self, catalog, log, process, spi, transaction};
use crate::registry::WorkerSlot;
use crate::storage::SourceId;
use crate::storage::writer::Writer;

/// The longest that rows wait for a commit while more keep coming.
const GROUP: Duration = Duration::from_secs(1);
/// The same while the queues are empty, but MySQL is known to have more.
const LULL: Duration = Duration::from_millis(300);
/// How often the watermark is written when only its position and time have moved.
const LAZY_SAVE: Duration = Duration::from_millis(1500);
const NAP: Duration = Duration::from_millis(100);
/// The stream counts as caught up while it reaches each probe this soon.
const PROMPT: Duration = Duration::from_secs(2);

/// Behind a longer queue of probes, each new one takes the place of the last.
const MOST_PROBES: usize = 1000;

#[derive(Deserialize)]
struct Loaded {
    progress: Progress,
    catalog: CatalogState,
    skips: serde_json::Value,
    seed: Option<CatalogSeed>,
    spans: Vec<Span>,
    sizes: Vec<(TableId, i64, u64, u64)>,
}

/// A probe whose position the stream has not reached.
struct PendingProbe {
    probe: Probe,
    asked: Instant,
    request: u64,
    /// The server may have changed tables without logging it, since the probe before.
    follows_lapse: bool,
}

/// How far the requests of backends have come.
#[derive(Default)]
struct Requests {
    asked: u64,
    reached: u64,
    saved: u64,
    served: u64,
}

struct Session<'a> {
    seat: WorkerSlot,
    settings: &'a Settings,
    pipeline: Pipeline,
    recorder: Recorder<Writer>,
    monitor: Monitor,
    retention: Retention,
    probes: VecDeque<PendingProbe>,
    /// The series of binlog files that the server writes now.
    series: Option<String>,
    /// Whether the server was not logging all its changes at the last probe.
    is_in_lapse: bool,
    last_probe: Option<Instant>,
    /// Whether the stream has proved which log it is reading.
    open: bool,
    /// Files have no clock: theirs stops at the last commit.
    is_files: bool,
    requests: Requests,
    question: Option<VerifyRequest>,
    saved: Instant,
    failure: Option<Error>,
}

fn local(error: std::io::Error) -> Error {
    Error::new(
        ErrorCode::Unreachable,
        "the worker lacks a resource",
        error.to_string(),
        "Check the disk and the limit on open files.",
    )
}

/// For tests of recovery.
fn fail_point(name: &str, added: u64) {
    if added > 0 && ffi::settings::fail_point().as_deref() == Some(name) {
        pgrx::error!("mysql_cdc: the fail point {name} is set");
    }
}

/// Starts in the transaction that read the settings.
pub fn run(seat: WorkerSlot, settings: &Settings) -> Result<End, Error> {
    let (source, options) = (SourceId(seat.job.0), settings.options()?);
    let is_files = options.is_files();
    let stop = options
        .stop_at
        .as_deref()
        .map(|option| settings::stop(option).map(|stop| (option.to_owned(), stop)))
        .transpose()?;
    let loaded = spi::query("SELECT mysql_cdc._load($1)", &[Cell::Int(source.0)]).unwrap_or_default();
    let Loaded { progress, catalog, skips, seed, spans, sizes } = stored(&loaded);
    drop(loaded);
    let tables: Vec<_> = source.current_layouts().map(Arc::new).collect();
    let verify_every =
        options.verify_every.as_deref().map(|text| settings::period("verify_every", text)).transpose()?;
    let mut retention = Retention::new(source, options.retention.clone());
    transaction::commit();

    let new_patterns = catalog.patterns.as_ref().is_some_and(|patterns| *patterns != options.patterns);
    let resume = ResumeState { resume_point: progress.resume_point.clone(), catalog, tables: tables.clone(), seed };
    let state = StoredState { progress, ledger: serde_json::from_value(skips).ok(), tables, spans, sizes };
    let writer = Writer::new(source, move || seat.beat());
    let copies = options.snapshot && !is_files;
    let verify_every = verify_every.filter(|_| copies);
    let mut recorder = Recorder::new(
        writer,
        capture::RecorderSettings { clock: Default::default(), copies, verify_every, stop },
        state,
    );
    if recorder.progress().finished {
        while retention.is_due() {
            retention.step();
            seat.beat();
        }
        return Ok(End::Finished);
    }
    if recorder.has_overrun() {
        let (message, hint) = ("stop_at lies before the end of the history", "Set a later stop_at, or none.");
        return Err(Error::new(ErrorCode::BadArgument, message, "Capture had passed it when it was set.", hint));
    }
    if new_patterns {
        // They lack the rows of the tables that are now included.
        transaction::begin();
        recorder.store.clear_prepared();
    }

    let (bell, ear) = UnixStream::pair().map_err(local)?;
    bell.set_nonblocking(true).and_then(|()| ear.set_nonblocking(true)).map_err(local)?;
    let folder = process::temporary_folder();
    let pipeline =
        process::without_signals(|| Pipeline::start(options, resume, folder, move || _ = (&bell).write(&[0])));
    let (probes, requests, monitor) = (VecDeque::new(), Requests::default(), Monitor::new(seat));
    let saved = Instant::now();
    let mut session = Session {
        seat,
        settings,
        pipeline,
        recorder,
        monitor,
        retention,
        probes,
        series: None,
        is_in_lapse: false,
        last_probe: None,
        open: false,
        is_files,
        requests,
        question: None,
        saved,
        failure: None,
    };
    loop {
        let busy = session.work();
        if let Some(end) = session.attend(busy)? {
            return Ok(end);
        }
        if busy || session.may_free() {
            process::check_interrupts();
        } else {
            process::sleep(NAP, Some(ear.as_raw_fd()));
            _ = (&ear).read(&mut [0; 1024]);
        }
    }
}

impl Session<'_> {
    /// Takes what the pipeline has. Returns whether there was anything.
    fn work(&mut self) -> bool {
        while let Ok(news) = self.pipeline.news.try_recv() {
            match news {
                ProbeMessage::Probe { probe, logging, asked, request } => {
                    self.take_probe(probe, logging, asked, request)
                }
                ProbeMessage::Settings { failed, retention } => {
                    (self.monitor.drift, self.monitor.retention) = (failed, retention)
                }
                ProbeMessage::Failed(error) => _ = self.failure.get_or_insert(error),
            }
        }
        let streamed =
            (self.last_probe.is_some() && self.recorder.wants_batch()).then(|| self.pipeline.take_streamed()).flatten();
        let piece = self.recorder.wants_piece().then(|| self.pipeline.pieces.try_recv().ok()).flatten();
        if streamed.is_none() && piece.is_none() && !self.recorder.can_advance() {
            return false;
        }
        transaction::begin();
        piece.into_iter().for_each(|piece| self.recorder.take_piece(piece));
        match streamed {
            Some(StreamMessage::Moved(resume_point)) => self.recorder.moved(resume_point),
            Some(StreamMessage::Lost { cause, resume_point, time }) => {
                pgrx::warning!("mysql_cdc: source {:?} has a gap, and goes on after it: {cause}", self.settings.name);
                self.recorder.lost(cause, resume_point, time);
            }
            Some(StreamMessage::Batch(batch)) => {
                self.recorder.take_batch(batch);
                self.open = true;
            }
            None => {}
        }
        self.recorder.advance();
        self.pipeline.set_request_id(self.recorder.request_id());
        self.recorder.take_outdated().into_iter().for_each(|table| self.pipeline.review(table));
        if let Some(SkipAlert(reason)) = self.recorder.take_alert() {
            let name = &self.settings.name;
            log::error(&format!(
                "mysql_cdc: source {name:?} has skipped 100 events in a row, as {}. {}",
                reason.cause(),
                reason.remedy()
            ));
        }
        true
    }

    fn take_probe(&mut self, probe: Probe, logging: Logging, asked: Instant, mut request: u64) {
        self.recorder.set_source_clock(probe.time, asked);
        self.last_probe = Some(asked);
        self.monitor.clock_ahead = probe.clock_ahead;
        self.series = Some(probe.position.series().to_owned());
        self.is_in_lapse = logging.lapse.is_some();
        let has_replicated = self.recorder.has_replicated(logging.replicated.as_ref());
        let lapse = logging.lapse.or(has_replicated.then(|| "MySQL replicated changes without logging them".into()));
        if let Some(cause) = &lapse {
            transaction::begin();
            self.recorder.not_logging(cause);
        }
        let mut follows_lapse = lapse.is_some();
        if self.probes.len() >= MOST_PROBES
            && let Some(replaced) = self.probes.pop_back()
        {
            follows_lapse |= replaced.follows_lapse;
            request = request.max(replaced.request);
        }
        self.probes.push_back(PendingProbe { probe, asked, request, follows_lapse });
    }

    /// Sees to requests, probes, copies and commits.
    fn attend(&mut self, busy: bool) -> Result<Option<End>, Error> {
        let requested = self.seat.requested();
        if requested > self.requests.asked {
            transaction::begin();
            if !self.settings.are_current() {
                return Ok(Some(End::SettingsChanged));
            }
            self.requests.asked = requested;
            self.pipeline.probe(requested);
            self.retention.look_again();
            self.take_question();
        }
        if self.open && self.recorder.can_commit() {
            self.pass_probes()?;
            let caught_up = self.lag() < PROMPT.as_secs_f64();
            // A copy's positions mean nothing to a stream in an earlier series.
            let is_in_series = self.series.as_deref() == Some(self.recorder.position().series());
            if is_in_series && let Some(order) = self.recorder.next_order(caught_up) {
                self.pipeline.copy(order);
            }
            let finished = self.recorder.finish_if_done();
            let (waited, awaited) = (self.saved.elapsed(), self.requests.reached > self.requests.saved);
            let queued = busy && self.pipeline.has_more();
            let more = queued || (self.is_behind() && waited < LULL);
            let ended = if finished || awaited || waited > LAZY_SAVE || (self.has_news() && (!more || waited > GROUP)) {
                self.commit()
            } else {
                None
            };
            if ended.is_some() || finished {
                return Ok(ended.or(Some(End::Finished)));
            }
            self.serve()?;
        }
        if !self.recorder.store.dirty {
            self.recorder.store.close();
            transaction::commit();
            if self.may_free() {
                self.retention.step();
            }
        }
        if self.monitor.is_due() {
            self.report();
        }
        match self.failure.take_if(|_| !busy) {
            Some(error) => self.end_with(error),
            None => Ok(None),
        }
    }

    fn end_with(&mut self, error: Error) -> Result<Option<End>, Error> {
        if denial::has_code(&error, &[denial::NO_BINLOG]) && self.recorder.can_commit() {
            transaction::begin();
            self.recorder.not_logging("MySQL ran with log_bin OFF");
            self.commit();
        }
        let received = self.pipeline.received().unwrap_or_else(|| self.recorder.position().clone());
        self.seat.edit_report(|report| report.received = Some(received.to_string()));
        Err(error)
    }

    fn may_free(&self) -> bool {
        self.retention.is_due() && !self.recorder.store.dirty && self.recorder.request_id() == 0
    }

    fn is_behind(&self) -> bool {
        self.probes.front().is_some_and(|pending| pending.asked.elapsed() > NAP)
    }

    fn has_news(&self) -> bool {
        self.recorder.store.dirty || self.recorder.has_news()
    }

    fn pass_probes(&mut self) -> Result<(), Error> {
        while let Some(PendingProbe { probe, request, .. }) = self.probes.front() {
            let resume_point = &self.recorder.progress().resume_point;
            same_server(&resume_point.server, &probe.server)?;
            if !resume_point.position.has_reached(&probe.position) {
                break;
            }
            self.recorder.caught_up(probe.time);
            self.requests.reached = *request;
            self.probes.pop_front();
            self.monitor.caught_up();
            let is_lapse_ahead = || self.is_in_lapse || self.probes.iter().any(|pending| pending.follows_lapse);
            if self.recorder.progress().unlogged.is_some() && !is_lapse_ahead() {
                transaction::begin();
                self.recorder.logging_again();
            }
        }
        Ok(())
    }

    fn commit(&mut self) -> Option<End> {
        transaction::begin();
        if !self.settings.are_current() {
            return Some(End::SettingsChanged);
        }
        let added = self.recorder.store.added;
        self.monitor.count(added);
        self.recorder.save();
        self.recorder.store.close();
        let wanted = catalog::is_database_wanted();
        fail_point("before_commit", added);
        transaction::commit();
        fail_point("after_commit", added);
        self.seat.wake_followers();
        self.monitor.committed(&self.recorder.progress().resume_point.position);
        (self.saved, self.requests.saved) = (Instant::now(), self.requests.reached);
        wanted.then_some(End::DatabaseWanted)
    }

    fn take_question(&mut self) {
        let question = VerifyChannel(self.seat).pending_request();
        if question != self.question {
            let chosen = |layout: &Layout| {
                question.as_ref().is_some_and(|question| {
                    question.tables.as_ref().is_none_or(|names| names.contains(&layout.version.name.to_string()))
                })
            };
            self.recorder.verify(chosen, question.as_ref().is_some_and(|question| question.repair));
            self.question = question;
        }
    }

    fn serve(&mut self) -> Result<(), Error> {
        if self.requests.saved > self.requests.served && !self.has_news() && self.recorder.is_settled() {
            if let Some(VerifyRequest { id, .. }) = self.question.take() {
                VerifyChannel(self.seat)
                    .send_response(&VerifyResponse { id, findings: self.recorder.take_findings() })
                    .map_err(local)?;
            }
            self.report();
            self.requests.served = self.requests.saved;
            self.seat.serve(self.requests.served);
        }
        Ok(())
    }

    /// While probes are reached promptly, the wait for the oldest open one; else how old the history's end is.
    fn lag(&self) -> f64 {
        let waiting = self.probes.front().map_or(Duration::ZERO, |pending| pending.asked.elapsed());
        let heard = self.last_probe.is_some_and(|asked| asked.elapsed() < PROMPT);
        let behind = if self.is_files { waiting.as_secs_f64() } else { self.recorder.seconds_behind() };
        if heard && behind < 2.0 * PROMPT.as_secs_f64() { waiting.as_secs_f64().min(behind) } else { behind }
    }

    fn report(&mut self) {
        self.seat.beat();
        if !self.open || self.failure.is_some() {
            return;
        }
        let (lag, writing) = (self.lag(), self.recorder.position().to_string());
        self.monitor.pruning_trouble = self.retention.trouble().map(str::to_owned);
        self.monitor.report(lag, self.pipeline.received().map(|position| position.to_string()), writing);
        if self.monitor.should_log(lag > PROMPT.as_secs_f64() || self.recorder.request_id() != 0) {
            transaction::begin();
            let progress = spi::text("SELECT mysql_cdc._progress($1)", &[Cell::text(&self.settings.name)]);
            pgrx::log!("mysql_cdc: {}", progress.unwrap_or_default());
        }
    }
}
