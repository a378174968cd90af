//! Facts about one table that the log does not carry, and that are asked of the server only when they are needed.

use std::sync::Arc;

use model::formulas::Formulas;
use model::position::Position;

/// An inspection is the server's answer about one table. Like a catalogue snapshot, it comes from the stream's future.
pub struct Inspection {
    /// Whether the table is a plain one with no trigger, so that a statement on it writes to no other.
    pub is_inert: bool,
    /// Whether the table holds rows of its own, as a view does not.
    pub is_table: bool,
    /// The expressions of the table's generated columns.
    pub formulas: Option<Arc<Formulas>>,
    /// The last DDL on the table, or on any trigger, that the stream had not reached when it asked.
    pub last_change: Option<Position>,
    /// The server's position just before it was asked.
    pub asked_at: Position,
}

impl Inspection {
    /// Whether the answer is true at `position`. It is if the last change lies behind both the stream and the question.
    pub fn holds_at(&self, position: &Position) -> bool {
        self.last_change.as_ref().is_none_or(|change| change <= position && *change <= self.asked_at)
    }
}
