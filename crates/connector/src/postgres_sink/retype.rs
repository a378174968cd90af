//! Changes a column's type without hiding a row from any reader.
//!
//! Most changes of type make Postgres write the table anew, and a snapshot from before that finds the new table empty.
//! So the sink writes the rows back *frozen*, which every snapshot sees. Those are the rows of the table's last round, so
//! it first waits for the snapshots that may be older than that.
//!
//! ```text
//! the table     last round ──── first try ── … ── tries again, and writes the rows frozen ── commit
//! report A   ├─────────────────────────────────┤                          the sink waits for it
//! report B                            ├─────────────────────────────────────────────────────────┤  sees the rows
//! ```

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::PathBuf;

use client::postgres::SqlArgument;
use engine::delivery::errors::busy;
use model::error::{Error, Result};

use super::batch::write_copy_line;
use super::catalog::{CatalogTable, HeldColumn};
use super::database::{CopyIn, MirrorDatabase, comma_list};
use super::tables::{alter_table, change};
use super::views::{drop_views, restore_views};
use crate::postgres::names::identifier;
use crate::postgres::types::is_only_relabelled;

/// A session that waits for a sink runs this first, so that the sink does not wait for it in turn.
pub const MARK_AS_WAITING: &str = "SELECT pg_catalog.pg_advisory_xact_lock_shared(1836675953, 1818452836)";

/// Autovacuum has no user, and the extension's own sessions read no mirror.
const OPEN_SNAPSHOTS: &str = "
    WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted AND locktype IN ('virtualxid', 'advisory'))
    SELECT pid || ' ' || virtualxid FROM pg_stat_activity JOIN locks USING (pid)
    WHERE virtualxid = virtualtransaction AND datname = current_database() AND backend_xmin IS NOT NULL
      AND pid <> pg_backend_pid() AND usesysid IS NOT NULL AND application_name <> 'mysql_cdc'
      AND pid NOT IN (SELECT pid FROM locks WHERE (classid, objid) = (1836675953, 1818452836) AND pid IS NOT NULL)";

/// The rows that are written back are no changes, so no trigger is to see them.
const TRIGGER_SWITCHES: &str = "
    SELECT format('DISABLE TRIGGER %I', tgname),
           format('ENABLE %s TRIGGER %I', CASE tgenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END, tgname)
    FROM pg_trigger WHERE tgrelid = $1::oid AND NOT tgisinternal AND tgenabled <> 'D'";

/// So many bytes of rows are fetched at once, as far as the rows so far tell.
const FETCH_BYTES: usize = 4 << 20;
const MOST_FETCHED_ROWS: usize = 10_000;

pub struct ColumnRetyper {
    temporary_folder: PathBuf,
    /// For each table that waits to be written anew, these are the transactions that were open at the first try.
    awaited: HashMap<u32, BTreeSet<String>>,
    /// The transaction has created or truncated these tables, so rows can be written to them frozen.
    new_storage: BTreeSet<u32>,
}

impl ColumnRetyper {
    pub fn new(temporary_folder: PathBuf) -> Self {
        Self { temporary_folder, awaited: HashMap::new(), new_storage: BTreeSet::new() }
    }

    pub fn note_created(&mut self, held: &CatalogTable) {
        self.new_storage.insert(held.oid);
    }

    pub fn has_new_storage(&self, held: &CatalogTable) -> bool {
        self.new_storage.contains(&held.oid)
    }

    pub fn end_transaction(&mut self, has_committed: bool) {
        let rewritten = std::mem::take(&mut self.new_storage);
        if has_committed {
            self.awaited.retain(|table, _| !rewritten.contains(table));
        }
    }

    pub fn retype(
        &mut self,
        database: &mut dyn MirrorDatabase,
        held: &CatalogTable,
        column: &HeldColumn,
        kind: &str,
    ) -> Result<()> {
        let name = identifier(&column.name);
        let is_rewritten = !is_only_relabelled(&column.kind, kind);
        if is_rewritten && !self.has_new_storage(held) {
            self.require_older_snapshots_gone(database, held)?;
        }
        let views = drop_views(database, held, column)?;
        if is_rewritten {
            self.rewrite(database, held, &format!("ALTER {name} TYPE {kind} USING {name}::text::{kind}"))?;
        } else {
            alter_table(database, held, &format!("ALTER {name} TYPE {kind}"))?;
        }
        restore_views(database, &views)
    }

