-- Typed reads, the history of a row, and undo. The wrappers in SQL are inlined, as those in 50-reading.sql are.

CREATE FUNCTION _typed_as_of(anyelement, moment) RETURNS SETOF anyelement LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_typed_as_of';
CREATE FUNCTION as_of(foreign_table anyelement, at moment) RETURNS SETOF anyelement LANGUAGE sql STABLE
    AS 'SELECT (r).* FROM (SELECT mysql_cdc._typed_as_of($1, $2) AS r OFFSET 0) s';
COMMENT ON FUNCTION as_of(anyelement, moment) IS 'A foreign table''s typed rows at a moment: as_of(NULL::shop.orders, ''1 hour ago'').';

CREATE FUNCTION _versions(anyelement, moment, moment, OUT anyelement, OUT timestamptz, OUT timestamptz, OUT bigint, OUT bigint)
    RETURNS SETOF record LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_versions';
CREATE FUNCTION versions(foreign_table anyelement, since moment DEFAULT 'earliest', until moment DEFAULT 'latest')
    RETURNS TABLE (version anyelement, valid_from timestamptz, valid_to timestamptz, from_seq bigint, to_seq bigint)
    LANGUAGE sql STABLE AS 'SELECT (v).* FROM (SELECT mysql_cdc._versions($1, $2, $3) AS v OFFSET 0) s';
COMMENT ON FUNCTION versions IS 'Each typed row that stood at some moment of a range, and from when until when.';

CREATE FUNCTION _refresh_statements(schema text, source text) RETURNS SETOF text LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_refresh_statements';
-- It runs with the caller's rights. What a view still needs stays, and goes on to read the past.
CREATE FUNCTION refresh_foreign_tables(schema text, source text DEFAULT NULL) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
    dependents text;
BEGIN
    FOREACH statement IN ARRAY ARRAY (SELECT mysql_cdc._refresh_statements(schema, source)) LOOP
        BEGIN
            EXECUTE statement;
            RETURN NEXT statement;
        EXCEPTION WHEN dependent_objects_still_exist THEN
            GET STACKED DIAGNOSTICS dependents = PG_EXCEPTION_DETAIL;
            RAISE WARNING USING MESSAGE = format('left out: %s', statement), DETAIL = dependents,
                HINT = 'Drop what depends on it, and then run that statement.';
        END;
    END LOOP;
END $$;
COMMENT ON FUNCTION refresh_foreign_tables IS 'Brings a schema''s imported tables up to MySQL''s present tables and columns. Returns the statements that it ran.';

CREATE FUNCTION _row_history(text, jsonb, text) RETURNS SETOF changes LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_row_history';
CREATE FUNCTION row_history(table_name text, key anycompatible, source text DEFAULT NULL) RETURNS SETOF changes LANGUAGE sql STABLE
    AS 'SELECT (c).* FROM (SELECT mysql_cdc._row_history($1, pg_catalog.to_jsonb($2), $3) AS c OFFSET 0) s';
COMMENT ON FUNCTION row_history IS 'Every change of one row, through changes of its key and of its table''s name.';

CREATE FUNCTION _blame(text, jsonb, moment, text, OUT text, OUT jsonb, OUT bigint, OUT timestamptz, OUT text, OUT text, OUT bigint, OUT text)
    RETURNS SETOF record LANGUAGE c STABLE ROWS 20 AS 'MODULE_PATHNAME', 'mysql_cdc_blame';
CREATE FUNCTION blame(table_name text, key anycompatible, at moment DEFAULT 'latest', source text DEFAULT NULL)
    RETURNS TABLE (column_name text, value jsonb, seq bigint, committed_at timestamptz, origin text, gtid text, connection_id bigint, statement text)
    LANGUAGE sql STABLE AS 'SELECT * FROM mysql_cdc._blame($1, pg_catalog.to_jsonb($2), $3, $4)';
COMMENT ON FUNCTION blame IS 'For each column of a row, the change that last set it.';

CREATE FUNCTION diff(table_name text, since moment, until moment DEFAULT 'latest', source text DEFAULT NULL)
    RETURNS TABLE (op text, key jsonb, before jsonb, after jsonb, changed text[]) LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_diff';
COMMENT ON FUNCTION diff IS 'The net changes of a table between two moments.';

CREATE FUNCTION schema_as_of(table_name text, at moment DEFAULT 'latest', source text DEFAULT NULL)
    RETURNS TABLE (ordinal integer, column_name text, mysql_type text, nullable boolean, key_ordinal integer)
    LANGUAGE c STABLE ROWS 20 AS 'MODULE_PATHNAME', 'mysql_cdc_schema_as_of';
COMMENT ON FUNCTION schema_as_of IS 'A table''s columns at a moment.';

CREATE FUNCTION undo_sql(since moment, until moment DEFAULT 'latest', tables text[] DEFAULT NULL, source text DEFAULT NULL,
                         on_conflict text DEFAULT 'refuse', triggers text DEFAULT 'refuse')
    RETURNS SETOF text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_undo_sql';
COMMENT ON FUNCTION undo_sql IS 'A script for MySQL that takes back the changes between two moments.';

CREATE FUNCTION undo_transaction(txn moment, tables text[] DEFAULT NULL, source text DEFAULT NULL,
                                 on_conflict text DEFAULT 'refuse', triggers text DEFAULT 'refuse')
    RETURNS SETOF text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_undo_transaction';
COMMENT ON FUNCTION undo_transaction IS 'A script for MySQL that takes back the one transaction that a seq, GTID or position names.';

CREATE FUNCTION undo_changes(seqs bigint[], source text DEFAULT NULL, on_conflict text DEFAULT 'refuse', triggers text DEFAULT 'refuse')
    RETURNS SETOF text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_undo_changes';
COMMENT ON FUNCTION undo_changes IS 'A script for MySQL that takes back just these changes, and what they cascaded into.';

CREATE FUNCTION undo_conflicts(seqs bigint[], source text DEFAULT NULL)
    RETURNS TABLE (table_name text, key jsonb, column_name text, expected jsonb, found jsonb, seq bigint)
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_undo_conflicts';
COMMENT ON FUNCTION undo_conflicts IS 'Each value that an undo of these changes would find changed since, and the change that did it.';

CREATE FUNCTION replay_sql(since moment, until moment, tables text[] DEFAULT NULL, source text DEFAULT NULL)
    RETURNS SETOF text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_replay_sql';
COMMENT ON FUNCTION replay_sql IS 'A script for MySQL that makes the changes between two moments again, in one transaction.';

CREATE VIEW transactions AS SELECT * FROM _transactions;
COMMENT ON VIEW transactions IS 'Each of MySQL''s transactions, with the tables that it changed and how much. It serves to find an accident.';
