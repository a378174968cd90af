//! The target as the planner sees it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use engine::delivery::SinkTarget;
use engine::delivery::errors::stopped;
use engine::delivery::indexes::TargetIndex;
use engine::delivery::net::Writes;
use engine::delivery::options::SinkOptions;
use engine::delivery::row_versions::{VersionBound, VersionWrites};
use engine::delivery::shape::{ShapeChange, TargetShape};
use engine::delivery::target::{ColumnFill, HistoryTarget, RecalledState, TableCreation, TargetErasure};
use engine::delivery::target_table::TargetTable;
use model::change::Seq;
use model::error::Result;
use model::layout::Layout;
use model::schema::TableName;
use model::version::TableId;

use super::batch::{BatchEncoder, BatchSender, WarnedColumns, tenant_condition};
use super::catalog::{CatalogTable, CatalogTables};
use super::columns::MirrorColumnEditor;
use super::database::MirrorDatabase;
use super::form::TableForm;
use super::ledger::{LedgerIdentity, MirrorLedger};
use super::retype::ColumnRetyper;
use super::{indexes, rows, tables, versions};
use crate::postgres::names::qualified;
use crate::target_host::TargetHost;

/// All databases of a server share one table of locks. A new table takes about eight of them until the commit, so this
/// keeps a sink to a quarter.
const MOST_TABLES: &str = "
    SELECT (current_setting('max_locks_per_transaction')::bigint * current_setting('max_connections')::bigint / 32)::text";

/// The transaction has created or emptied this table, so what it inserts there is a load.
struct LoadedTable {
    name: TableName,
    has_rows: bool,
}

pub struct PostgresTarget {
    database: Box<dyn MirrorDatabase>,
    host: Rc<dyn TargetHost>,
    form: TableForm,
    ledger: MirrorLedger,
    tables: CatalogTables,
    retyper: ColumnRetyper,
    loaded: BTreeMap<u32, LoadedTable>,
    warned: WarnedColumns,
    most_tables: usize,
    is_exact: bool,
    is_careful: bool,
}

impl PostgresTarget {
    pub fn open(
        mut database: Box<dyn MirrorDatabase>,
        identity: LedgerIdentity,
        options: &SinkOptions,
        temporary_folder: PathBuf,
        host: Rc<dyn TargetHost>,
    ) -> Result<Self> {
        let most_tables = database.query(MOST_TABLES, &[])?.into_value().and_then(|count| count.parse().ok());
        let form = TableForm::of(options);
        Ok(Self {
            database,
            host,
            ledger: MirrorLedger::new(identity, form.label()),
            form,
            tables: CatalogTables::default(),
            retyper: ColumnRetyper::new(temporary_folder),
            loaded: BTreeMap::new(),
            warned: WarnedColumns::new(),
            most_tables: most_tables.unwrap_or(0).max(1),
            is_exact: options.is_exact(),
            is_careful: false,
        })
    }

    fn find_own(&mut self, name: &TableName) -> Result<Option<Rc<CatalogTable>>> {
        Ok(self.tables.find(&mut *self.database, name)?.filter(|held| self.ledger.is_own(held)))
    }

    fn require_own(&mut self, name: &TableName) -> Result<Rc<CatalogTable>> {
        self.find_own(name)?.ok_or_else(|| {
            let hint = "The sink makes it again if the name is free.";
            stopped(format!("the table {name} is gone"), "It was dropped or renamed.", hint)
        })
    }

