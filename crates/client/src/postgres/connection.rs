//! One blocking connection. It leaves no prepared statement behind a transaction, so it works through pgbouncer.

use std::pin::pin;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use futures_util::{SinkExt, TryStreamExt};
use model::error::{Error, ErrorCode, Result};
use tokio::runtime::Runtime;
use tokio::time::timeout;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::arguments::{SqlArgument, SqlOutcome};
use super::refusal::PostgresRefusal;
use crate::cancel::Cancel;
use crate::endpoint::{Endpoint, SslMode};
use crate::options::PostgresEndpoint;
use crate::protocol::CANCEL_CHECK_INTERVAL;
use crate::tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The request to cancel an abandoned statement may take so long.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);
/// A peer that has vanished is noticed after about three times this.
const KEEPALIVE: Duration = Duration::from_secs(10);

type DriverResult<T> = std::result::Result<T, tokio_postgres::Error>;

/// Returns TLS settings that check as much of the server's certificate as the endpoint asks.
pub fn tls_connector(endpoint: &Endpoint) -> Result<MakeRustlsConnect> {
    let (config, _) = tls::settings(endpoint)?;
    Ok(MakeRustlsConnect::new((*config).clone()))
}

/// Hanging up rolls back what is not committed. After an error with the code `Unreachable`, it must be dropped.
pub struct PostgresConnection {
    client: Client,
    runtime: Runtime,
    tls: MakeRustlsConnect,
    cancel: Cancel,
    address: String,
}

impl PostgresConnection {
    pub fn open(target: &PostgresEndpoint, cancel: &Cancel) -> Result<Self> {
        let address = target.endpoint.address();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| unreachable(&address, cause.to_string()))?;
        let tls = tls_connector(&target.endpoint)?;
        let config = driver_config(target)?;
        let connecting = config.connect(tls.clone());
        let connected = runtime.block_on(within(connecting, Some(CONNECT_TIMEOUT), cancel, &address))?;
        let (client, connection) = connected.map_err(|cause| Error {
            message: format!("cannot connect to Postgres at {address}"),
            ..from_driver(&cause, &address)
        })?;
        runtime.spawn(connection);
        Ok(Self { client, runtime, tls, cancel: cancel.clone(), address })
    }

    /// Runs one statement. Each column of its result must be `text`.
    pub fn query(&self, sql: &str, arguments: &[SqlArgument], limit: Duration) -> Result<SqlOutcome> {
        let typed = arguments.iter().map(|argument| match argument {
            SqlArgument::Text(_) => (argument, Type::TEXT),
            SqlArgument::Texts(_) => (argument, Type::TEXT_ARRAY),
        });
        self.finish(Some(limit), async {
            let mut stream = pin!(self.client.query_typed_raw(sql, typed).await?);
            let mut rows = Vec::new();
            while let Some(row) = stream.try_next().await? {
                rows.push((0..row.len()).map(|column| row.try_get(column)).collect::<DriverResult<_>>()?);
            }
            Ok(SqlOutcome { rows, affected: stream.rows_affected().unwrap_or_default() })
        })
    }

    /// Runs any number of statements.
    pub fn script(&self, sql: &str, limit: Option<Duration>) -> Result<()> {
        self.finish(limit, self.client.batch_execute(sql))
    }

    /// Runs a `COPY … FROM STDIN`.
    pub fn copy(&self, sql: &str, data: Vec<u8>, limit: Duration) -> Result<()> {
        self.finish(Some(limit), async {
            let mut sink = pin!(self.client.copy_in(sql).await?);
            sink.send(Bytes::from(data)).await?;
            sink.finish().await.map(drop)
        })
    }

    fn finish<T>(&self, limit: Option<Duration>, work: impl Future<Output = DriverResult<T>>) -> Result<T> {
        self.runtime.block_on(async {
            let finished = within(work, limit, &self.cancel, &self.address).await;
            if finished.is_err() {
                // Otherwise the statement would run on, and hold its locks against the next connection.
                _ = timeout(CANCEL_TIMEOUT, self.client.cancel_token().cancel_query(self.tls.clone())).await;
            }
            finished?.map_err(|cause| from_driver(&cause, &self.address))
        })
    }
}

fn driver_config(target: &PostgresEndpoint) -> Result<Config> {
    let endpoint = &target.endpoint;
    let mut config = Config::new();
    match &endpoint.socket {
        Some(folder) => config.host_path(folder),
        None => config.host(&endpoint.host),
    };
    config.port(endpoint.port).user(&endpoint.user).dbname(&target.dbname).application_name("mysql_cdc");
    config.keepalives_idle(KEEPALIVE).keepalives_interval(KEEPALIVE).keepalives_retries(2);
    config.ssl_mode(match endpoint.ssl_mode {
        SslMode::Disabled => config::SslMode::Disable,
        SslMode::Preferred => config::SslMode::Prefer,
        SslMode::Required | SslMode::VerifyCa | SslMode::VerifyIdentity => config::SslMode::Require,
    });
    config.password(endpoint.current_password()?);
    Ok(config)
}

/// Waits for the work, unless the time is up first or the call is cancelled.
async fn within<T>(
    work: impl Future<Output = T>,
    limit: Option<Duration>,
    cancel: &Cancel,
    address: &str,
) -> Result<T> {
    let started = Instant::now();
    let mut work = pin!(work);
    loop {
        if let Ok(outcome) = timeout(CANCEL_CHECK_INTERVAL, &mut work).await {
            return Ok(outcome);
        }
        cancel.check()?;
        if let Some(limit) = limit.filter(|&limit| started.elapsed() > limit) {
            return Err(unreachable(address, format!("It gave no answer within {} seconds.", limit.as_secs_f64())));
        }
    }
}

fn unreachable(address: &str, detail: String) -> Error {
    let hint = "Check that it is running, and check the options host, port, sslmode and timeout.";
    Error::new(ErrorCode::Unreachable, format!("cannot reach Postgres at {address}"), detail, hint)
}

fn from_driver(error: &tokio_postgres::Error, address: &str) -> Error {
    let Some(raised) = error.as_db_error() else {
        let cause = std::error::Error::source(error).map(|cause| format!(": {cause}")).unwrap_or_default();
        return unreachable(address, format!("The driver reports: {error}{cause}."));
    };
    let (sqlstate, message) = (raised.code().code().to_owned(), raised.message().to_owned());
    PostgresRefusal { sqlstate, message, detail: raised.detail().unwrap_or_default().to_owned() }.into()
}

impl ToSql for SqlArgument {
    fn to_sql(
        &self,
        _kind: &Type,
        out: &mut BytesMut,
    ) -> std::result::Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        out.extend_from_slice(match self {
            Self::Text(text) => text.as_bytes(),
            Self::Texts(array) => array,
        });
        Ok(IsNull::No)
    }

    fn accepts(kind: &Type) -> bool {
        [Type::TEXT, Type::TEXT_ARRAY].contains(kind)
    }

    to_sql_checked!();
}
