//! What a target holds of one of the source's tables. It is stored as JSON, and commits with the rows.

use model::change::Seq;
use model::schema::TableName;
use model::version::TableId;
use serde::{Deserialize, Serialize};

use super::shape::TargetShape;

/// This says which rows a target's table holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetContents {
    Empty,
    /// The table holds the rows of that moment, up to a stored key.
    Loading {
        moment: Seq,
        last_key: Vec<u8>,
    },
    /// The table holds the rows of a moment that is not the sink's: it was just loaded, or waits for a heal.
    At(Seq),
    /// The table holds the rows of the sink's own moment.
    InStep,
    /// The table holds the rows of that moment, after which the source's patterns left it out. It stays as it is, and
    /// is loaded anew if it is captured again.
    Left(Seq),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetTable {
    pub table: TableId,
    /// This is the table's name in the source.
    pub origin: TableName,
    pub shape: TargetShape,
    pub contents: TargetContents,
    /// Whether this sink made the target's table, and so may empty or drop it.
    pub made: bool,
    /// What copies found up to here is in the rows already.
    pub copied: Seq,
}

impl TargetTable {
    pub fn is_left(&self) -> bool {
        matches!(self.contents, TargetContents::Left(_))
    }

    /// Returns the moment whose rows the table has, if any. `own` is the sink's moment.
    pub fn moment(&self, own: Seq) -> Option<Seq> {
        match self.contents {
            TargetContents::Empty => None,
            TargetContents::Loading { moment, .. } | TargetContents::At(moment) | TargetContents::Left(moment) => {
                Some(moment)
            }
            TargetContents::InStep => Some(own),
        }
    }
}
