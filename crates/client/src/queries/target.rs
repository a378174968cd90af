//! A session in which a sink writes to MySQL.

use std::time::Duration;

use model::error::{Error, ErrorCode};
use model::server::Server;

use super::connection::Record;
use super::{Client, Result};
use crate::{Cancel, Endpoint};

/// Hanging up rolls back what is not committed.
pub struct TargetSession(Client);

/// What a statement gave.
pub struct Outcome {
    /// As text, where NULL is empty.
    pub rows: Vec<Vec<String>>,
    pub affected: u64,
}

impl TargetSession {
    pub fn open(endpoint: &Endpoint, cancel: &Cancel) -> Result<Self> {
        Client::connect(endpoint, cancel).map(Self)
    }

    pub fn server(&self) -> Server {
        self.0.server
    }

    /// `server_uuid`, or MariaDB's `server_id`.
    pub fn identity(&self) -> &str {
        &self.0.identity
    }

    pub fn lower_case_names(&self) -> bool {
        self.0.lower_case_names
    }

    /// An error has the code `Query` only if the same statement would fail again.
    pub fn run(&mut self, sql: &str, patience: Duration) -> Result<Outcome> {
        let text = |record: Record| (0..record.values().count()).map(|index| record.text(index)).collect();
        let records = self.0.connection.records_within(sql, patience).map_err(classify)?;
        Ok(Outcome { rows: records.into_iter().map(text).collect(), affected: self.0.connection.affected_rows() })
    }
}

fn classify(error: Error) -> Error {
    use crate::denial::{COLUMN_DENIED, DATABASE_DENIED, DEADLOCK, GRANT_MISSING, LOCK_TIMEOUT, TABLE_DENIED};
    const INTERRUPTED: u16 = 1317;
    const READ_ONLY: u16 = 1290;
    let (code, hint) = match error.mysql_code {
        Some(LOCK_TIMEOUT | DEADLOCK | INTERRUPTED) => {
            (ErrorCode::Unreachable, "Look in the target for a long transaction on the table.")
        }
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
