//! Carries out the recorder's snapshot requests: reads a table, and hands it over in chunks of `jsonb` rows.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use client::mysql_errors::met_lock;
use client::queries::{Barrier, Client, CopyPlan};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use engine::capture::{Chunk, ChunkStatus, RowBuffer, SnapshotRequest, definitions_agree};
use engine::session::same_server;
use model::error::{ErrorCode, Result};
use model::jsonb::TooLarge;
use model::listing::Listed;
use model::position::Position;

use super::PipelineState;

const CHUNK_BYTES: usize = 2 << 20;
/// The connection is closed after this long without a request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
/// A table that is blocked for this long lets the others go first.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// After each chunk, a gentle request rests for so many times as long as the chunk took.
const REST_FACTOR: u32 = 3;
const LONGEST_REST: Duration = Duration::from_secs(1);

struct TableCopier<'a> {
    shared: &'a PipelineState,
    out: &'a Sender<Chunk>,
    request: &'a SnapshotRequest,
    estimated_rows: u64,
}

pub(super) fn run(shared: &PipelineState, requests: &Receiver<SnapshotRequest>, out: &Sender<Chunk>) -> Result<()> {
    let mut connected = None;
    loop {
        let request = match requests.recv_timeout(IDLE_TIMEOUT) {
            Ok(request) => request,
            Err(RecvTimeoutError::Timeout) => {
                connected = None;
                continue;
            }
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        let mut copy = TableCopier { shared, out, request: &request, estimated_rows: 0 };
        if !copy.is_wanted() {
            continue;
        }
        let client = match &mut connected {
            Some(client) => client,
            None => {
                let client = connected.insert(shared.connect()?);
                same_server(&request.barrier.server, &client.probe()?.server)?;
                client
            }
        };
        match copy.read(client) {
            Err(error) if matches!(error.code, ErrorCode::Query | ErrorCode::BadArgument) => {
                let lasting = !met_lock(&error);
                let error = format!("{} {}", error.detail, error.hint);
                copy.send(client.position()?, RowBuffer::default(), ChunkStatus::Failed { error, lasting })?;
            }
            result => result?,
        }
    }
}

impl TableCopier<'_> {
    fn is_wanted(&self) -> bool {
        *self.shared.request_id.lock() == Some(self.request.request_id)
    }

    fn send(&self, position: Position, rows: RowBuffer, status: ChunkStatus) -> Result<()> {
        let request_id = self.request.request_id;
        let chunk = Chunk { request_id, position, rows, estimated_rows: self.estimated_rows, status };
        self.shared.send(self.out, chunk)
    }

    fn read(&mut self, client: &mut Client) -> Result<()> {
        let layout = &self.request.layout;
        let name = layout.version.name.clone();
        let definition = match client.definition(&name)? {
            Some(Listed::Table(listed)) if definitions_agree(&layout.version.definition, &listed) => listed,
            // A table that was made under the stream's eyes needs no grant, and must not be broken for want of one.
            Some(Listed::Unreadable(error)) if self.request.is_check => {
                return self.send(
                    client.position()?,
                    RowBuffer::default(),
                    ChunkStatus::Failed { error, lasting: true },
                );
            }
            _ => return self.send(client.position()?, RowBuffer::default(), ChunkStatus::Outdated),
        };
        self.estimated_rows = client.estimate_rows(&name)?;
        let plan = CopyPlan { name, definition, columns: layout.indexes.clone() };
        if layout.has_key() { self.read_chunks(client, &plan) } else { self.read_keyless(client, &plan) }
    }

    fn read_chunks(&self, client: &mut Client, plan: &CopyPlan) -> Result<()> {
        let SnapshotRequest { layout, after, barrier, .. } = self.request;
        let barrier = Barrier { position: barrier.position.clone(), gtids: barrier.gtids.clone() };
        let mut cursor = after.clone().and_then(|cursor| serde_json::from_value(cursor).ok());
        let mut moved = Instant::now();
        while self.is_wanted() {
            let started = Instant::now();
            let mut rows = RowBuffer::default();
            let end = client.read_chunk(plan, cursor.as_ref(), &barrier, &mut |cells| {
                rows.push_with(|out| layout.write_row(cells, out))
            })?;
            if !end.blocked || rows.size() > 0 {
                moved = Instant::now();
            } else if moved.elapsed() > LONGEST_WAIT {
                let error = "An open transaction in MySQL holds a lock on the next row to copy. The copy continues \
                        when that transaction ends."
                    .into();
                return self.send(end.position, rows, ChunkStatus::Failed { error, lasting: false });
            } else {
                continue;
            }
            cursor = end.cursor;
            let Some(cursor) = &cursor else { return self.send(end.position, rows, ChunkStatus::Done) };
            let took = started.elapsed();
            self.send(end.position, rows, ChunkStatus::More(serde_json::to_value(cursor).ok()))?;
            if self.request.is_gentle {
                std::thread::sleep((REST_FACTOR * took).min(LONGEST_REST));
            }
        }
        Ok(())
    }

    fn read_keyless(&self, client: &mut Client, plan: &CopyPlan) -> Result<()> {
        let position = RefCell::new(None);
        let mut rows = RowBuffer::default();
        let send =
            |rows, status| position.borrow().clone().map_or(Ok(()), |position| self.send(position, rows, status));
        let mut at = |exact| {
            *position.borrow_mut() = Some(exact);
            _ = send(RowBuffer::default(), ChunkStatus::More(None));
        };
        let read = client.read_keyless(plan, &mut at, &mut |cells| {
            rows.push_with(|out| self.request.layout.write_row(cells, out))?;
            let given_up = rows.size() > CHUNK_BYTES
                && (send(std::mem::take(&mut rows), ChunkStatus::More(None)).is_err() || !self.is_wanted());
            // Only an error ends the read, and nobody is left to hear of it.
            if given_up { Err(TooLarge) } else { Ok(()) }
        });
        read.and_then(|()| send(rows, ChunkStatus::Done))
    }
}
