//! A session in which a sink writes to MySQL.

use std::time::Duration;

use super::connection::Record;
use super::{Client, Result};
use crate::model::server::Server;
use crate::source::{Cancel, Endpoint, ErrorClass, SourceError};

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

    /// An error has the class `Query` only if the same statement would fail again.
    pub fn run(&mut self, sql: &str, patience: Duration) -> Result<Outcome> {
        let text = |record: Record| (0..record.values().count()).map(|index| record.text(index)).collect();
        let records = self.0.connection.records_within(sql, patience).map_err(classify)?;
        Ok(Outcome { rows: records.into_iter().map(text).collect(), affected: self.0.connection.affected_rows() })
    }
}

fn classify(error: SourceError) -> SourceError {
    use crate::source::denial::{COLUMN_DENIED, DATABASE_DENIED, DEADLOCK, GRANT_MISSING, LOCK_TIMEOUT, TABLE_DENIED};
    const INTERRUPTED: u16 = 1317;
    const READ_ONLY: u16 = 1290;
    let (class, hint) = match error.code {
        Some(LOCK_TIMEOUT | DEADLOCK | INTERRUPTED) => {
            (ErrorClass::Unreachable, "Look in the target for a long transaction on the table.")
        }
        Some(READ_ONLY) => (ErrorClass::Unreachable, "Make the target writable."),
        Some(DATABASE_DENIED | TABLE_DENIED | COLUMN_DENIED | GRANT_MISSING) => (
            ErrorClass::Setup,
            "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP on the target's databases, and on mysql_cdc.*.",
        ),
        _ if error.class == ErrorClass::Query => (ErrorClass::Query, "Mend the table in the target."),
        _ => return error,
    };
    SourceError { class, hint: hint.into(), ..error }
}
