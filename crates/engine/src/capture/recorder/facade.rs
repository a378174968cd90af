//! The [`Recorder`] itself, which owns the parts, lends them to operations, and interleaves the stream with chunks.

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

use model::account::ConnectionList;
use model::layout::Layout;
use model::ledger::{Skip, SkipReason};
use model::position::{Position, Time};
use model::progress::Progress;
use model::resume_point::ResumePoint;
use model::version::TableId;

use super::accounts::AccountTracker;
use super::cascade_links::CascadeLinks;
use super::chunks::ChunkApplier;
use super::coverage::Coverage;
use super::doubt;
use super::eligibility::SnapshotEligibility;
use super::history_editor::HistoryParts;
use super::lookup_index::LookupIndex;
use super::scheduler::SnapshotScheduler;
use super::schema_change::SchemaChangeApplier;
use super::schema_versions::SchemaVersions;
use super::sequencer::Sequencer;
use super::settings::RecorderSettings;
use super::skip_ledger::{SkipAlert, SkipLedger};
use super::snapshot_messages::{Chunk, SnapshotRequest};
use super::snapshots::{SnapshotPolicy, Snapshots, StreamLimit};
use super::span_editor::SpanEditor;
use super::status::table_status;
use super::steps::StepApplier;
use super::table_stats::{TableCounters, TableStats};
use super::verify_queue::Findings;
use crate::capture::batch::{Batch, Checkpoint, Step};
use crate::clock::Clock;
use crate::history::{CaptureState, HistoryWriter, StoredState, TableSize};

/// Writes the history of one source.
///
/// Its owner hands it batches and chunks whenever it wants them, and calls [`advance`](Self::advance). When it
/// [can commit](Self::can_commit), the owner may [`save`](Self::save) and commit the store.
pub struct Recorder<S> {
    pub store: S,
    clock: Clock,
    history: HistoryParts,
    snapshots: Snapshots,
    links: CascadeLinks,
    skips: SkipLedger,
    accounts: AccountTracker,
    /// The batch in hand, whose steps have been moved to `steps`.
    batch: Option<Batch>,
    /// The steps of that batch that have not been taken yet.
    steps: VecDeque<Step>,
    /// Whether no step was taken since the last checkpoint.
    is_at_checkpoint: bool,
}

impl<S: HistoryWriter> Recorder<S> {
    pub fn new(store: S, settings: RecorderSettings, stored: StoredState) -> Self {
        let RecorderSettings { clock, copies, verify_every, stop } = settings;
        let StoredState { progress, ledger, tables, spans, sizes } = stored;
        let policy = SnapshotPolicy { copies, verify_every };
        let snapshots = Snapshots::new(policy, clock.clone());

        let mut history = HistoryParts {
            sequencer: Sequencer::new(progress, stop),
            coverage: Coverage::new(spans),
            schemas: SchemaVersions::new(&tables),
            stats: TableStats::default(),
            index: LookupIndex::default(),
        };
        for TableSize { table_id, rows, changes } in sizes {
            history.stats.restore(table_id, TableCounters { rows, changes, ..TableCounters::default() });
        }
        for layout in tables.iter().filter(|layout| layout.version.captured) {
            let is_unbuilt = history.sequencer.progress.unbuilt_lookups.contains(&layout.version.table);
            history.index.restore(layout, is_unbuilt);
            history.coverage.expose(layout.version.table, history.sequencer.progress.broken);
        }

        let is_ledger_lost = ledger.is_none();
        let mut skips = SkipLedger::new(ledger.unwrap_or_default());
        if is_ledger_lost {
            skips.count(Skip::new(SkipReason::UnreadablePreviousLedger), &history.sequencer);
        }

        let mut recorder = Self {
            store,
            clock,
            history,
            snapshots,
            links: CascadeLinks::default(),
            skips,
            accounts: AccountTracker::default(),
            batch: None,
            steps: VecDeque::new(),
            is_at_checkpoint: true,
        };
        recorder.scheduler().queue_checks_after_restart();
        recorder
    }

    // The stream.

    pub fn progress(&self) -> &Progress {
        &self.history.sequencer.progress
    }

