//! Talking to a source's worker, and waiting for it.

use std::time::{Duration, Instant};

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::jsonb::write_json;

use crate::board::{self, Job, WorkerSlot};
use crate::ffi::call::{Reply, export};
use crate::ffi::datum::{Cell, now};
use crate::ffi::{process, spi};
use crate::read::moment::{FixedMoment, Found, poll_interval};
use crate::storage::meta::Source;
use crate::storage::sink::Sink;

export!(
    source_id(source),
    wake(source),
    workers(),
    is_preloaded(),
    sync(source, timeout),
    wait_for(at, source, sink, timeout)
);

const NOTICE_EVERY: Duration = Duration::from_secs(5);

fn source_id(source: Option<String>) -> Result<Reply> {
    Ok(Reply::Value(Cell::Int(Source::named(source.as_deref())?.id.0)))
}

fn wake(source: i32) -> Result<Reply> {
    board::request_at_commit(Job(source));
    Ok(Reply::VOID)
}

fn workers() -> Result<Reply> {
    let here = board::occupancy().into_iter().filter(|slot| slot.seat.database == process::database());
    Ok(Reply::rows(here.map(|slot| {
        let mut report = Vec::new();
        write_json(&serde_json::to_string(&slot.report).unwrap_or_default(), &mut report);
        let quiet_for = slot.heartbeat.map_or(0, |heartbeat| (now().0 - heartbeat.0) / 1_000_000);
        vec![
            Cell::Int(slot.seat.job.0),
            Cell::optional(slot.pid, Cell::Int),
            Cell::BigInt(quiet_for),
            Cell::bytes(report),
        ]
    })))
}

fn is_preloaded() -> Result<Reply> {
    Ok(Reply::Value(Cell::Bool(process::is_preloaded())))
}

fn sync(source: Option<String>, timeout: Option<Duration>) -> Result<Reply> {
    let (source, mut clock) = (Source::named(source.as_deref())?, Clock::new(timeout.unwrap_or(Duration::MAX)));
    let seq = catch_up(&source, &mut clock)?;
    for sink in Sink::all().iter().filter(|sink| sink.source == source.id) {
        let is_over = || Sink::named(&sink.name).and_then(|now| Ok(now.paused || !now.is_live() || !is_sound(&now)?));
        clock.await_request(
            WorkerSlot::here(sink.id),
            &format!("sink \"{}\"", sink.name),
            |_| is_over(),
            || sink_progress(sink),
        )?;
    }
    Ok(Reply::Value(Cell::BigInt(seq.0)))
}

/// Why no worker is going to serve a request.
fn obstacle(source: &Source) -> Option<Error> {
    let name = &source.name;
    let stopped = |state: &str, detail: &str, hint: &str| {
        Some(Error::new(ErrorCode::Refused, format!("source \"{name}\" {state}"), detail, hint))
    };
    match &source.failure {
        _ if process::is_standby() => {
            stopped("is not captured here", "This is a standby.", "Use mysql_cdc.wait_for().")
        }
        _ if board::is_changed_in_this_transaction(source.id) => stopped(
            "was added or changed in this same transaction",
            "Its worker cannot see that until it commits.",
            "COMMIT first.",
        ),
        Some(fault) => {
            let (message, hint) = (
                format!("source \"{name}\" has failed: {}", fault.message),
                format!("{} Then call mysql_cdc.resume().", fault.hint),
            );
            Some(Error { message, hint, ..fault.clone() })
        }
        None if source.paused || !source.id.is_live() => {
            stopped("is paused", "Nothing is captured meanwhile.", "Call mysql_cdc.resume().")
        }
        None if !crate::ffi::catalog::server_exists(name) => {
            stopped("has no server", "It was dropped.", "Create it again, and call mysql_cdc.start().")
        }
        None => None,
    }
}

fn progress(source: &Source) -> String {
    spi::text("SELECT mysql_cdc._progress($1)", &[Cell::text(&source.name)]).unwrap_or_default()
}

fn sink_progress(sink: &Sink) -> String {
    spi::text("SELECT mysql_cdc._sink_progress($1)", &[Cell::text(&sink.name)]).unwrap_or_default()
}

