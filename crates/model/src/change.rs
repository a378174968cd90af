//! The rows of the history.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::version::VersionId;

/// A sequence number orders the changes of one source. A moment is the last `Seq` of a transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Seq(pub i64);

impl Seq {
    /// This lies before the start of capture, which is `Seq(0)`.
    pub const NONE: Self = Self(-1);
    pub const MAX: Self = Self(i64::MAX);

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl fmt::Display for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An operation says what a row of the history records. It is stored as its letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Op {
    Insert = b'i',
    Update = b'u',
    /// An update that changed the key is stored like this under the new key.
    Rekey = b'k',
    /// The same update is stored like this under the old key, with the same `Seq` and the old row as its image. It is
    /// not in the feed.
    Vacate = b'v',
    /// Its image is the row that was deleted.
    Delete = b'd',
    Snapshot = b's',
    /// An unchanged row is stored again under the new key of a table whose key was redefined. It is not in the feed.
    Carry = b'm',
    Gap = b'g',
    Create = b'C',
    Alter = b'A',
    Drop = b'D',
    Rename = b'R',
    Truncate = b'T',
}

impl Op {
    #[inline]
    pub fn from_letter(letter: u8) -> Option<Self> {
        use Op::*;
        [Insert, Update, Rekey, Vacate, Delete, Snapshot, Carry, Gap, Create, Alter, Drop, Rename, Truncate]
            .into_iter()
            .find(|op| *op as u8 == letter)
    }

    /// Whether the key has a row afterwards. That row is then the change's image.
    #[inline]
    pub fn leaves_row(self) -> bool {
        matches!(self, Self::Insert | Self::Update | Self::Rekey | Self::Snapshot | Self::Carry)
    }

    pub fn is_in_feed(self) -> bool {
        !matches!(self, Self::Vacate | Self::Carry)
    }

    /// Returns the word in the feed's column `op`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update | Self::Rekey | Self::Vacate => "update",
            Self::Delete => "delete",
            Self::Snapshot | Self::Carry => "snapshot",
            Self::Gap => "gap",
            Self::Create | Self::Alter | Self::Drop | Self::Rename | Self::Truncate => "ddl",
        }
    }

    pub fn ddl_kind(self) -> Option<&'static str> {
        Some(match self {
            Self::Create => "create",
            Self::Alter => "alter",
            Self::Drop => "drop",
            Self::Rename => "rename",
            Self::Truncate => "truncate",
            _ => return None,
        })
    }
}

/// Whether a client of MySQL made such a change. Copies, repairs and gaps are capture's own.
pub fn is_by_client(op: Op, origin: Origin) -> bool {
    op != Op::Gap && !origin.is_copy()
}

/// An origin says how a row of the history became known. It is stored as its letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Origin {
    Binlog = b'b',
    Snapshot = b's',
    Cascade = b'c',
    Repair = b'r',
}

impl Origin {
    #[inline]
    pub fn from_letter(letter: u8) -> Option<Self> {
        [Self::Binlog, Self::Snapshot, Self::Cascade, Self::Repair].into_iter().find(|origin| *origin as u8 == letter)
    }

    /// Whether the row records what a copy found, and not something that happened at its `Seq`.
    pub fn is_copy(self) -> bool {
        matches!(self, Self::Snapshot | Self::Repair)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Binlog => "binlog",
            Self::Snapshot => "snapshot",
            Self::Cascade => "cascade",
            Self::Repair => "repair",
        }
    }
}

/// A change is one row of `history`. An empty field is NULL there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change<Bytes> {
    pub seq: Seq,
    /// This is the first `Seq` of the change's transaction.
    pub txn: Seq,
    pub version: VersionId,
    pub op: Op,
    pub origin: Origin,
    pub key: Bytes,
    /// The image is a whole row, as a `jsonb` object.
    pub image: Bytes,
    /// For an update, this holds the old values of the columns that it changed.
    pub previous: Bytes,
}

impl<Bytes: AsRef<[u8]>> Change<Bytes> {
    pub fn borrowed(&self) -> Change<&[u8]> {
        self.map(AsRef::as_ref)
    }

    pub fn owned(&self) -> Change<Vec<u8>> {
        self.map(|bytes| bytes.as_ref().to_vec())
    }
}

impl<Bytes> Change<Bytes> {
    /// The same change, with its bytes in another form.
    #[inline(always)]
    pub fn map<'a, New>(&'a self, convert: impl Fn(&'a Bytes) -> New) -> Change<New> {
        Change {
            seq: self.seq,
            txn: self.txn,
            version: self.version,
            op: self.op,
            origin: self.origin,
            key: convert(&self.key),
            image: convert(&self.image),
            previous: convert(&self.previous),
        }
    }
}
