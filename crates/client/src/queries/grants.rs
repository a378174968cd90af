//! What the account may do. It is found out by trying, since roles, wildcards and partial revokes are hard to read.

use model::error::Result;
use model::schema::{TableName, quote};

use super::session::QuerySession;
use super::sql::literal;
use super::status;
use crate::mysql_errors::{self, COLUMN_DENIED, DATABASE_DENIED, TABLE_DENIED};

/// MySQL checks the grant before it looks for the table, so a name that none has tests a database's grant.
const NO_SUCH_NAME: &str = "mysql_cdc grant probe";

/// Returns the account's name as `GRANT` wants it.
pub fn account(session: &mut QuerySession) -> Result<String> {
    let account = session.connection.record("SELECT CURRENT_USER()")?.text(0);
    let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
    Ok(format!("{}@{}", literal(user), literal(host)))
}

pub fn may_see_binlog_status(session: &mut QuerySession) -> Result<bool> {
    match session.binlog_status() {
        Ok(_) => Ok(true),
        Err(error) if mysql_errors::is_refusal(&error) => Ok(false),
        Err(error) => Err(error),
    }
}

pub fn may_read_binlog(session: &mut QuerySession) -> Result<bool> {
    if !session.info.is_mariadb() {
        return Ok(status::replicas(session)?.is_some());
    }
    // No statement of MariaDB's needs just this grant, but its list of grants includes the active roles.
    Ok(GrantList::read(session)?.has("REPLICATION SLAVE", &["*.*".to_owned()]))
}

/// Without the grant, MySQL lists only the account's own connections.
pub fn may_see_connections(session: &mut QuerySession) -> Result<bool> {
    Ok(GrantList::read(session)?.has("PROCESS", &["*.*".to_owned()]))
}

pub fn may_select_everywhere(session: &mut QuerySession) -> Result<bool> {
    may_select_all_of(session, NO_SUCH_NAME)
}

pub fn may_select_all_of(session: &mut QuerySession, database: &str) -> Result<bool> {
    may_select(session, &TableName::new(database, NO_SUCH_NAME))
}

pub fn may_select(session: &mut QuerySession, name: &TableName) -> Result<bool> {
    match session.connection.run(&format!("SELECT 1 FROM {} LIMIT 0", name.quoted())) {
        Ok(()) => Ok(true),
        Err(error) if mysql_errors::is_refusal(&error) => {
            Ok(!mysql_errors::has_code(&error, &[DATABASE_DENIED, TABLE_DENIED, COLUMN_DENIED]))
        }
        Err(error) => Err(error),
    }
}

/// These are the lines of `SHOW GRANTS`.
pub struct GrantList(Vec<String>);

impl GrantList {
    pub fn read(session: &mut QuerySession) -> Result<Self> {
        Ok(Self(session.connection.records("SHOW GRANTS")?.iter().map(|record| record.text(0)).collect()))
    }

    /// MySQL lists no triggers, and gives no error, where the account lacks the grant.
    pub fn may_see_triggers(&self, name: &TableName) -> bool {
        let database = quote(&name.database);
        let escaped = database.replace('_', "\\_");
        self.has("TRIGGER", &["*.*".to_owned(), format!("{database}.*"), format!("{escaped}.*"), name.quoted()])
    }

    /// Tells whether the list has the privilege on one of the objects, and does not partly revoke it.
    fn has(&self, privilege: &str, objects: &[String]) -> bool {
        let mut granted = false;
        for line in &self.0 {
            if text_after_on(line, "REVOKE ", privilege).is_some() {
                return false;
            }
            if let Some(rest) = text_after_on(line, "GRANT ", privilege) {
                granted |= objects.iter().any(|object| rest.starts_with(&format!("{object} TO ")));
            }
        }
        granted
    }
}

/// Reads a line of the form `<verb><privileges> ON <rest>`, and returns the rest if the privileges cover `privilege`.
fn text_after_on<'a>(line: &'a str, verb: &str, privilege: &str) -> Option<&'a str> {
    let (privileges, rest) = line.strip_prefix(verb)?.split_once(" ON ")?;
    let covers = privileges.split(", ").any(|item| item == privilege || item == "ALL PRIVILEGES");
    covers.then_some(rest)
}
