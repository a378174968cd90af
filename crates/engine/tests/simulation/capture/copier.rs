//! Reads tables in tiny chunks, with all the freedom that the real copy thread has.
//!
//! A chunk may be *early*: it shows any state from the request's barrier on, since MySQL logs a transaction before
//! queries see it. It may be *late*: it is handed over after more transactions, or after its request was given up.

use std::collections::VecDeque;

use engine::capture::{Chunk, ChunkStatus, RowBuffer, SnapshotRequest, definitions_agree};
use fastrand::Rng;
use model::jsonb::{Cells, Kind, write_integer};
use model::layout::Layout;

use super::catalog;
use super::queues::PipelineQueues;
use crate::mysql::database::{ModelRow, ModelTable, ModelValue};
use crate::mysql::server::{EntryContents, ModelServer};

const MOST_ROWS: usize = 6;

#[derive(Default)]
pub struct SimulatedCopier {
    /// Its `after` moves on with each chunk.
    request: Option<SnapshotRequest>,
    /// These chunks have been read, and not handed over yet.
    unsent: VecDeque<Chunk>,
    /// Queries see the entries up to this one.
    visible: usize,
}

impl SimulatedCopier {
    /// Hands a chunk over, or else reads the next.
    pub fn step(&mut self, server: &ModelServer, queues: &mut PipelineQueues, dice: &mut Rng) {
        if self.unsent.is_empty() {
            let request = queues.snapshot_request.take().or(self.request.take());
            self.request = None;
            if let Some(request) = request.filter(|request| Some(request.request_id) == queues.wanted_request) {
                self.read(server, request, dice);
            }
        }
        if queues.chunk.is_none() && dice.u8(..4) > 0 {
            queues.chunk = self.unsent.pop_front();
        }
    }

    fn read(&mut self, server: &ModelServer, mut request: SnapshotRequest, dice: &mut Rng) {
        let version = &request.layout.version;
        let listed = catalog::definition(&server.last().database, &version.name);
        if !listed.is_some_and(|listed| definitions_agree(&version.definition, &listed)) {
            return self.push(server, &request, &[], ChunkStatus::Outdated);
        }
        if dice.u8(..40) == 0 {
            let status = ChunkStatus::Failed { error: "A row is locked.".into(), lasting: false };
            return self.push(server, &request, &[], status);
        }

        if !request.layout.has_key() {
            let table = server.last().database.named(&version.name.table).unwrap();
            self.push(server, &request, &[], ChunkStatus::More(None));
            for rows in Vec::from_iter(&table.rows).chunks(dice.usize(2..=MOST_ROWS)) {
                self.push(server, &request, rows, ChunkStatus::More(None));
            }
            return self.push(server, &request, &[], ChunkStatus::Done);
        }

        self.advance_visibility(server, &request, dice);
        let table = server.log[self.visible].database.named(&version.name.table).unwrap();
        let after: Option<Vec<i32>> = request.after.take().map(|cursor| serde_json::from_value(cursor).unwrap());
        let mut rows = Vec::from_iter(table.rows.iter().filter(|row| Some(cursor_at(table, row)) > after));
        rows.sort_by_cached_key(|row| cursor_at(table, row));
        let limit = dice.usize(1..=MOST_ROWS);
        if rows.len() < limit {
            return self.push(server, &request, &rows, ChunkStatus::Done);
        }
        request.after = Some(cursor_at(table, rows[limit - 1]).into());
        self.push(server, &request, &rows[..limit], ChunkStatus::More(request.after.clone()));
        self.request = Some(request);
    }

    /// Only transactions of rows can be logged and not yet visible.
    fn advance_visibility(&mut self, server: &ModelServer, request: &SnapshotRequest, dice: &mut Rng) {
        let last_other = server.log.iter().rposition(|entry| !matches!(entry.contents, EntryContents::Rows(_)));
        let earliest = self.visible.max(server.moment_at(&request.barrier.position)).max(last_other.unwrap());
        self.visible = if dice.bool() { earliest } else { dice.usize(earliest..=server.now()) };
    }

    fn push(&mut self, server: &ModelServer, request: &SnapshotRequest, rows: &[&ModelRow], status: ChunkStatus) {
        trace!("chunk of request {} at {}: {rows:?}", request.request_id, server.now());
        self.unsent.push_back(Chunk {
            request_id: request.request_id,
            position: server.last().end.clone(),
            rows: encode(&request.layout, rows),
            estimated_rows: MOST_ROWS as u64,
            status,
        });
    }
}

fn cursor_at(table: &ModelTable, row: &ModelRow) -> Vec<i32> {
    let number = |value| match value {
        ModelValue::Int(number) => number,
        other => panic!("a key holds {other:?}"),
    };
    table.key_of(row).into_iter().map(number).collect()
}

fn encode(layout: &Layout, rows: &[&ModelRow]) -> RowBuffer {
    let mut buffer = RowBuffer::default();
    for row in rows {
        let mut cells = Cells::default();
        for column in layout.columns() {
            let write = |out: &mut Vec<u8>| match row[column.name.as_str()] {
                ModelValue::Int(number) => write_integer(number < 0, number.unsigned_abs().into(), out),
                _ => Kind::Null,
            };
            cells.push_with(|out| Ok::<_, ()>(write(out))).unwrap();
        }
        buffer.push_with(|out| layout.write_row(&cells, out)).unwrap();
    }
    buffer
}
