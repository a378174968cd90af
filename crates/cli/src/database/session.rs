//! One connection to Postgres. Rows come as JSON text, in which numbers keep all their digits.

use std::collections::HashMap;
use std::future::poll_fn;

use client::postgres::tls_connector;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::task::JoinHandle;
use tokio_postgres::error::Severity;
use tokio_postgres::{AsyncMessage, Client};

use super::address::PostgresAddress;
use super::parameters::{BoundQuery, QueryParameters};
use super::queries;
use crate::failure::{CommandError, Outcome};

/// Postgres looks this often whether its client is still there. So dropping a session cancels its query, as does the
/// end of the process.
const SESSION_SETTINGS: &str = "SET client_connection_check_interval = '250ms'; SET datestyle = ISO; SET jit = off";

/// The members of a JSON object, each as its exact text.
pub type JsonRow<'a> = HashMap<String, &'a RawValue>;

pub fn parse_row(json: &str) -> Outcome<JsonRow<'_>> {
    Ok(serde_json::from_str(json)?)
}

/// A column of a MySQL table.
#[derive(Clone, Deserialize, PartialEq)]
pub struct TableColumn {
    pub column_name: String,
    pub mysql_type: String,
}

pub struct PostgresSession {
    client: Client,
    connection: JoinHandle<()>,
}

impl Drop for PostgresSession {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

impl PostgresSession {
    pub async fn open(address: &PostgresAddress, warn: impl Fn(CommandError) + Send + 'static) -> Outcome<Self> {
        let tls = tls_connector(&address.tls_settings());
        let tls = tls.map_err(|error| CommandError::new(error.message).detail(error.detail).hint(error.hint))?;
        let connected = address.config()?.connect(tls).await;
        let (client, mut connection) = connected.map_err(|cause| {
            let cause = CommandError::from(cause).message;
            CommandError::new("cannot connect to Postgres").detail(cause).hint(&address.hint)
        })?;
        let connection = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                if let AsyncMessage::Notice(notice) = message
                    && notice.parsed_severity() == Some(Severity::Warning)
                {
                    warn((&notice).into());
                }
            }
        });
        let session = Self { client, connection };
        session.run(SESSION_SETTINGS).await?;
        if let Ok(zone) = std::env::var("PGTZ") {
            session.set_time_zone(&zone).await?;
        }
        Ok(session)
    }

    pub async fn set_time_zone(&self, zone: &str) -> Outcome {
        let parameters = QueryParameters::default().with("zone", zone);
        self.call("SELECT set_config('timezone', $zone, false)", &parameters).await
    }

    /// Fails unless the database has the extension, in this program's version.
    pub async fn require_extension(&self) -> Outcome {
        let own = env!("CARGO_PKG_VERSION");
        let query = "SELECT extversion FROM pg_extension WHERE extname = 'mysql_cdc'";
        match self.texts(query, &QueryParameters::default()).await?.try_next().await? {
            Some(version) if version == own => Ok(()),
            Some(version) => Err(CommandError::new(format!("the extension is version {version}, and mysql-cdc {own}"))
                .hint("Install the same version of both, and run ALTER EXTENSION mysql_cdc UPDATE.")),
            None => Err(CommandError::new("the database does not have the extension mysql_cdc")
                .hint("Name the database that has it, or add it and a source with mysql-cdc up.")),
        }
    }

    /// From here on the session only reads, and `latest` and `10 minutes ago` each stay one moment.
    pub async fn freeze(&self) -> Outcome {
        self.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await
    }

    pub async fn run(&self, statements: &str) -> Outcome {
        Ok(self.client.batch_execute(statements).await?)
    }

    /// Runs a query for its effect.
    pub async fn call(&self, query: &str, parameters: &QueryParameters) -> Outcome {
        self.fetch::<serde::de::IgnoredAny>(query, parameters).await.map(drop)
    }

    /// Streams the values of a query that has one column of text. NULLs are left out.
    pub async fn texts(
        &self,
        query: &str,
        parameters: &QueryParameters,
    ) -> Outcome<BoxStream<'static, Outcome<String>>> {
        let BoundQuery { sql, values } = parameters.bind(query);
        let rows = self.client.query_typed_raw(&sql, values).await?;
        Ok(rows.try_filter_map(async |row| row.try_get(0)).err_into().boxed())
    }

    /// Streams each row of a query as a JSON object.
    pub async fn rows(
        &self,
        query: &str,
        parameters: &QueryParameters,
    ) -> Outcome<BoxStream<'static, Outcome<String>>> {
        self.texts(&format!("SELECT row_to_json(answer)::text FROM ({query}) answer"), parameters).await
    }

    pub async fn fetch<T: DeserializeOwned>(&self, query: &str, parameters: &QueryParameters) -> Outcome<Vec<T>> {
        let rows: Vec<String> = self.rows(query, parameters).await?.try_collect().await?;
        rows.iter().map(|row| Ok(serde_json::from_str(row)?)).collect()
    }

    /// Returns the parameter `source`, or else the name of the first source.
    pub async fn source_name(&self, parameters: &QueryParameters) -> Outcome<String> {
        #[derive(Deserialize)]
        struct NamedSource {
            name: String,
        }
        let sources: Vec<NamedSource> = self.fetch(queries::SOURCES, parameters).await?;
        Ok(sources.into_iter().next().map(|source| source.name).unwrap_or_default())
    }

    pub async fn column_names(&self, query: &str) -> Outcome<Vec<String>> {
        let BoundQuery { sql, values } = QueryParameters::default().bind(query);
        let types: Vec<_> = values.into_iter().map(|(_, sql_type)| sql_type).collect();
        let statement = self.client.prepare_typed(&sql, &types).await?;
        Ok(statement.columns().iter().map(|column| column.name().to_owned()).collect())
    }

    /// Returns the columns of the parameter `table` at the moment `at`.
    pub async fn table_columns(&self, parameters: &QueryParameters) -> Outcome<Vec<TableColumn>> {
        self.fetch(queries::COLUMNS, parameters).await
    }

    /// Returns the seq of a moment in the parameter `source`, as text.
    pub async fn seq_of(&self, moment: &str, parameters: &QueryParameters) -> Outcome<String> {
        let query = "SELECT mysql_cdc.wait_for($at, $source, timeout => '5 s')::text";
        let seq = self.texts(query, &parameters.with("at", moment)).await?.try_next().await?;
        Ok(seq.unwrap_or_else(|| "0".to_owned()))
    }

    /// Returns a start for the feed that, unlike `latest` or `an hour ago`, does not move as time passes.
    pub async fn fixed_start(&self, since: &str, parameters: &QueryParameters) -> Outcome<String> {
        // The feed starts right at a seq, which `seq_of` would round to the end of its transaction.
        if since.trim().parse::<i64>().is_ok() {
            return Ok(since.to_owned());
        }
        // `seq_of` takes any moment before the history for its start. Only the feed refuses one that was pruned.
        let first_change = "SELECT seq FROM mysql_cdc.changes_since($since, source => $source) LIMIT 1";
        self.call(first_change, &parameters.with("since", since)).await?;
        self.seq_of(since, parameters).await
    }
}
