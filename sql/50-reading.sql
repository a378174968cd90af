-- The feed, and tables as they stood.

CREATE VIEW changes AS
    SELECT w.source, v.name AS table_name, h.seq, h.txn, t.committed_at,
           CASE h.op WHEN 'i' THEN 'insert' WHEN 'u' THEN 'update' WHEN 'k' THEN 'update' WHEN 'd' THEN 'delete'
                     WHEN 's' THEN 'snapshot' WHEN 'g' THEN 'gap' ELSE 'ddl' END AS op,
           CASE h.origin WHEN 'b' THEN 'binlog' WHEN 's' THEN 'snapshot' WHEN 'c' THEN 'cascade' ELSE 'repair' END AS origin,
           (SELECT jsonb_object_agg(c, h.image -> c) FROM unnest(v.key_columns) c WHERE h.image IS NOT NULL) AS key,
           CASE h.op WHEN 'd' THEN h.image ELSE h.image || h.previous END AS before,
           CASE WHEN h.op <> 'd' THEN h.image END AS after,
           (SELECT array_agg(c) FROM unnest(v.columns) c WHERE h.previous ? c) AS changed,
           g.binlog_file || ':' || t.binlog_pos AS position,
           CASE WHEN t.has_gtid THEN g.gtid_prefix || t.gtid_number END AS gtid,
           t.connection_id,
           CASE h.op WHEN 'C' THEN 'create' WHEN 'A' THEN 'alter' WHEN 'D' THEN 'drop' WHEN 'R' THEN 'rename'
                     WHEN 'T' THEN 'truncate' END AS ddl_kind,
           (SELECT CASE WHEN s.first_seq <= h.seq THEN s.text END FROM statement s
            WHERE s.source_id = h.source_id AND s.last_seq >= h.seq ORDER BY s.last_seq LIMIT 1) AS statement
    FROM history h
    JOIN watermark w ON w.source_id = h.source_id AND h.seq <= w.seq
    JOIN source o ON o.id = h.source_id AND h.seq > o.horizon
    JOIN version v ON (v.source_id, v.id) = (h.source_id, h.version)
    JOIN transaction t ON (t.source_id, t.seq) = (h.source_id, h.txn)
    JOIN segment g ON (g.source_id, g.id) = (t.source_id, t.segment)
    WHERE h.op NOT IN ('v', 'm');
COMMENT ON VIEW changes IS 'Every change, with whole rows before and after. For a range in order, changes_since is quicker.';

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
