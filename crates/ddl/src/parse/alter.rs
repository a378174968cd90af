//! Reads `ALTER TABLE`, and `CREATE INDEX` and `DROP INDEX`, which are short for it.

use model::schema::TableName;

use super::cursor::Cursor;
use super::table::MAX_CLAUSES;
use crate::Statement;
use crate::syntax::{Alteration, Changes, Clause, EncodingSpec, Object};

/// Whole items that change nothing that is tracked.
const NEUTRAL: &[&str] = &[
    "FORCE",
    "ENABLE KEYS",
    "DISABLE KEYS",
    "WITH VALIDATION",
    "WITHOUT VALIDATION",
    "REMOVE PARTITIONING",
    "UPGRADE PARTITIONING",
    "SECONDARY_LOAD",
    "SECONDARY_UNLOAD",
];

/// These run to the end of the statement, and keep every row.
const NEUTRAL_TAILS: &[&str] = &[
    "ADD PARTITION",
    "ANALYZE PARTITION",
    "CHECK PARTITION",
    "COALESCE PARTITION",
    "OPTIMIZE PARTITION",
    "REBUILD PARTITION",
];

const LOSSY_TAILS: &[&str] = &[
    "DROP PARTITION",
    "TRUNCATE PARTITION",
    "REPAIR PARTITION",
    "EXCHANGE PARTITION",
    "CONVERT PARTITION",
    "CONVERT TABLE",
    "DISCARD",
    "IMPORT",
];

fn altered(name: TableName, changes: Option<Changes>) -> Statement {
    let alteration = Alteration { changes: changes.map(Box::new), other_tables: Vec::new() };
    Statement::AlterTable { name, rename: None, alteration }
}

