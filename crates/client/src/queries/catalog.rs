//! The databases and tables that a server has now.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use ddl::{parse_database, parse_definition};
use model::formulas::Formulas;
use model::listing::{Listed, Listing, PackedListed};
use model::pattern::{Filter, is_system_database};
use model::schema::{Definition, Encoding, TableName, Type, quote};

use super::connection::Record;
use super::{Client, Result, literal};
use crate::denial::{self, DATABASE_DENIED, NO_SUCH_DATABASE, NO_SUCH_TABLE, TABLE_DENIED, UNREADABLE_FOLDER};

/// The estimates of a database's tables may mean opening each.
const STATISTICS_PATIENCE: Duration = Duration::from_secs(300);
/// How long one listing may search rows for labels, and how long for any one.
const LABELS_TIME: Duration = Duration::from_secs(10);
const LABEL_SECONDS: u32 = 1;

/// A table that could be captured, with MySQL's estimates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Discovered {
    pub name: TableName,
    pub has_key: bool,
    pub rows: i64,
    pub bytes: i64,
}

/// What a table does besides holding its rows.
#[derive(Default)]
pub struct Behaviour {
    /// It exists, is no view, and its engine holds its own rows.
    pub is_table: bool,
    /// It has no trigger, and the account would see one.
    pub lacks_triggers: bool,
    pub formulas: Option<Formulas>,
}

impl Client {
    /// A name as the binlog has it.
    pub(super) fn fold(&self, name: String) -> String {
        if self.lower_case_names { name.to_lowercase() } else { name }
    }

    pub(super) fn databases(&mut self) -> Result<Vec<String>> {
        Ok(self.encodings()?.into_keys().collect())
    }

    fn encodings(&mut self) -> Result<BTreeMap<String, Encoding>> {
        let sql = "SELECT schema_name, default_character_set_name, default_collation_name \
                   FROM information_schema.schemata";
        let mut databases = BTreeMap::new();
        for record in self.connection.records(sql)? {
            let name = self.fold(record.text(0));
            // SHOW CREATE DATABASE would take a query for each, and may leave the collation out.
            let create = format!("CREATE DATABASE d CHARACTER SET {} COLLATE {}", record.text(1), record.text(2));
            if !is_system_database(&name) {
                databases.extend(parse_database(create.as_bytes(), self.server).map(|encoding| (name, encoding)));
            }
        }
        Ok(databases)
    }

    /// All but views. None if the database is gone or hidden from the account, or is a stray folder such as `lost+found`.
    pub(super) fn tables_in(&mut self, database: &str) -> Result<Vec<TableName>> {
        let records = match self.connection.records(&format!("SHOW FULL TABLES FROM {}", quote(database))) {
            Err(error) if denial::has_code(&error, &[NO_SUCH_DATABASE, DATABASE_DENIED, UNREADABLE_FOLDER]) => {
                Vec::new()
            }
            Err(error) if denial::is_refusal(&error) && database.starts_with("#mysql50#") => Vec::new(),
            outcome => outcome?,
        };
        let tables = records.iter().filter(|record| !record.text(1).ends_with("VIEW"));
        Ok(tables.map(|record| TableName::new(database, self.fold(record.text(0)))).collect())
    }

    pub fn discover(&mut self, filter: &Filter) -> Result<Vec<Discovered>> {
        let filter = self.adapt(filter);
        let mut found = Vec::new();
        for database in self.databases()?.iter().filter(|database| filter.may_capture_in(database)) {
            let schema = literal(database);
            let sizes = format!(
                "SELECT table_name, table_rows, data_length FROM information_schema.tables \
                 WHERE table_schema = {schema} AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')"
            );
            for record in self.connection.records_within(&sizes, STATISTICS_PATIENCE)? {
                let name = TableName::new(database, self.fold(record.text(0)));
                let size = |index| record.text(index).parse().unwrap_or(0);
                if filter.captures(&name) {
                    let has_key =
                        matches!(self.show_create(&name)?, Some(Listed::Table(table)) if !table.key.is_empty());
                    found.push(Discovered { name, has_key, rows: size(1), bytes: size(2) });
                }
            }
        }
        found.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(found)
    }

    /// MySQL's guess, which can be off by half. 0 for a table that is gone.
    pub fn estimate_rows(&mut self, name: &TableName) -> Result<u64> {
        let (database, table) = (literal(&name.database), literal(&name.table));
        let sql = format!(
            "SELECT table_rows FROM information_schema.tables WHERE table_schema = {database} AND table_name = {table}"
        );
        Ok(self.connection.records(&sql)?.first().and_then(|record| record.number(0)).unwrap_or(0))
    }

