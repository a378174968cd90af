//! A table of the target as `SHOW COLUMNS` has it.

use engine::delivery::errors::stopped;
use model::error::Result;
use model::schema::{TableName, same_name};

use super::link::TargetLink;

/// These are MySQL's errors for an unknown database and an unknown table.
const NO_SUCH_TABLE: [u16; 2] = [1049, 1146];

pub struct ShownTable {
    columns: Vec<ShownColumn>,
}

struct ShownColumn {
    name: String,
    kind: String,
    is_key: bool,
    /// This is the column `Extra`, in lower case.
    extra: String,
}

impl ShownColumn {
    fn of(row: Vec<String>) -> Option<Self> {
        let [name, kind, _null, key, _default, extra] = row.try_into().ok()?;
        Some(Self { name, kind, is_key: key == "PRI", extra: extra.to_lowercase() })
    }
}

impl ShownTable {
    /// Returns `None` if there is no such table.
    pub fn find(link: &mut TargetLink, name: &TableName) -> Result<Option<Self>> {
        match link.run(&format!("SHOW COLUMNS FROM {}", name.quoted())) {
            Ok(outcome) => Ok(Some(Self { columns: outcome.rows.into_iter().filter_map(ShownColumn::of).collect() })),
            Err(error) if error.mysql_code.is_some_and(|code| NO_SUCH_TABLE.contains(&code)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn require(link: &mut TargetLink, name: &TableName) -> Result<Self> {
        Self::find(link, name)?.ok_or_else(|| {
            stopped(format!("the table {name} is gone"), "It was dropped or renamed.", "The sink makes it again.")
        })
    }

    fn column(&self, name: &str) -> Option<&ShownColumn> {
        self.columns.iter().find(|column| same_name(&column.name, name))
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.column(name).is_some()
    }

    pub fn type_of(&self, name: &str) -> Option<&str> {
        self.column(name).map(|column| column.kind.as_str())
    }

    pub fn is_generated(&self, name: &str) -> bool {
        self.column(name)
            .is_some_and(|column| column.extra.contains(" generated") && !column.extra.contains("default_"))
    }

    pub fn has_key(&self) -> bool {
        self.columns.iter().any(|column| column.is_key)
    }

    /// Returns the names of the columns with `ON UPDATE CURRENT_TIMESTAMP`.
    pub fn self_updating_columns(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().filter(|column| column.extra.contains("on update")).map(|column| column.name.as_str())
    }
}

/// This is a secondary index as `SHOW INDEX` has it.
pub struct ShownIndex {
    pub name: String,
    /// Each part is a column's name in lower case, and the length of its prefix.
    pub parts: Vec<(String, Option<u32>)>,
}

pub fn shown_indexes(link: &mut TargetLink, table: &TableName) -> Result<Vec<ShownIndex>> {
    let mut indexes: Vec<ShownIndex> = Vec::new();
    for row in link.run(&format!("SHOW INDEX FROM {}", table.quoted()))?.rows {
        let [_table, _is_plain, name, _place, column, _order, _count, prefix, ..] = row.as_slice() else { continue };
        let part = (column.to_lowercase(), prefix.parse().ok());
        match indexes.last_mut().filter(|last| last.name == *name) {
            Some(index) => index.parts.push(part),
            None => indexes.push(ShownIndex { name: name.clone(), parts: vec![part] }),
        }
    }
    indexes.retain(|index| index.name != "PRIMARY");
    Ok(indexes)
}
