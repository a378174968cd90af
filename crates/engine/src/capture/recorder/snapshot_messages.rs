//! What the recorder and the thread that reads tables say to each other.

use std::sync::Arc;

use model::layout::Layout;
use model::position::Position;
use model::resume_point::ResumePoint;

use crate::capture::batch::RowBuffer;

/// Asks for the rows of a table, which come back as [`Chunk`]s.
pub struct SnapshotRequest {
    pub request_id: u64,
    pub layout: Arc<Layout>,
    /// The read goes on after this cursor, which an earlier chunk gave.
    pub after: Option<serde_json::Value>,
    /// All that was logged up to here must be visible to the read.
    pub barrier: ResumePoint,
    /// The rows are only compared.
    pub is_check: bool,
    /// Nobody waits for the rows, so the read is to leave MySQL time to rest.
    pub is_gentle: bool,
}

pub struct Chunk {
    pub request_id: u64,
    /// This is no earlier than the read. For a table without a key, it is exactly the position of the read.
    pub position: Position,
    pub rows: RowBuffer,
    /// About how many rows the whole table has.
    pub estimated_rows: u64,
    pub status: ChunkStatus,
}

pub enum ChunkStatus {
    /// More chunks follow. A table with a key has a cursor, after which a new request can go on.
    More(Option<serde_json::Value>),
    Done,
    /// The catalogue has another definition than the request.
    Outdated,
    Failed {
        error: String,
        /// This is false if the read only waited too long for a lock.
        lasting: bool,
    },
}

impl ChunkStatus {
    pub(super) fn is_failure(&self) -> bool {
        matches!(self, Self::Outdated | Self::Failed { .. })
    }
}
