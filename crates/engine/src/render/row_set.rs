//! Finds the rows of a batch in a table, and tells them apart there.
//!
//! Each row of a batch has one bit, so a set of its rows is a number. A query returns such a number, and `MAKE_SET`
//! turns it into a list of keys or of rows. That is all that a script needs to decide row by row as it runs.

use model::jsonb::Value;
use model::schema::{Column, TableName, Type, quote};

use super::compare::equality;

/// A batch has at most so many rows, so that its bits are a positive `BIGINT`.
pub const MOST_ROWS: usize = 63;

/// Returns the bits of a batch with so many rows.
pub fn all_bits(rows: usize) -> u64 {
    debug_assert!(rows <= MOST_ROWS);
    (1 << rows) - 1
}

/// This is one distinct value of the set's columns.
struct RowSetMember {
    /// This is a whole condition, or just the number where the set has one integer column.
    test: String,
    /// These are the bits of the rows that have the value.
    bits: u64,
}

pub struct RowSet {
    /// This is the quoted name of the one integer column, if the set has no other.
    integer: Option<String>,
    /// A collation may find a row equal to several members.
    has_text: bool,
    members: Vec<RowSetMember>,
}

impl RowSet {
    /// `rows` has each row's values of the columns, or `None` for a row that is not in the set. Returns `None` if a value
    /// is not of its column's type.
    pub fn new<'a>(columns: &[&Column], rows: impl Iterator<Item = Option<Vec<Value<'a>>>>) -> Option<Self> {
        let integer = match columns {
            [column] if matches!(column.kind, Type::Integer { .. }) => Some(quote(&column.name)),
            _ => None,
        };
        let mut members: Vec<RowSetMember> = Vec::new();
        for (place, values) in rows.enumerate() {
            let Some(values) = values else { continue };
            let test = if integer.is_some() {
                values.first()?.as_number()?.to_string()
            } else {
                let conditions = columns.iter().zip(values).map(|(column, value)| equality(column, value));
                conditions.collect::<Option<Vec<_>>>()?.join(" AND ")
            };
            match members.iter_mut().find(|member| member.test == test) {
                Some(member) => member.bits |= 1 << place,
                None => members.push(RowSetMember { test, bits: 1 << place }),
            }
        }
        Some(Self { integer, has_text: columns.iter().any(|column| column.kind.charset().is_some()), members })
    }

    /// Returns the set of one row, which meets this condition.
    pub fn only(condition: String) -> Self {
        Self { integer: None, has_text: false, members: vec![RowSetMember { test: condition, bits: 1 }] }
    }

    /// Returns the bits of all rows that are in the set.
    pub fn bits(&self) -> u64 {
        self.members.iter().fold(0, |bits, member| bits | member.bits)
    }

    /// Returns the first and last number, if each row has the number after that of the row before it.
    fn run(&self) -> Option<(i64, i64)> {
        self.integer.as_ref()?;
        let first: i64 = self.members.first()?.test.parse().ok()?;
        let mut last = first;
        for (place, member) in self.members.iter().enumerate() {
            last = first.checked_add(place as i64)?;
            if member.bits != 1 << place || member.test.parse() != Ok(last) {
                return None;
            }
        }
        (last > first).then_some((first, last))
    }

    /// Returns a condition that finds the rows through an index.
    pub fn search(&self) -> String {
        let tests = Vec::from_iter(self.members.iter().map(|member| member.test.as_str()));
        match (&self.integer, self.run()) {
            (Some(name), Some((first, last))) => format!("{name} BETWEEN {first} AND {last}"),
            (Some(name), None) => format!("{name} IN ({})", tests.join(", ")),
            (None, _) => format!("({})", tests.join(" OR ")),
        }
    }

    /// Returns an expression for the value, out of one for each member, that belongs to a row that was found.
    pub fn pick(&self, values: &[String]) -> String {
        debug_assert_eq!(values.len(), self.members.len());
        if let Some(value) = common(values) {
            return value.clone();
        }
        let mut sql = self.integer.as_ref().map_or("CASE".into(), |name| format!("CASE {name}"));
        for (member, value) in self.members.iter().zip(values) {
            sql += &format!("\n    WHEN {} THEN {value}", member.test);
        }
        sql + " END"
    }

    /// Returns an expression for the bits that belong to a row that was found.
    pub fn bits_of_row(&self) -> String {
        if let (Some(name), Some((first, _))) = (&self.integer, self.run()) {
            return format!("1 << ({name} - {first})");
        }
        if self.has_text && self.members.len() > 1 {
            let terms = self.members.iter().map(|member| format!("IF({}, {}, 0)", member.test, member.bits));
            return format!("({})", Vec::from_iter(terms).join(" | "));
        }
        self.pick(&Vec::from_iter(self.members.iter().map(|member| member.bits.to_string()))).replace("\n    ", " ")
    }

    /// Returns a query for the bits of the rows that are in the table, and meet `filter`. `lock` is its last clause.
    pub fn found(&self, table: &TableName, filter: &str, lock: &str) -> String {
        self.query(&self.bits_of_row(), table, filter, lock)
    }

    /// Returns a query that locks the rows, and gives the bits of those that meet their own member's condition.
    pub fn found_with(&self, conditions: &[String], table: &TableName, filter: &str) -> String {
        if let Some(condition) = common(conditions) {
            return self.found(table, &format!("{condition} AND {filter}"), "FOR UPDATE");
        }
        let bit =
            |(member, condition): (&RowSetMember, _)| format!("({condition}) << {}", member.bits.trailing_zeros());
        let bits = Vec::from_iter(self.members.iter().zip(conditions).map(bit));
        self.query(&self.pick(&bits), table, filter, "FOR UPDATE")
    }

    fn query(&self, bits: &str, table: &TableName, filter: &str, lock: &str) -> String {
        format!("(SELECT BIT_OR({bits}) FROM {} WHERE {} AND {filter} {lock})", table.quoted(), self.search())
    }
}

/// Returns the value that all entries have, if they agree.
fn common(values: &[String]) -> Option<&String> {
    values.first().filter(|first| values.iter().all(|value| value == *first))
}
