//! What a server says about itself and its log.

use binlog::events::header::FIRST_OFFSET;
use model::error::Error;
use model::gtid::GtidSet;
use model::position::{Position, Time};
use model::resume_point::ResumePoint;
use model::server::Server;

use super::BinlogReader;
use super::connection::Connection;
use super::errors::{changed, garbled};
use super::follow::BinlogStream;
use crate::denial::no_binlog;

/// `SHOW MASTER STATUS` has another name from this version on.
const BINARY_LOG_STATUS_SINCE: u32 = 80_200;

pub struct Catalog {
    pub reader: BinlogReader,
    pub connection: Connection,
    pub server: Server,
    pub identity: String,
    /// Every new transaction gets one.
    logs_gtids: bool,
}

impl Catalog {
    pub fn open(reader: &BinlogReader) -> Result<Self, Error> {
        let mut connection = Connection::open(reader)?;
        let [version, server_id] = connection.values("SELECT @@version, @@server_id")?;
        let server = Server::parse(&version).ok_or_else(garbled)?;
        let (identity, logs_gtids) = if server.is_mariadb() {
            (server_id, true)
        } else {
            let [uuid, mode] = connection.values("SELECT @@server_uuid, @@gtid_mode")?;
            (uuid, mode == "ON")
        };
        Ok(Self { reader: reader.clone(), connection, server, identity, logs_gtids })
    }

    /// Each file with its size, oldest first. Never empty.
    pub fn files(&mut self) -> Result<Vec<Position>, Error> {
        let rows = self.connection.rows("SHOW BINARY LOGS")?;
        let files = rows.iter().map(|row| position(row)).collect::<Result<Vec<_>, _>>()?;
        if files.is_empty() { Err(no_binlog()) } else { Ok(files) }
    }

    /// Where the log ends. That is always between two transactions.
    pub fn end(&mut self) -> Result<Position, Error> {
        let renamed = !self.server.is_mariadb() && self.server.version >= BINARY_LOG_STATUS_SINCE;
        let rows = self.connection.rows(if renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" })?;
        position(rows.first().ok_or_else(no_binlog)?)
    }

    /// Never ahead of an [`Self::end`] that is read later. On MySQL it may lag behind one read earlier.
    pub fn executed(&mut self) -> Result<Option<GtidSet>, Error> {
        self.gtids(if self.server.is_mariadb() { "@@global.gtid_binlog_pos" } else { "@@global.gtid_executed" })
    }

    pub fn now(&mut self) -> Result<Time, Error> {
        let [seconds] = self.connection.values("SELECT UNIX_TIMESTAMP()")?;
        Ok(Time(seconds.parse::<i64>().map_err(|_| garbled())?.saturating_mul(1_000_000)))
    }

    /// A scan that stands before the file's first transaction.
    pub fn top_of(&mut self, file: &Position) -> Result<BinlogStream, Error> {
        // A file's own list leaves out the transactions that MySQL never had in a log.
        let gtids = if self.server.is_mariadb() { None } else { self.gtids("@@global.gtid_purged")? };
        let mut log = self.scan_from(Position::new(&file.file, FIRST_OFFSET), gtids)?;
        log.pass_file_header()?;
        Ok(log)
    }

    pub fn scan_from(&self, position: Position, gtids: Option<GtidSet>) -> Result<BinlogStream, Error> {
        let resume_point = ResumePoint { gtids, ..ResumePoint::new(&self.identity, position) };
        let mut log = self.resume(&resume_point)?;
        log.statements_only();
        Ok(log)
    }

    /// Goes on from a resume point that was made a moment ago.
    pub fn resume(&self, resume_point: &ResumePoint) -> Result<BinlogStream, Error> {
        BinlogStream::start(Self::open(&self.reader)?, resume_point)?.ok_or_else(changed)
    }

    /// A scan from the top of the last file that is `early_enough`, as all files before such a one must be.
    pub fn last_file(
        &mut self,
        files: &[Position],
        early_enough: impl Fn(&ResumePoint) -> bool,
    ) -> Result<Option<BinlogStream>, Error> {
        let (mut found, mut rest) = (None, files);
        while let Some((earlier, [file, later @ ..])) = rest.split_at_checked(rest.len() / 2) {
            if early_enough(self.top_of(file)?.resume_point()) {
                (found, rest) = (Some(file), later);
            } else {
                rest = earlier;
            }
        }
        // Each scan evicts the one before, so none can be kept.
        found.map(|file| self.top_of(file)).transpose()
    }

    fn gtids(&mut self, variable: &str) -> Result<Option<GtidSet>, Error> {
        if !self.logs_gtids {
            return Ok(None);
        }
        let [text] = self.connection.values(&format!("SELECT {variable}"))?;
        GtidSet::parse(&text).map(Some).ok_or_else(garbled)
    }
}

fn position(row: &[String]) -> Result<Position, Error> {
    let [file, offset, ..] = row else { return Err(garbled()) };
    Ok(Position::new(file, offset.parse().map_err(|_| garbled())?))
}
