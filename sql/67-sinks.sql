-- Adding, pausing and dropping sinks.

CREATE FOREIGN DATA WRAPPER mysql_cdc_sink VALIDATOR _validator;
COMMENT ON FOREIGN DATA WRAPPER mysql_cdc_sink IS 'A MySQL or MariaDB server to which a sink writes.';

CREATE FUNCTION add_sink(name text, target text, source text DEFAULT NULL, tables text[] DEFAULT NULL,
                         rename jsonb DEFAULT '{}', options jsonb DEFAULT '{}')
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_add_sink';
COMMENT ON FUNCTION add_sink IS 'Keeps a live copy of a source''s tables in ''schema:NAME'' or at ''mysql://…'', or prints its changes to the ''log''.';

-- NULL if the text is no size.
CREATE FUNCTION _bytes(size text) RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN pg_size_bytes(size);
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;

-- Runs with the caller's rights.
CREATE FUNCTION _prepare_schema(name text) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = name) THEN
        EXECUTE format('CREATE SCHEMA %I', name);
    ELSIF NOT (has_schema_privilege(name, 'CREATE') AND has_schema_privilege(name, 'USAGE')) THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for schema %I', name),
            DETAIL = 'A sink makes its tables with its creator''s rights.', HINT = 'Ask for USAGE and CREATE on the schema.';
    END IF;
END $$;

-- Only the library calls it, with its own caller as the owner.
CREATE FUNCTION _register_sink(facts jsonb, owner regrole) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new constant mysql_cdc.sink := jsonb_populate_record(NULL::mysql_cdc.sink, facts);
    id constant integer := nextval('mysql_cdc.source_id');
BEGIN
    PERFORM mysql_cdc._keep_from(new.source_id, new.start);
    INSERT INTO mysql_cdc.sink (id, name, source_id, target, owner, tables, options, start, kept)
    VALUES (id, new.name, new.source_id, new.target, owner, new.tables, new.options, new.start, new.start) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE duplicate_object USING MESSAGE = format('sink "%s" already exists', new.name), DETAIL = 'It was left as it is.',
            HINT = 'Choose another name, or remove it with mysql_cdc.drop_sink().';
    END IF;
    PERFORM mysql_cdc._make_live(id);
    PERFORM mysql_cdc._wake(id);
END $$;

-- Returns the sink's number once its worker can deliver nothing until the caller commits.
CREATE FUNCTION _halt_sink(name text) RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen constant integer := (SELECT k.id FROM mysql_cdc.sink k WHERE k.name = _halt_sink.name);
BEGIN
    IF chosen IS NULL THEN
        RAISE undefined_object USING MESSAGE = format('sink "%s" does not exist', name),
            DETAIL = 'It was never added, or was dropped.', HINT = 'The view mysql_cdc.sinks lists them.';
    END IF;
    -- A round may be a long load, or wait for its target. Cut short, it loses nothing.
    IF NOT pg_try_advisory_xact_lock('mysql_cdc.source'::regclass::oid::integer, chosen) THEN
        PERFORM pg_cancel_backend(pid) FROM mysql_cdc._workers() WHERE source_id = chosen AND pid IS NOT NULL;
    END IF;
    PERFORM mysql_cdc._lock(chosen), mysql_cdc._wake(chosen);
    RETURN chosen;
END $$;

CREATE FUNCTION pause_sink(name text) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen constant integer := mysql_cdc._halt_sink(name);
BEGIN
    UPDATE mysql_cdc.sink SET paused = true WHERE id = chosen;
END $$;
COMMENT ON FUNCTION pause_sink IS 'Stops a sink until resume_sink. The history that it has not delivered is not pruned.';

CREATE FUNCTION resume_sink(name text) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen constant integer := mysql_cdc._halt_sink(name);
BEGIN
    UPDATE mysql_cdc.sink SET paused = false, failure = NULL WHERE id = chosen;
    PERFORM mysql_cdc._make_live(chosen);
END $$;
COMMENT ON FUNCTION resume_sink IS 'Has a sink go on after a pause, a failure or a restore.';

CREATE FUNCTION drop_sink(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    chosen constant integer := mysql_cdc._halt_sink(name);
BEGIN
    IF EXISTS (SELECT FROM mysql_cdc._all_servers s JOIN mysql_cdc.sink k USING (name) WHERE k.id = chosen AND k.target = 'mysql' AND s.is_sink) THEN
        EXECUTE format('DROP SERVER %I CASCADE', name);
    END IF;
    DELETE FROM mysql_cdc.live WHERE source_id = chosen;
    DELETE FROM mysql_cdc.mirror WHERE sink_id = chosen;
    DELETE FROM mysql_cdc.sink_table WHERE sink_id = chosen;
    DELETE FROM mysql_cdc.sink WHERE id = chosen;
END $$;
COMMENT ON FUNCTION drop_sink IS 'Stops a sink and forgets it. The tables in its target stay.';

CREATE VIEW _sink_state AS
    SELECT k.*, p.pid, p.quiet_for, p.report, l.source_id IS NULL AS restored,
           CASE WHEN k.failure IS NOT NULL THEN 'failed'
                WHEN k.finished THEN 'finished'
                WHEN k.paused OR l.source_id IS NULL THEN 'paused'
                WHEN p.report ->> 'error' IS NOT NULL THEN 'retrying'
                WHEN p.pid IS NOT NULL AND (k.seq IS NULL OR k.waits > 0) THEN 'loading'
                WHEN p.report ->> 'state' = 'running' AND p.pid IS NOT NULL THEN 'running'
                ELSE 'starting' END AS state,
           coalesce((k.failure ->> 'message') || ': ' || (k.failure ->> 'detail'), CASE WHEN NOT k.paused THEN p.report ->> 'error' END) AS error
    FROM sink k LEFT JOIN _live l ON l.source_id = k.id LEFT JOIN _workers() p ON p.source_id = k.id;

CREATE VIEW sinks AS
    SELECT k.name::text COLLATE "default" AS name, w.source, k.seq,
           CASE WHEN NOT k.finished THEN _lag(k.source_id, k.kept) END AS lag_seconds, k.state, k.error, k.target, k.pid,
           ARRAY (SELECT (SELECT v.name FROM version v WHERE (v.source_id, v.table_id) = (k.source_id, t::integer) ORDER BY v.id DESC LIMIT 1)
                  FROM jsonb_array_elements(k.waiting) t) AS waiting
    FROM _sink_state k JOIN watermark w USING (source_id);
COMMENT ON VIEW sinks IS 'Each sink''s state, watermark, lag and error, and the tables that wait for a copy or a heal.';
