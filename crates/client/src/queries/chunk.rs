//! The copy of a table that has a key, a range of keys at a time and with no table lock.
//!
//! A transaction is in the binlog before InnoDB shows it, so a plain read can miss one that lies before the barrier.
//! Where nothing proves that moment past, a read stops short of the first row that a writer may hold, and then waits
//! for that row alone. It never waits while it holds a lock, so no writer is rolled back to break a deadlock with it.
//!
//! A chunk is made of one or more statements. Each asks for as many rows as the one before suggests will fit.

use std::hash::{Hash, Hasher};
use std::time::{Duration, Instant};

use model::error::{Error, Result};
use model::jsonb::Cells;
use model::position::Position;
use model::schema::quote;
use serde::{Deserialize, Serialize};

use super::barrier::{Barrier, BarrierTracker};
use super::connection::{Record, SCAN_TIMEOUT};
use super::json_probes::JsonProbes;
use super::key::{HexKey, KeyOrder, key_of};
use super::plan::{CopyPlan, RowSink};
use super::session::{QuerySession, USE_READ_COMMITTED};
use crate::mysql_errors::{self, NO_SUCH_INDEX, met_lock};

/// A chunk ends with the statement that reaches any of these three limits.
const CHUNK_ROWS: usize = 8192;
const CHUNK_BYTES: usize = 4 << 20;
const CHUNK_TIME: Duration = Duration::from_millis(250);
/// A statement whose rows turn out far larger than those before is cut off here.
const STATEMENT_BYTES: usize = 2 * CHUNK_BYTES;
/// The first statement of a copy asks for this many rows.
const FIRST_ROWS: usize = 128;
/// At most this many rows are locked at once, which is a few milliseconds' worth.
const LOCKED_ROWS: usize = 2048;
const RANGE_TIMEOUT: Duration = Duration::from_secs(60);

/// A cursor says where a copy goes on. It is stored, so the names of its fields are part of the stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChunkCursor {
    /// `None` is the table's start.
    after: Option<HexKey>,
    /// This is the signature of the order in which `after` has a meaning.
    order: String,
    /// The next statement asks for this many rows.
    rows: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChunkEnd {
    /// This is `None` if the table's end was reached.
    pub cursor: Option<ChunkCursor>,
    /// This position was read after the rows.
    pub position: Position,
    /// The chunk ended at a row that a transaction kept locked for a second.
    pub blocked: bool,
}

/// A guard is how a statement makes sure that it misses nothing before the barrier.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ReadGuard {
    /// A plain read is known to see everything.
    None,
    /// The statement takes share locks with this clause, and fails at the first that it would have to wait for.
    NoWait(&'static str),
    /// On a server without `NOWAIT`, rows are kept for as long as a dirty read just before saw the same. A transaction
    /// that is logged and not yet visible still holds its rows, so the dirty read saw its values.
    DirtyRead,
    /// The statement waits for the lock on one row.
    Wait,
}

/// This says why a statement's rows ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StatementStop {
    /// All the rows that were asked for came, and the table may have more.
    Complete,
    EndOfTable,
    /// A writer may hold the next row.
    Contended,
    TooLarge,
}

/// This says why a chunk ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ChunkStop {
    Full,
    EndOfTable,
    /// The wait for one row's lock timed out.
    Blocked,
}

/// These are the rows that are kept of one statement.
struct StatementRows {
    /// The values of all the rows follow each other here.
    cells: Cells,
    count: usize,
    bytes: usize,
    last: Option<Record>,
    stop: StatementStop,
}

impl StatementRows {
    fn empty(stop: StatementStop) -> Self {
        Self { cells: Cells::default(), count: 0, bytes: 0, last: None, stop }
    }
}

/// This is what a read at `READ UNCOMMITTED` saw.
struct DirtyRows {
    digests: Vec<u64>,
    /// The read was not cut off for its size.
    is_whole: bool,
}

impl DirtyRows {
    fn has_row(&self, index: usize, record: &Record) -> bool {
        self.digests.get(index) == Some(&digest(record))
    }

    fn ends_after(&self, count: usize) -> bool {
        self.is_whole && self.digests.len() == count
    }
}

