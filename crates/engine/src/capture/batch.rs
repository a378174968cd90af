//! What the decoder hands to the recorder.
//!
//! A [`Batch`] is a list of [`Step`]s, which the recorder takes in order. The rows themselves lie in one buffer, so
//! that a row needs no allocation of its own. The recorder may commit only after a batch with a [`Checkpoint`].

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use model::change::Op;
use model::dump::DumpProgress;
use model::layout::Layout;
use model::ledger::Skip;
use model::position::{Position, Time};
use model::progress::{Commit, LogPoint};
use model::resume_point::ResumePoint;
use model::version::{TableId, VersionId};
use serde::{Deserialize, Serialize};

use crate::history::CatalogState;

/// Each string of a [`RowBuffer`] follows its length, as a little-endian `u32`.
const LENGTH_BYTES: usize = size_of::<u32>();

/// A row buffer packs many byte strings into one allocation.
#[derive(Debug, Default)]
pub struct RowBuffer(Vec<u8>);

impl RowBuffer {
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Adds the bytes that `write` appends. After an error, nothing more may be read from that point on.
    pub fn push_with<E>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
        let start = self.0.len();
        self.0.extend_from_slice(&[0; LENGTH_BYTES]);
        write(&mut self.0)?;
        let length = (self.0.len() - start - LENGTH_BYTES) as u32;
        self.0[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
        Ok(())
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        self.0.extend_from_slice(bytes);
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.within(0..self.size())
    }

    fn within(&self, range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.0.get(range).unwrap_or_default();
        std::iter::from_fn(move || {
            let (length, tail) = rest.split_first_chunk()?;
            let (bytes, tail) = tail.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            rest = tail;
            Some(bytes)
        })
    }

    /// Reads the changes in a range of the buffer. Each takes five strings: its kind, and then
    /// the fields of [`LoggedChange`] in order.
    pub(super) fn changes(&self, range: Range<usize>) -> impl Iterator<Item = LoggedChange<'_>> {
        let mut strings = self.within(range);
        std::iter::from_fn(move || {
            let op = Op::from_letter(*strings.next()?.first()?);
            Some(LoggedChange {
                op,
                key: strings.next()?,
                image: strings.next()?,
                previous: strings.next()?,
                old_key: strings.next()?,
            })
        })
    }
}

/// This letter stands in the place of an [`Op`]'s, where the event did not hold the whole row.
pub(super) const PARTIAL: u8 = b'?';

/// A logged change is one changed row. Its keys are empty for a table without one.
#[derive(Clone, Copy, Debug)]
pub(super) struct LoggedChange<'a> {
    /// This is `None` if the row is known only by `key`. `image` then has the values that were set, and is empty for a
    /// delete.
    pub op: Option<Op>,
    pub key: &'a [u8],
    /// The row as an insert or update left it, or as a delete found it.
    pub image: &'a [u8],
    /// The old values of the columns that an update changed.
    pub previous: &'a [u8],
    /// The key that the row had before a `Rekey`.
    pub old_key: &'a [u8],
}

/// What DDL did to a table's rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum ContentsAfterDdl {
    Kept,
    Empty,
    /// The rows may have changed. The text completes "The history ends here because …".
    Changed(String),
    /// The rows are probably as they were. The text is like that of `Changed`.
    Doubtful(String),
}

/// Which tables may have changed while the server was down, or was replaced by another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// The server lost only what it kept in memory.
    Orderly,
    /// The server crashed, with its binlog and its transactions safe on disk.
    Crash,
    /// The server crashed, and its settings let the binlog and the tables end at different points.
    UnsyncedCrash,
}

