//! A source without Postgres: the pipeline and the recorder, over a store that notes what it is given.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use client::options::{SourceOptions, parse_url};
use client::stream::Start;
use connector::files::locate;
use connector::pipeline::{ResumeState, ThreadedPipeline};
use engine::capture::{Recorder, RecorderSettings};
use engine::history::{CaptureState, CatalogState, HistoryWriter, StoredState};
use engine::session::{Pipeline, ProbeMessage, StreamMessage};
use model::change::{Change, Op, Seq};
use model::error::Error;
use model::jsonb::Container;
use model::layout::Layout;
use model::ledger::{Ledger, SkipReason};
use model::position::Time;
use model::progress::{Commit, Progress};
use model::resume_point::ResumePoint;
use model::span::Span;
use model::version::{TableId, Version, VersionId};

/// Keeps no rows, so it serves no cascade and no partial image.
#[derive(Default)]
pub struct Notes {
    /// Each change of a row, as its kind and its image.
    pub rows: Vec<String>,
    pub times: Vec<Time>,
    pub gaps: Vec<String>,
    time: Time,
    ledger: Ledger,
    catalog: CatalogState,
    versions: BTreeMap<VersionId, Version>,
    spans: BTreeMap<TableId, Span>,
    prepared: Vec<(String, Vec<u8>)>,
}

pub struct FileCapture {
    options: SourceOptions,
    pipeline: ThreadedPipeline,
    recorder: Recorder<Notes>,
    requests: u64,
}

pub fn options(url: &str) -> SourceOptions {
    SourceOptions::parse(&parse_url(url).unwrap()).unwrap()
}

impl FileCapture {
    pub fn of_files(path: &Path, parameters: &str, start: &Start) -> Self {
        let options = options(&format!("file://{}?{parameters}", path.display()));
        let (resume_point, time) = locate(&options, start, &client::Cancel::default()).unwrap();
        Self::new(options, resume_point, time)
    }

    pub fn new(options: SourceOptions, resume_point: ResumePoint, time: Time) -> Self {
        Self::resume(options, Progress::starting_at(resume_point, time), Notes::default())
    }

    fn resume(options: SourceOptions, progress: Progress, notes: Notes) -> Self {
        let tables = Vec::from_iter(notes.versions.values().map(|version| Arc::new(Layout::new(version.clone()))));
        let (resume_point, catalog) = (progress.resume_point.clone(), notes.catalog.clone());
        let resume = ResumeState { resume_point, catalog, tables: tables.clone(), seed: None, dump: None };
        let pipeline = ThreadedPipeline::start(options.clone(), resume, std::env::temp_dir(), || ());
        let (ledger, spans) = (Some(notes.ledger.clone()), notes.spans.values().cloned().collect());
        let stored = StoredState { progress, ledger, tables, spans, sizes: Vec::new() };
        let recorder = Recorder::new(
            notes,
            RecorderSettings { clock: Default::default(), copies: false, verify_every: None, stop: None },
            stored,
        );
        Self { options, pipeline, recorder, requests: 0 }
    }

    pub fn restart(self) -> Self {
        Self::resume(self.options, self.recorder.progress().clone(), self.recorder.store)
    }

    pub fn sync(&mut self) -> Result<&Notes, Error> {
        self.requests += 1;
        self.pipeline.probe(self.requests);
        let (mut goal, mut probed, mut open) = (None, false, self.requests > 1);
        while !(open
            && self.recorder.can_commit()
            && goal.as_ref().is_some_and(|goal| self.recorder.position() >= goal))
        {
            while let Some(message) = self.pipeline.next_probe_message() {
                match message {
                    ProbeMessage::Probe { probe, asked, request, .. } => {
                        self.recorder.set_source_clock(probe.time, asked);
                        goal = goal.or((request == self.requests).then_some(probe.position));
                        probed = true;
                    }
                    ProbeMessage::Failed(error) | ProbeMessage::NoBinlog(error) => return Err(error),
                    ProbeMessage::Settings { .. } | ProbeMessage::Connections(_) => {}
                }
            }
            match probed.then(|| self.pipeline.next_stream_message()).flatten() {
                Some(StreamMessage::Batch(batch)) => {
                    self.recorder.take_batch(batch);
                    open = true;
                }
                Some(StreamMessage::Lost { cause, resume_point, time }) => {
                    self.recorder.lost(cause, resume_point, time)
                }
                Some(StreamMessage::Moved(_)) => {}
                None => std::thread::sleep(Duration::from_millis(5)),
            }
            self.recorder.advance();
            if open && self.recorder.can_commit() {
                self.recorder.save();
            }
        }
        Ok(self.notes())
    }

    pub fn notes(&self) -> &Notes {
        &self.recorder.store
    }
}

impl Notes {
    pub fn skips(&self) -> Vec<SkipReason> {
        self.ledger.0.keys().copied().collect()
    }

    /// The tables that can be read whole at the end.
    pub fn based(&self) -> Vec<&str> {
        let based = |span: &Span| span.has_base() && span.until.is_none();
        let tables = self.versions.values().filter(|version| self.spans.get(&version.table).is_some_and(based));
        let mut names = Vec::from_iter(tables.map(|version| version.name.table.as_str()));
        names.sort_unstable();
        names
    }
}

impl HistoryWriter for Notes {
    fn add_change(&mut self, change: Change<&[u8]>) {
        if matches!(change.op, Op::Insert | Op::Update | Op::Delete) {
            self.rows.push(format!("{} {}", change.op.name(), Container(change.image).document().to_json()));
            self.times.push(self.time);
        }
    }

    fn add_transaction(&mut self, _: Seq, commit: &Commit) {
        self.time = commit.time;
    }

    fn add_statement(&mut self, _: Seq, _: Seq, _: &str) {}

    fn add_version(&mut self, layout: &Layout, _: Seq) {
        self.versions.insert(layout.version.id, layout.version.clone());
    }

    fn last_seq(&mut self, _: &[u8]) -> Option<Seq> {
        None
    }

    fn change(&mut self, _: &[u8], _: Seq) -> Option<Change<Vec<u8>>> {
        None
    }

    fn live_rows(&mut self, _: &[u8], _: &[u8], _: Seq) -> Vec<Change<Vec<u8>>> {
        Vec::new()
    }

    fn layout(&mut self, version: VersionId) -> Arc<Layout> {
        Arc::new(Layout::new(self.versions[&version].clone()))
    }

    fn add_entry(&mut self, _: &[u8]) {}

    fn remove_entry(&mut self, _: &[u8]) {}

    fn entries(&mut self, _: &[u8], _: &[u8], _: usize) -> Vec<Vec<u8>> {
        Vec::new()
    }

    fn clear_entries(&mut self, _: &[u8]) {}

    fn add_prepared(&mut self, xid: &str, part: &[u8]) {
        self.prepared.push((xid.into(), part.into()));
    }

    fn take_prepared(&mut self, xid: &str) -> Option<Vec<u8>> {
        self.prepared.iter().position(|(own, _)| own == xid).map(|place| self.prepared.remove(place).1)
    }

    fn clear_prepared(&mut self) {
        self.prepared.clear();
    }

    fn save(&mut self, save: CaptureState<'_>) {
        self.gaps.extend(save.gap.clone());
        self.ledger = save.skips.unwrap_or(&self.ledger).clone();
        self.catalog = save.catalog.as_ref().unwrap_or(&self.catalog).clone();
        self.versions.retain(|id, _| save.ended.iter().all(|(ended, _)| ended != id));
        self.spans.extend(save.spans.iter().map(|span| (span.table, span.clone())));
    }
}
