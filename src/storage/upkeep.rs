//! Deletes from one source's history, and erases values in it.
//!
//! The statements need the rights of the extension's owner, and a `search_path` of `pg_catalog`.

use engine::history::{ChangeId, HistoryUpkeep, Horizon, KeyRange, SourceId};
use model::change::{Op, Seq};
use model::stripe::Stripe;
use model::version::{TableId, VersionId};
use serde::Deserialize;

use super::columns::watermark;
use super::partitions::read_row;
use crate::fault::{Reportable, stored};
use crate::ffi::datum::Cell;
use crate::ffi::spi;

/// Freeing and redaction exclude each other by an advisory lock, whose keys are the OID of `history` and the source.
///
/// Freeing runs in the worker, so it waits for no lock for long. Its statements are planned for the one partition, and
/// go by the indexes whatever the statistics say.
const LOCK_FOR_FREEING: &str = "
    SELECT pg_try_advisory_xact_lock('mysql_cdc.history'::regclass::oid::integer, $1)::text,
           set_config('lock_timeout', '200ms', true), set_config('plan_cache_mode', 'force_custom_plan', true),
           set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true)";
const LOCK_FOR_REDACTION: &str = "SELECT pg_advisory_xact_lock_shared('mysql_cdc.history'::regclass::oid::integer, $1)";

const LOCK_HORIZON: &str = "SELECT name FROM mysql_cdc.source WHERE id = $1 FOR UPDATE";
const TRY_LOCK_HORIZON: &str =
    "SELECT name FROM mysql_cdc.source WHERE id = $1 AND greatest(given_up, $2) > horizon FOR UPDATE SKIP LOCKED";
const READ_HORIZON: &str = "
    SELECT json_build_object('horizon', horizon, 'given_up', given_up,
                             'slowest_reader', (SELECT min(seq) FROM mysql_cdc._readers WHERE source_id = $1))
    FROM mysql_cdc.source WHERE id = $1";

const SET_FREED: &str = "
    WITH kept AS (SELECT seq, segment FROM mysql_cdc.transaction WHERE source_id = $1 AND seq <= $2 ORDER BY seq DESC LIMIT 1),
    statements AS (DELETE FROM mysql_cdc.statement WHERE source_id = $1 AND last_seq <= $2),
    accounts AS (DELETE FROM mysql_cdc.account WHERE source_id = $1 AND last_seq <= $2),
    segments AS (DELETE FROM mysql_cdc.segment WHERE source_id = $1 AND id < (SELECT segment FROM kept)),
    transactions AS (DELETE FROM mysql_cdc.transaction WHERE source_id = $1 AND seq < (SELECT seq FROM kept))
    UPDATE mysql_cdc.watermark SET freed = $2 WHERE source_id = $1";

const DELETE_CHANGES: &str =
    "DELETE FROM mysql_cdc.history WHERE source_id = $1 AND seq = ANY ($2::bigint[]) AND (op = 'v') = $3";
const DELETE_KEYS: &str = "
    WITH deleted AS (
        DELETE FROM mysql_cdc.history WHERE source_id = $1 AND ctid = ANY (ARRAY (
            SELECT ctid FROM mysql_cdc.history WHERE source_id = $1 AND key >= $2 AND key < $3 LIMIT $4))
        RETURNING 1)
    SELECT count(*)::text FROM deleted";
const DELETE_TABLE: &str = "
    WITH spans AS (DELETE FROM mysql_cdc.span WHERE (source_id, table_id) = ($1, $2))
    DELETE FROM mysql_cdc.table_status WHERE (source_id, table_id) = ($1, $2)";
const DELETE_SPANS: &str = "
    DELETE FROM mysql_cdc.span s WHERE s.source_id = $1 AND s.until <= $2 AND EXISTS (
        SELECT FROM mysql_cdc.span n WHERE (n.source_id, n.table_id) = ($1, s.table_id) AND n.opened > s.opened AND n.opened <= $2)";

const ERASE_VALUES: &str = r#"
    UPDATE mysql_cdc.history h
    SET image = h.image || (SELECT coalesce(jsonb_object_agg(n, '{"$redacted": true}'::jsonb), '{}') FROM unnest($3) n),
        previous = h.previous || (SELECT coalesce(jsonb_object_agg(n, '{"$redacted": true}'::jsonb), '{}') FROM unnest($3) n WHERE h.previous ? n)
    WHERE h.source_id = $1 AND h.seq = $2"#;
const ERASE_STATEMENT: &str = "
    DELETE FROM mysql_cdc.statement WHERE source_id = $1 AND first_seq <= $2
    AND last_seq = (SELECT min(last_seq) FROM mysql_cdc.statement WHERE source_id = $1 AND last_seq >= $2)";

#[derive(Deserialize)]
struct HorizonJson {
    horizon: Seq,
    given_up: Seq,
    slowest_reader: Option<Seq>,
}

pub struct PostgresUpkeep(pub SourceId);

impl PostgresUpkeep {
    /// The source is the first parameter of each statement.
    fn run(&self, sql: &'static str, arguments: &[Cell<'_>]) -> Option<String> {
        spi::text(sql, &[&[Cell::Int(self.0.0)], arguments].concat())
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

    fn try_lock_for_freeing(&mut self) -> bool {
        self.run(LOCK_FOR_FREEING, &[]).is_some_and(|is_locked| is_locked == "true")
    }

    fn lock_for_redaction(&mut self) {
        self.run(LOCK_FOR_REDACTION, &[]);
    }

    fn freed(&mut self) -> Seq {
        let freed = read_row(self.0, "watermark_pkey", |row| Seq(row.bigint(watermark::FREED).unwrap_or_default()));
        freed.unwrap_or_else(|error| error.raise())
    }

    fn set_freed(&mut self, freed: Seq) {
        self.run(SET_FREED, &[Cell::BigInt(freed.0)]);
    }

    fn delete_changes(&mut self, changes: &[ChangeId]) {
        for is_vacate in [false, true] {
            let seqs = changes.iter().filter(|change| (change.op == Op::Vacate) == is_vacate).map(|change| change.seq);
            self.run(DELETE_CHANGES, &[numbers(seqs), Cell::Bool(is_vacate)]);
        }
    }

    fn delete_keys(&mut self, prefix: &[u8], limit: usize) -> usize {
        let mut deleted = 0;
        for stripe in Stripe::ALL {
            let mut stored_prefix = Vec::new();
            stripe.write(prefix, &mut stored_prefix);
            let KeyRange { from, to } = KeyRange::with_prefix(stored_prefix);
            let count =
                self.run(DELETE_KEYS, &[Cell::bytes(from), Cell::bytes(to), Cell::BigInt((limit - deleted) as i64)]);
            deleted += count.and_then(|count| count.parse().ok()).unwrap_or(0);
        }
        deleted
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

    fn erase(&mut self, seq: Seq, columns: &[String]) {
        self.run(ERASE_VALUES, &[Cell::BigInt(seq.0), Cell::Texts(columns.to_vec())]);
        self.run(ERASE_STATEMENT, &[Cell::BigInt(seq.0)]);
    }
}
