//! The state of reading tables from MySQL. One snapshot runs at a time: a first copy, a heal or a check alike.
//!
//! ```text
//!          start            accept_chunk
//!   idle ────────▶ running ──────────────▶ a chunk waits until the stream has reached its position
//!    ▲              │  ▲                      │
//!    │              │  └──── more follow ─────┤
//!    └─ interrupt ──┴──── the last one, a failure, or interrupt
//! ```
//!
//! A chunk comes from the stream's future, which is why it waits. DDL or a break on the table before then interrupts
//! the snapshot, and the chunks that are still on their way are dropped by their request id. The chunks of a table
//! without a key all belong to one exact position. The stream waits there until a copy has ended, or a check has begun.
//!
//! A running snapshot goes through these [stages](SnapshotStage). Listing and sweeping pass over all stored
//! rows, and take turns with the stream.
//!
//! ```text
//!             first chunk, no key                      last chunk
//!   Unstarted ───────────────────▶ Listing ─▶ Comparing ─────────▶ Sweeping ─▶ the end
//!       └───────── first chunk, with a key ──────▲
//! ```

use std::sync::Arc;
use std::time::{Duration, Instant};

use model::layout::Layout;
use model::position::Position;
use model::resume_point::ResumePoint;
use model::span::CopyState;
use model::version::TableId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::backoff::SnapshotBackoff;
use super::lookup::Lookup;
use super::present_rows::RowPass;
use super::snapshot_messages::{Chunk, SnapshotRequest};
use super::verify_queue::{CheckReason, VerifyQueue};
use crate::clock::Clock;

/// How often tables that may not be copied yet are looked at again.
const SEARCH_EVERY: Duration = Duration::from_millis(100);
/// A snapshot whose table has had cascades into more buckets than this is requested anew, which bounds its memory.
const MAX_CASCADED_BUCKETS: usize = 100_000;

/// The options that say which snapshots are taken.
#[derive(Clone, Copy)]
pub(super) struct SnapshotPolicy {
    pub copies: bool,
    pub verify_every: Option<Duration>,
}

pub(super) enum SnapshotStage {
    /// The entries that keep track of the matched rows are not set up yet.
    Unstarted,
    /// Each stored row of a table without a key gets an entry. The first chunk waits for that.
    Listing(RowPass),
    Comparing,
    /// The last chunk was compared, and the stored rows that no chunk had are being found.
    Sweeping(RowSweep),
}

pub(super) struct RowSweep {
    pub place: SweepPlace,
    /// The rows of the last chunk count only at the end, since a copy that is interrupted before then reads it again.
    pub last_chunk_rows: u64,
    pub holds_stream: bool,
}

/// How far a sweep has come.
pub(super) enum SweepPlace {
    /// No row can be stored from before the snapshot.
    NothingToFind,
    /// The sweep looks for keys that were not seen.
    AmongRows(RowPass),
    /// It goes through the unclaimed entries from this one on.
    AmongEntries(Vec<u8>),
}

struct RunningSnapshot {
    request_id: u64,
    layout: Arc<Layout>,
    /// The chunk that waits for the stream.
    chunk: Option<Chunk>,
    /// The position at which a table without a key was read, once it is known.
    exact_position: Option<Position>,
    stage: SnapshotStage,
    /// The lookup buckets that cascades have hit since the request. A chunk may have been read before them.
    cascaded_buckets: FxHashSet<Vec<u8>>,
    estimated_rows: u64,
    began: Instant,
    /// How many rows earlier requests of the same copy had read.
    rows_before: u64,
}

/// How far the running copy has come.
pub(super) struct CopyEstimate {
    /// This lies between 0 and 0.99.
    pub share: f32,
    pub seconds_left: Option<f32>,
}

/// How far a snapshot lets the stream go.
pub(super) enum StreamLimit<'a> {
    Unlimited,
    /// The stream must not go on, for example as a table without a key is being read at a position that is not known yet.
    Here,
    At(&'a Position),
}

pub(super) struct Snapshots {
    pub policy: SnapshotPolicy,
    /// A running check is always that of the running snapshot.
    pub checks: VerifyQueue,
    clock: Clock,
    running: Option<RunningSnapshot>,
    last_request_id: u64,
    /// The tables are not searched for one to copy before this instant.
    next_search: Option<Instant>,
    /// A table whose tracked schema the decoder is to check against the catalogue.
    outdated: Option<TableId>,
    backoffs: FxHashMap<TableId, SnapshotBackoff>,
}

impl Snapshots {
    pub fn new(policy: SnapshotPolicy, clock: Clock) -> Self {
        Self {
            policy,
            checks: VerifyQueue::default(),
            clock,
            running: None,
            last_request_id: 0,
            next_search: None,
            outdated: None,
            backoffs: FxHashMap::default(),
        }
    }

