//! Typed tables in this database. DDL, rows and watermark all go into the worker's transaction.
//!
//! Every statement on a user's table runs with the rights of the sink's creator, and only on a table that the sink made.

use engine::delivery::held::TargetTable;
use engine::delivery::net::Writes;
use engine::delivery::shape::{ShapeChange, TargetColumn, TargetShape};
use model::change::Seq;
use model::jsonb::Container;
use model::layout::Layout;
use model::schema::{ColumnId, TableName, Type};
use model::version::{TableId, VersionId};
use pgrx::pg_sys::Oid;
use rustc_hash::FxHashMap;

use super::target::{Fill, SinkTarget, missing_row, search_slots, slots, stopped, write_or_blame};
use super::{Host, Result};
use crate::fault::stored;
use crate::fdw::convert::{Converter, type_name};
use crate::fdw::naming::{column_names, identifier, lasting_name};
use crate::ffi::datum::Cell;
use crate::ffi::statement::{Batch, Done, in_subtransaction, type_named};
use crate::ffi::{settings, spi};
use crate::storage::sink::Sink;

pub struct Mirror {
    sink: Cell<'static>,
    owner: Oid,
    seq: Option<Seq>,
    is_exact: bool,
    /// Finding a rejected row takes subtransactions, and many of those slow the whole server down.
    blames_rows: bool,
    /// Kept, so that each warns only once.
    converters: FxHashMap<(VersionId, ColumnId), Converter>,
}

fn qualified(name: &TableName) -> String {
    format!("{}.{}", identifier(&name.database), identifier(&name.table))
}

fn list<T>(items: impl IntoIterator<Item = T>, each: impl FnMut(T) -> String, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(each)).join(separator)
}

fn converter(table: &TableName, field: &TargetColumn, from: &Type) -> Converter {
    Converter::new(
        format!("{} of table {}", identifier(&field.name), qualified(table)),
        from.clone(),
        type_named(&field.kind),
    )
}

impl Mirror {
    pub fn open(sink: &Sink, host: &Host) -> Result<Self> {
        let exists = "SELECT 'yes' FROM pg_roles WHERE oid = $1::oid";
        if spi::query(exists, &[Cell::BigInt(u32::from(sink.owner).into())]).is_none() {
            let detail = "The role with whose rights it writes was dropped.";
            return Err(stopped("the sink has no owner", detail, "Drop the sink, and add it again."));
        }
        settings::force("lock_timeout", &format!("{:.0}ms", (sink.options.timeout * 1000.0).min(i32::MAX.into())));
        Ok(Self {
            sink: Cell::Int(sink.id.0),
            owner: sink.owner,
            seq: sink.seq,
            is_exact: sink.options.is_exact(),
            blames_rows: host.is_retry,
            converters: FxHashMap::default(),
        })
    }

    fn run(&self, sql: &str) -> Done {
        Batch::with(self.owner, &[], |batch| batch.run(sql))
    }

    /// `None` if no relation has the name; else whether this sink made it.
    fn is_own(&self, name: &TableName) -> Option<bool> {
        let sql = "SELECT EXISTS (SELECT FROM mysql_cdc.mirror WHERE (sink_id, relation) = ($1, r))::text
                   FROM to_regclass($2) r WHERE r IS NOT NULL";
        spi::text(sql, &[self.sink.clone(), Cell::text(qualified(name))]).map(|own| own == "true")
    }

    /// The name to use in a statement.
    fn own(&self, shape: &TargetShape) -> Result<String> {
        let lost = || {
            let message = format!("the table {} is gone", qualified(&shape.name));
            stopped(message, "It was dropped or renamed.", "The sink makes it again if the name is free.")
        };
        (self.is_own(&shape.name) == Some(true)).then(|| qualified(&shape.name)).ok_or_else(lost)
    }

    fn prepare_for(&self, name: &TableName) -> Result<()> {
        if self.is_own(name).is_some() {
            let hint = "Drop or rename that table, or add the sink again with another name for it in rename.";
            let detail = "A sink never takes over a table, and keeps only one of the source's in each of its own.";
            return Err(stopped(format!("the table {} already exists", qualified(name)), detail, hint));
        }
        if spi::query("SELECT 'yes' FROM pg_namespace WHERE nspname = $1", &[Cell::text(&name.database)]).is_none() {
            self.run(&format!("CREATE SCHEMA {}", identifier(&name.database)));
        }
        Ok(())
    }

