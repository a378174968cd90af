-- What a worker reads and writes besides the history itself. Only a superuser may call these.

CREATE FUNCTION _time(microseconds jsonb) RETURNS timestamptz LANGUAGE sql STABLE STRICT
    RETURN timestamptz 'epoch' + (microseconds #>> '{}' || ' us')::interval;

CREATE VIEW _runnable AS
    SELECT o.id, o.name, s.oid AS server, s.owner, s.options, NULL::text[] AS source_options
    FROM source o JOIN _live l ON l.source_id = o.id JOIN _servers s USING (name) WHERE NOT o.paused AND o.failure IS NULL
    UNION ALL
    SELECT k.id, k.name, s.oid, s.owner, s.options,
           coalesce((SELECT s.options || '{user=-}' FROM source o JOIN _servers s USING (name) WHERE o.id = k.source_id), '{}')
    FROM sink k JOIN _live l ON l.source_id = k.id LEFT JOIN _all_servers s ON s.name = k.server_name AND s.is_sink
    WHERE NOT k.paused AND k.failure IS NULL AND (NOT k.finished OR EXISTS (SELECT FROM sink_erasure e WHERE e.sink_id = k.id));

-- NULL if the source or sink is not to run.
CREATE FUNCTION _settings(chosen integer) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared('mysql_cdc.source'::regclass::oid::integer, chosen);
    RETURN (SELECT json_build_object('name', r.name, 'source_options', r.source_options,
                                     'options', coalesce(r.options, '{}') || (SELECT * FROM mysql_cdc._login(r.server, r.owner)),
                                     'sink', (SELECT json_build_array(k.tables, k.options) FROM mysql_cdc.sink k WHERE k.id = chosen))
            FROM mysql_cdc._runnable r WHERE r.id = chosen);
END $$;

CREATE FUNCTION _fail(chosen integer, cause jsonb) RETURNS void LANGUAGE sql BEGIN ATOMIC
    UPDATE source SET failure = cause WHERE id = chosen;
    UPDATE sink SET failure = cause WHERE id = chosen;
END;

CREATE FUNCTION _load(chosen integer) RETURNS json LANGUAGE sql STABLE RETURN (
    SELECT json_build_object(
        'progress', w.progress, 'epochs', w.epochs, 'catalog', w.catalog, 'skips', w.skips, 'seed', o.seed,
        'sizes', (SELECT coalesce(json_agg(json_build_object('table_id', t.table_id, 'rows', t.rows, 'changes', t.changes)), '[]')
                  FROM table_status t WHERE t.source_id = chosen AND t.state <> 'dropped'),
        'spans', (SELECT coalesce(json_agg(s), '[]') FROM version v, LATERAL (
                      SELECT * FROM span s WHERE (s.source_id, s.table_id) = (v.source_id, v.table_id) ORDER BY s.opened DESC LIMIT 1) s
                  WHERE v.source_id = chosen AND v.until IS NULL))
    FROM source o JOIN watermark w ON w.source_id = o.id WHERE o.id = chosen);

CREATE FUNCTION _save(chosen integer, saved jsonb, notify boolean) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    mark constant jsonb := saved -> 'watermark';
    fresh constant bigint := saved -> 'incidents';
    ended jsonb;
    name text;
BEGIN
    UPDATE mysql_cdc.watermark
    SET binlog_file = mark #>> '{position, file}', binlog_pos = (mark #> '{position, offset}')::bigint, gtid_set = mark ->> 'gtids',
        seq = nullif((mark -> 'seq')::bigint, -1), committed_at = mysql_cdc._time(mark -> 'clock'),
        saves = saves + 1, era = saves / 32, epochs = coalesce((saved #>> '{progress, stretches}')::json, epochs),
        progress = ((saved -> 'progress') - 'stretches')::json, catalog = coalesce((saved ->> 'catalog')::json, catalog),
        skips = coalesce(nullif(saved -> 'skips', 'null'), skips), incidents = incidents + fresh,
        skip_incident = CASE WHEN saved -> 'skips' IN ('null', skips) THEN skip_incident ELSE incidents + fresh END,
        gap = coalesce(saved ->> 'gap', gap), gap_incident = CASE WHEN saved ->> 'gap' IS NULL THEN gap_incident ELSE incidents + fresh END
    WHERE source_id = chosen RETURNING source INTO STRICT name;
    IF saved -> 'catalog' <> 'null' THEN
        UPDATE mysql_cdc.source SET seed = NULL WHERE id = chosen AND seed IS NOT NULL;
    END IF;
    IF saved -> 'ended' <> '[]' THEN
        FOR ended IN SELECT jsonb_array_elements(saved -> 'ended') LOOP
            UPDATE mysql_cdc.version SET until = (ended -> 1)::bigint WHERE source_id = chosen AND id = (ended -> 0)::integer;
        END LOOP;
    END IF;
    IF saved -> 'spans' <> '[]' THEN
        INSERT INTO mysql_cdc.span
        SELECT chosen, table_id, opened, keyspace, since, until, ended_by, floor, copied, verified, copy
        FROM jsonb_populate_recordset(NULL::mysql_cdc.span, saved -> 'spans')
        ON CONFLICT (source_id, table_id, opened) DO UPDATE
        SET (keyspace, since, until, ended_by, floor, copied, verified, copy) = (excluded.keyspace, excluded.since, excluded.until,
            excluded.ended_by, excluded.floor, excluded.copied, excluded.verified, excluded.copy);
    END IF;
    IF saved -> 'accounts' <> '[]' THEN
        INSERT INTO mysql_cdc.account
        SELECT chosen, connection_id, first_seq, last_seq, account FROM jsonb_populate_recordset(NULL::mysql_cdc.account, saved -> 'accounts')
        ON CONFLICT (source_id, connection_id, first_seq) DO UPDATE SET last_seq = excluded.last_seq;
    END IF;
    IF saved -> 'tables' <> '[]' THEN
        INSERT INTO mysql_cdc.table_status AS old
        SELECT chosen, table_id, state, copied_percent, make_interval(secs => round(seconds_left)), changes, mysql_cdc._time(last_change_at), error,
               rows
        FROM jsonb_to_recordset(saved -> 'tables') t (
            table_id integer, state text, copied_percent real, seconds_left real, changes bigint, last_change_at jsonb, error text,
            rows bigint)
        ON CONFLICT (source_id, table_id) DO UPDATE
        SET (state, copied_percent, time_left, error, rows) = (excluded.state, excluded.copied_percent, excluded.time_left, excluded.error, excluded.rows),
            changes = greatest(old.changes, excluded.changes),
            last_change_at = coalesce(excluded.last_change_at, old.last_change_at);
    END IF;
    IF notify THEN
        PERFORM pg_notify('mysql_cdc', name);
    END IF;
END $$;