    pub fn now(&self) -> Instant {
        self.clock.now()
    }

    // Starting and ending a snapshot.

    pub fn request_id(&self) -> Option<u64> {
        self.running.as_ref().map(|running| running.request_id)
    }

    fn running_on(&self, table: TableId) -> Option<&RunningSnapshot> {
        self.running.as_ref().filter(|running| running.layout.version.table == table)
    }

    fn is_gentle(&self) -> bool {
        self.checks.running().is_some_and(|check| check.reason == CheckReason::Scheduled)
    }

    /// Whether to search for a table to read. A gentle check does not keep a copy from starting.
    pub fn may_search(&self) -> bool {
        let is_busy = self.running.is_some() && !self.is_gentle();
        !is_busy && self.next_search.is_none_or(|next| next <= self.now())
    }

    /// Notes a search that found nothing. If tables wait for a copy, a search is costly, so the next one is put off.
    pub fn note_fruitless_search(&mut self, do_tables_wait: bool) {
        self.next_search = do_tables_wait.then(|| self.now() + SEARCH_EVERY);
    }

    /// Notes that a table has to be read as it is from now on.
    pub fn note_new_work(&mut self) {
        self.next_search = None;
    }

    /// Starts the snapshot for the running check, or else a copy that goes on from where `copy` has come.
    pub fn start(&mut self, layout: Arc<Layout>, copy: CopyState, checkpoint: &ResumePoint) -> SnapshotRequest {
        let table = layout.version.table;
        debug_assert!(self.running.is_none(), "one snapshot runs at a time");
        debug_assert!(self.checks.running().is_none_or(|check| check.table == table));
        let now = self.now();
        let is_check = self.checks.running().is_some();
        if !is_check {
            self.backoff_mut(table).note_copying(now);
        }
        let after = if is_check { None } else { copy.cursor };
        self.last_request_id += 1;
        self.running = Some(RunningSnapshot {
            request_id: self.last_request_id,
            layout: layout.clone(),
            chunk: None,
            exact_position: None,
            stage: if after.is_some() { SnapshotStage::Comparing } else { SnapshotStage::Unstarted },
            cascaded_buckets: FxHashSet::default(),
            estimated_rows: 0,
            began: now,
            rows_before: copy.rows,
        });
        SnapshotRequest {
            request_id: self.last_request_id,
            layout,
            after,
            barrier: checkpoint.clone(),
            is_check,
            is_gentle: self.is_gentle(),
        }
    }

    /// Gives up the table's snapshot, if it has one. A copy later goes on from its cursor, and a check starts over.
    pub fn interrupt(&mut self, table: TableId) {
        if self.running_on(table).is_some() {
            self.running = None;
            self.next_search = None;
            self.checks.postpone_running();
        }
    }

    pub fn interrupt_check(&mut self) {
        if let Some(check) = self.checks.running() {
            self.interrupt(check.table);
        }
    }

    /// Gives up the table's snapshot, and has the next one wait.
    pub fn fail(&mut self, table: TableId, error: String, lasting: bool) {
        self.checks.demote_running();
        self.interrupt(table);
        let now = self.now();
        self.backoff_mut(table).note_failure(now, error, lasting);
    }

    /// Notes that the stream goes on at another place, with which the positions of a running snapshot do not compare.
    pub fn note_jump(&mut self) {
        if let Some(running) = &self.running {
            self.interrupt(running.layout.version.table);
        }
    }

    // Chunks.

    /// Keeps a chunk until the stream, which is now at `stream_position`, has reached it.
    pub fn accept_chunk(&mut self, chunk: Chunk, stream_position: &Position) {
        let Some(running) = &mut self.running else { return };
        if running.request_id != chunk.request_id {
            return;
        }
        if chunk.status.is_failure() {
            running.exact_position = Some(chunk.position.clone());
        } else if !running.layout.has_key() && running.exact_position.is_none() {
            if *stream_position > chunk.position {
                let table = running.layout.version.table;
                self.interrupt(table);
                return;
            }
            running.exact_position = Some(chunk.position.clone());
        }
        debug_assert!(
            running.exact_position.as_ref().is_none_or(|exact| *exact == chunk.position),
            "the chunks of a table without a key share one position"
        );
        running.chunk = Some(chunk);
    }

    pub fn waiting_chunk(&self) -> Option<&Chunk> {
        self.running.as_ref()?.chunk.as_ref()
    }

    /// Hands out the waiting chunk, with the layout of its table.
    pub fn take_waiting_chunk(&mut self) -> Option<(Chunk, Arc<Layout>)> {
        let running = self.running.as_mut()?;
        let chunk = running.chunk.take()?;
        running.estimated_rows = chunk.estimated_rows;
        Some((chunk, running.layout.clone()))
    }