impl Cursor<'_> {
    pub(super) fn create_index(&mut self, or_replace: bool) -> Option<Statement> {
        let mut index = self.index_head()?;
        self.expect("ON")?;
        let table = self.table_name()?;
        let mut changes = Changes::new(self.dialect);
        if or_replace {
            changes.clauses.push(Clause::Drop { object: Object::Index, name: index.name.clone()?, if_exists: true });
        }
        changes.copies = self.asks_for_copy();
        let read = self.index_body(&mut index);
        changes.clauses.push(Clause::AddIndex(index));
        Some(altered(table, read.map(|()| changes)))
    }

    pub(super) fn drop_index(&mut self) -> Option<Statement> {
        let mut changes = Changes::new(self.dialect);
        let if_exists = self.eat("IF EXISTS");
        changes.clauses.push(Clause::Drop { object: Object::Index, name: self.name()?, if_exists });
        self.expect("ON")?;
        changes.copies = self.asks_for_copy();
        Some(altered(self.table_name()?, Some(changes)))
    }

    pub(super) fn alter_table(&mut self) -> Option<Statement> {
        let mut changes = Changes::new(self.dialect);
        while let Some(word) = self.eat_any(&["ONLINE", "IGNORE"]) {
            if word == "IGNORE" {
                changes.rewrites = Some("ALTER IGNORE may delete or change rows");
            }
        }
        self.expect("TABLE")?;
        self.eat("IF EXISTS");
        let name = self.table_name()?;
        self.skip_wait();
        changes.copies = self.asks_for_copy();
        let (rename, other_tables) = self.named_tables()?;
        let rename = rename.filter(|new| *new != name);
        // Servers differ on which database holds the parent of a key that is added while its child moves.
        let moves = rename.as_ref().is_some_and(|new| new.database != name.database);
        let unclear = |clause: &Clause| matches!(clause, Clause::AddForeignKey(key) if key.parent_database.is_none());
        let read = self.alter_items(&mut changes).filter(|()| !moves || !changes.clauses.iter().any(unclear));
        let alteration = Alteration { changes: read.map(|()| Box::new(changes)), other_tables };
        Some(Statement::AlterTable { name, rename, alteration })
    }

    /// The new name and the other tables, found by reserved words alone so that an unreadable item cannot hide them.
    fn named_tables(mut self) -> Option<(Option<TableName>, Vec<TableName>)> {
        let (mut rename, mut others) = (None, Vec::new());
        while !self.at_end() {
            match self.eat_any(&["RENAME COLUMN", "RENAME INDEX", "RENAME KEY", "RENAME", "TABLE"]) {
                Some("RENAME") => rename = Some(self.new_table_name()?),
                Some("TABLE") => others.push(self.table_name()?),
                Some(_) => {}
                None => self.skip()?,
            }
        }
        Some((rename, others))
    }

    fn asks_for_copy(mut self) -> bool {
        let signs =
            ["PARTITION BY", "REMOVE PARTITIONING", "ORDER BY", "CHECK", "REFERENCES", "DROP PRIMARY", "CONVERT TO"];
        while !self.at_end() && !self.is_any(&signs) {
            if !self.eat("ALGORITHM") {
                self.advance();
            } else if self.setting().as_deref() == Some("copy") {
                return true;
            }
        }
        !self.at_end()
    }

    fn new_table_name(&mut self) -> Option<TableName> {
        _ = self.eat_any(&["TO", "AS"]).is_some() || self.eat_symbol(b'=');
        self.table_name()
    }

    fn alter_items(&mut self, changes: &mut Changes) -> Option<()> {
        while !self.at_end() {
            let renames_table =
                self.is_any(&["RENAME"]) && !self.is_any(&["RENAME COLUMN", "RENAME INDEX", "RENAME KEY"]);
            changes.has_items |= !renames_table;
            if self.is_any(NEUTRAL_TAILS) {
                break;
            } else if self.is_any(LOSSY_TAILS) {
                changes.rewrites = Some("a partition or tablespace was removed or replaced");
                break;
            } else if self.eat("REORGANIZE PARTITION") {
                return self.reorganize(changes);
            } else if self.eat("PARTITION BY") {
                return self.partitioning(changes);
            } else if !self.eat_symbol(b',') {
                self.alter_item(changes)?;
            }
            (changes.clauses.len() <= MAX_CLAUSES).then_some(())?;
        }
        (!changes.sequence).then_some(())
    }

    /// New ranges must cover the old ones, but rows that no new list names are deleted.
    fn reorganize(&mut self, changes: &mut Changes) -> Option<()> {
        while !self.at_end() && !self.is_any(&["VALUES IN"]) {
            self.advance();
        }
        if !self.at_end() {
            changes.rewrites = Some("list partitions were reorganized");
        }
        Some(())
    }

    fn alter_item(&mut self, changes: &mut Changes) -> Option<()> {
        let verbs =
            ["ADD", "DROP", "CHANGE", "MODIFY", "ALTER", "RENAME", "CONVERT TO", "ORDER BY", "ALGORITHM", "LOCK"];
        match self.eat_any(&verbs) {
            Some("ADD" | "DROP") if self.is_any(&["SYSTEM VERSIONING", "PERIOD FOR SYSTEM_TIME"]) => return None,
            Some("ADD") => {
                self.eat("COLUMN");
                let if_not_exists = self.eat("IF NOT EXISTS");
                if self.is_symbol(b'(') {
                    self.enclosed(MAX_CLAUSES, |cursor| cursor.element(changes, if_not_exists))?;
                } else {
                    self.element(changes, if_not_exists)?;
                }
            }
            Some("DROP") => self.drop_item(changes)?,
            Some(verb @ ("CHANGE" | "MODIFY")) => {
                self.eat("COLUMN");
                let if_exists = self.eat("IF EXISTS");
                let old = if verb == "CHANGE" { self.name()? } else { { *self }.name()? };
                let read = self.column(changes)?;
                // Servers differ on whether these keys are made.
                let unclear = |key: &Clause| if_exists || matches!(key, Clause::AddForeignKey(_));
                (!read.keys.iter().any(unclear)).then_some(())?;
                changes.clauses.push(Clause::ChangeColumn { old, column: read.column, if_exists });
                changes.clauses.extend(read.keys);
            }
            Some("ALTER") => {
                if self.eat_any(&["INDEX", "KEY", "CHECK", "CONSTRAINT"]).is_none() {
                    self.eat("COLUMN");
                    self.eat("IF EXISTS");
                    changes.clauses.push(Clause::ChangeDefault { column: self.name()? });
                }
                self.skip_item()?;
            }
            Some("RENAME") => self.rename_item(changes)?,
            Some("CONVERT TO") => {
                let mut encoding = EncodingSpec::default();
                self.encoding_option(&mut encoding)?;
                if self.is_any(&["COLLATE"]) {
                    self.encoding_option(&mut encoding)?;
                }
                changes.convert = Some(encoding);
            }
            Some("ORDER BY") => {
                self.list(MAX_CLAUSES, |cursor| cursor.name().map(|_| cursor.eat_any(&["ASC", "DESC"])))?;
            }
            Some(_) => self.skip_value()?,
            None if self.eat_any(NEUTRAL).is_some() => {}
            None => self.table_option(changes)?,
        }
        Some(())
    }

    fn drop_item(&mut self, changes: &mut Changes) -> Option<()> {
        let words = ["PRIMARY KEY", "FOREIGN KEY", "INDEX", "KEY", "CONSTRAINT", "CHECK", "PERIOD FOR", "COLUMN"];
        let word = self.eat_any(&words);
        let if_exists = self.eat("IF EXISTS");
        let name = if word == Some("PRIMARY KEY") { "PRIMARY".into() } else { self.name()? };
        self.eat_any(&["RESTRICT", "CASCADE"]);
        let object = match word {
            Some("CHECK" | "PERIOD FOR") => return Some(()),
            Some("PRIMARY KEY" | "INDEX" | "KEY") => Object::Index,
            Some("FOREIGN KEY") => Object::ForeignKey,
            Some("CONSTRAINT") => Object::Constraint,
            _ => Object::Column,
        };
        changes.clauses.push(Clause::Drop { object, name, if_exists });
        Some(())
    }

    fn rename_item(&mut self, changes: &mut Changes) -> Option<()> {
        let Some(object) = self.eat_any(&["COLUMN", "INDEX", "KEY"]) else { return self.new_table_name().map(drop) };
        let if_exists = self.eat("IF EXISTS");
        let old = self.name()?;
        self.expect("TO")?;
        let new = self.name()?;
        changes.clauses.push(match object {
            "COLUMN" => Clause::RenameColumn { old, new, if_exists },
            _ => Clause::RenameIndex { old, new, if_exists },
        });
        Some(())
    }
}
