//! Talking to a source's worker, and waiting for it.

use std::time::{Duration, Instant};

use super::{source, target};
use crate::model::change::Seq;
use crate::model::jsonb::write_json;
use crate::pg::fault::{Code, Fault, Result};
use crate::pg::ffi::call::{Call, Reply, export, required};
use crate::pg::ffi::datum::{Cell, now};
use crate::pg::ffi::{process, spi};
use crate::pg::read::moment::{Found, poll_interval};
use crate::pg::read::names::Selection;
use crate::pg::store::SourceId;
use crate::pg::store::meta::Source;
use crate::pg::worker::board::{self, Seat};
use crate::pg::worker::mailbox::{Mailbox, Question};

export!(source_id, wake, workers, is_preloaded, sync, wait_for, verify);

const NOTICE_EVERY: Duration = Duration::from_secs(5);

fn source_id(call: &Call) -> Result<Reply> {
    Ok(Reply::Value(Cell::Int(source(call, 0)?.id.0)))
}

fn wake(call: &Call) -> Result<Reply> {
    board::request_at_commit(SourceId(required(call.int(0), "source")?));
    Ok(Reply::VOID)
}

fn workers(_: &Call) -> Result<Reply> {
    let here = board::occupancy().into_iter().filter(|slot| slot.seat.database == process::database());
    Ok(Reply::rows(here.map(|slot| {
        let mut report = Vec::new();
        write_json(&serde_json::to_string(&slot.report).unwrap_or_default(), &mut report);
        let quiet_for = slot.heartbeat.map_or(0, |heartbeat| (now().0 - heartbeat.0) / 1_000_000);
        vec![
            Cell::Int(slot.seat.source.0),
            Cell::optional(slot.pid, Cell::Int),
            Cell::BigInt(quiet_for),
            Cell::bytes(report),
        ]
    })))
}

fn is_preloaded(_: &Call) -> Result<Reply> {
    Ok(Reply::Value(Cell::Bool(process::is_preloaded())))
}

fn sync(call: &Call) -> Result<Reply> {
    let seq = catch_up(&source(call, 0)?, call.duration(1).unwrap_or(Duration::MAX))?;
    Ok(Reply::Value(Cell::BigInt(seq.0)))
}

/// Why no worker is going to serve a request.
fn obstacle(source: &Source) -> Option<Fault> {
    let name = &source.name;
    let stopped = |state: &str, detail: &str, hint: &str| {
        Some(Code::Refused.fault(format!("source \"{name}\" {state}"), detail, hint))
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
            Some(Fault { message, hint, ..fault.clone() })
        }
        None if source.paused || !source.id.is_live() => {
            stopped("is paused", "Nothing is captured meanwhile.", "Call mysql_cdc.resume().")
        }
        None if !crate::pg::ffi::catalog::server_exists(name) => {
            stopped("has no server", "It was dropped.", "Create it again, and call mysql_cdc.start().")
        }
        None => None,
    }
}

fn progress(source: &Source) -> String {
    spi::text("SELECT mysql_cdc._progress($1)", &[Cell::text(&source.name)]).unwrap_or_default()
}

fn catch_up(source: &Source, timeout: Duration) -> Result<Seq> {
    let (seat, started) = (Seat::here(source.id), Instant::now());
    let (mut request, mut noticed) = (None, started);
    loop {
        match (request, seat.served()) {
            (Some(request), Some(served)) if served >= request => break,
            (Some(_), Some(_)) => {}
            (asked, _) => {
                obstacle(&source.id.source()?).map_or(Ok(()), Err)?;
                if asked.is_some() && source.id.progress()?.finished {
                    break;
                }
                request = seat.request();
            }
        }
        if started.elapsed() >= timeout {
            let hint = "Give it a longer timeout, or see mysql_cdc.capture_health().";
            return Err(Code::TimedOut.fault(
                format!("source \"{}\" did not catch up in time", source.name),
                progress(source),
                hint,
            ));
        }
        if noticed.elapsed() >= NOTICE_EVERY {
            pgrx::notice!("{}", progress(source));
            noticed = Instant::now();
        }
        process::sleep(poll_interval(started), None);
    }
    Ok(source.id.watermark()?.seq)
}

fn wait_for(call: &Call) -> Result<Reply> {
    let (target, source) = (target(call, 0, "at")?, source(call, 1)?);
    if let Some(sink) = call.text(2) {
        return Err(Code::NoObject.fault(
            format!("sink \"{sink}\" does not exist"),
            "The source has no sinks.",
            "Leave the argument out.",
        ));
    }
    let seq = match target.await_in(&source, call.duration(3).unwrap_or(Duration::MAX))? {
        Found::At(seq) => seq,
        Found::BeforeStart => source.horizon,
        Found::NotReached => {
            return Err(Fault {
                code: Code::TimedOut,
                hint: "Give it a longer timeout.".into(),
                ..target.not_reached(&source)?
            });
        }
    };
    Ok(Reply::Value(Cell::BigInt(seq.0)))
}

fn verify(call: &Call) -> Result<Reply> {
    struct Asking(Mailbox);
    impl Drop for Asking {
        fn drop(&mut self) {
            self.0.clear();
        }
    }
    let source = source(call, 0)?;
    // One at a time for each source. The worker's own lock has the positive number.
    spi::query("SELECT mysql_cdc._lock(-$1)", &[Cell::Int(source.id.0)]);
    catch_up(&source, Duration::MAX)?;
    let tables = call.texts(1);
    let selection = Selection::new(std::slice::from_ref(&source), tables.as_deref())?;
    let chosen = source
        .id
        .all_versions()
        .filter(|held| held.until == Seq::MAX && selection.has(&source.id.layout(held.id).version.name));
    let question = Question {
        id: fastrand::u64(..),
        tables: tables.map(|_| chosen.map(|held| held.name).collect()),
        repair: call.bool(2) == Some(true),
    };
    let asking = Asking(Mailbox(Seat::here(source.id)));
    asking
        .0
        .ask(&question)
        .map_err(|error| Code::TooLarge.fault("cannot write a temporary file", error.to_string(), "Check the disk."))?;
    let findings = loop {
        catch_up(&source, Duration::MAX)?;
        if let Some(findings) = asking.0.answer(question.id) {
            break findings;
        }
        if source.id.progress()?.finished {
            return Err(Code::Refused.fault(
                format!("source \"{}\" has finished", source.name),
                "Its history ends before MySQL's present.",
                "Remove its stop_at.",
            ));
        }
    };
    for (table, error) in findings.iter().filter_map(|found| Some((&found.table_name, found.error.as_ref()?))) {
        Code::Refused
            .fault(format!("{table} was not compared"), format!("The trouble is that {error}."), "Its counts are NULL.")
            .warn();
    }
    Ok(Reply::rows(findings.into_iter().map(|found| {
        let counts = [found.checked, found.missing, found.extra, found.different]
            .map(|count| Cell::optional(found.error.is_none().then_some(count), Cell::BigInt));
        [Cell::text(found.table_name)].into_iter().chain(counts).collect()
    })))
}
