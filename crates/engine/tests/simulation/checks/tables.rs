//! Checks tables as they stood: whole, by key, and as the difference between two moments.

use std::collections::BTreeMap;

use engine::query::rows::row_with_key;
use engine::query::{FixedMoment, TableAt, TableRows, diff};
use fastrand::Rng;
use model::projection::Projection;

use super::reader::{ModelReader, unless_refused};
use super::rows::{are_same_rows, decode, is_redacted, key_argument};
use crate::mysql::database::{FIXED_COLUMNS, ID, ModelRow, ModelValue, TABLE_NAMES};
use crate::tally::Counter;

/// A scan that capture, pruning and redaction may overtake. It is held to what was promised when it began.
pub struct CheckedScan {
    rows: TableRows,
    found: Vec<ModelRow>,
    expected: Vec<ModelRow>,
    excused_ids: Vec<ModelValue>,
    description: String,
}

impl CheckedScan {
    pub fn open(reader: &ModelReader<'_>, name: &str, moment: usize, named: &FixedMoment) -> Option<Self> {
        let found = reader.find(name, moment, named)?;
        let table = reader.server.log[moment].database.named(name).unwrap();
        let description = format!("{name} at moment {moment} ({}, {:?})", named.text, found.rule);
        let columns = Vec::from_iter(found.layout.table_order().map(|column| column.name.as_str()));
        assert_eq!(columns, table.columns, "the columns of {description}");
        Some(Self {
            rows: TableRows::all(found),
            found: Vec::new(),
            expected: table.rows.clone(),
            excused_ids: reader.knowledge.excused_ids(table.number, moment),
            description,
        })
    }

    pub fn open_any(reader: &ModelReader<'_>, dice: &mut Rng) -> Option<Self> {
        let moment = reader.any_moment(dice);
        Self::open(reader, dice.choice(TABLE_NAMES)?, moment, &reader.by_any_name(moment, dice))
    }

    fn table(&self) -> TableAt {
        self.rows.table.clone()
    }

    /// Reads up to so many rows. Returns `None` if that is refused.
    pub fn advance(&mut self, limit: usize) -> Option<()> {
        for _ in 0..limit {
            let Some(row) = unless_refused(self.rows.next_row())? else { break };
            self.found.push(decode(&row));
        }
        Some(())
    }

    /// Reads the rest and checks all. Returns the rows, or `None` if they are refused.
    pub fn finish(mut self, reader: &ModelReader<'_>) -> Option<Vec<ModelRow>> {
        self.advance(usize::MAX)?;
        self.compare(reader, &self.expected, &self.found);
        reader.tally.add(Counter::ExactScans, 1);
        Some(self.found)
    }

    fn compare(&self, reader: &ModelReader<'_>, expected: &[ModelRow], found: &[ModelRow]) {
        let description = &self.description;
        assert!(reader.knowledge.has_redacted || !found.iter().any(is_redacted), "nobody redacted {description}");
        if are_same_rows(expected, found) {
            return;
        }
        let [expected, found] = [expected, found].map(|rows| {
            let mut rows = Vec::from_iter(rows.iter().filter(|row| !self.excused_ids.contains(&row[ID])).cloned());
            rows.sort();
            rows
        });
        assert!(are_same_rows(&expected, &found), "{description} is wrong\nMySQL:  {expected:?}\nengine: {found:?}");
    }
}

/// Looks up keys that the table had at this moment, or at another.
pub fn check_key_lookups(reader: &ModelReader<'_>, dice: &mut Rng) -> Option<()> {
    let moment = reader.any_moment(dice);
    let table = dice.choice(reader.server.log[moment].database.tables()).filter(|table| !table.key.is_empty())?;
    let scan = CheckedScan::open(reader, table.name, moment, &reader.by_any_name(moment, dice))?;
    for other_moment in [moment, reader.any_moment(dice), reader.any_moment(dice)] {
        let wanted = dice.choice(&reader.server.log[other_moment].database.get(table.number)?.rows)?;
        let found = row_with_key(&scan.table(), &key_argument(table, wanted)).unwrap();
        let expected = table.rows.iter().find(|row| table.key_of(row) == table.key_of(wanted));
        scan.compare(reader, expected.cloned().as_slice(), found.as_deref().map(decode).as_slice());
        reader.tally.add(Counter::ExactKeyLookups, 1);
    }
    Some(())
}

/// The differences must lead from the rows of one moment to those of the other, and none may be empty.
pub fn check_diff(reader: &ModelReader<'_>, dice: &mut Rng) -> Option<()> {
    let name = dice.choice(reader.server.last().database.tables())?.name;
    let moments = [reader.any_moment(dice), reader.any_moment(dice)];
    let old = CheckedScan::open(reader, name, moments[0], &reader.by_position(moments[0]))?;
    let new = CheckedScan::open(reader, name, moments[1], &reader.by_position(moments[1]))?;
    let differences = diff::diff(old.table(), new.table(), Projection::through_namesakes).unwrap();

    let mut balance: BTreeMap<_, i32> = BTreeMap::new();
    // What DDL does to every row is no difference, so only the fixed columns must balance.
    let mut count = |row: &ModelRow, sign| *balance.entry(FIXED_COLUMNS.map(|name| row[name])).or_default() += sign;
    for row in old.finish(reader)? {
        count(&row, 1);
    }
    for row in new.finish(reader)? {
        count(&row, -1);
    }
    for difference in differences {
        let diff::Difference { before, after, .. } = difference.unwrap();
        assert_ne!(before, after, "the diff of {name} between the moments {moments:?} has an unchanged row");
        if let Some(row) = before {
            count(&decode(&row), -1);
        }
        if let Some(row) = after {
            count(&decode(&row), 1);
        }
    }
    balance.retain(|_, count| *count != 0);
    assert!(balance.is_empty(), "the diff of {name} between the moments {moments:?} is off by {balance:?}");
    reader.tally.add(Counter::ExactDiffs, 1);
    Some(())
}
