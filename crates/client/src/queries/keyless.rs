//! The copy of a table without a key: one consistent read, at an exact position of the binlog.
//!
//! A second session keeps the table still while the first takes its snapshot and reads the position. MariaDB can
//! mostly name a snapshot's position itself, and then no writer is held up.

use std::time::{Duration, Instant};

use model::error::{Error, Result};
use model::jsonb::Cells;
use model::position::Position;
use model::schema::quote;

use super::connection::SCAN_TIMEOUT;
use super::json_probes::JsonProbes;
use super::locks::{lacks_grant, lock_table, release};
use super::plan::{CopyPlan, RowSink};
use super::session::QuerySession;

const SNAPSHOT_WAIT: Duration = Duration::from_secs(1);
const SNAPSHOT_RETRY_INTERVAL: Duration = Duration::from_millis(10);

pub fn read(session: &mut QuerySession, plan: &CopyPlan, at: &mut dyn FnMut(Position), row: RowSink<'_>) -> Result<()> {
    session.set_local_time(plan.needs_local_time())?;
    let outcome = freeze_and_read(session, plan, at, row).map_err(|error| plan.name_in(error));
    let released = release(session);
    outcome.and(released)
}

fn freeze_and_read(
    session: &mut QuerySession,
    plan: &CopyPlan,
    at: &mut dyn FnMut(Position),
    row: RowSink<'_>,
) -> Result<()> {
    let position =
        if plan.definition.is_transactional() { snapshot(session, plan)? } else { lock_for_the_read(session, plan)? };
    at(position);

    let mut probes = plan.json_probes();
    if !probes.columns.is_empty() {
        // A row is handed over as it is read, so the paths that need probes must be known before.
        scan_rows(session, &plan.json_columns_only(), &mut probes, &mut |_| Ok(()))?;
        probes.revise();
    }
    scan_rows(session, plan, &mut probes, row)
}

fn scan_rows(session: &mut QuerySession, plan: &CopyPlan, probes: &mut JsonProbes, row: RowSink<'_>) -> Result<()> {
    let selections = plan.selections();
    let list = if selections.is_empty() { "1".to_owned() } else { selections.join(", ") };
    let sql = format!("SELECT {} FROM {}", probes.after(&list), plan.name.quoted());
    let mut cells = Cells::default();
    session.scan(&sql, SCAN_TIMEOUT, &mut |record| {
        cells.clear();
        plan.decode(&record, probes, &mut cells)?;
        row(&cells).map_err(|error| plan.error(error))?;
        Ok(true)
    })?;
    Ok(())
}

/// Locks the table until the copy ends. An engine without snapshots leaves no other way.
fn lock_for_the_read(session: &mut QuerySession, plan: &CopyPlan) -> Result<Position> {
    match lock_table(session, plan) {
        Ok(()) => session.binlog_end(),
        Err(error) if lacks_grant(&error) => {
            let hint = format!(
                "A {} table without a key must be locked while it is copied. GRANT SELECT, LOCK TABLES ON {}.* to the \
                 MySQL user, or give the table a primary key.",
                plan.definition.engine,
                quote(&plan.name.database)
            );
            Err(Error { hint, ..error })
        }
        Err(error) => Err(error),
    }
}

/// Leaves the session in a snapshot, and returns the position at which the table was as the snapshot shows it.
fn snapshot(session: &mut QuerySession, plan: &CopyPlan) -> Result<Position> {
    let mut holder = session.open_another()?;
    // InnoDB learns of LOCK TABLES only without autocommit, and only its own lock stops a cascade.
    holder.connection.run("SET autocommit = 0")?;
    holder.connection.run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
    if session.info.is_mariadb() {
        keep_ddl_off(&mut holder, plan)?;
        if let Some(position) = snapshot_without_lock(session, plan)? {
            return Ok(position);
        }
    }
    keep_writers_off(&mut holder, plan)?;
    begin_snapshot(session, plan)?;
    let position = session.binlog_end()?;
    // That the holder still answers shows that its locks were held throughout.
    release(&mut holder)?;
    Ok(position)
}

/// Takes snapshots on MariaDB until one holds all that was logged before the call. Returns `None` if none soon does.
fn snapshot_without_lock(session: &mut QuerySession, plan: &CopyPlan) -> Result<Option<Position>> {
    let earliest = session.binlog_end()?;
    let started = Instant::now();
    while started.elapsed() < SNAPSHOT_WAIT {
        begin_snapshot(session, plan)?;
        if let Some(position) = session.snapshot_position()?
            && position >= earliest
        {
            return Ok(Some(position));
        }
        release(session)?;
        std::thread::sleep(SNAPSHOT_RETRY_INTERVAL);
    }
    Ok(None)
}

fn keep_writers_off(holder: &mut QuerySession, plan: &CopyPlan) -> Result<()> {
    match lock_table(holder, plan) {
        Err(error) if lacks_grant(&error) => {
            // A scan of the table itself, not of an index, locks every row and every gap.
            let sql = format!("SELECT SUM(1) FROM {} USE INDEX () LOCK IN SHARE MODE", plan.name.quoted());
            holder.connection.records_within(&sql, SCAN_TIMEOUT)?;
            Ok(())
        }
        locked => locked,
    }
}

fn begin_snapshot(session: &mut QuerySession, plan: &CopyPlan) -> Result<()> {
    session.connection.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
    session.connection.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")?;
    keep_ddl_off(session, plan)
}

/// Opens the table, which keeps DDL off it until the transaction ends. A snapshot does not cover a rename.
fn keep_ddl_off(session: &mut QuerySession, plan: &CopyPlan) -> Result<()> {
    session.connection.run(&format!("SELECT 1 FROM {} LIMIT 0", plan.name.quoted()))
}