    /// How far the steps taken so far reach.
    pub fn position(&self) -> &Position {
        self.history.sequencer.position()
    }

    pub fn wants_batch(&self) -> bool {
        self.batch.is_none()
    }

    pub fn take_batch(&mut self, mut batch: Batch) {
        debug_assert!(self.wants_batch() && self.steps.is_empty(), "no step of the last batch is dropped");
        self.steps = std::mem::take(&mut batch.steps).into();
        self.batch = Some(batch);
    }

    /// Whether [`advance`](Self::advance) would do anything.
    pub fn can_advance(&self) -> bool {
        self.is_chunk_due() || self.is_pass_due() || (self.batch.is_some() && !self.is_stream_held())
    }

    /// Takes the batch and the chunk in hand as far as each lets the other go. A pass over stored rows gets one
    /// step, so it takes turns with the stream.
    pub fn advance(&mut self) {
        self.continue_pass_if_due();
        self.apply_chunk_if_due();
        let Some(mut batch) = self.batch.take() else { return };
        while !self.is_stream_held() {
            let Some(step) = self.steps.pop_front() else {
                if let Some(checkpoint) = batch.end.take() {
                    self.pass_checkpoint(checkpoint, batch.received);
                }
                self.apply_chunk_if_due();
                return;
            };
            self.is_at_checkpoint = false;
            self.step_applier().apply(step, &batch.rows, batch.received);
            self.apply_chunk_if_due();
        }
        self.batch = Some(batch);
    }

    fn pass_checkpoint(&mut self, checkpoint: Checkpoint, received: Instant) {
        let Checkpoint { resume_point, place, time, catalog } = checkpoint;
        self.accounts.pass(&resume_point.position);
        self.history.sequencer.checkpoint(&mut self.store, resume_point, place, time, received);
        if let Some(catalog) = catalog {
            self.history.schemas.set_catalog(catalog);
        }
        self.is_at_checkpoint = true;
    }

    /// Whether every transaction up to the position has been taken, and the stream is between two transactions.
    fn has_reached(&self, position: &Position) -> bool {
        let is_next_beyond =
            matches!(self.steps.front(), Some(Step::Begin(commit)) if commit.place.position > *position);
        self.history.sequencer.open_commit().is_none() && (self.position() >= position || is_next_beyond)
    }

    /// Whether the stream must wait for the chunks of a table without a key.
    fn is_stream_held(&self) -> bool {
        match self.snapshots.stream_limit() {
            StreamLimit::Unlimited => false,
            StreamLimit::Here => true,
            StreamLimit::At(position) => self.has_reached(position),
        }
    }

    /// Goes on in another log, with nothing missing.
    pub fn moved(&mut self, resume_point: ResumePoint) {
        self.snapshots.note_jump();
        self.history.sequencer.switch_log(resume_point);
    }

    /// Goes on at a later place, where the source's clock showed `time`. What lies between cannot be known.
    ///
    /// Nothing may be committed before the next checkpoint, by which the decoder has listed the tables anew.
    pub fn lost(&mut self, cause: String, resume_point: ResumePoint, time: Time) {
        self.history.sequencer.add_empty_transaction(&mut self.store);
        self.history.sequencer.end_epoch();

        let mut spans = self.spans();
        spans.history.sequencer.begin_synthetic();
        spans.history.current_seq();
        spans.close_all_with_gap(&cause);
        spans.history.end_transaction();

        self.store.clear_prepared();
        self.snapshots.note_jump();
        self.history.sequencer.start_epoch_after_gap(&mut self.store, &cause, resume_point, time);
        self.skips.report_gap(cause);
        self.is_at_checkpoint = false;
    }

    pub fn take_alert(&mut self) -> Option<SkipAlert> {
        self.skips.take_alert()
    }

    /// Takes the server's connections. `None` says that later lists, if any, come through another session.
    pub fn take_connections(&mut self, list: Option<ConnectionList>) {
        self.accounts.add_list(list);
    }

    // Time, and the stop.

    /// Sets the bound on commit times, which a session can falsify. `asked` is when the clock was asked.
    pub fn set_source_clock(&mut self, time: Time, asked: Instant) {
        self.history.sequencer.set_source_clock(time, asked);
    }