    /// Every table of the databases in which one may be captured, those of `also`, and all their ancestors by foreign
    /// key. Tables that are excluded count, since one may be renamed into place.
    pub fn catalog(&mut self, filter: &Filter, also: &[TableName]) -> Result<Listing> {
        let filter = self.adapt(filter);
        let from = self.position()?;
        let databases = self.encodings()?;
        let mut waiting = also.to_vec();
        let mut partly_visible = BTreeSet::new();
        for database in databases.keys().filter(|database| filter.may_capture_in(database)) {
            waiting.extend(self.tables_in(database)?);
            if !self.may_select_all_of(database)? {
                partly_visible.insert(database.clone());
            }
        }
        let (mut seen, mut tables) = (BTreeSet::new(), Vec::new());
        let mut time_for_labels = LABELS_TIME;
        while let Some(TableName { database, table }) = waiting.pop() {
            let name = TableName::new(self.fold(database), self.fold(table));
            if !seen.insert(name.clone()) {
                continue;
            }
            let Some(mut listed) = self.show_create(&name)? else { continue };
            if let Listed::Table(definition) = &mut listed {
                waiting.extend(definition.foreign_keys.iter().map(|key| key.parent.clone()));
                if filter.captures(&name) || also.contains(&name) {
                    let started = Instant::now();
                    self.learn_labels(&name, definition, started + time_for_labels)?;
                    time_for_labels = time_for_labels.saturating_sub(started.elapsed());
                }
            }
            tables.push((name, PackedListed::new(&listed)));
        }
        tables.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(Listing {
            from,
            to: self.position()?,
            lower_case_names: self.lower_case_names,
            databases,
            partly_visible,
            tables,
        })
    }

    pub fn behaviour(&mut self, name: &TableName) -> Result<Behaviour> {
        let Some(Listed::Table(definition)) = self.show_create(name)? else { return Ok(Behaviour::default()) };
        let (database, table) = (literal(&name.database), literal(&name.table));
        let triggers = format!(
            "SELECT 1 FROM information_schema.triggers WHERE event_object_schema = {database} AND event_object_table = {table}"
        );
        let has_formulas = self.server.is_mariadb() && definition.columns.iter().any(|column| column.generated);
        Ok(Behaviour {
            is_table: definition.holds_logged_rows(),
            lacks_triggers: self.may_see_triggers(name)? && self.connection.records(&triggers)?.is_empty(),
            formulas: if has_formulas { self.formulas(name, definition)? } else { None },
        })
    }

    /// `None` if there is no such table.
    pub fn definition(&mut self, name: &TableName) -> Result<Option<Listed>> {
        let mut listed = self.show_create(name)?;
        if let Some(Listed::Table(definition)) = &mut listed {
            self.learn_labels(name, definition, Instant::now() + LABELS_TIME)?;
        }
        Ok(listed)
    }

    /// Like [`Self::definition`], but it reads no rows, so labels may be unknown.
    pub fn show_create(&mut self, name: &TableName) -> Result<Option<Listed>> {
        let record = match self.connection.record(&format!("SHOW CREATE TABLE {}", name.quoted())) {
            Err(error) if denial::has_code(&error, &[NO_SUCH_DATABASE, NO_SUCH_TABLE]) => return Ok(None),
            Err(error) if denial::has_code(&error, &[TABLE_DENIED]) => {
                return Ok(self.granted_definition(name)?.or(Some(Listed::Unreadable(error.detail))));
            }
            Err(error) if denial::is_refusal(&error) => return Ok(Some(Listed::Unreadable(error.detail))),
            outcome => outcome?,
        };
        if record.index_of(|column| column == "View").is_some() {
            return Ok(None);
        }
        if record.text(1).contains(" SEQUENCE=1")
            && self.connection.attempt(&format!("SHOW CREATE SEQUENCE {}", name.quoted()))?.is_some()
        {
            return Ok(Some(Listed::Sequence));
        }
        let definition =
            parse_definition(record.bytes(1).unwrap_or_default(), name, self.server, self.lower_case_names);
        let unreadable = || Listed::Unreadable("Its SHOW CREATE TABLE is not understood.".into());
        Ok(Some(definition.map_or_else(unreadable, Listed::Table)))
    }

    /// The catalogue shows a 4-byte character as `?`, but a row that holds the label returns it whole.
    fn learn_labels(&mut self, name: &TableName, definition: &mut Definition, deadline: Instant) -> Result<()> {
        for column in &mut definition.columns {
            let is_set = matches!(column.kind, Type::Set { .. });
            let (Type::Enum { labels, charset } | Type::Set { labels, charset }) = &mut column.kind else { continue };
            let column = quote(&column.name);
            let number = format!("CAST({column} AS UNSIGNED)");
            for (index, label) in labels.iter_mut().enumerate().filter(|(_, label)| label.is_none()) {
                if Instant::now() >= deadline {
                    return Ok(());
                }
                let test = if is_set { format!("{number} >> {index} & 1") } else { format!("{number} = {index} + 1") };
                let rest =
                    format!("{column}, BIT_COUNT({number} & (1 << {index}) - 1) FROM {} WHERE {test}", name.quoted());
                *label = self.search(&rest)?.and_then(|record| {
                    let text = charset.decode(record.bytes(0)?)?;
                    let earlier_members = usize::try_from(record.number(1).unwrap_or(0)).ok()?;
                    Some(if is_set { text.split(',').nth(earlier_members)? } else { &text }.to_owned())
                });
            }
        }
        Ok(())
    }

    /// The first row of `SELECT <rest>`, if it is found quickly.
    fn search(&mut self, rest: &str) -> Result<Option<Record>> {
        let sql = match self.server.is_mariadb() {
            true => format!("SET STATEMENT max_statement_time = {LABEL_SECONDS} FOR SELECT {rest} LIMIT 1"),
            false => format!("SELECT /*+ MAX_EXECUTION_TIME({LABEL_SECONDS}000) */ {rest} LIMIT 1"),
        };
        Ok(self.connection.attempt(&sql)?.unwrap_or_default().pop())
    }
}