pub fn read(
    session: &mut QuerySession,
    barriers: &mut BarrierTracker,
    last_probes: &mut Option<JsonProbes>,
    plan: &CopyPlan,
    after: Option<&ChunkCursor>,
    barrier: &Barrier,
    row: RowSink<'_>,
) -> Result<ChunkEnd> {
    let order = KeyOrder::of(&plan.definition)
        .ok_or_else(|| plan.error("The table has no key by which it can be read in chunks."))?;
    let signature = order.signature();
    let cursor = match after {
        Some(cursor) if cursor.order == signature => cursor.clone(),
        _ => ChunkCursor { after: None, order: signature, rows: FIRST_ROWS },
    };
    session.set_local_time(plan.needs_local_time())?;
    let guard = choose_guard(session, barriers, plan, barrier)?;

    let fresh_probes = plan.json_probes();
    last_probes.take_if(|probes| !probes.is_like(&fresh_probes));
    let probes = last_probes.get_or_insert(fresh_probes);

    let mut reader = ChunkReader::new(session, plan, probes, order, cursor);
    let stop = reader.fill(guard).map_err(|error| plan.name_in(error))?;
    let position = reader.session.binlog_end()?;
    let cursor = reader.hand_over(row)?;
    Ok(ChunkEnd {
        cursor: if stop == ChunkStop::EndOfTable { None } else { Some(cursor) },
        position,
        blocked: stop == ChunkStop::Blocked,
    })
}

fn choose_guard(
    session: &mut QuerySession,
    barriers: &mut BarrierTracker,
    plan: &CopyPlan,
    barrier: &Barrier,
) -> Result<ReadGuard> {
    if !plan.definition.is_transactional() {
        barriers.await_writers(session, plan, barrier)?;
        return Ok(ReadGuard::None);
    }
    Ok(if barriers.await_visible(session, barrier)? {
        ReadGuard::None
    } else if session.info.is_mariadb() {
        ReadGuard::NoWait("LOCK IN SHARE MODE NOWAIT")
    } else if session.info.is_mysql_since(80022) {
        // Earlier versions want more than the SELECT grant for this clause.
        ReadGuard::NoWait("FOR SHARE NOWAIT")
    } else {
        ReadGuard::DirtyRead
    })
}

/// The reader runs the statements of one chunk, and holds their rows.
struct ChunkReader<'a> {
    session: &'a mut QuerySession,
    plan: &'a CopyPlan,
    probes: &'a mut JsonProbes,
    order: KeyOrder<'a>,
    /// The list has the plan's columns, and then what they lack of the key.
    select_list: String,
    /// The plan has this many columns.
    width: usize,
    /// The key's columns are at these places in the select list.
    key_places: Vec<usize>,
    cursor: ChunkCursor,
    statements: Vec<StatementRows>,
}

impl<'a> ChunkReader<'a> {
    fn new(
        session: &'a mut QuerySession,
        plan: &'a CopyPlan,
        probes: &'a mut JsonProbes,
        order: KeyOrder<'a>,
        cursor: ChunkCursor,
    ) -> Self {
        let mut list = plan.selections();
        let width = list.len();
        let key_places = order.select_in(&mut list);
        Self {
            session,
            plan,
            probes,
            order,
            select_list: list.join(", "),
            width,
            key_places,
            cursor,
            statements: Vec::new(),
        }
    }

    /// Runs statements until the chunk ends.
    fn fill(&mut self, usual_guard: ReadGuard) -> Result<ChunkStop> {
        let started = Instant::now();
        let most_rows = if usual_guard == ReadGuard::None { CHUNK_ROWS } else { LOCKED_ROWS };
        let mut guard = usual_guard;
        let mut count = 0;
        let mut bytes = 0;
        // An index on a prefix can be so far from the key's order that only a sort finds a small range.
        let mut sort = self.order.index.is_none();
        while count == 0 || (count < CHUNK_ROWS && bytes < CHUNK_BYTES && started.elapsed() < CHUNK_TIME) {
            let limit = if guard == ReadGuard::Wait { 1 } else { self.cursor.rows.clamp(1, most_rows) };
            let outcome = if self.order.is_sorted {
                self.read_in_order(limit, guard)
            } else {
                self.read_range(limit, sort, guard)
            };
            let rows = match outcome {
                Err(error) if mysql_errors::has_code(&error, &[NO_SUCH_INDEX]) && self.order.index.is_some() => {
                    self.order.index = None;
                    continue;
                }
                outcome => outcome?,
            };
            count += rows.count;
            bytes += rows.bytes;
            let stop = rows.stop;
            let next_limit = self.next_limit(&rows, limit, guard);
            self.statements.push(rows);

            guard = match stop {
                StatementStop::EndOfTable => return Ok(ChunkStop::EndOfTable),
                StatementStop::Contended if guard == ReadGuard::Wait => return Ok(ChunkStop::Blocked),
                // The row that a writer holds is known to be the next one.
                StatementStop::Contended if self.order.is_sorted || limit == 1 => ReadGuard::Wait,
                _ => usual_guard,
            };
            self.cursor.rows = next_limit;
            sort |= stop == StatementStop::TooLarge;
        }
        Ok(ChunkStop::Full)
    }

