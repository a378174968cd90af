//! Runs one copy at a time, beside the stream: the first copy, a heal and `verify` alike.
//!
//! The recorder gives an [`SnapshotRequest`], and is handed [`Chunk`]s. A piece comes from the stream's future, so it waits until
//! the stream has reached its position. DDL or a break on the table before then voids the order. The pieces of a table
//! without a key all belong to one exact position, and the stream waits there for them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use model::change::Seq;
use model::layout::Layout;
use model::position::Position;
use model::resume_point::ResumePoint;
use model::version::{SchemaState, TableId};
use rustc_hash::FxHashSet;

use super::Recorder;
use super::checks::CheckReason;
use crate::capture::batch::{RowBuffer, Step};
use crate::capture::tables::acting_keys;
use crate::history::HistoryWriter;

/// How often tables that may not be copied yet are looked at again.
const LOOK_EVERY: Duration = Duration::from_millis(100);
const MAX_CASCADES: usize = 100_000;

pub struct SnapshotRequest {
    pub request_id: u64,
    pub layout: Arc<Layout>,
    pub after: Option<serde_json::Value>,
    /// All that was logged up to here must be visible to the read.
    pub barrier: ResumePoint,
    /// The rows are only compared.
    pub is_check: bool,
    /// Nobody waits for it, so it is to leave MySQL time to rest.
    pub is_gentle: bool,
}

pub struct Chunk {
    pub request_id: u64,
    /// No earlier than the read; for a table without a key, exactly that of the read.
    pub position: Position,
    pub rows: RowBuffer,
    pub estimated_rows: u64,
    pub ending: ChunkStatus,
}

pub enum ChunkStatus {
    More(Option<serde_json::Value>),
    Done,
    /// The catalogue has another definition than the order.
    Outdated,
    Failed {
        error: String,
        lasting: bool,
    },
}

pub(super) struct Job {
    request_id: u64,
    pub layout: Arc<Layout>,
    /// Of a table without a key, once it is known.
    exact_position: Option<Position>,
    /// The lookup buckets that cascades have hit since the order. A piece may have been read before them.
    pub cascades: FxHashSet<Vec<u8>>,
    pub estimated_rows: u64,
    pub began: (Instant, u64),
}

pub(super) struct Copier {
    pub job: Option<Job>,
    piece: Option<Chunk>,
    /// Whether the copy has set up its scratch entries.
    pub begun: bool,
    requests: u64,
    pub barrier: ResumePoint,
    /// Whether a span began, or a cascade was missed, after the barrier.
    barrier_is_stale: bool,
    next_look: Option<Instant>,
    outdated: Option<TableId>,
}

impl Copier {
    pub fn new(barrier: ResumePoint) -> Self {
        Self {
            job: None,
            piece: None,
            begun: false,
            requests: 0,
            barrier,
            barrier_is_stale: false,
            next_look: None,
            outdated: None,
        }
    }

    pub fn look_again(&mut self) {
        (self.next_look, self.barrier_is_stale) = (None, true);
    }
}

impl<S: HistoryWriter> Recorder<S> {
    /// Gives up the table's order, if it has one. Its copy goes on from its cursor, and its check starts over.
    pub(super) fn interrupt(&mut self, table: TableId) {
        if self.copier.job.take_if(|job| job.layout.version.table == table).is_some() {
            self.copier.piece = None;
            self.copier.next_look = None;
            self.checks.postpone();
        }
    }

    /// Notes that a cascade has reached the rows in a bucket of a table without a base.
    pub(super) fn cascaded(&mut self, table: TableId, bucket: &[u8]) {
        self.copier.barrier_is_stale = true;
        let job = self.copier.job.as_mut().filter(|job| job.layout.version.table == table && job.layout.has_key());
        if job.is_some_and(|job| job.cascades.insert(bucket.to_vec()) && job.cascades.len() > MAX_CASCADES) {
            self.interrupt(table);
        }
    }

    /// The order that is being carried out, or 0.
    pub fn request_id(&self) -> u64 {
        self.copier.job.as_ref().map_or(0, |job| job.request_id)
    }

    pub fn wants_piece(&self) -> bool {
        self.copier.piece.is_none()
    }

    pub fn take_piece(&mut self, piece: Chunk) {
        let Some(job) = self.copier.job.as_mut().filter(|job| job.request_id == piece.request_id) else { return };
        if !job.layout.has_key() && job.exact_position.is_none() {
            job.exact_position = Some(piece.position.clone());
            if self.timeline.place.position > piece.position
                && matches!(piece.ending, ChunkStatus::More(_) | ChunkStatus::Done)
            {
                let table = job.layout.version.table;
                return self.interrupt(table);
            }
        }
        if !matches!(piece.ending, ChunkStatus::More(_) | ChunkStatus::Done) {
            job.exact_position = Some(piece.position.clone());
        }
        self.copier.piece = Some(piece);
    }

    /// A table whose tracked schema the decoder is to check against the catalogue.
    pub fn take_outdated(&mut self) -> Option<TableId> {
        self.copier.outdated.take()
    }

    /// Whether no copy is left that anyone should wait for.
    pub fn is_settled(&self) -> bool {
        let unknown =
            |layout: &Arc<Layout>| layout.version.captured && layout.version.schema_state == SchemaState::Unknown;
        !self.checks.is_any_awaited()
            && self.due().all(|layout| {
                self.tracks.get(&layout.version.table).is_some_and(|track| track.pace.is_hopeless())
                    || self.blocker(&layout).is_some_and(|parent| parent.version.schema_state != SchemaState::Unknown)
            })
            && (self.progress.stopped.is_some() || !self.settings.copies || !self.tables.all().iter().any(unknown))
    }

