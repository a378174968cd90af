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

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};

use super::client::{Check, Client, Probe};
use super::log::Reader;
use super::options::Options;
use super::{Cancel, ErrorClass, SourceError};
use crate::capture::{Batch, Catalog, Order, Piece};
use crate::model::bookmark::Bookmark;
use crate::model::layout::Layout;
use crate::model::listing::Listing;
use crate::model::position::{Position, Time};
use crate::model::version::TableId;

const QUEUED_BATCHES: usize = 32;
/// The stream waits while the queued batches hold more than this. One batch may be larger, as one row may.
const QUEUED_BYTES: usize = 16 << 20;
const CANCEL_CHECK: Duration = Duration::from_millis(50);

/// The catalogue as it was read when the source was added, so that DDL soon after does not hide what came before it.
#[derive(Serialize, Deserialize)]
pub struct Seed {
    pub patterns: String,
    pub listing: Listing,
}

/// What the last commit left.
pub struct Resume {
    pub bookmark: Bookmark,
    pub catalog: Catalog,
    pub tables: Vec<Arc<Layout>>,
    pub seed: Option<Seed>,
}

pub enum Streamed {
    /// The log goes on elsewhere, with nothing missing.
    Moved(Bookmark),
    Lost {
        cause: String,
        bookmark: Bookmark,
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

pub enum News {
    /// `request` is the last one that was made before MySQL was asked.
    Probe {
        probe: Probe,
        logging: Logging,
        asked: Instant,
        request: u64,
    },
    Settings {
        failed: Vec<Check>,
        retention: Option<Duration>,
    },
    Failed(SourceError),
}

pub struct Pipeline {
    stream: Receiver<Streamed>,
    pub pieces: Receiver<Piece>,
    pub news: Receiver<News>,
    requests: Sender<u64>,
    orders: Sender<Order>,
    reviews: Sender<TableId>,
    shared: Arc<Shared>,
}

struct Shared {
    options: Options,
    spool_folder: PathBuf,
    cancel: Cancel,
    bell: Box<dyn Fn() + Send + Sync>,
    ticket: AtomicU64,
    received: Mutex<Option<Position>>,
    queued_bytes: Mutex<usize>,
    dequeued: Condvar,
}

impl Pipeline {
    /// The threads inherit the caller's signal mask.
    pub fn start(
        options: Options,
        resume: Resume,
        spool_folder: PathBuf,
        bell: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let shared = Arc::new(Shared {
            options,
            spool_folder,
            cancel: Cancel::default(),
            bell: Box::new(bell),
            ticket: AtomicU64::default(),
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
    pub fn take_streamed(&self) -> Option<Streamed> {
        let streamed = self.stream.try_recv().ok()?;
        if let Streamed::Batch(batch) = &streamed {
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

    pub fn copy(&self, order: Order) {
        self.set_ticket(order.ticket);
        _ = self.orders.send(order);
    }

    /// Any other order is given up.
    pub fn set_ticket(&self, ticket: u64) {
        self.shared.ticket.store(ticket, Ordering::Relaxed);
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
    fn connect(&self) -> Result<Client, SourceError> {
        Client::connect(&self.options.endpoint, &self.cancel)
    }

    fn reader(&self, server_id: u32) -> Reader {
        let (endpoint, spool_folder) = (self.options.endpoint.clone(), self.spool_folder.clone());
        Reader { endpoint, server_id, spool_folder, cancel: self.cancel.clone(), annotations: self.options.statements }
    }

    fn send<T>(&self, queue: &Sender<T>, message: T) -> Result<(), SourceError> {
        if queue.send(message).is_err() {
            self.cancel.raise();
        }
        (self.bell)();
        self.cancel.check()
    }

    fn send_batch(&self, queue: &Sender<Streamed>, batch: Batch) -> Result<(), SourceError> {
        if let Some(position) = batch.position() {
            *self.received.lock() = Some(position.clone());
        }
        *self.queued_bytes.lock() += batch.size();
        self.send(queue, Streamed::Batch(batch))?;
        let mut queued_bytes = self.queued_bytes.lock();
        while *queued_bytes > QUEUED_BYTES {
            self.dequeued.wait_for(&mut queued_bytes, CANCEL_CHECK);
            self.cancel.check()?;
        }
        Ok(())
    }
}

/// Runs `work`, and turns a panic into an error that names no value.
pub fn contained<T>(work: impl FnOnce() -> Result<T, SourceError>) -> Result<T, SourceError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let hint = "This is a bug in mysql_cdc. Nothing is lost; please report it.";
        Err(SourceError::new(ErrorClass::Damaged, "reading from MySQL failed", "A reader thread panicked.", hint))
    })
}

fn spawn(
    name: &str,
    shared: &Arc<Shared>,
    news: &Sender<News>,
    work: impl FnOnce(&Shared) -> Result<(), SourceError> + Send + 'static,
) {
    let (inner, tell) = (shared.clone(), news.clone());
    let spawned = std::thread::Builder::new().name(name.into()).spawn(move || {
        if let Err(error) = contained(|| work(&inner)) {
            _ = inner.send(&tell, News::Failed(error));
        }
    });
    if let Err(error) = spawned {
        let hint = "Raise the limit on processes or memory for Postgres.";
        _ = shared.send(
            news,
            News::Failed(SourceError::new(ErrorClass::Unreachable, "cannot start a thread", error.to_string(), hint)),
        );
    }
}

/// Positions of two servers do not compare, so all connections must reach the same one.
pub fn same_server(expected: &str, found: &str) -> Result<(), SourceError> {
    if expected == found {
        return Ok(());
    }
    let detail = format!("One connection reached server {expected}, another {found}.");
    let hint = "Point the source at one server, not at a load balancer.";
    Err(SourceError::new(ErrorClass::Unreachable, "another MySQL server answered", detail, hint))
}
