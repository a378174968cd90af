//! From conditions to the sources, tables and ranges of seqs that have to be read.

use model::change::Seq;
use model::position::Time;

use super::condition::{Relation, ViewCondition, ViewField, ViewOperands};
use crate::history::{CommitLog, SeqRange, SeqSet};
use crate::query::selection::Selection;
use crate::query::source::Source;

pub fn admits(conditions: &[ViewCondition], source: &Source) -> bool {
    conditions.iter().all(|condition| match condition.parts() {
        (ViewField::SourceName, _, ViewOperands::Names(names)) => names.contains(source.name()),
        (ViewField::SourceId, _, ViewOperands::Numbers(ids)) => ids.contains(&source.id.0.into()),
        _ => true,
    })
}

/// Takes the shortest list of tables. Lists are not intersected, as a transaction can meet each with another table.
pub fn tables(conditions: &[ViewCondition]) -> Selection {
    let lists = conditions.iter().filter_map(|condition| match condition.parts() {
        (ViewField::Table, _, ViewOperands::Names(names)) => Some(names),
        _ => None,
    });
    match lists.min_by_key(|names| names.len()) {
        Some(names) => Selection::Only { names: names.clone(), patterns: Vec::new() },
        None => Selection::All,
    }
}

/// Returns the parts of `whole` that may pass, in order and apart. `whole` must not split a transaction.
pub fn ranges(conditions: &[ViewCondition], source: &Source, whole: SeqRange) -> Vec<SeqRange> {
    let mut finder = EdgeFinder { source, whole, commit_log: None };
    let mut left = SeqSet::of([whole]).into_ranges();
    for condition in conditions {
        let (field, relation, ViewOperands::Numbers(values)) = condition.parts() else { continue };
        if field.rises() {
            let passing = values.iter().map(|&value| finder.passing(field, relation, value));
            left = intersection(&left, &SeqSet::of(passing).into_ranges());
        }
    }
    left
}

/// Finds the seqs at which a rising field reaches and leaves a value.
struct EdgeFinder<'a> {
    source: &'a Source,
    whole: SeqRange,
    /// It is opened on first use, as a lookup by seq needs none.
    commit_log: Option<Box<dyn CommitLog>>,
}

impl EdgeFinder<'_> {
    fn passing(&mut self, field: ViewField, relation: Relation, value: i64) -> SeqRange {
        let after = if relation == Relation::AtMost { self.whole.after } else { self.last_below(field, value) };
        let last = if relation == Relation::AtLeast { self.whole.last } else { self.last_within(field, value) };
        SeqRange::new(after, last)
    }

    /// Up to the seq that this returns, the field is below the value.
    fn last_below(&mut self, field: ViewField, value: i64) -> Seq {
        match field {
            ViewField::Time => self.last_within(field, value.saturating_sub(1)),
            _ => Seq(value).previous(),
        }
    }

    /// After the seq that this returns, the field is above the value.
    fn last_within(&mut self, field: ViewField, value: i64) -> Seq {
        let whole = self.whole;
        match field {
            ViewField::Time => {
                let later = self.commit_log().first_beyond(whole, &|commit| commit.time > Time(value));
                later.map_or(whole.last, |later| later.first_seq.previous())
            }
            ViewField::Txn => self.commit_log().end_of_transaction(Seq(value), whole.last),
            _ => Seq(value),
        }
    }

    fn commit_log(&mut self) -> &mut dyn CommitLog {
        self.commit_log.get_or_insert_with(|| self.source.history.commit_log()).as_mut()
    }
}

/// Both lists are in order and apart, and so is the result.
fn intersection(mut left: &[SeqRange], mut right: &[SeqRange]) -> Vec<SeqRange> {
    let mut common = Vec::new();
    while let ([one, left_rest @ ..], [other, right_rest @ ..]) = (left, right) {
        let overlap = SeqRange::new(one.after.max(other.after), one.last.min(other.last));
        if !overlap.is_empty() {
            common.push(overlap);
        }
        if one.last <= other.last {
            left = left_rest;
        } else {
            right = right_rest;
        }
    }
    common
}
