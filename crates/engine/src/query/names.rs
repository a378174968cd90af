//! From the way a user names a table to its versions.

use std::sync::Arc;

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::layout::Layout;
use model::pattern::TableRef;
use model::schema::TableName;

use super::source::Source;
use crate::history::{VersionRange, VersionSearch};

pub(super) fn invalid(why: String) -> Error {
    let hint = "Write db.table, with backticks round a part that needs them.";
    Error::new(ErrorCode::BadArgument, "invalid table name", format!("The trouble is that {why}."), hint)
}

pub fn parse(name: &str) -> Result<TableRef> {
    TableRef::parse(name).map_err(invalid)
}

pub fn show(name: &TableRef) -> String {
    match &name.database {
        Some(database) => TableName::new(database, &name.table).to_string(),
        None => name.table.clone(),
    }
}

fn lower_case(name: &TableRef) -> TableRef {
    TableRef { database: name.database.as_deref().map(str::to_lowercase), table: name.table.to_lowercase() }
}

/// The versions that had the name, the newest first. Where the server ignores the case of names, so does this.
pub fn versions(source: &Source, name: &TableRef) -> Result<impl Iterator<Item = VersionRange> + use<>> {
    let folded = lower_case(name);
    let name = if folded != *name && source.history.catalog()?.lower_case_names { &folded } else { name };
    let whole_name = name.database.is_some().then(|| show(name));
    let in_any_database = source.history.versions(VersionSearch::Named(&name.table));
    Ok(in_any_database.filter(move |version| whole_name.as_ref().is_none_or(|whole| *whole == version.name)))
}

pub(super) fn ambiguous(name: &TableRef, candidates: impl IntoIterator<Item = String>) -> Error {
    let message = format!("the table name \"{}\" is ambiguous", name.table);
    let detail = format!("It could be {}.", Vec::from_iter(candidates).join(" or "));
    Error::new(ErrorCode::BadArgument, message, detail, "Write it as db.table.")
}

/// The table that had the name at the moment. A name without a database means a captured table if there is one.
pub fn table_at(source: &Source, name: &TableRef, moment: Seq) -> Result<Option<Arc<Layout>>> {
    let most = if name.database.is_some() { 1 } else { usize::MAX };
    let mut found: Vec<_> = versions(source, name)?.filter(|version| version.holds(moment)).take(most).collect();
    if found.iter().any(|version| version.captured) {
        found.retain(|version| version.captured);
        if found.len() > 1 {
            return Err(ambiguous(name, found.into_iter().map(|version| version.name)));
        }
    }
    Ok(found.first().map(|version| source.history.layout(version.id)))
}

/// The captured table that has the name at the moment, or else the last one that had it.
pub fn newest_table(source: &Source, name: &TableRef, moment: Seq) -> Result<Arc<Layout>> {
    if let Some(present) = table_at(source, name, moment)?.filter(|layout| layout.version.captured) {
        return Ok(present);
    }
    match versions(source, name)?.find(|version| version.captured) {
        Some(newest) => Ok(source.history.layout(newest.id)),
        None => Err(missing(source, name, "")),
    }
}

/// The error for a name that no table had. `when` is empty, or completes the message, as ` at latest` does.
pub fn missing(source: &Source, name: &TableRef, when: &str) -> Error {
    let message = format!("source \"{}\" has no table {}{when}", source.name(), show(name));
    let mut captured = source.history.versions(VersionSearch::All).filter(|version| version.captured);
    let hint = match captured.find(|version| differs_only_in_case(name, &version.name)) {
        Some(namesake) => format!("Names are case-sensitive. Did you mean {}?", namesake.name),
        None => "The view mysql_cdc.tables lists today's tables.".to_owned(),
    };
    Error::new(ErrorCode::NoTable, message, "It did not exist, had another name, or is not captured.", hint)
}

fn differs_only_in_case(given: &TableRef, whole_name: &str) -> bool {
    let Ok(mut stored) = TableRef::parse(whole_name) else { return false };
    if given.database.is_none() {
        stored.database = None;
    }
    stored != *given && lower_case(&stored) == lower_case(given)
}