    fn edit(
        &mut self,
        noted: &TargetTable,
        work: impl FnOnce(&mut MirrorColumnEditor<'_>) -> Result<()>,
    ) -> Result<()> {
        let held = self.require_own(&noted.shape.name)?;
        let partners = self.partners(noted)?;
        work(&mut MirrorColumnEditor {
            database: &mut *self.database,
            tables: &mut self.tables,
            retyper: &mut self.retyper,
            form: &self.form,
            held,
            shape: &noted.shape,
            partners: &partners,
        })
    }

    fn send(
        &mut self,
        shape: &TargetShape,
        layout: &Layout,
        work: impl FnOnce(&mut BatchSender<'_>) -> Result<()>,
    ) -> Result<()> {
        let held = self.require_own(&shape.name)?;
        let load = self.loaded.get_mut(&held.oid);
        let is_frozen = load.is_some() && self.retyper.has_new_storage(&held);
        if let Some(load) = load {
            load.has_rows = true;
        }
        let encoder =
            BatchEncoder { host: &*self.host, warned: &mut self.warned, form: &self.form, held: &held, shape, layout };
        work(&mut BatchSender { database: &mut *self.database, encoder, is_careful: self.is_careful, is_frozen })
    }

    fn begin_load(&mut self, held: &CatalogTable) {
        self.loaded.entry(held.oid).or_insert(LoadedTable { name: held.name.clone(), has_rows: false });
    }

    fn end_transaction(&mut self, has_committed: bool) {
        self.tables = CatalogTables::default();
        self.loaded.clear();
        self.retyper.end_transaction(has_committed);
    }
}

impl SinkTarget for PostgresTarget {
    fn recall(&mut self) -> Result<RecalledState> {
        Ok(RecalledState { watermark: self.database.watermark()?, tables: self.ledger.recall(&mut *self.database)? })
    }

    fn remember(&mut self, noted: &TargetTable) -> Result<()> {
        self.ledger.remember(&mut *self.database, noted)
    }

    fn forget(&mut self, table: TableId) -> Result<()> {
        self.ledger.forget(&mut *self.database, table)
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.database.checkpoint();
        Ok(())
    }

    fn commit(&mut self, seq: Seq) -> Result<()> {
        for load in self.loaded.values().filter(|load| load.has_rows) {
            self.database.script(&format!("ANALYZE (SKIP_LOCKED) {}", qualified(&load.name)))?;
        }
        self.database.commit(seq)?;
        self.end_transaction(true);
        Ok(())
    }

    fn roll_back(&mut self) -> Result<()> {
        self.end_transaction(false);
        self.database.roll_back()
    }

    fn ping(&mut self) -> Result<()> {
        self.end_transaction(false);
        self.database.ping()
    }

    fn most_tables(&self) -> usize {
        self.most_tables
    }

    fn take_care(&mut self, is_careful: bool) {
        self.is_careful = is_careful;
    }

    fn shape(&self, layout: &Layout, name: TableName) -> TargetShape {
        self.form.shape(layout, &name)
    }

    fn exists(&mut self, noted: &TargetTable) -> Result<bool> {
        Ok(self.find_own(&noted.shape.name)?.is_some())
    }

    fn partners(&mut self, noted: &TargetTable) -> Result<Vec<TargetShape>> {
        self.ledger.partners(&mut *self.database, noted)
    }

    fn is_in_use(&mut self, noted: &TargetTable) -> Result<bool> {
        let held = self.require_own(&noted.shape.name)?;
        tables::is_in_use(&mut *self.database, &held)
    }

    fn create(&mut self, noted: &mut TargetTable) -> Result<TableCreation> {
        noted.made = true;
        let name = &noted.shape.name;
        if let Some(held) = self.tables.find(&mut *self.database, name)? {
            let creation = self.ledger.claim(&mut *self.database, &*self.host, noted, &held)?;
            if matches!(creation, TableCreation::Ready) {
                self.edit(noted, |editor| editor.join())?;
                self.begin_load(&held);
            }
            return Ok(creation);
        }
        tables::create(&mut *self.database, &self.form, &noted.shape)?;
        if let Some(held) = self.tables.find(&mut *self.database, name)? {
            self.ledger.bind(name, held.oid);
            self.retyper.note_created(&held);
            self.begin_load(&held);
        }
        Ok(TableCreation::Ready)
    }

    fn rename(&mut self, noted: &TargetTable, to: &TableName) -> Result<bool> {
        let Some(held) = self.find_own(&noted.shape.name)? else { return Ok(false) };
        if self.tables.find(&mut *self.database, to)?.is_some() || !self.partners(noted)?.is_empty() {
            return Ok(false);
        }
        tables::rename(&mut *self.database, &held, to)?;
        self.tables.forget(&held.name);
        self.ledger.bind(to, held.oid);
        if let Some(load) = self.loaded.get_mut(&held.oid) {
            load.name = to.clone();
        }
        Ok(true)
    }

    fn alter(&mut self, noted: &TargetTable, step: &ShapeChange, fill: Option<ColumnFill<'_>>) -> Result<()> {
        self.edit(noted, |editor| editor.take(step, fill))
    }

    /// Tenants may each want other indexes, so of a table that they share none is dropped.
    fn drop_indexes(&mut self, noted: &TargetTable, layout: &Layout, wanted: &[TargetIndex]) -> Result<bool> {
        let held = self.require_own(&noted.shape.name)?;
        let wanted = indexes::wanted_indexes(&held, &self.form, &noted.shape, layout, wanted)?;
        let has_dropped = noted.shape.tenant.is_none() && indexes::drop_others(&mut *self.database, &held, &wanted)?;
        if has_dropped {
            self.tables.forget(&held.name);
        }
        Ok(has_dropped)
    }

    fn add_indexes(&mut self, noted: &TargetTable, layout: &Layout, wanted: &[TargetIndex]) -> Result<bool> {
        let held = self.require_own(&noted.shape.name)?;
        let wanted = indexes::wanted_indexes(&held, &self.form, &noted.shape, layout, wanted)?;
        let has_added = indexes::add_missing(&mut *self.database, &held, &wanted)?;
        if has_added {
            self.tables.forget(&held.name);
        }
        Ok(has_added)
    }

    fn drop_table(&mut self, shape: &TargetShape) -> Result<()> {
        let held = self.require_own(&shape.name)?;
        self.tables.forget(&held.name);
        self.loaded.remove(&held.oid);
        tables::change(&mut *self.database, &held, &format!("DROP TABLE {}", held.sql()))
    }

    /// `TRUNCATE` would show an empty table to a reader whose snapshot is older.
    fn clear(&mut self, shape: &TargetShape) -> Result<()> {
        let held = self.require_own(&shape.name)?;
        self.begin_load(&held);
        self.database.script(&format!(
            "DELETE FROM ONLY {} t WHERE {}",
            held.sql(),
            tenant_condition(&self.form, shape)
        ))
    }

    fn write(&mut self, shape: &TargetShape, layout: &Layout, writes: &Writes) -> Result<()> {
        let is_exact = self.is_exact;
        self.send(shape, layout, |sender| rows::write_rows(sender, writes, is_exact))
    }

    fn as_history(&mut self) -> Option<&mut dyn HistoryTarget> {
        if self.form.keeps_history { Some(self) } else { None }
    }
}

impl HistoryTarget for PostgresTarget {
    fn end_versions(&mut self, shape: &TargetShape, to: VersionBound) -> Result<()> {
        let held = self.require_own(&shape.name)?;
        self.begin_load(&held);
        versions::end_all(&mut *self.database, &held, &tenant_condition(&self.form, shape), to)
    }

    fn write_versions(&mut self, shape: &TargetShape, layout: &Layout, writes: &VersionWrites) -> Result<()> {
        self.send(shape, layout, |sender| versions::write_versions(sender, writes))
    }

    fn erase(&mut self, erasure: &TargetErasure<'_>) -> Result<()> {
        self.send(&erasure.shape, erasure.layout, |sender| versions::erase(sender, erasure))
    }
}
