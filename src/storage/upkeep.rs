//! Deletes from one source's history, and erases values in it.
//!
//! The statements need the rights of the extension's owner, and a `search_path` of `pg_catalog`.

use engine::history::packed::PackEditor;
use engine::history::{HistoryUpkeep, Horizon, SourceId};
use model::change::Seq;
use model::version::{TableId, VersionId};
use serde::Deserialize;

use super::blocks::PostgresBlocks;
use crate::fault::stored;
use crate::ffi::datum::Cell;
use crate::ffi::scan::Visibility;
use crate::ffi::{settings, spi};
use crate::registry::WorkerSlot;

/// Those who rewrite packs exclude each other by an advisory lock, whose keys are the OID of `block` and the source.
const TRY_LOCK_PACKS: &str = "SELECT pg_try_advisory_xact_lock('mysql_cdc.block'::regclass::oid::integer, $1)::text";
const LOCK_PACKS: &str = "SELECT pg_advisory_xact_lock('mysql_cdc.block'::regclass::oid::integer, $1)";

const LOCK_HORIZON: &str = "SELECT name FROM mysql_cdc.source WHERE id = $1 FOR UPDATE";
const TRY_LOCK_HORIZON: &str =
    "SELECT name FROM mysql_cdc.source WHERE id = $1 AND greatest(given_up, $2) > horizon FOR UPDATE SKIP LOCKED";
const READ_HORIZON: &str = "
    SELECT json_build_object('horizon', horizon, 'given_up', given_up,
                             'slowest_reader', (SELECT min(seq) FROM mysql_cdc._readers WHERE source_id = $1))
    FROM mysql_cdc.source WHERE id = $1";

const SET_FREED: &str = "
    WITH accounts AS (DELETE FROM mysql_cdc.account WHERE source_id = $1 AND last_seq <= $2)
    UPDATE mysql_cdc.source SET freed = $2 WHERE id = $1";
const PINNED_VERSIONS: &str = "
    SELECT coalesce(json_agg(id), '[]') FROM (
        SELECT v.option_value::integer
        FROM mysql_cdc.source o JOIN mysql_cdc._servers s USING (name) JOIN pg_foreign_table t ON t.ftserver = s.oid,
             pg_options_to_table(t.ftoptions) v
        WHERE o.id = $1 AND v.option_name = 'version' AND v.option_value ~ '^[0-9]{1,9}$'
        UNION
        SELECT id FROM mysql_cdc.version WHERE source_id = $1 AND EXISTS (SELECT FROM mysql_cdc.prepared WHERE source_id = $1)
    ) pinned (id)";

const DELETE_TABLE: &str = "
    WITH spans AS (DELETE FROM mysql_cdc.span WHERE (source_id, table_id) = ($1, $2))
    DELETE FROM mysql_cdc.table_status WHERE (source_id, table_id) = ($1, $2)";
const DELETE_SPANS: &str = "
    DELETE FROM mysql_cdc.span s WHERE s.source_id = $1 AND s.until <= $2 AND EXISTS (
        SELECT FROM mysql_cdc.span n WHERE (n.source_id, n.table_id) = ($1, s.table_id) AND n.opened > s.opened AND n.opened <= $2)";

#[derive(Deserialize)]
struct HorizonJson {
    horizon: Seq,
    given_up: Seq,
    slowest_reader: Option<Seq>,
}

pub struct PostgresUpkeep {
    source: SourceId,
    worker: Option<WorkerSlot>,
}

impl PostgresUpkeep {
    /// `worker` gets the signs of life, if this runs in one.
    pub fn new(source: SourceId, worker: Option<WorkerSlot>) -> Self {
        Self { source, worker }
    }

    /// The changes up to this seq have been freed.
    pub fn freed(&self) -> Seq {
        let freed = self.run("SELECT freed::text FROM mysql_cdc.source WHERE id = $1", &[]);
        Seq(freed.and_then(|freed| freed.parse().ok()).unwrap_or_default())
    }

    /// The source is the first parameter of each statement.
    fn run(&self, sql: &'static str, arguments: &[Cell<'_>]) -> Option<String> {
        spi::text(sql, &[&[Cell::Int(self.source.0)], arguments].concat())
    }
}

/// The numbers as a `text[]`, for a statement to cast.
fn numbers(numbers: impl Iterator<Item = impl ToString>) -> Cell<'static> {
    Cell::Texts(numbers.map(|number| number.to_string()).collect())
}

impl HistoryUpkeep for PostgresUpkeep {
    fn lock_horizon(&mut self, wanted: Seq, wait: bool) -> Option<Horizon> {
        if wait {
            self.run(LOCK_HORIZON, &[])?;
        } else {
            self.run(TRY_LOCK_HORIZON, &[Cell::BigInt(wanted.0)])?;
        }
        // This is a statement of its own, so that it sees a reader who was added while the lock was awaited.
        let HorizonJson { horizon, given_up, slowest_reader } = stored(self.run(READ_HORIZON, &[])?.as_bytes());
        Some(Horizon { first_kept: horizon, given_up, slowest_reader })
    }

    fn set_horizon(&mut self, first_kept: Seq, given_up: Seq) {
        let sql = "UPDATE mysql_cdc.source SET horizon = $2, given_up = $3 WHERE id = $1";
        self.run(sql, &[Cell::BigInt(first_kept.0), Cell::BigInt(given_up.0)]);
    }

    fn try_lock_packs(&mut self) -> bool {
        self.run(TRY_LOCK_PACKS, &[]).is_some_and(|is_locked| is_locked == "true")
    }

    fn lock_packs(&mut self) {
        self.run(LOCK_PACKS, &[]);
    }

    fn edit_packs(&mut self) -> PackEditor {
        PackEditor::open(PostgresBlocks::open(self.source, Visibility::Own, self.worker), settings::pack_limits())
    }

    fn set_freed(&mut self, freed: Seq) {
        self.run(SET_FREED, &[Cell::BigInt(freed.0)]);
    }

    fn pinned_versions(&mut self) -> Vec<VersionId> {
        stored(self.run(PINNED_VERSIONS, &[]).unwrap_or_default().as_bytes())
    }

    fn delete_versions(&mut self, versions: &[VersionId]) {
        let sql = "DELETE FROM mysql_cdc.version WHERE source_id = $1 AND id = ANY ($2::integer[])";
        self.run(sql, &[numbers(versions.iter().map(|version| version.0))]);
    }

    fn delete_table(&mut self, table: TableId) {
        self.run(DELETE_TABLE, &[Cell::Int(table.0 as i32)]);
    }

    fn delete_spans_before(&mut self, moment: Seq) {
        self.run(DELETE_SPANS, &[Cell::BigInt(moment.0)]);
    }
}
