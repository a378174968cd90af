//! The account behind each of the server's connections.
//!
//! The Performance Schema is read without a lock, and names the account that logged in. Where it is off or may not be
//! read, `SHOW PROCESSLIST` serves. That names the *definer* while a connection runs a trigger or stored routine, so it
//! is believed only of an idle connection.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::account::ConnectionList;
use model::error::Result;
use model::position::Position;

use super::connection::Record;
use super::errors;
use super::session::QuerySession;

/// Each gives the id, the user and the host, and is tried in this order. The first is in newer versions of MySQL, and
/// needs no further grant. Its host ends in a port, as that of `SHOW PROCESSLIST` does, so the second gets a colon too.
const PERFORMANCE_SCHEMA_QUERIES: [&str; 2] = [
    "SELECT id, user, host FROM performance_schema.processlist",
    "SELECT processlist_id, processlist_user, CONCAT(processlist_host, ':') FROM performance_schema.threads \
     WHERE processlist_id IS NOT NULL",
];
/// This column of `SHOW PROCESSLIST` says what the connection is doing.
const COMMAND: usize = 4;
/// The server shows these in place of a user's name.
const NO_USERS: [&str; 3] = ["", "system user", "unauthenticated user"];

type AccountsById = BTreeMap<u32, Arc<str>>;

/// Lists the connections through one session.
#[derive(Default)]
pub struct ConnectionLister {
    /// This many of the queries on the Performance Schema have given nothing.
    failed_queries: usize,
    last: Arc<AccountsById>,
    /// This counts the rows of the last answer, also those that named no account.
    pub last_rows: usize,
}

impl ConnectionLister {
    /// `position` is the end of the binlog, as this session has just read it.
    pub fn list(&mut self, session: &mut QuerySession, position: Position) -> Result<ConnectionList> {
        let server_id = session.connection.record("SELECT @@global.server_id")?.text(0);
        let server_id = server_id.parse().map_err(|_| errors::unexpected("@@server_id"))?;
        let accounts = match self.read_performance_schema(session)? {
            Some(accounts) => accounts,
            None => self.read_process_list(session)?,
        };
        // Lists may have to wait for the stream, and equal ones then share their memory.
        if accounts != *self.last {
            self.last = Arc::new(accounts);
        }
        Ok(ConnectionList { position, server_id, accounts: self.last.clone() })
    }

    fn read_performance_schema(&mut self, session: &mut QuerySession) -> Result<Option<AccountsById>> {
        while let Some(query) = PERFORMANCE_SCHEMA_QUERIES.get(self.failed_queries) {
            let records = session.connection.attempt(query)?.unwrap_or_default();
            // This session at least would be listed.
            if !records.is_empty() {
                self.last_rows = records.len();
                return Ok(Some(records.iter().filter_map(id_and_account).collect()));
            }
            self.failed_queries += 1;
        }
        Ok(None)
    }

    /// A busy connection keeps the account that it had when it was last seen idle, for as long as it shows the same.
    fn read_process_list(&mut self, session: &mut QuerySession) -> Result<AccountsById> {
        let records = session.connection.attempt("SHOW PROCESSLIST")?.unwrap_or_default();
        self.last_rows = records.len();
        let mut accounts = BTreeMap::new();
        for record in &records {
            let Some((id, shown)) = id_and_account(record) else { continue };
            if record.text(COMMAND) == "Sleep" || self.last.get(&id) == Some(&shown) {
                accounts.insert(id, shown);
            }
        }
        Ok(accounts)
    }
}

fn id_and_account(record: &Record) -> Option<(u32, Arc<str>)> {
    // MariaDB's ids have 64 bits, of which the binlog holds the low 32.
    let id = record.number(0)? as u32;
    let [_, user, address] = record.texts();
    // The address of a TCP connection ends in its port, and that of a socket has no colon.
    let host = address.rsplit_once(':').map_or(&*address, |(host, _)| host);
    let is_client = !NO_USERS.contains(&&*user) && !host.is_empty();
    // Postgres cannot store a NUL, and a failure to store would stop capture.
    let is_storable = !user.contains('\0') && !host.contains('\0');
    (is_client && is_storable).then(|| (id, format!("{user}@{host}").into()))
}
