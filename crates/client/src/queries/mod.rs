//! Everything that is asked of MySQL in SQL: its settings, its catalogue, and the rows of a copy.

mod catalog;
mod chunk;
mod connection;
mod errors;
mod generated;
mod granted;
mod grants;
mod key;
mod preflight;
mod probe;
mod target;
mod tunnel;
mod whole;

use std::time::Duration;

pub use catalog::Discovered;
pub use chunk::{Barrier, ChunkCursor, ChunkEnd};
use connection::{Connection, Record};
use model::error::{Error, ErrorCode};
use model::jsonb::{Cells, TooLarge, Value};
use model::pattern::Filter;
use model::position::Position;
use model::schema::{Column, Definition, TableName, Type, quote};
use model::server::Server;
use model::value::{selection, write_selected};
pub use preflight::{PreflightCheck, preflight};
pub use probe::{Durability, Replication};
pub use target::{Outcome, TargetSession};

use super::{Cancel, Endpoint, denial};

type Result<T> = std::result::Result<T, Error>;

const LOCAL_TIME: &str = "SET time_zone = @@global.time_zone";

/// Takes each row of a copy. It may block for long.
type RowSink<'a> = &'a mut dyn FnMut(&Cells) -> std::result::Result<(), TooLarge>;

/// One session. After an error of any code but `Query` and `Setup`, make a new one.
pub struct Client {
    connection: Connection,
    endpoint: Endpoint,
    cancel: Cancel,
    server: Server,
    identity: String,
    lower_case_names: bool,
    /// The last barrier that was proved visible to a plain read.
    visible: Option<Position>,
    /// The last barrier that was looked at. It is not waited for again.
    awaited: Option<Position>,
    /// The last table without transactions whose writers were waited for, and the barrier for which that was done.
    writers_awaited: Option<(TableName, Position)>,
    /// Whether the session is in the server's own time zone, and not in UTC.
    in_local_time: bool,
}

/// What to copy.
#[derive(Clone, Debug)]
pub struct CopyPlan {
    pub name: TableName,
    pub definition: Definition,
    /// Indexes into `definition.columns`.
    pub columns: Vec<usize>,
}

impl Client {
    pub fn connect(endpoint: &Endpoint, cancel: &Cancel) -> Result<Self> {
        let mut connection = Connection::open(endpoint, cancel)?;
        let facts = connection.record("SELECT VERSION(), @@lower_case_table_names")?;
        let server = Server::parse(&facts.text(0)).ok_or_else(|| errors::unexpected("VERSION()"))?;
        connection.run(&session_settings(server))?;
        connection.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")?;
        let identity = connection.record(&format!("SELECT {}", identity_variable(server)))?.text(0);
        Ok(Self {
            connection,
            endpoint: endpoint.clone(),
            cancel: cancel.clone(),
            server,
            identity,
            lower_case_names: facts.number(1) != Some(0),
            visible: None,
            awaited: None,
            writers_awaited: None,
            in_local_time: false,
        })
    }

    pub fn server(&self) -> Server {
        self.server
    }

    pub fn lower_case_names(&self) -> bool {
        self.lower_case_names
    }

    /// A virtual column is logged as the writing session computed it. Most sessions keep the server's time zone, so a
    /// table on whose rows that may bear is copied in that zone.
    fn set_time_zone_for(&mut self, plan: &CopyPlan) -> Result<()> {
        let in_local_time = plan.definition.may_depend_on_time_zone();
        if in_local_time != self.in_local_time {
            self.connection.run(if in_local_time { LOCAL_TIME } else { "SET time_zone = '+00:00'" })?;
            self.in_local_time = in_local_time;
        }
        Ok(())
    }

    /// The end of the binlog. The last transactions before it may not be visible to a read yet.
    pub fn position(&mut self) -> Result<Position> {
        position_in(&self.log_status()?.ok_or_else(denial::no_binlog)?)
    }

    /// File, offset, `binlog_do_db` and `binlog_ignore_db`.
    fn log_status(&mut self) -> Result<Option<Record>> {
        let sql = if self.is_mysql_since(80200) { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
        Ok(self.connection.records(sql)?.pop())
    }

    /// How long MySQL keeps a binlog file. `None` is for ever.
    pub fn retention(&mut self) -> Result<Option<Duration>> {
        let names = ["binlog_expire_logs_seconds", "expire_logs_days", "binlog_expire_logs_auto_purge", "basedir"];
        let [seconds, days, purges, home] = self.connection.show("GLOBAL VARIABLES", names)?;
        let sql = "SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'";
        if home.starts_with("/rdsdbbin")
            && let Some(hours) = self.connection.attempt(sql)?.unwrap_or_default().first()
        {
            // NULL there means that Amazon RDS purges as soon as it can.
            return Ok(Some(Duration::from_secs(hours.number(0).unwrap_or(0).saturating_mul(3600))));
        }
        let span = |text: &str, unit: f64| {
            Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok().filter(|span| !span.is_zero())
        };
        Ok(span(&seconds, 1.0).or(span(&days, 86_400.0)).filter(|_| purges != "OFF"))
    }

    /// A reader that takes another's id evicts it. MariaDB lists its replicas to administrators only, so the id is
    /// also drawn from far above those that people choose.
    pub fn free_server_id(&mut self) -> Result<u32> {
        let mut taken = self.connection.attempt(self.show_replicas())?.unwrap_or_default();
        taken.push(self.connection.record("SELECT @@server_id")?);
        let mut id = fastrand::u32(1 << 30..1 << 31);
        while taken.iter().any(|replica| replica.number(0) == Some(id.into())) {
            id += 1;
        }
        Ok(id)
    }

    fn show_replicas(&self) -> &'static str {
        if self.is_mysql_since(80022) { "SHOW REPLICAS" } else { "SHOW SLAVE HOSTS" }
    }

