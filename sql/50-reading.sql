-- The feed, and tables as they stood.

-- Only the library reads stored changes. It serves them through these foreign tables, whose columns
-- src/fdw/view_columns.rs fills by name.
CREATE FOREIGN DATA WRAPPER mysql_cdc_views HANDLER _handler;
CREATE SERVER mysql_cdc_views FOREIGN DATA WRAPPER mysql_cdc_views;
COMMENT ON FOREIGN DATA WRAPPER mysql_cdc_views IS 'Internal: reads the history for the views of mysql_cdc.';
COMMENT ON SERVER mysql_cdc_views IS 'Internal: holds the foreign tables behind the views of mysql_cdc. It is no source.';

CREATE FOREIGN TABLE _changes (
    source text, table_name text, seq bigint, txn bigint, committed_at timestamptz, op text, origin text, key jsonb,
    before jsonb, after jsonb, changed text[], position text, gtid text, connection_id bigint, ddl_kind text,
    statement text
) SERVER mysql_cdc_views OPTIONS (view 'changes');
COMMENT ON FOREIGN TABLE _changes IS 'Internal: see the view changes.';

CREATE FOREIGN TABLE _transactions (
    source text, txn bigint, committed_at timestamptz, position text, gtid text, connection_id bigint, tables text[],
    inserts bigint, updates bigint, deletes bigint, account text, ddl_kind text
) SERVER mysql_cdc_views OPTIONS (view 'transactions');
COMMENT ON FOREIGN TABLE _transactions IS 'Internal: see the view transactions.';

CREATE FOREIGN TABLE _history (
    seq bigint, txn bigint, source_id integer, version integer, op "char", origin "char", key bytea, image jsonb,
    previous jsonb
) SERVER mysql_cdc_views OPTIONS (view 'history');
COMMENT ON FOREIGN TABLE _history IS 'Internal: one row for each stored change.';

CREATE VIEW changes AS SELECT * FROM _changes;
COMMENT ON VIEW changes IS 'Every change, with whole rows before and after.';

CREATE VIEW history AS SELECT * FROM _history;
COMMENT ON VIEW history IS 'One row for each stored change. Its layout may change; programs use the view changes.';

-- The time and the first seq of the transaction that holds a moment.
CREATE FUNCTION _time_of(source_id integer, moment bigint) RETURNS timestamptz
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_time_of';
CREATE FUNCTION _txn_of(source_id integer, moment bigint) RETURNS bigint
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_txn_of';
-- Whether the library is of this SQL's version. If it is not, it reads no history.
CREATE FUNCTION _is_own_version() RETURNS boolean LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_is_own_version';

-- In FROM, a function written in C runs to its end before the first row is used. Called from the select list of an
-- inlined function it streams. So these wrappers set no search_path, which would prevent the inlining.
CREATE FUNCTION _changes_since(moment, moment, text[], text) RETURNS SETOF changes
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_changes_since';
CREATE FUNCTION changes_since(since moment, until moment DEFAULT 'latest', tables text[] DEFAULT NULL, source text DEFAULT NULL)
    RETURNS SETOF changes LANGUAGE sql STABLE
    AS 'SELECT (c).* FROM (SELECT mysql_cdc._changes_since($1, $2, $3, $4) AS c OFFSET 0) s';
COMMENT ON FUNCTION changes_since IS 'The changes after one moment, up to another, in order.';

CREATE FUNCTION _as_of(text, moment, text) RETURNS SETOF jsonb LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_as_of';
CREATE FUNCTION as_of(table_name text, at moment DEFAULT 'latest', source text DEFAULT NULL)
    RETURNS SETOF jsonb LANGUAGE sql STABLE AS 'SELECT mysql_cdc._as_of($1, $2, $3)';
COMMENT ON FUNCTION as_of(text, moment, text) IS 'A table''s rows as they stood at a moment, or a refusal.';

CREATE FUNCTION _row_as_of(text, jsonb, moment, text) RETURNS jsonb LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_row_as_of';
CREATE FUNCTION row_as_of(table_name text, key anycompatible, at moment DEFAULT 'latest', source text DEFAULT NULL)
    RETURNS jsonb LANGUAGE sql STABLE AS 'SELECT mysql_cdc._row_as_of($1, pg_catalog.to_jsonb($2), $3, $4)';
COMMENT ON FUNCTION row_as_of IS 'One row as it stood at a moment, or NULL if there was none.';
