//! The definition of a table on which the account has only column grants, and so may not run `SHOW CREATE TABLE`.
//!
//! It is pieced together from `information_schema` as the text of a `CREATE TABLE` with the columns that are granted.

use std::collections::BTreeMap;

use ddl::parse_definition;
use model::listing::Listed;
use model::schema::{Definition, GrantedColumns, TableName, quote};

use super::connection::Record;
use super::{Client, Result, literal};

impl Client {
    /// `None` if the account may read no column.
    pub(super) fn granted_definition(&mut self, name: &TableName) -> Result<Option<Listed>> {
        let (database, table) = (literal(&name.database), literal(&name.table));
        let condition = format!("table_schema = {database} AND table_name = {table}");
        let columns = self.connection.records(&format!(
            "SELECT ordinal_position, column_name, column_type, collation_name, is_nullable, extra \
             FROM information_schema.columns WHERE {condition} AND privileges LIKE '%select%' ORDER BY ordinal_position"
        ))?;
        let sql =
            format!("SELECT engine FROM information_schema.tables WHERE {condition} AND table_type = 'BASE TABLE'");
        let Some(engine) = self.connection.records(&sql)?.pop().filter(|_| !columns.is_empty()) else {
            return Ok(None);
        };
        let Some(foreign_keys) = self.foreign_keys(name)? else {
            return Ok(Some(Listed::Unreadable(
                "a foreign key is on a column that the MySQL user may not read".into(),
            )));
        };
        let names = Vec::from_iter(columns.iter().map(|column| column.text(1)));
        let items = [columns.iter().map(column_item).collect(), self.unique_keys(name, &names)?, foreign_keys].concat();
        let create = format!("CREATE TABLE {} ({}) ENGINE = {}", name.quoted(), items.join(", "), engine.text(0));
        let granted = GrantedColumns {
            places: columns.iter().map(|column| column.number(0).unwrap_or(0).saturating_sub(1) as usize).collect(),
            foreign_keys_known: !self.server.is_mariadb(),
        };
        let definition = parse_definition(create.as_bytes(), name, self.server, self.lower_case_names);
        Ok(definition.map(|definition| Listed::Table(Definition { granted: Some(granted), ..definition })))
    }

    /// Those that have granted columns alone, in the server's order.
    fn unique_keys(&mut self, name: &TableName, granted: &[String]) -> Result<Vec<String>> {
        const NON_UNIQUE: usize = 1;
        const NAME: usize = 2;
        const COLUMN: usize = 4;
        const ORDER: usize = 5;
        const PREFIX: usize = 7;
        const METHOD: usize = 10;
        let parts = self.connection.attempt(&format!("SHOW INDEX FROM {}", name.quoted()))?.unwrap_or_default();
        let is_usable = |part: &Record| {
            part.number(NON_UNIQUE) == Some(0) && part.text(METHOD) == "BTREE" && granted.contains(&part.text(COLUMN))
        };
        let spell = |part: &Record| {
            let prefix = part.number(PREFIX).map(|length| format!("({length})")).unwrap_or_default();
            format!("{}{prefix}{}", quote(&part.text(COLUMN)), if part.text(ORDER) == "D" { " DESC" } else { "" })
        };
        let indexes = parts.chunk_by(|a, b| a.text(NAME) == b.text(NAME)).filter(|index| index.iter().all(is_usable));
        let item = |index: &[Record]| {
            let list = Vec::from_iter(index.iter().map(spell)).join(", ");
            match index[0].text(NAME).as_str() {
                "PRIMARY" => format!("PRIMARY KEY ({list})"),
                own => format!("UNIQUE KEY {} ({list})", quote(own)),
            }
        };
        Ok(indexes.map(item).collect())
    }

    /// Those that act on the table's rows. `None` if one of them has a column that is not shown.
    fn foreign_keys(&mut self, name: &TableName) -> Result<Option<Vec<String>>> {
        let (database, table) = (literal(&name.database), literal(&name.table));
        let condition = format!("constraint_schema = {database} AND table_name = {table}");
        let mut parts: BTreeMap<String, Vec<Record>> = BTreeMap::new();
        for part in self.connection.records(&format!(
            "SELECT constraint_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name \
             FROM information_schema.key_column_usage WHERE {condition} AND referenced_table_name IS NOT NULL \
             ORDER BY ordinal_position"
        ))? {
            parts.entry(part.text(0)).or_default().push(part);
        }
        let rules = self.connection.records(&format!(
            "SELECT constraint_name, delete_rule, update_rule FROM information_schema.referential_constraints \
             WHERE {condition} AND (delete_rule NOT IN ('RESTRICT', 'NO ACTION') OR update_rule NOT IN ('RESTRICT', 'NO ACTION'))"
        ))?;
        let item = |rule: &Record| {
            let parts = parts.get(&rule.text(0))?;
            let list = |field| Vec::from_iter(parts.iter().map(|part| quote(&part.text(field)))).join(", ");
            let parent = TableName::new(parts.first()?.text(2), parts.first()?.text(3)).quoted();
            Some(format!(
                "CONSTRAINT {} FOREIGN KEY ({}) REFERENCES {parent} ({}) ON DELETE {} ON UPDATE {}",
                quote(&rule.text(0)),
                list(1),
                list(4),
                rule.text(1),
                rule.text(2)
            ))
        };
        Ok(rules.iter().map(item).collect())
    }
}

fn column_item(column: &Record) -> String {
    let collation = column.bytes(3).map(|_| format!(" COLLATE {}", column.text(3))).unwrap_or_default();
    let generated = if column.text(5).contains(" GENERATED") { " AS (0)" } else { "" };
    let nullable = if column.text(4) == "YES" { "NULL" } else { "NOT NULL" };
    format!("{} {}{collation}{generated} {nullable}", quote(&column.text(1)), column.text(2))
}
