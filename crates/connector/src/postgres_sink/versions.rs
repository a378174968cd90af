//! Writes and erases the rows of history mode. A version that stands has no `to_seq`.

use chrono::DateTime;
use engine::delivery::errors::missing_row;
use engine::delivery::row_versions::{EndedVersion, NewVersion, VersionBound, VersionWrites};
use engine::delivery::target::{ErasedColumns, SlottedColumn, TargetErasure, search_slots, slots};
use engine::upkeep::erasure::ErasureSearch;
use model::error::Result;
use model::position::Time;
use model::schema::Type;

use super::batch::{BatchEncoder, BatchRow, BatchSender, tenant_condition};
use super::catalog::{CatalogTable, HeldColumn};
use super::columns::former_name;
use super::database::{MirrorDatabase, comma_list};
use super::form::HISTORY_COLUMNS;
use crate::postgres::names::identifier;

fn time_text(time: Time) -> String {
    DateTime::from_timestamp_micros(time.0).unwrap_or_default().to_rfc3339()
}

impl BatchRow for EndedVersion {
    const ADDED_COLUMNS: &[&str] = &["valid_to", "to_seq"];

    fn added_values(&self) -> Vec<Option<String>> {
        vec![Some(time_text(self.to.time)), Some(self.to.seq.to_string())]
    }
}

impl BatchRow for NewVersion {
    const ADDED_COLUMNS: &[&str] = &HISTORY_COLUMNS;

    fn added_values(&self) -> Vec<Option<String>> {
        let (from, to) = (Some(self.from), self.to);
        let times = [from, to].map(|bound| bound.map(|bound| time_text(bound.time)));
        let seqs = [from, to].map(|bound| bound.map(|bound| bound.seq.to_string()));
        [times, seqs].concat()
    }
}

/// Ends each version that stands and meets the condition. One that began in the same transaction never stood.
pub fn end_all(
    database: &mut dyn MirrorDatabase,
    held: &CatalogTable,
    condition: &str,
    to: VersionBound,
) -> Result<()> {
    let (table, seq, time) = (held.sql(), to.seq, time_text(to.time));
    database.script(&format!(
        "DELETE FROM ONLY {table} t WHERE {condition} AND to_seq IS NULL AND from_seq = {seq};
         UPDATE ONLY {table} t SET valid_to = '{time}', to_seq = {seq} WHERE {condition} AND to_seq IS NULL"
    ))
}

pub fn write_versions(sender: &mut BatchSender<'_>, writes: &VersionWrites) -> Result<()> {
    let BatchEncoder { shape, layout, .. } = sender.encoder;
    end(sender, &search_slots(shape, layout)?, &writes.ended)?;
    sender.insert(&slots(shape.fields.iter(), layout), &writes.new)
}

fn end(sender: &mut BatchSender<'_>, search: &[SlottedColumn<'_>], versions: &[EndedVersion]) -> Result<()> {
    let encoder = &sender.encoder;
    let table = encoder.held.sql();
    let relation = encoder.relation(search, EndedVersion::ADDED_COLUMNS)?;
    let (time, seq) = (format!("b.c{}", search.len()), format!("b.c{}", search.len() + 1));
    let has_key = !encoder.shape.key.is_empty();
    let update = if has_key {
        let same_key = encoder.same_key(search, search);
        format!(
            "UPDATE ONLY {table} t SET valid_to = {time}, to_seq = {seq} FROM {relation} WHERE {same_key} AND t.to_seq IS NULL"
        )
    } else {
        let aggregates = format!(", array_agg({time}) AS times, array_agg({seq}) AS seqs");
        let equal_rows = encoder.equal_rows(search, &relation, &aggregates, "t.to_seq IS NULL");
        format!(
            "UPDATE ONLY {table} t SET valid_to = e.time, to_seq = e.seq
             FROM (SELECT found.place, alike.times[found.nth] AS time, alike.seqs[found.nth] AS seq FROM {equal_rows}) e
             WHERE t.ctid = e.place"
        )
    };
    let sql = format!(
        "WITH ended AS ({update} RETURNING t.from_seq = t.to_seq AS never_stood)
         SELECT unnest(ARRAY[count(*), count(*) FILTER (WHERE never_stood)])::text FROM ended"
    );
    sender.send(search, versions, |database, batch| {
        let counts = database.query(&sql, &batch.arguments)?.into_column();
        let count = |place: usize| counts.get(place).and_then(|count| count.parse::<u64>().ok()).unwrap_or(0);
        if !has_key && count(0) < batch.count {
            return Err(missing_row());
        }
        // A transaction that is written in several parts can end a version that it began.
        if count(1) > 0 {
            database.script(&format!("DELETE FROM ONLY {table} WHERE from_seq = to_seq"))?;
        }
        Ok(())
    })
}

