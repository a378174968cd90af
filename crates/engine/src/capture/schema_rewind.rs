//! Reads the log's DDL backwards from a listing of the catalogue, to find the definitions that tables had before it.
//!
//! ```text
//!            DROP COLUMN x            ADD COLUMN y          RENAME a TO b        listing
//! log    ──────────●───────────────────────●─────────────────────●──────────────────●────▶
//!         unknown  ├── a, without y ───────┼── a, as b is ───────┼── b, as listed ───────▶
//! ```
//!
//! A table is followed back for as long as each statement on it [can be reverted](ddl::revert). The foreign keys of its
//! children go back with its name and the names of its columns.

use std::collections::{BTreeMap, BTreeSet};

use ddl::{Alteration, Statement};
use model::listing::{Listed, PackedListed};
use model::position::Position;
use model::schema::{Definition, ForeignKey, TableName};
use model::server::Server;

/// This is one step of the log's DDL, with the end of its transaction.
pub(super) struct SchemaEvent {
    at: Position,
    server: Server,
    kind: SchemaEventKind,
}

enum SchemaEventKind {
    Alter(TableName, Alteration),
    Rename {
        from: TableName,
        to: TableName,
    },
    /// Nothing tells what the table was before.
    Replace(TableName),
    /// The table's children may or may not have followed it to this name.
    Rebuild(TableName),
    DropDatabase(String),
    /// The statement may have changed any table.
    Unknown,
}

impl SchemaEvent {
    /// Returns the steps of a statement, in order. Unless it `is_sure` to have done what it says, none can be reverted.
    pub fn all_of(statement: &Statement, is_sure: bool, server: Server, at: &Position) -> Vec<Self> {
        use SchemaEventKind::{Alter, DropDatabase, Rebuild, Rename, Replace, Unknown};
        let rename = |from: &TableName, to: &TableName| match is_sure {
            true => vec![Rename { from: from.clone(), to: to.clone() }],
            false => vec![Replace(from.clone()), Replace(to.clone()), Rebuild(from.clone()), Rebuild(to.clone())],
        };
        let kinds = match statement {
            Statement::AlterTable { name, rename: new_name, alteration } => {
                let mut kinds = Vec::from_iter(alteration.other_tables().iter().cloned().map(Replace));
                kinds.push(if is_sure { Alter(name.clone(), alteration.clone()) } else { Replace(name.clone()) });
                if let Some(to) = new_name.as_ref().filter(|to| *to != name) {
                    kinds.extend(rename(name, to));
                    kinds.extend((!alteration.only_renames()).then(|| Rebuild(to.clone())));
                }
                kinds
            }
            Statement::RenameTables(pairs) => pairs.iter().flat_map(|(from, to)| rename(from, to)).collect(),
            Statement::CreateTable { name, .. } | Statement::CreateSequence(name) => vec![Replace(name.clone())],
            Statement::DropTables(names) => names.iter().cloned().map(Replace).collect(),
            Statement::DropDatabase(name) | Statement::CreateDatabase { name, or_replace: true, .. } => {
                vec![DropDatabase(name.clone())]
            }
            Statement::Unknown { .. } => vec![Unknown],
            _ => Vec::new(),
        };
        kinds.into_iter().map(|kind| Self { at: at.clone(), server, kind }).collect()
    }

    /// Has no table followed back past this step.
    pub fn make_unknown(&mut self) {
        self.kind = SchemaEventKind::Unknown;
    }

    /// Returns the name that the table has after the step, if the step may be reverted.
    fn reverted_table(&self) -> Option<&TableName> {
        match &self.kind {
            SchemaEventKind::Alter(name, _) | SchemaEventKind::Rename { to: name, .. } => Some(name),
            _ => None,
        }
    }
}

/// These are the definitions that tables had before the listing.
#[derive(Default)]
pub(super) struct PastDefinitions(BTreeMap<TableName, Vec<PastDefinition>>);

/// The definition held from one position, if that is known, up to just before another.
struct PastDefinition {
    from: Option<Position>,
    until: Position,
    listed: PackedListed,
}

impl PastDefinitions {
    /// The events are in the order of the log, and all lie before the listing.
    pub fn rewind(listed: &BTreeMap<TableName, PackedListed>, events: &[SchemaEvent]) -> Self {
        let mut rewinder = SchemaRewinder { tables: tables_concerned(listed, events), past: Self::default() };
        for event in events.iter().rev() {
            rewinder.revert(event);
        }
        for name in rewinder.names_of(|_, _| true) {
            rewinder.take(&name, None);
        }
        rewinder.past
    }

