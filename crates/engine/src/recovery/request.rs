//! What a script is asked to do.

use model::error::{Error, ErrorCode, Result};
use model::layout::Layout;

use crate::history::{Direction, SeqRange};
use crate::query::{Feed, FeedEntry, Selection, Source};
use crate::render::Script;

/// The three kinds of undo differ in what they do with a row that has changed again since the range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScriptKind {
    Replay,
    UndoOrRefuse,
    UndoOrSkip,
    UndoAndOverwrite,
}

impl ScriptKind {
    /// Reads the argument `on_conflict`.
    pub fn undo(on_conflict: &str) -> Result<Self> {
        match on_conflict.trim().to_lowercase().as_str() {
            "refuse" => Ok(Self::UndoOrRefuse),
            "skip" => Ok(Self::UndoOrSkip),
            "overwrite" => Ok(Self::UndoAndOverwrite),
            other => Err(Error::new(
                ErrorCode::BadArgument,
                format!("invalid on_conflict \"{other}\""),
                "It is none of the three.",
                "Pass refuse, skip or overwrite.",
            )),
        }
    }

    /// Whether the script must leave later changes alone.
    pub(super) fn guards_later_changes(self) -> bool {
        matches!(self, Self::UndoOrRefuse | Self::UndoOrSkip)
    }
}

pub struct ScriptRequest {
    pub source: Source,
    pub range: SeqRange,
    pub tables: Selection,
    pub kind: ScriptKind,
}

impl ScriptRequest {
    pub(super) fn is_replay(&self) -> bool {
        self.kind == ScriptKind::Replay
    }

    pub(super) fn feed(&self, direction: Direction) -> Feed {
        Feed::new(&self.source, self.range, direction, self.tables.clone())
    }

    pub(super) fn renderer(&self) -> Script {
        Script { checked: self.kind != ScriptKind::UndoAndOverwrite }
    }

    pub(super) fn refusal(&self, table: &Layout, detail: impl Into<String>) -> Error {
        let verb = if self.is_replay() { "replay" } else { "undo" };
        let hint =
            "Choose a narrower range, or leave the table out with tables => '{…}'. as_of may still have its rows.";
        Error::new(ErrorCode::Refused, format!("cannot {verb} the changes of {}", table.version.name), detail, hint)
    }
}

/// Whether the entry is something that happened to a row. DDL is not, and neither is what a copy found.
pub(super) fn changes_row(entry: &FeedEntry) -> bool {
    !entry.change.key.is_empty() && !entry.change.origin.is_copy()
}