    /// Has `apply` run its statements on batches of the rows, with these columns.
    fn in_batches(
        &mut self,
        (shape, layout): (&TargetShape, &Layout),
        columns: &[(usize, &TargetColumn)],
        rows: &[Vec<u8>],
        apply: impl Fn(&mut Batch, u64) -> Result<()>,
    ) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let key = |field: &TargetColumn| (layout.version.id, field.id);
        let known = |&(slot, field): &(usize, &TargetColumn)| {
            let new = || converter(&shape.name, field, &layout.column(slot).kind);
            self.converters.remove(&key(field)).unwrap_or_else(new)
        };
        let mut converters = Vec::from_iter(columns.iter().map(known));
        let (owner, types) = (self.owner, Vec::from_iter(converters.iter().map(Converter::target)));
        let mut attempt = |rows: &[Vec<u8>]| {
            Batch::with(owner, &types, |batch| {
                let mut values = Vec::new();
                for row in rows {
                    values.clear();
                    values.extend(Container(row).values());
                    for (index, (&(slot, _), converter)) in columns.iter().zip(&mut converters).enumerate() {
                        batch.set(index, &converter.convert(values[slot]));
                    }
                    batch.push();
                }
                apply(batch, rows.len() as u64)
            })
        };
        let outcome = match self.blames_rows {
            true => write_or_blame(layout, rows, &mut |rows| {
                in_subtransaction(|| attempt(rows).inspect_err(|_| pgrx::error!("{}", missing_row().detail)))?
            }),
            false => attempt(rows),
        };
        self.converters.extend(columns.iter().map(|(_, field)| key(field)).zip(converters));
        outcome
    }
}

