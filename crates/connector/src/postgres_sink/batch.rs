//! Sends rows to one table: as the data of a `COPY`, or as one array for each column.
//!
//! A statement reads the arrays as the relation `b`, whose columns `c0`, `c1`, … have the types of the table's. The
//! table itself is `t`.

use std::collections::HashSet;

use client::postgres::{SqlArgument, TextArrayBuilder};
use engine::delivery::errors::{rejected, stopped, write_or_blame};
use engine::delivery::shape::TargetShape;
use engine::delivery::target::SlottedColumn;
use model::error::{Error, ErrorCode, Result};
use model::jsonb::Container;
use model::layout::Layout;
use model::schema::{ColumnId, TableName};

use super::catalog::CatalogTable;
use super::database::{CopyIn, MirrorDatabase, comma_list};
use super::form::TableForm;
use super::indexes::row_hash;
use crate::postgres::names::{identifier, text_literal};
use crate::postgres::values::{ValueFate, write_input};
use crate::target_host::TargetHost;

/// One statement takes about so many bytes of rows. Postgres copies its arguments several times, which is quick only
/// while they fit the processor's cache.
const BATCH_BYTES: usize = 512 << 10;

/// This is a stored row, with values for columns that the sink adds.
pub trait BatchRow: AsRef<[u8]> {
    const ADDED_COLUMNS: &[&str] = &[];

    fn added_values(&self) -> Vec<Option<String>> {
        Vec::new()
    }
}

impl BatchRow for Vec<u8> {}

fn in_batches<Row: BatchRow>(rows: &[Row]) -> impl Iterator<Item = &[Row]> {
    let mut bytes = 0;
    rows.split_inclusive(move |row| {
        bytes += row.as_ref().len();
        let is_full = bytes >= BATCH_BYTES;
        if is_full {
            bytes = 0;
        }
        is_full
    })
}

/// These columns have had their warning about a value that Postgres cannot hold.
pub type WarnedColumns = HashSet<(TableName, ColumnId)>;

/// Appends a row in the text format of `COPY`.
pub fn write_copy_line<'a>(values: impl Iterator<Item = Option<&'a str>>, out: &mut Vec<u8>) {
    for value in values {
        write_copy_value(value, out);
    }
    end_copy_line(out);
}

fn write_copy_value(value: Option<&str>, out: &mut Vec<u8>) {
    let Some(text) = value else { return out.extend_from_slice(b"\\N\t") };
    let is_special = |byte: u8| byte == b'\\' || byte <= b'\r';
    // Without an early exit, the compiler tests many bytes at once.
    if text.bytes().fold(false, |found, byte| found | is_special(byte)) {
        for byte in text.bytes() {
            match byte {
                b'\\' => out.extend_from_slice(b"\\\\"),
                b'\n' => out.extend_from_slice(b"\\n"),
                b'\r' => out.extend_from_slice(b"\\r"),
                b'\t' => out.extend_from_slice(b"\\t"),
                _ => out.push(byte),
            }
        }
    } else {
        out.extend_from_slice(text.as_bytes());
    }
    out.push(b'\t');
}

fn end_copy_line(out: &mut Vec<u8>) {
    out.pop();
    out.push(b'\n');
}

/// Returns the condition that a row of `t` is of the shape's tenant.
pub fn tenant_condition(form: &TableForm, shape: &TargetShape) -> String {
    match form.tenant_column.as_ref().zip(shape.tenant.as_ref()) {
        Some((column, tenant)) => format!("t.{} = {}", identifier(column), text_literal(tenant)),
        None => "true".to_owned(),
    }
}

pub struct BatchSender<'a> {
    pub database: &'a mut dyn MirrorDatabase,
    pub encoder: BatchEncoder<'a>,
    /// Whether each batch gets a savepoint, so that a row which is rejected can be found. Many slow the server down.
    pub is_careful: bool,
    pub is_frozen: bool,
}

pub struct BatchEncoder<'a> {
    pub host: &'a dyn TargetHost,
    pub warned: &'a mut WarnedColumns,
    pub form: &'a TableForm,
    pub held: &'a CatalogTable,
    pub shape: &'a TargetShape,
    pub layout: &'a Layout,
}

/// These are rows as the arguments of a statement.
pub struct EncodedBatch {
    pub arguments: Vec<SqlArgument>,
    pub count: u64,
}