    fn require_older_snapshots_gone(&mut self, database: &mut dyn MirrorDatabase, held: &CatalogTable) -> Result<()> {
        let open = BTreeSet::from_iter(database.query(OPEN_SNAPSHOTS, &[])?.into_column());
        let awaited = self.awaited.entry(held.oid).or_insert_with(|| open.clone());
        awaited.retain(|transaction| open.contains(transaction));
        if awaited.is_empty() {
            return Ok(());
        }
        let pids = comma_list(awaited.iter().filter_map(|transaction| Some(transaction.split_once(' ')?.0.to_owned())));
        Err(busy(
            format!("cannot change a column's type in {} yet", held.name),
            format!("The sink waits for older transactions to end, in the processes {pids}."),
        ))
    }

    fn rewrite(&mut self, database: &mut dyn MirrorDatabase, held: &CatalogTable, action: &str) -> Result<()> {
        let table = held.sql();
        let oid = [SqlArgument::text(held.oid)];
        // A table to which a foreign key refers cannot be truncated.
        if !database.query("SELECT 'yes' FROM pg_constraint WHERE confrelid = $1::oid", &oid)?.rows.is_empty() {
            return alter_table(database, held, action);
        }
        change(database, held, &format!("LOCK TABLE ONLY {table}"))?;
        let columns =
            Vec::from_iter(held.columns.iter().filter(|held| !held.is_generated).map(|held| held.name.clone()));
        let mut saved = SavedRows::fetch(database, held, &columns, tempfile::tempfile_in(&self.temporary_folder))?;
        let switches = database.query(TRIGGER_SWITCHES, &oid)?.rows;
        let switch = |side: usize| {
            String::from_iter(
                switches.iter().flat_map(|row| &row[side]).map(|action| format!("ALTER TABLE {table} {action};")),
            )
        };
        database.script(&format!("{} TRUNCATE ONLY {table}; ALTER TABLE {table} {action}", switch(0)))?;
        self.new_storage.insert(held.oid);
        while let Some(data) = saved.next_chunk().map_err(Error::no_temporary_room)? {
            database.copy(CopyIn { table: &held.name, columns: &columns, data, is_frozen: true })?;
        }
        if switches.is_empty() { Ok(()) } else { database.script(&switch(1)) }
    }
}

/// These are a table's rows in a temporary file, as the data of a `COPY`.
struct SavedRows {
    file: File,
    chunk_lengths: std::vec::IntoIter<usize>,
}

impl SavedRows {
    fn fetch(
        database: &mut dyn MirrorDatabase,
        held: &CatalogTable,
        columns: &[String],
        file: io::Result<File>,
    ) -> Result<Self> {
        let mut file = BufWriter::new(file.map_err(Error::no_temporary_room)?);
        let values = comma_list(columns.iter().map(|name| format!("{}::text", identifier(name))));
        database
            .script(&format!("DECLARE mysql_cdc_rows NO SCROLL CURSOR FOR SELECT {values} FROM ONLY {}", held.sql()))?;
        let mut chunk_lengths = Vec::new();
        let mut count = 1;
        loop {
            let rows = database.query(&format!("FETCH {count} FROM mysql_cdc_rows"), &[])?.rows;
            if rows.is_empty() {
                break;
            }
            let mut chunk = Vec::new();
            for row in &rows {
                write_copy_line(row.iter().map(Option::as_deref), &mut chunk);
            }
            file.write_all(&chunk).map_err(Error::no_temporary_room)?;
            chunk_lengths.push(chunk.len());
            count = (rows.len() * FETCH_BYTES / chunk.len()).clamp(1, MOST_FETCHED_ROWS.min(4 * count));
        }
        // Postgres closes no cursor where it may be running the code of other users.
        database.query_privileged("CLOSE mysql_cdc_rows", &[])?;
        let mut file = file.into_inner().map_err(|error| Error::no_temporary_room(error.into_error()))?;
        file.rewind().map_err(Error::no_temporary_room)?;
        Ok(Self { file, chunk_lengths: chunk_lengths.into_iter() })
    }

    fn next_chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        let Some(length) = self.chunk_lengths.next() else { return Ok(None) };
        let mut chunk = vec![0; length];
        self.file.read_exact(&mut chunk)?;
        Ok(Some(chunk))
    }
}
