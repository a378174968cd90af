//! The second stage: steps and copied rows to history.
//!
//! It may commit only [between batches](Recorder::can_commit) that end at a commit of the source. So the watermark may
//! lag and never leads, and a recorder made from what is stored goes on exactly where the last commit left off.

mod cascade;
mod changes;
mod checks;
mod compare;
mod copy;
mod doubt;
mod lookup;
mod pace;
mod rekey;
mod saving;
mod spans;
mod timeline;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use checks::Findings;
pub use copy::{Chunk, ChunkStatus, SnapshotRequest};
use model::change::Seq;
use model::layout::Layout;
use model::ledger::{Ledger, Skip, SkipReason};
use model::position::{Position, Time};
use model::progress::{Commit, LogPoint, Progress};
use model::projection::Projection;
use model::span::{BreakCause, Span};
use model::version::{TableId, VersionId};
use rustc_hash::FxHashMap;
pub use timeline::StopAt;

use super::batch::{Batch, RowBuffer, Step};
use super::tables::Tables;
use crate::history::HistoryWriter;

/// This many skips with no captured event between them raise an [`SkipAlert`].
const SKIPS_IN_A_ROW: u64 = 100;

pub struct RecorderSettings {
    /// The recorder reads the time from this alone.
    pub clock: crate::clock::Clock,
    /// Whether tables are ever copied.
    pub copies: bool,
    /// How often each table is compared with MySQL unasked.
    pub verify_every: Option<Duration>,
    /// The option as it is written, and what it means.
    pub stop: Option<(String, StopAt)>,
}

/// What the last commit left.
pub struct StoredState {
    pub progress: Progress,
    /// `None` if it cannot be read.
    pub ledger: Option<Ledger>,
    pub tables: Vec<Arc<Layout>>,
    /// The last of each table.
    pub spans: Vec<Span>,
    /// Of each table: its rows, all that it ever had, and its changes.
    pub sizes: Vec<(TableId, i64, u64, u64)>,
}

/// Capture drops everything that it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SkipAlert(pub SkipReason);

/// What the recorder knows of one table, besides its schema.
#[derive(Default)]
struct Track {
    /// The last one, open or not.
    span: Option<Span>,
    lookups: Arc<[lookup::Lookup]>,
    /// Whether the key space is known to hold nothing but the rows of one pass of a copy.
    pristine: bool,
    /// About how many it has.
    rows: i64,
    /// Rows ever inserted or copied.
    added: u64,
    changes: u64,
    /// The last transaction whose cascades into it were incomplete.
    short_in: Option<Seq>,
    last_change: Option<Time>,
    /// By lookup, what is known of the foreign-key values that only a collation can match. It is read on first use.
    unclear_texts: FxHashMap<Vec<u8>, lookup::UnclearTexts>,
    pace: pace::Backoff,
}

pub struct Recorder<S> {
    pub store: S,
    settings: RecorderSettings,
    progress: Progress,
    ledger: Ledger,
    tables: Tables,
    tracks: FxHashMap<TableId, Track>,
    /// Captured tables whose last row in the feed is not a `gap`. Only these need anything written when all break.
    exposed: BTreeSet<TableId>,
    /// Tables with an open span and no base.
    unbased: BTreeSet<TableId>,
    unsaved: saving::Unsaved,
    projections: FxHashMap<(VersionId, VersionId), Arc<Projection>>,
    links: FxHashMap<TableId, Arc<[cascade::Link]>>,
    cursors: lookup::Cursors,
    copier: copy::Copier,
    checks: checks::Checks,
    timeline: timeline::Timeline,
    /// What is left of the batch in hand.
    steps: VecDeque<Step>,
    batch: Option<Batch>,
    /// Whether no step was taken since the last checkpoint.
    at_checkpoint: bool,
    skips_in_a_row: u64,
    alert: Option<SkipAlert>,
}

