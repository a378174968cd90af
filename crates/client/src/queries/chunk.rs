//! The copy of a table that has a key, a range of keys at a time and with no table lock.
//!
//! A transaction is in the binlog before InnoDB shows it, so a plain read can miss one that lies before the barrier.
//! Where nothing proves that moment past, a read stops short of the first row that a writer may hold, and then waits
//! for that row alone. It never waits while it holds a lock, so no writer is rolled back to break a deadlock with it.

use std::hash::{Hash, Hasher};
use std::time::{Duration, Instant};

use model::error::Error;
use model::gtid::GtidSet;
use model::jsonb::Cells;
use model::position::Position;
use model::schema::quote;
use serde::{Deserialize, Serialize};

use super::connection::{Record, SCAN_PATIENCE};
use super::key::{Key, KeyOrder, key_of};
use super::{Client, CopyPlan, Result, RowSink};
use crate::denial::{self, DEADLOCK, LOCK_NOWAIT, LOCK_TIMEOUT, NO_SUCH_INDEX};

/// A chunk ends with the statement that reaches any of these.
const CHUNK_ROWS: usize = 8192;
const CHUNK_BYTES: usize = 4 << 20;
const CHUNK_TIME: Duration = Duration::from_millis(250);
/// A statement whose rows turn out far larger than those before is cut off here.
const STATEMENT_BYTES: usize = 2 * CHUNK_BYTES;
const FIRST_ROWS: usize = 128;
/// The most rows that are locked at once: a few milliseconds' worth.
const LOCKED_ROWS: usize = 2048;
const BARRIER_WAIT: Duration = Duration::from_millis(200);
const RANGE_PATIENCE: Duration = Duration::from_secs(60);

/// Where a copy goes on. It is stored, so the names of its fields are part of the stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChunkCursor {
    /// `None` is the table's start.
    after: Option<Key>,
    /// The order in which `after` has a meaning.
    order: String,
    /// How many rows the next statement asks for.
    rows: usize,
}

/// All that was logged up to here must be visible to a read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Barrier {
    pub position: Position,
    /// Every GTID up to `position`.
    pub gtids: Option<GtidSet>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChunkEnd {
    /// `None` if the table's end was reached.
    pub cursor: Option<ChunkCursor>,
    /// Read after the rows.
    pub position: Position,
    /// The chunk ended at a row that a transaction kept locked for a second.
    pub blocked: bool,
}

/// How a statement makes sure that it misses nothing before the barrier.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Guard {
    /// There is no need.
    None,
    /// It takes share locks, and fails at the first that it would have to wait for.
    NoWait(&'static str),
    /// For a server without `NOWAIT`: it keeps rows for as long as a dirty read just before saw the same. A transaction
    /// that is logged and not yet visible still holds its rows, so the dirty read saw its values.
    DirtyRead,
    /// It waits for the lock on one row.
    Wait,
}

/// Why a statement's rows ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    Complete,
    Contended,
    TooLarge,
}

/// The rows of one statement.
struct Piece {
    cells: Cells,
    rows: usize,
    bytes: usize,
    last: Option<Record>,
    stop: Stop,
}

