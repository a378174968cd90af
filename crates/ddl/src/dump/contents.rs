//! What a dump holds apart from its rows: where it was made, its tables, and whether it has all the rows of each.

use std::collections::BTreeMap;

use model::gtid::GtidSet;
use model::listing::{Listed, Listing, PackedListed};
use model::position::Position;
use model::schema::{Encoding, TableName};

use super::formula::ColumnFormula;
use crate::apply::{alter, create};
use crate::statement::{Statement, TableBody};

#[derive(Debug, Default)]
pub struct DumpContents {
    pub databases: BTreeMap<String, Encoding>,
    pub tables: BTreeMap<TableName, DumpTable>,
    pub position: Option<Position>,
    pub gtids: Option<GtidSet>,
    /// Whether the dump has the tool's comments, which alone show that it was made with `--where`.
    pub has_comments: bool,
    /// Whether it marks where a table's rows would stand, even if there are none.
    pub(super) announces_rows: bool,
    pub(super) has_inserts: bool,
    pub(super) has_row_history: bool,
}

#[derive(Debug)]
pub struct DumpTable {
    listed: PackedListed,
    pub(super) formulas: Vec<ColumnFormula>,
    pub(super) rows: DumpedRows,
}

/// What the dump has shown of a table's rows so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DumpedRows {
    Unmentioned,
    Present,
    /// The text completes "The table cannot be taken from the dump, because …".
    Partial(&'static str),
}

impl DumpTable {
    pub fn listed(&self) -> Listed {
        self.listed.unpack()
    }
}

impl DumpContents {
    /// Whether the dump was made with data.
    pub fn has_rows(&self) -> bool {
        self.announces_rows || self.has_inserts
    }

    /// Says why the dump may not have just the rows that the table had, once all of it is read. The text completes
    /// "The table cannot be taken from the dump, because …".
    pub fn flaw(&self, table: &DumpTable) -> Option<&'static str> {
        match (table.listed(), table.rows) {
            (Listed::Unreadable(_), _) => {
                Some("the table's definition in the dump lacks its table options, or was not understood")
            }
            (Listed::Table(definition), _) if definition.versioning.is_some() && self.has_row_history => {
                Some("the dump was made with --dump-history")
            }
            (_, DumpedRows::Partial(why)) => Some(why),
            // A compact dump shows an empty table by having no rows for it.
            (_, DumpedRows::Unmentioned) if self.announces_rows || !self.has_inserts => {
                Some("the dump has its definition, but not its rows")
            }
            _ => None,
        }
    }

    /// Returns the databases and the tables, as a listing at this position.
    pub fn into_listing(self, at: &Position, lower_case_names: bool) -> Listing {
        let tables = self.tables.into_iter().map(|(name, table)| (name, table.listed)).collect();
        Listing { databases: self.databases, tables, ..Listing::empty(at.clone(), at.clone(), lower_case_names) }
    }

    /// Follows a statement that defines something. The error is a sentence without its full stop.
    ///
    /// The tools name each table's character set, unless they are told to leave out its options. So only a script that
    /// was written by hand has tables that `inherit` their database's.
    pub(super) fn define(&mut self, statement: Statement, inherits: bool) -> Result<(), String> {
        match statement {
            Statement::CreateTable { name, body, .. } => {
                let database = self.databases.get(&name.database).filter(|_| inherits);
                let definition = match body {
                    TableBody::Columns(spec) => create(&spec, &name, database),
                    _ => None,
                };
                self.replace_table(name, Some(definition.map_or_else(not_understood, Listed::Table)))?;
            }
            Statement::CreateSequence(name) => self.replace_table(name, Some(Listed::Sequence))?,
            // Other tools add the keys afterwards.
            Statement::AlterTable { name, rename: None, alteration } => {
                if let Some(table) = self.tables.get_mut(&name)
                    && let Listed::Table(old) = table.listed()
                {
                    let altered = alter(&old, &name, &alteration, self.databases.get(&name.database));
                    let listed = altered.map_or_else(not_understood, |altered| Listed::Table(altered.definition));
                    table.listed = PackedListed::new(&listed);
                }
            }
            // A table stands in for each view until all that the view reads exists.
            Statement::DropTables(names) => {
                for name in names {
                    self.replace_table(name, None)?;
                }
            }
            Statement::CreateDatabase { name, encoding, .. } => {
                if let Some(encoding) = encoding {
                    self.databases.insert(name, encoding);
                }
            }
            Statement::AlterDatabase { name, change } => {
                if let Some(new) = self.databases.get(&name).and_then(|old| change.applied_to(Some(old))) {
                    self.databases.insert(name, new);
                }
            }
            Statement::Harmless | Statement::Trigger(_) | Statement::Optimize(..) => {}
            Statement::DropDatabase(_) => {}
            _ => return Err("The file has a statement that mysqldump does not write".into()),
        }
        Ok(())
    }

    fn replace_table(&mut self, name: TableName, listed: Option<Listed>) -> Result<(), String> {
        if self.tables.remove(&name).is_some_and(|old| old.rows != DumpedRows::Unmentioned) {
            return Err(format!("The dump holds {name} twice"));
        }
        if let Some(listed) = listed {
            let listed = PackedListed::new(&listed);
            self.tables.insert(name, DumpTable { listed, formulas: Vec::new(), rows: DumpedRows::Unmentioned });
        }
        Ok(())
    }
}

fn not_understood() -> Listed {
    Listed::Unreadable("its definition in the dump was not understood".into())
}
