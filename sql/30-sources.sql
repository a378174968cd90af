-- Adding, pausing and dropping sources.

CREATE FUNCTION _validator(text[], oid) RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_validator';
CREATE FUNCTION _handler() RETURNS fdw_handler LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_handler';
CREATE FOREIGN DATA WRAPPER mysql_cdc HANDLER _handler VALIDATOR _validator;
COMMENT ON FOREIGN DATA WRAPPER mysql_cdc IS 'A MySQL or MariaDB server whose binlog is captured.';

CREATE FUNCTION _source_id(source text) RETURNS integer LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_source_id';
-- Has the source's worker look at its settings, and starts it if need be, once the caller commits.
CREATE FUNCTION _wake(source_id integer) RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_wake';
CREATE FUNCTION _wake_sink(sink_id integer) RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_wake_sink';
CREATE FUNCTION _workers(OUT source_id integer, OUT pid integer, OUT quiet_for bigint, OUT report jsonb)
    RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'mysql_cdc_workers';

-- A worker shares this lock while it commits, so whoever holds it knows that no commit is under way.
CREATE FUNCTION _lock(source_id integer) RETURNS void LANGUAGE sql
    RETURN pg_advisory_xact_lock('source'::regclass::oid::integer, source_id);

CREATE VIEW _live AS SELECT l.source_id FROM live l JOIN pg_database d ON d.oid = l.database WHERE d.datname = current_database();

CREATE FUNCTION _make_live(chosen integer) RETURNS void LANGUAGE sql BEGIN ATOMIC
    INSERT INTO live SELECT chosen, d.oid FROM pg_database d WHERE d.datname = current_database()
    ON CONFLICT (source_id) DO UPDATE SET database = excluded.database WHERE live.database <> excluded.database;
END;

CREATE FUNCTION preflight(url text, options jsonb DEFAULT '{}')
    RETURNS TABLE (item text, ok boolean, found text, wanted text, hint text) LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'mysql_cdc_preflight';
COMMENT ON FUNCTION preflight IS 'Checks whether a MySQL server''s login, settings and grants allow capture.';

CREATE FUNCTION discover(url text, options jsonb DEFAULT '{}')
    RETURNS TABLE (table_name text, has_key boolean, rows bigint, bytes bigint) LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_discover';
COMMENT ON FUNCTION discover IS 'Lists the tables that there are to capture, with MySQL''s estimates.';

CREATE FUNCTION add_source(name text, url text, include text[] DEFAULT NULL, exclude text[] DEFAULT NULL,
                           start_at moment DEFAULT 'latest', stop_at moment DEFAULT NULL, snapshot boolean DEFAULT true,
                           options jsonb DEFAULT '{}')
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_add_source';
COMMENT ON FUNCTION add_source IS 'Checks a MySQL server, creates its foreign server and user mapping, and starts capture on commit.';

CREATE FUNCTION alter_source(source text, options jsonb) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_alter_source';
COMMENT ON FUNCTION alter_source IS 'Checks and sets options of a source, its user and password too. A JSON null resets one.';

CREATE FUNCTION start(source text DEFAULT NULL) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_start';
COMMENT ON FUNCTION start IS 'Starts capture of a server made by CREATE SERVER and CREATE USER MAPPING.';

CREATE FUNCTION sync(source text DEFAULT NULL, timeout interval DEFAULT '1 min')
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_sync';
COMMENT ON FUNCTION sync IS 'Waits until all that MySQL has committed is in the history and no copy is behind. Returns the last seq.';

CREATE FUNCTION wait_for(at moment, source text DEFAULT NULL, sink text DEFAULT NULL, timeout interval DEFAULT '1 min')
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_wait_for';
COMMENT ON FUNCTION wait_for IS 'Waits until the history has reached a moment, and returns its seq.';

