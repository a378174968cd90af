//! Reads MySQL's lists of databases, tables and triggers so that they miss no DDL which is in the binlog.
//!
//! From 8.0 on, MySQL keeps those lists in InnoDB. So DDL is logged a moment before other sessions see it in them, and
//! that moment lasts for seconds if the commit waits for a disk or a replica:
//!
//! ```text
//! CREATE TABLE t   ──── locks t ──── writes the lists ──── is logged ─────────── commits, and unlocks t
//! a listing                                                    └─ a list read here lacks t ─┘
//! ```
//!
//! A read of uncommitted rows shows what such DDL has written. That names the objects whose locks to wait for.

use std::collections::{BTreeMap, BTreeSet};

use model::error::Result;

use super::session::{QuerySession, USE_READ_COMMITTED};
use crate::mysql_errors::{is_refusal, met_lock};

const USE_READ_UNCOMMITTED: &str = "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED";

/// Reads a list as the DDL that is under way would leave it. Returns `None` on a server whose lists never lag.
pub fn read_uncommitted<T>(
    session: &mut QuerySession,
    read: impl FnOnce(&mut QuerySession) -> Result<T>,
) -> Result<Option<T>> {
    if !session.info.is_mysql_since(80000) {
        return Ok(None);
    }
    session.connection.run(USE_READ_UNCOMMITTED)?;
    let outcome = read(session);
    let restored = session.connection.run(USE_READ_COMMITTED);
    let list = outcome?;
    restored?;
    Ok(Some(list))
}

/// Reads a list by name, after the DDL that is changing it has ended. `needs_lock` writes a statement that has to wait
/// for DDL on the object of that name.
pub fn read_settled<T: PartialEq>(
    session: &mut QuerySession,
    read: impl Fn(&mut QuerySession) -> Result<BTreeMap<String, T>>,
    needs_lock: impl Fn(&str) -> String,
) -> Result<BTreeMap<String, T>> {
    let uncommitted = read_uncommitted(session, &read)?;
    let committed = read(session)?;
    let Some(uncommitted) = uncommitted.filter(|uncommitted| *uncommitted != committed) else { return Ok(committed) };
    let names: BTreeSet<&String> = uncommitted.keys().chain(committed.keys()).collect();
    for name in names {
        if uncommitted.get(name) != committed.get(name) {
            await_lock(session, &needs_lock(name))?;
        }
    }
    read(session)
}

/// MySQL may refuse the statement once it has the lock, as when the DDL has dropped the object.
fn await_lock(session: &mut QuerySession, sql: &str) -> Result<()> {
    match session.connection.run(sql) {
        Err(error) if is_refusal(&error) && !met_lock(&error) => Ok(()),
        outcome => outcome,
    }
}
