//! The modules below `pg`, against real MySQL and MariaDB servers. `make test` starts those, and names them in
//! `MYSQL_CDC_SERVERS` as `flavor=port,…`. Each listens on 127.0.0.1 and lets `root` in with no password.

mod files;
mod log;
mod queries;
mod render;
mod schemas;
mod values;

use client::Endpoint;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, Row, Value};
use tokio::runtime::Runtime;

/// A session as `root` in an empty database of its own. Other tests write to the same binlog meanwhile.
pub struct Session {
    pub flavor: String,
    pub database: String,
    pub endpoint: Endpoint,
    runtime: Runtime,
    connection: Conn,
}

/// One session on each server.
pub fn sessions(database: &str) -> Vec<Session> {
    let servers = std::env::var("MYSQL_CDC_SERVERS").expect("MYSQL_CDC_SERVERS is set by `make test`");
    let open = |server: &str| {
        let (flavor, port) = server.split_once('=').unwrap();
        let endpoint = Endpoint {
            host: "127.0.0.1".into(),
            port: port.parse().unwrap(),
            user: "root".into(),
            ..Endpoint::default()
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let options = OptsBuilder::default()
            .ip_or_hostname("127.0.0.1")
            .tcp_port(endpoint.port)
            .user(Some("root"))
            .prefer_socket(false);
        let connection = runtime.block_on(Conn::new(options)).unwrap();
        let mut session = Session { flavor: flavor.into(), database: database.into(), endpoint, runtime, connection };
        session.run(&format!("DROP DATABASE IF EXISTS {database}; CREATE DATABASE {database}; USE {database}"));
        session
    };
    servers.split(',').map(open).collect()
}

impl Session {
    /// Each value as the bytes that the server sent.
    pub fn try_rows(&mut self, sql: impl AsRef<[u8]>) -> mysql_async::Result<Vec<Vec<Option<Vec<u8>>>>> {
        let rows: Vec<Row> = self.runtime.block_on(self.connection.query(sql.as_ref()))?;
        let bytes = |value| if let Value::Bytes(bytes) = value { Some(bytes) } else { None };
        Ok(rows.into_iter().map(|row| row.unwrap().into_iter().map(bytes).collect()).collect())
    }

    pub fn rows(&mut self, sql: &str) -> Vec<Vec<Option<Vec<u8>>>> {
        self.try_rows(sql).unwrap_or_else(|error| panic!("{}: {sql:.300}: {error}", self.flavor))
    }

    pub fn run(&mut self, sql: &str) {
        self.rows(sql);
    }
}
