\echo Use "ALTER EXTENSION mysql_cdc UPDATE" to load this file. \quit

-- The partitions of the history are going to be dropped, and nothing of a user's may go with them unnoticed.
DO $$
DECLARE
    found constant text := (
        WITH old (oid, is_partition) AS (
            SELECT inhrelid, true FROM pg_inherits WHERE inhparent IN ('history'::regclass, 'transaction'::regclass, 'lookup'::regclass)
            UNION ALL VALUES ('history'::regclass::oid, false), ('transaction'::regclass::oid, false), ('lookup'::regclass::oid, false))
        SELECT string_agg(DISTINCT object, ', ' ORDER BY object) FROM (
            SELECT pg_describe_object(c.tableoid, c.oid, 0) FROM old JOIN pg_index i ON i.indrelid = old.oid JOIN pg_class c ON c.oid = i.indexrelid
            WHERE c.relname !~ '^(history_[0-9]+_by_(seq|key)|transaction_[0-9]+_by_seq|lookup_[0-9]+_by_entry)$' AND NOT c.relispartition
            UNION ALL
            SELECT pg_describe_object(t.tableoid, t.oid, 0) FROM old JOIN pg_trigger t ON t.tgrelid = old.oid WHERE t.tgparentid = 0
            UNION ALL
            SELECT pg_describe_object(d.classid, d.objid, 0) FROM old JOIN pg_depend d ON (d.refclassid, d.refobjid) = ('pg_class'::regclass, old.oid)
            WHERE (old.is_partition AND d.deptype = 'n') OR d.classid = 'pg_publication_rel'::regclass
        ) objects (object));
BEGIN
    IF found IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING MESSAGE = 'cannot update mysql_cdc, as other objects are built on its old tables',
            DETAIL = format('They are: %s. The history is packed from now on, and those tables end.', found),
            HINT = 'Drop them, and update again. A mirror (mysql_cdc.add_sink) takes indexes and triggers, and a consumer follows the changes.';
    END IF;
END $$;

ALTER TABLE source ADD freed bigint NOT NULL DEFAULT 0;
ALTER TABLE watermark RENAME freed TO saves;
ALTER TABLE watermark ADD epochs json, ADD era bigint NOT NULL DEFAULT 0;
CREATE INDEX watermark_by_era ON watermark (source_id, era);

ALTER TABLE live ADD database oid;
UPDATE live SET database = (SELECT oid FROM pg_database WHERE datname = current_database());
ALTER TABLE live ALTER database SET NOT NULL;

-- A source that has not yet made its first commit reads MySQL's catalogue again, in the present form.
UPDATE source SET seed = NULL WHERE seed IS NOT NULL;

REVOKE EXECUTE ON FUNCTION _register_sink, _register, _lock FROM mysql_cdc_admin;

DROP FUNCTION _resolve, _give_up, _free, _redactions;

ALTER TABLE source ADD token text NOT NULL DEFAULT gen_random_uuid();
ALTER TABLE sink ADD stopped jsonb NOT NULL DEFAULT '[]', ADD progress text, ADD server_name text COLLATE "C";
UPDATE sink SET server_name = name WHERE target = 'mysql';