CREATE FUNCTION verify(source text DEFAULT NULL, tables text[] DEFAULT NULL, repair boolean DEFAULT false)
    RETURNS TABLE (table_name text, checked bigint, missing bigint, extra bigint, different bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_verify';
COMMENT ON FUNCTION verify IS 'Compares the history with MySQL while writes go on, and repairs it if asked to.';

-- Runs with the caller's rights, who so becomes the server's owner.
CREATE FUNCTION _create_server(name text, wrapper text, options jsonb) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE SERVER %I FOREIGN DATA WRAPPER %I %s', name, wrapper,
                   (SELECT 'OPTIONS (' || string_agg(format('%I %L', key, value), ', ') || ')' FROM jsonb_each_text(options)));
END $$;

-- The library calls this for an admin, who need not own the server. A JSON null drops an option.
CREATE FUNCTION _alter_server(name text, changes jsonb, drops_mapping boolean) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    actions text;
BEGIN
    SELECT string_agg(CASE WHEN c.value IS NULL THEN format('DROP %I', c.key)
                           WHEN o.option_name IS NULL THEN format('ADD %I %L', c.key, c.value)
                           ELSE format('SET %I %L', c.key, c.value) END, ', ') INTO actions
    FROM mysql_cdc._all_servers s CROSS JOIN jsonb_each_text(changes) c
    LEFT JOIN LATERAL pg_options_to_table(s.options) o ON o.option_name = c.key
    WHERE s.name = _alter_server.name AND (c.value IS NOT NULL OR o.option_name IS NOT NULL);
    IF actions IS NOT NULL THEN
        EXECUTE format('ALTER SERVER %I OPTIONS (%s)', name, actions);
    END IF;
    IF drops_mapping THEN
        EXECUTE format('DROP USER MAPPING IF EXISTS FOR %s SERVER %I',
                       (SELECT s.owner::regrole FROM mysql_cdc._all_servers s WHERE s.name = _alter_server.name), name);
    END IF;
END $$;

-- PARTITION OF would wait for the writers of all other sources; ATTACH does not. Statistics would keep samples of values.
CREATE FUNCTION _add_partition(chosen integer) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE TABLE mysql_cdc.block_%1$s (LIKE mysql_cdc.block INCLUDING STORAGE) WITH (autovacuum_vacuum_scale_factor = 0.05);
                    ALTER TABLE mysql_cdc.block_%1$s REPLICA IDENTITY FULL, ALTER address SET STATISTICS 0, ALTER bytes SET STATISTICS 0;
                    ALTER TABLE mysql_cdc.block ATTACH PARTITION mysql_cdc.block_%1$s FOR VALUES IN (%1$s);
                    CREATE INDEX block_%1$s_by_address ON mysql_cdc.block_%1$s (address, piece)', chosen);
END $$;