    fn is_mysql_since(&self, version: u32) -> bool {
        !self.server.is_mariadb() && self.server.version >= version
    }

    /// The filter as this server compares names.
    fn adapt(&self, filter: &Filter) -> Filter {
        let mut filter = filter.clone();
        if self.lower_case_names {
            filter.fold_case();
        }
        filter
    }

    /// Another session on the same server, which an address behind a balancer does not promise.
    fn twin(&self) -> Result<Self> {
        let twin = Self::connect(&self.endpoint, &self.cancel)?;
        if twin.identity != self.identity {
            let detail = format!("One connection reached server {}, the next {}.", self.identity, twin.identity);
            let hint = "Point the source at one server, not at a load balancer.";
            return Err(Error::new(ErrorCode::Unreachable, "another MySQL server answered", detail, hint));
        }
        Ok(twin)
    }

    /// Reads rows for as long as `each` returns true, and says whether that was to the end. A result can only be left
    /// unread by hanging up, which also ends the session's transaction and locks.
    fn scan(&mut self, sql: &str, patience: Duration, each: &mut dyn FnMut(Record) -> Result<bool>) -> Result<bool> {
        let mut failure = None;
        let mut go_on = |record| each(record).map_err(|error| failure = Some(error)).unwrap_or(false);
        let finished = self.connection.stream(sql, patience, &mut go_on)?;
        if !finished {
            self.connection = self.twin()?.connection;
            if self.in_local_time {
                self.connection.run(LOCAL_TIME)?;
            }
        }
        failure.map_or(Ok(finished), Err)
    }
}

fn position_in(status: &Record) -> Result<Position> {
    Ok(Position::new(&status.text(0), status.number(1).ok_or_else(|| errors::unexpected("the binlog's status"))?))
}

fn identity_variable(server: Server) -> &'static str {
    if server.is_mariadb() { "@@server_id" } else { "@@server_uuid" }
}

/// Overrides every server default that could change, cut short or cache a result.
fn session_settings(server: Server) -> String {
    let mut settings = vec![
        "NAMES utf8mb4",
        "character_set_results = binary",
        "time_zone = '+00:00'",
        // A key such as 2026-02-31 must be usable in a comparison.
        "sql_mode = 'ALLOW_INVALID_DATES'",
        "autocommit = 1",
        "completion_type = 'NO_CHAIN'",
        "sql_select_limit = 18446744073709551615",
        "sql_big_selects = 1",
        "sql_quote_show_create = 1",
        // A sort must look at the whole of the longest key.
        "max_sort_length = 65536",
        "sort_buffer_size = 8388608",
        "lock_wait_timeout = 5",
        "innodb_lock_wait_timeout = 1",
        "net_write_timeout = 86400",
        "wait_timeout = 86400",
    ];
    let (mariadb, since) = (server.is_mariadb(), |version| !server.is_mariadb() && server.version >= version);
    let optional = [
        (mariadb, "max_statement_time = 0"),
        (since(50708), "max_execution_time = 0"),
        (!since(80000), "query_cache_type = OFF"),
        (since(80003), "information_schema_stats_expiry = 0"),
        (since(80030), "show_gipk_in_create_table_and_information_schema = ON"),
    ];
    settings.extend(optional.into_iter().filter_map(|(applies, setting)| applies.then_some(setting)));
    format!("SET {}", settings.join(", "))
}

/// A string literal for this session, whose `sql_mode` has backslash escapes.
fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

impl CopyPlan {
    fn selected(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter_map(|index| self.definition.columns.get(*index))
    }

    fn selections(&self) -> Vec<String> {
        let in_local_time = self.definition.may_depend_on_time_zone();
        let select = |column: &Column| match column.kind {
            Type::Timestamp { digits } if in_local_time => {
                let name = quote(&column.name);
                let utc = format!("TIMESTAMP'1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP({name}) SECOND");
                // NULL and the zero value read alike in every zone.
                format!(
                    "IF(UNIX_TIMESTAMP({name}) > 0, CAST(CAST({utc} AS DATETIME({digits})) AS BINARY), CAST({name} AS BINARY))"
                )
            }
            _ => selection(column),
        };
        self.selected().map(select).collect()
    }

    /// Appends the values of a record that starts with [`Self::selections`].
    fn decode(&self, record: &Record, cells: &mut Cells) -> Result<()> {
        for (index, column) in self.selected().enumerate() {
            match record.bytes(index) {
                None => cells.push(Value::NULL),
                Some(bytes) => cells.push_with(|out| write_selected(&column.kind, bytes, out)).map_err(|_| {
                    self.error(format!("A value of column {} cannot be read as {}.", column.name, column.declared))
                })?,
            }
        }
        Ok(())
    }

    fn error(&self, detail: impl ToString) -> Error {
        let hint = "Unless the table was being altered, leave it or the column out with exclude or exclude_columns.";
        Error::new(ErrorCode::Query, format!("cannot copy {}", self.name), detail.to_string(), hint)
    }

    /// Names the table in an error that is about it alone.
    fn blame(&self, error: Error) -> Error {
        match error.code {
            ErrorCode::Query => Error { message: format!("cannot copy {}", self.name), ..error },
            _ => error,
        }
    }
}
