-- Adding, pausing and dropping sources.

CREATE FUNCTION _validator(text[], oid) RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_validator';
CREATE FUNCTION _handler() RETURNS fdw_handler LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_handler';
CREATE FOREIGN DATA WRAPPER mysql_cdc HANDLER _handler VALIDATOR _validator;
COMMENT ON FOREIGN DATA WRAPPER mysql_cdc IS 'A MySQL or MariaDB server whose binlog is captured.';

CREATE FUNCTION _source_id(source text) RETURNS integer LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_source_id';
-- Has the source's worker look at its settings, and starts it if need be, once the caller commits.
CREATE FUNCTION _wake(source_id integer) RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_wake';
CREATE FUNCTION _workers(OUT source_id integer, OUT pid integer, OUT quiet_for bigint, OUT report jsonb)
    RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'mysql_cdc_workers';

-- A worker shares this lock while it commits, so whoever holds it knows that no commit is under way.
CREATE FUNCTION _lock(source_id integer) RETURNS void LANGUAGE sql
    RETURN pg_advisory_xact_lock('source'::regclass::oid::integer, source_id);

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
    EXECUTE format('CREATE SERVER %I FOREIGN DATA WRAPPER %I OPTIONS (%s)', name, wrapper,
                   (SELECT string_agg(format('%I %L', key, value), ', ') FROM jsonb_each_text(options)));
END $$;

CREATE FUNCTION _fix_stop(name text, stop_at text) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('ALTER SERVER %I OPTIONS (SET stop_at %L)', name, stop_at);
END $$;

