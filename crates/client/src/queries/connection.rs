//! A blocking connection through mysql_async. Every wait has a limit and answers [`Cancel`].

use std::cell::Cell;
use std::time::{Duration, Instant};

use model::error::{Error, ErrorCode, Result};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, Row, Value};
use tokio::runtime::Runtime;

use super::errors;
use super::sql::literal;
use super::tunnel::Tunnel;
use crate::cancel::Cancel;
use crate::endpoint::{Endpoint, SslMode};
use crate::login::may_send_cleartext;
use crate::protocol::{CANCEL_CHECK_INTERVAL, CONNECT_TIMEOUT, KEEPALIVE, MAX_PACKET_LENGTH};
use crate::server_info::TextQueries;
use crate::{mysql_errors, tls};

const QUERY_TIMEOUT: Duration = Duration::from_secs(15);
/// This is for a query that may work through a whole table before it sends a row. TCP keepalive notices a dead peer
/// sooner.
pub const SCAN_TIMEOUT: Duration = Duration::from_secs(3600);

/// A record is a row of a result in the text protocol.
pub struct Record(Row);

impl Record {
    /// Returns `None` for NULL.
    pub fn bytes(&self, index: usize) -> Option<&[u8]> {
        match self.0.as_ref(index) {
            Some(Value::Bytes(bytes)) => Some(bytes),
            _ => None,
        }
    }

    pub fn values(&self) -> impl Iterator<Item = Option<&[u8]>> {
        (0..self.0.len()).map(|index| self.bytes(index))
    }

    pub fn text(&self, index: usize) -> String {
        String::from_utf8_lossy(self.bytes(index).unwrap_or_default()).into_owned()
    }

    /// Returns the first values as text, where NULL is empty.
    pub fn texts<const N: usize>(&self) -> [String; N] {
        std::array::from_fn(|index| self.text(index))
    }

    pub fn all_texts(&self) -> Vec<String> {
        (0..self.0.len()).map(|index| self.text(index)).collect()
    }

    pub fn number(&self, index: usize) -> Option<u64> {
        self.text(index).parse().ok()
    }

    pub fn index_of(&self, is_column: impl Fn(&str) -> bool) -> Option<usize> {
        self.0.columns_ref().iter().position(|column| is_column(&column.name_str()))
    }
}

/// This runtime waits for futures on the calling thread.
struct BlockingRuntime {
    /// This is `None` only while it is dropped.
    runtime: Option<Runtime>,
    cancel: Cancel,
}

impl BlockingRuntime {
    /// Gives up once `progress` has stood still for as long as `timeout`.
    fn wait<T>(&self, timeout: Duration, progress: &Cell<u64>, work: impl Future<Output = T>) -> Result<T> {
        self.cancel.check()?;
        self.runtime.as_ref().ok_or_else(errors::closed)?.block_on(async {
            let mut work = std::pin::pin!(work);
            let mut last_progress = progress.get();
            let mut still_since = Instant::now();
            loop {
                if let Ok(outcome) = tokio::time::timeout(CANCEL_CHECK_INTERVAL, &mut work).await {
                    return Ok(outcome);
                }
                self.cancel.check()?;
                if progress.get() != last_progress {
                    last_progress = progress.get();
                    still_since = Instant::now();
                } else if still_since.elapsed() >= timeout {
                    return Err(errors::silent(timeout));
                }
            }
        })
    }
}