-- The note on a mirror's table now names its relation. Where that is not the sink's own, the table is loaded again.
CREATE TABLE old_notes AS
    SELECT k.token, t.table_id, coalesce(m.relation, 0) AS relation, o.name AS source, t.body
    FROM sink_table t JOIN sink k ON k.id = t.sink_id JOIN source o ON o.id = k.source_id
    LEFT JOIN mirror m ON m.sink_id = k.id
         AND m.relation = to_regclass(format('%I.%I', t.body #>> '{shape, name, database}', t.body #>> '{shape, name, table}'));
DROP TABLE sink_table, mirror;
CREATE TABLE sink_table (
    token    text,
    table_id integer,
    relation regclass NOT NULL,
    source   text NOT NULL,
    form     text NOT NULL,
    tenant   text NOT NULL,
    body     json NOT NULL,
    PRIMARY KEY (token, table_id)
);
CREATE INDEX sink_table_by_relation ON sink_table (relation, tenant);
COMMENT ON TABLE sink_table IS 'Internal: the tables that each mirror made, their shapes, and the moments of their rows.';

CREATE TABLE sink_erasure (
    sink_id     integer NOT NULL,
    redacted_at timestamptz NOT NULL,
    body        json NOT NULL,
    PRIMARY KEY (sink_id, redacted_at)
);
COMMENT ON TABLE sink_erasure IS 'Internal: the redactions that have yet to reach a sink in history mode.';
INSERT INTO sink_table SELECT token, table_id, relation, source, 'mirror', '', body FROM old_notes;
DROP TABLE old_notes;
SELECT pg_extension_config_dump('sink_table', '');
SELECT pg_extension_config_dump('sink_erasure', '');

-- From here on, the objects are as in the numbered files, which explain them.

ALTER TABLE redaction REPLICA IDENTITY FULL;

CREATE TABLE account (
    source_id     integer,
    connection_id bigint,
    first_seq     bigint,
    last_seq      bigint NOT NULL,
    account       text NOT NULL,
    PRIMARY KEY (source_id, connection_id, first_seq)
) WITH (fillfactor = 70);
COMMENT ON TABLE account IS 'Internal: the MySQL account behind a connection''s transactions in a range of seqs.';
SELECT pg_extension_config_dump('account', '');
CREATE TABLE block (
    source_id integer NOT NULL,
    piece     integer NOT NULL,
    address   bytea NOT NULL,
    bytes     bytea NOT NULL
) PARTITION BY LIST (source_id);
ALTER TABLE block ALTER address SET STORAGE PLAIN, ALTER bytes SET STORAGE PLAIN;
COMMENT ON TABLE block IS 'Internal: the packed changes, transactions and indexes. Programs use the view changes.';

CREATE FUNCTION _add_partition(chosen integer) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE TABLE mysql_cdc.block_%1$s (LIKE mysql_cdc.block INCLUDING STORAGE) WITH (autovacuum_vacuum_scale_factor = 0.05);
                    ALTER TABLE mysql_cdc.block_%1$s REPLICA IDENTITY FULL, ALTER address SET STATISTICS 0, ALTER bytes SET STATISTICS 0;
                    ALTER TABLE mysql_cdc.block ATTACH PARTITION mysql_cdc.block_%1$s FOR VALUES IN (%1$s);
                    CREATE INDEX block_%1$s_by_address ON mysql_cdc.block_%1$s (address, piece)', chosen);
END $$;

CREATE FUNCTION _is_converting(source_id integer) RETURNS boolean LANGUAGE sql STABLE
    RETURN to_regclass('mysql_cdc.history_' || source_id) IS NOT NULL;

CREATE FUNCTION _lock_conversion(chosen integer) RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared('mysql_cdc.source'::regclass::oid::integer, chosen);
    RETURN (SELECT (progress ->> 'seq')::bigint FROM mysql_cdc.watermark WHERE source_id = chosen);
END $$;

CREATE FUNCTION _drop_old_tables(chosen integer) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    LOCK mysql_cdc.old_segment IN SHARE UPDATE EXCLUSIVE MODE;
    EXECUTE format('DROP TABLE mysql_cdc.history_%1$s, mysql_cdc.transaction_%1$s, mysql_cdc.lookup_%1$s', chosen);
    IF EXISTS (SELECT FROM mysql_cdc.source WHERE mysql_cdc._is_converting(id)) THEN
        DELETE FROM mysql_cdc.old_segment WHERE source_id = chosen;
        DELETE FROM mysql_cdc.old_statement WHERE source_id = chosen;
    ELSE
        DROP TABLE mysql_cdc.old_segment, mysql_cdc.old_statement;
    END IF;
END $$;

CREATE FUNCTION _stored_bytes(source_id integer, table_id integer) RETURNS bigint
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_stored_bytes';

CREATE FUNCTION compact(source text DEFAULT NULL) RETURNS void
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'mysql_cdc_compact';
COMMENT ON FUNCTION compact IS 'Packs all that is not yet packed, and frees all that was pruned. The worker does both by itself in time.';

CREATE OR REPLACE VIEW _live AS SELECT l.source_id FROM live l JOIN pg_database d ON d.oid = l.database WHERE d.datname = current_database();

CREATE OR REPLACE FUNCTION _make_live(chosen integer) RETURNS void LANGUAGE sql BEGIN ATOMIC
    INSERT INTO live SELECT chosen, d.oid FROM pg_database d WHERE d.datname = current_database()
    ON CONFLICT (source_id) DO UPDATE SET database = excluded.database WHERE live.database <> excluded.database;
END;

CREATE OR REPLACE FUNCTION alter_source(source text, options jsonb) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_alter_source';

COMMENT ON FUNCTION alter_source IS 'Checks and sets options of a source, its user and password too. A JSON null resets one.';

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

CREATE OR REPLACE FUNCTION _register(name text, progress jsonb, seed text) RETURNS void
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

CREATE OR REPLACE FUNCTION resume(source text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen constant integer := mysql_cdc._source_id(source);
BEGIN
    PERFORM mysql_cdc._lock(chosen), mysql_cdc._wake(chosen);
    UPDATE mysql_cdc.source SET paused = false, failure = NULL WHERE id = chosen;
    PERFORM mysql_cdc._make_live(chosen);
    PERFORM mysql_cdc._wake_sink(id) FROM mysql_cdc.sink WHERE source_id = chosen;
END $$;

CREATE OR REPLACE FUNCTION _dependents_of_others(server oid, caller oid) RETURNS SETOF text LANGUAGE sql STABLE BEGIN ATOMIC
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

CREATE OR REPLACE FUNCTION _drop_source(name text, caller oid) RETURNS void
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

CREATE OR REPLACE FUNCTION drop_source(name text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_drop_source';

CREATE OR REPLACE FUNCTION _login(server oid, owner oid) RETURNS SETOF text[] LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT m.umoptions FROM pg_user_mapping m WHERE m.umserver = server AND m.umuser IN (owner, 0) ORDER BY m.umuser = 0 LIMIT 1;
END;

CREATE FUNCTION _server(name text, caller oid) RETURNS json LANGUAGE sql STABLE RETURN (
    SELECT json_build_object('owner', pg_get_userbyid(s.owner), 'is_callers', pg_has_role(caller, s.owner, 'USAGE'),
                             'options', coalesce(s.options, '{}') || (SELECT * FROM _login(s.oid, s.owner)))
    FROM _all_servers s WHERE s.name = _server.name);

CREATE OR REPLACE FUNCTION _check_excluded_columns(source text, options text[]) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_check_excluded_columns';

CREATE OR REPLACE FUNCTION _follow_servers() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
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

COMMENT ON EVENT TRIGGER mysql_cdc_after_alter_server IS 'Gives a source or sink the new name of its server, and checks a new exclude_columns.';

CREATE OR REPLACE VIEW _runnable AS
    SELECT o.id, o.name, s.oid AS server, s.owner, s.options, NULL::text[] AS source_options
    FROM source o JOIN _live l ON l.source_id = o.id JOIN _servers s USING (name) WHERE NOT o.paused AND o.failure IS NULL
    UNION ALL
    SELECT k.id, k.name, s.oid, s.owner, s.options,
           coalesce((SELECT s.options || '{user=-}' FROM source o JOIN _servers s USING (name) WHERE o.id = k.source_id), '{}')
    FROM sink k JOIN _live l ON l.source_id = k.id LEFT JOIN _all_servers s ON s.name = k.server_name AND s.is_sink
    WHERE NOT k.paused AND k.failure IS NULL AND (NOT k.finished OR EXISTS (SELECT FROM sink_erasure e WHERE e.sink_id = k.id));

CREATE OR REPLACE FUNCTION _settings(chosen integer) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared('mysql_cdc.source'::regclass::oid::integer, chosen);
    RETURN (SELECT json_build_object('name', r.name, 'source_options', r.source_options,
                                     'options', coalesce(r.options, '{}') || (SELECT * FROM mysql_cdc._login(r.server, r.owner)),
                                     'sink', (SELECT json_build_array(k.tables, k.options) FROM mysql_cdc.sink k WHERE k.id = chosen))
            FROM mysql_cdc._runnable r WHERE r.id = chosen);
END $$;

CREATE OR REPLACE FUNCTION _load(chosen integer) RETURNS json LANGUAGE sql STABLE RETURN (
    SELECT json_build_object(
        'progress', w.progress, 'epochs', w.epochs, 'catalog', w.catalog, 'skips', w.skips, 'seed', o.seed,
        'sizes', (SELECT coalesce(json_agg(json_build_object('table_id', t.table_id, 'rows', t.rows, 'changes', t.changes)), '[]')
                  FROM table_status t WHERE t.source_id = chosen AND t.state <> 'dropped'),
        'spans', (SELECT coalesce(json_agg(s), '[]') FROM version v, LATERAL (
                      SELECT * FROM span s WHERE (s.source_id, s.table_id) = (v.source_id, v.table_id) ORDER BY s.opened DESC LIMIT 1) s
                  WHERE v.source_id = chosen AND v.until IS NULL))
    FROM source o JOIN watermark w ON w.source_id = o.id WHERE o.id = chosen);

CREATE OR REPLACE FUNCTION _save(chosen integer, saved jsonb, notify boolean) RETURNS void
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

CREATE OR REPLACE VIEW changes AS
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
REVOKE ALL ON FUNCTION activity, burst_changes, _burst_changes, change_counts FROM PUBLIC;
GRANT EXECUTE ON FUNCTION activity, burst_changes, _burst_changes, change_counts TO mysql_cdc_reader;

CREATE OR REPLACE FUNCTION prune(before moment, source text DEFAULT NULL) RETURNS void
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'mysql_cdc_prune';

CREATE OR REPLACE FUNCTION _redact(table_name text, key jsonb, columns text[], source text) RETURNS bigint
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'mysql_cdc_redact';

CREATE OR REPLACE FUNCTION debezium(change changes, big_numbers text DEFAULT 'number') RETURNS jsonb LANGUAGE sql STABLE
    AS 'SELECT mysql_cdc._debezium($1.source, $1.table_name, $1.seq, $1.txn, $1.committed_at, coalesce($1.ddl_kind, $1.op),
                                   $1.before, $1.after, $1.position, $1.gtid, $1.connection_id, $1.statement, $2)';

CREATE OR REPLACE FUNCTION _register_sink(facts jsonb, owner regrole) RETURNS void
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

CREATE OR REPLACE FUNCTION resume_sink(name text) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen constant integer := mysql_cdc._halt_sink(name);
BEGIN
    UPDATE mysql_cdc.sink SET paused = false, failure = NULL WHERE id = chosen;
    PERFORM mysql_cdc._make_live(chosen);
END $$;

CREATE OR REPLACE VIEW _sink_state AS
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

CREATE FOREIGN DATA WRAPPER mysql_cdc_views HANDLER _handler;
CREATE SERVER mysql_cdc_views FOREIGN DATA WRAPPER mysql_cdc_views;
COMMENT ON FOREIGN DATA WRAPPER mysql_cdc_views IS 'Internal: reads the history for the views of mysql_cdc.';
COMMENT ON SERVER mysql_cdc_views IS 'Internal: holds the foreign tables behind the views of mysql_cdc. It is no source.';

CREATE FOREIGN TABLE _changes (
    source text, table_name text, seq bigint, txn bigint, committed_at timestamptz, op text, origin text, key jsonb,
    before jsonb, after jsonb, changed text[], position text, gtid text, connection_id bigint, ddl_kind text,
    statement text
) SERVER mysql_cdc_views OPTIONS (view 'changes');
COMMENT ON FOREIGN TABLE _changes IS 'Internal: see the view changes.';

CREATE FOREIGN TABLE _transactions (
    source text, txn bigint, committed_at timestamptz, position text, gtid text, connection_id bigint, tables text[],
    inserts bigint, updates bigint, deletes bigint, account text, ddl_kind text
) SERVER mysql_cdc_views OPTIONS (view 'transactions');
COMMENT ON FOREIGN TABLE _transactions IS 'Internal: see the view transactions.';

CREATE FOREIGN TABLE _history (
    seq bigint, txn bigint, source_id integer, version integer, op "char", origin "char", key bytea, image jsonb,
    previous jsonb
) SERVER mysql_cdc_views OPTIONS (view 'history');
COMMENT ON FOREIGN TABLE _history IS 'Internal: one row for each stored change.';

CREATE OR REPLACE VIEW changes AS SELECT * FROM _changes;
COMMENT ON VIEW changes IS 'Every change, with whole rows before and after.';

CREATE OR REPLACE FUNCTION _time_of(source_id integer, moment bigint) RETURNS timestamptz
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_time_of';
CREATE OR REPLACE FUNCTION _txn_of(source_id integer, moment bigint) RETURNS bigint
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_txn_of';
CREATE OR REPLACE FUNCTION _is_own_version() RETURNS boolean LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_is_own_version';

CREATE OR REPLACE FUNCTION row_history(table_name text, key anycompatible, source text DEFAULT NULL) RETURNS SETOF changes LANGUAGE sql STABLE
    AS 'SELECT (c).* FROM (SELECT mysql_cdc._row_history($1, pg_catalog.to_jsonb($2), $3) AS c OFFSET 0) s';

CREATE OR REPLACE VIEW transactions AS SELECT * FROM _transactions;

CREATE OR REPLACE FUNCTION _lag(source_id integer, place bigint) RETURNS double precision
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp RETURN CASE
    WHEN NOT EXISTS (SELECT FROM watermark w WHERE w.source_id = _lag.source_id AND w.seq > place) THEN 0
    WHEN _is_own_version() AND NOT _is_converting(source_id)
    THEN greatest(round(extract(epoch FROM clock_timestamp() - _time_of(source_id, place + 1)), 3), 0.001) END;

CREATE OR REPLACE VIEW coverage AS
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

REVOKE ALL ON FUNCTION _txn_of, _is_own_version FROM PUBLIC;
GRANT EXECUTE ON FUNCTION _txn_of TO mysql_cdc_reader;

CREATE OR REPLACE VIEW _state AS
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

CREATE OR REPLACE VIEW tables AS
    SELECT o.name::text COLLATE "default" AS source, v.name AS table_name, t.state, t.copied_percent, t.time_left, t.changes,
           t.last_change_at, t.error,
           (SELECT _time(nullif(s.copy -> 'verified_at', 'null')) FROM span s
            WHERE (s.source_id, s.table_id) = (v.source_id, v.table_id) AND s.verified IS NOT NULL ORDER BY s.opened DESC LIMIT 1) AS verified_at,
           _stored_bytes(v.source_id, v.table_id) AS stored_bytes
    FROM source o
    JOIN version v ON v.source_id = o.id AND v.until IS NULL AND v.captured
    JOIN table_status t ON (t.source_id, t.table_id) = (v.source_id, v.table_id);

COMMENT ON VIEW tables IS 'Each captured table''s state, the progress of its copy, its error, when it was last compared with MySQL, and its size.';

CREATE OR REPLACE VIEW _sink_problems AS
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

CREATE OR REPLACE VIEW _heals AS
    SELECT t.source_id, s.cause ->> 'text' AS cause, (s.cause -> 'routine')::boolean AS routine, count(*) AS tables, min(v.name) AS example
    FROM table_status t JOIN version v ON (v.source_id, v.table_id) = (t.source_id, t.table_id) AND v.until IS NULL,
    LATERAL (SELECT s.copy -> 'cause' FROM span s WHERE (s.source_id, s.table_id) = (t.source_id, t.table_id) ORDER BY s.opened DESC LIMIT 1) s (cause)
    WHERE t.state IN ('healing', 'copying') AND s.cause <> 'null'
    GROUP BY 1, 2, 3;

CREATE OR REPLACE VIEW _problems AS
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

CREATE OR REPLACE VIEW metrics AS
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

ALTER TABLE table_status DROP added;

-- Each source's old partitions stay behind as plain tables, which its worker converts. Views on history get the new one.
DO $$
DECLARE
    old record;
    views constant json := (
        SELECT json_agg(json_build_object('name', c.oid::regclass, 'options', array_to_string(c.reloptions, ', '), 'query', pg_get_viewdef(c.oid)))
        FROM pg_class c WHERE c.relkind = 'v' AND c.oid IN (
            SELECT r.ev_class FROM pg_depend d JOIN pg_rewrite r ON (r.tableoid, r.oid) = (d.classid, d.objid)
            WHERE (d.refclassid, d.refobjid) = ('pg_class'::regclass, 'history'::regclass)));
BEGIN
    FOR old IN SELECT inhparent::regclass AS parent, inhrelid::regclass AS child FROM pg_inherits
               WHERE inhparent IN ('history'::regclass, 'transaction'::regclass, 'lookup'::regclass) LOOP
        EXECUTE format('ALTER TABLE %s DETACH PARTITION %s', old.parent, old.child);
    END LOOP;
    ALTER TABLE history RENAME TO old_history;
    CREATE VIEW history AS SELECT * FROM _history;
    FOR old IN SELECT * FROM json_to_recordset(views) v (name text, options text, query text) LOOP
        -- A script may replace only the extension's own views.
        EXECUTE format('ALTER EXTENSION mysql_cdc ADD VIEW %s', old.name);
        EXECUTE format('CREATE OR REPLACE VIEW %s %s AS %s', old.name, 'WITH (' || old.options || ')', old.query);
        EXECUTE format('ALTER EXTENSION mysql_cdc DROP VIEW %s', old.name);
    END LOOP;
    FOR old IN SELECT a.grantee FROM pg_class c, aclexplode(c.relacl) a
               WHERE c.oid = 'old_history'::regclass AND a.privilege_type = 'SELECT' AND a.grantee NOT IN (0, c.relowner) LOOP
        EXECUTE format('GRANT SELECT ON history TO %s', old.grantee::regrole);
    END LOOP;
    DROP TABLE old_history, transaction, lookup;

    ALTER TABLE segment RENAME TO old_segment;
    ALTER TABLE statement RENAME TO old_statement;
    ALTER INDEX segment_pkey RENAME TO old_segment_pkey;
    ALTER INDEX statement_pkey RENAME TO old_statement_pkey;
    ALTER EXTENSION mysql_cdc DROP TABLE old_segment;
    ALTER EXTENSION mysql_cdc DROP TABLE old_statement;
    IF NOT EXISTS (SELECT FROM source) THEN
        DROP TABLE old_segment, old_statement;
    END IF;

    FOR old IN SELECT id FROM source LOOP
        PERFORM _add_partition(old.id), _wake(old.id);
        -- A dump has the rows only of tables that are no part of an extension.
        EXECUTE format('ALTER EXTENSION mysql_cdc DROP TABLE block_%s', old.id);
    END LOOP;
END $$;
COMMENT ON VIEW history IS 'One row for each stored change. Its layout may change; programs use the view changes.';

REVOKE ALL ON FUNCTION _add_partition, _is_converting, _lock_conversion, _drop_old_tables, compact, _stored_bytes FROM PUBLIC;
GRANT EXECUTE ON FUNCTION _stored_bytes TO mysql_cdc_reader;
GRANT EXECUTE ON FUNCTION compact TO mysql_cdc_admin;

REVOKE ALL ON FUNCTION _make_live, alter_source, _alter_server, _dependents_of_others, _drop_source, _login, _server,
    _check_excluded_columns FROM PUBLIC;
GRANT EXECUTE ON FUNCTION alter_source TO mysql_cdc_admin;

CREATE FUNCTION create_table_sql(table_name text, at moment DEFAULT 'latest', source text DEFAULT NULL)
    RETURNS SETOF text LANGUAGE c STABLE ROWS 10 AS 'MODULE_PATHNAME', 'mysql_cdc_create_table_sql';
COMMENT ON FUNCTION create_table_sql IS 'A script for MySQL that creates a table, with its whole definition, as it was at a moment.';

CREATE FUNCTION _dump_sql(moment, text[], text, text) RETURNS SETOF text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_dump_sql';
CREATE FUNCTION dump_sql(at moment DEFAULT 'latest', tables text[] DEFAULT NULL, source text DEFAULT NULL, database text DEFAULT NULL)
    RETURNS SETOF text LANGUAGE sql STABLE AS 'SELECT mysql_cdc._dump_sql($1, $2, $3, $4)';
COMMENT ON FUNCTION dump_sql IS 'A script for MySQL that creates tables, with their rows, as they were at a moment.';
REVOKE ALL ON FUNCTION create_table_sql, dump_sql, _dump_sql FROM PUBLIC;
GRANT EXECUTE ON FUNCTION create_table_sql, dump_sql, _dump_sql TO mysql_cdc_reader;

-- Undo takes DDL back, minds triggers, and works on any list of changes.
DROP FUNCTION undo_sql, undo_transaction;

CREATE FUNCTION undo_sql(since moment, until moment DEFAULT 'latest', tables text[] DEFAULT NULL, source text DEFAULT NULL,
                         on_conflict text DEFAULT 'refuse', triggers text DEFAULT 'refuse')
    RETURNS SETOF text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_undo_sql';
COMMENT ON FUNCTION undo_sql IS 'A script for MySQL that takes back the changes between two moments.';

CREATE FUNCTION undo_transaction(txn moment, tables text[] DEFAULT NULL, source text DEFAULT NULL,
                                 on_conflict text DEFAULT 'refuse', triggers text DEFAULT 'refuse')
    RETURNS SETOF text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_undo_transaction';
COMMENT ON FUNCTION undo_transaction IS 'A script for MySQL that takes back the one transaction that a seq, GTID or position names.';

CREATE FUNCTION undo_changes(seqs bigint[], source text DEFAULT NULL, on_conflict text DEFAULT 'refuse', triggers text DEFAULT 'refuse')
    RETURNS SETOF text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_undo_changes';
COMMENT ON FUNCTION undo_changes IS 'A script for MySQL that takes back just these changes, and what they cascaded into.';

CREATE FUNCTION undo_conflicts(seqs bigint[], source text DEFAULT NULL)
    RETURNS TABLE (table_name text, key jsonb, column_name text, expected jsonb, found jsonb, seq bigint)
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_undo_conflicts';
COMMENT ON FUNCTION undo_conflicts IS 'Each value that an undo of these changes would find changed since, and the change that did it.';

REVOKE ALL ON FUNCTION undo_sql, undo_transaction, undo_changes, undo_conflicts FROM PUBLIC;
GRANT EXECUTE ON FUNCTION undo_sql, undo_transaction, undo_changes, undo_conflicts TO mysql_cdc_reader;

CREATE FUNCTION _wake_sink(sink_id integer) RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_wake_sink';

CREATE FUNCTION _sink_validator(text[], oid) RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_sink_validator';

CREATE FUNCTION alter_sink(name text, tables text[] DEFAULT NULL, rename jsonb DEFAULT NULL, options jsonb DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_alter_sink';
COMMENT ON FUNCTION alter_sink IS 'Changes what is given of a sink, which then loads what is new. A JSON null resets an option.';

CREATE OR REPLACE FUNCTION _halt_sink(name text) RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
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

CREATE FUNCTION _halt_own_sink(name text, caller oid) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM mysql_cdc.sink k WHERE k.name = _halt_own_sink.name AND NOT pg_has_role(caller, k.owner, 'USAGE')) THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for sink "%s"', name),
            DETAIL = 'A sink writes with the rights of the role that added it, and only that role may change it.',
            HINT = 'Ask that role, or drop the sink and add it again.';
    END IF;
    PERFORM mysql_cdc._halt_sink(name);
END $$;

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

CREATE OR REPLACE FUNCTION drop_sink(name text) RETURNS void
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

CREATE FUNCTION redact_matching(table_name text, match jsonb, columns text[] DEFAULT NULL, source text DEFAULT NULL) RETURNS bigint
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'mysql_cdc_redact_matching';
COMMENT ON FUNCTION redact_matching IS 'Does what redact does, for each row that ever had these values, in a table without a key too.';

CREATE FUNCTION _typed_as_of(anyelement, moment) RETURNS SETOF anyelement LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_typed_as_of';

CREATE OR REPLACE FUNCTION as_of(foreign_table anyelement, at moment) RETURNS SETOF anyelement LANGUAGE sql STABLE
    AS 'SELECT (r).* FROM (SELECT mysql_cdc._typed_as_of($1, $2) AS r OFFSET 0) s';

CREATE FUNCTION _versions(anyelement, moment, moment, OUT anyelement, OUT timestamptz, OUT timestamptz, OUT bigint, OUT bigint)
    RETURNS SETOF record LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_versions';

CREATE FUNCTION versions(foreign_table anyelement, since moment DEFAULT 'earliest', until moment DEFAULT 'latest')
    RETURNS TABLE (version anyelement, valid_from timestamptz, valid_to timestamptz, from_seq bigint, to_seq bigint)
    LANGUAGE sql STABLE AS 'SELECT (v).* FROM (SELECT mysql_cdc._versions($1, $2, $3) AS v OFFSET 0) s';
COMMENT ON FUNCTION versions IS 'Each typed row that stood at some moment of a range, and from when until when.';

CREATE FUNCTION _refresh_statements(schema text, source text) RETURNS SETOF text LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_refresh_statements';

CREATE FUNCTION refresh_foreign_tables(schema text, source text DEFAULT NULL) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
    dependents text;
BEGIN
    FOREACH statement IN ARRAY ARRAY (SELECT mysql_cdc._refresh_statements(schema, source)) LOOP
        BEGIN
            EXECUTE statement;
            RETURN NEXT statement;
        EXCEPTION WHEN dependent_objects_still_exist THEN
            GET STACKED DIAGNOSTICS dependents = PG_EXCEPTION_DETAIL;
            RAISE WARNING USING MESSAGE = format('left out: %s', statement), DETAIL = dependents,
                HINT = 'Drop what depends on it, and then run that statement.';
        END;
    END LOOP;
END $$;
COMMENT ON FUNCTION refresh_foreign_tables IS 'Brings a schema''s imported tables up to MySQL''s present tables and columns. Returns the statements that it ran.';

CREATE OR REPLACE VIEW sinks AS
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

ALTER FOREIGN DATA WRAPPER mysql_cdc_sink VALIDATOR _sink_validator;
COMMENT ON FOREIGN DATA WRAPPER mysql_cdc_sink IS 'A database or a URL to which a sink writes.';
COMMENT ON FUNCTION add_sink IS 'Delivers a source''s tables to ''schema:NAME'', ''postgres://…'' or ''mysql://…'', or its changes to ''https://…'' or the ''log''.';


CREATE FUNCTION _debezium(text, text, bigint, bigint, timestamptz, text, jsonb, jsonb, text, text, bigint, text, text) RETURNS jsonb
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_debezium';
DROP FUNCTION _quote_big_numbers, _bytes, _fix_stop;

REVOKE ALL ON FUNCTION _wake_sink, _sink_validator, alter_sink, _halt_own_sink, _alter_sink, redact_matching, _typed_as_of, _versions,
    versions, _refresh_statements, refresh_foreign_tables, _debezium FROM PUBLIC;
GRANT EXECUTE ON FUNCTION _typed_as_of, versions, _versions TO PUBLIC;
GRANT EXECUTE ON FUNCTION refresh_foreign_tables, _refresh_statements, _debezium TO mysql_cdc_reader;
GRANT EXECUTE ON FUNCTION alter_sink, redact_matching TO mysql_cdc_admin;

DO $$
DECLARE
    object text;
BEGIN
    FOR object IN
        SELECT 'FUNCTION ' || oid::regprocedure FROM pg_proc WHERE pronamespace = 'mysql_cdc'::regnamespace AND starts_with(proname, '_')
        UNION ALL
        SELECT 'VIEW ' || oid::regclass FROM pg_class WHERE relnamespace = 'mysql_cdc'::regnamespace AND relkind = 'v' AND starts_with(relname, '_')
        UNION ALL
        SELECT 'INDEX ' || oid::regclass FROM pg_class WHERE relnamespace = 'mysql_cdc'::regnamespace AND relkind = 'i'
    LOOP
        EXECUTE format('COMMENT ON %s IS %L', object, 'Internal: may change in any release.');
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION _create_server(name text, wrapper text, options jsonb) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE SERVER %I FOREIGN DATA WRAPPER %I %s', name, wrapper,
                   (SELECT 'OPTIONS (' || string_agg(format('%I %L', key, value), ', ') || ')' FROM jsonb_each_text(options)));
END $$;
