//! From the way a user names tables to their versions.

use std::collections::BTreeSet;
use std::sync::Arc;

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::layout::Layout;
use model::pattern::{Filter, TableRef};
use model::schema::TableName;

use crate::storage::meta::{Source, VersionRange};

fn bad_name(why: String) -> Error {
    Error::new(
        ErrorCode::BadArgument,
        "invalid table name",
        format!("The trouble is that {why}."),
        "Write db.table, with backticks round a part that needs them.",
    )
}

pub fn parse(name: &str) -> Result<TableRef> {
    TableRef::parse(name).map_err(bad_name)
}

/// Newest first. Where the server ignores the case of names, so does this.
pub fn versions(source: &Source, name: &TableRef) -> Result<impl Iterator<Item = VersionRange> + use<>> {
    let mut name = name.clone();
    let folded =
        TableRef { database: name.database.as_ref().map(|part| part.to_lowercase()), table: name.table.to_lowercase() };
    if folded != name && source.id.catalog()?.lower_case_names {
        name = folded;
    }
    let whole = name.database.map(|database| TableName::new(database, &name.table).to_string());
    Ok(source.id.versions_named(&name.table).filter(move |held| whole.as_ref().is_none_or(|whole| *whole == held.name)))
}

fn ambiguous(name: &TableRef, found: impl IntoIterator<Item = String>) -> Error {
    let detail = format!("It could be {}.", Vec::from_iter(found).join(" or "));
    Error::new(
        ErrorCode::BadArgument,
        format!("the table name \"{}\" is ambiguous", name.table),
        detail,
        "Write it as db.table.",
    )
}

/// The table that had the name at the moment. A bare name means a captured table if there is one.
pub fn at(source: &Source, name: &TableRef, moment: Seq) -> Result<Option<Arc<Layout>>> {
    let holding = versions(source, name)?.filter(|held| held.holds(moment));
    let mut found: Vec<_> = holding.take(if name.database.is_some() { 1 } else { usize::MAX }).collect();
    if found.iter().any(|held| held.captured) {
        found.retain(|held| held.captured);
    }
    if found.len() > 1 && found[0].captured {
        return Err(ambiguous(name, found.into_iter().map(|held| held.name)));
    }
    Ok(found.first().map(|held| source.id.layout(held.id)))
}

pub fn show(name: &TableRef) -> String {
    name.database
        .as_ref()
        .map_or_else(|| name.table.clone(), |database| TableName::new(database, &name.table).to_string())
}

pub fn missing(source: &Source, name: &TableRef, when: &str) -> Error {
    let message = format!("source \"{}\" has no table {}{when}", source.name, show(name));
    let in_any_case = |text: &str| text.to_lowercase();
    let is_namesake = |held: &VersionRange| {
        let Ok(own) = TableRef::parse(&held.name) else { return false };
        let (database, wanted) = (own.database.as_deref().map(in_any_case), name.database.as_deref().map(in_any_case));
        let is_same_spelling =
            own.table == name.table && name.database.as_ref().is_none_or(|_| own.database == name.database);
        !is_same_spelling
            && in_any_case(&own.table) == in_any_case(&name.table)
            && (wanted.is_none() || wanted == database)
    };
    let hint = match source.id.all_versions().filter(|held| held.captured).find(is_namesake) {
        Some(namesake) => format!("Names are case-sensitive. Did you mean {}?", namesake.name),
        None => "The view mysql_cdc.tables lists today's tables.".to_owned(),
    };
    Error::new(ErrorCode::NoTable, message, "It did not exist, had another name, or is not captured.", hint)
}

/// An argument `tables`: names, or patterns with `*`.
#[derive(Clone, Default)]
pub struct Selection(Option<(BTreeSet<String>, Vec<Filter>)>);

impl Selection {
    /// A name must be that of a table captured at some time, in one of the sources.
    pub fn new(sources: &[Source], tables: Option<&[String]>) -> Result<Self> {
        let Some(tables) = tables else { return Ok(Self(None)) };
        let (mut names, mut patterns) = (BTreeSet::new(), Vec::new());
        for text in tables {
            if text.contains('*') && !text.contains('`') {
                patterns.push(Filter::new(std::slice::from_ref(text), &[], &[]).map_err(bad_name)?);
                continue;
            }
            let (name, mut found) = (parse(text)?, BTreeSet::new());
            for source in sources {
                found.extend(versions(source, &name)?.filter(|held| held.captured).map(|held| held.name));
            }
            match (found.len(), sources.first()) {
                (0, Some(source)) => return Err(missing(source, &name, "")),
                (0 | 1, _) => names.append(&mut found),
                _ => return Err(ambiguous(&name, found)),
            }
        }
        Ok(Self(Some((names, patterns))))
    }

    /// The same choice in whole names and patterns, for [`stored`](Self::stored).
    pub fn whole_names(source: &Source, tables: &[String]) -> Result<Vec<String>> {
        let whole = |text: &String| {
            let Self(chosen) = Self::new(std::slice::from_ref(source), Some(std::slice::from_ref(text)))?;
            Ok(chosen.and_then(|(mut names, _)| names.pop_first()).unwrap_or_else(|| text.clone()))
        };
        tables.iter().map(whole).collect()
    }

    /// Of a consumer or a sink, whose tables need not exist any more.
    pub fn stored(tables: Option<&[String]>) -> Result<Self> {
        let pattern = |text| Filter::new(std::slice::from_ref(text), &[], &[]).map_err(bad_name);
        let patterns = tables.map(|tables| tables.iter().map(pattern).collect::<Result<_>>()).transpose()?;
        Ok(Self(patterns.map(|patterns| (BTreeSet::new(), patterns))))
    }

    pub fn has(&self, name: &TableName) -> bool {
        self.0.as_ref().is_none_or(|(names, patterns)| {
            names.contains(&name.to_string()) || patterns.iter().any(|pattern| pattern.captures(name))
        })
    }
}