CREATE FUNCTION _register(name text, progress jsonb, seed text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id constant integer := nextval('mysql_cdc.source_id');
BEGIN
    INSERT INTO mysql_cdc.source (id, name, seed) VALUES (id, _register.name, _register.seed::json);
    PERFORM mysql_cdc._make_live(id);
    INSERT INTO mysql_cdc.watermark (source, source_id, binlog_file, binlog_pos, gtid_set, committed_at, progress)
    VALUES (_register.name, id, progress #>> '{bookmark, position, file}', (progress #> '{bookmark, position, offset}')::bigint,
            progress #>> '{bookmark, gtids}', mysql_cdc._time(progress -> 'clock'), progress);
    PERFORM mysql_cdc._add_partition(id);
    PERFORM mysql_cdc._wake(id);
END $$;

CREATE FUNCTION pause(source text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen constant integer := mysql_cdc._source_id(source);
BEGIN
    PERFORM mysql_cdc._lock(chosen), mysql_cdc._wake(chosen);
    UPDATE mysql_cdc.source SET paused = true WHERE id = chosen;
END $$;
COMMENT ON FUNCTION pause IS 'Stops capture and disconnects from MySQL, until resume.';

CREATE FUNCTION resume(source text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen constant integer := mysql_cdc._source_id(source);
BEGIN
    PERFORM mysql_cdc._lock(chosen), mysql_cdc._wake(chosen);
    UPDATE mysql_cdc.source SET paused = false, failure = NULL WHERE id = chosen;
    PERFORM mysql_cdc._make_live(chosen);
    PERFORM mysql_cdc._wake_sink(id) FROM mysql_cdc.sink WHERE source_id = chosen;
END $$;
COMMENT ON FUNCTION resume IS 'Goes on with capture after a pause, a failure or a restore.';

CREATE FUNCTION acknowledge(source text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen constant integer := mysql_cdc._source_id(source);
BEGIN
    UPDATE mysql_cdc.source SET acknowledged = w.incidents FROM mysql_cdc.watermark w WHERE id = chosen AND w.source_id = chosen;
END $$;
COMMENT ON FUNCTION acknowledge IS 'Accepts the skips and gaps so far, so that they no longer degrade health. Their counts stay.';

-- What would be dropped along with a server's foreign tables, and belongs neither to them nor to the caller.
CREATE FUNCTION _dependents_of_others(server oid, caller oid) RETURNS SETOF text LANGUAGE sql STABLE BEGIN ATOMIC
    WITH RECURSIVE doomed (classid, objid) AS (
        SELECT 'pg_class'::regclass::oid, t.ftrelid FROM pg_foreign_table t WHERE t.ftserver = server
        UNION
        -- A view depends on a table through its rule, and goes with that rule.
        SELECT CASE WHEN r.oid IS NULL THEN d.classid ELSE 'pg_class'::regclass::oid END, coalesce(r.ev_class, d.objid)
        FROM doomed o JOIN pg_depend d ON (d.refclassid, d.refobjid) = (o.classid, o.objid)
        LEFT JOIN pg_rewrite r ON (r.tableoid, r.oid) = (d.classid, d.objid))
    SELECT pg_describe_object(o.classid, o.objid, 0) || ' of ' || coalesce(c.relowner, p.proowner, t.relowner)::regrole
    FROM doomed o
    LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (o.classid, o.objid)
    LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (o.classid, o.objid)
    LEFT JOIN pg_policy y ON (y.tableoid, y.oid) = (o.classid, o.objid)
    LEFT JOIN pg_class t ON t.oid = y.polrelid
    WHERE coalesce(c.relowner, p.proowner, t.relowner) <> caller AND coalesce(c.relkind NOT IN ('i', 't'), true)
      AND NOT EXISTS (SELECT FROM pg_foreign_table f WHERE f.ftrelid = c.oid AND f.ftserver = server)
    ORDER BY 1;
END;

CREATE FUNCTION _drop_source(name text, caller oid) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    server constant oid := (SELECT s.oid FROM mysql_cdc._servers s WHERE s.name = _drop_source.name);
    has_server constant boolean := server IS NOT NULL;
    dependents constant text := (SELECT string_agg(d, ', ') FROM (SELECT mysql_cdc._dependents_of_others(server, caller) LIMIT 20) s (d));
    chosen integer;
    kept text;
BEGIN
    IF dependents IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING MESSAGE = format('cannot drop source "%s", as objects of other roles depend on it', name),
            DETAIL = format('They are: %s.', dependents), HINT = 'Have their owners drop them, and call drop_source again.';
    END IF;
    IF NOT has_server OR EXISTS (SELECT FROM mysql_cdc.source s WHERE s.name = _drop_source.name) THEN
        chosen := mysql_cdc._source_id(name);
        PERFORM mysql_cdc.drop_sink(k.name) FROM mysql_cdc.sink k WHERE k.source_id = chosen;
        PERFORM mysql_cdc._lock(chosen), mysql_cdc._wake(chosen);
        PERFORM pg_terminate_backend(pid) FROM mysql_cdc._workers() WHERE source_id = chosen AND pid IS NOT NULL;
        PERFORM mysql_cdc._drop_old_tables(chosen) WHERE mysql_cdc._is_converting(chosen);
        EXECUTE format('DROP TABLE mysql_cdc.block_%s', chosen);
        FOREACH kept IN ARRAY '{live, watermark, account, version, span, table_status, prepared, redaction, consumer}'::text[] LOOP
            EXECUTE format('DELETE FROM mysql_cdc.%I WHERE source_id = $1', kept) USING chosen;
        END LOOP;
        DELETE FROM mysql_cdc.source WHERE id = chosen;
    END IF;
    IF has_server THEN
        EXECUTE format('DROP SERVER %I CASCADE', name);
    END IF;
END $$;

CREATE FUNCTION drop_source(name text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_drop_source';
COMMENT ON FUNCTION drop_source IS 'Stops capture, and deletes the source''s server, user mapping, foreign tables, consumers, sinks and history.';

CREATE VIEW _all_servers AS
    SELECT s.oid, s.srvname::text COLLATE "C" AS name, s.srvowner AS owner, s.srvoptions AS options, w.fdwname = 'mysql_cdc_sink' AS is_sink
    FROM pg_foreign_server s JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw WHERE w.fdwname IN ('mysql_cdc', 'mysql_cdc_sink');
CREATE VIEW _servers AS SELECT oid, name, owner, options FROM _all_servers WHERE NOT is_sink;

-- The login of a server is that of its owner's user mapping, or else of the one for PUBLIC. As a set, the function becomes
-- part of its caller's plan. Otherwise it would be planned anew for each commit of a worker.
CREATE FUNCTION _login(server oid, owner oid) RETURNS SETOF text[] LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT m.umoptions FROM pg_user_mapping m WHERE m.umserver = server AND m.umuser IN (owner, 0) ORDER BY m.umuser = 0 LIMIT 1;
END;

CREATE FUNCTION _server(name text, caller oid) RETURNS json LANGUAGE sql STABLE RETURN (
    SELECT json_build_object('owner', pg_get_userbyid(s.owner), 'is_callers', pg_has_role(caller, s.owner, 'USAGE'),
                             'options', coalesce(s.options, '{}') || (SELECT * FROM _login(s.oid, s.owner)))
    FROM _all_servers s WHERE s.name = _server.name);

CREATE FUNCTION _check_excluded_columns(source text, options text[]) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_check_excluded_columns';

-- A source or sink finds its server by name, since no OID survives a restore or an upgrade. The OID only bridges one rename.
CREATE FUNCTION _follow_servers() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF tg_event = 'ddl_command_start' THEN
        UPDATE mysql_cdc.source o SET server = (SELECT s.oid FROM mysql_cdc._servers s WHERE s.name = o.name)
        WHERE server IS DISTINCT FROM (SELECT s.oid FROM mysql_cdc._servers s WHERE s.name = o.name);
        UPDATE mysql_cdc.sink k SET server = (SELECT s.oid FROM mysql_cdc._all_servers s WHERE s.name = k.server_name AND s.is_sink)
        WHERE server IS DISTINCT FROM (SELECT s.oid FROM mysql_cdc._all_servers s WHERE s.name = k.server_name AND s.is_sink);
    ELSE
        UPDATE mysql_cdc.source o SET name = s.name FROM mysql_cdc._all_servers s WHERE s.oid = o.server AND s.name <> o.name;
        UPDATE mysql_cdc.sink k SET server_name = s.name, name = CASE WHEN k.name = k.server_name THEN s.name ELSE k.name END
        FROM mysql_cdc._all_servers s WHERE s.oid = k.server AND s.name <> k.server_name;
    END IF;
    UPDATE mysql_cdc.watermark SET source = o.name FROM mysql_cdc.source o WHERE source_id = o.id AND source <> o.name;
    IF tg_event = 'ddl_command_end' THEN
        PERFORM mysql_cdc._check_excluded_columns(s.name, s.options)
        FROM pg_event_trigger_ddl_commands() c JOIN mysql_cdc._servers s ON s.oid = c.objid JOIN mysql_cdc.source o USING (name);
    END IF;
END $$;
CREATE EVENT TRIGGER mysql_cdc_before_alter_server ON ddl_command_start WHEN TAG IN ('ALTER SERVER') EXECUTE FUNCTION _follow_servers();
CREATE EVENT TRIGGER mysql_cdc_after_alter_server ON ddl_command_end WHEN TAG IN ('ALTER SERVER') EXECUTE FUNCTION _follow_servers();
COMMENT ON EVENT TRIGGER mysql_cdc_before_alter_server IS 'Notes the server of each source and sink, in case it is renamed.';
COMMENT ON EVENT TRIGGER mysql_cdc_after_alter_server IS 'Gives a source or sink the new name of its server, and checks a new exclude_columns.';
