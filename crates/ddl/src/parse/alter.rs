//! Reads `ALTER TABLE`, and `CREATE INDEX` and `DROP INDEX`, which are short for it.

use model::schema::{TableName, quote};

use super::column::{column_with_keys, default_value};
use super::cursor::TokenCursor;
use super::keys::{INDEX_USES, index_body, index_head, unless_used};
use super::options::{encoding_option, partitioning, table_option};
use super::partitions::partition_item;
use super::spelling::spelling_doubt;
use super::table::{MAX_CLAUSES, element};
use crate::statement::Statement;
use crate::syntax::{Alteration, Clause, DetailChange, EncodingSpec, Object, TableChanges};

/// These are whole items, which change nothing that is tracked.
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

/// These items run to the end of the statement, and keep every row.
const NEUTRAL_TAILS: &[&str] = &[
    "ADD PARTITION",
    "ANALYZE PARTITION",
    "CHECK PARTITION",
    "COALESCE PARTITION",
    "OPTIMIZE PARTITION",
    "REBUILD PARTITION",
];

/// These items run to the end of the statement, and may remove or replace rows.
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

/// With any of these in the statement, even InnoDB may copy every row.
const SIGNS_OF_COPY: &[&str] =
    &["PARTITION BY", "REMOVE PARTITIONING", "ORDER BY", "CHECK", "REFERENCES", "DROP PRIMARY", "CONVERT TO"];

/// These rename a part of the table, whereas any other `RENAME` renames the table.
const PART_RENAMES: &[&str] = &["RENAME COLUMN", "RENAME INDEX", "RENAME KEY"];

/// An `ALTER TABLE` names these tables besides its own.
#[derive(Default)]
struct NamedTables {
    new_name: Option<TableName>,
    others: Vec<TableName>,
}

pub fn create_index(cursor: &mut TokenCursor, or_replace: bool) -> Option<Statement> {
    let mut index = index_head(cursor)?;
    cursor.expect("ON")?;
    let table = cursor.table_name()?;
    let mut changes = TableChanges::new(cursor.dialect);
    changes.details.extend(spelling_doubt(*cursor).map(DetailChange::Doubt));
    if or_replace {
        changes.clauses.push(Clause::Drop { object: Object::Index, name: index.name.clone()?, if_exists: true });
    }
    changes.copies = asks_for_copy(*cursor);
    if index_body(cursor, &mut index).is_none() {
        return Some(index_statement(table, None));
    }
    changes.clauses.push(Clause::AddIndex(index));
    Some(index_statement(table, Some(changes)))
}

pub fn drop_index(cursor: &mut TokenCursor) -> Option<Statement> {
    let mut changes = TableChanges::new(cursor.dialect);
    let if_exists = cursor.eat("IF EXISTS");
    changes.clauses.push(Clause::Drop { object: Object::Index, name: cursor.name()?, if_exists });
    cursor.expect("ON")?;
    changes.copies = asks_for_copy(*cursor);
    Some(index_statement(cursor.table_name()?, Some(changes)))
}

fn index_statement(name: TableName, changes: Option<TableChanges>) -> Statement {
    let alteration = Alteration { changes: changes.map(Box::new), other_tables: Vec::new() };
    Statement::AlterTable { name, rename: None, alteration }
}

pub fn alter_table(cursor: &mut TokenCursor) -> Option<Statement> {
    let mut changes = TableChanges::new(cursor.dialect);
    while let Some(word) = cursor.eat_any(&["ONLINE", "IGNORE"]) {
        if word == "IGNORE" {
            changes.rewrites = Some("ALTER IGNORE may delete or change rows");
        }
    }
    cursor.expect("TABLE")?;
    cursor.eat("IF EXISTS");
    let name = cursor.table_name()?;
    cursor.skip_wait();
    changes.copies = asks_for_copy(*cursor);
    changes.details.extend(spelling_doubt(*cursor).map(DetailChange::Doubt));
    let named = named_tables(*cursor)?;
    let rename = named.new_name.filter(|new| *new != name);
    let is_read = alter_items(cursor, &mut changes).is_some();

    // Servers differ on which database holds the parent of a key that is added while its child moves.
    let moves = rename.as_ref().is_some_and(|new| new.database != name.database);
    let has_bare_parent =
        |clause: &Clause| matches!(clause, Clause::AddForeignKey(key) if key.parent_database.is_none());
    let is_unclear = moves && changes.clauses.iter().any(has_bare_parent);

    let changes = if is_read && !is_unclear { Some(Box::new(changes)) } else { None };
    Some(Statement::AlterTable { name, rename, alteration: Alteration { changes, other_tables: named.others } })
}

