//! The copy of a table without a key: one consistent read, at an exact position of the binlog.
//!
//! A second session keeps the table still while the first takes its snapshot and reads the position.

use std::time::{Duration, Instant};

use model::error::Error;
use model::jsonb::Cells;
use model::position::Position;
use model::schema::quote;

use super::connection::SCAN_PATIENCE;
use super::{Client, CopyPlan, Result, RowSink};
use crate::denial::{self, DATABASE_DENIED, TABLE_DENIED};

const SNAPSHOT_WAIT: Duration = Duration::from_secs(1);

impl Client {
    /// Before the first row, `at` is given the position at which the table held exactly these rows. It is not earlier
    /// than the server's position at the call.
    pub fn read_whole(&mut self, plan: &CopyPlan, at: &mut dyn FnMut(Position), row: RowSink<'_>) -> Result<()> {
        self.set_time_zone_for(plan)?;
        let outcome = self.read_still(plan, at, row).map_err(|error| plan.blame(error));
        let released = self.release();
        outcome.and(released)
    }

    fn read_still(&mut self, plan: &CopyPlan, at: &mut dyn FnMut(Position), row: RowSink<'_>) -> Result<()> {
        at(if plan.definition.is_transactional() { self.snapshot(plan)? } else { self.lock_for_the_read(plan)? });
        let list = Some(plan.selections().join(", ")).filter(|list| !list.is_empty()).unwrap_or("1".into());
        let mut cells = Cells::default();
        let mut each = |record| {
            cells.clear();
            plan.decode(&record, &mut cells)?;
            row(&cells).map(|()| true).map_err(|error| plan.error(error))
        };
        self.scan(&format!("SELECT {list} FROM {}", plan.name.quoted()), SCAN_PATIENCE, &mut each).map(drop)
    }

    fn release(&mut self) -> Result<()> {
        ["ROLLBACK", "UNLOCK TABLES"].into_iter().try_for_each(|sql| self.connection.run(sql))
    }

    /// An engine without snapshots leaves no other way.
    fn lock_for_the_read(&mut self, plan: &CopyPlan) -> Result<Position> {
        self.lock_table(plan).map_err(|error| {
            if !lacks_grant(&error) {
                return error;
            }
            let hint = format!(
                "A {} table without a key must be locked while it is copied. GRANT SELECT, LOCK TABLES ON {}.* to the \
                 MySQL user, or give the table a primary key.",
                plan.definition.engine,
                quote(&plan.name.database)
            );
            Error { hint, ..error }
        })?;
        self.position()
    }

    /// Waits for the statements that are writing to a table of an engine without transactions. MyISAM and its like
    /// let a plain read pass an `INSERT` that is logged already, and show its row only once the statement has ended.
    pub(super) fn await_writers(&mut self, plan: &CopyPlan) -> Result<()> {
        match self.lock_table(plan) {
            // This takes the same lock and needs no grant for it. Of a table that is in order it reads nothing.
            Err(error) if lacks_grant(&error) => {
                let sql = format!("CHECK TABLE {} FAST QUICK", plan.name.quoted());
                let results = self.connection.records_within(&sql, SCAN_PATIENCE)?;
                match results.iter().find(|result| result.text(2).eq_ignore_ascii_case("error")) {
                    Some(failure) => Err(plan.error(failure.text(3))),
                    None => Ok(()),
                }
            }
            locked => locked.and_then(|()| self.release()),
        }
    }

    /// Writers queue behind a lock that is waited for, so the wait is short.
    fn lock_table(&mut self, plan: &CopyPlan) -> Result<()> {
        self.connection.run("SET @usual_wait = @@lock_wait_timeout, lock_wait_timeout = 1")?;
        let locked = self.connection.run(&format!("LOCK TABLES {} READ", plan.name.quoted()));
        let restored = self.connection.run("SET lock_wait_timeout = @usual_wait");
        locked.and(restored)
    }

    fn snapshot(&mut self, plan: &CopyPlan) -> Result<Position> {
        let mut holder = self.twin()?;
        // InnoDB learns of LOCK TABLES only without autocommit, and only its own lock stops a cascade.
        holder.connection.run("SET autocommit = 0")?;
        holder.connection.run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        if self.server.is_mariadb() {
            holder.open_table(plan)?;
            let (floor, started) = (self.position()?, Instant::now());
            while started.elapsed() < SNAPSHOT_WAIT {
                self.begin_snapshot(plan)?;
                if let Some(position) = self.snapshot_position()?.filter(|position| *position >= floor) {
                    return Ok(position);
                }
                self.release()?;
                std::thread::sleep(SNAPSHOT_WAIT / 100);
            }
        }
        match holder.lock_table(plan) {
            Err(error) if lacks_grant(&error) => {
                // A scan of the table itself, not of an index, locks every row and every gap.
                let sql = format!("SELECT SUM(1) FROM {} USE INDEX () LOCK IN SHARE MODE", plan.name.quoted());
                holder.connection.records_within(&sql, SCAN_PATIENCE)?;
            }
            locked => locked?,
        }
        self.begin_snapshot(plan)?;
        let position = self.position()?;
        // That the holder still answers shows that its locks were held throughout.
        holder.release()?;
        Ok(position)
    }

    fn begin_snapshot(&mut self, plan: &CopyPlan) -> Result<()> {
        self.connection.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        self.connection.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")?;
        self.open_table(plan)
    }

    /// Keeps DDL off the table until the transaction ends. A snapshot does not cover a rename.
    fn open_table(&mut self, plan: &CopyPlan) -> Result<()> {
        self.connection.run(&format!("SELECT 1 FROM {} LIMIT 0", plan.name.quoted()))
    }
}

fn lacks_grant(error: &Error) -> bool {
    denial::has_code(error, &[DATABASE_DENIED, TABLE_DENIED])
}
