//! The functions that `sql/` declares. Each reads its arguments, and leaves the work to the modules below.

mod erasing;
mod querying;
mod reading;
mod setup;
mod waiting;

use std::sync::mpsc::{TryRecvError, channel};
use std::time::Instant;

use super::fault::{Code, Result};
use super::ffi::call::{Call, required};
use super::ffi::process;
use super::read::moment::{Target, poll_interval};
use super::store::meta::Source;
use crate::source::pipeline::contained;
use crate::source::{Cancel, SourceError};

fn source(call: &Call, index: usize) -> Result<Source> {
    Source::named(call.text(index).as_deref())
}

fn target(call: &Call, index: usize, name: &str) -> Result<Target> {
    Target::parse(&required(call.text(index), name)?)
}

/// Runs blocking work on a thread, so that the caller can still be cancelled.
fn aside<T: Send + 'static>(
    work: impl FnOnce(&Cancel) -> std::result::Result<T, SourceError> + Send + 'static,
) -> Result<T> {
    struct CancelOnDrop(Cancel);
    impl Drop for CancelOnDrop {
        fn drop(&mut self) {
            self.0.raise();
        }
    }
    let ((done, result), guard, started) = (channel(), CancelOnDrop(Cancel::default()), Instant::now());
    let cancel = guard.0.clone();
    _ = process::without_signals(|| {
        std::thread::Builder::new().spawn(move || done.send(contained(|| work(&cancel))).is_ok())
    });
    loop {
        match result.try_recv() {
            Ok(result) => return Ok(result?),
            Err(TryRecvError::Empty) => process::sleep(poll_interval(started), None),
            Err(TryRecvError::Disconnected) => {
                return Err(Code::TooLarge.fault(
                    "cannot start a thread",
                    "The system refused.",
                    "Raise the limit on processes for Postgres.",
                ));
            }
        }
    }
}
