-- Adding, changing, pausing and dropping sinks.

CREATE FUNCTION _sink_validator(text[], oid) RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_sink_validator';
CREATE FOREIGN DATA WRAPPER mysql_cdc_sink VALIDATOR _sink_validator;
COMMENT ON FOREIGN DATA WRAPPER mysql_cdc_sink IS 'A database or a URL to which a sink writes.';

CREATE FUNCTION add_sink(name text, target text, source text DEFAULT NULL, tables text[] DEFAULT NULL,
                         rename jsonb DEFAULT '{}', options jsonb DEFAULT '{}')
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_add_sink';
COMMENT ON FUNCTION add_sink IS 'Delivers a source''s tables to ''schema:NAME'', ''postgres://…'' or ''mysql://…'', or its changes to ''https://…'' or the ''log''.';

CREATE FUNCTION alter_sink(name text, tables text[] DEFAULT NULL, rename jsonb DEFAULT NULL, options jsonb DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_alter_sink';
COMMENT ON FUNCTION alter_sink IS 'Changes what is given of a sink, which then loads what is new. A JSON null resets an option.';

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
    INSERT INTO mysql_cdc.sink (id, name, source_id, target, owner, tables, options, start, kept, server_name)
    VALUES (id, new.name, new.source_id, new.target, owner, new.tables, new.options, new.start, new.start, new.server_name)
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE duplicate_object USING MESSAGE = format('sink "%s" already exists', new.name), DETAIL = 'It was left as it is.',
            HINT = 'Choose another name, or remove it with mysql_cdc.drop_sink().';
    END IF;
    PERFORM mysql_cdc._make_live(id);
    PERFORM mysql_cdc._wake_sink(id);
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
    PERFORM mysql_cdc._lock(chosen), mysql_cdc._wake_sink(chosen);
    RETURN chosen;
END $$;

-- Whoever says where a sink writes acts with its owner's rights.
CREATE FUNCTION _halt_own_sink(name text, caller oid) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM mysql_cdc.sink k WHERE k.name = _halt_own_sink.name AND NOT pg_has_role(caller, k.owner, 'USAGE')) THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for sink "%s"', name),
            DETAIL = 'A sink writes with the rights of the role that added it, and only that role may change it.',
            HINT = 'Ask that role, or drop the sink and add it again.';
    END IF;
    PERFORM mysql_cdc._halt_sink(name);
END $$;

-- Until its next round the sink counts as loading, so that wait_for waits for the tables that are new.
CREATE FUNCTION _alter_sink(facts jsonb) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new constant mysql_cdc.sink := jsonb_populate_record(NULL::mysql_cdc.sink, facts);
BEGIN
    PERFORM mysql_cdc._keep_from(k.source_id, k.kept) FROM mysql_cdc.sink k WHERE k.id = new.id AND k.finished;
    UPDATE mysql_cdc.sink k
    SET target = coalesce(new.target, k.target), tables = new.tables, options = new.options, failure = NULL, finished = false,
        stopped = '[]', waits = greatest(k.waits, 1)
    WHERE k.id = new.id;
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
    server constant text := (SELECT s.name FROM mysql_cdc._all_servers s JOIN mysql_cdc.sink k ON k.server_name = s.name WHERE k.id = chosen AND s.is_sink);
BEGIN
    IF server IS NOT NULL THEN
        EXECUTE format('DROP SERVER %I CASCADE', server);
    END IF;
    DELETE FROM mysql_cdc.live WHERE source_id = chosen;
    -- A note that a table is in step means nothing without the sink's watermark.
    UPDATE mysql_cdc.sink_table t SET body = t.body::jsonb || jsonb_build_object('contents', jsonb_build_object('at', k.seq))
    FROM mysql_cdc.sink k WHERE k.id = chosen AND t.token = k.token AND t.body ->> 'contents' = 'in_step';
    DELETE FROM mysql_cdc.sink_erasure WHERE sink_id = chosen;
    DELETE FROM mysql_cdc.sink WHERE id = chosen;
    DELETE FROM mysql_cdc.sink_table t
    WHERE NOT EXISTS (SELECT FROM mysql_cdc.sink k WHERE k.token = t.token) AND NOT EXISTS (SELECT FROM pg_class c WHERE c.oid = t.relation);
END $$;
COMMENT ON FUNCTION drop_sink IS 'Stops a sink and forgets it. The tables in its target stay, and a new sink can adopt them.';

-- An update cannot take a column from a view that others are built on, so new columns go last.
CREATE VIEW _sink_state AS
    SELECT k.id, k.name, k.source_id, k.target, k.owner, k.token, k.tables, k.options, k.paused, k.failure, k.start, k.seq, k.kept,
           k.waits, k.finished, k.waiting, k.server, p.pid, p.quiet_for, p.report, l.source_id IS NULL AS restored,
           CASE WHEN k.failure IS NOT NULL THEN 'failed'
                WHEN k.finished AND NOT EXISTS (SELECT FROM sink_erasure e WHERE e.sink_id = k.id) THEN 'finished'
                WHEN k.paused OR l.source_id IS NULL THEN 'paused'
                WHEN p.report ->> 'error' IS NOT NULL OR k.stopped <> '[]' THEN 'retrying'
                WHEN p.pid IS NOT NULL AND (k.seq IS NULL OR k.waits > 0) THEN 'loading'
                WHEN p.report ->> 'state' = 'running' AND p.pid IS NOT NULL THEN 'running'
                ELSE 'starting' END AS state,
           coalesce((k.failure ->> 'message') || ': ' || (k.failure ->> 'detail'),
                    CASE WHEN NOT k.paused THEN p.report ->> 'error' END,
                    (k.stopped #>> '{0, name}') || ': ' || (k.stopped #>> '{0, error, message}') || ': ' || (k.stopped #>> '{0, error, detail}')) AS error,
           k.stopped, k.server_name
    FROM sink k LEFT JOIN _live l ON l.source_id = k.id LEFT JOIN _workers() p ON p.source_id = k.id;

-- The secrets are in the server's user mapping, which this does not read.
CREATE VIEW sinks AS
    SELECT k.name::text COLLATE "default" AS name, w.source, k.seq,
           CASE WHEN NOT k.finished THEN _lag(k.source_id, k.kept) END AS lag_seconds, k.state, k.error, k.target, k.pid,
           ARRAY (SELECT (SELECT v.name FROM version v WHERE (v.source_id, v.table_id) = (k.source_id, t::integer) ORDER BY v.id DESC LIMIT 1)
                  FROM jsonb_array_elements(k.waiting) t) AS waiting,
           CASE WHEN k.tables IS NOT NULL THEN ARRAY (SELECT jsonb_array_elements_text(k.tables)) END AS tables,
           coalesce(k.options #> '{rename, databases}', '{}')
               || (SELECT coalesce(jsonb_object_agg(key, concat_ws('.', value ->> 0, value ->> 1)), '{}') FROM jsonb_each(k.options #> '{rename, tables}')) AS rename,
           jsonb_strip_nulls('{"mode": "mirror", "indexes": false}' || (k.options - 'rename')
               || jsonb_build_object('schema', CASE k.target WHEN 'postgres' THEN k.options #> '{rename, home}' END)
               || (SELECT coalesce(jsonb_object_agg(o.option_name, o.option_value), '{}') FROM _all_servers s, pg_options_to_table(s.options) o
                   WHERE s.name = k.server_name AND s.is_sink)) AS options
    FROM _sink_state k JOIN watermark w USING (source_id);
COMMENT ON VIEW sinks IS 'Each sink''s state, watermark, lag and error, the tables that wait, and what it was given.';