    /// The tables that wait for a copy.
    fn due(&self) -> impl Iterator<Item = Arc<Layout>> {
        let last = self.progress.stopped.as_ref().map_or(Seq::MAX, |(_, mark)| mark.seq);
        let wanted =
            move |table: &&TableId| self.span(**table).is_some_and(|span| !span.copy.diverged && span.since <= last);
        self.unbased
            .iter()
            .take_while(|_| self.settings.copies && self.progress.unlogged.is_none())
            .filter(wanted)
            .filter_map(|&table| self.tables.get(table))
            .filter(|layout| layout.version.definition.holds_logged_rows())
    }

    /// A table above this one whose cascades cannot be followed.
    pub(super) fn blocker(&self, layout: &Layout) -> Option<Arc<Layout>> {
        self.tables.ancestors(layout).into_iter().find(|parent| parent.version.schema_state != SchemaState::Known)
    }

    /// A table without a key holds up the stream, and so is read only when the stream has `caught_up`.
    pub(super) fn is_ready(&self, layout: &Layout, caught_up: bool) -> bool {
        let not_before = self.tracks.get(&layout.version.table).and_then(|track| track.pace.not_before);
        not_before.is_none_or(|time| time <= Instant::now()) && (caught_up || layout.has_key())
    }

    pub fn next_order(&mut self, caught_up: bool) -> Option<SnapshotRequest> {
        let now = Instant::now();
        let is_busy = self.copier.job.is_some() && !self.is_gentle();
        if is_busy || !self.at_checkpoint || self.copier.next_look.is_some_and(|next| now < next) {
            return None;
        }
        let candidates =
            || self.due().filter(|layout| self.is_ready(layout, caught_up) && self.blocker(layout).is_none());
        let has_whole_parents = |layout: &Arc<Layout>| {
            let mut parents = acting_keys(layout).filter_map(|key| self.tables.named(&key.parent));
            parents.all(|parent| Arc::ptr_eq(&parent, layout) || !self.unbased.contains(&parent.version.table))
        };
        let copy = candidates().find(has_whole_parents).or_else(|| candidates().next());
        if let Some(layout) = copy {
            self.interrupt_check();
            return Some(self.order(layout));
        }
        let check = if self.copier.job.is_none() { self.start_check(caught_up) } else { None };
        let Some(layout) = check else {
            self.copier.next_look = Some(now + LOOK_EVERY).filter(|_| !self.unbased.is_empty());
            return None;
        };
        self.copier.barrier_is_stale = true;
        Some(self.order(layout))
    }

    fn is_gentle(&self) -> bool {
        self.checks.running.as_ref().is_some_and(|check| check.reason == CheckReason::Scheduled)
    }

    fn order(&mut self, layout: Arc<Layout>) -> SnapshotRequest {
        let table = layout.version.table;
        self.expose(table);
        if self.checks.running.is_none() {
            self.track(table).pace.copying();
        }
        if std::mem::take(&mut self.copier.barrier_is_stale) {
            self.copier.barrier = self.progress.resume_point.clone();
        }
        let copy = self.span(table).map(|span| span.copy.clone()).unwrap_or_default();
        let after = copy.cursor.filter(|_| self.checks.running.is_none());
        self.copier.requests += 1;
        let request_id = self.copier.requests;
        let (cascades, began) = (FxHashSet::default(), (Instant::now(), copy.rows));
        self.copier.job =
            Some(Job { request_id, layout: layout.clone(), exact_position: None, cascades, estimated_rows: 0, began });
        self.copier.begun = after.is_some();
        let is_check = self.checks.running.is_some();
        SnapshotRequest {
            request_id,
            layout,
            after,
            barrier: self.copier.barrier.clone(),
            is_check,
            is_gentle: self.is_gentle(),
        }
    }

    fn has_reached(&self, position: &Position) -> bool {
        let next_is_beyond =
            matches!(self.steps.front(), Some(Step::Begin(commit)) if commit.place.position > *position);
        self.timeline.commit.is_none() && (self.timeline.place.position >= *position || next_is_beyond)
    }

    /// Whether the stream must wait for a table without a key.
    pub(super) fn is_held(&self) -> bool {
        let job = self.copier.job.as_ref().filter(|job| !job.layout.has_key());
        job.is_some_and(|job| job.exact_position.as_ref().is_none_or(|position| self.has_reached(position)))
    }

    pub(super) fn piece_is_due(&self) -> bool {
        self.copier.piece.as_ref().is_some_and(|piece| self.has_reached(&piece.position))
    }

    pub(super) fn apply_piece(&mut self) {
        let (Some(piece), Some(job)) = (self.copier.piece.take(), &mut self.copier.job) else { return };
        job.estimated_rows = piece.estimated_rows;
        let (layout, table) = (job.layout.clone(), job.layout.version.table);
        let failure = match piece.ending {
            ChunkStatus::More(cursor) => {
                self.compare(&layout, &piece.rows, Some(cursor)).err().map(|error| (error.to_string(), true))
            }
            ChunkStatus::Done => self.compare(&layout, &piece.rows, None).err().map(|error| (error.to_string(), true)),
            ChunkStatus::Outdated => {
                self.copier.outdated = Some(table);
                Some(("its definition in MySQL is not the one that the log led to".into(), true))
            }
            ChunkStatus::Failed { error, lasting } => Some((error, lasting)),
        };
        if let Some((error, lasting)) = failure {
            self.checks.give_way();
            self.interrupt(table);
            self.track(table).pace.failed(error, lasting);
        }
        self.unsaved.tables.insert(table);
    }
}
