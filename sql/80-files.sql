-- Binlog files on the Postgres server.

CREATE FUNCTION _binlog_events(text, OUT pos bigint, OUT end_pos bigint, OUT at timestamptz, OUT event_type text, OUT server_id bigint,
                               OUT gtid text, OUT table_name text, OUT statement text, OUT rows bigint)
    RETURNS SETOF record LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_binlog_events';
-- Inlined, so that it streams.
CREATE FUNCTION binlog_events(path text)
    RETURNS TABLE (pos bigint, end_pos bigint, at timestamptz, event_type text, server_id bigint, gtid text, table_name text, statement text, rows bigint)
    LANGUAGE sql STABLE AS 'SELECT (e).* FROM (SELECT mysql_cdc._binlog_events($1) AS e OFFSET 0) s';
COMMENT ON FUNCTION binlog_events IS 'The events of a binlog file.';

CREATE FUNCTION write_binlog(output text, inputs text[], include text[] DEFAULT NULL, exclude text[] DEFAULT NULL,
                             skip_statements text[] DEFAULT NULL, since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_write_binlog';
COMMENT ON FUNCTION write_binlog IS 'Filters binlog files and merges them by commit time into a new one. Returns the number of transactions.';
