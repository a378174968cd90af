//! A session in which a sink writes to MySQL.

use std::time::Duration;

use model::error::{Error, ErrorCode, Result};
use model::server::Server;

use super::connection::Record;
use super::session::QuerySession;
use crate::cancel::Cancel;
use crate::endpoint::Endpoint;
use crate::mysql_errors::{
    COLUMN_DENIED, DATABASE_DENIED, GRANT_MISSING, INTERRUPTED, READ_ONLY, TABLE_DENIED, met_lock,
};

/// Hanging up rolls back what is not committed.
pub struct TargetSession {
    session: QuerySession,
}

/// This is what a statement gave.
pub struct StatementOutcome {
    /// The values are text, where NULL is empty.
    pub rows: Vec<Vec<String>>,
    pub affected: u64,
}

impl TargetSession {
    pub fn open(endpoint: &Endpoint, cancel: &Cancel) -> Result<Self> {
        Ok(Self { session: QuerySession::open(endpoint, cancel)? })
    }

    pub fn server(&self) -> Server {
        self.session.info.server
    }

    /// Returns MySQL's `server_uuid`, or MariaDB's `server_id`.
    pub fn identity(&self) -> &str {
        &self.session.info.identity
    }

    pub fn lower_case_names(&self) -> bool {
        self.session.info.lower_case_names
    }

    /// An error has the code `Query` only if the same statement would fail again.
    pub fn run(&mut self, sql: &str, timeout: Duration) -> Result<StatementOutcome> {
        let connection = &mut self.session.connection;
        let records = connection.records_within(sql, timeout).map_err(for_target)?;
        Ok(StatementOutcome {
            rows: records.iter().map(Record::all_texts).collect(),
            affected: connection.affected_rows(),
        })
    }
}

/// Replaces the code and the hint that an error would have in a source with those for a sink's target.
fn for_target(error: Error) -> Error {
    let (code, hint) = match error.mysql_code {
        _ if met_lock(&error) => (ErrorCode::TimedOut, "Look in the target for a long transaction on the table."),
        Some(INTERRUPTED) => (ErrorCode::Unreachable, "The sink tries again by itself."),
        Some(READ_ONLY) => (ErrorCode::Unreachable, "Make the target writable."),
        Some(DATABASE_DENIED | TABLE_DENIED | COLUMN_DENIED | GRANT_MISSING) => (
            ErrorCode::BadArgument,
            "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP on the target's databases, and on mysql_cdc.*.",
        ),
        _ if error.code == ErrorCode::Query => (ErrorCode::Query, "Mend the table in the target."),
        _ => return error,
    };
    Error { code, hint: hint.into(), ..error }
}
