//! Writes rows to a mirror's table. Each statement reads them from the relation `batch`, with columns `c0`, `c1`, ….

use engine::delivery::errors::{missing_row, write_or_blame};
use engine::delivery::net::Writes;
use engine::delivery::shape::TargetShape;
use engine::delivery::target::{SlottedColumn, search_slots, slots};
use model::error::{Error, Result};
use model::jsonb::Container;
use model::layout::Layout;
use model::schema::ColumnId;
use model::version::VersionId;
use pgrx::pg_sys::Oid;
use rustc_hash::FxHashMap;

use super::sql::{comma_list, converter};
use crate::fdw::convert::Converter;
use crate::fdw::naming::identifier;
use crate::ffi::datum::Cell;
use crate::ffi::spi;
use crate::ffi::statement::{RowBatch, in_subtransaction};

pub struct MirrorRowWriter {
    owner: Oid,
    is_exact: bool,
    /// Finding a rejected row takes subtransactions, and many of those slow the whole server down.
    blames_rows: bool,
    /// The converters are kept, so that each warns only once.
    converters: FxHashMap<(VersionId, ColumnId), Converter>,
}

/// This says which values of a row go into a batch.
struct BatchColumns<'a> {
    shape: &'a TargetShape,
    layout: &'a Layout,
    columns: Vec<SlottedColumn<'a>>,
}

impl MirrorRowWriter {
    pub fn new(owner: Oid, is_exact: bool, blames_rows: bool) -> Self {
        Self { owner, is_exact, blames_rows, converters: FxHashMap::default() }
    }

    pub fn stop_blaming(&mut self) {
        self.blames_rows = false;
    }

    pub fn forget_converters(&mut self) {
        self.converters.clear();
    }

    /// `table` is the shape's name as it goes into a statement.
    pub fn write(&mut self, table: &str, shape: &TargetShape, layout: &Layout, writes: &Writes) -> Result<()> {
        let all = BatchColumns { shape, layout, columns: slots(shape.fields.iter(), layout) };
        let search = BatchColumns { shape, layout, columns: search_slots(shape, layout)? };

        let delete = if shape.key.is_empty() {
            delete_equal(table, &search.columns)
        } else {
            let same_key = equations(&search.columns, &search.columns, "t.").join(" AND ");
            format!("DELETE FROM ONLY {table} t USING batch b WHERE {same_key}")
        };
        let names = comma_list(all.columns.iter().map(|column| identifier(&column.field.name)));
        let same_key = equations(&all.columns, &search.columns, "t.").join(" AND ");
        let assignments = equations(&all.columns, &all.columns, "").join(", ");
        let insert = format!("INSERT INTO {table} ({names}) SELECT * FROM batch b");
        let update = format!("UPDATE ONLY {table} t SET {assignments} FROM batch b WHERE {same_key}");

        let must_find = self.is_exact && shape.key.is_empty();
        self.in_batches(&search, &writes.removed, |batch, count| {
            let deleted = batch.run(&delete).rows;
            if must_find && deleted < count { Err(missing_row()) } else { Ok(()) }
        })?;
        if self.blames_rows && may_need_reinserting(table) {
            self.in_batches(&search, &writes.replaced, |batch, _| {
                batch.run(&delete);
                Ok(())
            })?;
        }
        self.in_batches(&all, &writes.replaced, |batch, count| {
            if batch.run(&update).rows < count {
                batch.run(&format!("{insert} WHERE NOT EXISTS (SELECT FROM ONLY {table} t WHERE {same_key})"));
            }
            Ok(())
        })?;
        self.in_batches(&all, &writes.inserted, |batch, _| {
            batch.run(&insert);
            Ok(())
        })
    }

    /// Has `apply` run its statements on batches of the rows. It is also given the number of rows in the batch.
    fn in_batches(
        &mut self,
        of: &BatchColumns<'_>,
        rows: &[Vec<u8>],
        apply: impl Fn(&mut RowBatch, u64) -> Result<()>,
    ) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let key_of = |column: &SlottedColumn<'_>| (of.layout.version.id, column.field.id);
        let mut converters = Vec::new();
        for column in &of.columns {
            let make = || converter(&of.shape.name, column.field, &of.layout.column(column.slot).kind);
            converters.push(self.converters.remove(&key_of(column)).unwrap_or_else(make));
        }
        let types = Vec::from_iter(converters.iter().map(Converter::target));
        let mut attempt = |rows: &[Vec<u8>]| {
            RowBatch::with(self.owner, &types, |batch| {
                fill_batch(batch, rows, &of.columns, &mut converters);
                apply(batch, rows.len() as u64)
            })
        };
        let outcome = if self.blames_rows {
            write_or_blame(of.layout, rows, &mut |rows| {
                in_subtransaction(|| {
                    // Only an error of Postgres's rolls the subtransaction back.
                    if let Err(error) = attempt(rows) {
                        pgrx::error!("{}", error.detail);
                    }
                })
                .map_err(Error::from)
            })
        } else {
            attempt(rows)
        };
        self.converters.extend(of.columns.iter().map(key_of).zip(converters));
        outcome
    }
}

fn fill_batch(batch: &mut RowBatch, rows: &[Vec<u8>], columns: &[SlottedColumn<'_>], converters: &mut [Converter]) {
    let mut values = Vec::new();
    for row in rows {
        values.clear();
        values.extend(Container(row).values());
        for (index, (column, converter)) in columns.iter().zip(&mut *converters).enumerate() {
            batch.set(index, &converter.convert(values[column.slot]));
        }
        batch.push();
    }
}

/// Returns `{prefix}name = b.cN` for each of the chosen columns, where the batch has `in_batch`.
fn equations(in_batch: &[SlottedColumn<'_>], chosen: &[SlottedColumn<'_>], prefix: &str) -> Vec<String> {
    let numbered = in_batch.iter().enumerate().filter(|(_, column)| chosen.contains(column));
    numbered.map(|(index, column)| format!("{prefix}{} = b.c{index}", identifier(&column.field.name))).collect()
}

/// Each row of the batch takes away one equal row. Their text is compared, which tells more apart than `=` does.
fn delete_equal(table: &str, columns: &[SlottedColumn<'_>]) -> String {
    let stored = comma_list(columns.iter().map(|column| format!("t.{}", identifier(&column.field.name))));
    let given = comma_list((0..columns.len()).map(|index| format!("c{index}")));
    format!(
        "DELETE FROM ONLY {table} WHERE ctid = ANY (ARRAY (SELECT place FROM (
             SELECT t.ctid AS place, b.count, row_number() OVER (PARTITION BY b.whole) AS nth
             FROM ONLY {table} t JOIN (SELECT ROW({given})::text AS whole, count(*) FROM batch GROUP BY 1) b
             ON ROW({stored})::text = b.whole) found WHERE nth <= count))"
    )
}

/// Net changes may pass a unique value from row to row, which one `UPDATE` cannot. Rows that others refer to must stay.
fn may_need_reinserting(table: &str) -> bool {
    let sql = "SELECT 'yes' FROM pg_index WHERE indrelid = $1::regclass AND (indisunique OR indisexclusion) AND NOT indisprimary
               AND NOT EXISTS (SELECT FROM pg_constraint WHERE confrelid = indrelid)";
    spi::query(sql, &[Cell::text(table)]).is_some()
}
