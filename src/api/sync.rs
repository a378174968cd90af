//! `sync` and `wait_for`, which wait for workers to catch up.

use std::time::{Duration, Instant};

use connector::postgres_sink::MARK_AS_WAITING;
use engine::query::{FixedMoment, Located, Source};
use model::change::Seq;
use model::error::{Error, ErrorCode, Result};

use crate::fault::notify;
use crate::ffi::call::{Reply, export};
use crate::ffi::datum::Cell;
use crate::ffi::{catalog, process, spi};
use crate::registry::{self, WorkerSlot};
use crate::storage::sink::Sink;
use crate::storage::sources;

export!(sync(source, timeout), wait_for(at, source, sink, timeout));

/// A caller that waits is told of the progress this often.
const NOTICE_EVERY: Duration = Duration::from_secs(5);

/// Waits until the history has all that MySQL has committed, and the source's sinks have delivered it.
fn sync(source: Option<String>, timeout: Option<Duration>) -> Result<Reply> {
    let source = sources::named(source.as_deref())?;
    let mut timer = WaitTimer::new(timeout);
    let seq = catch_up_source(&source, &mut timer)?;
    for sink in Sink::all() {
        if sink.source == source.id {
            catch_up_sink(&sink, &mut timer)?;
        }
    }
    Ok(Reply::Value(Cell::BigInt(seq.0)))
}

/// Waits until the history has reached a moment, and the sink too if one is named.
fn wait_for(at: FixedMoment, source: Option<String>, sink: Option<String>, timeout: Option<Duration>) -> Result<Reply> {
    let sink = sink.as_deref().map(Sink::named).transpose()?;
    let source = match &sink {
        Some(sink) if source.is_none() => sources::open(sink.source)?,
        _ => sources::named(source.as_deref())?,
    };
    if let Some(sink) = &sink
        && sink.source != source.id
    {
        return Err(Error::new(
            ErrorCode::NoObject,
            format!("source \"{}\" has no sink \"{}\"", source.name(), sink.name),
            "That sink reads another source.",
            "Leave out the argument source.",
        ));
    }
    let mut timer = WaitTimer::new(timeout);
    let seq = match at.await_in(&source, timer.timeout)? {
        Located::At(seq) => seq,
        Located::BeforeStart => source.horizon(),
        Located::NotReached => {
            let hint = "Pass a longer timeout.".into();
            return Err(Error { code: ErrorCode::TimedOut, hint, ..at.not_reached(&source)? });
        }
    };
    if let Some(sink) = &sink {
        await_delivery(&sink.name, seq, &at, &mut timer)?;
    }
    Ok(Reply::Value(Cell::BigInt(seq.0)))
}

/// Waits, with no limit on the time, until the history has all that MySQL has committed. Returns the last `seq`.
pub(super) fn await_source(source: &Source) -> Result<Seq> {
    catch_up_source(source, &mut WaitTimer::new(None))
}

fn catch_up_source(source: &Source, timer: &mut WaitTimer) -> Result<Seq> {
    let is_over = |has_asked: bool| {
        require_capturing(&source.reopen()?)?;
        Ok(has_asked && source.history.progress()?.finished)
    };
    let who = format!("source \"{}\"", source.name());
    timer.await_request(WorkerSlot::here(source.id), &who, is_over, || source_progress(source))?;
    Ok(source.history.watermark()?.seq)
}

/// A table that is busy is waited for, and any other that the sink has had to stop is an error.
fn catch_up_sink(sink: &Sink, timer: &mut WaitTimer) -> Result<()> {
    spi::query(MARK_AS_WAITING, &[]);
    let slot = WorkerSlot::here(sink.id);
    let is_over = |_has_asked: bool| {
        let current = Sink::named(&sink.name)?;
        if current.paused || !current.is_live() {
            return Ok(true);
        }
        require_delivering(&current)?;
        Ok(current.finished && slot.served().is_none())
    };
    let who = format!("sink \"{}\"", sink.name);
    loop {
        timer.await_request(slot, &who, is_over, || sink_progress(sink))?;
        let current = Sink::named(&sink.name)?;
        if current.stopped.is_empty() || current.paused || !current.is_live() {
            return Ok(());
        }
        require_no_table_stopped(&current)?;
        timer.sleep(&who, || sink_progress(sink))?;
    }
}

/// Waits until the sink has delivered all up to `seq`, which is where the moment `at` lies.
fn await_delivery(sink_name: &str, seq: Seq, at: &FixedMoment, timer: &mut WaitTimer) -> Result<()> {
    spi::query(MARK_AS_WAITING, &[]);
    loop {
        let sink = Sink::named(sink_name)?;
        if sink.seq >= Some(seq) && sink.is_whole {
            return Ok(());
        }
        require_delivering(&sink)?;
        if !sink.stopped.is_empty() {
            // The table may have been mended since it was last tried.
            catch_up_sink(&sink, timer)?;
        }
        if sink.finished {
            return Err(Error::new(
                ErrorCode::Refused,
                format!("sink \"{}\" will never reach {}", sink.name, at.text),
                "The sink's stop_at is earlier than that moment.",
                "Wait for an earlier moment.",
            ));
        }
        timer.sleep(&format!("sink \"{}\"", sink.name), || sink_progress(&sink))?;
    }
}

