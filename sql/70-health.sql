-- The state of capture.

CREATE VIEW _state AS
    SELECT o.id, o.name, k.pid, k.quiet_for, k.report, o.failure, s.oid IS NULL AS dropped, l.source_id IS NULL AS restored,
           CASE WHEN o.failure IS NOT NULL THEN 'failed'
                WHEN o.paused OR l.source_id IS NULL OR s.oid IS NULL THEN CASE WHEN k.pid IS NULL THEN 'paused' ELSE 'pausing' END
                WHEN (w.progress ->> 'finished')::boolean AND k.pid IS NULL THEN 'finished'
                WHEN k.pid IS NULL AND k.report ->> 'error' IS NOT NULL THEN 'retrying'
                WHEN k.pid IS NULL THEN 'starting'
                ELSE coalesce(k.report ->> 'state', 'starting') END AS state
    FROM source o
    JOIN watermark w ON w.source_id = o.id
    LEFT JOIN _live l ON l.source_id = o.id
    LEFT JOIN _servers s USING (name)
    LEFT JOIN _workers() k ON k.source_id = o.id;

CREATE VIEW sources AS
    SELECT t.name::text COLLATE "default" AS name, t.state, t.pid,
           CASE WHEN t.state = 'finished' THEN NULL
                WHEN t.state = 'running' AND t.quiet_for < 5 THEN (t.report ->> 'lag_seconds')::numeric
                ELSE greatest(round(extract(epoch FROM clock_timestamp() - w.committed_at), 3), 0) END::double precision AS lag_seconds,
           CASE WHEN t.state = 'running' THEN (t.report ->> 'rows_per_second')::double precision ELSE 0 END AS rows_per_second,
           coalesce(t.report ->> 'received', p.committed) AS received,
           coalesce(t.report ->> 'writing', p.committed) AS writing,
           p.committed,
           coalesce((t.failure ->> 'message') || ': ' || (t.failure ->> 'detail'), t.report ->> 'error') AS error,
           _time(nullif(coalesce(t.failure -> 'since', t.report -> 'error_since'), 'null')) AS error_since,
           coalesce(t.failure -> 'retries', t.report -> 'retries', '0')::integer AS retries
    FROM _state t JOIN watermark w ON w.source_id = t.id, LATERAL (SELECT w.binlog_file || ':' || w.binlog_pos) p (committed);
COMMENT ON VIEW sources IS 'Each source''s state, lag, and how far its binlog is received, being written and committed.';

CREATE VIEW tables AS
    SELECT o.name::text COLLATE "default" AS source, v.name AS table_name, t.state, t.copied_percent, t.time_left, t.changes,
           t.last_change_at, t.error,
           (SELECT _time(nullif(s.copy -> 'verified_at', 'null')) FROM span s
            WHERE (s.source_id, s.table_id) = (v.source_id, v.table_id) AND s.verified IS NOT NULL ORDER BY s.opened DESC LIMIT 1) AS verified_at,
           _stored_bytes(v.source_id, v.table_id) AS stored_bytes
    FROM source o
    JOIN version v ON v.source_id = o.id AND v.until IS NULL AND v.captured
    JOIN table_status t ON (t.source_id, t.table_id) = (v.source_id, v.table_id);
COMMENT ON VIEW tables IS 'Each captured table''s state, the progress of its copy, its error, when it was last compared with MySQL, and its size.';

CREATE FUNCTION _progress(source text) RETURNS text LANGUAGE sql RETURN (
    SELECT format('Source "%s" is %s, %s s behind', s.name, s.state, round(s.lag_seconds)) || coalesce(' (' || s.error || ')', '')
           || (SELECT CASE WHEN count(*) > 0 THEN format(', with %s table(s) to copy', count(*)) ELSE '' END
                      || coalesce(': ' || max(format('%s is at %s%%, %s left', t.table_name, round(t.copied_percent), t.time_left))
                                          FILTER (WHERE t.time_left IS NOT NULL), '')
               FROM tables t WHERE t.source = s.name AND t.state IN ('copying', 'healing')) || '.'
    FROM sources s WHERE s.name = _progress.source);

CREATE FUNCTION _sink_progress(sink text) RETURNS text LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp RETURN (
    SELECT format('Sink "%s" is %s, %s s behind', k.name, k.state, round(k.lag_seconds)) || coalesce(' (' || k.error || ')', '')
           || coalesce(', and waits for ' || k.waiting[1], '') || '.'
    FROM sinks k WHERE k.name = sink);

