//! The conditions of a query that a scan can use.

use std::collections::BTreeSet;

/// How a column stands to an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    AtMost = 1,
    Equal = 3,
    AtLeast = 5,
}

/// What a column of a view tells of its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViewField {
    SourceName,
    SourceId,
    /// This is the table of a change, or any of the tables of a transaction.
    Table,
    /// This is the seq of a change, or the first seq of a transaction.
    Seq,
    Txn,
    /// This is the time of commit, in microseconds.
    Time,
}

impl ViewField {
    /// Whether the field never falls as the seq rises.
    pub fn rises(self) -> bool {
        matches!(self, Self::Seq | Self::Txn | Self::Time)
    }
}

#[derive(Clone, Debug)]
pub enum ViewOperands {
    Numbers(Vec<i64>),
    Names(BTreeSet<String>),
    /// There will be about so many once the query runs. Such a condition serves only for an estimate.
    Unknown(usize),
}

/// A condition holds if the field stands in the relation to any of the operands.
#[derive(Clone, Debug)]
pub struct ViewCondition {
    field: ViewField,
    relation: Relation,
    operands: ViewOperands,
}

impl ViewCondition {
    /// Returns `None` for a condition that a scan cannot use. Names have no order here, as that is a collation's.
    pub fn new(field: ViewField, relation: Relation, operands: ViewOperands) -> Option<Self> {
        let is_name = matches!(field, ViewField::SourceName | ViewField::Table);
        let has_fields_type = match operands {
            ViewOperands::Numbers(_) => !is_name,
            ViewOperands::Names(_) => is_name,
            ViewOperands::Unknown(_) => true,
        };
        let is_usable = has_fields_type && (field.rises() || relation == Relation::Equal);
        is_usable.then_some(Self { field, relation, operands })
    }

    pub(super) fn parts(&self) -> (ViewField, Relation, &ViewOperands) {
        (self.field, self.relation, &self.operands)
    }
}
