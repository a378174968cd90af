//! Blocking work on a thread, so that the process still answers a cancel or a shutdown.

use std::time::Duration;

use client::Cancel;
use connector::pipeline::contained;
use model::error::{Error, ErrorCode};

use super::ffi::process;

/// Tells its threads to give up when it is dropped, however the statement ends.
#[derive(Default)]
pub struct BlockingTask(Cancel);

impl Drop for BlockingTask {
    fn drop(&mut self) {
        self.0.raise();
    }
}

impl BlockingTask {
    pub fn spawn(&self, work: impl FnOnce(&Cancel) + Send + 'static) -> Result<(), Error> {
        let cancel = self.0.clone();
        let spawned = process::without_signals(|| std::thread::Builder::new().spawn(move || work(&cancel)));
        spawned.map(drop).map_err(|error| {
            let hint = "Raise the limit on processes for Postgres.";
            Error::new(ErrorCode::Unreachable, "cannot start a thread", error.to_string(), hint)
        })
    }

    /// Calls `pulse` now and then while it waits for the result.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Cancel) -> Result<T, Error> + Send + 'static,
        pulse: impl Fn(),
    ) -> Result<T, Error> {
        let (done, result) = crossbeam_channel::bounded(1);
        self.spawn(move |cancel| _ = done.send(contained(|| work(cancel))))?;
        loop {
            if let Ok(result) = result.recv_timeout(Duration::from_millis(20)) {
                return result;
            }
            process::check_interrupts();
            pulse();
        }
    }
}

/// Runs `work` on a thread of its own, and waits for its result.
pub fn run<T: Send + 'static>(work: impl FnOnce(&Cancel) -> Result<T, Error> + Send + 'static) -> Result<T, Error> {
    BlockingTask::default().run(work, || ())
}
