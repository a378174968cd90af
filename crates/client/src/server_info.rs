//! Reads which server answers and where its binlog ends, on either kind of connection.

use model::error::{Error, Result};
use model::position::Position;
use model::server::Server;

use crate::mysql_errors::no_binlog;

/// `SHOW MASTER STATUS` has another name from this version of MySQL on.
const BINARY_LOG_STATUS_SINCE: u32 = 80_200;

/// A connection that answers small queries as text.
pub trait TextQueries {
    /// Runs a statement and returns its rows. NULL reads as the empty text.
    fn text_rows(&mut self, sql: &str) -> Result<Vec<Vec<String>>>;

    /// Makes the error for an answer to `question` that no MySQL would give.
    fn unexpected(question: &str) -> Error;

    /// Returns the first values of the first row.
    fn text_values<const N: usize>(&mut self, sql: &str) -> Result<[String; N]> {
        let rows = self.text_rows(sql)?;
        let values = rows.first().and_then(|row| row.first_chunk());
        values.cloned().ok_or_else(|| Self::unexpected(sql))
    }
}

/// What a server says about itself when a connection is opened.
pub struct ServerInfo {
    pub server: Server,
    /// This is MySQL's `server_uuid`, or MariaDB's `server_id`.
    pub identity: String,
    /// `lower_case_table_names` is not 0.
    pub lower_case_names: bool,
    /// Every new transaction gets a GTID.
    pub logs_gtids: bool,
}

impl ServerInfo {
    pub fn read<C: TextQueries>(connection: &mut C) -> Result<Self> {
        let [version, lower_case_setting, server_id] =
            connection.text_values("SELECT VERSION(), @@lower_case_table_names, @@server_id")?;
        let server = Server::parse(&version).ok_or_else(|| C::unexpected("VERSION()"))?;
        let lower_case_names = lower_case_setting != "0";
        if server.is_mariadb() {
            return Ok(Self { server, identity: server_id, lower_case_names, logs_gtids: true });
        }
        let [uuid, gtid_mode] = connection.text_values("SELECT @@server_uuid, @@gtid_mode")?;
        Ok(Self { server, identity: uuid, lower_case_names, logs_gtids: gtid_mode == "ON" })
    }

    /// Names the variable from which [`Self::identity`] was read.
    pub fn identity_variable(&self) -> &'static str {
        if self.is_mariadb() { "@@server_id" } else { "@@server_uuid" }
    }

    pub fn is_mariadb(&self) -> bool {
        self.server.is_mariadb()
    }

    pub fn is_mysql_since(&self, version: u32) -> bool {
        !self.is_mariadb() && self.server.version >= version
    }
}

/// The answer to `SHOW BINARY LOG STATUS`.
pub struct BinlogStatus {
    /// The binlog ends here, which is always between two transactions. An answer that has no position is an error only
    /// for a caller that needs one.
    pub end: Result<Position>,
    /// This is `binlog_do_db`, with commas between the names.
    pub only_databases: String,
    /// This is `binlog_ignore_db`, with commas between the names.
    pub ignored_databases: String,
}

impl BinlogStatus {
    /// Returns `None` if the server writes no binlog.
    pub fn read<C: TextQueries>(connection: &mut C, info: &ServerInfo) -> Result<Option<Self>> {
        let has_new_name = info.is_mysql_since(BINARY_LOG_STATUS_SINCE);
        let sql = if has_new_name { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
        let Some(row) = connection.text_rows(sql)?.pop() else { return Ok(None) };
        Ok(Some(Self {
            end: parse_position(&row).ok_or_else(|| C::unexpected("the binlog's status")),
            only_databases: row.get(2).cloned().unwrap_or_default(),
            ignored_databases: row.get(3).cloned().unwrap_or_default(),
        }))
    }

    /// Is like [`Self::read`], but a server that writes no binlog is an error.
    pub fn require(connection: &mut impl TextQueries, info: &ServerInfo) -> Result<Self> {
        Self::read(connection, info)?.ok_or_else(no_binlog)
    }

    pub fn has_filter(&self) -> bool {
        !self.only_databases.is_empty() || !self.ignored_databases.is_empty()
    }
}

/// Reads a row that starts with a binlog file's name and an offset in it.
pub fn parse_position(row: &[String]) -> Option<Position> {
    let [file, offset, ..] = row else { return None };
    Some(Position::new(file, offset.parse().ok()?))
}
