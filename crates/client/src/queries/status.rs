//! The server's clock and position, its replication, and the settings under which changes can go missing from its log.

use std::time::{Duration, SystemTime};

use model::error::Result;
use model::position::{CLOCK_TOLERANCE, Time};
use model::probe::Probe;

use super::connection::Record;
use super::errors;
use super::session::QuerySession;
use crate::server_info::BinlogStatus;

/// From this version on, MySQL's statements say `REPLICA` for `SLAVE`.
const REPLICA_WORD_SINCE: u32 = 80022;

/// This is what a server has applied as a replica.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replication {
    /// This text changes whenever the server applies a transaction.
    pub applied: String,
    pub is_running: bool,
}

/// This says which of a commit's writes are on disk by the time that the commit returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    Both,
    /// A crash may leave a transaction in the tables and not in the binlog, or the reverse.
    NotBoth,
}

/// The clock is read first, so whatever was committed by `time` lies before `position`.
pub fn probe(session: &mut QuerySession) -> Result<Probe> {
    let asked_at = own_time();
    let clock = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))";
    let answer = session.connection.record(&format!("SELECT {clock}, {}", session.info.identity_variable()))?;
    let server_time = Time(answer.text(0).parse().map_err(|_| errors::unexpected("UTC_TIMESTAMP()"))?);
    let lead = server_time.since(own_time());
    let is_ahead = lead > CLOCK_TOLERANCE;
    let status = BinlogStatus::require(&mut session.connection, &session.info)?;
    Ok(Probe {
        time: if is_ahead { asked_at } else { server_time },
        has_filter: status.has_filter(),
        position: status.end?,
        server: answer.text(1),
        clock_ahead: is_ahead.then_some(lead),
    })
}

fn own_time() -> Time {
    Time(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64)
}

/// Returns how long MySQL keeps a binlog file, or `None` if that is for ever.
pub fn retention(session: &mut QuerySession) -> Result<Option<Duration>> {
    let names = ["binlog_expire_logs_seconds", "expire_logs_days", "binlog_expire_logs_auto_purge", "basedir"];
    let [seconds, days, auto_purge, base_folder] = session.connection.show("GLOBAL VARIABLES", names)?;
    if base_folder.starts_with("/rdsdbbin") {
        let sql = "SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'";
        if let Some(setting) = session.connection.attempt(sql)?.unwrap_or_default().first() {
            // NULL there means that Amazon RDS purges as soon as it can.
            let hours = setting.number(0).unwrap_or(0);
            return Ok(Some(Duration::from_secs(hours.saturating_mul(3600))));
        }
    }
    if auto_purge == "OFF" {
        return Ok(None);
    }
    Ok(positive_duration(&seconds, 1.0).or(positive_duration(&days, 86_400.0)))
}

fn positive_duration(text: &str, seconds_per_unit: f64) -> Option<Duration> {
    let units: f64 = text.parse().ok()?;
    let duration = Duration::try_from_secs_f64(units * seconds_per_unit).ok()?;
    (!duration.is_zero()).then_some(duration)
}

/// A reader that takes another's id evicts it. MariaDB lists its replicas to administrators only, so the id is also
/// drawn from far above those that people choose.
pub fn free_server_id(session: &mut QuerySession) -> Result<u32> {
    let mut taken = replicas(session)?.unwrap_or_default();
    taken.push(session.connection.record("SELECT @@server_id")?);
    let mut id = fastrand::u32(1 << 30..1 << 31);
    while taken.iter().any(|replica| replica.number(0) == Some(id.into())) {
        id += 1;
    }
    Ok(id)
}

/// Lists the server's replicas, each with its id first. Returns `None` if the account may not see them.
pub fn replicas(session: &mut QuerySession) -> Result<Option<Vec<Record>>> {
    let sql = if session.info.is_mysql_since(REPLICA_WORD_SINCE) { "SHOW REPLICAS" } else { "SHOW SLAVE HOSTS" };
    session.connection.attempt(sql)
}

/// Returns the name of the setting that has a replica log what it applies, and whether it is on.
pub fn logs_replicated(session: &mut QuerySession) -> Result<(&'static str, bool)> {
    const OLD_NAME: &str = "log_slave_updates";
    const NEW_NAME: &str = "log_replica_updates";
    let [old, new] = session.connection.show("GLOBAL VARIABLES", [OLD_NAME, NEW_NAME])?;
    Ok(if new.is_empty() { (OLD_NAME, old == "ON") } else { (NEW_NAME, new == "ON") })
}

pub fn replication(session: &mut QuerySession, last: Option<&Replication>) -> Result<Replication> {
    if session.info.is_mariadb() { mariadb_replication(session, last) } else { mysql_replication(session) }
}

/// It is costly to ask MariaDB whether the replica runs, so that is taken from `last` while nothing moves.
fn mariadb_replication(session: &mut QuerySession, last: Option<&Replication>) -> Result<Replication> {
    let applied = session.connection.record("SELECT @@gtid_slave_pos")?.text(0);
    if last.is_some_and(|last| !last.is_running && last.applied == applied) {
        return Ok(Replication { applied, is_running: false });
    }
    // MariaDB's replica status would need a further grant.
    let [running] = session.connection.show("GLOBAL STATUS", ["Slaves_running"])?;
    Ok(Replication { applied, is_running: running.parse().is_ok_and(|running: u32| running > 0) })
}

fn mysql_replication(session: &mut QuerySession) -> Result<Replication> {
    let sql = if session.info.is_mysql_since(REPLICA_WORD_SINCE) { "SHOW REPLICA STATUS" } else { "SHOW SLAVE STATUS" };
    let mut replication = Replication::default();
    for channel in session.connection.attempt(sql)?.unwrap_or_default() {
        let field =
            |is_it: fn(&str) -> bool| channel.index_of(is_it).map(|index| channel.text(index)).unwrap_or_default();
        let file = field(|name| matches!(name, "Relay_Master_Log_File" | "Relay_Source_Log_File"));
        let offset = field(|name| name.starts_with("Exec_"));
        replication.applied += &format!("{file}:{offset} ");
        replication.is_running |= field(|name| name.ends_with("_SQL_Running")) == "Yes";
    }
    Ok(replication)
}

pub fn durability(session: &mut QuerySession) -> Result<Durability> {
    let settings = session.connection.show("GLOBAL VARIABLES", ["sync_binlog", "innodb_flush_log_at_trx_commit"])?;
    Ok(if settings == ["1", "1"] { Durability::Both } else { Durability::NotBoth })
}

pub fn system_keeps_utc(session: &mut QuerySession) -> Result<bool> {
    Ok(session.connection.record("SELECT @@system_time_zone")?.text(0) == "UTC")
}
