//! What a script is to do: the steps that take rows from one state to another, and the tables that they apply to.

use std::sync::Arc;

use model::layout::Layout;
use model::schema::Column;

use super::references::Reference;

/// This says what becomes of a row that is not as the script expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnConflict {
    Refuse,
    Skip,
    Overwrite,
}

/// This says what a script does about the triggers of the tables that it writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triggers {
    Refuse,
    /// The rows are written with `BINLOG` statements, which fire none.
    Bypass,
    Fire,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StepKind {
    /// The step takes a logged change back, or makes it again.
    #[default]
    Change,
    /// The step brings back a row that DDL removed. If the very same row is there, the step is done already.
    LostRow,
    /// The step brings back values that DDL removed or altered. What was written since stays, and stops nothing.
    LostValues,
    /// The step removes a row as DDL left it, or brings it back as it was, where the two cannot be paired. Neither half
    /// can be skipped.
    Replacement,
}

/// This is what the history already tells of a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Foresight {
    #[default]
    Clear,
    /// The row was not as the step expects when the script was written.
    Conflict,
    /// Another step of the same row is in conflict, and a row is skipped whole.
    Cancelled,
}

/// A step makes the row `from` into `to`, where `None` is no row. Both have the columns of the script's table.
#[derive(Clone, Debug, Default)]
pub struct RowStep {
    pub kind: StepKind,
    pub from: Option<Vec<u8>>,
    pub to: Option<Vec<u8>>,
    /// Another step of the same row runs before this one. If that one is skipped, so is this.
    pub follows_another: bool,
    /// Another step of the same row runs after this one. It is told only where rows may be skipped.
    pub precedes_another: bool,
    pub foresight: Foresight,
}

/// Without a key, no single row shows that a table's lost rows are back. They are taken to be if the table has that
/// many rows, and this one among them.
pub struct RestoredProbe {
    pub rows: u64,
    pub sample: Vec<u8>,
}

/// This is a table as the script finds it, and how the script treats it.
pub struct ScriptTable {
    pub layout: Arc<Layout>,
    /// The number tells the table's variables from those of the others.
    pub number: usize,
    pub on_conflict: OnConflict,
    pub triggers: Triggers,
    /// What the columns in these slots hold before their lost values come back is not known.
    pub unverified: Vec<usize>,
    /// A row is skipped if it would lose its parent through one of these, or leave children without theirs.
    pub references: Vec<Reference>,
    pub restored_probe: Option<RestoredProbe>,
}

impl ScriptTable {
    pub fn new(layout: Arc<Layout>, number: usize, on_conflict: OnConflict, triggers: Triggers) -> Self {
        Self { layout, number, on_conflict, triggers, unverified: vec![], references: vec![], restored_probe: None }
    }

    /// A `BINLOG` statement cannot depend on a condition, so it can only stop at a conflict that was not foreseen.
    pub(super) fn policy(&self, kind: StepKind) -> OnConflict {
        match kind {
            _ if self.triggers == Triggers::Bypass => OnConflict::Refuse,
            StepKind::Replacement => OnConflict::Refuse,
            StepKind::LostValues => OnConflict::Skip,
            StepKind::Change | StepKind::LostRow => self.on_conflict,
        }
    }

    /// Whether it is settled, before the script runs, that the step is skipped.
    pub(super) fn skips(&self, step: &RowStep) -> bool {
        match step.foresight {
            Foresight::Clear => false,
            Foresight::Conflict => self.triggers == Triggers::Bypass,
            Foresight::Cancelled => true,
        }
    }

    /// The name of one of the table's own variables.
    pub(super) fn variable(&self, name: &str) -> String {
        format!("@mysql_cdc_{name}_{}", self.number)
    }
}

/// Whether the column has `ON UPDATE CURRENT_TIMESTAMP`.
pub fn updates_itself(column: &Column) -> bool {
    column.details.on_update.is_some()
}
