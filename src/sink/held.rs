//! What a target holds of one of the source's tables. It is stored as JSON, and commits with the rows.

use serde::{Deserialize, Serialize};

use super::shape::Shape;
use crate::model::change::Seq;
use crate::model::schema::TableName;
use crate::model::version::TableId;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Contents {
    Empty,
    /// The rows of that moment, up to a stored key.
    Loading {
        moment: Seq,
        last_key: Vec<u8>,
    },
    /// The rows of a moment that is not the sink's: the table was just loaded, or waits for a heal.
    At(Seq),
    /// The rows of the sink's own moment.
    InStep,
    /// The rows of that moment, after which the source's patterns left the table out. It stays as it is, and is loaded
    /// anew if it is captured again.
    Left(Seq),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub table: TableId,
    /// Its name in the source.
    pub origin: TableName,
    pub shape: Shape,
    pub contents: Contents,
    /// Whether this sink made the target's table, and so may empty or drop it.
    pub made: bool,
    /// What copies found up to here is in the rows already.
    pub copied: Seq,
}

impl Held {
    pub fn is_left(&self) -> bool {
        matches!(self.contents, Contents::Left(_))
    }

    /// The moment whose rows it has, if any. `own` is the sink's.
    pub fn moment(&self, own: Seq) -> Option<Seq> {
        match self.contents {
            Contents::Empty => None,
            Contents::Loading { moment, .. } | Contents::At(moment) | Contents::Left(moment) => Some(moment),
            Contents::InStep => Some(own),
        }
    }
}