    pub fn at(&self, name: &TableName, at: &Position) -> Option<Listed> {
        let holds = |past: &&PastDefinition| past.from.as_ref().is_none_or(|from| from <= at) && *at < past.until;
        Some(self.0.get(name)?.iter().find(holds)?.listed.unpack())
    }
}

/// Returns the listed tables that some event may be reverted on, and their children.
fn tables_concerned(
    listed: &BTreeMap<TableName, PackedListed>,
    events: &[SchemaEvent],
) -> BTreeMap<TableName, RewoundTable> {
    let names: BTreeSet<&TableName> = events.iter().filter_map(SchemaEvent::reverted_table).collect();
    let mut tables = BTreeMap::new();
    if names.is_empty() {
        return tables;
    }
    for (name, packed) in listed {
        if let Listed::Table(definition) = packed.unpack()
            && (names.contains(name) || definition.foreign_keys.iter().any(|key| names.contains(&key.parent)))
        {
            tables.insert(name.clone(), RewoundTable { definition, until: None });
        }
    }
    tables
}

/// This is a table as it was at the point that the rewinder has come back to.
struct RewoundTable {
    definition: Definition,
    /// The next event on the table lies here. There is none if the definition is the listed one.
    until: Option<Position>,
}

struct SchemaRewinder {
    tables: BTreeMap<TableName, RewoundTable>,
    past: PastDefinitions,
}

impl SchemaRewinder {
    fn revert(&mut self, event: &SchemaEvent) {
        let at = &event.at;
        let lost = match &event.kind {
            SchemaEventKind::Alter(name, alteration) => return self.revert_alteration(name, alteration, at),
            SchemaEventKind::Rename { from, to } => return self.revert_rename(from, to, event.server, at),
            SchemaEventKind::Replace(name) => vec![name.clone()],
            SchemaEventKind::Rebuild(parent) => self.children_of(parent),
            SchemaEventKind::DropDatabase(database) => self.names_of(|name, _| name.database == *database),
            SchemaEventKind::Unknown => self.names_of(|_, _| true),
        };
        for name in lost {
            self.take(&name, Some(at));
        }
    }

    fn revert_alteration(&mut self, name: &TableName, alteration: &Alteration, at: &Position) {
        let Some(new) = self.take(name, Some(at)) else { return };
        let unchanged = || alteration.keeps_definition().then(|| new.clone());
        let Some(old) = ddl::revert(&new, name, alteration).or_else(unchanged) else { return };
        let mut old_names = BTreeMap::new();
        for column in &old.columns {
            if let Some(renamed) = new.column(column.id).filter(|later| later.name != column.name) {
                old_names.insert(renamed.name.to_lowercase(), column.name.clone());
            }
        }
        self.put(name, old, at);
        if old_names.is_empty() {
            return;
        }
        self.edit_foreign_keys_to(name, at, |key| {
            for column in &mut key.parent_columns {
                if let Some(old_name) = old_names.get(&column.to_lowercase()) {
                    column.clone_from(old_name);
                }
            }
        });
    }

    fn revert_rename(&mut self, from: &TableName, to: &TableName, server: Server, at: &Position) {
        // A table that has the old name afterwards is another one, or else a temporary table was renamed.
        let is_name_taken = self.take(from, Some(at)).is_some();
        if let Some(mut definition) = self.take(to, Some(at)).filter(|_| !is_name_taken) {
            ddl::rename(&mut definition, to, from, server);
            self.put(from, definition, at);
        }
        self.edit_foreign_keys_to(to, at, |key| key.parent = from.clone());
    }

    fn edit_foreign_keys_to(&mut self, parent: &TableName, at: &Position, edit: impl Fn(&mut ForeignKey)) {
        for child in self.children_of(parent) {
            let Some(mut definition) = self.take(&child, Some(at)) else { continue };
            for key in definition.foreign_keys.iter_mut().filter(|key| key.parent == *parent) {
                edit(key);
            }
            self.put(&child, definition, at);
        }
    }

    fn children_of(&self, parent: &TableName) -> Vec<TableName> {
        self.names_of(|_, definition| definition.foreign_keys.iter().any(|key| key.parent == *parent))
    }

    fn names_of(&self, is_chosen: impl Fn(&TableName, &Definition) -> bool) -> Vec<TableName> {
        let chosen = self.tables.iter().filter(|(name, table)| is_chosen(name, &table.definition));
        chosen.map(|(name, _)| name.clone()).collect()
    }

