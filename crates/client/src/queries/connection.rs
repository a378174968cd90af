//! A blocking connection. Every wait has a limit and answers [`Cancel`].

use std::cell::Cell;
use std::time::{Duration, Instant};

use model::error::ErrorCode;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, Row, Value};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::tunnel::Tunnel;
use super::{Result, errors, literal};
use crate::{Cancel, Endpoint, SslMode, denial, tls};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const QUERY_PATIENCE: Duration = Duration::from_secs(15);
/// For a query that may work through a whole table before it sends a row. TCP keepalive notices a dead peer sooner.
pub const SCAN_PATIENCE: Duration = Duration::from_secs(3600);
const KEEPALIVE: Duration = Duration::from_secs(15);
const CANCEL_CHECK: Duration = Duration::from_millis(50);

/// A row of a text-protocol result.
pub struct Record(Row);

impl Record {
    /// `None` for NULL.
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

    pub fn number(&self, index: usize) -> Option<u64> {
        self.text(index).parse().ok()
    }

    pub fn index_of(&self, is_column: impl Fn(&str) -> bool) -> Option<usize> {
        self.0.columns_ref().iter().position(|column| is_column(&column.name_str()))
    }
}

/// Waits for futures on the calling thread.
struct Waiter {
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
    cancel: Cancel,
}

impl Waiter {
    /// Gives up once `progress` has stood still for as long as `patience`.
    fn wait<T>(&self, patience: Duration, progress: &Cell<u64>, work: impl Future<Output = T>) -> Result<T> {
        self.cancel.check()?;
        self.runtime.as_ref().ok_or_else(errors::closed)?.block_on(async {
            let mut work = std::pin::pin!(work);
            let (mut seen, mut since) = (progress.get(), Instant::now());
            loop {
                if let Ok(outcome) = timeout(CANCEL_CHECK, &mut work).await {
                    return Ok(outcome);
                }
                self.cancel.check()?;
                if progress.get() != seen {
                    (seen, since) = (progress.get(), Instant::now());
                } else if since.elapsed() >= patience {
                    return Err(errors::silent(patience));
                }
            }
        })
    }
}

impl Drop for Waiter {
    /// A plain drop would wait for a name lookup that hangs.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

pub struct Connection {
    /// `None` once it is in a state that is not known.
    conn: Option<Conn>,
    waiter: Waiter,
}

impl Connection {
    pub fn open(endpoint: &Endpoint, cancel: &Cancel) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| errors::at_login(&error.into(), endpoint))?;
        let waiter = Waiter { runtime: Some(runtime), cancel: cancel.clone() };
        let options = OptsBuilder::default()
            .ip_or_hostname(&endpoint.host)
            .tcp_port(endpoint.port)
            .socket(endpoint.socket.as_ref().map(|path| path.to_string_lossy()))
            .prefer_socket(false)
            .user(Some(&endpoint.user))
            .pass(Some(endpoint.current_password()?))
            .enable_cleartext_plugin(endpoint.socket.is_some())
            .tcp_keepalive(Some(KEEPALIVE))
            .max_allowed_packet(Some(1 << 30))
            .wait_timeout(Some(86_400))
            .connect_attribute("program_name", "mysql_cdc");
        let connect = connect(endpoint, options);
        let outcome = waiter.wait(CONNECT_PATIENCE, &Cell::new(0), connect).map_err(|error| match error.code {
            ErrorCode::Unreachable => errors::unreachable(endpoint, error.detail),
            _ => error,
        })?;
        Ok(Self { conn: Some(outcome?), waiter })
    }

    /// Hands over the rows of all results as they come, also those that come before an error. If `each` returns false, so does this, and
    /// the connection is closed. The time that `each` takes does not count against `patience`.
    pub fn stream(&mut self, sql: &str, patience: Duration, each: &mut dyn FnMut(Record) -> bool) -> Result<bool> {
        self.waiter.cancel.check()?;
        let mut conn = self.conn.take().ok_or_else(errors::closed)?;
        let (progress, cancel) = (Cell::new(0), &self.waiter.cancel);
        let outcome = self.waiter.wait(patience, &progress, async {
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
        if outcome.as_ref().map_or_else(denial::is_refusal, |finished| *finished) {
            self.conn = Some(conn);
        }
        cancel.check().and(outcome)
    }

    pub fn records_within(&mut self, sql: &str, patience: Duration) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        self.stream(sql, patience, &mut |record| {
            records.push(record);
            true
        })?;
        Ok(records)
    }

    /// Of the last statement.
    pub fn affected_rows(&self) -> u64 {
        self.conn.as_ref().map_or(0, Conn::affected_rows)
    }

    pub fn records(&mut self, sql: &str) -> Result<Vec<Record>> {
        self.records_within(sql, QUERY_PATIENCE)
    }

    pub fn record(&mut self, sql: &str) -> Result<Record> {
        self.records(sql)?.pop().ok_or_else(|| errors::unexpected(sql))
    }

    pub fn run(&mut self, sql: &str) -> Result<()> {
        self.records(sql).map(drop)
    }

    /// `None` if MySQL refuses the query.
    pub fn attempt(&mut self, sql: &str) -> Result<Option<Vec<Record>>> {
        match self.records(sql) {
            Err(error) if denial::is_refusal(&error) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// The values of some variables or counters. One that this server lacks is empty.
    pub fn show<const N: usize>(&mut self, what: &str, names: [&str; N]) -> Result<[String; N]> {
        let found = self.records(&format!("SHOW {what} WHERE Variable_name IN ({})", names.map(literal).join(", ")))?;
        let find = |name| found.iter().find(|record| record.text(0).eq_ignore_ascii_case(name));
        Ok(names.map(|name| find(name).map(|record| record.text(1)).unwrap_or_default()))
    }
}

impl Drop for Connection {
    /// Says goodbye, so that MySQL logs no aborted connection.
    fn drop(&mut self) {
        if let (Some(conn), Some(runtime)) = (self.conn.take(), &self.waiter.runtime) {
            runtime.block_on(async {
                _ = timeout(CANCEL_CHECK, conn.disconnect()).await;
                // A tunnel has yet to pass the word on.
                tokio::time::sleep(Duration::from_millis(1)).await;
            });
        }
    }
}

/// With TLS as `sslmode` says, which a Unix socket never needs.
async fn connect(endpoint: &Endpoint, options: OptsBuilder) -> Result<Conn> {
    let log_in = async |options| Conn::new(options).await.map_err(|error| errors::at_login(&error, endpoint));
    if endpoint.socket.is_some() || endpoint.ssl_mode == SslMode::Disabled {
        return log_in(options).await;
    }
    let may_be_plain = endpoint.ssl_mode == SslMode::Preferred;
    let Some(tunnel) = Tunnel::open(endpoint, KEEPALIVE).await? else {
        return if may_be_plain { log_in(options).await } else { Err(tls::not_offered()) };
    };
    let private = options.clone().socket(Some(tunnel.socket().to_string_lossy())).enable_cleartext_plugin(true);
    // The tunnel is polled first, since its error is the cause of the driver's.
    match futures_util::future::try_join(tunnel.run(), log_in(private)).await {
        Ok(((), conn)) => Ok(conn),
        // An old server offers only versions and ciphers that rustls has dropped.
        Err(error) if may_be_plain && tls::is_failure(&error) => log_in(options).await,
        Err(error) => Err(error),
    }
}