    /// How far the history's clock is behind the source's.
    pub fn seconds_behind(&self) -> f64 {
        self.history.sequencer.seconds_behind(self.clock.now())
    }

    /// Notes that all that the source had committed at this time is in the history, up to the last checkpoint.
    pub fn caught_up(&mut self, time: Time) {
        self.history.sequencer.caught_up(time);
    }

    /// Whether the last checkpoint lies beyond a stop at which the history was not ended.
    pub fn has_overrun(&self) -> bool {
        self.history.sequencer.has_overrun()
    }

    /// Notes and returns whether the stop is reached, with nothing left to copy for the time before it.
    pub fn finish_if_done(&mut self) -> bool {
        let is_done = self.progress().stopped.is_some() && self.is_settled();
        self.history.sequencer.progress.finished = is_done;
        is_done
    }

    // Changes that the server may not have logged.

    /// Notes that the server may have changed any table since the history's clock, and not logged it.
    pub fn doubt_all_now(&mut self, cause: &str) {
        if self.history.schemas.tables.iter().next().is_none() {
            return;
        }
        let mut spans = self.spans();
        if spans.history.sequencer.open_commit().is_some() {
            doubt::raise_for_all(&mut spans, cause);
        } else {
            spans.history.sequencer.begin_synthetic();
            doubt::raise_for_all(&mut spans, cause);
            spans.history.end_transaction();
        }
    }

    /// Notes that the server is changing tables without logging it. No table is copied or answered until
    /// [`Self::logging_again`].
    pub fn not_logging(&mut self, cause: &str) {
        let earlier_cause = self.history.sequencer.progress.unlogged.replace(cause.into());
        if earlier_cause.is_none() {
            self.doubt_all_now(cause);
        }
    }

    /// Notes that the stream has passed the last change that may not have been logged.
    pub fn logging_again(&mut self) {
        if let Some(cause) = self.history.sequencer.progress.unlogged.take() {
            self.doubt_all_now(&cause);
        }
    }

    /// Notes how far a server that does not log what it replicates has come. Returns whether it has moved on.
    pub fn has_replicated(&mut self, applied: Option<&String>) -> bool {
        let before = std::mem::replace(&mut self.history.sequencer.progress.replicated, applied.cloned());
        match (before, applied) {
            (Some(before), Some(now)) => before != *now,
            _ => false,
        }
    }

    // Snapshots.

    /// Starts the next snapshot, if one is due. It takes the place of any earlier request.
    pub fn next_request(&mut self, caught_up: bool) -> Option<SnapshotRequest> {
        if !self.is_at_checkpoint {
            return None;
        }
        self.scheduler().next_request(caught_up)
    }

    /// The id of the request that is being carried out.
    pub fn request_id(&self) -> Option<u64> {
        self.snapshots.request_id()
    }

    pub fn wants_chunk(&self) -> bool {
        self.snapshots.waiting_chunk().is_none()
    }

    /// Keeps the chunk for [`advance`](Self::advance), unless its request has been given up.
    pub fn take_chunk(&mut self, chunk: Chunk) {
        debug_assert!(self.wants_chunk(), "no waiting chunk is dropped");
        self.snapshots.accept_chunk(chunk, self.history.sequencer.position());
    }

    fn is_chunk_due(&self) -> bool {
        let is_reached = self.snapshots.waiting_chunk().is_some_and(|chunk| self.has_reached(&chunk.position));
        is_reached && !self.snapshots.is_passing()
    }

    fn is_pass_due(&self) -> bool {
        let has_pass = self.snapshots.is_passing() || self.history.index.builds.tables().next().is_some();
        has_pass && self.history.sequencer.open_commit().is_none()
    }

    fn continue_pass_if_due(&mut self) {
        if !self.is_pass_due() {
            return;
        }
        if self.snapshots.is_passing() {
            return self.chunk_applier().continue_pass();
        }
        let unbuilt = self.history.index.builds.tables().next();
        let Some(layout) = unbuilt.and_then(|table| self.history.schemas.tables.get(table)) else { return };
        let Self { store, history, snapshots, links, skips, .. } = self;
        let mut applier = SchemaChangeApplier { history: history.edit(store), snapshots, links, skips };
        applier.history.sequencer.begin_synthetic();
        applier.continue_lookup_build(&layout);
        applier.history.end_transaction();
    }

