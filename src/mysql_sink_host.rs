//! What a sink into MySQL, which is in `connector::mysql_sink`, gets from Postgres.

use connector::mysql_sink::{BlockingWork, MySqlSinkHost};
use model::error::Result;

use crate::blocking::BlockingTask;
use crate::ffi::transaction;

/// The host calls `heartbeat` now and then while it waits for the target.
pub fn new(heartbeat: impl Fn() + 'static) -> Box<dyn MySqlSinkHost> {
    Box::new(PgMySqlSinkHost { task: BlockingTask::default(), heartbeat: Box::new(heartbeat) })
}

struct PgMySqlSinkHost {
    task: BlockingTask,
    heartbeat: Box<dyn Fn()>,
}

impl MySqlSinkHost for PgMySqlSinkHost {
    fn run_blocking(&self, work: BlockingWork) -> Result<()> {
        self.task.run(work, &self.heartbeat)
    }

    fn release_snapshot(&self) {
        transaction::refresh_snapshot();
    }
}
