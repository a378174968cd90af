//! The sink's session on its target, set up for writing, with the tables in which sinks keep their state.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use client::Endpoint;
use client::queries::{Outcome, TargetSession};
use engine::render::{LAX_MODE, STRICT_MODE};
use model::error::{Error, ErrorCode};
use model::server::Server;
use model::value::text_literal;
use parking_lot::Mutex;

use crate::blocking::BlockingTask;
use crate::sink::Result;

/// For a statement that may work through a whole table. TCP keepalive notices a dead peer sooner.
const LONG: Duration = Duration::from_secs(7 * 86_400);

const STATE: [&str; 3] = [
    "CREATE DATABASE IF NOT EXISTS mysql_cdc",
    "CREATE TABLE IF NOT EXISTS mysql_cdc.sink (
         token VARBINARY(36) PRIMARY KEY, name VARBINARY(255) NOT NULL, seq BIGINT NOT NULL, position VARBINARY(600) NOT NULL
     ) ENGINE = InnoDB",
    "CREATE TABLE IF NOT EXISTS mysql_cdc.sink_table (
         token VARBINARY(36), table_id INT UNSIGNED, target VARBINARY(700) NOT NULL, source VARBINARY(255) NOT NULL,
         body LONGBLOB NOT NULL, PRIMARY KEY (token, table_id), KEY (target)
     ) ENGINE = InnoDB",
];

/// Not every server has these.
const WISHES: [&str; 3] = [
    "explicit_defaults_for_timestamp = ON",
    "range_optimizer_max_mem_size = 0",
    "sql_generate_invisible_primary_key = OFF",
];

pub struct Link {
    errand: BlockingTask,
    session: Arc<Mutex<TargetSession>>,
    pulse: Rc<dyn Fn()>,
    timeout: Duration,
    pub server: Server,
    pub identity: String,
    pub lower_case_names: bool,
    /// The longest statement that the server takes.
    pub max_bytes: usize,
}

impl Link {
    pub fn open(endpoint: &Endpoint, timeout_seconds: f64, pulse: Rc<dyn Fn()>) -> Result<Self> {
        let (errand, endpoint) = (BlockingTask::default(), endpoint.clone());
        let session = errand.run(move |cancel| TargetSession::open(&endpoint, cancel), &*pulse)?;
        let mut link = Self {
            server: session.server(),
            identity: session.identity().to_owned(),
            lower_case_names: session.lower_case_names(),
            session: Arc::new(Mutex::new(session)),
            timeout: Duration::from_secs_f64(timeout_seconds),
            max_bytes: 0,
            errand,
            pulse,
        };
        let wait = timeout_seconds.ceil().min(86_400.0);
        link.run(&format!(
            "SET sql_mode = {STRICT_MODE}, foreign_key_checks = 0, unique_checks = 1, sql_safe_updates = 0, \
             lock_wait_timeout = {wait}, innodb_lock_wait_timeout = {wait}, autocommit = 0"
        ))?;
        for wish in WISHES {
            link.run(&format!("SET {wish}")).map(drop).or_else(|error| error.mysql_code.map(drop).ok_or(error))?;
        }
        let present = "SELECT COUNT(*) FROM information_schema.tables \
                       WHERE table_schema = 'mysql_cdc' AND table_name IN ('sink', 'sink_table')";
        if link.value(present)? != "2" {
            STATE.iter().try_for_each(|sql| link.run(sql).map(drop))?;
        }
        link.max_bytes = link.value("SELECT @@max_allowed_packet")?.parse::<usize>().unwrap_or(1 << 20) - 64;
        Ok(link)
    }

    /// The sink's last session may live on in the target, with a transaction or DDL under way. It is ended first.
    pub fn take_lock(&mut self, token: &str) -> Result<()> {
        let name = text_literal(&format!("mysql_cdc {token}"));
        if let Ok(holder) = self.value(&format!("SELECT IS_USED_LOCK({name})"))?.parse::<u64>() {
            self.run(&format!("KILL {holder}")).map(drop).or_else(|error| error.mysql_code.map(drop).ok_or(error))?;
        }
        let busy = || {
            let detail = "Its statement is still running or being rolled back.";
            Error::new(ErrorCode::Unreachable, "an earlier session of the sink has not ended", detail, "Wait for it.")
        };
        let wait = self.timeout.as_secs_f64() / 2.0;
        (self.value(&format!("SELECT GET_LOCK({name}, {wait:.3})"))? == "1").then_some(()).ok_or_else(busy)
    }

    fn run_within(&mut self, sql: &str, patience: Duration) -> Result<Outcome> {
        let (session, sql) = (self.session.clone(), sql.to_owned());
        self.errand.run(move |_| session.lock().run(&sql, patience), &*self.pulse)
    }

    pub fn run(&mut self, sql: &str) -> Result<Outcome> {
        self.run_within(sql, self.timeout)
    }

    pub fn run_long(&mut self, sql: &str) -> Result<Outcome> {
        self.run_within(sql, LONG)
    }

    /// `lax` lifts strict mode for it.
    pub fn write(&mut self, sql: &str, lax: bool) -> Result<Outcome> {
        if !lax {
            return self.run(sql);
        }
        self.run(&format!("SET sql_mode = {LAX_MODE}"))?;
        let outcome = self.run(sql);
        let restored = self.run(&format!("SET sql_mode = {STRICT_MODE}"));
        outcome.and_then(|outcome| restored.map(|_| outcome))
    }

    /// Empty for NULL, or for no row.
    pub fn value(&mut self, sql: &str) -> Result<String> {
        Ok(self.run(sql)?.rows.into_iter().flatten().next().unwrap_or_default())
    }
}
