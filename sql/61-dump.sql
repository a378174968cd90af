-- Tables as they were, as scripts for MySQL. The wrapper in SQL is inlined, as those in 50-reading.sql are.

CREATE FUNCTION create_table_sql(table_name text, at moment DEFAULT 'latest', source text DEFAULT NULL)
    RETURNS SETOF text LANGUAGE c STABLE ROWS 10 AS 'MODULE_PATHNAME', 'mysql_cdc_create_table_sql';
COMMENT ON FUNCTION create_table_sql IS 'A script for MySQL that creates a table, with its whole definition, as it was at a moment.';

CREATE FUNCTION _dump_sql(moment, text[], text, text) RETURNS SETOF text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_dump_sql';
CREATE FUNCTION dump_sql(at moment DEFAULT 'latest', tables text[] DEFAULT NULL, source text DEFAULT NULL, database text DEFAULT NULL)
    RETURNS SETOF text LANGUAGE sql STABLE AS 'SELECT mysql_cdc._dump_sql($1, $2, $3, $4)';
COMMENT ON FUNCTION dump_sql IS 'A script for MySQL that creates tables, with their rows, as they were at a moment.';
