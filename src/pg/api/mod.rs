//! The functions that `sql/` declares. Each reads its arguments, and leaves the work to the modules below.

mod erasing;
mod files;
mod querying;
mod reading;
mod setup;
mod waiting;

use std::sync::mpsc::channel;
use std::time::Duration;

use super::fault::{Code, Result};
use super::ffi::call::{Call, required};
use super::ffi::process;
use super::read::moment::Target;
use super::store::meta::Source;
use crate::source::pipeline::contained;
use crate::source::{Cancel, SourceError};

fn source(call: &Call, index: usize) -> Result<Source> {
    Source::named(call.text(index).as_deref())
}

fn target(call: &Call, index: usize, name: &str) -> Result<Target> {
    Target::parse(&required(call.text(index), name)?)
}

/// Tells its thread to give up when it is dropped, however the statement ends.
struct Errand(Cancel);

impl Drop for Errand {
    fn drop(&mut self) {
        self.0.raise();
    }
}

fn spawn(work: impl FnOnce(&Cancel) + Send + 'static) -> Result<Errand> {
    let errand = Errand(Cancel::default());
    let cancel = errand.0.clone();
    let hint = "Raise the limit on processes for Postgres.";
    let spawned = process::without_signals(|| std::thread::Builder::new().spawn(move || work(&cancel)));
    spawned.map(|_| errand).map_err(|error| Code::TooLarge.fault("cannot start a thread", error.to_string(), hint))
}

/// Runs blocking work on a thread, so that the caller can still be cancelled.
fn aside<T: Send + 'static>(
    work: impl FnOnce(&Cancel) -> std::result::Result<T, SourceError> + Send + 'static,
) -> Result<T> {
    let (done, result) = channel();
    let _errand = spawn(move |cancel| _ = done.send(contained(|| work(cancel))))?;
    loop {
        if let Ok(result) = result.recv_timeout(Duration::from_millis(20)) {
            return Ok(result?);
        }
        process::check_interrupts();
    }
}