/// Fails with the reason, if no worker is going to serve a request to the source.
fn require_capturing(source: &Source) -> Result<()> {
    let name = source.name();
    let refuse = |state: &str, detail: &str, hint: &str| {
        Err(Error::new(ErrorCode::Refused, format!("source \"{name}\" {state}"), detail, hint))
    };
    if process::is_standby() {
        return refuse(
            "is not captured here",
            "This Postgres server is a standby, where no worker runs.",
            "Call this function on the primary. To wait for a moment on the standby, use mysql_cdc.wait_for().",
        );
    }
    if registry::is_changed_in_this_transaction(source.id) {
        return Err(uncommitted("source", name));
    }
    if let Some(failure) = &source.state.failure {
        return Err(Error {
            message: format!("source \"{name}\" has failed: {}", failure.message),
            hint: format!("{} Then call mysql_cdc.resume().", failure.hint),
            ..failure.clone()
        });
    }
    if source.state.paused || !sources::is_live(source.id.0) {
        return refuse("is paused", "A paused source captures nothing.", "Call mysql_cdc.resume().");
    }
    if !catalog::server_exists(name) {
        return refuse(
            "has no server",
            "The source's foreign server was dropped.",
            "Create the foreign server and its user mapping again, and call mysql_cdc.start().",
        );
    }
    Ok(())
}

/// Fails if the sink has failed, or if its worker cannot see it as the caller does.
fn require_delivering(sink: &Sink) -> Result<()> {
    if let Some(failure) = &sink.failure {
        return Err(Error::new(
            ErrorCode::Refused,
            format!("sink \"{}\" has failed: {}", sink.name, failure.message),
            &failure.detail,
            format!("{} Then call mysql_cdc.resume_sink().", failure.hint),
        ));
    }
    if registry::is_changed_in_this_transaction(sink.id) {
        return Err(uncommitted("sink", &sink.name));
    }
    Ok(())
}

fn require_no_table_stopped(sink: &Sink) -> Result<()> {
    let Some(stopped) = sink.stopped.iter().find(|stopped| !stopped.is_busy()) else { return Ok(()) };
    Err(Error::new(
        ErrorCode::Refused,
        format!("sink \"{}\" cannot deliver {}: {}", sink.name, stopped.name, stopped.error.message),
        &stopped.error.detail,
        format!("{} The table then catches up by itself.", stopped.error.hint),
    ))
}

fn uncommitted(kind: &str, name: &str) -> Error {
    Error::new(
        ErrorCode::Refused,
        format!("{kind} \"{name}\" was added or changed in this same transaction"),
        "The background worker cannot see the change until the transaction commits.",
        "COMMIT first.",
    )
}

fn source_progress(source: &Source) -> String {
    spi::text("SELECT mysql_cdc._progress($1)", &[Cell::text(source.name())]).unwrap_or_default()
}

fn sink_progress(sink: &Sink) -> String {
    spi::text("SELECT mysql_cdc._sink_progress($1)", &[Cell::text(&sink.name)]).unwrap_or_default()
}

/// Keeps the time that one call has for all its waiting.
struct WaitTimer {
    started: Instant,
    last_notice: Instant,
    timeout: Duration,
}

impl WaitTimer {
    /// A `timeout` of `None` sets no limit.
    fn new(timeout: Option<Duration>) -> Self {
        let now = Instant::now();
        Self { started: now, last_notice: now, timeout: timeout.unwrap_or(Duration::MAX) }
    }

    /// Sleeps a little, or gives up on `who` if the time is up. `progress` describes how far `who` has come.
    fn sleep(&mut self, who: &str, progress: impl Fn() -> String) -> Result<()> {
        if self.started.elapsed() >= self.timeout {
            return Err(Error::new(
                ErrorCode::TimedOut,
                format!("{who} did not catch up in time"),
                progress(),
                "Pass a longer timeout, or look for the cause in mysql_cdc.capture_health().",
            ));
        }
        if self.last_notice.elapsed() >= NOTICE_EVERY {
            // The progress may quote an error with the values of a row, and only a detail is kept from the log.
            notify(format!("waiting for {who}"), progress());
            self.last_notice = Instant::now();
        }
        process::sleep_between_polls(self.started);
        Ok(())
    }

    /// Makes a request, and waits until the worker has served it. If the worker leaves its slot first, the request is
    /// lost and is made again.
    ///
    /// Before each request, `is_over` says whether there is nothing to wait for. It is told whether one was made before.
    fn await_request(
        &mut self,
        slot: WorkerSlot,
        who: &str,
        is_over: impl Fn(bool) -> Result<bool>,
        progress: impl Fn() -> String,
    ) -> Result<()> {
        let mut request = None;
        loop {
            if let (Some(request), Some(served)) = (request, slot.served()) {
                if served >= request {
                    return Ok(());
                }
            } else if is_over(request.is_some())? {
                return Ok(());
            } else {
                request = slot.request();
            }
            self.sleep(who, &progress)?;
        }
    }
}