/// Finds the tables by reserved words alone, so that an unreadable item cannot hide them.
fn named_tables(mut cursor: TokenCursor) -> Option<NamedTables> {
    let mut named = NamedTables::default();
    while !cursor.at_end() {
        if cursor.eat_any(PART_RENAMES).is_some() {
            continue;
        }
        if cursor.eat("RENAME") {
            named.new_name = Some(new_table_name(&mut cursor)?);
        } else if cursor.eat("TABLE") {
            named.others.push(cursor.table_name()?);
        } else {
            cursor.skip()?;
        }
    }
    Some(named)
}

fn asks_for_copy(mut cursor: TokenCursor) -> bool {
    while !cursor.at_end() {
        if cursor.is_any(SIGNS_OF_COPY) {
            return true;
        }
        if !cursor.eat("ALGORITHM") {
            cursor.advance();
        } else if cursor.setting().as_deref() == Some("copy") {
            return true;
        }
    }
    false
}

fn new_table_name(cursor: &mut TokenCursor) -> Option<TableName> {
    if cursor.eat_any(&["TO", "AS"]).is_none() {
        cursor.eat_symbol(b'=');
    }
    cursor.table_name()
}

fn alter_items(cursor: &mut TokenCursor, changes: &mut TableChanges) -> Option<()> {
    while !cursor.at_end() {
        let renames_table = cursor.is_any(&["RENAME"]) && !cursor.is_any(PART_RENAMES);
        if !renames_table {
            changes.has_items = true;
        }
        changes.details.extend(partition_item(*cursor));
        if cursor.is_any(NEUTRAL_TAILS) {
            break;
        } else if cursor.is_any(LOSSY_TAILS) {
            changes.rewrites = Some("a partition or tablespace was removed or replaced");
            break;
        } else if cursor.eat("REORGANIZE PARTITION") {
            reorganize(cursor, changes);
            return Some(());
        } else if cursor.eat("PARTITION BY") {
            return partitioning(cursor, changes);
        } else if !cursor.eat_symbol(b',') {
            alter_item(cursor, changes)?;
        }
        if changes.clauses.len().max(changes.details.len()) > MAX_CLAUSES {
            return None;
        }
    }
    if changes.sequence { None } else { Some(()) }
}

/// New ranges must cover the old ones, but rows that no new list names are deleted.
fn reorganize(cursor: &mut TokenCursor, changes: &mut TableChanges) {
    while !cursor.at_end() {
        if cursor.is_any(&["VALUES IN"]) {
            changes.rewrites = Some("list partitions were reorganized");
            return;
        }
        cursor.advance();
    }
}

fn alter_item(cursor: &mut TokenCursor, changes: &mut TableChanges) -> Option<()> {
    let verbs = ["ADD", "DROP", "CHANGE", "MODIFY", "ALTER", "RENAME", "CONVERT TO", "ORDER BY", "ALGORITHM", "LOCK"];
    match cursor.eat_any(&verbs) {
        Some("ADD" | "DROP") if cursor.is_any(&["SYSTEM VERSIONING", "PERIOD FOR SYSTEM_TIME"]) => None,
        Some("ADD") => add_item(cursor, changes),
        Some("DROP") => drop_item(cursor, changes),
        Some(verb @ ("CHANGE" | "MODIFY")) => change_column(cursor, changes, verb),
        Some("ALTER") => alter_part(cursor, changes),
        Some("RENAME") => rename_item(cursor, changes),
        Some("CONVERT TO") => convert_to(cursor, changes),
        Some("ORDER BY") => skip_order(cursor),
        Some(_) => cursor.skip_value(),
        None if cursor.eat_any(NEUTRAL).is_some() => Some(()),
        None => table_option(cursor, changes),
    }
}

fn add_item(cursor: &mut TokenCursor, changes: &mut TableChanges) -> Option<()> {
    cursor.eat("COLUMN");
    let if_not_exists = cursor.eat("IF NOT EXISTS");
    if !cursor.is_symbol(b'(') {
        return element(cursor, changes, if_not_exists);
    }
    cursor.enclosed(MAX_CLAUSES, |cursor| element(cursor, changes, if_not_exists))?;
    Some(())
}