/// Whether the sink may still deliver. A failure is raised.
fn is_sound(sink: &Sink) -> Result<bool> {
    let name = &sink.name;
    if let Some(fault) = &sink.failure {
        let hint = format!("{} Then call mysql_cdc.resume_sink().", fault.hint);
        return Err(Error::new(
            ErrorCode::Refused,
            format!("sink \"{name}\" has failed: {}", fault.message),
            &fault.detail,
            hint,
        ));
    }
    if board::is_changed_in_this_transaction(sink.id) {
        let message = format!("sink \"{name}\" was added or changed in this same transaction");
        return Err(Error::new(
            ErrorCode::Refused,
            message,
            "Its worker cannot see that until it commits.",
            "COMMIT first.",
        ));
    }
    Ok(!sink.finished)
}

/// The time that a call has for waiting.
struct Clock {
    started: Instant,
    noticed: Instant,
    timeout: Duration,
}

impl Clock {
    fn new(timeout: Duration) -> Self {
        Self { started: Instant::now(), noticed: Instant::now(), timeout }
    }

    /// Sleeps a little, or gives up on `who`.
    fn tick(&mut self, who: &str, progress: impl Fn() -> String) -> Result<()> {
        if self.started.elapsed() >= self.timeout {
            let (detail, hint) = (progress(), "Give it a longer timeout, or see mysql_cdc.capture_health().");
            return Err(Error::new(ErrorCode::TimedOut, format!("{who} did not catch up in time"), detail, hint));
        }
        if self.noticed.elapsed() >= NOTICE_EVERY {
            pgrx::notice!("{}", progress());
            self.noticed = Instant::now();
        }
        process::sleep(poll_interval(self.started), None);
        Ok(())
    }

    /// Until a worker has served a new request. Whenever none is under way, `is_over` says, given whether one was
    /// made, if there is nothing to wait for.
    fn await_request(
        &mut self,
        seat: WorkerSlot,
        who: &str,
        is_over: impl Fn(bool) -> Result<bool>,
        progress: impl Fn() -> String,
    ) -> Result<()> {
        let mut request = None;
        loop {
            match (request, seat.served()) {
                (Some(request), Some(served)) if served >= request => return Ok(()),
                (Some(_), Some(_)) => {}
                (asked, _) if is_over(asked.is_some())? => return Ok(()),
                _ => request = seat.request(),
            }
            self.tick(who, &progress)?;
        }
    }
}

fn catch_up(source: &Source, clock: &mut Clock) -> Result<Seq> {
    let is_over = |asked: bool| {
        obstacle(&source.id.source()?).map_or(Ok(()), Err)?;
        Ok(asked && source.id.progress()?.finished)
    };
    clock.await_request(WorkerSlot::here(source.id), &format!("source \"{}\"", source.name), is_over, || {
        progress(source)
    })?;
    Ok(source.id.watermark()?.seq)
}

/// With no limit on the time.
pub(super) fn await_source(source: &Source) -> Result<Seq> {
    catch_up(source, &mut Clock::new(Duration::MAX))
}

fn wait_for(at: FixedMoment, source: Option<String>, sink: Option<String>, timeout: Option<Duration>) -> Result<Reply> {
    let (target, sink) = (at, sink.as_deref().map(Sink::named).transpose()?);
    let source = match &sink {
        Some(sink) if source.is_none() => sink.source.source()?,
        _ => Source::named(source.as_deref())?,
    };
    if let Some(sink) = sink.as_ref().filter(|sink| sink.source != source.id) {
        let message = format!("source \"{}\" has no sink \"{}\"", source.name, sink.name);
        return Err(Error::new(
            ErrorCode::NoObject,
            message,
            "That sink reads another source.",
            "Leave the source out.",
        ));
    }
    let mut clock = Clock::new(timeout.unwrap_or(Duration::MAX));
    let seq = match target.await_in(&source, clock.timeout)? {
        Found::At(seq) => seq,
        Found::BeforeStart => source.horizon,
        Found::NotReached => {
            return Err(Error {
                code: ErrorCode::TimedOut,
                hint: "Give it a longer timeout.".into(),
                ..target.not_reached(&source)?
            });
        }
    };
    while let Some(sink) = sink.as_ref().map(|sink| Sink::named(&sink.name)).transpose()? {
        if sink.seq >= Some(seq) && sink.is_whole {
            break;
        } else if !is_sound(&sink)? {
            let message = format!("sink \"{}\" will never reach {}", sink.name, target.text);
            return Err(Error::new(
                ErrorCode::Refused,
                message,
                "Its stop_at lies before that.",
                "Wait for an earlier moment.",
            ));
        }
        clock.tick(&format!("sink \"{}\"", sink.name), || sink_progress(&sink))?;
    }
    Ok(Reply::Value(Cell::BigInt(seq.0)))
}
