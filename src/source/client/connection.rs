//! A blocking connection. Every wait has a limit and answers [`Cancel`].

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, OptsBuilder, Row, SslOpts, Value};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::{Result, errors, literal};
use crate::source::denial;
use crate::source::{Cancel, Endpoint, ErrorClass, SourceError, SslMode};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const QUERY_PATIENCE: Duration = Duration::from_secs(15);
/// For a query that may work through a whole table before it sends a row. TCP keepalive notices a dead peer sooner.
pub const SCAN_PATIENCE: Duration = Duration::from_secs(3600);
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
            .pass(Some(&endpoint.password))
            .tcp_keepalive(Some(Duration::from_secs(15)))
            .max_allowed_packet(Some(1 << 30))
            .wait_timeout(Some(86_400))
            .connect_attribute("program_name", "mysql_cdc");
        let tls = tls_options(endpoint)?;
        let may_fall_back = tls.is_some() && endpoint.ssl_mode == SslMode::Preferred;
        let connect = async {
            match Conn::new(options.clone().ssl_opts(tls)).await {
                Err(error) if may_fall_back && errors::is_about_tls(&error) => Conn::new(options).await,
                outcome => outcome,
            }
        };
        let outcome = waiter.wait(CONNECT_PATIENCE, &Cell::new(0), connect).map_err(|error| match error.class {
            ErrorClass::Unreachable => errors::unreachable(endpoint, error.detail),
            _ => error,
        })?;
        Ok(Self { conn: Some(outcome.map_err(|error| errors::at_login(&error, endpoint))?), waiter })
    }

    /// Hands over rows as they come, also those that come before an error. If `each` returns false, so does this, and
    /// the connection is closed. The time that `each` takes does not count against `patience`.
    pub fn stream(&mut self, sql: &str, patience: Duration, each: &mut dyn FnMut(Record) -> bool) -> Result<bool> {
        self.waiter.cancel.check()?;
        let mut conn = self.conn.take().ok_or_else(errors::closed)?;
        let (progress, cancel) = (Cell::new(0), &self.waiter.cancel);
        let outcome = self.waiter.wait(patience, &progress, async {
            let mut result = conn.query_iter(sql).await?;
            while let Some(row) = result.next().await? {
                if cancel.check().is_err() || !each(Record(row)) {
                    return Ok(false);
                }
                progress.set(progress.get() + 1);
            }
            Ok(true)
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
            let _ = runtime.block_on(async { timeout(CANCEL_CHECK, conn.disconnect()).await });
        }
    }
}

/// `None` for no TLS, which a Unix socket never needs.
fn tls_options(endpoint: &Endpoint) -> Result<Option<SslOpts>> {
    if endpoint.socket.is_some() {
        return Ok(None);
    }
    let mut tls = match endpoint.ssl_mode {
        SslMode::Disabled => return Ok(None),
        SslMode::Preferred | SslMode::Required => SslOpts::default().with_danger_accept_invalid_certs(true),
        // mysql_async knows a mismatched name, which rustls checks after the chain, by this word in the error's text.
        // Current rustls words it otherwise, but quotes the name that was expected.
        SslMode::VerifyCa => SslOpts::default()
            .with_danger_skip_domain_validation(true)
            .with_danger_tls_hostname_override(Some("NotValidForName.invalid")),
        SslMode::VerifyIdentity => SslOpts::default(),
    };
    if let Some(path) = &endpoint.ssl_root_cert {
        tls = tls.with_root_certs(vec![read_file("sslrootcert", path)?.into()]).with_disable_built_in_roots(true);
    }
    if let (Some(cert), Some(key)) = (&endpoint.ssl_cert, &endpoint.ssl_key) {
        let identity = ClientIdentity::new(read_file("sslcert", cert)?.into(), read_file("sslkey", key)?.into());
        tls = tls.with_client_identity(Some(identity));
    }
    Ok(Some(tls))
}

fn read_file(option: &str, path: &Path) -> Result<Vec<u8>> {
    let read = || match std::fs::metadata(path)? {
        file if file.is_file() && file.len() <= 16 << 20 => std::fs::read(path),
        _ => Err(std::io::Error::other("not a regular file of at most 16 MiB")),
    };
    read().map_err(|error| {
        let hint = "Name a PEM file on the Postgres machine that the user who runs Postgres can read.";
        SourceError::new(
            ErrorClass::Setup,
            format!("cannot read {option}"),
            format!("{}: {error}", path.display()),
            hint,
        )
    })
}