    pub fn stream_limit(&self) -> StreamLimit<'_> {
        let Some(running) = &self.running else { return StreamLimit::Unlimited };
        let is_started_check = self.checks.running().is_some() && !matches!(running.stage, SnapshotStage::Unstarted);
        match &running.stage {
            SnapshotStage::Sweeping(sweep) if sweep.holds_stream => StreamLimit::Here,
            _ if running.layout.has_key() || is_started_check => StreamLimit::Unlimited,
            _ => running.exact_position.as_ref().map_or(StreamLimit::Here, StreamLimit::At),
        }
    }

    // Stages.

    /// The layout of the table that is being read.
    pub fn layout(&self) -> Option<Arc<Layout>> {
        self.running.as_ref().map(|running| running.layout.clone())
    }

    pub fn is_unstarted(&self) -> bool {
        self.running.as_ref().is_some_and(|running| matches!(running.stage, SnapshotStage::Unstarted))
    }

    /// Whether the snapshot is passing over the stored rows. It takes no chunk meanwhile.
    pub fn is_passing(&self) -> bool {
        let stage = self.running.as_ref().map(|running| &running.stage);
        matches!(stage, Some(SnapshotStage::Listing(_) | SnapshotStage::Sweeping(_)))
    }

    /// Puts the snapshot in a stage, and returns the one that it was in.
    pub fn enter(&mut self, stage: SnapshotStage) -> Option<SnapshotStage> {
        self.running.as_mut().map(|running| std::mem::replace(&mut running.stage, stage))
    }

    pub fn set_outdated(&mut self, table: TableId) {
        self.outdated = Some(table);
    }

    pub fn take_outdated(&mut self) -> Option<TableId> {
        self.outdated.take()
    }

    /// Returns `None` unless the table is being copied. `rows` is how many rows the copy has read.
    pub fn estimate_copy(&self, table: TableId, rows: u64) -> Option<CopyEstimate> {
        let running = self.running_on(table).filter(|_| self.checks.running().is_none())?;
        let share = (rows as f32 / running.estimated_rows.max(1) as f32).min(0.99);
        let seconds_left = (rows > running.rows_before).then(|| {
            let rows_left = running.estimated_rows.saturating_sub(rows);
            let rows_read = rows - running.rows_before;
            self.clock.since(running.began).as_secs_f32() * rows_left as f32 / rows_read as f32
        });
        Some(CopyEstimate { share, seconds_left })
    }

    // Cascades into the table that is being read.

    /// Notes that a cascade has reached the rows in a bucket of a table without a base.
    pub fn note_cascade(&mut self, table: TableId, bucket: &[u8]) {
        let Some(running) = &mut self.running else { return };
        if running.layout.version.table != table || !running.layout.has_key() {
            return;
        }
        running.cascaded_buckets.insert(bucket.to_vec());
        if running.cascaded_buckets.len() > MAX_CASCADED_BUCKETS {
            self.interrupt(table);
        }
    }

    /// Whether a cascade since the request may have changed this row of a chunk, after it was read.
    pub fn may_have_cascaded_into(&self, layout: &Layout, lookups: &[Lookup], row: &[u8]) -> bool {
        let Some(running) = &self.running else { return false };
        if running.cascaded_buckets.is_empty() {
            return false;
        }
        lookups.iter().any(|lookup| match lookup.bucket_of_row(layout, row) {
            Some(bucket) => running.cascaded_buckets.contains(&bucket) || bucket == lookup.unclear_bucket(),
            None => false,
        })
    }

    // Each table's back-off.

    fn backoff_mut(&mut self, table: TableId) -> &mut SnapshotBackoff {
        self.backoffs.entry(table).or_default()
    }

    pub fn note_chunk(&mut self, table: TableId) {
        let now = self.now();
        self.backoff_mut(table).note_chunk(now);
    }

    pub fn note_break(&mut self, table: TableId) {
        let now = self.now();
        self.backoff_mut(table).note_break(now);
    }

    pub fn reset_backoff(&mut self, table: TableId) {
        self.backoffs.remove(&table);
    }

    pub fn allow_another_try(&mut self, table: TableId) {
        if let Some(backoff) = self.backoffs.get_mut(&table) {
            backoff.allow_another_try();
        }
    }

    pub fn is_backoff_over(&self, table: TableId) -> bool {
        self.backoffs.get(&table).is_none_or(|backoff| backoff.is_over(self.now()))
    }

    pub fn is_hopeless(&self, table: TableId) -> bool {
        self.backoffs.get(&table).is_some_and(SnapshotBackoff::is_hopeless)
    }

    /// What keeps the table's copy from finishing.
    pub fn trouble(&self, table: TableId) -> Option<String> {
        self.backoffs.get(&table)?.trouble()
    }
}
