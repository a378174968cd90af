//! What `prune` and `redact` need to know. The writing is theirs, in `sql/65-retention.sql`.

use super::querying::newest_table;
use super::{source, target};
use crate::model::change::Seq;
use crate::model::schema::ColumnId;
use crate::pg::fault::{Code, Result};
use crate::pg::ffi::call::{Call, Reply, export, required};
use crate::pg::ffi::datum::Cell;
use crate::pg::ffi::settings;
use crate::pg::read::moment::Found;
use crate::pg::read::story;

export!(resolve, redactions);

fn resolve(call: &Call) -> Result<Reply> {
    let (target, source) = (target(call, 0, "before")?, source(call, 1)?);
    let seq = match target.await_in(&source, settings::wait())? {
        Found::At(seq) => seq,
        Found::BeforeStart => source.horizon,
        Found::NotReached => return Err(target.not_reached(&source)?),
    };
    Ok(Reply::Value(Cell::BigInt(seq.0)))
}

/// Each change of the row, with the names that the columns had then.
fn redactions(call: &Call) -> Result<Reply> {
    let source = source(call, 3)?;
    let layout = newest_table(&source, &required(call.text(0), "table_name")?, Seq::MAX.previous())?;
    let (id, table) = (source.id, &layout.version);
    let column = |name: &String| -> Result<ColumnId> {
        let invalid = |detail| {
            Code::BadArgument.fault(
                format!("cannot redact column {name} of {}", table.name),
                detail,
                "See mysql_cdc.schema_as_of().",
            )
        };
        let found = id
            .versions_of(table.table)
            .find_map(|held| Some(id.layout(held.id).version.definition.column_named(name.trim())?.id));
        let found = found.ok_or_else(|| invalid("The table never had it."))?;
        if table.definition.key.contains(&found) { Err(invalid("It is part of the key.")) } else { Ok(found) }
    };
    let chosen = call.texts(2).map(|names| names.iter().map(column).collect::<Result<Vec<_>>>()).transpose()?;
    let seqs = story::seqs(id, &layout, &required(call.bytes(1), "key")?)?;
    let name = table.name.to_string();
    Ok(Reply::rows(seqs.into_iter().filter_map(move |seq| {
        let then = id.layout(id.changes_at(seq).pop()?.version);
        let erased = then.columns().filter(|column| {
            !then.version.definition.key.contains(&column.id)
                && chosen.as_ref().is_none_or(|chosen| chosen.contains(&column.id))
        });
        Some(vec![
            Cell::BigInt(seq.0),
            Cell::text(name.clone()),
            Cell::Texts(erased.map(|column| column.name.clone()).collect()),
        ])
    })))
}
