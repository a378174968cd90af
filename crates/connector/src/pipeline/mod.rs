//! The three threads that feed one source's worker: the stream, the probe and the copy. Files need only one.
//!
//! None of them calls Postgres. Each hands its work over through a bounded queue and rings the worker's bell. The first
//! error ends the whole pipeline, and a new one starts from what was committed.

mod copy;
mod files;
mod inquiry;
mod probe;
mod stream;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use client::Cancel;
use client::options::SourceOptions;
use client::queries::{Client, PreflightCheck};
use client::stream::BinlogReader;
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use engine::capture::{Batch, Chunk, SnapshotRequest};
use engine::history::CatalogState;
use model::error::{Error, ErrorCode};
use model::layout::Layout;
use model::listing::Listing;
use model::position::{Position, Time};
use model::probe::Probe;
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
}

/// What the last commit left.
pub struct ResumeState {
    pub resume_point: ResumePoint,
    pub catalog: CatalogState,
    pub tables: Vec<Arc<Layout>>,
    pub seed: Option<CatalogSeed>,
}

pub enum StreamMessage {
    /// The log goes on elsewhere, with nothing missing.
    Moved(ResumePoint),
    Lost {
        cause: String,
        resume_point: ResumePoint,
        time: Time,
    },
    Batch(Batch),
}

/// Whether the server logs all that it changes, as a probe found it.
#[derive(Default)]
pub struct Logging {
    /// Why it does not, for as long as the cause lasts.
    pub lapse: Option<String>,
    /// How far it has replicated, if it does not log what it replicates.
    pub replicated: Option<String>,
}

pub enum ProbeMessage {
    /// `request` is the last one that was made before MySQL was asked.
    Probe {
        probe: Probe,
        logging: Logging,
        asked: Instant,
        request: u64,
    },
    Settings {
        failed: Vec<PreflightCheck>,
        retention: Option<Duration>,
    },
    Failed(Error),
}

pub struct Pipeline {
    stream: Receiver<StreamMessage>,
    pub pieces: Receiver<Chunk>,
    pub news: Receiver<ProbeMessage>,
    requests: Sender<u64>,
    orders: Sender<SnapshotRequest>,
    reviews: Sender<TableId>,
    shared: Arc<Shared>,
}

struct Shared {
    options: SourceOptions,
    spool_folder: PathBuf,
    cancel: Cancel,
    bell: Box<dyn Fn() + Send + Sync>,
    request_id: AtomicU64,
    received: Mutex<Option<Position>>,
    queued_bytes: Mutex<usize>,
    dequeued: Condvar,
}

impl Pipeline {
    /// The threads inherit the caller's signal mask.
    pub fn start(
        options: SourceOptions,
        resume: ResumeState,
        spool_folder: PathBuf,
        bell: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let shared = Arc::new(Shared {
            options,
            spool_folder,
            cancel: Cancel::default(),
            bell: Box::new(bell),
            request_id: AtomicU64::default(),
            received: Mutex::default(),
            queued_bytes: Mutex::default(),
            dequeued: Condvar::new(),
        });
        let ((streamed, stream), (copied, pieces), (tell, news)) = (bounded(QUEUED_BATCHES), bounded(1), unbounded());
        let ((requests, requested), (orders, ordered), (reviews, to_review)) = (unbounded(), unbounded(), unbounded());
        let probed = tell.clone();
        if let Some(source) = shared.options.files.clone() {
            spawn("files", &shared, &tell, move |shared| {
                // No queue is to look as if its thread had ended.
                let _idle = (copied, ordered, to_review);
                files::run(shared, &source, resume, &streamed, &requested, &probed)
            });
        } else {
            spawn("stream", &shared, &tell, move |shared| stream::run(shared, resume, &streamed, &to_review));
            spawn("probe", &shared, &tell, move |shared| probe::run(shared, &requested, &probed));
            spawn("copy", &shared, &tell, move |shared| copy::run(shared, &ordered, &copied));
        }
        Self { stream, pieces, news, requests, orders, reviews, shared }
    }

    /// The stream's next message, if one is waiting.
    pub fn take_streamed(&self) -> Option<StreamMessage> {
        let streamed = self.stream.try_recv().ok()?;
        if let StreamMessage::Batch(batch) = &streamed {
            *self.shared.queued_bytes.lock() -= batch.size();
            self.shared.dequeued.notify_one();
        }
        Some(streamed)
    }

    pub fn has_more(&self) -> bool {
        !self.stream.is_empty() || !self.pieces.is_empty()
    }

    /// Has the server's position read at once.
    pub fn probe(&self, request: u64) {
        _ = self.requests.send(request);
    }

    pub fn copy(&self, order: SnapshotRequest) {
        self.set_request_id(order.request_id);
        _ = self.orders.send(order);
    }

    /// Any other order is given up.
    pub fn set_request_id(&self, request_id: u64) {
        self.shared.request_id.store(request_id, Ordering::Relaxed);
    }

    pub fn review(&self, table: TableId) {
        _ = self.reviews.send(table);
    }

    pub fn received(&self) -> Option<Position> {
        self.shared.received.lock().clone()
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.shared.cancel.raise();
    }
}

impl Shared {
    fn connect(&self) -> Result<Client, Error> {
        Client::connect(&self.options.endpoint, &self.cancel)
    }

    fn reader(&self, server_id: u32) -> BinlogReader {
        let (endpoint, spool_folder) = (self.options.endpoint.clone(), self.spool_folder.clone());
        BinlogReader {
            endpoint,
            server_id,
            spool_folder,
            cancel: self.cancel.clone(),
            annotations: self.options.statements,
        }
    }

    fn send<T>(&self, queue: &Sender<T>, message: T) -> Result<(), Error> {
        if queue.send(message).is_err() {
            self.cancel.raise();
        }
        (self.bell)();
        self.cancel.check()
    }

    fn send_batch(&self, queue: &Sender<StreamMessage>, batch: Batch) -> Result<(), Error> {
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
pub fn contained<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let hint = "This is a bug in mysql_cdc. Nothing is lost; please report it.";
        Err(Error::new(ErrorCode::Damaged, "reading from MySQL failed", "A reader thread panicked.", hint))
    })
}

fn spawn(
    name: &str,
    shared: &Arc<Shared>,
    news: &Sender<ProbeMessage>,
    work: impl FnOnce(&Shared) -> Result<(), Error> + Send + 'static,
) {
    let (inner, tell) = (shared.clone(), news.clone());
    let spawned = std::thread::Builder::new().name(name.into()).spawn(move || {
        if let Err(error) = contained(|| work(&inner)) {
            _ = inner.send(&tell, ProbeMessage::Failed(error));
        }
    });
    if let Err(error) = spawned {
        let hint = "Raise the limit on processes or memory for Postgres.";
        _ = shared.send(
            news,
            ProbeMessage::Failed(Error::new(ErrorCode::Unreachable, "cannot start a thread", error.to_string(), hint)),
        );
    }
}

/// Positions of two servers do not compare, so all connections must reach the same one.
pub fn same_server(expected: &str, found: &str) -> Result<(), Error> {
    if expected == found {
        return Ok(());
    }
    let detail = format!("One connection reached server {expected}, another {found}.");
    let hint = "Point the source at one server, not at a load balancer.";
    Err(Error::new(ErrorCode::Unreachable, "another MySQL server answered", detail, hint))
}