    /// Chooses how many rows to ask for, after a statement that asked for `limit` gave `rows`.
    fn next_limit(&self, rows: &StatementRows, limit: usize, guard: ReadGuard) -> usize {
        let fitting = CHUNK_BYTES.saturating_mul(rows.count) / rows.bytes.max(1);
        match rows.stop {
            StatementStop::EndOfTable => self.cursor.rows,
            StatementStop::Complete if guard == ReadGuard::Wait || rows.count == 0 => self.cursor.rows,
            StatementStop::Complete => fitting.min(limit * 8),
            StatementStop::Contended if self.order.is_sorted => {
                (rows.count * 2).max(limit / 2).max(FIRST_ROWS.min(limit))
            }
            StatementStop::TooLarge if self.order.is_sorted => fitting,
            StatementStop::Contended | StatementStop::TooLarge => limit / 4,
        }
    }

    /// Gives each row to `row`, and returns the cursor after the last.
    fn hand_over(self, row: RowSink<'_>) -> Result<ChunkCursor> {
        let mut cells = Cells::default();
        for rows in self.statements {
            for row_index in 0..rows.count {
                self.session.cancel.check()?;
                cells.clear();
                let first = row_index * self.width;
                for index in first..first + self.width {
                    cells.push(rows.cells.get(index));
                }
                row(&cells).map_err(|error| self.plan.error(error))?;
            }
        }
        Ok(self.cursor)
    }

    /// Reads in the key's order, so that however few rows come, the last says where to go on.
    fn read_in_order(&mut self, limit: usize, guard: ReadGuard) -> Result<StatementRows> {
        let ending = format!(" ORDER BY {} LIMIT {limit}", self.order.order_by());
        let mut rows = self.read_rows(None, &ending, guard, STATEMENT_BYTES)?;
        if let Some(last) = &rows.last {
            let key = key_of(last, &self.key_places).ok_or_else(|| self.bad_key())?;
            self.cursor.after = Some(key);
        }
        if rows.stop == StatementStop::Complete && rows.count < limit {
            rows.stop = StatementStop::EndOfTable;
        }
        Ok(rows)
    }

    /// Where no index has the key's order, any later key serves as the end of a range, which is read whole or not at
    /// all. So nothing depends on a sort, which looks only at the start of a long value.
    fn read_range(&mut self, limit: usize, sort: bool, guard: ReadGuard) -> Result<StatementRows> {
        let end = self.find_range_end(limit, sort)?;
        // The smallest range that can be found is read whatever its size.
        let max_bytes = if sort && limit == 1 { usize::MAX } else { STATEMENT_BYTES };
        let mut rows = self.read_rows(end.as_ref(), "", guard, max_bytes)?;
        if rows.stop != StatementStop::Complete {
            return Ok(StatementRows::empty(rows.stop));
        }
        if end.is_none() {
            rows.stop = StatementStop::EndOfTable;
        }
        self.cursor.after = end;
        Ok(rows)
    }

    /// Reads the rows after the cursor, up to `end`, with a query that has this ending. It reads them a second time if
    /// their `JSON` documents turn out to need more probes. A row that changes in between is told by the log.
    fn read_rows(
        &mut self,
        end: Option<&HexKey>,
        ending: &str,
        guard: ReadGuard,
        max_bytes: usize,
    ) -> Result<StatementRows> {
        let mut is_first_read = true;
        loop {
            let sql = self.select(&self.probes.after(&self.select_list), end)? + ending;
            let rows = self.run(&sql, guard, max_bytes)?;
            let needs_more_probes = self.probes.revise();
            if !(is_first_read && needs_more_probes) {
                return Ok(rows);
            }
            is_first_read = false;
        }
    }

    /// Returns the key that lies `limit` rows after the cursor, or `None` if the table has fewer left.
    fn find_range_end(&mut self, limit: usize, sort: bool) -> Result<Option<HexKey>> {
        let mut list = Vec::new();
        let places = self.order.select_in(&mut list);
        let select = self.select(&list.join(", "), None)?;
        let order = if sort { format!(" ORDER BY {}", self.order.order_by()) } else { String::new() };
        let sql = format!("{select}{order} LIMIT 1 OFFSET {}", limit - 1);
        let Some(record) = self.session.connection.records_within(&sql, SCAN_TIMEOUT)?.pop() else { return Ok(None) };
        let key = key_of(&record, &places).ok_or_else(|| self.bad_key())?;
        Ok(Some(key))
    }

