//! The mirror as the planner sees it. Its notes are rows of the table `mysql_cdc.sink_table`.

use engine::delivery::errors::stopped;
use engine::delivery::net::Writes;
use engine::delivery::shape::{ShapeChange, TargetColumn, TargetShape};
use engine::delivery::target::{ColumnFill, RecalledState};
use engine::delivery::target_table::TargetTable;
use engine::delivery::{SinkId, SinkTarget};
use model::change::Seq;
use model::error::Result;
use model::layout::Layout;
use model::schema::TableName;
use model::version::TableId;

use super::rows::MirrorRowWriter;
use super::tables::MirrorTables;
use crate::fault::stored;
use crate::fdw::convert::type_name;
use crate::fdw::naming::{column_names, lasting_name};
use crate::ffi::datum::Cell;
use crate::ffi::{settings, spi};
use crate::storage::sink::Sink;

pub struct Mirror {
    sink: SinkId,
    /// The sink's own row has the watermark, since it commits with the tables. This is what it was at the start.
    watermark: Option<Seq>,
    tables: MirrorTables,
    rows: MirrorRowWriter,
}

impl Mirror {
    /// `is_retry` says that the last run ended in an error, whose row is worth some cost to find.
    pub fn open(sink: &Sink, is_retry: bool) -> Result<Self> {
        let role_exists = "SELECT 'yes' FROM pg_roles WHERE oid = $1::oid";
        if spi::query(role_exists, &[Cell::BigInt(u32::from(sink.owner).into())]).is_none() {
            let detail = "The role with whose rights it writes was dropped.";
            return Err(stopped("the sink has no owner", detail, "Drop the sink, and add it again."));
        }
        let milliseconds = (sink.options.timeout * 1000.0).min(i32::MAX.into());
        settings::force("lock_timeout", &format!("{milliseconds:.0}ms"));
        Ok(Self {
            sink: sink.id,
            watermark: sink.seq,
            tables: MirrorTables { sink: sink.id, owner: sink.owner },
            rows: MirrorRowWriter::new(sink.owner, sink.options.is_exact(), is_retry),
        })
    }
}

impl SinkTarget for Mirror {
    fn recall(&mut self) -> Result<RecalledState> {
        let sql = "WITH gone AS (DELETE FROM mysql_cdc.mirror WHERE sink_id = $1 AND relation NOT IN (SELECT oid FROM pg_class))
                   SELECT coalesce(json_agg(body), '[]') FROM mysql_cdc.sink_table WHERE sink_id = $1";
        let notes = spi::query(sql, &[Cell::Int(self.sink.0)]).unwrap_or_default();
        Ok(RecalledState { watermark: self.watermark, tables: stored(&notes) })
    }

    fn remember(&mut self, noted: &TargetTable) -> Result<()> {
        let sql = "INSERT INTO mysql_cdc.sink_table VALUES ($1, $2, $3::json)
                   ON CONFLICT (sink_id, table_id) DO UPDATE SET body = excluded.body";
        let body = serde_json::to_string(noted).unwrap_or_default();
        spi::query(sql, &[Cell::Int(self.sink.0), Cell::Int(noted.table.0 as i32), Cell::text(body)]);
        Ok(())
    }

    fn forget(&mut self, table: TableId) -> Result<()> {
        let sql = "DELETE FROM mysql_cdc.sink_table WHERE (sink_id, table_id) = ($1, $2)";
        spi::query(sql, &[Cell::Int(self.sink.0), Cell::Int(table.0 as i32)]);
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        Ok(())
    }

    /// The worker commits. A round that has come this far has no row left to blame.
    fn commit(&mut self, _: Seq) -> Result<()> {
        self.rows.stop_blaming();
        Ok(())
    }

    fn ping(&mut self) -> Result<()> {
        Ok(())
    }

    fn shape(&self, layout: &Layout, name: TableName) -> TargetShape {
        let mut fields = Vec::new();
        for (column, name) in layout.table_order().zip(column_names(layout)) {
            fields.push(TargetColumn { id: column.id, name, kind: type_name(&column.kind) });
        }
        TargetShape {
            name: TableName { database: lasting_name(&name.database), table: lasting_name(&name.table) },
            fields,
            key: layout.key.iter().map(|&slot| (layout.column(slot).id, None)).collect(),
        }
    }

    fn exists(&mut self, noted: &TargetTable) -> Result<bool> {
        Ok(self.tables.is_own(&noted.shape.name))
    }

    /// A mirror's table is never shared.
    fn partners(&mut self, _: &TargetTable) -> Result<Vec<TargetShape>> {
        Ok(Vec::new())
    }

    fn create(&mut self, noted: &mut TargetTable) -> Result<()> {
        self.tables.create(&noted.shape)?;
        noted.made = true;
        if !noted.shape.key.is_empty() {
            self.alter(&noted.shape, &ShapeChange::AddKey(noted.shape.key.clone()), None)?;
        }
        Ok(())
    }

    fn rename(&mut self, noted: &TargetTable, to: &TableName) -> Result<bool> {
        if !self.exists(noted)? {
            return Ok(false);
        }
        self.tables.rename(noted, to)?;
        Ok(true)
    }

    fn alter(&mut self, shape: &TargetShape, step: &ShapeChange, fill: Option<ColumnFill<'_>>) -> Result<()> {
        self.tables.alter(shape, step, fill)?;
        self.rows.forget_converters();
        Ok(())
    }

    fn drop_table(&mut self, shape: &TargetShape) -> Result<()> {
        self.tables.drop_table(&shape.name)
    }

    fn clear(&mut self, shape: &TargetShape) -> Result<()> {
        self.tables.clear(&shape.name)
    }

    fn write(&mut self, shape: &TargetShape, layout: &Layout, writes: &Writes) -> Result<()> {
        let table = self.tables.require_own(&shape.name)?;
        self.rows.write(&table, shape, layout, writes)
    }
}