CREATE FUNCTION _register(name text, progress jsonb, seed text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id constant integer := nextval('mysql_cdc.source_id');
    parent text;
BEGIN
    INSERT INTO mysql_cdc.source (id, name, seed) VALUES (id, _register.name, _register.seed::json);
    INSERT INTO mysql_cdc.live VALUES (id);
    INSERT INTO mysql_cdc.watermark (source, source_id, binlog_file, binlog_pos, gtid_set, committed_at, progress)
    VALUES (_register.name, id, progress #>> '{bookmark, position, file}', (progress #> '{bookmark, position, offset}')::bigint,
            progress #>> '{bookmark, gtids}', mysql_cdc._time(progress -> 'clock'), progress);
    FOREACH parent IN ARRAY '{history, transaction, lookup}'::text[] LOOP
        -- PARTITION OF would wait for the writers of all other sources; ATTACH does not.
        EXECUTE format('CREATE TABLE mysql_cdc.%1$s_%2$s (LIKE mysql_cdc.%1$s);
                        ALTER TABLE mysql_cdc.%1$s ATTACH PARTITION mysql_cdc.%1$s_%2$s FOR VALUES IN (%2$s)', parent, id);
    END LOOP;
    EXECUTE format('CREATE INDEX history_%1$s_by_seq ON mysql_cdc.history_%1$s (seq) WITH (fillfactor = 100, deduplicate_items = off);
                    CREATE INDEX history_%1$s_by_key ON mysql_cdc.history_%1$s (key, seq) WITH (deduplicate_items = off);
                    CREATE INDEX transaction_%1$s_by_seq ON mysql_cdc.transaction_%1$s (seq) WITH (fillfactor = 100);
                    CREATE INDEX lookup_%1$s_by_entry ON mysql_cdc.lookup_%1$s (entry)', id);
    IF EXISTS (SELECT FROM pg_settings s WHERE s.name = 'default_toast_compression' AND 'lz4' = ANY (s.enumvals)) THEN
        EXECUTE format('ALTER TABLE mysql_cdc.history_%s ALTER image SET COMPRESSION lz4, ALTER previous SET COMPRESSION lz4', id);
    END IF;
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
    INSERT INTO mysql_cdc.live VALUES (chosen) ON CONFLICT DO NOTHING;
    PERFORM mysql_cdc._wake(id) FROM mysql_cdc.sink WHERE source_id = chosen;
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

CREATE FUNCTION drop_source(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    has_server constant boolean := EXISTS (SELECT FROM mysql_cdc._servers s WHERE s.name = drop_source.name);
    chosen integer;
    kept text;
BEGIN
    IF name IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'drop_source needs the name of a source',
            DETAIL = 'It deletes history, so it takes no default.', HINT = 'The view mysql_cdc.sources lists the names.';
    END IF;
    IF NOT has_server OR EXISTS (SELECT FROM mysql_cdc.source s WHERE s.name = drop_source.name) THEN
        chosen := mysql_cdc._source_id(name);
        PERFORM mysql_cdc.drop_sink(k.name) FROM mysql_cdc.sink k WHERE k.source_id = chosen;
        PERFORM mysql_cdc._lock(chosen), mysql_cdc._wake(chosen);
        PERFORM pg_terminate_backend(pid) FROM mysql_cdc._workers() WHERE source_id = chosen AND pid IS NOT NULL;
        EXECUTE format('DROP TABLE mysql_cdc.history_%1$s, mysql_cdc.transaction_%1$s, mysql_cdc.lookup_%1$s', chosen);
        FOREACH kept IN ARRAY '{live, watermark, segment, statement, version, span, table_status, prepared, redaction, consumer}'::text[] LOOP
            EXECUTE format('DELETE FROM mysql_cdc.%I WHERE source_id = $1', kept) USING chosen;
        END LOOP;
        DELETE FROM mysql_cdc.source WHERE id = chosen;
    END IF;
    IF has_server THEN
        EXECUTE format('DROP SERVER %I CASCADE', name);
    END IF;
END $$;
COMMENT ON FUNCTION drop_source IS 'Stops capture, and deletes the source''s server, user mapping, foreign tables, consumers, sinks and history.';

CREATE VIEW _all_servers AS
    SELECT s.oid, s.srvname::text COLLATE "C" AS name, s.srvowner AS owner, s.srvoptions AS options, w.fdwname = 'mysql_cdc_sink' AS is_sink
    FROM pg_foreign_server s JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw WHERE w.fdwname IN ('mysql_cdc', 'mysql_cdc_sink');
CREATE VIEW _servers AS SELECT oid, name, owner, options FROM _all_servers WHERE NOT is_sink;

-- A source or sink finds its server by name, since no OID survives a restore or an upgrade. The OID only bridges one rename.
CREATE FUNCTION _follow_servers() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text;
BEGIN
    FOREACH kind IN ARRAY '{source, sink}'::text[] LOOP
        EXECUTE format(CASE tg_event WHEN 'ddl_command_start' THEN
            'WITH s AS (SELECT * FROM mysql_cdc._all_servers WHERE is_sink = $1)
             UPDATE mysql_cdc.%I o SET server = (SELECT s.oid FROM s WHERE s.name = o.name)
             WHERE server IS DISTINCT FROM (SELECT s.oid FROM s WHERE s.name = o.name)'
            ELSE 'UPDATE mysql_cdc.%I o SET name = s.name FROM mysql_cdc._all_servers s WHERE s.oid = o.server AND s.name <> o.name' END,
            kind) USING kind = 'sink';
    END LOOP;
    UPDATE mysql_cdc.watermark SET source = o.name FROM mysql_cdc.source o WHERE source_id = o.id AND source <> o.name;
END $$;
CREATE EVENT TRIGGER mysql_cdc_before_alter_server ON ddl_command_start WHEN TAG IN ('ALTER SERVER') EXECUTE FUNCTION _follow_servers();
CREATE EVENT TRIGGER mysql_cdc_after_alter_server ON ddl_command_end WHEN TAG IN ('ALTER SERVER') EXECUTE FUNCTION _follow_servers();
COMMENT ON EVENT TRIGGER mysql_cdc_before_alter_server IS 'Notes the server of each source and sink, in case it is renamed.';
COMMENT ON EVENT TRIGGER mysql_cdc_after_alter_server IS 'Gives a source or sink the new name of its server.';