/// Each row of the batch takes away one equal row. Their text is compared, which tells more apart than `=` does.
fn delete_equal(table: &str, columns: &[(usize, &TargetColumn)]) -> String {
    let stored = list(columns, |(_, field)| format!("t.{}", identifier(&field.name)), ", ");
    let given = list(0..columns.len(), |index| format!("c{index}"), ", ");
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

impl SinkTarget for Mirror {
    fn recall(&mut self) -> Result<(Option<Seq>, Vec<TargetTable>)> {
        let sql = "WITH gone AS (DELETE FROM mysql_cdc.mirror WHERE sink_id = $1 AND relation NOT IN (SELECT oid FROM pg_class))
                   SELECT coalesce(json_agg(body), '[]') FROM mysql_cdc.sink_table WHERE sink_id = $1";
        Ok((self.seq, stored(&spi::query(sql, std::slice::from_ref(&self.sink)).unwrap_or_default())))
    }

    fn remember(&mut self, held: &TargetTable) -> Result<()> {
        let sql = "INSERT INTO mysql_cdc.sink_table VALUES ($1, $2, $3::json)
                   ON CONFLICT (sink_id, table_id) DO UPDATE SET body = excluded.body";
        let body = serde_json::to_string(held).unwrap_or_default();
        spi::query(sql, &[self.sink.clone(), Cell::Int(held.table.0 as i32), Cell::text(body)]);
        Ok(())
    }

    fn forget(&mut self, table: TableId) -> Result<()> {
        let sql = "DELETE FROM mysql_cdc.sink_table WHERE (sink_id, table_id) = ($1, $2)";
        spi::query(sql, &[self.sink.clone(), Cell::Int(table.0 as i32)]);
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self, _: Seq) -> Result<()> {
        self.blames_rows = false;
        Ok(())
    }

    fn ping(&mut self) -> Result<()> {
        Ok(())
    }

    fn shape(&self, layout: &Layout, name: TableName) -> TargetShape {
        let field = |(column, name): (&model::schema::Column, String)| TargetColumn {
            id: column.id,
            name,
            kind: type_name(&column.kind),
        };
        let [database, table] = [&name.database, &name.table].map(|name| lasting_name(name));
        TargetShape {
            name: TableName { database, table },
            fields: layout.table_order().zip(column_names(layout)).map(field).collect(),
            key: layout.key.iter().map(|&slot| (layout.column(slot).id, None)).collect(),
        }
    }

    fn exists(&mut self, held: &TargetTable) -> Result<bool> {
        Ok(self.is_own(&held.shape.name) == Some(true))
    }

    fn partners(&mut self, _: &TargetTable) -> Result<Vec<TargetShape>> {
        Ok(Vec::new())
    }

    fn create(&mut self, held: &mut TargetTable) -> Result<()> {
        let (shape, table) = (&held.shape, qualified(&held.shape.name));
        self.prepare_for(&shape.name)?;
        let columns = list(&shape.fields, |field| format!("{} {}", identifier(&field.name), field.kind), ", ");
        // Room on each page lets most updates leave the indexes alone.
        self.run(&format!("CREATE TABLE {table} ({columns}) WITH (fillfactor = 90)"));
        spi::query("INSERT INTO mysql_cdc.mirror VALUES ($1, $2::regclass)", &[self.sink.clone(), Cell::text(table)]);
        held.made = true;
        if shape.key.is_empty() { Ok(()) } else { self.alter(shape, &ShapeChange::AddKey(shape.key.clone()), None) }
    }

    fn rename(&mut self, held: &TargetTable, to: &TableName) -> Result<bool> {
        let from = &held.shape.name;
        if !self.exists(held)? {
            return Ok(false);
        }
        self.prepare_for(to)?;
        let mut name = from.clone();
        if from.database != to.database {
            name.table = format!("mysql_cdc_moving_{}", held.table.0);
            self.run(&format!("ALTER TABLE {} RENAME TO {}", qualified(from), identifier(&name.table)));
            self.run(&format!("ALTER TABLE {} SET SCHEMA {}", qualified(&name), identifier(&to.database)));
            name.database.clone_from(&to.database);
        }
        self.run(&format!("ALTER TABLE {} RENAME TO {}", qualified(&name), identifier(&to.table)));
        Ok(true)
    }

    fn alter(&mut self, shape: &TargetShape, step: &ShapeChange, fill: Fill<'_>) -> Result<()> {
        let (table, name) = (self.own(shape)?, |field: &TargetColumn| identifier(&field.name));
        let actions = match step {
            ShapeChange::DropKey => {
                let sql =
                    "SELECT quote_ident(conname) FROM pg_constraint WHERE conrelid = $1::regclass AND contype = 'p'";
                let key = spi::text(sql, &[Cell::text(&table)]).map(|key| format!("DROP CONSTRAINT {key}"));
                key.into_iter()
                    .chain(shape.key_fields().map(|field| format!("ALTER {} DROP NOT NULL", name(field))))
                    .collect()
            }
            ShapeChange::AddKey(key) => {
                // Postgres's own choice of a name could be that of a table which is still to come.
                let index = format!(
                    "{}_pkey_{:08x}",
                    &shape.name.table[..shape.name.table.floor_char_boundary(49)],
                    fastrand::u32(..)
                );
                let columns = list(key.iter().filter_map(|(id, _)| shape.field(*id)), name, ", ");
                vec![format!("ADD CONSTRAINT {} PRIMARY KEY ({columns})", identifier(&index))]
            }
            ShapeChange::Add(field, _) => {
                let literal = fill.and_then(|(column, value)| {
                    let mut converter = converter(&shape.name, field, &column.kind);
                    Batch::with(self.owner, &[converter.target()], |batch| {
                        batch.set(0, &converter.convert(value));
                        batch.push();
                        batch.run("SELECT quote_nullable(c0) FROM batch").value
                    })
                });
                let add =
                    format!("ADD {} {} DEFAULT {}", name(field), field.kind, literal.as_deref().unwrap_or("NULL"));
                vec![add, format!("ALTER {} DROP DEFAULT", name(field))]
            }
            ShapeChange::Drop(field) => vec![format!("DROP {}", name(field))],
            ShapeChange::Rename(field, to) => vec![format!("RENAME {} TO {}", name(field), identifier(to))],
            ShapeChange::Retype(field) => {
                vec![format!("ALTER {0} TYPE {1} USING {0}::text::{1}", name(field), field.kind)]
            }
        };
        actions.iter().for_each(|action| _ = self.run(&format!("ALTER TABLE {table} {action}")));
        self.converters.clear();
        Ok(())
    }

    fn drop_table(&mut self, shape: &TargetShape) -> Result<()> {
        let table = self.own(shape)?;
        spi::query("DELETE FROM mysql_cdc.mirror WHERE relation = $1::regclass", &[Cell::text(&table)]);
        self.run(&format!("DROP TABLE {table}"));
        Ok(())
    }

    /// `TRUNCATE` would show an empty table to a reader whose snapshot is older.
    fn clear(&mut self, shape: &TargetShape) -> Result<()> {
        self.own(shape).map(|table| _ = self.run(&format!("DELETE FROM ONLY {table}")))
    }

    fn write(&mut self, shape: &TargetShape, layout: &Layout, writes: &Writes) -> Result<()> {
        let (table, all, search) = (self.own(shape)?, slots(shape.fields.iter(), layout), search_slots(shape, layout)?);
        let pairs = |columns: &[(usize, &TargetColumn)], chosen: &[(usize, &TargetColumn)], prefix: &str, separator| {
            let columns = columns.iter().enumerate().filter(|(_, column)| chosen.contains(column));
            list(columns, |(index, (_, field))| format!("{prefix}{} = b.c{index}", identifier(&field.name)), separator)
        };
        let must_find = self.is_exact && shape.key.is_empty();
        let delete = match shape.key.is_empty() {
            true => delete_equal(&table, &search),
            false => {
                format!("DELETE FROM ONLY {table} t USING batch b WHERE {}", pairs(&search, &search, "t.", " AND "))
            }
        };
        self.in_batches((shape, layout), &search, &writes.removed, |batch, count| {
            if batch.run(&delete).rows < count && must_find { Err(missing_row()) } else { Ok(()) }
        })?;
        let (names, same_key) =
            (list(&all, |(_, field)| identifier(&field.name), ", "), pairs(&all, &search, "t.", " AND "));
        let insert = format!("INSERT INTO {table} ({names}) SELECT * FROM batch b");
        let update = format!("UPDATE ONLY {table} t SET {} FROM batch b WHERE {same_key}", pairs(&all, &all, "", ", "));
        if self.blames_rows && may_need_reinserting(&table) {
            self.in_batches((shape, layout), &search, &writes.replaced, |batch, _| {
                batch.run(&delete);
                Ok(())
            })?;
        }
        self.in_batches((shape, layout), &all, &writes.replaced, |batch, count| {
            if batch.run(&update).rows < count {
                batch.run(&format!("{insert} WHERE NOT EXISTS (SELECT FROM ONLY {table} t WHERE {same_key})"));
            }
            Ok(())
        })?;
        self.in_batches((shape, layout), &all, &writes.inserted, |batch, _| {
            batch.run(&insert);
            Ok(())
        })
    }
}
