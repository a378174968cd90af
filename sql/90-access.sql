-- Two roles, and nothing for PUBLIC. Roles belong to the cluster, so another database may have made them already.

DO $$
BEGIN
    IF to_regrole('mysql_cdc_reader') IS NULL THEN
        CREATE ROLE mysql_cdc_reader;
        COMMENT ON ROLE mysql_cdc_reader IS 'Reads all history and health of mysql_cdc.';
    END IF;
    IF to_regrole('mysql_cdc_admin') IS NULL THEN
        CREATE ROLE mysql_cdc_admin IN ROLE mysql_cdc_reader;
        COMMENT ON ROLE mysql_cdc_admin IS 'Manages the sources of mysql_cdc.';
    END IF;
END $$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA mysql_cdc FROM PUBLIC;
-- These touch no data. Whoever may read a foreign table needs them to name a moment.
GRANT EXECUTE ON FUNCTION _moment(timestamptz), _moment(timestamp), _moment(date), _moment(interval), _moment_in TO PUBLIC;
-- They check the caller's grant on the foreign table.
GRANT EXECUTE ON FUNCTION as_of(anyelement, moment), _typed_as_of, versions, _versions TO PUBLIC;

GRANT USAGE ON SCHEMA mysql_cdc TO mysql_cdc_reader;
GRANT SELECT ON history, changes, watermark, sources, tables, coverage, transactions, metrics, redaction, consumers, sinks
    TO mysql_cdc_reader;
GRANT EXECUTE ON FUNCTION changes_since, _changes_since, as_of(text, moment, text), _as_of, row_as_of, _row_as_of, wait_for,
    row_history, _row_history, blame, _blame, diff, schema_as_of, undo_sql, undo_transaction, replay_sql,
    refresh_foreign_tables, _refresh_statements,
    activity, burst_changes, _burst_changes, change_counts,
    undo_changes, undo_conflicts,
    create_table_sql, dump_sql, _dump_sql,
    consume, peek, advance, debezium, _debezium,
    capture_health, _workers, _time, _time_of, _txn_of, _lag, _stored_bytes, _sink_progress TO mysql_cdc_reader;

GRANT USAGE ON FOREIGN DATA WRAPPER mysql_cdc, mysql_cdc_sink TO mysql_cdc_admin;
GRANT SELECT ON _servers TO mysql_cdc_admin;
GRANT EXECUTE ON FUNCTION preflight, discover, add_source, alter_source, start, sync, verify, pause, resume, acknowledge, drop_source, prune, compact, redact, _redact, redact_matching,
    binlog_events, _binlog_events, write_binlog,
    add_consumer, drop_consumer, add_sink, alter_sink, pause_sink, resume_sink, drop_sink, _prepare_schema,
    _create_server, _progress TO mysql_cdc_admin;

DO $$
DECLARE
    object text;
BEGIN
    FOR object IN
        SELECT 'FUNCTION ' || oid::regprocedure FROM pg_proc WHERE pronamespace = 'mysql_cdc'::regnamespace AND starts_with(proname, '_')
        UNION ALL
        SELECT 'VIEW ' || oid::regclass FROM pg_class WHERE relnamespace = 'mysql_cdc'::regnamespace AND relkind = 'v' AND starts_with(relname, '_')
        UNION ALL
        SELECT 'INDEX ' || oid::regclass FROM pg_class WHERE relnamespace = 'mysql_cdc'::regnamespace AND relkind = 'i'
    LOOP
        EXECUTE format('COMMENT ON %s IS %L', object, 'Internal: may change in any release.');
    END LOOP;
END $$;