fn drop_item(cursor: &mut TokenCursor, changes: &mut TableChanges) -> Option<()> {
    let words = ["PRIMARY KEY", "FOREIGN KEY", "INDEX", "KEY", "CONSTRAINT", "CHECK", "PERIOD FOR", "COLUMN"];
    let word = cursor.eat_any(&words);
    let if_exists = cursor.eat("IF EXISTS");
    let name = if word == Some("PRIMARY KEY") { "PRIMARY".into() } else { cursor.name()? };
    cursor.eat_any(&["RESTRICT", "CASCADE"]);
    match word {
        Some("CHECK" | "CONSTRAINT") => changes.details.push(DetailChange::DropCheck(name.clone())),
        Some("PERIOD FOR") => changes.details.push(DetailChange::SetPeriod { name: quote(&name), columns: None }),
        _ => {}
    }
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

/// Reads what follows the verb, which is `CHANGE` or `MODIFY`.
fn change_column(cursor: &mut TokenCursor, changes: &mut TableChanges, verb: &str) -> Option<()> {
    cursor.eat("COLUMN");
    let if_exists = cursor.eat("IF EXISTS");
    let old_name = if verb == "CHANGE" { Some(cursor.name()?) } else { None };
    let changed = column_with_keys(cursor, changes)?;
    // Servers differ on whether these keys are made.
    let is_unclear = |key: &Clause| if_exists || matches!(key, Clause::AddForeignKey(_));
    if changed.keys.iter().any(is_unclear) {
        return None;
    }
    let old = old_name.unwrap_or_else(|| changed.column.name.clone());
    changes.clauses.push(Clause::ChangeColumn { old, column: changed.column, if_exists });
    changes.clauses.extend(changed.keys);
    Some(())
}

/// Reads `ALTER COLUMN`, `ALTER INDEX` and their like.
fn alter_part(cursor: &mut TokenCursor, changes: &mut TableChanges) -> Option<()> {
    let object = cursor.eat_any(&["INDEX", "KEY", "CHECK", "CONSTRAINT", "COLUMN"]).unwrap_or("COLUMN");
    cursor.eat("IF EXISTS");
    let name = cursor.name()?;
    if object == "COLUMN" {
        changes.clauses.push(Clause::ChangeDefault { column: name.clone() });
    }
    let change = cursor.attempt(|ahead| altered_detail(ahead, object, name));
    changes
        .details
        .push(change.unwrap_or(DetailChange::Doubt("an ALTER of a column, index or constraint was not understood")));
    cursor.skip_until(&["PARTITION BY", "REMOVE PARTITIONING"])
}

/// Reads what follows the name of the column, index or check.
fn altered_detail(cursor: &mut TokenCursor, object: &str, name: String) -> Option<DetailChange> {
    Some(match object {
        "INDEX" | "KEY" => DetailChange::SetIndexUse { index: name, unused: unless_used(cursor.eat_any(INDEX_USES)?) },
        "COLUMN" => match cursor.eat_any(&["SET DEFAULT", "DROP DEFAULT", "SET VISIBLE", "SET INVISIBLE"])? {
            "SET DEFAULT" => DetailChange::SetDefault { column: name, default: default_value(cursor)?.sql },
            "DROP DEFAULT" => DetailChange::SetDefault { column: name, default: None },
            setting => DetailChange::SetColumnVisibility { column: name, invisible: setting == "SET INVISIBLE" },
        },
        _ => {
            DetailChange::EnforceCheck { name, enforced: cursor.eat_any(&["ENFORCED", "NOT ENFORCED"])? == "ENFORCED" }
        }
    })
}

fn rename_item(cursor: &mut TokenCursor, changes: &mut TableChanges) -> Option<()> {
    let Some(object) = cursor.eat_any(&["COLUMN", "INDEX", "KEY"]) else {
        // `named_tables` has noted the table's new name.
        new_table_name(cursor)?;
        return Some(());
    };
    let if_exists = cursor.eat("IF EXISTS");
    let old = cursor.name()?;
    cursor.expect("TO")?;
    let new = cursor.name()?;
    changes.clauses.push(match object {
        "COLUMN" => Clause::RenameColumn { old, new, if_exists },
        _ => Clause::RenameIndex { old, new, if_exists },
    });
    Some(())
}

fn convert_to(cursor: &mut TokenCursor, changes: &mut TableChanges) -> Option<()> {
    let mut encoding = EncodingSpec::default();
    encoding_option(cursor, &mut encoding)?;
    if cursor.is_any(&["COLLATE"]) {
        encoding_option(cursor, &mut encoding)?;
    }
    changes.convert = Some(encoding);
    Some(())
}

fn skip_order(cursor: &mut TokenCursor) -> Option<()> {
    cursor.list(MAX_CLAUSES, |cursor| {
        cursor.name()?;
        cursor.eat_any(&["ASC", "DESC"]);
        Some(())
    })?;
    Some(())
}
