//! Reads indexes, foreign keys, checks and the names of constraints.

use model::details::IndexDetails;
use model::schema::{Action, IndexKind};

use super::cursor::TokenCursor;
use super::spelling::{spell, spelled};
use crate::syntax::{DetailChange, ForeignKeySpec, IndexSpec, PartSpec};

/// An index has at most so many parts.
const MAX_PARTS: usize = 32;

const INDEX_KINDS: &[&str] = &["PRIMARY KEY", "UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR INDEX", "VECTOR KEY"];
const CONSTRAINTS: &[&str] = &["PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CHECK", "REFERENCES"];

/// These say whether queries may use an index.
pub const INDEX_USES: &[&str] = &["VISIBLE", "INVISIBLE", "IGNORED", "NOT IGNORED"];

/// This is what a `CONSTRAINT [name]` said.
pub struct ConstraintPrefix {
    /// It is `None` if the name or the whole prefix was left out.
    pub name: Option<String>,
}

/// Reads `[CONSTRAINT [name]]`.
pub fn constraint_prefix(cursor: &mut TokenCursor) -> Option<ConstraintPrefix> {
    let mut name = None;
    if cursor.eat("CONSTRAINT") {
        // Only a check can be conditional in this place.
        cursor.eat("IF NOT EXISTS");
        if !cursor.is_any(CONSTRAINTS) {
            name = Some(cursor.name()?);
        }
    }
    Some(ConstraintPrefix { name })
}

/// Reads what follows `CHECK`. `name` is the constraint's.
pub fn check(cursor: &mut TokenCursor, name: Option<String>) -> Option<DetailChange> {
    let condition = spelled(cursor, TokenCursor::skip_parentheses)?;
    let enforced = cursor.eat_any(&["NOT ENFORCED", "ENFORCED"]) != Some("NOT ENFORCED");
    Some(DetailChange::AddCheck { name, condition, enforced })
}

pub fn starts_index(cursor: &TokenCursor) -> bool {
    cursor.is_any(INDEX_KINDS) || cursor.is_any(&["INDEX", "KEY"])
}

/// Reads an index up to its parts or, in `CREATE INDEX`, up to `ON`.
pub fn index_head(cursor: &mut TokenCursor) -> Option<IndexSpec> {
    let kind = match cursor.eat_any(INDEX_KINDS) {
        Some("PRIMARY KEY") => IndexKind::Primary,
        Some("UNIQUE") => IndexKind::Unique,
        Some(_) => IndexKind::Search,
        None => IndexKind::Plain,
    };
    let has_keyword = cursor.eat_any(&["INDEX", "KEY"]).is_some();
    if !has_keyword && kind == IndexKind::Plain {
        return None;
    }
    let if_not_exists = cursor.eat("IF NOT EXISTS");
    let name = if cursor.is_symbol(b'(') || cursor.is_any(&["USING"]) { None } else { Some(cursor.name()?) };
    let mut index = IndexSpec { name, kind, parts: Vec::new(), details: IndexDetails::default(), if_not_exists };
    eat_index_method(cursor, &mut index);
    Some(index)
}

/// Reads an index's parts, and the options after them.
pub fn index_body(cursor: &mut TokenCursor, index: &mut IndexSpec) -> Option<()> {
    index.parts = cursor.enclosed(MAX_PARTS, |cursor| index_part(cursor, &mut index.details))?;
    while !cursor.at_definition_end() {
        if let Some(word) = cursor.eat_any(INDEX_USES) {
            index.details.unused = unless_used(word);
        } else if cursor.eat_any(&["ALGORITHM", "LOCK", "WAIT"]).is_some() {
            cursor.skip_value()?;
        } else if !cursor.eat("NOWAIT") && !eat_index_method(cursor, index) {
            index.details.options.push(spelled(cursor, TokenCursor::skip)?);
        }
    }
    Some(())
}

/// Returns one of [`INDEX_USES`], unless it says what holds by default.
pub fn unless_used(word: &str) -> Option<String> {
    matches!(word, "INVISIBLE" | "IGNORED").then(|| word.into())
}

