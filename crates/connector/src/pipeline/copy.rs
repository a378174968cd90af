//! Carries out the recorder's orders: reads a table, and hands it over in pieces of `jsonb` rows.

use std::cell::RefCell;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use client::queries::{Barrier, Client, CopyPlan};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use engine::capture::{Chunk, ChunkStatus, RowBuffer, SnapshotRequest, agrees};
use model::error::{Error, ErrorCode};
use model::jsonb::TooLarge;
use model::listing::Listed;
use model::position::Position;

use super::{Shared, same_server};

const PIECE_BYTES: usize = 2 << 20;
/// The connection is closed after this long without an order.
const LINGER: Duration = Duration::from_secs(2);
/// A table that is blocked for this long lets the others go first.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// After each chunk, a gentle order rests for so many times as long as the chunk took.
const REST_FACTOR: u32 = 3;
const LONGEST_REST: Duration = Duration::from_secs(1);
/// Lock wait timeout, deadlock, and a lock that `NOWAIT` did not get.
const LOCK_ERRORS: [u16; 3] = [1205, 1213, 3572];

struct Copy<'a> {
    shared: &'a Shared,
    out: &'a Sender<Chunk>,
    order: &'a SnapshotRequest,
    estimated_rows: u64,
}

pub(super) fn run(shared: &Shared, orders: &Receiver<SnapshotRequest>, out: &Sender<Chunk>) -> Result<(), Error> {
    let mut connected = None;
    loop {
        let order = match orders.recv_timeout(LINGER) {
            Ok(order) => order,
            Err(RecvTimeoutError::Timeout) => {
                connected = None;
                continue;
            }
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        let mut copy = Copy { shared, out, order: &order, estimated_rows: 0 };
        if !copy.is_wanted() {
            continue;
        }
        let client = match &mut connected {
            Some(client) => client,
            None => {
                let client = connected.insert(shared.connect()?);
                same_server(&order.barrier.server, &client.probe()?.server)?;
                client
            }
        };
        match copy.read(client) {
            Err(error) if matches!(error.code, ErrorCode::Query | ErrorCode::BadArgument) => {
                let lasting = error.mysql_code.is_none_or(|code| !LOCK_ERRORS.contains(&code));
                let error = format!("{} {}", error.detail, error.hint);
                copy.send(client.position()?, RowBuffer::default(), ChunkStatus::Failed { error, lasting })?;
            }
            result => result?,
        }
    }
}

impl Copy<'_> {
    fn is_wanted(&self) -> bool {
        self.shared.request_id.load(Ordering::Relaxed) == self.order.request_id
    }

    fn send(&self, position: Position, rows: RowBuffer, ending: ChunkStatus) -> Result<(), Error> {
        let piece =
            Chunk { request_id: self.order.request_id, position, rows, estimated_rows: self.estimated_rows, ending };
        self.shared.send(self.out, piece)
    }

    fn read(&mut self, client: &mut Client) -> Result<(), Error> {
        let layout = &self.order.layout;
        let name = layout.version.name.clone();
        let definition = match client.definition(&name)? {
            Some(Listed::Table(listed)) if agrees(&layout.version.definition, &listed) => listed,
            // A table that was made under the stream's eyes needs no grant, and must not be broken for want of one.
            Some(Listed::Unreadable(error)) if self.order.is_check => {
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
        if layout.has_key() { self.read_chunks(client, &plan) } else { self.read_whole(client, &plan) }
    }

    fn read_chunks(&self, client: &mut Client, plan: &CopyPlan) -> Result<(), Error> {
        let SnapshotRequest { layout, after, barrier, .. } = self.order;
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
                let error =
                    "An open transaction in MySQL holds a lock on its next row. The copy goes on when that ends."
                        .into();
                return self.send(end.position, rows, ChunkStatus::Failed { error, lasting: false });
            } else {
                continue;
            }
            cursor = end.cursor;
            let Some(cursor) = &cursor else { return self.send(end.position, rows, ChunkStatus::Done) };
            let took = started.elapsed();
            self.send(end.position, rows, ChunkStatus::More(serde_json::to_value(cursor).ok()))?;
            if self.order.is_gentle {
                std::thread::sleep((REST_FACTOR * took).min(LONGEST_REST));
            }
        }
        Ok(())
    }

    fn read_whole(&self, client: &mut Client, plan: &CopyPlan) -> Result<(), Error> {
        let (position, mut rows) = (RefCell::new(None), RowBuffer::default());
        let send =
            |rows, ending| position.borrow().clone().map_or(Ok(()), |position| self.send(position, rows, ending));
        let mut at = |exact| {
            *position.borrow_mut() = Some(exact);
            _ = send(RowBuffer::default(), ChunkStatus::More(None));
        };
        let read = client.read_whole(plan, &mut at, &mut |cells| {
            rows.push_with(|out| self.order.layout.write_row(cells, out))?;
            let given_up = rows.size() > PIECE_BYTES
                && (send(std::mem::take(&mut rows), ChunkStatus::More(None)).is_err() || !self.is_wanted());
            // Only an error ends the read, and nobody is left to hear of it.
            if given_up { Err(TooLarge) } else { Ok(()) }
        });
        read.and_then(|()| send(rows, ChunkStatus::Done))
    }
}
