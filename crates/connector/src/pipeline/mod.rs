//! The three threads that feed one source's worker: the stream, the probe and the copy. Files need only one.
//!
//! None of them calls Postgres. Each hands its work over through a bounded queue and wakes the worker. The first error
//! ends the whole pipeline, and a new one starts from what was committed.

mod copy;
mod files;
mod live_host;
mod probe;
mod stream;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use client::options::SourceOptions;
use client::queries::Client;
use client::stream::{BinlogReader, ReplicaSettings};
use client::{Cancel, mysql_errors};
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use engine::capture::{Batch, Chunk, SnapshotRequest};
use engine::history::CatalogState;
use engine::session::{Pipeline, ProbeMessage, StreamMessage};
use model::dump::DumpProgress;
use model::error::{Error, ErrorCode, Result};
use model::layout::Layout;
use model::listing::Listing;
use model::position::Position;
use model::resume_point::ResumePoint;
use model::version::TableId;
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};

const QUEUED_BATCHES: usize = 32;
/// The stream waits while the queued batches hold more than this. One batch may be larger, as one row may.
const QUEUED_BYTES: usize = 16 << 20;
const CANCEL_CHECK: Duration = Duration::from_millis(50);

/// The catalogue as it was read when the source was added, so that DDL soon after does not hide what came before it.
#[derive(Serialize, Deserialize)]
pub struct CatalogSeed {
    pub patterns: String,
    pub listing: Listing,
    /// These are the tables of the source's dump.
    pub dump: Option<Listing>,
}

/// What the last commit left.
pub struct ResumeState {
    pub resume_point: ResumePoint,
    pub catalog: CatalogState,
    pub tables: Vec<Arc<Layout>>,
    pub seed: Option<CatalogSeed>,
    /// This is set until the source's dump is loaded.
    pub dump: Option<DumpProgress>,
}

/// The worker's ends of the queues. Dropping it stops the threads.
pub struct ThreadedPipeline {
    stream_messages: Receiver<StreamMessage>,
    chunks: Receiver<Chunk>,
    probe_messages: Receiver<ProbeMessage>,
    probe_requests: Sender<u64>,
    snapshot_requests: Sender<SnapshotRequest>,
    recheck_requests: Sender<TableId>,
    shared: Arc<PipelineState>,
}

/// What the worker and all threads share.
struct PipelineState {
    options: SourceOptions,
    spool_folder: PathBuf,
    cancel: Cancel,
    wake_worker: Box<dyn Fn() + Send + Sync>,
    /// This is the id of the one snapshot request that is still wanted.
    request_id: Mutex<Option<u64>>,
    received: Mutex<Option<Position>>,
    queued_bytes: Mutex<usize>,
    dequeued: Condvar,
}

impl ThreadedPipeline {
    /// The threads inherit the caller's signal mask.
    pub fn start(
        options: SourceOptions,
        resume: ResumeState,
        spool_folder: PathBuf,
        wake_worker: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let shared = Arc::new(PipelineState {
            options,
            spool_folder,
            cancel: Cancel::default(),
            wake_worker: Box::new(wake_worker),
            request_id: Mutex::default(),
            received: Mutex::default(),
            queued_bytes: Mutex::default(),
            dequeued: Condvar::new(),
        });
        let (stream_sender, stream_messages) = bounded(QUEUED_BATCHES);
        let (chunk_sender, chunks) = bounded(1);
        let (failures, probe_messages) = unbounded();
        let (probe_requests, probe_receiver) = unbounded();
        let (snapshot_requests, snapshot_receiver) = unbounded();
        let (recheck_requests, recheck_receiver) = unbounded();
        let probe_sender = failures.clone();
        if let Some(source) = shared.options.files.clone() {
            spawn("files", &shared, &failures, move |shared| {
                // No queue is to look as if its thread had ended.
                let _idle = (chunk_sender, snapshot_receiver, recheck_receiver);
                files::run(shared, &source, resume, &stream_sender, &probe_receiver, &probe_sender)
            });
        } else {
            spawn("stream", &shared, &failures, move |shared| {
                stream::run(shared, resume, &stream_sender, &recheck_receiver)
            });
            spawn("probe", &shared, &failures, move |shared| probe::run(shared, &probe_receiver, &probe_sender));
            spawn("copy", &shared, &failures, move |shared| copy::run(shared, &snapshot_receiver, &chunk_sender));
        }
        Self { stream_messages, chunks, probe_messages, probe_requests, snapshot_requests, recheck_requests, shared }
    }
}