CREATE VIEW coverage AS
    SELECT w.source,
           (SELECT v.name FROM version v WHERE (v.source_id, v.table_id) = (s.source_id, s.table_id) AND v.since <= b.last
            ORDER BY v.captured DESC, v.id DESC LIMIT 1) AS table_name,
           _time_of(o.id, b.first) AS since,
           CASE WHEN s.until <= w.seq THEN _time_of(o.id, s.until) END AS until,
           CASE WHEN s.until <= w.seq THEN s.ended_by END AS ended_by,
           b.first AS first_seq, b.last AS last_seq
    FROM span s JOIN source o ON o.id = s.source_id JOIN watermark w ON w.source_id = s.source_id,
    LATERAL (SELECT greatest(s.floor, o.horizon), least(w.seq, _txn_of(o.id, s.until) - 1)) b (first, last)
    WHERE s.copied IS NOT NULL AND b.first <= b.last;
COMMENT ON VIEW coverage IS 'The stretches of each table that can be answered. One that is still open has no until.';

CREATE FUNCTION _is_preloaded() RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_is_preloaded';

-- Each with the status that it imposes on the sink's source.
CREATE VIEW _sink_problems AS
    SELECT k.source_id, p.status, format('Sink "%s" %s', k.name, p.message) AS message, p.hint, k.name
    FROM _sink_state k, LATERAL (
        SELECT 'degraded', 'has failed: ' || k.error, (k.failure ->> 'hint') || ' Then call mysql_cdc.resume_sink().' WHERE k.state = 'failed'
        UNION ALL
        SELECT 'degraded', 'is retrying: ' || k.error, k.report ->> 'hint' WHERE k.state = 'retrying' AND k.report ->> 'error' IS NOT NULL
        UNION ALL
        (SELECT 'degraded', format('cannot deliver %s: %s: %s', t ->> 'name', t #>> '{error, message}', t #>> '{error, detail}'),
                (t #>> '{error, hint}') || ' The table then catches up by itself, and the others go on meanwhile.'
         FROM jsonb_array_elements(k.stopped) t WHERE k.state = 'retrying' LIMIT 20)
        UNION ALL
        SELECT 'ok', CASE WHEN k.restored THEN 'was restored from a dump, or copied with its database.' ELSE 'is paused.' END, 'Call mysql_cdc.resume_sink().'
        WHERE k.state = 'paused'
        UNION ALL
        SELECT 'degraded', 'has no worker.',
               'Call mysql_cdc.resume_sink() to start one. There is a limit of 512 sources and sinks in a cluster, or 24 without shared_preload_libraries.'
        WHERE k.state = 'starting' AND k.quiet_for IS NULL AND NOT pg_is_in_recovery()
        UNION ALL
        SELECT 'degraded', format('has not been heard from for %s seconds.', k.quiet_for),
               'Look up its pid in pg_stat_activity. It is safe to end it: another takes over.'
        WHERE k.pid IS NOT NULL AND k.quiet_for > 15 + (k.options -> 'timeout')::numeric
        UNION ALL
        (SELECT 'degraded', format('cannot keep %s, which is not being copied.', v.name),
                'See the view mysql_cdc.tables. A sink with the option snapshot off needs no copy.'
         FROM jsonb_array_elements(k.waiting) w
         JOIN version v ON (v.source_id, v.table_id) = (k.source_id, w::integer) AND v.until IS NULL AND v.captured
         JOIN table_status t ON (t.source_id, t.table_id) = (v.source_id, v.table_id)
         WHERE t.state IN ('changes_only', 'diverged', 'error') LIMIT 20)
    ) p (status, message, hint);

-- The tables that are refused until they have been copied again, by cause.
CREATE VIEW _heals AS
    SELECT t.source_id, s.cause ->> 'text' AS cause, (s.cause -> 'routine')::boolean AS routine, count(*) AS tables, min(v.name) AS example
    FROM table_status t JOIN version v ON (v.source_id, v.table_id) = (t.source_id, t.table_id) AND v.until IS NULL,
    LATERAL (SELECT s.copy -> 'cause' FROM span s WHERE (s.source_id, s.table_id) = (t.source_id, t.table_id) ORDER BY s.opened DESC LIMIT 1) s (cause)
    WHERE t.state IN ('healing', 'copying') AND s.cause <> 'null'
    GROUP BY 1, 2, 3;

-- Each with the status that it imposes.
CREATE VIEW _problems AS
    SELECT t.id, p.*
    FROM _state t JOIN source o USING (id) JOIN watermark w ON w.source_id = t.id, LATERAL (
        SELECT 'failed', (t.failure ->> 'message') || ': ' || (t.failure ->> 'detail'),
               (t.failure ->> 'hint') || ' Then call mysql_cdc.resume().'
        WHERE t.state = 'failed'
        UNION ALL
        SELECT 'degraded', t.report ->> 'error', t.report ->> 'hint' WHERE t.state = 'retrying'
        UNION ALL
        SELECT 'degraded', format('The worker has not been heard from for %s seconds.', t.quiet_for),
               'Look up its pid in pg_stat_activity. It is safe to end it: another takes over.'
        WHERE t.pid IS NOT NULL AND t.quiet_for > 15
        UNION ALL
        SELECT 'unknown', format('The history is being converted from version 0.1.0, and %s%% of it is done.', coalesce(t.report ->> 'converted_percent', '0')),
               'Capture and reads go on by themselves afterwards. mysql_cdc.compact() waits for that.'
        WHERE _is_converting(t.id)
        UNION ALL
        SELECT 'unknown', 'This is a standby, where no worker runs.', 'Ask the primary. Capture goes on here after a promotion.'
        WHERE t.state = 'starting' AND pg_is_in_recovery()
        UNION ALL
        SELECT 'unknown', 'A read that waits for a moment can hold up the replay that it is waiting for.', 'Set hot_standby_feedback = on.'
        WHERE pg_is_in_recovery() AND NOT current_setting('hot_standby_feedback')::boolean
        UNION ALL
        SELECT 'degraded', 'No worker is running for the source.',
               'Call mysql_cdc.resume() to start one. There is a limit of 512 sources and sinks in a cluster, or 24 without shared_preload_libraries.'
        WHERE t.state = 'starting' AND t.quiet_for IS NULL AND NOT pg_is_in_recovery()
        UNION ALL
        SELECT 'paused', 'The source''s foreign server was dropped, which ended capture.',
               'Create it again and call mysql_cdc.start(), or delete the history with mysql_cdc.drop_source().'
        WHERE t.dropped
        UNION ALL
        SELECT 'paused', 'The source was restored from a dump, or copied with its database.',
               'Call mysql_cdc.resume() if this copy is to capture.' WHERE t.restored
        UNION ALL
        SELECT 'degraded', 'Changes were never received. ' || w.gap,
               'The view mysql_cdc.coverage shows what can be answered. Call mysql_cdc.acknowledge() to accept the gap.'
        WHERE w.gap_incident > o.acknowledged
        UNION ALL
        SELECT 'degraded', 'Events were received and dropped.',
               'See skips for the reasons. Unless snapshot is off, the tables heal by themselves. Call mysql_cdc.acknowledge() once the cause is mended.'
        WHERE w.skip_incident > o.acknowledged
        UNION ALL
        SELECT 'degraded', 'The stored count of skips cannot be read.', 'The worker records this as a skip when it next starts.'
        WHERE jsonb_typeof(w.skips) <> 'object'
        UNION ALL
        (SELECT 'degraded', format('%s cannot be answered: %s', b.table_name, b.error),
                CASE b.state WHEN 'diverged' THEN 'Call mysql_cdc.verify(repair => true).'
                             ELSE 'Mend the cause, or exclude the table. After a new grant, pause and resume the source.' END
         FROM tables b WHERE b.source = w.source AND b.error IS NOT NULL ORDER BY b.table_name LIMIT 20)
        UNION ALL
        (SELECT CASE WHEN h.routine THEN 'ok' ELSE 'degraded' END,
                format('%s cannot be answered until copied again, because %s.',
                       h.example || CASE WHEN h.tables > 1 THEN format(' and %s more table(s)', h.tables - 1) ELSE '' END, rtrim(h.cause, '.')),
                'The copy starts by itself, and mysql_cdc.sync() waits for it. If the cause keeps coming back, mend it: '
                    || 'for statements on a table that is not captured, grant the MySQL user TRIGGER on that table.'
         FROM _heals h WHERE h.source_id = t.id ORDER BY h.routine, h.tables DESC LIMIT 20)
        UNION ALL
        SELECT 'degraded', warning ->> 0, warning ->> 1 FROM jsonb_array_elements(t.report -> 'warnings') warning WHERE t.state = 'running'
        UNION ALL
        SELECT 'degraded', format('%s "%s" holds up retention: it has not read the history after %s.', r.kind, r.name, r.seq),
               'Have it catch up, or drop it. Until then the history grows.'
        FROM _readers r WHERE r.source_id = t.id AND r.seq < o.given_up
        UNION ALL
        SELECT k.status, k.message, k.hint FROM _sink_problems k WHERE k.source_id = t.id
        UNION ALL
        SELECT 'ok', 'After a restart of Postgres, capture waits for the first call of a function of mysql_cdc.',
               'Add mysql_cdc to shared_preload_libraries.'
        WHERE NOT _is_preloaded() AND t.state <> 'finished'
    ) p (status, message, hint);

CREATE FUNCTION capture_health(source text DEFAULT NULL) RETURNS jsonb
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    worst_first constant text[] := '{failed, degraded, unknown, paused, ok}';
    chosen constant integer := CASE WHEN source IS NOT NULL THEN mysql_cdc._source_id(source) END;
BEGIN
    RETURN (
        WITH problems AS MATERIALIZED (SELECT * FROM mysql_cdc._problems WHERE id = coalesce(chosen, id)),
        verdicts AS (
            SELECT s.name, s.state, s.lag_seconds,
                   least(array_position(worst_first, CASE s.state WHEN 'failed' THEN 'failed' WHEN 'retrying' THEN 'degraded'
                                                                  WHEN 'starting' THEN 'unknown' WHEN 'paused' THEN 'paused'
                                                                  WHEN 'pausing' THEN 'paused' ELSE 'ok' END),
                         (SELECT min(array_position(worst_first, p.status)) FROM problems p WHERE p.id = o.id)) AS rank,
                   CASE WHEN w.gap_incident > o.acknowledged OR (o.failure -> 'gap')::boolean THEN 'gap'
                        WHEN s.state IN ('starting', 'retrying', 'failed') OR w.seq IS NULL THEN 'unknown' ELSE 'ok' END AS continuity,
                   CASE jsonb_typeof(w.skips) WHEN 'object' THEN w.skips ELSE '{"unreadable_previous_ledger": {"count": 1}}' END AS skips,
                   (SELECT coalesce(jsonb_agg(jsonb_build_object('message', p.message, 'hint', p.hint)), '[]')
                    FROM problems p WHERE p.id = o.id) AS problems,
                   (SELECT coalesce(jsonb_object_agg(k.name, jsonb_build_object('state', k.state, 'lag_seconds', k.lag_seconds, 'error', k.error)), '{}')
                    FROM mysql_cdc.sinks k WHERE k.source = s.name) AS sinks
            FROM mysql_cdc.source o JOIN mysql_cdc.watermark w ON w.source_id = o.id JOIN mysql_cdc.sources s ON s.name = w.source
            WHERE o.id = coalesce(chosen, o.id))
        SELECT jsonb_build_object(
            'status', coalesce(worst_first[min(rank)], 'unknown'),
            'sources', coalesce(jsonb_object_agg(name, to_jsonb(v) - 'name' - 'rank' || jsonb_build_object('status', worst_first[rank])), '{}'))
        FROM verdicts v);
END $$;
COMMENT ON FUNCTION capture_health IS 'Whether capture is running and complete, with each problem and what to do about it.';

CREATE VIEW metrics AS
    SELECT w.source, m.name, m.value
    FROM watermark w JOIN sources s ON s.name = w.source,
    LATERAL (SELECT capture_health(w.source) -> 'sources' -> w.source OFFSET 0) h (health),
    LATERAL (SELECT count(*) AS tables, count(*) FILTER (WHERE t.state NOT IN ('ready', 'changes_only')) AS not_ready
             FROM tables t WHERE t.source = w.source) t,
    LATERAL (VALUES
        ('ok', (h.health ->> 'status' = 'ok')::integer::double precision),
        ('running', (s.state = 'running')::integer),
        ('gap', (h.health ->> 'continuity' = 'gap')::integer),
        ('problems', jsonb_array_length(h.health -> 'problems')),
        ('lag_seconds', coalesce(s.lag_seconds, 0)),
        ('rows_per_second', s.rows_per_second),
        ('retries', s.retries),
        ('seq', coalesce(w.seq, 0)),
        ('skips_total', (SELECT coalesce(sum((value -> 'count')::bigint), 0) FROM jsonb_each(h.health -> 'skips'))),
        ('tables', t.tables),
        ('tables_not_ready', t.not_ready),
        ('stored_bytes', pg_total_relation_size(to_regclass('mysql_cdc.block_' || w.source_id))),
        ('sinks_not_ok', (SELECT count(DISTINCT p.name) FROM _sink_problems p WHERE p.source_id = w.source_id AND p.status <> 'ok')),
        ('sink_lag_seconds', (SELECT coalesce(max((value ->> 'lag_seconds')::double precision), 0) FROM jsonb_each(h.health -> 'sinks'))),
        ('consumer_lag_seconds', (SELECT coalesce(max(c.lag_seconds), 0) FROM consumers c WHERE c.source = w.source))
    ) m (name, value);
COMMENT ON VIEW metrics IS 'Health as numbers, one a row, for a monitoring system.';
