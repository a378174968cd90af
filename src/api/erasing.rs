//! What `prune` and `redact` need to know. The writing is theirs, in `sql/65-retention.sql`.

use std::collections::BTreeSet;

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::jsonb::{Container, Value};
use model::key;
use model::layout::Layout;
use model::schema::{Column, ColumnId};
use model::version::TableId;

use super::querying::newest_table;
use crate::fault::Reportable;
use crate::ffi::call::{Jsonb, Reply, export};
use crate::ffi::datum::Cell;
use crate::ffi::process::check_interrupts;
use crate::ffi::scan::Compare::{AtLeast, AtMost};
use crate::ffi::scan::{Direction, Visibility};
use crate::ffi::settings;
use crate::read::key::key_values;
use crate::read::moment::FixedMoment;
use crate::read::moment::Found;
use crate::read::{lookalike, story};
use crate::storage::change;
use crate::storage::meta::{Source, VersionRange};

export!(resolve(before, source), redactions(table_name, key, column_names, source));

fn resolve(before: FixedMoment, source: Option<String>) -> Result<Reply> {
    let (target, source) = (before, Source::named(source.as_deref())?);
    let seq = match target.await_in(&source, settings::wait())? {
        Found::At(seq) => target.require_clear(&source).map(|()| seq)?,
        Found::BeforeStart => source.horizon,
        Found::NotReached => return Err(target.not_reached(&source)?),
    };
    Ok(Reply::Value(Cell::BigInt(seq.0)))
}

/// Each change of the row, with the names that the columns had then.
fn redactions(
    table_name: String,
    key: Jsonb,
    column_names: Option<Vec<String>>,
    source: Option<String>,
) -> Result<Reply> {
    let source = Source::named(source.as_deref())?;
    let layout = newest_table(&source, &table_name, Seq::MAX.previous())?;
    let (id, kin, key) = (source.id, story::kin(source.id, &layout), key.0);
    // A name stands for each column that has ever had it.
    let columns = |name: &String| -> Result<Vec<(TableId, ColumnId)>> {
        let invalid = |detail| {
            Error::new(
                ErrorCode::BadArgument,
                format!("cannot redact column {name} of {}", layout.version.name),
                detail,
                "See mysql_cdc.schema_as_of().",
            )
        };
        let named = |other: &Layout| {
            other.version.definition.column_named(name.trim()).map(|column| (other.version.table, column.id))
        };
        let found = Vec::from_iter(kin.iter().filter_map(|(_, other)| named(other)));
        match named(&layout) {
            Some((_, column)) if layout.version.definition.key.contains(&column) => {
                Err(invalid("It is part of the key."))
            }
            _ if found.is_empty() => Err(invalid("The table never had it.")),
            _ => Ok(found),
        }
    };
    let chosen = column_names
        .map(|names| names.iter().map(columns).collect::<Result<Vec<_>>>())
        .transpose()?
        .map(|found| found.concat());
    let mut seqs = story::seqs(id, &layout, &key)?;
    for (held, other) in kin.iter().filter(|(_, other)| !story::has_key_of(&layout, other)) {
        seqs.append(&mut by_values(&source, &layout, &key, held, other)?);
    }
    if seqs.is_empty() {
        let message = format!("{} never had a row with that key", layout.version.name);
        let unknown = Error::new(
            ErrorCode::BadArgument,
            message,
            "Nothing was erased.",
            "Check the key with mysql_cdc.row_history().",
        );
        return Err(lookalike::find(id, &layout, &key, |_| Ok(true))?.unwrap_or(unknown));
    }
    let (name, mut kept) = (layout.version.name.to_string(), BTreeSet::new());
    Ok(Reply::rows(seqs.into_iter().filter_map(move |seq| {
        let then = id.layout(id.changes_at(seq).pop()?.version);
        let is_wanted = |column: &&Column| match &chosen {
            Some(chosen) => chosen.contains(&(then.version.table, column.id)),
            None => !then.version.definition.key.contains(&column.id) || !is_in_key(&layout, &then, column),
        };
        let (in_key, erased): (Vec<_>, Vec<_>) =
            then.columns().filter(is_wanted).partition(|column| then.version.definition.key.contains(&column.id));
        for column in in_key.into_iter().filter(|column| kept.insert(column.name.clone())) {
            let (detail, hint) = ("It was part of the key there.", "Prune the history from before the key changed.");
            Error::new(
                ErrorCode::Refused,
                format!("column {} stays in older changes of {name}", column.name),
                detail,
                hint,
            )
            .warn();
        }
        Some(vec![
            Cell::BigInt(seq.0),
            Cell::text(name.clone()),
            Cell::Texts(erased.iter().map(|column| column.name.clone()).collect()),
        ])
    })))
}

/// Whether a column of an earlier layout is in today's key.
fn is_in_key(layout: &Layout, then: &Layout, column: &Column) -> bool {
    let mut earlier = layout.key.iter().filter_map(|&slot| story::counterpart(layout, layout.column(slot), then));
    earlier.any(|other| other.id == column.id)
}

/// While the table had another key, the row is known by those columns of today's that it had.
fn by_values(
    source: &Source,
    layout: &Layout,
    key: &[u8],
    held: &VersionRange,
    then: &Layout,
) -> Result<BTreeSet<Seq>> {
    let values = key_values(layout, key)?;
    let shared = layout
        .key
        .iter()
        .zip(values.iter())
        .filter_map(|(&slot, value)| Some((story::counterpart(layout, layout.column(slot), then)?, value)));
    let shared: Vec<_> =
        shared.filter_map(|(column, value)| Some((then.slot(column.id)?, &column.kind, value))).collect();
    let encoded = |kind, value: Value<'_>| {
        let mut bytes = Vec::new();
        key::write_value(kind, value, &mut bytes);
        bytes
    };
    let is_it = |row: &[u8]| {
        shared.iter().all(|&(slot, kind, value)| encoded(kind, Container(row).value(slot)) == encoded(kind, value))
    };
    let (mut scan, mut seqs) = (source.id.scan("history", "seq", Visibility::Fresh), BTreeSet::new());
    // Rows that `prune` kept from before the horizon count too.
    scan.seek(&[(0, AtLeast, Cell::BigInt(held.since.0)), (0, AtMost, Cell::BigInt(held.until.0))]);
    while let Some(row) = scan.next(Direction::Forward) {
        check_interrupts();
        let change = change(&row);
        if change.version != held.id || change.image.is_empty() {
            continue;
        }
        if shared.is_empty() {
            let detail = "The table once had none of the columns of its present key, so the row cannot be told there.";
            return Err(Error::new(
                ErrorCode::Refused,
                format!("cannot redact a row of {}", layout.version.name),
                detail,
                "Prune that part of the history first.",
            ));
        }
        seqs.extend(is_it(&change.image).then_some(change.seq));
    }
    Ok(seqs)
}