impl Client {
    /// Reads the rows after the cursor. They are handed over once all are read, so that a slow `row` holds no lock,
    /// and an error from MySQL hands over none. A cursor from before a change in the key's order starts afresh.
    pub fn read_chunk(
        &mut self,
        plan: &CopyPlan,
        after: Option<&ChunkCursor>,
        barrier: &Barrier,
        row: RowSink<'_>,
    ) -> Result<ChunkEnd> {
        let order = KeyOrder::of(&plan.definition).ok_or_else(|| plan.error("It has no key to be read by."))?;
        let start = ChunkCursor { after: None, order: order.signature(), rows: FIRST_ROWS };
        let cursor = after.filter(|cursor| cursor.order == start.order).cloned().unwrap_or(start);
        self.set_time_zone_for(plan)?;
        if !plan.definition.is_transactional() {
            let (name, position) = (plan.name.clone(), barrier.position.clone());
            if self.writers_awaited.as_ref() != Some(&(name.clone(), position.clone())) {
                self.await_writers(plan).map_err(|error| plan.blame(error))?;
                self.writers_awaited = Some((name, position));
            }
        }
        let guard = self.guard(plan, barrier)?;
        let mut list = plan.selections();
        let (width, places) = (list.len(), order.select_in(&mut list));
        let mut walk = Walk { client: self, plan, order, list: list.join(", "), places, cursor, pieces: Vec::new() };
        let (finished, blocked) = walk.fill(guard).map_err(|error| plan.blame(error))?;
        let Walk { cursor, pieces, .. } = walk;
        let position = self.position()?;

        let mut cells = Cells::default();
        for piece in pieces {
            for first in (0..piece.rows).map(|index| index * width) {
                self.cancel.check()?;
                cells.clear();
                (first..first + width).for_each(|index| cells.push(piece.cells.get(index)));
                row(&cells).map_err(|error| plan.error(error))?;
            }
        }
        Ok(ChunkEnd { cursor: (!finished).then_some(cursor), position, blocked })
    }

    fn guard(&mut self, plan: &CopyPlan, barrier: &Barrier) -> Result<Guard> {
        Ok(if !plan.definition.is_transactional() || self.await_barrier(barrier)? {
            Guard::None
        } else if self.server.is_mariadb() {
            Guard::NoWait("LOCK IN SHARE MODE NOWAIT")
        } else if self.is_mysql_since(80022) {
            // Earlier versions want more than the SELECT grant for it.
            Guard::NoWait("FOR SHARE NOWAIT")
        } else {
            Guard::DirtyRead
        })
    }