impl Drop for BlockingRuntime {
    /// A plain drop would wait for a name lookup that hangs.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

pub struct QueryConnection {
    /// This is `None` once the connection is in a state that is not known.
    conn: Option<Conn>,
    blocking: BlockingRuntime,
}

impl QueryConnection {
    pub fn open(endpoint: &Endpoint, cancel: &Cancel) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| errors::at_login(&error.into(), endpoint))?;
        let blocking = BlockingRuntime { runtime: Some(runtime), cancel: cancel.clone() };
        let options = OptsBuilder::default()
            .ip_or_hostname(&endpoint.host)
            .tcp_port(endpoint.port)
            .socket(endpoint.socket.as_ref().map(|path| path.to_string_lossy()))
            .prefer_socket(false)
            .user(Some(&endpoint.user))
            .pass(Some(endpoint.current_password()?))
            .tcp_keepalive(Some(KEEPALIVE))
            .max_allowed_packet(Some(MAX_PACKET_LENGTH as usize))
            .wait_timeout(Some(86_400))
            .connect_attribute("program_name", "mysql_cdc");
        let connect = connect(endpoint, options);
        let outcome = blocking.wait(CONNECT_TIMEOUT, &Cell::new(0), connect).map_err(|error| match error.code {
            ErrorCode::Unreachable => errors::unreachable(endpoint, error.detail),
            _ => error,
        })?;
        Ok(Self { conn: Some(outcome?), blocking })
    }

    /// Hands over the rows of all results as they come, also those that come before an error. If `each` returns
    /// false, so does this, and the connection is closed. The time that `each` takes does not count against `timeout`.
    pub fn stream(&mut self, sql: &str, timeout: Duration, each: &mut dyn FnMut(Record) -> bool) -> Result<bool> {
        self.blocking.cancel.check()?;
        let mut conn = self.conn.take().ok_or_else(errors::closed)?;
        let progress = Cell::new(0);
        let cancel = &self.blocking.cancel;
        let outcome = self.blocking.wait(timeout, &progress, async {
            let mut result = conn.query_iter(sql).await?;
            loop {
                while let Some(row) = result.next().await? {
                    if cancel.check().is_err() || !each(Record(row)) {
                        return Ok(false);
                    }
                    progress.set(progress.get() + 1);
                }
                if result.is_empty() {
                    return Ok(true);
                }
            }
        })?;
        let outcome = outcome.map_err(|error| errors::in_query(&error));
        let is_reusable = match &outcome {
            Ok(finished) => *finished,
            Err(error) => mysql_errors::is_refusal(error),
        };
        if is_reusable {
            self.conn = Some(conn);
        }
        cancel.check().and(outcome)
    }

    pub fn records_within(&mut self, sql: &str, timeout: Duration) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        self.stream(sql, timeout, &mut |record| {
            records.push(record);
            true
        })?;
        Ok(records)
    }

    /// Returns how many rows the last statement affected.
    pub fn affected_rows(&self) -> u64 {
        self.conn.as_ref().map_or(0, Conn::affected_rows)
    }

    pub fn records(&mut self, sql: &str) -> Result<Vec<Record>> {
        self.records_within(sql, QUERY_TIMEOUT)
    }

    pub fn record(&mut self, sql: &str) -> Result<Record> {
        self.records(sql)?.pop().ok_or_else(|| errors::unexpected(sql))
    }

    pub fn run(&mut self, sql: &str) -> Result<()> {
        self.records(sql).map(drop)
    }

    /// Returns `None` if MySQL refuses the query.
    pub fn attempt(&mut self, sql: &str) -> Result<Option<Vec<Record>>> {
        match self.records(sql) {
            Err(error) if mysql_errors::is_refusal(&error) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Returns the values of some variables or counters. One that this server lacks is empty.
    pub fn show<const N: usize>(&mut self, what: &str, names: [&str; N]) -> Result<[String; N]> {
        let found = self.records(&format!("SHOW {what} WHERE Variable_name IN ({})", names.map(literal).join(", ")))?;
        let find = |name| found.iter().find(|record| record.text(0).eq_ignore_ascii_case(name));
        Ok(names.map(|name| find(name).map(|record| record.text(1)).unwrap_or_default()))
    }
}

impl TextQueries for QueryConnection {
    fn text_rows(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        Ok(self.records(sql)?.iter().map(Record::all_texts).collect())
    }

    fn unexpected(question: &str) -> Error {
        errors::unexpected(question)
    }
}

impl Drop for QueryConnection {
    /// Says goodbye, so that MySQL logs no aborted connection.
    fn drop(&mut self) {
        if let (Some(conn), Some(runtime)) = (self.conn.take(), &self.blocking.runtime) {
            runtime.block_on(async {
                _ = tokio::time::timeout(CANCEL_CHECK_INTERVAL, conn.disconnect()).await;
                // A tunnel has yet to pass the word on.
                tokio::time::sleep(Duration::from_millis(1)).await;
            });
        }
    }
}

/// Logs in with TLS as `sslmode` says. A Unix socket never needs it.
async fn connect(endpoint: &Endpoint, options: OptsBuilder) -> Result<Conn> {
    let log_in = async |options: OptsBuilder, uses_tls| {
        let options = options.enable_cleartext_plugin(may_send_cleartext(endpoint, uses_tls));
        Conn::new(options).await.map_err(|error| errors::at_login(&error, endpoint))
    };
    if endpoint.socket.is_some() || endpoint.ssl_mode == SslMode::Disabled {
        return log_in(options, false).await;
    }
    let Some(tunnel) = Tunnel::open(endpoint).await? else {
        return log_in(options, false).await;
    };
    let through_tunnel = options.clone().socket(Some(tunnel.socket().to_string_lossy()));
    // The tunnel is polled first, since its error is the cause of the driver's.
    match futures_util::future::try_join(tunnel.run(), log_in(through_tunnel, true)).await {
        Ok(((), conn)) => Ok(conn),
        Err(error) if tls::may_retry_without(endpoint, &error) => log_in(options, false).await,
        Err(error) => Err(error),
    }
}
