//! `IMPORT FOREIGN SCHEMA`: a `CREATE FOREIGN TABLE` for each table of a database.

use std::collections::BTreeSet;

use engine::history::VersionSearch;
use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::version::SchemaState;

use super::binding::{READER, check_names};
use super::convert::type_name;
use super::naming::{column_names, identifier, table_names};
use crate::caller::parse_moment;
use crate::fault::Reportable;
use crate::ffi::catalog::{self, OptionPairs};
use crate::storage::sources;

pub enum Choice {
    All,
    Only(Vec<String>),
    Except(Vec<String>),
}

fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

pub fn statements(server: &str, database: &str, choice: &Choice, options: &OptionPairs) -> Result<Vec<String>> {
    if !catalog::has_role(READER) {
        let (detail, hint) = ("An import shows the source's tables.", "Ask for membership in mysql_cdc_reader.");
        return Err(Error::new(
            ErrorCode::Forbidden,
            format!("permission denied for source \"{server}\""),
            detail,
            hint,
        ));
    }
    check_names(options, &["as_of"])?;
    let source = sources::named(Some(server))?;
    let pin = options.first().map(|(_, moment)| parse_moment(moment)).transpose()?;
    let moment = pin.clone().map_or_else(|| parse_moment("latest"), Ok)?.resolve(&source)?;
    let database =
        if source.history.catalog()?.lower_case_names { database.to_lowercase() } else { database.to_owned() };
    let versions: Vec<_> = source
        .history
        .versions(VersionSearch::All)
        .filter(|version| version.captured && version.holds(moment))
        .collect();
    let mut layouts: Vec<_> = versions.iter().map(|version| source.history.layout(version.id)).collect();
    let databases = BTreeSet::from_iter(layouts.iter().map(|layout| layout.version.name.database.clone()));
    if !databases.contains(&database) {
        let detail = format!("It has tables in: {}.", Vec::from_iter(databases).join(", "));
        let hint = "Write a name with capital letters in double quotes.";
        return Err(Error::new(
            ErrorCode::NoTable,
            format!("source \"{server}\" has no table in database \"{database}\""),
            detail,
            hint,
        ));
    }
    layouts.retain(|layout| layout.version.name.database == database);
    layouts.sort_by_key(|layout| layout.version.table);
    let names = table_names(&Vec::from_iter(layouts.iter().map(|layout| layout.version.name.table.as_str())));
    if let Choice::Only(wanted) = choice
        && let Some(name) = wanted.iter().find(|name| !names.contains(name))
    {
        let hint = "Write a name with capital letters in double quotes.";
        return Err(Error::new(
            ErrorCode::NoTable,
            format!("source \"{server}\" has no table \"{name}\" in \"{database}\""),
            "LIMIT TO names it.",
            hint,
        ));
    }
    let chosen = layouts.iter().zip(&names).filter(|(_, name)| match choice {
        Choice::All => true,
        Choice::Only(names) => names.contains(name),
        Choice::Except(names) => !names.contains(name),
    });
    let pinned = match pin {
        None => String::new(),
        // `0` would move with each prune.
        Some(_) if moment == Seq(0) => ", as_of 'before 1'".into(),
        Some(_) => format!(", as_of '{moment}'"),
    };
    let mut statements = Vec::new();
    for (layout, name) in chosen {
        let remote = &layout.version.name;
        if layout.version.schema_state != SchemaState::Known {
            Error::new(
                ErrorCode::Refused,
                format!("{remote} was not imported"),
                "Its schema is not known.",
                "See the view mysql_cdc.tables.",
            )
            .warn();
            continue;
        }
        if *name != remote.table {
            pgrx::notice!("table {remote} is imported as {}", identifier(name));
        }
        let columns = layout.table_order().zip(column_names(layout)).map(|(column, name)| {
            if name != column.name {
                pgrx::notice!("column {} of {remote} is imported as {}", column.name, identifier(&name));
            }
            format!("{} {} OPTIONS (column_name {})", identifier(&name), type_name(&column.kind), literal(&column.name))
        });
        statements.push(format!(
            "CREATE FOREIGN TABLE {} ({}) SERVER {} OPTIONS (database {}, \"table\" {}, version '{}'{pinned})",
            identifier(name),
            Vec::from_iter(columns).join(", "),
            identifier(server),
            literal(&remote.database),
            literal(&remote.table),
            layout.version.id.0,
        ));
    }
    Ok(statements)
}
