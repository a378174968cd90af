//! The table locks that a copy takes where it cannot do without.

use model::error::{Error, Result};

use super::connection::SCAN_TIMEOUT;
use super::plan::CopyPlan;
use super::session::QuerySession;
use crate::mysql_errors::{self, DATABASE_DENIED, TABLE_DENIED};

/// Takes a read lock on the table. Writers queue behind a lock that is waited for, so the wait is short.
pub fn lock_table(session: &mut QuerySession, plan: &CopyPlan) -> Result<()> {
    session.connection.run("SET @usual_wait = @@lock_wait_timeout, lock_wait_timeout = 1")?;
    let locked = session.connection.run(&format!("LOCK TABLES {} READ", plan.name.quoted()));
    let restored = session.connection.run("SET lock_wait_timeout = @usual_wait");
    locked.and(restored)
}

/// Ends the session's transaction, and gives up its locks.
pub fn release(session: &mut QuerySession) -> Result<()> {
    session.connection.run("ROLLBACK")?;
    session.connection.run("UNLOCK TABLES")
}

/// Waits for the statements that are writing to a table of an engine without transactions. MyISAM and its like let a
/// plain read pass an `INSERT` that is logged already, and show its row only once the statement has ended.
pub fn await_writers(session: &mut QuerySession, plan: &CopyPlan) -> Result<()> {
    match lock_table(session, plan) {
        Ok(()) => release(session),
        Err(error) if lacks_grant(&error) => check_table(session, plan),
        Err(error) => Err(error),
    }
}

/// `CHECK TABLE` takes the same lock as [`lock_table`], and needs no grant for it. Of a table that is in order it
/// reads nothing.
fn check_table(session: &mut QuerySession, plan: &CopyPlan) -> Result<()> {
    const MESSAGE_TYPE: usize = 2;
    const MESSAGE_TEXT: usize = 3;
    let sql = format!("CHECK TABLE {} FAST QUICK", plan.name.quoted());
    let results = session.connection.records_within(&sql, SCAN_TIMEOUT)?;
    match results.iter().find(|result| result.text(MESSAGE_TYPE).eq_ignore_ascii_case("error")) {
        Some(failure) => Err(plan.error(failure.text(MESSAGE_TEXT))),
        None => Ok(()),
    }
}

pub fn lacks_grant(error: &Error) -> bool {
    mysql_errors::has_code(error, &[DATABASE_DENIED, TABLE_DENIED])
}