    /// Stops following a table, and notes that its definition held from `from` on.
    fn take(&mut self, name: &TableName, from: Option<&Position>) -> Option<Definition> {
        let RewoundTable { definition, until } = self.tables.remove(name)?;
        if let Some(until) = until {
            let listed = PackedListed::new(&Listed::Table(definition.clone()));
            self.past.0.entry(name.clone()).or_default().push(PastDefinition { from: from.cloned(), until, listed });
        }
        Some(definition)
    }

    fn put(&mut self, name: &TableName, definition: Definition, until: &Position) {
        self.tables.insert(name.clone(), RewoundTable { definition, until: Some(until.clone()) });
    }
}

#[cfg(test)]
mod tests {
    use ddl::Context;
    use model::charset::Charset;
    use model::server::Server;

    use super::*;

    const CHILD: &str = "id INT, p INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE";

    /// The statements end at the offsets 1, 2 and so on.
    fn rewind(tables: &[(&str, &str)], statements: &[&str]) -> PastDefinitions {
        let server = Server::parse("8.4.2").unwrap();
        let context = Context {
            server,
            database: "d",
            sql_mode: 0,
            charset: Charset::named("utf8mb4"),
            server_encoding: None,
            uses_local_time: false,
            explicit_defaults_for_timestamp: Some(true),
            lower_case_names: false,
            used_temporary_table: false,
            uses_shifting_zone: false,
        };
        let mut listed = BTreeMap::new();
        for (table, columns) in tables {
            let name = TableName::new("d", *table);
            let text = format!("CREATE TABLE {table} ({columns})");
            let definition = ddl::parse_definition(text.as_bytes(), &name, server, false).unwrap();
            listed.insert(name, PackedListed::new(&Listed::Table(definition)));
        }
        let mut events = Vec::new();
        for (text, offset) in statements.iter().zip(1..) {
            let statement = ddl::parse(text.as_bytes(), &context);
            events.extend(SchemaEvent::all_of(&statement, true, server, &Position::new("log.1", offset)));
        }
        PastDefinitions::rewind(&listed, &events)
    }

    fn definition(past: &PastDefinitions, table: &str, offset: u64) -> Option<Definition> {
        match past.at(&TableName::new("d", table), &Position::new("log.1", offset))? {
            Listed::Table(definition) => Some(definition),
            _ => None,
        }
    }

    fn columns(past: &PastDefinitions, table: &str, offset: u64) -> Option<String> {
        Some(definition(past, table, offset)?.columns.iter().map(|column| column.name.as_str()).collect())
    }

    #[test]
    fn a_table_goes_back_as_far_as_nothing_was_lost() {
        let statements = ["ALTER TABLE a DROP x", "ALTER TABLE a ADD y INT", "RENAME TABLE a TO b"];
        let past = rewind(&[("b", "i INT, y INT")], &statements);
        assert_eq!(
            [0, 1, 2, 3].map(|offset| columns(&past, "a", offset)),
            [None, Some("i".into()), Some("iy".into()), None]
        );
        assert_eq!(columns(&past, "b", 2), None);
    }

    #[test]
    fn two_tables_can_swap_their_names() {
        let past = rewind(&[("a", "x INT"), ("b", "y INT")], &["RENAME TABLE a TO t, b TO a, t TO b"]);
        assert_eq!(["a", "b", "t"].map(|table| columns(&past, table, 0)), [Some("y".into()), Some("x".into()), None]);
    }

    #[test]
    fn a_foreign_key_goes_back_with_its_parent() {
        let statements = ["ALTER TABLE old RENAME COLUMN n TO id", "RENAME TABLE old TO parent"];
        let past = rewind(&[("parent", "id INT PRIMARY KEY"), ("child", CHILD)], &statements);
        let key = definition(&past, "child", 0).unwrap().foreign_keys.remove(0);
        assert_eq!((key.parent.table.as_str(), key.parent_columns), ("old", vec!["n".to_owned()]));
    }

    #[test]
    fn nothing_is_known_before_a_table_was_made_or_a_statement_that_was_not_understood() {
        for first in ["CREATE TABLE a (i INT)", "DROP DATABASE d", "FROBNICATE a"] {
            let past = rewind(&[("a", "i INT, y INT")], &[first, "ALTER TABLE a ADD y INT"]);
            assert_eq!([0, 1].map(|offset| columns(&past, "a", offset)), [None, Some("i".into())], "{first}");
        }
    }
}