impl<S: HistoryWriter> Recorder<S> {
    pub fn new(store: S, settings: RecorderSettings, stored: StoredState) -> Self {
        let StoredState { mut progress, ledger, tables, spans, sizes } = stored;
        progress.stopped.take_if(|(option, _)| settings.stop.as_ref().is_none_or(|(now, _)| now != option));
        progress.finished &= progress.stopped.is_some();
        let mut recorder = Self {
            store,
            settings,
            timeline: timeline::Timeline::new(LogPoint::new(&progress.resume_point, None)),
            copier: copy::Copier::new(progress.resume_point.clone()),
            checks: checks::Checks::default(),
            progress,
            ledger: ledger.clone().unwrap_or_default(),
            tables: Tables::new(&tables),
            tracks: FxHashMap::default(),
            exposed: BTreeSet::new(),
            unbased: BTreeSet::new(),
            unsaved: saving::Unsaved::default(),
            projections: FxHashMap::default(),
            links: FxHashMap::default(),
            cursors: lookup::Cursors::default(),
            steps: VecDeque::new(),
            batch: None,
            at_checkpoint: true,
            skips_in_a_row: 0,
            alert: None,
        };
        for (table, rows, added, changes) in sizes {
            recorder.tracks.insert(table, Track { rows, added, changes, ..Track::default() });
        }
        for span in spans {
            if span.until.is_none() && !span.has_base() {
                recorder.unbased.insert(span.table);
            }
            recorder.track(span.table).span = Some(span.clone());
        }
        for layout in tables.iter().filter(|layout| layout.version.captured) {
            recorder.track(layout.version.table).lookups = lookup::Lookup::all_of(layout);
            recorder.expose(layout.version.table);
        }
        recorder.queue_checks_after_restart();
        if ledger.is_none() {
            recorder.count(Skip::new(SkipReason::UnreadablePreviousLedger));
        }
        recorder
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// How far the steps taken so far reach.
    pub fn position(&self) -> &Position {
        &self.timeline.place.position
    }

    pub fn wants_batch(&self) -> bool {
        self.batch.is_none()
    }

    pub fn take_batch(&mut self, mut batch: Batch) {
        self.steps = std::mem::take(&mut batch.steps).into();
        self.batch = Some(batch);
    }

    pub fn can_commit(&self) -> bool {
        self.at_checkpoint
    }

    pub fn take_alert(&mut self) -> Option<SkipAlert> {
        self.alert.take()
    }

    /// Whether [`advance`](Self::advance) would do anything.
    pub fn can_advance(&self) -> bool {
        self.piece_is_due() || (self.batch.is_some() && !self.is_held())
    }

    /// Takes the batch and the piece in hand as far as each lets the other go.
    pub fn advance(&mut self) {
        let mut batch = self.batch.take();
        loop {
            if self.piece_is_due() {
                self.apply_piece();
            }
            let Some(current) = batch.as_mut().filter(|_| !self.is_held()) else { break };
            if let Some(step) = self.steps.pop_front() {
                self.at_checkpoint = false;
                self.step(step, &current.rows, current.received);
            } else {
                current.end.take().into_iter().for_each(|checkpoint| self.checkpoint(checkpoint, current.received));
                batch = None;
            }
        }
        self.batch = batch;
    }

    fn step(&mut self, step: Step, rows: &RowBuffer, received: Instant) {
        match step {
            Step::Begin(commit) => self.begin(commit, received),
            Step::End => self.end(),
            Step::Rows { table, version, range, cascades } => match self.tables.get(table) {
                Some(layout) if layout.version.id == version => {
                    self.skips_in_a_row = 0;
                    self.rows(&layout, rows.changes(range), cascades);
                }
                Some(layout) => self.unhandled(&layout, "the table was altered under a prepared XA transaction"),
                None => {}
            },
            Step::Statement(text) => self.statement(text),
            Step::Skip(skip) => self.count(skip),
            Step::Miss(table, cause) => self.miss(table, &cause),
            Step::MissAll(cause) => self.break_all(&cause),
            Step::Doubt(table, cause) => {
                if let Some(layout) = self.tables.get(table) {
                    self.doubt(&layout, BreakCause::trouble(cause));
                }
            }
            Step::DoubtAll(cause) => self.doubt_all(&cause),
            Step::Outage(outage) => self.outage(outage),
            Step::Define { layout, ddl, contents } => self.define(layout, ddl, contents),
            Step::Drop { table, ddl } => self.drop_table(table, ddl),
            Step::Prepare { xid, part } => self.store.add_prepared(&xid, &part),
            Step::Settle { xid, commit: false } => while self.store.take_prepared(&xid).is_some() {},
            Step::Settle { xid, commit: true } => self.commit_prepared(&xid, received),
        }
    }

    fn commit_prepared(&mut self, xid: &str, received: Instant) {
        let mut whole = None;
        while let Some(part) = self.store.take_prepared(xid) {
            let part = Batch::from_part(part);
            whole = Some(part.is_some() && whole != Some(false));
            if let Some(Batch { steps, rows, .. }) = part {
                steps.into_iter().for_each(|step| self.step(step, &rows, received));
            }
        }
        if whole != Some(true) {
            let cause = "an XA transaction was committed whose rows were logged before capture began";
            self.count(Skip::new(SkipReason::UnhandledRowEvent).with_detail(cause));
            self.break_all(cause);
        }
    }

    fn count(&mut self, mut skip: Skip) {
        let commit = self.timeline.commit.clone().unwrap_or_else(|| Commit::synthetic(self.timeline.place.clone()));
        skip.connection_id = skip.connection_id.or(commit.connection_id);
        self.skips_in_a_row += 1;
        if self.skips_in_a_row == SKIPS_IN_A_ROW {
            self.alert = Some(SkipAlert(skip.reason));
        }
        self.ledger.count(skip, &commit.place.position, self.progress.clock);
        self.unsaved.incidents += 1;
    }

    /// Drops a change that cannot be completed.
    fn unhandled(&mut self, layout: &Layout, detail: &str) {
        let reason = SkipReason::UnhandledRowEvent;
        if layout.version.captured {
            self.count(Skip { tables: vec![layout.version.name.to_string()], ..Skip::new(reason).with_detail(detail) });
        }
        self.miss(layout.version.table, reason.cause());
    }

    fn track(&mut self, table: TableId) -> &mut Track {
        self.tracks.entry(table).or_default()
    }

    /// The open one.
    fn span(&self, table: TableId) -> Option<&Span> {
        self.tracks.get(&table)?.span.as_ref().filter(|span| span.until.is_none())
    }

    fn since(&self, table: TableId) -> Seq {
        self.span(table).map_or(Seq::MAX, |span| span.since)
    }
}