// A request to a thread that has ended is dropped, since that thread's failure is on its way.
impl Pipeline for ThreadedPipeline {
    fn next_probe_message(&mut self) -> Option<ProbeMessage> {
        self.probe_messages.try_recv().ok()
    }

    fn next_stream_message(&mut self) -> Option<StreamMessage> {
        let message = self.stream_messages.try_recv().ok()?;
        if let StreamMessage::Batch(batch) = &message {
            *self.shared.queued_bytes.lock() -= batch.size();
            self.shared.dequeued.notify_one();
        }
        Some(message)
    }

    fn next_chunk(&mut self) -> Option<Chunk> {
        self.chunks.try_recv().ok()
    }

    fn has_more(&self) -> bool {
        !self.stream_messages.is_empty() || !self.chunks.is_empty()
    }

    fn received(&self) -> Option<Position> {
        self.shared.received.lock().clone()
    }

    fn probe(&mut self, request: u64) {
        _ = self.probe_requests.send(request);
    }

    fn copy(&mut self, request: SnapshotRequest) {
        self.keep_copying(Some(request.request_id));
        _ = self.snapshot_requests.send(request);
    }

    fn keep_copying(&mut self, request_id: Option<u64>) {
        *self.shared.request_id.lock() = request_id;
    }

    fn recheck_table(&mut self, table: TableId) {
        _ = self.recheck_requests.send(table);
    }
}

impl Drop for ThreadedPipeline {
    fn drop(&mut self) {
        self.shared.cancel.raise();
    }
}

impl PipelineState {
    fn connect(&self) -> Result<Client> {
        Client::connect(&self.options.endpoint, &self.cancel)
    }

    fn reader(&self, server_id: u32) -> BinlogReader {
        BinlogReader(ReplicaSettings {
            endpoint: self.options.endpoint.clone(),
            server_id,
            spool_folder: self.spool_folder.clone(),
            cancel: self.cancel.clone(),
            annotations: self.options.statements,
        })
    }

    fn send<T>(&self, queue: &Sender<T>, message: T) -> Result<()> {
        if queue.send(message).is_err() {
            self.cancel.raise();
        }
        (self.wake_worker)();
        self.cancel.check()
    }

    fn send_batch(&self, queue: &Sender<StreamMessage>, batch: Batch) -> Result<()> {
        if let Some(position) = batch.position() {
            *self.received.lock() = Some(position.clone());
        }
        *self.queued_bytes.lock() += batch.size();
        self.send(queue, StreamMessage::Batch(batch))?;
        let mut queued_bytes = self.queued_bytes.lock();
        while *queued_bytes > QUEUED_BYTES {
            self.dequeued.wait_for(&mut queued_bytes, CANCEL_CHECK);
            self.cancel.check()?;
        }
        Ok(())
    }
}

/// Runs `work`, and turns a panic into an error that names no value.
pub fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let hint = "This is a bug in mysql_cdc. Nothing is lost; please report it.";
        Err(Error::new(ErrorCode::Damaged, "reading from MySQL failed", "A reader thread panicked.", hint))
    })
}

fn spawn(
    name: &str,
    shared: &Arc<PipelineState>,
    failures: &Sender<ProbeMessage>,
    work: impl FnOnce(&PipelineState) -> Result<()> + Send + 'static,
) {
    let thread_shared = shared.clone();
    let thread_failures = failures.clone();
    let spawned = std::thread::Builder::new().name(name.into()).spawn(move || {
        if let Err(error) = contained(|| work(&thread_shared)) {
            _ = thread_shared.send(&thread_failures, failure_message(error));
        }
    });
    if let Err(cause) = spawned {
        let hint = "Raise the limit on processes or memory for Postgres.";
        let error = Error::new(ErrorCode::Unreachable, "cannot start a thread", cause.to_string(), hint);
        _ = shared.send(failures, ProbeMessage::Failed(error));
    }
}

fn failure_message(error: Error) -> ProbeMessage {
    if error.mysql_code == Some(mysql_errors::NO_BINLOG) {
        ProbeMessage::NoBinlog(error)
    } else {
        ProbeMessage::Failed(error)
    }
}
