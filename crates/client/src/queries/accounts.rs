//! The account behind each of the server's connections.
//!
//! `performance_schema.threads` is read without a lock, and names the account that logged in. Where it is off or may not
//! be read, `SHOW PROCESSLIST` serves. That names the *definer* while a connection runs a trigger or stored routine, so
//! it is believed only of an idle connection.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::account::ConnectionList;
use model::error::Result;
use model::position::Position;

use super::connection::Record;
use super::errors;
use super::session::QuerySession;

const THREADS: &str = "SELECT processlist_id, processlist_user, processlist_host FROM performance_schema.threads \
                       WHERE processlist_id IS NOT NULL";
/// This column of `SHOW PROCESSLIST` says what the connection is doing.
const COMMAND: usize = 4;
/// The server shows these in place of a user's name.
const NO_USERS: [&str; 3] = ["", "system user", "unauthenticated user"];

type AccountsById = BTreeMap<u32, Arc<str>>;

/// Lists the connections through one session.
#[derive(Default)]
pub struct ConnectionLister {
    lacks_threads_table: bool,
    last: Arc<AccountsById>,
    /// This counts the rows of the last answer, also those that named no account.
    pub last_rows: usize,
}

impl ConnectionLister {
    /// `position` is the end of the binlog, as this session has just read it.
    pub fn list(&mut self, session: &mut QuerySession, position: Position) -> Result<ConnectionList> {
        let server_id = session.connection.record("SELECT @@global.server_id")?.text(0);
        let server_id = server_id.parse().map_err(|_| errors::unexpected("@@server_id"))?;
        let accounts = match self.read_threads(session)? {
            Some(accounts) => accounts,
            None => self.read_process_list(session)?,
        };
        // Lists may have to wait for the stream, and equal ones then share their memory.
        if accounts != *self.last {
            self.last = Arc::new(accounts);
        }
        Ok(ConnectionList { position, server_id, accounts: self.last.clone() })
    }

    fn read_threads(&mut self, session: &mut QuerySession) -> Result<Option<AccountsById>> {
        if self.lacks_threads_table {
            return Ok(None);
        }
        let records = session.connection.attempt(THREADS)?.unwrap_or_default();
        // This session at least would be listed.
        self.lacks_threads_table = records.is_empty();
        self.last_rows = records.len();
        let accounts = records.iter().filter_map(|record| Some((id(record)?, account(&record.text(1), &record.text(2))?)));
        Ok((!self.lacks_threads_table).then(|| accounts.collect()))
    }

    /// A busy connection keeps the account that it had when it was last seen idle, for as long as it shows the same.
    fn read_process_list(&mut self, session: &mut QuerySession) -> Result<AccountsById> {
        let records = session.connection.attempt("SHOW PROCESSLIST")?.unwrap_or_default();
        self.last_rows = records.len();
        let mut accounts = BTreeMap::new();
        for record in &records {
            let Some((id, shown)) = id(record).zip(account(&record.text(1), without_port(&record.text(2)))) else {
                continue;
            };
            if record.text(COMMAND) == "Sleep" || self.last.get(&id) == Some(&shown) {
                accounts.insert(id, shown);
            }
        }
        Ok(accounts)
    }
}

/// MariaDB's ids have 64 bits, of which the binlog holds the low 32.
fn id(record: &Record) -> Option<u32> {
    record.number(0).map(|id| id as u32)
}

fn account(user: &str, host: &str) -> Option<Arc<str>> {
    let is_client = !NO_USERS.contains(&user) && !host.is_empty();
    is_client.then(|| format!("{user}@{host}").replace('\0', "").into())
}

/// The host of a TCP connection ends in its port, and that of a socket has no colon.
fn without_port(host: &str) -> &str {
    host.rsplit_once(':').map_or(host, |(host, _)| host)
}