/// A step is one instruction to the recorder. A `String` beside a table is the cause that the user is shown.
///
/// The steps that can be part of a prepared XA transaction are stored, as JSON, until its fate is known.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    /// Rows of one table changed.
    Rows {
        table: TableId,
        version: VersionId,
        /// Where the changes are in the batch's row buffer.
        range: Range<usize>,
        /// Whether foreign keys acted on the rows without a trace in the log.
        cascades: bool,
    },
    /// This statement made the changes that follow. Its text is `None` if it must not be stored.
    Statement(Option<String>),
    /// An event was dropped, and is to be counted.
    Skip(Skip),
    /// Changes of this table were dropped, and so were their cascades.
    Break(TableId, String),
    /// Changes of any table may have been dropped.
    BreakAll(String),
    /// The table may have changed in ways that were not logged, and probably has not.
    Doubt(TableId, String),
    /// Every table is in doubt.
    DoubtAll(String),
    #[serde(skip)]
    Outage(Outage),
    #[serde(skip)]
    Begin(Commit),
    #[serde(skip)]
    End {
        /// The server whose client made the transaction, if that is known.
        server_id: Option<u32>,
    },
    /// A table has a new version, which may be its first.
    #[serde(skip)]
    Define {
        layout: Arc<Layout>,
        /// The kind of statement that made the version, if one did.
        ddl: Option<Op>,
        contents: ContentsAfterDdl,
    },
    /// A table no longer exists.
    #[serde(skip)]
    Drop {
        table: TableId,
        /// Whether a logged statement dropped it.
        ddl: bool,
    },
    /// A part of a prepared XA transaction, from [`Batch::to_part`], is to be stored.
    #[serde(skip)]
    Prepare { xid: String, part: Vec<u8> },
    /// A prepared XA transaction has ended, so its stored parts are applied or discarded.
    #[serde(skip)]
    FinishXa { xid: String, commit: bool },
    #[serde(skip)]
    Dump(DumpPart),
}

/// This is a part of the dump that is a source's first copy.
#[derive(Debug)]
pub enum DumpPart {
    /// The table had these rows at the source's start.
    Rows(TableId, RowBuffer),
    /// The text completes "The table cannot be taken from the dump, because …".
    Flaw(TableId, String),
    /// A new worker can go on from here.
    Progress(DumpProgress),
    End {
        /// All the rows of these tables were in the dump.
        whole: Vec<TableId>,
        /// The user took values as they were printed, so the log's may differ from them.
        accepts_losses: bool,
    },
}

/// A checkpoint is a point between two transactions, with all that the decoder needs to resume there.
#[derive(Debug)]
pub(super) struct Checkpoint {
    pub resume_point: ResumePoint,
    pub place: LogPoint,
    /// The commit time of the last transaction, whether or not anything of it is stored.
    pub time: Time,
    /// The decoder's state, if it has changed since the last checkpoint.
    pub catalog: Option<CatalogState>,
}

#[derive(Debug)]
pub struct Batch {
    pub(super) steps: Vec<Step>,
    pub(super) rows: RowBuffer,
    /// This is `None` if the batch ends inside a transaction.
    pub(super) end: Option<Checkpoint>,
    /// No byte of the batch was received later than this.
    pub received: Instant,
}

impl Default for Batch {
    fn default() -> Self {
        Self { steps: Vec::new(), rows: RowBuffer::default(), end: None, received: Instant::now() }
    }
}

impl Batch {
    /// Returns an empty batch with room for a little more than this one holds, up to `most_bytes` of rows.
    pub(super) fn with_same_room(&self, most_bytes: usize) -> Self {
        let room = |used: usize| used + used / 8;
        let steps = Vec::with_capacity(room(self.steps.len()));
        let rows = RowBuffer(Vec::with_capacity(room(self.rows.size().min(most_bytes))));
        Self { steps, rows, ..Self::default() }
    }

    /// Returns the position of the batch's checkpoint, if it has one.
    pub fn position(&self) -> Option<&Position> {
        self.end.as_ref().map(|end| &end.resume_point.position)
    }

    /// Returns about how much memory the batch takes.
    pub fn size(&self) -> usize {
        let mut size = self.rows.size() + self.steps.len() * size_of::<Step>();
        for step in &self.steps {
            match step {
                Step::Statement(Some(text)) => size += text.len(),
                Step::Prepare { part, .. } => size += part.len(),
                Step::Dump(DumpPart::Rows(_, rows)) => size += rows.size(),
                _ => {}
            }
        }
        size
    }

    /// Packs the batch as a part of a prepared XA transaction. A part is two strings: the steps as JSON, and the rows.
    pub(super) fn to_part(&self) -> Vec<u8> {
        let mut part = RowBuffer::default();
        part.push(&serde_json::to_vec(&self.steps).unwrap_or_default());
        part.push(&self.rows.0);
        part.0
    }

    /// Unpacks a stored part, or returns `None` if it is damaged.
    pub(super) fn from_part(part: Vec<u8>) -> Option<Self> {
        let part = RowBuffer(part);
        let mut strings = part.iter();
        let steps = serde_json::from_slice(strings.next()?).ok()?;
        let rows = RowBuffer(strings.next()?.to_vec());
        Some(Self { steps, rows, ..Self::default() })
    }
}
