//! The definitions and sizes of the tables that a server has now.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ddl::parse_definition;
use model::error::Result;
use model::formulas::Formulas;
use model::listing::{Listed, Listing, PackedListed};
use model::pattern::Filter;
use model::schema::TableName;

use super::grants::GrantList;
use super::session::QuerySession;
use super::sql::{is_table, literal};
use super::triggers::TriggerLister;
use super::{column_grants, generated, grants, labels, names};
use crate::mysql_errors::{self, NO_SUCH_DATABASE, NO_SUCH_TABLE, TABLE_DENIED};

/// The estimates of a database's tables may mean opening each.
const STATISTICS_TIMEOUT: Duration = Duration::from_secs(300);
/// One listing may search rows for labels for this long.
const LABELS_TIME: Duration = Duration::from_secs(10);

/// This is a table that could be captured, with MySQL's estimates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Discovered {
    pub name: TableName,
    pub has_key: bool,
    pub rows: i64,
    pub bytes: i64,
}

/// This is what a table does besides holding its rows.
#[derive(Default)]
pub struct TableBehaviour {
    /// The table exists, is no view, and its engine holds its own rows.
    pub is_table: bool,
    /// The table has no trigger, and the account would see one.
    pub lacks_triggers: bool,
    pub formulas: Option<Formulas>,
}

pub fn discover(session: &mut QuerySession, filter: &Filter) -> Result<Vec<Discovered>> {
    let filter = session.fold_filter(filter);
    let mut found = Vec::new();
    for database in names::databases(session)?.iter().filter(|database| filter.may_capture_in(database)) {
        let schema = literal(database);
        let sizes = format!(
            "SELECT table_name, table_rows, data_length FROM information_schema.tables \
             WHERE table_schema = {schema} AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')"
        );
        for record in session.connection.records_within(&sizes, STATISTICS_TIMEOUT)? {
            let name = TableName::new(database, session.fold_name(record.text(0)));
            if !filter.captures(&name) {
                continue;
            }
            let has_key = matches!(show_create(session, &name)?, Some(Listed::Table(table)) if !table.key.is_empty());
            let rows = record.text(1).parse().unwrap_or(0);
            let bytes = record.text(2).parse().unwrap_or(0);
            found.push(Discovered { name, has_key, rows, bytes });
        }
    }
    found.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(found)
}

pub fn estimate_rows(session: &mut QuerySession, name: &TableName) -> Result<u64> {
    let sql = format!("SELECT table_rows FROM information_schema.tables WHERE {}", is_table(name));
    let records = session.connection.records(&sql)?;
    Ok(records.first().and_then(|record| record.number(0)).unwrap_or(0))
}

/// Reads the catalogue, between two positions of the binlog.
pub fn list(session: &mut QuerySession, filter: &Filter, also: &[TableName]) -> Result<Listing> {
    let filter = session.fold_filter(filter);
    // The catalogue shows the default of a TIMESTAMP in the session's zone.
    session.set_local_time(false)?;
    let from = session.binlog_end()?;
    let databases = names::database_encodings(session)?;
    let mut wanted = also.to_vec();
    let mut partly_visible = BTreeSet::new();
    for database in databases.keys().filter(|database| filter.may_capture_in(database)) {
        wanted.extend(names::possible_tables_in(session, database)?);
        if !grants::may_select_all_of(session, database)? {
            partly_visible.insert(database.clone());
        }
    }
    let tables = define_with_ancestors(session, wanted, |name| filter.captures(name) || also.contains(name))?;
    let to = session.binlog_end()?;
    Ok(Listing { from, to, lower_case_names: session.info.lower_case_names, databases, partly_visible, tables })
}

/// Returns the definitions of some tables and of their ancestors by foreign key, sorted by name.
fn define_with_ancestors(
    session: &mut QuerySession,
    mut waiting: Vec<TableName>,
    needs_labels: impl Fn(&TableName) -> bool,
) -> Result<Vec<(TableName, PackedListed)>> {
    let mut seen = BTreeSet::new();
    let mut tables = Vec::new();
    let mut time_for_labels = LABELS_TIME;
    let mut triggers = TriggerLister::new(session)?;
    while let Some(TableName { database, table }) = waiting.pop() {
        let name = TableName::new(session.fold_name(database), session.fold_name(table));
        if !seen.insert(name.clone()) {
            continue;
        }
        let Some(mut listed) = show_create(session, &name)? else { continue };
        if let Listed::Table(definition) = &mut listed {
            waiting.extend(definition.foreign_keys.iter().map(|key| key.parent.clone()));
            if let Some(details) = &mut definition.details {
                triggers.fill(session, &name, details)?;
            }
            if needs_labels(&name) {
                let started = Instant::now();
                labels::learn(session, &name, definition, started + time_for_labels)?;
                time_for_labels = time_for_labels.saturating_sub(started.elapsed());
            }
        }
        tables.push((name, PackedListed::new(&listed)));
    }
    tables.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(tables)
}

pub fn behaviour(session: &mut QuerySession, name: &TableName) -> Result<TableBehaviour> {
    let Some(Listed::Table(definition)) = show_create(session, name)? else { return Ok(TableBehaviour::default()) };
    let triggers = format!(
        "SELECT 1 FROM information_schema.triggers WHERE event_object_schema = {} AND event_object_table = {}",
        literal(&name.database),
        literal(&name.table)
    );
    let has_formulas = session.info.is_mariadb() && definition.columns.iter().any(|column| column.generated);
    Ok(TableBehaviour {
        is_table: definition.holds_logged_rows(),
        lacks_triggers: GrantList::read(session)?.may_see_triggers(name)
            && session.connection.records(&triggers)?.is_empty(),
        formulas: if has_formulas { generated::formulas(session, name, definition)? } else { None },
    })
}

/// Is like [`show_create`], but it also searches rows for the labels that are unknown.
pub fn definition(session: &mut QuerySession, name: &TableName) -> Result<Option<Listed>> {
    let mut listed = show_create(session, name)?;
    if let Some(Listed::Table(definition)) = &mut listed {
        labels::learn(session, name, definition, Instant::now() + LABELS_TIME)?;
    }
    Ok(listed)
}

/// Returns `None` if there is no such table, or it is a view.
pub fn show_create(session: &mut QuerySession, name: &TableName) -> Result<Option<Listed>> {
    let record = match session.connection.record(&format!("SHOW CREATE TABLE {}", name.quoted())) {
        Err(error) if mysql_errors::has_code(&error, &[NO_SUCH_DATABASE, NO_SUCH_TABLE]) => return Ok(None),
        Err(error) if mysql_errors::has_code(&error, &[TABLE_DENIED]) => {
            let granted = column_grants::definition(session, name)?;
            return Ok(Some(granted.unwrap_or(Listed::Unreadable(error.detail))));
        }
        Err(error) if mysql_errors::is_refusal(&error) => return Ok(Some(Listed::Unreadable(error.detail))),
        outcome => outcome?,
    };
    if record.index_of(|column| column == "View").is_some() {
        return Ok(None);
    }
    if record.text(1).contains(" SEQUENCE=1")
        && session.connection.attempt(&format!("SHOW CREATE SEQUENCE {}", name.quoted()))?.is_some()
    {
        return Ok(Some(Listed::Sequence));
    }
    let create = record.bytes(1).unwrap_or_default();
    Ok(Some(match parse_definition(create, name, session.info.server, session.info.lower_case_names) {
        Some(definition) => Listed::Table(definition),
        None => Listed::Unreadable("Its SHOW CREATE TABLE is not understood.".into()),
    }))
}