/// Reads `USING HASH` or its like, and returns whether one was next.
fn eat_index_method(cursor: &mut TokenCursor, index: &mut IndexSpec) -> bool {
    if cursor.eat_any(&["USING", "TYPE"]).is_none() {
        return false;
    }
    let method = cursor.setting();
    if let Some(method @ ("btree" | "hash" | "rtree")) = method.as_deref() {
        index.details.options.push(format!("USING {}", method.to_uppercase()));
    }
    if method.as_deref() == Some("hash") && index.kind == IndexKind::Unique {
        index.kind = IndexKind::UniqueHash;
    }
    true
}

fn index_part(cursor: &mut TokenCursor, details: &mut IndexDetails) -> Option<PartSpec> {
    let start = *cursor;
    let mut column = None;
    if cursor.is_symbol(b'(') {
        cursor.skip()?;
    } else {
        column = Some(cursor.name()?);
    }
    let prefix = if cursor.is_symbol(b'(') { cursor.enclosed(1, TokenCursor::integer)?.pop() } else { None };
    // The name was that of a period.
    if column.is_some() && cursor.eat("WITHOUT OVERLAPS") {
        column = None;
    }
    if column.is_none() {
        details.expressions.push(spell(start, cursor));
    }
    let says_descending = cursor.eat_any(&["ASC", "DESC"]) == Some("DESC");
    // Older servers read `DESC`, and ignore it.
    let is_honoured = cursor.dialect.mysql_since(80_000) || cursor.dialect.mariadb_since(100_800);
    Some(PartSpec { column, prefix, descending: says_descending && is_honoured })
}

/// Reads what follows `FOREIGN KEY`. `name` is the constraint's.
pub fn foreign_key(cursor: &mut TokenCursor, name: Option<String>) -> Option<ForeignKeySpec> {
    let if_not_exists = cursor.eat("IF NOT EXISTS");
    let index_name = if cursor.is_symbol(b'(') { None } else { Some(cursor.name()?) };
    let columns = cursor.enclosed(MAX_PARTS, TokenCursor::name)?;
    let key = references(cursor, name, columns)?;
    Some(ForeignKeySpec { index_name, if_not_exists, ..key })
}

/// Reads a foreign key from `REFERENCES` on.
pub fn references(cursor: &mut TokenCursor, name: Option<String>, columns: Vec<String>) -> Option<ForeignKeySpec> {
    cursor.expect("REFERENCES")?;
    let parent = cursor.qualified_name()?;
    let parent_columns =
        if cursor.is_symbol(b'(') { cursor.enclosed(MAX_PARTS, TokenCursor::name)? } else { Vec::new() };
    cursor.eat_any(&["MATCH FULL", "MATCH PARTIAL", "MATCH SIMPLE"]);
    let mut key = ForeignKeySpec {
        name,
        index_name: None,
        columns,
        parent_database: parent.database,
        parent_table: parent.table,
        parent_columns,
        on_delete: Action::Nothing,
        on_update: Action::Nothing,
        restrictions: Vec::new(),
        if_not_exists: false,
    };
    while let Some(event) = cursor.eat_any(&["ON DELETE", "ON UPDATE"]) {
        if let Some(restriction) = cursor.clone().eat_any(&["RESTRICT", "NO ACTION"]) {
            key.restrictions.push(format!("{event} {restriction}"));
        }
        match event {
            "ON DELETE" => key.on_delete = action(cursor)?,
            _ => key.on_update = action(cursor)?,
        }
    }
    Some(key)
}

fn action(cursor: &mut TokenCursor) -> Option<Action> {
    Some(match cursor.eat_any(&["CASCADE", "SET NULL", "SET DEFAULT", "RESTRICT", "NO ACTION"])? {
        "CASCADE" => Action::Cascade,
        "SET NULL" => Action::SetNull,
        "SET DEFAULT" if !cursor.dialect.server.is_mariadb() => Action::SetDefault,
        _ => Action::Nothing,
    })
}
