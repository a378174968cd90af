//! What the decoder hands to the recorder.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use model::change::Op;
use model::layout::Layout;
use model::ledger::Skip;
use model::position::{Position, Time};
use model::progress::{Commit, LogPoint};
use model::resume_point::ResumePoint;
use model::version::{TableId, VersionId};
use serde::{Deserialize, Serialize};

use crate::history::CatalogState;

/// Byte strings packed into one buffer, each after its length.
#[derive(Debug, Default)]
pub struct RowBuffer(Vec<u8>);

impl RowBuffer {
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Adds the bytes that `write` appends. After an error, nothing more may be read from that point on.
    pub fn push_with<E>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
        let start = self.0.len();
        self.0.extend_from_slice(&[0; 4]);
        write(&mut self.0)?;
        let length = (self.0.len() - start - 4) as u32;
        self.0[start..start + 4].copy_from_slice(&length.to_le_bytes());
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

    /// Each change takes five strings: its kind, then the fields of [`LoggedChange`] in order.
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

/// In the place of an [`Op`]'s letter, where the event did not hold the whole row.
pub(super) const PARTIAL: u8 = b'?';

/// One changed row. Keys are empty for a table without one.
#[derive(Clone, Copy, Debug)]
pub(super) struct LoggedChange<'a> {
    /// `None` if the row is known only by `key`. `image` then has the values that were set, and is empty for a delete.
    pub op: Option<Op>,
    pub key: &'a [u8],
    pub image: &'a [u8],
    pub previous: &'a [u8],
    /// Of a `Rekey`.
    pub old_key: &'a [u8],
}

/// What DDL did to a table's rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Contents {
    Kept,
    Empty,
    /// Completes "The history ends here because …".
    Changed(String),
    /// They are probably as they were. The text is like that of `Changed`.
    Doubtful(String),
}

/// Which tables may have changed while the server was down, or was replaced by another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// It lost only what it kept in memory.
    Orderly,
    /// It crashed, with its binlog and its transactions safe on disk.
    Crash,
    /// It crashed, and its settings let the binlog and the tables end at different points.
    UnsyncedCrash,
}

/// The steps that can be part of a prepared XA transaction are stored, as JSON, until its fate is known.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    Rows {
        table: TableId,
        version: VersionId,
        range: Range<usize>,
        /// Whether foreign keys acted on them without a trace in the log.
        cascades: bool,
    },
    /// The text behind the changes that follow.
    Statement(Option<String>),
    Skip(Skip),
    /// Changes of this table were dropped, and so were their cascades.
    Miss(TableId, String),
    MissAll(String),
    /// The table may have changed in ways that were not logged, and probably has not.
    Doubt(TableId, String),
    DoubtAll(String),
    #[serde(skip)]
    Outage(Outage),
    #[serde(skip)]
    Begin(Commit),
    #[serde(skip)]
    End,
    #[serde(skip)]
    Define {
        layout: Arc<Layout>,
        ddl: Option<Op>,
        contents: Contents,
    },
    #[serde(skip)]
    Drop {
        table: TableId,
        ddl: bool,
    },
    #[serde(skip)]
    Prepare {
        xid: String,
        part: Vec<u8>,
    },
    #[serde(skip)]
    Settle {
        xid: String,
        commit: bool,
    },
}

#[derive(Debug)]
pub(super) struct Checkpoint {
    pub resume_point: ResumePoint,
    pub place: LogPoint,
    /// Of the last transaction, stored or not.
    pub time: Time,
    /// If it changed.
    pub catalog: Option<CatalogState>,
}

#[derive(Debug)]
pub struct Batch {
    pub(super) steps: Vec<Step>,
    pub(super) rows: RowBuffer,
    /// `None` inside a transaction.
    pub(super) end: Option<Checkpoint>,
    /// No byte of it was received later.
    pub received: Instant,
}

impl Default for Batch {
    fn default() -> Self {
        Self { steps: Vec::new(), rows: RowBuffer::default(), end: None, received: Instant::now() }
    }
}

impl Batch {
    pub fn position(&self) -> Option<&Position> {
        self.end.as_ref().map(|end| &end.resume_point.position)
    }

    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        let text = |step: &Step| match step {
            Step::Statement(Some(text)) => text.len(),
            Step::Prepare { part, .. } => part.len(),
            _ => 0,
        };
        self.rows.size() + self.steps.iter().map(|step| size_of::<Step>() + text(step)).sum::<usize>()
    }

    pub(super) fn to_part(&self) -> Vec<u8> {
        let mut part = RowBuffer::default();
        part.push(&serde_json::to_vec(&self.steps).unwrap_or_default());
        part.push(&self.rows.0);
        part.0
    }

    pub(super) fn from_part(part: Vec<u8>) -> Option<Self> {
        let part = RowBuffer(part);
        let mut strings = part.iter();
        let steps = serde_json::from_slice(strings.next()?).ok()?;
        Some(Self { steps, rows: RowBuffer(strings.next()?.to_vec()), ..Self::default() })
    }
}
