-- Finding an accident. The wrapper in SQL is inlined, as those in 50-reading.sql are.

CREATE FUNCTION activity(since moment DEFAULT NULL, until moment DEFAULT 'latest', tables text[] DEFAULT NULL, source text DEFAULT NULL)
    RETURNS TABLE (first_seq bigint, last_seq bigint, first_at timestamptz, last_at timestamptz, table_name text, op text, ddl_kind text,
                   changed text[], connection_id bigint, account text, transactions bigint, rows bigint, share double precision,
                   statement text, score double precision)
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_activity';
COMMENT ON FUNCTION activity IS 'The bursts of changes between two moments, the most suspect first. It serves to find an accident.';

CREATE FUNCTION _burst_changes(bigint, text, bigint) RETURNS SETOF changes LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_burst_changes';
CREATE FUNCTION burst_changes(first_seq bigint, source text DEFAULT NULL, last_seq bigint DEFAULT NULL)
    RETURNS SETOF changes LANGUAGE sql STABLE
    AS 'SELECT (c).* FROM (SELECT mysql_cdc._burst_changes($1, $2, $3) AS c OFFSET 0) s';
COMMENT ON FUNCTION burst_changes IS 'The whole transactions of one burst that activity shows, in order.';

CREATE FUNCTION change_counts(bucket interval DEFAULT '1 hour', since moment DEFAULT 'earliest', until moment DEFAULT 'latest',
                              tables text[] DEFAULT NULL, source text DEFAULT NULL, aligned_to timestamptz DEFAULT '2001-01-01 00:00+00')
    RETURNS TABLE (starts_at timestamptz, table_name text, op text, changes bigint)
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_change_counts';
COMMENT ON FUNCTION change_counts IS 'The number of changes for each bucket of time, table and operation. It reads no row.';