pub fn erase(sender: &mut BatchSender<'_>, erasure: &TargetErasure<'_>) -> Result<()> {
    let encoder = &sender.encoder;
    let BatchEncoder { shape, layout, held, form, .. } = *encoder;
    let (columns, rows) = match erasure.search {
        ErasureSearch::Rows(rows) => (search_slots(shape, layout)?, rows.as_slice()),
        ErasureSearch::Matching { row, columns } => {
            (slots(shape.fields.iter().filter(|field| columns.contains(&field.id)), layout), std::slice::from_ref(row))
        }
    };
    let own_columns = form.own_columns();
    let of_source = held.columns.iter().filter(|column| !column.is_generated && !own_columns.contains(&&*column.name));
    let erased = Vec::from_iter(of_source.filter(|column| is_erased(column, &erasure.columns)));
    // The table has never had the rows of a version whose columns it lacks.
    if erased.is_empty() || columns.iter().any(|column| held.find_column(&column.field.name).is_none()) {
        return Ok(());
    }
    let sql = format!(
        "UPDATE ONLY {} t SET {} WHERE {} AND t.from_seq <= {} AND {}",
        held.sql(),
        comma_list(erased.iter().map(|column| format!("{} = NULL", identifier(&column.name)))),
        tenant_condition(form, shape),
        erasure.last,
        erased_rows(encoder, erasure.search, &columns)?,
    );
    sender.send(&columns, rows, |database, batch| database.query(&sql, &batch.arguments).map(drop))
}

fn is_erased(column: &HeldColumn, choice: &ErasedColumns) -> bool {
    match choice {
        ErasedColumns::AllBut(names) => !names.contains(&column.name),
        ErasedColumns::Only(names) => {
            names.iter().any(|name| [name, &former_name(name, column.number)].contains(&&column.name))
        }
    }
}

/// Returns the condition that a row of `t` is one of those to erase.
fn erased_rows(encoder: &BatchEncoder<'_>, search: &ErasureSearch, columns: &[SlottedColumn<'_>]) -> Result<String> {
    let relation = encoder.relation(columns, &[])?;
    let stored = |column: &SlottedColumn<'_>| format!("t.{}", identifier(&column.field.name));
    let key = comma_list(slots(encoder.shape.key_fields(), encoder.layout).iter().map(stored));
    if matches!(search, ErasureSearch::Rows(_)) {
        if !key.is_empty() {
            return Ok(format!("({key}) IN (SELECT * FROM {relation})"));
        }
        return Ok(format!(
            "ROW({})::text IN (SELECT ROW(b.*)::text FROM {relation})",
            comma_list(columns.iter().map(stored))
        ));
    }
    let mut conditions = vec![tenant_condition(encoder.form, encoder.shape)];
    for (place, column) in columns.iter().enumerate() {
        let is_document = encoder.layout.column(column.slot).kind == Type::Json
            && encoder.held.column(&column.field.name)?.kind == "jsonb";
        let operator = if is_document { "@>" } else { "IS NOT DISTINCT FROM" };
        conditions.push(format!("{} {operator} b.c{place}", stored(column)));
    }
    let matches = conditions.join(" AND ");
    Ok(if key.is_empty() {
        format!("EXISTS (SELECT FROM {relation} WHERE {matches})")
    } else {
        format!("({key}) IN (SELECT {key} FROM ONLY {} t, {relation} WHERE {matches})", encoder.held.sql())
    })
}