    fn apply_chunk_if_due(&mut self) {
        if self.is_chunk_due() {
            self.chunk_applier().apply_waiting_chunk();
        }
    }

    /// Returns a table whose tracked schema the decoder is to check against the catalogue.
    pub fn take_outdated(&mut self) -> Option<TableId> {
        self.snapshots.take_outdated()
    }

    /// Whether no snapshot is left that anyone should wait for.
    pub fn is_settled(&self) -> bool {
        SnapshotEligibility { history: &self.history, snapshots: &self.snapshots }.is_settled()
    }

    /// Queues the captured tables that `chosen` picks, in place of those of any earlier call.
    /// [`take_findings`](Self::take_findings) has the result.
    pub fn verify(&mut self, chosen: impl Fn(&Layout) -> bool, repair: bool) {
        self.scheduler().queue_asked_checks(chosen, repair);
    }

    pub fn take_findings(&mut self) -> Vec<Findings> {
        self.snapshots.checks.take_findings()
    }

    // Commits.

    pub fn can_commit(&self) -> bool {
        self.is_at_checkpoint
    }

    /// Whether there is more to save than a later position and time.
    pub fn has_news(&self) -> bool {
        self.skips.has_unsaved()
            || self.accounts.has_unsaved()
            || self.history.coverage.has_unsaved()
            || self.history.stats.has_unsaved()
            || self.history.schemas.has_unsaved()
    }

    /// Writes the watermark, and all that has changed in memory. The owner calls this just before each commit.
    pub fn save(&mut self) {
        let changed_tables = self.take_changed_tables();
        let tables = changed_tables.iter().map(|&table| table_status(&self.history, &self.snapshots, table)).collect();
        let incidents = self.skips.take_unsaved();
        let HistoryParts { sequencer, coverage, schemas, index, .. } = &mut self.history;
        sequencer.progress.unbuilt_lookups = index.builds.tables().collect();
        schemas.store_added_versions(&mut self.store);
        self.store.save(CaptureState {
            watermark: sequencer.progress.watermark(),
            progress: &sequencer.progress,
            catalog: schemas.take_catalog(),
            skips: (incidents.count > 0).then_some(self.skips.ledger()),
            incidents: incidents.count,
            gap: incidents.gap,
            ended: schemas.take_ended_versions(),
            spans: coverage.take_unsaved_spans(),
            accounts: self.accounts.take_unsaved(),
            tables,
        });
        schemas.trim_cache();
        for table in changed_tables {
            if self.history.schemas.tables.get(table).is_none() {
                self.forget_dropped(table);
            }
        }
    }

    fn take_changed_tables(&mut self) -> BTreeSet<TableId> {
        let mut tables = self.history.coverage.take_unsaved_tables();
        tables.extend(self.history.stats.take_unsaved_tables());
        tables.extend(self.history.schemas.unsaved_tables());
        tables
    }

    fn forget_dropped(&mut self, table: TableId) {
        self.history.coverage.forget(table);
        self.history.stats.forget(table);
        self.history.index.forget(table);
        self.links.forget(table);
        self.snapshots.reset_backoff(table);
    }

    // The operations, each with the parts that it borrows.

    fn step_applier(&mut self) -> StepApplier<'_, S> {
        let Self { store, history, snapshots, links, skips, accounts, .. } = self;
        StepApplier { store, history, snapshots, links, skips, accounts }
    }

    fn chunk_applier(&mut self) -> ChunkApplier<'_, S> {
        let Self { store, history, snapshots, links, skips, .. } = self;
        ChunkApplier { history: history.edit(store), snapshots, links, skips }
    }

    fn spans(&mut self) -> SpanEditor<'_, S> {
        SpanEditor { history: self.history.edit(&mut self.store), snapshots: &mut self.snapshots }
    }

    fn scheduler(&mut self) -> SnapshotScheduler<'_> {
        SnapshotScheduler { history: &mut self.history, snapshots: &mut self.snapshots }
    }
}