    fn await_barrier(&mut self, barrier: &Barrier) -> Result<bool> {
        let waited = self.awaited.replace(barrier.position.clone()).is_some_and(|last| last == barrier.position);
        let started = Instant::now();
        while self.visible.as_ref() != Some(&barrier.position) {
            match self.is_visible(barrier)? {
                Some(true) => self.visible = Some(barrier.position.clone()),
                Some(false) if !waited && started.elapsed() < BARRIER_WAIT => std::thread::sleep(BARRIER_WAIT / 20),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// `None` if the server cannot say, now or soon.
    fn is_visible(&mut self, barrier: &Barrier) -> Result<Option<bool>> {
        if self.server.is_mariadb() {
            return Ok(self.snapshot_position()?.map(|visible| visible >= barrier.position));
        }
        // A rotation waits for the commits of the file that it closes.
        let now = self.position()?;
        if now.series() == barrier.position.series() && now.file_number() > barrier.position.file_number() {
            return Ok(Some(true));
        }
        let Some(gtids) = barrier.gtids.as_ref().filter(|gtids| !gtids.is_empty()) else { return Ok(None) };
        let state = self.connection.record("SELECT @@GLOBAL.gtid_mode, @@GLOBAL.gtid_executed")?;
        let executed = GtidSet::parse(&state.text(1)).filter(|_| state.text(0) == "ON");
        Ok(executed.map(|executed| executed.contains_all(gtids)))
    }

    /// MariaDB's position of what this session's snapshot holds, or outside one, of what is committed.
    pub(super) fn snapshot_position(&mut self) -> Result<Option<Position>> {
        let names = ["Binlog_snapshot_file", "Binlog_snapshot_position"];
        let [file, offset] = self.connection.show("SESSION STATUS", names)?;
        Ok(Position::parse(&format!("{file}:{offset}")))
    }
}

/// The statements of one chunk.
struct Walk<'a> {
    client: &'a mut Client,
    plan: &'a CopyPlan,
    order: KeyOrder<'a>,
    /// The select list, and where the key is in it.
    list: String,
    places: Vec<usize>,
    cursor: ChunkCursor,
    pieces: Vec<Piece>,
}

impl Walk<'_> {
    /// Returns whether the table's end was reached, and whether a lock stood in the way.
    fn fill(&mut self, usual: Guard) -> Result<(bool, bool)> {
        let (started, mut guard) = (Instant::now(), usual);
        let (mut rows, mut bytes) = (0, 0);
        // An index on a prefix can be so far from the key's order that only a sort finds a small range.
        let mut sort = self.order.index.is_none();
        while rows == 0 || rows < CHUNK_ROWS && bytes < CHUNK_BYTES && started.elapsed() < CHUNK_TIME {
            let most = if usual == Guard::None { CHUNK_ROWS } else { LOCKED_ROWS };
            let limit = if guard == Guard::Wait { 1 } else { self.cursor.rows.clamp(1, most) };
            let read =
                if self.order.is_sorted { self.read_next(limit, guard) } else { self.read_range(limit, sort, guard) };
            let (piece, finished) = match read {
                Err(error) if denial::has_code(&error, &[NO_SUCH_INDEX]) && self.order.index.take().is_some() => {
                    continue;
                }
                read => read?,
            };
            (rows, bytes) = (rows + piece.rows, bytes + piece.bytes);
            let (stop, kept) = (piece.stop, piece.rows);
            let fitting = CHUNK_BYTES.saturating_mul(kept) / piece.bytes.max(1);
            self.pieces.push(piece);
            if finished || stop == Stop::Contended && guard == Guard::Wait {
                return Ok((finished, !finished));
            }
            self.cursor.rows = match stop {
                Stop::Complete if guard == Guard::Wait || kept == 0 => self.cursor.rows,
                Stop::Complete => fitting.min(limit * 8),
                Stop::Contended if self.order.is_sorted => (kept * 2).max(limit / 2).max(FIRST_ROWS.min(limit)),
                Stop::TooLarge if self.order.is_sorted => fitting,
                Stop::Contended | Stop::TooLarge => limit / 4,
            };
            sort |= stop == Stop::TooLarge;
            guard = if stop == Stop::Contended && (self.order.is_sorted || limit == 1) { Guard::Wait } else { usual };
        }
        Ok((false, false))
    }

    /// Reads in the key's order, so that however few rows come, the last says where to go on.
    fn read_next(&mut self, limit: usize, guard: Guard) -> Result<(Piece, bool)> {
        let sql = format!("{} ORDER BY {} LIMIT {limit}", self.select(&self.list, None)?, self.order.order_by());
        let piece = self.read(&sql, guard, STATEMENT_BYTES)?;
        if let Some(last) = &piece.last {
            self.cursor.after = Some(key_of(last, &self.places).ok_or_else(|| self.bad_key())?);
        }
        let finished = piece.stop == Stop::Complete && piece.rows < limit;
        Ok((piece, finished))
    }

    /// Where no index has the key's order, any later key serves as the end of a range, which is read whole or not at
    /// all. So nothing depends on a sort, which looks only at the start of a long value.
    fn read_range(&mut self, limit: usize, sort: bool, guard: Guard) -> Result<(Piece, bool)> {
        let mut list = Vec::new();
        let places = self.order.select_in(&mut list);
        let order = if sort { format!(" ORDER BY {}", self.order.order_by()) } else { String::new() };
        let sql = format!("{}{order} LIMIT 1 OFFSET {}", self.select(&list.join(", "), None)?, limit - 1);
        let found = self.client.connection.records_within(&sql, SCAN_PATIENCE)?.pop();
        let end = found.map(|record| key_of(&record, &places).ok_or_else(|| self.bad_key())).transpose()?;

        let room = if sort && limit == 1 { usize::MAX } else { STATEMENT_BYTES };
        let piece = self.read(&self.select(&self.list, end.as_ref())?, guard, room)?;
        if piece.stop != Stop::Complete {
            return Ok((Piece::new(piece.stop), false));
        }
        self.cursor.after = end;
        Ok((piece, self.cursor.after.is_none()))
    }

    fn select(&self, list: &str, end: Option<&Key>) -> Result<String> {
        let index = self.order.index.map(|index| format!(" FORCE INDEX ({})", quote(index))).unwrap_or_default();
        let bounds =
            [self.cursor.after.as_ref().map(|key| self.order.after(key)), end.map(|key| self.order.up_to(key))];
        let bounds: Vec<String> = bounds.into_iter().flatten().collect::<Option<_>>().ok_or_else(|| self.bad_key())?;
        let range = if bounds.is_empty() { "TRUE".to_owned() } else { bounds.join(" AND ") };
        Ok(format!("SELECT {list} FROM {}{index} WHERE {range}", self.plan.name.quoted()))
    }

    fn bad_key(&self) -> Error {
        self.plan.error("A key does not fit the table's definition.")
    }

    fn read(&mut self, sql: &str, guard: Guard, room: usize) -> Result<Piece> {
        let patience = if self.order.is_sorted && self.order.index.is_some() { RANGE_PATIENCE } else { SCAN_PATIENCE };
        let mut dirty = Vec::new();
        if guard == Guard::DirtyRead {
            let mut bytes = 0;
            self.client.connection.run("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")?;
            let finished = self.client.scan(sql, patience, &mut |record| {
                dirty.push(Some(digest(&record)));
                bytes += size(&record);
                Ok(bytes <= room)
            });
            // Even a level set for one transaction would outlast a statement that fails before it starts one.
            let restored = self.client.connection.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED");
            // The end of the rows must be seen by both reads too.
            dirty.extend(finished?.then_some(None));
            restored?;
        }
        let agrees = |index: usize, record: Option<&Record>| {
            guard != Guard::DirtyRead || dirty.get(index) == Some(&record.map(digest))
        };
        let sql = match guard {
            Guard::None | Guard::DirtyRead => sql.to_owned(),
            Guard::NoWait(clause) => format!("{sql} {clause}"),
            Guard::Wait => format!("{sql} LOCK IN SHARE MODE"),
        };

        let (mut piece, mut received) = (Piece::new(Stop::Complete), 0);
        let outcome = self.client.scan(&sql, patience, &mut |record| {
            received += size(&record);
            if piece.stop == Stop::Complete && agrees(piece.rows, Some(&record)) {
                self.order.check(&record, &self.places).map_err(|error| self.plan.error(error))?;
                self.plan.decode(&record, &mut piece.cells)?;
                (piece.rows, piece.bytes, piece.last) = (piece.rows + 1, received, Some(record));
            } else {
                piece.stop = Stop::Contended;
            }
            Ok(received <= room)
        });
        match outcome {
            Ok(_) if piece.stop == Stop::Contended => {}
            Ok(false) => piece.stop = Stop::TooLarge,
            Ok(true) if agrees(piece.rows, None) => {}
            Ok(true) => piece.stop = Stop::Contended,
            Err(error) if guard != Guard::None && denial::has_code(&error, &[LOCK_NOWAIT, LOCK_TIMEOUT, DEADLOCK]) => {
                piece.stop = Stop::Contended;
            }
            Err(error) => return Err(error),
        }
        Ok(piece)
    }
}

impl Piece {
    fn new(stop: Stop) -> Self {
        Self { cells: Cells::default(), rows: 0, bytes: 0, last: None, stop }
    }
}

/// About what the row takes in memory, once decoded.
fn size(record: &Record) -> usize {
    record.values().map(|value| 24 + value.map_or(0, <[u8]>::len)).sum()
}

fn digest(record: &Record) -> u64 {
    let mut hasher = std::hash::DefaultHasher::new();
    record.values().for_each(|value| value.hash(&mut hasher));
    hasher.finish()
}
