//! Feeds the model's binlog to the real assembler and decoder, as the connector's stream thread does.

use std::ops::RangeInclusive;

use binlog::events::{Assembler, Transaction};
use engine::capture::{Batch, CatalogSnapshot, Decoder, DecoderHost, Outage};
use engine::history::{CatalogState, StoredState};
use engine::session::StreamMessage;
use fastrand::Rng;
use model::error::{Error, Result};
use model::pattern::Filter;
use model::position::Time;
use model::resume_point::ResumePoint;
use model::schema::{Definition, TableName};

use super::catalog;
use super::queues::SimulatedPipeline;
use crate::mysql::database::DATABASE;
use crate::mysql::server::{EntryContents, FileCause, ModelServer, SharedServer};

/// A file's time is rounded down to this many microseconds.
const SECOND: i64 = 1_000_000;

struct ModelLogReader {
    assembler: Assembler,
    /// This is the last entry that was read.
    moment: usize,
}

impl ModelLogReader {
    fn open(server: &ModelServer, from: &ResumePoint) -> Self {
        let moment = server.moment_at(&from.position);
        let mut assembler = Assembler::new(from.clone(), std::env::temp_dir());
        assembler.push(&server.log[server.top_of_file(moment)].events[0]).unwrap();
        Self { assembler, moment }
    }

    /// Reads the next entry. One that begins a file has no transaction.
    fn next(&mut self, server: &ModelServer) -> Option<Transaction<'_>> {
        self.moment += 1;
        let entry = &server.log[self.moment];
        if entry.begins_file() {
            self.assembler.turn_to(&entry.end.file);
        }
        let mut has_ended = false;
        for event in &entry.events {
            has_ended = self.assembler.push(event).unwrap();
        }
        assert_eq!(self.assembler.resume_point().position, entry.end);
        has_ended.then(|| self.assembler.transaction())
    }
}

struct SimulatedDecoderHost {
    server: SharedServer,
    pipeline: SimulatedPipeline,
}

impl DecoderHost for SimulatedDecoderHost {
    type Error = Error;

    fn snapshot_catalog(&mut self, from: &ResumePoint, also: &[TableName]) -> Result<CatalogSnapshot> {
        let server = self.server.borrow();
        let mut snapshot = CatalogSnapshot::new(catalog::listing(&server), also);
        let mut log = ModelLogReader::open(&server, from);
        log.assembler.statements_only();
        while log.moment < server.now() {
            if let Some(transaction) = log.next(&server) {
                snapshot.scan(transaction)?;
            }
        }
        Ok(snapshot)
    }

    fn definition(&mut self, table: &TableName) -> Result<Option<Definition>> {
        Ok(catalog::definition(&self.server.borrow().last().database, table))
    }

    fn send(&mut self, mut batch: Batch) -> Result<()> {
        batch.received = self.server.borrow().clock.now();
        let mut queues = self.pipeline.0.borrow_mut();
        if let Some(position) = batch.position() {
            queues.received = Some(position.clone());
        }
        queues.stream_messages.push_back(StreamMessage::Batch(batch));
        Ok(())
    }
}

pub struct SimulatedStream {
    server: SharedServer,
    pipeline: SimulatedPipeline,
    log: ModelLogReader,
    decoder: Decoder<SimulatedDecoderHost>,
    /// These entries were purged before they were read.
    pub lost: Option<RangeInclusive<usize>>,
}

impl SimulatedStream {
    pub fn open(shared: SharedServer, pipeline: SimulatedPipeline, stored: &StoredState, state: CatalogState) -> Self {
        let server = shared.borrow();
        let mut resume_point = stored.progress.resume_point.clone();
        let moment = server.moment_at(&resume_point.position);
        let lost = (moment < server.first_kept).then(|| moment + 1..=server.first_kept);
        if lost.is_some() {
            let top = &server.log[server.first_kept];
            resume_point = top.resume_point();
            let time = Time(top.time.0 / SECOND * SECOND + SECOND).min(server.time());
            let cause = "MySQL purged its binlog.".into();
            let message = StreamMessage::Lost { cause, resume_point: resume_point.clone(), time };
            pipeline.0.borrow_mut().stream_messages.push_back(message);
        }

        let pattern = format!("{DATABASE}.*");
        let filter = Filter::new(std::slice::from_ref(&pattern), &[], &[]).unwrap();
        let host = SimulatedDecoderHost { server: shared.clone(), pipeline: pipeline.clone() };
        let mut decoder = Decoder::new(host, filter, true, state, &stored.tables, &resume_point);
        decoder.start(&resume_point, pattern, lost.is_some()).unwrap();
        Self { server: shared.clone(), pipeline, log: ModelLogReader::open(&server, &resume_point), decoder, lost }
    }

    /// Decodes the next few entries, and most often sends them.
    pub fn step(&mut self, dice: &mut Rng) {
        let now = self.server.borrow().now();
        for _ in 0..dice.usize(1..5).min(now - self.log.moment) {
            self.decode_entry();
        }
        let at = self.log.assembler.resume_point();
        if self.log.moment == now || dice.u8(..4) > 0 {
            self.decoder.pause(at).unwrap();
        }
        let recheck = self.pipeline.0.borrow_mut().rechecks.pop_front();
        if let Some(table) = recheck {
            self.decoder.recheck_table(table, at).unwrap();
        }
    }

    fn decode_entry(&mut self) {
        let server = self.server.borrow();
        if let Some(transaction) = self.log.next(&server) {
            self.decoder.transaction(transaction).unwrap();
        }
        if let Some(restart) = self.log.assembler.take_restart() {
            let outage = match server.log[self.log.moment].contents {
                EntryContents::NewFile(FileCause::UnsyncedCrash) => Outage::UnsyncedCrash,
                _ => Outage::Crash,
            };
            self.decoder.outage(self.log.assembler.resume_point(), outage, restart.time).unwrap();
        }
    }
}
