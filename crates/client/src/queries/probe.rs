//! The server's clock and position, and the settings under which it changes tables without logging it.

use std::time::SystemTime;

use model::position::{CLOCK_TOLERANCE, Time};
use model::probe::Probe;

use super::{Client, Result, errors, identity_variable};
use crate::denial;

/// What a server has applied as a replica.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replication {
    /// Changes whenever it applies a transaction.
    pub applied: String,
    pub is_running: bool,
}

/// Which of a commit's writes are on disk by the time that it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    Both,
    /// A crash may leave a transaction in the tables and not in the binlog, or the reverse.
    NotBoth,
}

impl Client {
    /// The clock is read first, so whatever was committed by `time` lies before `position`.
    pub fn probe(&mut self) -> Result<Probe> {
        let own_time = || Time(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64);
        let asked = own_time();
        let clock = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))";
        let now = self.connection.record(&format!("SELECT {clock}, {}", identity_variable(self.server)))?;
        let time = Time(now.text(0).parse().map_err(|_| errors::unexpected("UTC_TIMESTAMP()"))?);
        let clock_ahead = Some(time.since(own_time())).filter(|ahead| *ahead > CLOCK_TOLERANCE);
        let status = self.log_status()?.ok_or_else(denial::no_binlog)?;
        Ok(Probe {
            time: if clock_ahead.is_some() { asked } else { time },
            position: super::position_in(&status)?,
            server: now.text(1),
            clock_ahead,
            has_filter: !(status.text(2).is_empty() && status.text(3).is_empty()),
        })
    }

    /// The name of the setting that has a replica log what it applies, and whether it is on.
    pub fn logs_replicated(&mut self) -> Result<(&'static str, bool)> {
        let names = ["log_slave_updates", "log_replica_updates"];
        let [old, new] = self.connection.show("GLOBAL VARIABLES", names)?;
        Ok(if new.is_empty() { (names[0], old == "ON") } else { (names[1], new == "ON") })
    }

    /// On MariaDB it is costly to ask whether the replica runs, so that is taken from `last` while nothing moves.
    pub fn replication(&mut self, last: Option<&Replication>) -> Result<Replication> {
        if self.server.is_mariadb() {
            let applied = self.connection.record("SELECT @@gtid_slave_pos")?.text(0);
            if last.is_some_and(|last| !last.is_running && last.applied == applied) {
                return Ok(Replication { applied, is_running: false });
            }
            // Its replica status needs a further grant.
            let [running] = self.connection.show("GLOBAL STATUS", ["Slaves_running"])?;
            return Ok(Replication { applied, is_running: running.parse().is_ok_and(|running: u32| running > 0) });
        }
        let sql = if self.is_mysql_since(80022) { "SHOW REPLICA STATUS" } else { "SHOW SLAVE STATUS" };
        let mut replication = Replication::default();
        for channel in self.connection.attempt(sql)?.unwrap_or_default() {
            let field =
                |is_it: fn(&str) -> bool| channel.index_of(is_it).map(|index| channel.text(index)).unwrap_or_default();
            replication.is_running |= field(|name| name.ends_with("_SQL_Running")) == "Yes";
            let file = field(|name| matches!(name, "Relay_Master_Log_File" | "Relay_Source_Log_File"));
            replication.applied += &format!("{file}:{} ", field(|name| name.starts_with("Exec_")));
        }
        Ok(replication)
    }

    pub fn durability(&mut self) -> Result<Durability> {
        let settings = self.connection.show("GLOBAL VARIABLES", ["sync_binlog", "innodb_flush_log_at_trx_commit"])?;
        Ok(if settings == ["1", "1"] { Durability::Both } else { Durability::NotBoth })
    }

    pub fn system_keeps_utc(&mut self) -> Result<bool> {
        Ok(self.connection.record("SELECT @@system_time_zone")?.text(0) == "UTC")
    }
}
