//! Asks a server about its binlog files and its GTIDs.

use std::path::PathBuf;

use model::error::Result;
use model::gtid::GtidSet;
use model::position::{Position, Time};

use super::connection::ReplicaConnection;
use super::errors::garbled;
use crate::cancel::Cancel;
use crate::endpoint::Endpoint;
use crate::mysql_errors::no_binlog;
use crate::server_info::{BinlogStatus, ServerInfo, TextQueries, parse_position};

/// These say how to read a binlog. A connection keeps them so as to open further ones.
#[derive(Clone)]
pub struct ReplicaSettings {
    pub endpoint: Endpoint,
    /// The server ends any other reading that goes by the same id.
    pub server_id: u32,
    /// Large transactions are held in this folder.
    pub spool_folder: PathBuf,
    pub cancel: Cancel,
    /// This asks MariaDB for the statements behind row changes.
    pub annotations: bool,
}

/// This is a connection that has not yet asked for the binlog, and so still answers questions.
pub struct BinlogServer {
    pub settings: ReplicaSettings,
    pub info: ServerInfo,
    connection: ReplicaConnection,
}

impl BinlogServer {
    pub fn connect(settings: &ReplicaSettings) -> Result<Self> {
        let mut connection = ReplicaConnection::open(&settings.endpoint, &settings.cancel)?;
        let info = ServerInfo::read(&mut connection)?;
        Ok(Self { settings: settings.clone(), info, connection })
    }

    /// Returns each file with its size, oldest first. The list is never empty.
    pub fn files(&mut self) -> Result<Vec<Position>> {
        let rows = self.connection.text_rows("SHOW BINARY LOGS")?;
        if rows.is_empty() {
            return Err(no_binlog());
        }
        rows.iter().map(|row| parse_position(row).ok_or_else(garbled)).collect()
    }

    /// Returns where the log ends. That is always between two transactions.
    pub fn end(&mut self) -> Result<Position> {
        BinlogStatus::require(&mut self.connection, &self.info)?.end
    }

    /// The set is never ahead of an [`Self::end`] that is read later. On MySQL it may lag behind one read earlier.
    pub fn executed_gtids(&mut self) -> Result<Option<GtidSet>> {
        self.gtids(if self.info.is_mariadb() { "@@global.gtid_binlog_pos" } else { "@@global.gtid_executed" })
    }

    /// Returns the GTIDs that MySQL has executed and has in no file. MariaDB keeps no such set.
    pub fn purged_gtids(&mut self) -> Result<Option<GtidSet>> {
        if self.info.is_mariadb() { Ok(None) } else { self.gtids("@@global.gtid_purged") }
    }

    /// MySQL counts a GTID as owned, and not yet as executed, from when it is logged until it is committed. Each text
    /// that is returned is a GTID's number with its connection, such as `7#41`.
    pub fn owned_gtids(&mut self) -> Result<Vec<String>> {
        // The variable reads `uuid:7#41:8#42`.
        let [text] = self.connection.text_values("SELECT @@global.gtid_owned")?;
        Ok(text.split([':', ',']).filter(|part| part.contains('#')).map(str::to_owned).collect())
    }

    pub fn now(&mut self) -> Result<Time> {
        let [seconds] = self.connection.text_values("SELECT UNIX_TIMESTAMP()")?;
        let seconds: i64 = seconds.parse().map_err(|_| garbled())?;
        Ok(Time(seconds.saturating_mul(1_000_000)))
    }

    /// Asks for the binlog from a place on, and returns the connection on which the events then come.
    pub fn request_binlog(mut self, file: &str, offset: u32) -> Result<ReplicaConnection> {
        let annotations = self.settings.annotations && self.info.is_mariadb();
        self.connection.request_binlog(self.settings.server_id, file, offset, annotations)?;
        Ok(self.connection)
    }

    fn gtids(&mut self, variable: &str) -> Result<Option<GtidSet>> {
        if !self.info.logs_gtids {
            return Ok(None);
        }
        let [text] = self.connection.text_values(&format!("SELECT {variable}"))?;
        let gtids = GtidSet::parse(&text).ok_or_else(garbled)?;
        Ok(Some(gtids))
    }
}

/// Returns the file that follows the one of `position`, in a list from [`BinlogServer::files`].
pub fn file_after<'a>(files: &'a [Position], position: &Position) -> Option<&'a Position> {
    let index = files.iter().position(|file| file.file == position.file)?;
    files.get(index + 1)
}
