//! The definition of a table on which the account has only column grants, and so may not run `SHOW CREATE TABLE`.
//!
//! It is pieced together from `information_schema` as the text of a `CREATE TABLE` with the columns that are granted.

use std::collections::BTreeMap;

use ddl::parse_definition;
use model::error::Result;
use model::listing::Listed;
use model::schema::{Definition, GrantedColumns, TableName, quote};

use super::connection::Record;
use super::session::QuerySession;
use super::sql::{is_table, literal};

struct GrantedColumn {
    name: String,
    /// The column has this place among all of the table's, counted from 0.
    place: usize,
    /// This is the column's item in a `CREATE TABLE`.
    item: String,
}

/// Returns `None` if the account may read no column.
pub fn definition(session: &mut QuerySession, name: &TableName) -> Result<Option<Listed>> {
    let columns = granted_columns(session, name)?;
    let sql =
        format!("SELECT engine FROM information_schema.tables WHERE {} AND table_type = 'BASE TABLE'", is_table(name));
    let Some(engine) = session.connection.records(&sql)?.pop() else { return Ok(None) };
    if columns.is_empty() {
        return Ok(None);
    }
    let Some(foreign_keys) = foreign_keys(session, name)? else {
        return Ok(Some(Listed::Unreadable("a foreign key is on a column that the MySQL user may not read".into())));
    };
    let mut items: Vec<String> = columns.iter().map(|column| column.item.clone()).collect();
    items.extend(unique_keys(session, name, &columns)?);
    items.extend(foreign_keys);
    let create = format!("CREATE TABLE {} ({}) ENGINE = {}", name.quoted(), items.join(", "), engine.text(0));
    let granted = GrantedColumns {
        places: columns.iter().map(|column| column.place).collect(),
        foreign_keys_known: !session.info.is_mariadb(),
    };
    let definition = parse_definition(create.as_bytes(), name, session.info.server, session.info.lower_case_names);
    Ok(definition.map(|definition| Listed::Table(Definition { granted: Some(granted), details: None, ..definition })))
}

fn granted_columns(session: &mut QuerySession, name: &TableName) -> Result<Vec<GrantedColumn>> {
    let records = session.connection.records(&format!(
        "SELECT ordinal_position, column_name, column_type, collation_name, is_nullable, extra \
         FROM information_schema.columns WHERE {} AND privileges LIKE '%select%' ORDER BY ordinal_position",
        is_table(name)
    ))?;
    let mut columns = Vec::new();
    for record in records {
        let [ordinal, name, declared, collation, is_nullable, extra] = record.texts();
        let collation = if collation.is_empty() { collation } else { format!(" COLLATE {collation}") };
        let generated = if extra.contains(" GENERATED") { " AS (0)" } else { "" };
        let nullable = if is_nullable == "YES" { "NULL" } else { "NOT NULL" };
        let item = format!("{} {declared}{collation}{generated} {nullable}", quote(&name));
        let place = ordinal.parse::<usize>().unwrap_or(0).saturating_sub(1);
        columns.push(GrantedColumn { name, place, item });
    }
    Ok(columns)
}

/// Returns the items for the unique keys that have granted columns alone, in the server's order.
fn unique_keys(session: &mut QuerySession, name: &TableName, granted: &[GrantedColumn]) -> Result<Vec<String>> {
    const NON_UNIQUE: usize = 1;
    const NAME: usize = 2;
    const COLUMN: usize = 4;
    const ORDER: usize = 5;
    const PREFIX: usize = 7;
    const METHOD: usize = 10;
    let is_usable = |part: &Record| {
        let column = part.text(COLUMN);
        let is_granted = granted.iter().any(|granted| granted.name == column);
        part.number(NON_UNIQUE) == Some(0) && part.text(METHOD) == "BTREE" && is_granted
    };
    let spell = |part: &Record| {
        let prefix = part.number(PREFIX).map(|length| format!("({length})")).unwrap_or_default();
        let direction = if part.text(ORDER) == "D" { " DESC" } else { "" };
        format!("{}{prefix}{direction}", quote(&part.text(COLUMN)))
    };
    let parts = session.connection.attempt(&format!("SHOW INDEX FROM {}", name.quoted()))?.unwrap_or_default();
    let mut items = Vec::new();
    for index in parts.chunk_by(|a, b| a.text(NAME) == b.text(NAME)) {
        if !index.iter().all(is_usable) {
            continue;
        }
        let list = Vec::from_iter(index.iter().map(spell)).join(", ");
        items.push(match index[0].text(NAME).as_str() {
            "PRIMARY" => format!("PRIMARY KEY ({list})"),
            index_name => format!("UNIQUE KEY {} ({list})", quote(index_name)),
        });
    }
    Ok(items)
}

/// Returns the items for the foreign keys that act on the table's rows, or `None` if one of them has a column that is
/// not shown.
fn foreign_keys(session: &mut QuerySession, name: &TableName) -> Result<Option<Vec<String>>> {
    const CONSTRAINT: usize = 0;
    const COLUMN: usize = 1;
    const PARENT_DATABASE: usize = 2;
    const PARENT_TABLE: usize = 3;
    const PARENT_COLUMN: usize = 4;
    let condition =
        format!("constraint_schema = {} AND table_name = {}", literal(&name.database), literal(&name.table));
    let all_parts = session.connection.records(&format!(
        "SELECT constraint_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name \
         FROM information_schema.key_column_usage WHERE {condition} AND referenced_table_name IS NOT NULL \
         ORDER BY ordinal_position"
    ))?;
    let mut parts_by_constraint: BTreeMap<String, Vec<Record>> = BTreeMap::new();
    for part in all_parts {
        parts_by_constraint.entry(part.text(CONSTRAINT)).or_default().push(part);
    }
    let rules = session.connection.records(&format!(
        "SELECT constraint_name, delete_rule, update_rule FROM information_schema.referential_constraints \
         WHERE {condition} AND (delete_rule NOT IN ('RESTRICT', 'NO ACTION') OR update_rule NOT IN ('RESTRICT', 'NO ACTION'))"
    ))?;
    let mut items = Vec::new();
    for rule in rules {
        let [constraint, on_delete, on_update] = rule.texts();
        let Some(parts @ [first, ..]) = parts_by_constraint.get(&constraint).map(Vec::as_slice) else {
            return Ok(None);
        };
        let list = |field| Vec::from_iter(parts.iter().map(|part| quote(&part.text(field)))).join(", ");
        let parent = TableName::new(first.text(PARENT_DATABASE), first.text(PARENT_TABLE)).quoted();
        items.push(format!(
            "CONSTRAINT {} FOREIGN KEY ({}) REFERENCES {parent} ({}) ON DELETE {on_delete} ON UPDATE {on_update}",
            quote(&constraint),
            list(COLUMN),
            list(PARENT_COLUMN),
        ));
    }
    Ok(Some(items))
}
