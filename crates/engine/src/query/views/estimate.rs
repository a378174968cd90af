//! What a scan of a view is expected to take. It needs no statistics, since nearly every seq is one change.

use super::condition::{Relation, ViewCondition, ViewField, ViewOperands};

/// The size of a transaction is not counted anywhere, so this is a guess.
pub const CHANGES_PER_TRANSACTION: f64 = 4.0;
/// Each table is taken to have this share of a source's changes.
const SHARE_OF_A_TABLE: f64 = 0.1;
/// These are Postgres's own guesses for one unknown bound, and for a pair of them.
const SHARE_OF_A_BOUND: f64 = 1.0 / 3.0;
const SHARE_BETWEEN_BOUNDS: f64 = 0.005;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ViewEstimate {
    pub seeks: f64,
    pub rows: f64,
    /// So many changes are read besides, and make no row of their own.
    pub passed_over: f64,
}

/// What the conditions with known operands have left to read.
#[derive(Default)]
pub struct NarrowedSize {
    pub sources: f64,
    pub ranges: f64,
    pub seqs: f64,
}

/// Adds guesses for the conditions on tables, and for those whose operands are not known yet.
pub fn estimate(narrowed: NarrowedSize, conditions: &[ViewCondition], changes_per_row: f64) -> ViewEstimate {
    let mut share_of_sources = 1.0_f64;
    let mut share_of_tables = 1.0_f64;
    let mut has_lower_bound = false;
    let mut has_upper_bound = false;
    let mut seeks = narrowed.ranges;
    let mut most_seqs = narrowed.seqs;
    for condition in conditions {
        let (field, relation, operands) = condition.parts();
        let count = match operands {
            ViewOperands::Unknown(count) => *count as f64,
            ViewOperands::Names(names) if field == ViewField::Table => names.len() as f64,
            _ => continue,
        };
        match (field, relation) {
            (ViewField::SourceName | ViewField::SourceId, _) => {
                share_of_sources = share_of_sources.min(count / narrowed.sources.max(1.0));
            }
            (ViewField::Table, _) => share_of_tables = share_of_tables.min(count * SHARE_OF_A_TABLE),
            (_, Relation::AtLeast) => has_lower_bound = true,
            (_, Relation::AtMost) => has_upper_bound = true,
            (_, Relation::Equal) => {
                let seqs_per_value = if field == ViewField::Seq { changes_per_row } else { CHANGES_PER_TRANSACTION };
                seeks = count * narrowed.sources;
                most_seqs = most_seqs.min(seeks * seqs_per_value);
            }
        }
    }
    let share_of_bounds = match (has_lower_bound, has_upper_bound) {
        (true, true) => SHARE_BETWEEN_BOUNDS,
        (false, false) => 1.0,
        _ => SHARE_OF_A_BOUND,
    };
    let seeks = seeks * share_of_sources;
    let seqs = most_seqs.min(narrowed.seqs * share_of_bounds) * share_of_sources;
    // Each range is taken to hold a row, however short it is.
    let rows = (seqs / changes_per_row).max(seeks.min(seqs)) * share_of_tables;
    ViewEstimate { seeks, rows, passed_over: seqs - rows }
}
