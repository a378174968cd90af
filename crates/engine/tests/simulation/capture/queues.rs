//! The queues between the session and the simulated threads.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use engine::capture::{Chunk, SnapshotRequest};
use engine::session::{Pipeline, ProbeMessage, StreamMessage};
use model::position::Position;
use model::version::TableId;

#[derive(Default)]
pub struct PipelineQueues {
    pub probe_messages: VecDeque<ProbeMessage>,
    pub stream_messages: VecDeque<StreamMessage>,
    pub chunk: Option<Chunk>,
    pub received: Option<Position>,
    pub probe_request: u64,
    pub snapshot_request: Option<SnapshotRequest>,
    /// This is the id of the one snapshot request that is still wanted.
    pub wanted_request: Option<u64>,
    pub rechecks: VecDeque<TableId>,
}

/// Its clones share the queues.
#[derive(Clone, Default)]
pub struct SimulatedPipeline(pub Rc<RefCell<PipelineQueues>>);

impl Pipeline for SimulatedPipeline {
    fn next_probe_message(&mut self) -> Option<ProbeMessage> {
        self.0.borrow_mut().probe_messages.pop_front()
    }

    fn next_stream_message(&mut self) -> Option<StreamMessage> {
        self.0.borrow_mut().stream_messages.pop_front()
    }

    fn next_chunk(&mut self) -> Option<Chunk> {
        self.0.borrow_mut().chunk.take()
    }

    fn has_more(&self) -> bool {
        let queues = self.0.borrow();
        !queues.stream_messages.is_empty() || queues.chunk.is_some()
    }

    fn received(&self) -> Option<Position> {
        self.0.borrow().received.clone()
    }

    fn probe(&mut self, request: u64) {
        self.0.borrow_mut().probe_request = request;
    }

    fn copy(&mut self, request: SnapshotRequest) {
        let SnapshotRequest { request_id, layout, after, is_check, .. } = &request;
        trace!("request {request_id} for {} after {after:?}, is_check {is_check}", layout.version.name);
        self.keep_copying(Some(request.request_id));
        self.0.borrow_mut().snapshot_request = Some(request);
    }

    fn keep_copying(&mut self, request_id: Option<u64>) {
        self.0.borrow_mut().wanted_request = request_id;
    }

    fn recheck_table(&mut self, table: TableId) {
        self.0.borrow_mut().rechecks.push_back(table);
    }
}