    /// Writes a query for the rows after the cursor, up to and including `end`.
    fn select(&self, list: &str, end: Option<&HexKey>) -> Result<String> {
        let index = self.order.index.map(|index| format!(" FORCE INDEX ({})", quote(index))).unwrap_or_default();
        let mut bounds = Vec::new();
        if let Some(key) = &self.cursor.after {
            bounds.push(self.order.after(key).ok_or_else(|| self.bad_key())?);
        }
        if let Some(key) = end {
            bounds.push(self.order.up_to(key).ok_or_else(|| self.bad_key())?);
        }
        let range = if bounds.is_empty() { "TRUE".to_owned() } else { bounds.join(" AND ") };
        Ok(format!("SELECT {list} FROM {}{index} WHERE {range}", self.plan.name.quoted()))
    }

    fn bad_key(&self) -> Error {
        self.plan.error("A key of the table does not match the table's definition.")
    }

    fn timeout(&self) -> Duration {
        if self.order.is_sorted && self.order.index.is_some() { RANGE_TIMEOUT } else { SCAN_TIMEOUT }
    }

    /// Runs one query under a guard, and keeps its rows up to the first that is in doubt.
    fn run(&mut self, sql: &str, guard: ReadGuard, max_bytes: usize) -> Result<StatementRows> {
        let dirty = if guard == ReadGuard::DirtyRead { Some(self.read_dirty(sql, max_bytes)?) } else { None };
        let sql = match guard {
            ReadGuard::None | ReadGuard::DirtyRead => sql.to_owned(),
            ReadGuard::NoWait(clause) => format!("{sql} {clause}"),
            ReadGuard::Wait => format!("{sql} LOCK IN SHARE MODE"),
        };

        let timeout = self.timeout();
        let mut rows = StatementRows::empty(StatementStop::Complete);
        let mut received_bytes = 0;
        let outcome = self.session.scan(&sql, timeout, &mut |record| {
            received_bytes += decoded_size(&record);
            let is_sure = rows.stop == StatementStop::Complete
                && dirty.as_ref().is_none_or(|dirty| dirty.has_row(rows.count, &record));
            if is_sure {
                self.order.check(&record, &self.key_places).map_err(|error| self.plan.error(error))?;
                self.plan.decode(&record, self.probes, &mut rows.cells)?;
                rows.count += 1;
                rows.bytes = received_bytes;
                rows.last = Some(record);
            } else {
                rows.stop = StatementStop::Contended;
            }
            Ok(received_bytes <= max_bytes)
        });
        rows.stop = match outcome {
            Ok(_) if rows.stop == StatementStop::Contended => StatementStop::Contended,
            Ok(false) => StatementStop::TooLarge,
            // The end of the rows must be seen by both reads too.
            Ok(true) if dirty.is_none_or(|dirty| dirty.ends_after(rows.count)) => StatementStop::Complete,
            Ok(true) => StatementStop::Contended,
            Err(error) if guard != ReadGuard::None && met_lock(&error) => StatementStop::Contended,
            Err(error) => return Err(error),
        };
        Ok(rows)
    }

    fn read_dirty(&mut self, sql: &str, max_bytes: usize) -> Result<DirtyRows> {
        let timeout = self.timeout();
        let mut digests = Vec::new();
        let mut bytes = 0;
        self.session.connection.run("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")?;
        let outcome = self.session.scan(sql, timeout, &mut |record| {
            digests.push(digest(&record));
            bytes += decoded_size(&record);
            Ok(bytes <= max_bytes)
        });
        // Even a level set for one transaction would outlast a statement that fails before it starts one.
        let restored = self.session.connection.run(USE_READ_COMMITTED);
        let is_whole = outcome?;
        restored?;
        Ok(DirtyRows { digests, is_whole })
    }
}

/// Estimates what the row takes in memory, once it is decoded.
fn decoded_size(record: &Record) -> usize {
    const OVERHEAD_PER_VALUE: usize = 24;
    record.values().map(|value| OVERHEAD_PER_VALUE + value.map_or(0, <[u8]>::len)).sum()
}

fn digest(record: &Record) -> u64 {
    let mut hasher = std::hash::DefaultHasher::new();
    for value in record.values() {
        value.hash(&mut hasher);
    }
    hasher.finish()
}
