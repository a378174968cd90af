//! Runs blocking work on a thread, so that the process still answers a cancel or a shutdown.
//!
//! The work must not call Postgres, which only the main thread may do.

use std::time::Duration;

use client::Cancel;
use connector::pipeline::contained;
use model::error::{Error, ErrorCode, Result};

use crate::ffi::process;

/// The main thread looks for interrupts this often while it waits for another thread.
pub const INTERRUPT_CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// Runs `work` on a thread of its own, and waits for its result.
pub fn run<T: Send + 'static>(work: impl FnOnce(&Cancel) -> Result<T> + Send + 'static) -> Result<T> {
    BlockingTask::default().run(work, || ())
}

/// Starts threads, and tells them to give up when it is dropped, however the statement ends.
#[derive(Default)]
pub struct BlockingTask {
    cancel: Cancel,
}

impl Drop for BlockingTask {
    fn drop(&mut self) {
        self.cancel.raise();
    }
}

impl BlockingTask {
    /// Starts `work` on a new thread, and does not wait for it.
    pub fn spawn(&self, work: impl FnOnce(&Cancel) + Send + 'static) -> Result<()> {
        let cancel = self.cancel.clone();
        let spawned = process::without_signals(|| std::thread::Builder::new().spawn(move || work(&cancel)));
        if let Err(error) = spawned {
            let hint = "Raise the limit on processes for Postgres.";
            return Err(Error::new(ErrorCode::Unreachable, "cannot start a thread", error.to_string(), hint));
        }
        Ok(())
    }

    /// Runs `work` on a new thread, and calls `heartbeat` now and then while it waits for the result.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Cancel) -> Result<T> + Send + 'static,
        heartbeat: impl Fn(),
    ) -> Result<T> {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        self.spawn(move |cancel| {
            // Sending fails only if the caller has given up.
            _ = sender.send(contained(|| work(cancel)));
        })?;
        loop {
            if let Ok(result) = receiver.recv_timeout(INTERRUPT_CHECK_INTERVAL) {
                return result;
            }
            process::check_interrupts();
            heartbeat();
        }
    }
}