impl BatchSender<'_> {
    /// Has `apply` run its statements on the rows, or on parts of them.
    pub fn send<Row: BatchRow>(
        &mut self,
        columns: &[SlottedColumn<'_>],
        rows: &[Row],
        apply: impl Fn(&mut dyn MirrorDatabase, &EncodedBatch) -> Result<()>,
    ) -> Result<()> {
        self.attempt(rows, |database, encoder, rows| {
            let mut arrays = Vec::new();
            arrays.resize_with(columns.len() + Row::ADDED_COLUMNS.len(), TextArrayBuilder::default);
            encoder.encode(columns, rows, |place, text| arrays[place].push(text))?;
            let arguments = arrays.into_iter().map(TextArrayBuilder::finish).collect();
            apply(database, &EncodedBatch { arguments, count: rows.len() as u64 })
        })
    }

    pub fn insert<Row: BatchRow>(&mut self, columns: &[SlottedColumn<'_>], rows: &[Row]) -> Result<()> {
        let mut names = Vec::from_iter(columns.iter().map(|column| column.field.name.clone()));
        names.extend(Row::ADDED_COLUMNS.iter().map(|&name| name.to_owned()));
        let last_place = names.len() - 1;
        names.extend(self.encoder.form.tenant_column.clone());
        let is_frozen = self.is_frozen && !self.is_careful;
        self.attempt(rows, |database, encoder, rows| {
            let tenant = encoder.shape.tenant.as_deref();
            let mut data = Vec::new();
            encoder.encode(columns, rows, |place, text| {
                write_copy_value(text, &mut data);
                if place == last_place {
                    write_copy_line(tenant.map(Some).into_iter(), &mut data);
                }
            })?;
            database.copy(CopyIn { table: &encoder.held.name, columns: &names, data, is_frozen })
        })
    }

    fn attempt<Row: BatchRow>(
        &mut self,
        rows: &[Row],
        write: impl Fn(&mut dyn MirrorDatabase, &mut BatchEncoder<'_>, &[Row]) -> Result<()>,
    ) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        if !self.is_careful {
            return in_batches(rows).try_for_each(|rows| write(self.database, &mut self.encoder, rows));
        }
        write_or_blame(self.encoder.layout, rows, &mut |rows| {
            self.database.in_savepoint(&mut |database| write(database, &mut self.encoder, rows))
        })
    }
}

impl BatchEncoder<'_> {
    /// Shows `push` each value of each row, with its place in the row.
    fn encode<Row: BatchRow>(
        &mut self,
        columns: &[SlottedColumn<'_>],
        rows: &[Row],
        mut push: impl FnMut(usize, Option<&str>),
    ) -> Result<()> {
        let mut values = Vec::new();
        let mut text = String::new();
        for row in rows {
            values.clear();
            values.extend(Container(row.as_ref()).values());
            for (place, column) in columns.iter().enumerate() {
                text.clear();
                let fate = write_input(&self.layout.column(column.slot).kind, values[column.slot], &mut text);
                if matches!(fate, ValueFate::Altered | ValueFate::Lost) {
                    self.allow_inexact(column, fate).map_err(|cause| rejected(self.layout, row.as_ref(), cause))?;
                }
                push(place, matches!(fate, ValueFate::Exact | ValueFate::Altered).then_some(&text));
            }
            for (place, value) in (columns.len()..).zip(row.added_values()) {
                push(place, value.as_deref());
            }
        }
        Ok(())
    }

    /// Two keys could become one. Where they only have a character replaced, a primary key would notice that.
    fn allow_inexact(&mut self, column: &SlottedColumn<'_>, fate: ValueFate) -> Result<()> {
        let name = &column.field.name;
        let is_in_key = self.shape.key.iter().any(|(id, _)| *id == column.field.id);
        if is_in_key && (fate == ValueFate::Lost || self.held.key.is_none()) {
            return Err(stopped(
                "",
                format!("Postgres's type {} cannot hold its value of {name}.", column.field.kind),
                "",
            ));
        }
        if self.warned.insert((self.shape.name.clone(), column.field.id)) {
            self.host.warn(Error::new(
                ErrorCode::BadArgument,
                format!("column {name} of table {} has a value that its type cannot hold", self.shape.name),
                "The sink writes NULL, or in text U+FFFD for a character.",
                "mysql_cdc.as_of() gives the value unaltered.",
            ));
        }
        Ok(())
    }

    /// Returns the relation `b`, for rows with these columns and then the added ones.
    pub fn relation(&self, columns: &[SlottedColumn<'_>], added: &[&str]) -> Result<String> {
        let names = columns.iter().map(|column| column.field.name.as_str()).chain(added.iter().copied());
        let mut values = Vec::new();
        for (place, name) in names.enumerate() {
            values.push(format!("unnest(${})::{} AS c{place}", place + 1, self.held.column(name)?.cast));
        }
        Ok(format!("(SELECT {}) b", comma_list(values)))
    }

    /// Returns the condition that a row of `t` is the tenant's, and has the key of one of `b`, which has `in_batch`.
    pub fn same_key(&self, in_batch: &[SlottedColumn<'_>], key: &[SlottedColumn<'_>]) -> String {
        let mut conditions = vec![tenant_condition(self.form, self.shape)];
        for (place, column) in in_batch.iter().enumerate().filter(|(_, column)| key.contains(column)) {
            conditions.push(format!("t.{} = b.c{place}", identifier(&column.field.name)));
        }
        conditions.join(" AND ")
    }

    /// Returns a `FROM` list that finds one equal row of the table for each of `b`, among those that meet a condition.
    /// Their text is compared, which tells more apart than `=` does.
    ///
    /// It has the relations `alike`, with the `aggregates` over each set of equal rows of `b`, and `found (place, nth)`.
    pub fn equal_rows(
        &self,
        columns: &[SlottedColumn<'_>],
        relation: &str,
        aggregates: &str,
        condition: &str,
    ) -> String {
        let given = Vec::from_iter((0..columns.len()).map(|place| format!("b.c{place}")));
        let stored = Vec::from_iter(columns.iter().map(|column| format!("t.{}", identifier(&column.field.name))));
        format!(
            "(SELECT {} AS hash, ROW({})::text AS whole, count(*) {aggregates} FROM {relation} GROUP BY 1, 2) alike,
             LATERAL (SELECT t.ctid AS place, row_number() OVER () AS nth FROM ONLY {} t
                      WHERE {} AND {} = alike.hash AND ROW({})::text = alike.whole AND {condition} LIMIT alike.count) found",
            row_hash(given.clone()),
            comma_list(given),
            self.held.sql(),
            tenant_condition(self.form, self.shape),
            row_hash(stored.clone()),
            comma_list(stored),
        )
    }
}
