\echo Use "CREATE EXTENSION mysql_cdc" to load this file. \quit

COMMENT ON SCHEMA mysql_cdc IS 'Time travel for MySQL and MariaDB: the history, and the functions that read it.';

-- The stored format. docs/storage.md explains it. The library reads these tables by column number.

CREATE TABLE source (
    id           integer PRIMARY KEY,
    name         text COLLATE "C" NOT NULL UNIQUE,
    paused       boolean NOT NULL DEFAULT false,
    failure      jsonb,
    horizon      bigint NOT NULL DEFAULT 0,
    acknowledged bigint NOT NULL DEFAULT 0,
    server       oid,
    seed         json,
    given_up     bigint NOT NULL DEFAULT 0,
    freed        bigint NOT NULL DEFAULT 0,
    token        text NOT NULL DEFAULT gen_random_uuid()
);
CREATE SEQUENCE source_id AS integer;
COMMENT ON TABLE source IS 'Internal: one row for each source. Programs use the view sources.';
COMMENT ON SEQUENCE source_id IS 'Internal: numbers the sources and the sinks.';

-- A copy of a source or sink stays paused until it is resumed. So this table is left out of dumps, and names its
-- database, which tells it from its copy in a database that was made with TEMPLATE.
CREATE TABLE live (source_id integer PRIMARY KEY, database oid NOT NULL);
COMMENT ON TABLE live IS 'Internal: the sources and sinks that were started in this very database.';

CREATE TABLE watermark (
    source        text NOT NULL,
    binlog_file   text NOT NULL,
    binlog_pos    bigint NOT NULL,
    gtid_set      text,
    seq           bigint,
    committed_at  timestamptz NOT NULL,
    source_id     integer PRIMARY KEY,
    skips         jsonb NOT NULL DEFAULT '{}',
    incidents     bigint NOT NULL DEFAULT 0,
    gap_incident  bigint NOT NULL DEFAULT 0,
    gap           text,
    progress      json NOT NULL,
    catalog       json NOT NULL DEFAULT '{}',
    saves         bigint NOT NULL DEFAULT 0,
    skip_incident bigint NOT NULL DEFAULT 0,
    epochs        json,
    era           bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);
-- An old snapshot keeps every version of a row. The era moves on after a few saves, so this index leads past most of them.
CREATE INDEX watermark_by_era ON watermark (source_id, era);
COMMENT ON TABLE watermark IS 'How far each source is captured. It may lag, and never leads the history.';

-- Each source gets a partition. Its index is made on the partition, as a dump restores no other.
CREATE TABLE block (
    source_id integer NOT NULL,
    piece     integer NOT NULL,
    address   bytea NOT NULL,
    bytes     bytea NOT NULL
) PARTITION BY LIST (source_id);
ALTER TABLE block ALTER address SET STORAGE PLAIN, ALTER bytes SET STORAGE PLAIN;
COMMENT ON TABLE block IS 'Internal: the packed changes, transactions and indexes. Programs use the view changes.';

-- The key leaves out last_seq, so that a range grows without a new index entry.
CREATE TABLE account (
    source_id     integer,
    connection_id bigint,
    first_seq     bigint,
    last_seq      bigint NOT NULL,
    account       text NOT NULL,
    PRIMARY KEY (source_id, connection_id, first_seq)
) WITH (fillfactor = 70);
COMMENT ON TABLE account IS 'Internal: the MySQL account behind a connection''s transactions in a range of seqs.';

CREATE TABLE version (
    source_id   integer,
    id          integer,
    table_id    integer NOT NULL,
    since       bigint NOT NULL,
    until       bigint,
    captured    boolean NOT NULL,
    name        text NOT NULL,
    bare_name   text COLLATE "C" NOT NULL,
    columns     text[] NOT NULL,
    key_columns text[] NOT NULL,
    body        json NOT NULL,
    key_prefix  bytea NOT NULL,
    PRIMARY KEY (source_id, id)
);
CREATE INDEX version_by_name ON version (source_id, bare_name, id);
CREATE INDEX version_by_table ON version (source_id, table_id, id);
CREATE INDEX version_by_since ON version (source_id, since);
CREATE INDEX version_by_until ON version (source_id, until);
COMMENT ON TABLE version IS 'Internal: the name and schema of each table between two DDL statements.';

CREATE TABLE span (
    source_id integer,
    table_id  integer,
    opened    bigint,
    keyspace  integer NOT NULL,
    since     bigint NOT NULL,
    until     bigint,
    ended_by  text,
    floor     bigint NOT NULL,
    copied    bigint,
    verified  bigint,
    copy      jsonb NOT NULL,
    PRIMARY KEY (source_id, table_id, opened)
);
COMMENT ON TABLE span IS 'Internal: the stretches of each table within which every change is known. See the view coverage.';

CREATE TABLE table_status (
    source_id      integer,
    table_id       integer,
    state          text NOT NULL,
    copied_percent real,
    time_left      interval,
    changes        bigint NOT NULL,
    last_change_at timestamptz,
    error          text,
    rows           bigint NOT NULL,
    PRIMARY KEY (source_id, table_id)
) WITH (fillfactor = 50);
COMMENT ON TABLE table_status IS 'Internal: see the view tables.';

CREATE TABLE prepared (
    source_id integer,
    xid       text COLLATE "C",
    part      integer,
    steps     bytea NOT NULL,
    PRIMARY KEY (source_id, xid, part)
);
COMMENT ON TABLE prepared IS 'Internal: the rows of XA transactions between PREPARE and their fate.';

CREATE TABLE redaction (
    source_id   integer NOT NULL,
    table_name  text NOT NULL,
    key         jsonb NOT NULL,
    columns     text[],
    changes     bigint NOT NULL,
    redacted_at timestamptz NOT NULL,
    redacted_by text NOT NULL
);
-- In a publication FOR ALL TABLES, a table's rows can be changed only if it has a key or this setting.
ALTER TABLE redaction REPLICA IDENTITY FULL;
COMMENT ON TABLE redaction IS 'Each call of redact: who erased which row''s values, and when.';

CREATE TABLE consumer (
    name      text COLLATE "C" PRIMARY KEY,
    source_id integer NOT NULL,
    tables    text[],
    seq       bigint NOT NULL
) WITH (fillfactor = 50);
COMMENT ON TABLE consumer IS 'Internal: see the view consumers.';

CREATE TABLE sink (
    id        integer PRIMARY KEY,
    name      text COLLATE "C" NOT NULL UNIQUE,
    source_id integer NOT NULL,
    target    text NOT NULL,
    owner     regrole NOT NULL,
    token     text NOT NULL DEFAULT gen_random_uuid(),
    tables    jsonb,
    options   jsonb NOT NULL,
    paused    boolean NOT NULL DEFAULT false,
    failure   jsonb,
    start     bigint NOT NULL,
    seq       bigint,
    kept      bigint NOT NULL,
    waits     integer NOT NULL DEFAULT 0,
    finished  boolean NOT NULL DEFAULT false,
    waiting   jsonb NOT NULL DEFAULT '[]',
    server    oid,
    stopped   jsonb NOT NULL DEFAULT '[]',
    progress  text,
    server_name text COLLATE "C"
) WITH (fillfactor = 50);
COMMENT ON TABLE sink IS 'Internal: see the view sinks.';

-- A sink's rows here outlive it, so that another can adopt its tables.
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

SELECT pg_extension_config_dump('consumer', '');
SELECT pg_extension_config_dump('sink', '');
SELECT pg_extension_config_dump('sink_table', '');
SELECT pg_extension_config_dump('sink_erasure', '');
SELECT pg_extension_config_dump('redaction', '');
SELECT pg_extension_config_dump('source', '');
SELECT pg_extension_config_dump('source_id', '');
SELECT pg_extension_config_dump('watermark', '');
SELECT pg_extension_config_dump('account', '');
SELECT pg_extension_config_dump('version', '');
SELECT pg_extension_config_dump('span', '');
SELECT pg_extension_config_dump('table_status', '');
SELECT pg_extension_config_dump('prepared', '');
-- A moment is kept as the text that names it, and is resolved against a source when it is used.

CREATE TYPE moment;
CREATE FUNCTION _moment_in(cstring) RETURNS moment LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_moment_in';
CREATE FUNCTION _moment_out(moment) RETURNS cstring LANGUAGE internal IMMUTABLE STRICT AS 'textout';
CREATE FUNCTION _moment_receive(internal) RETURNS moment LANGUAGE internal STABLE STRICT AS 'textrecv';
CREATE FUNCTION _moment_send(moment) RETURNS bytea LANGUAGE internal STABLE STRICT AS 'textsend';
CREATE TYPE moment (INPUT = _moment_in, OUTPUT = _moment_out, RECEIVE = _moment_receive, SEND = _moment_send, LIKE = text);
COMMENT ON TYPE moment IS
    'A point between two source transactions: a time, an interval ago, a seq, a binlog position, a GTID, ''before …'', ''earliest'' or ''latest''.';

CREATE CAST (text AS moment) WITH INOUT AS IMPLICIT;
CREATE CAST (varchar AS moment) WITH INOUT AS IMPLICIT;
CREATE CAST (smallint AS moment) WITH INOUT AS IMPLICIT;
CREATE CAST (integer AS moment) WITH INOUT AS IMPLICIT;
CREATE CAST (bigint AS moment) WITH INOUT AS IMPLICIT;

-- Through JSON, whose spelling of a time depends on no setting.
CREATE FUNCTION _moment(timestamptz) RETURNS moment LANGUAGE sql STABLE STRICT
    RETURN (pg_catalog.to_json($1) #>> '{}')::moment;
CREATE FUNCTION _moment(timestamp) RETURNS moment LANGUAGE sql STABLE STRICT RETURN _moment($1::timestamptz);
CREATE FUNCTION _moment(date) RETURNS moment LANGUAGE sql STABLE STRICT RETURN _moment($1::timestamptz);
CREATE FUNCTION _moment(interval) RETURNS moment LANGUAGE sql STABLE STRICT RETURN _moment(now() - greatest($1, -$1));
CREATE CAST (timestamptz AS moment) WITH FUNCTION _moment(timestamptz) AS IMPLICIT;
CREATE CAST (timestamp AS moment) WITH FUNCTION _moment(timestamp) AS IMPLICIT;
CREATE CAST (date AS moment) WITH FUNCTION _moment(date) AS IMPLICIT;
CREATE CAST (interval AS moment) WITH FUNCTION _moment(interval) AS IMPLICIT;

DO $$
DECLARE
    origin regtype;
BEGIN
    FOR origin IN SELECT castsource FROM pg_cast WHERE casttarget = 'moment'::regtype LOOP
        EXECUTE format('COMMENT ON CAST (%s AS moment) IS %L', origin, 'Lets a value of this type name a moment.');
    END LOOP;
END $$;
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
-- The worker converts what version 0.1.0 stored, as src/storage/conversion.rs explains. The old tables are no part of
-- the extension.

CREATE FUNCTION _is_converting(source_id integer) RETURNS boolean LANGUAGE sql STABLE
    RETURN to_regclass('mysql_cdc.history_' || source_id) IS NOT NULL;

-- Keeps drop_source waiting. It returns the last seq to convert, or NULL if the source was dropped.
CREATE FUNCTION _lock_conversion(chosen integer) RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared('mysql_cdc.source'::regclass::oid::integer, chosen);
    RETURN (SELECT (progress ->> 'seq')::bigint FROM mysql_cdc.watermark WHERE source_id = chosen);
END $$;

-- The last source to finish drops the two tables that all shared. The lock makes sources finish one at a time.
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
-- The feed, and tables as they stood.

-- Only the library reads stored changes. It serves them through these foreign tables, whose columns
-- src/fdw/view_columns.rs fills by name.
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

CREATE VIEW changes AS SELECT * FROM _changes;
COMMENT ON VIEW changes IS 'Every change, with whole rows before and after.';

CREATE VIEW history AS SELECT * FROM _history;
COMMENT ON VIEW history IS 'One row for each stored change. Its layout may change; programs use the view changes.';

-- The time and the first seq of the transaction that holds a moment.
CREATE FUNCTION _time_of(source_id integer, moment bigint) RETURNS timestamptz
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_time_of';
CREATE FUNCTION _txn_of(source_id integer, moment bigint) RETURNS bigint
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_txn_of';
-- Whether the library is of this SQL's version. If it is not, it reads no history.
CREATE FUNCTION _is_own_version() RETURNS boolean LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_is_own_version';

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
-- Finding an accident. The wrapper in SQL is inlined, as those in 50-reading.sql are.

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
-- Typed reads, the history of a row, and undo. The wrappers in SQL are inlined, as those in 50-reading.sql are.

CREATE FUNCTION _typed_as_of(anyelement, moment) RETURNS SETOF anyelement LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_typed_as_of';
CREATE FUNCTION as_of(foreign_table anyelement, at moment) RETURNS SETOF anyelement LANGUAGE sql STABLE
    AS 'SELECT (r).* FROM (SELECT mysql_cdc._typed_as_of($1, $2) AS r OFFSET 0) s';
COMMENT ON FUNCTION as_of(anyelement, moment) IS 'A foreign table''s typed rows at a moment: as_of(NULL::shop.orders, ''1 hour ago'').';

CREATE FUNCTION _versions(anyelement, moment, moment, OUT anyelement, OUT timestamptz, OUT timestamptz, OUT bigint, OUT bigint)
    RETURNS SETOF record LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_versions';
CREATE FUNCTION versions(foreign_table anyelement, since moment DEFAULT 'earliest', until moment DEFAULT 'latest')
    RETURNS TABLE (version anyelement, valid_from timestamptz, valid_to timestamptz, from_seq bigint, to_seq bigint)
    LANGUAGE sql STABLE AS 'SELECT (v).* FROM (SELECT mysql_cdc._versions($1, $2, $3) AS v OFFSET 0) s';
COMMENT ON FUNCTION versions IS 'Each typed row that stood at some moment of a range, and from when until when.';

CREATE FUNCTION _refresh_statements(schema text, source text) RETURNS SETOF text LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_refresh_statements';
-- It runs with the caller's rights. What a view still needs stays, and goes on to read the past.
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

CREATE FUNCTION _row_history(text, jsonb, text) RETURNS SETOF changes LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_row_history';
CREATE FUNCTION row_history(table_name text, key anycompatible, source text DEFAULT NULL) RETURNS SETOF changes LANGUAGE sql STABLE
    AS 'SELECT (c).* FROM (SELECT mysql_cdc._row_history($1, pg_catalog.to_jsonb($2), $3) AS c OFFSET 0) s';
COMMENT ON FUNCTION row_history IS 'Every change of one row, through changes of its key and of its table''s name.';

CREATE FUNCTION _blame(text, jsonb, moment, text, OUT text, OUT jsonb, OUT bigint, OUT timestamptz, OUT text, OUT text, OUT bigint, OUT text)
    RETURNS SETOF record LANGUAGE c STABLE ROWS 20 AS 'MODULE_PATHNAME', 'mysql_cdc_blame';
CREATE FUNCTION blame(table_name text, key anycompatible, at moment DEFAULT 'latest', source text DEFAULT NULL)
    RETURNS TABLE (column_name text, value jsonb, seq bigint, committed_at timestamptz, origin text, gtid text, connection_id bigint, statement text)
    LANGUAGE sql STABLE AS 'SELECT * FROM mysql_cdc._blame($1, pg_catalog.to_jsonb($2), $3, $4)';
COMMENT ON FUNCTION blame IS 'For each column of a row, the change that last set it.';

CREATE FUNCTION diff(table_name text, since moment, until moment DEFAULT 'latest', source text DEFAULT NULL)
    RETURNS TABLE (op text, key jsonb, before jsonb, after jsonb, changed text[]) LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_diff';
COMMENT ON FUNCTION diff IS 'The net changes of a table between two moments.';

CREATE FUNCTION schema_as_of(table_name text, at moment DEFAULT 'latest', source text DEFAULT NULL)
    RETURNS TABLE (ordinal integer, column_name text, mysql_type text, nullable boolean, key_ordinal integer)
    LANGUAGE c STABLE ROWS 20 AS 'MODULE_PATHNAME', 'mysql_cdc_schema_as_of';
COMMENT ON FUNCTION schema_as_of IS 'A table''s columns at a moment.';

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

CREATE FUNCTION replay_sql(since moment, until moment, tables text[] DEFAULT NULL, source text DEFAULT NULL)
    RETURNS SETOF text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_replay_sql';
COMMENT ON FUNCTION replay_sql IS 'A script for MySQL that makes the changes between two moments again, in one transaction.';

CREATE VIEW transactions AS SELECT * FROM _transactions;
COMMENT ON VIEW transactions IS 'Each of MySQL''s transactions, with the tables that it changed and how much. It serves to find an accident.';
-- Tables as they were, as scripts for MySQL. The wrapper in SQL is inlined, as those in 50-reading.sql are.

CREATE FUNCTION create_table_sql(table_name text, at moment DEFAULT 'latest', source text DEFAULT NULL)
    RETURNS SETOF text LANGUAGE c STABLE ROWS 10 AS 'MODULE_PATHNAME', 'mysql_cdc_create_table_sql';
COMMENT ON FUNCTION create_table_sql IS 'A script for MySQL that creates a table, with its whole definition, as it was at a moment.';

CREATE FUNCTION _dump_sql(moment, text[], text, text) RETURNS SETOF text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_dump_sql';
CREATE FUNCTION dump_sql(at moment DEFAULT 'latest', tables text[] DEFAULT NULL, source text DEFAULT NULL, database text DEFAULT NULL)
    RETURNS SETOF text LANGUAGE sql STABLE AS 'SELECT mysql_cdc._dump_sql($1, $2, $3, $4)';
COMMENT ON FUNCTION dump_sql IS 'A script for MySQL that creates tables, with their rows, as they were at a moment.';
-- Giving history up, and erasing values from it.

-- Who has yet to read the history after a moment.
CREATE VIEW _readers AS
    SELECT source_id, 'Consumer' AS kind, name, seq FROM consumer
    UNION ALL
    SELECT source_id, 'Sink', name, kept FROM sink WHERE NOT finished;

-- Makes sure that a new reader's start is kept. The write makes a prune with an older snapshot fail.
CREATE FUNCTION _keep_from(chosen integer, place bigint) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE mysql_cdc.source SET horizon = horizon WHERE id = chosen AND horizon <= place;
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('the source has no history at %s', place),
            DETAIL = 'It was pruned meanwhile.', HINT = 'Try again, or start later.';
    END IF;
END $$;

CREATE FUNCTION prune(before moment, source text DEFAULT NULL) RETURNS void
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'mysql_cdc_prune';
COMMENT ON FUNCTION prune IS 'Gives up the history before a moment, once consumers and sinks have read it. Every later moment still answers.';

CREATE FUNCTION compact(source text DEFAULT NULL) RETURNS void
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'mysql_cdc_compact';
COMMENT ON FUNCTION compact IS 'Packs all that is not yet packed, and frees all that was pruned. The worker does both by itself in time.';

CREATE FUNCTION _stored_bytes(source_id integer, table_id integer) RETURNS bigint
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'mysql_cdc_stored_bytes';

CREATE FUNCTION _redact(table_name text, key jsonb, columns text[], source text) RETURNS bigint
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'mysql_cdc_redact';

-- The key becomes JSON with the caller's rights, as that may run a cast of the caller's.
CREATE FUNCTION redact(table_name text, key anycompatible, columns text[] DEFAULT NULL, source text DEFAULT NULL)
    RETURNS bigint LANGUAGE sql AS 'SELECT mysql_cdc._redact($1, pg_catalog.to_jsonb($2), $3, $4)';
COMMENT ON FUNCTION redact IS 'Erases one row''s values and statements from the history. Returns the number of changes that it rewrote.';

CREATE FUNCTION redact_matching(table_name text, match jsonb, columns text[] DEFAULT NULL, source text DEFAULT NULL) RETURNS bigint
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'mysql_cdc_redact_matching';
COMMENT ON FUNCTION redact_matching IS 'Does what redact does, for each row that ever had these values, in a table without a key too.';
-- Named places in the feed.

CREATE FUNCTION _place(start_at moment, source text) RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_place';
CREATE FUNCTION _selection(tables text[], source text) RETURNS text[] LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_selection';
CREATE FUNCTION _batch_end(source_id integer, place bigint, tables text[], max_rows integer) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_batch_end';
CREATE FUNCTION _changes_between(source_id integer, place bigint, tables text[], last bigint) RETURNS SETOF changes
    LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_changes_between';

CREATE FUNCTION add_consumer(name text, source text DEFAULT NULL, tables text[] DEFAULT NULL, start_at moment DEFAULT 'earliest')
    RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen constant integer := mysql_cdc._source_id(source);
    selection constant text[] := mysql_cdc._selection(tables, source);
    place constant bigint := mysql_cdc._place(start_at, source);
BEGIN
    IF coalesce(btrim(name), '') = '' OR octet_length(name) > 63 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'invalid name for a consumer', DETAIL = 'A name has 1 to 63 bytes.',
            HINT = 'Give the name first, then the source.';
    END IF;
    PERFORM mysql_cdc._keep_from(chosen, place);
    INSERT INTO mysql_cdc.consumer VALUES (name, chosen, selection, place) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE duplicate_object USING MESSAGE = format('consumer "%s" already exists', name), DETAIL = 'It keeps its place.',
            HINT = 'Choose another name, or remove it with mysql_cdc.drop_consumer().';
    END IF;
END $$;
COMMENT ON FUNCTION add_consumer IS 'Names a place in the feed. The history that it has not read is not pruned.';

-- With `exclusive`, waits for any other transaction that is moving it.
CREATE FUNCTION _consumer(name text, exclusive boolean) RETURNS consumer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own mysql_cdc.consumer;
BEGIN
    IF exclusive THEN
        SELECT * INTO own FROM mysql_cdc.consumer c WHERE c.name = _consumer.name FOR UPDATE;
    ELSE
        SELECT * INTO own FROM mysql_cdc.consumer c WHERE c.name = _consumer.name;
    END IF;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('consumer "%s" does not exist', name),
            DETAIL = 'It was never added, or was dropped.', HINT = 'The view mysql_cdc.consumers lists them.';
    END IF;
    RETURN own;
END $$;

CREATE FUNCTION drop_consumer(name text) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM mysql_cdc._consumer(name, true);
    DELETE FROM mysql_cdc.consumer c WHERE c.name = drop_consumer.name;
END $$;
COMMENT ON FUNCTION drop_consumer IS 'Forgets a consumer''s place.';

CREATE FUNCTION _next_place(own consumer, max_rows integer) RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF coalesce(max_rows, 0) < 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'invalid max_rows', DETAIL = 'It must be 1 or more.', HINT = 'Leave it out for 10000.';
    END IF;
    RETURN mysql_cdc._batch_end(own.source_id, own.seq, own.tables, max_rows);
END $$;

CREATE FUNCTION consume(name text, max_rows integer DEFAULT 10000) RETURNS SETOF changes
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own constant mysql_cdc.consumer := mysql_cdc._consumer(name, true);
    place constant bigint := mysql_cdc._next_place(own, max_rows);
BEGIN
    RETURN QUERY SELECT * FROM mysql_cdc._changes_between(own.source_id, own.seq, own.tables, place);
    UPDATE mysql_cdc.consumer c SET seq = place WHERE c.name = own.name AND c.seq < place;
END $$;
COMMENT ON FUNCTION consume IS 'A consumer''s next whole transactions. Its place moves past them in the caller''s transaction.';

CREATE FUNCTION peek(name text, max_rows integer DEFAULT 10000) RETURNS SETOF changes
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own constant mysql_cdc.consumer := mysql_cdc._consumer(name, false);
    place constant bigint := mysql_cdc._next_place(own, max_rows);
BEGIN
    RETURN QUERY SELECT * FROM mysql_cdc._changes_between(own.source_id, own.seq, own.tables, place);
    -- With no row, the caller has no seq to advance to, and other tables' changes would be kept for ever.
    IF NOT FOUND AND place > own.seq AND NOT current_setting('transaction_read_only')::boolean THEN
        UPDATE mysql_cdc.consumer c SET seq = place
        WHERE c.name = (SELECT o.name FROM mysql_cdc.consumer o WHERE (o.name, o.seq) = (own.name, own.seq) FOR UPDATE SKIP LOCKED);
    END IF;
END $$;
COMMENT ON FUNCTION peek IS 'A consumer''s next whole transactions, which it gives again until advance is called.';

CREATE FUNCTION advance(name text, seq bigint) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own constant mysql_cdc.consumer := mysql_cdc._consumer(name, true);
BEGIN
    IF seq > greatest(own.seq, (SELECT w.seq FROM mysql_cdc.watermark w WHERE w.source_id = own.source_id)) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('cannot advance consumer "%s" to %s', name, seq),
            DETAIL = 'The history does not reach that far.', HINT = 'Pass the seq of the last change that was delivered.';
    END IF;
    UPDATE mysql_cdc.consumer c SET seq = advance.seq WHERE c.name = own.name AND c.seq < advance.seq;
END $$;
COMMENT ON FUNCTION advance IS 'Moves a consumer''s place past the change with this seq. It never moves back.';

-- The age of the oldest change after a place, or 0. It is NULL while the history cannot be read.
CREATE FUNCTION _lag(source_id integer, place bigint) RETURNS double precision
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp RETURN CASE
    WHEN NOT EXISTS (SELECT FROM watermark w WHERE w.source_id = _lag.source_id AND w.seq > place) THEN 0
    WHEN _is_own_version() AND NOT _is_converting(source_id)
    THEN greatest(round(extract(epoch FROM clock_timestamp() - _time_of(source_id, place + 1)), 3), 0.001) END;

CREATE VIEW consumers AS
    SELECT c.name::text COLLATE "default" AS name, w.source, c.seq, _lag(c.source_id, c.seq) AS lag_seconds, c.tables
    FROM consumer c JOIN watermark w USING (source_id);
COMMENT ON VIEW consumers IS 'Each consumer''s place in the feed, and the age of the oldest change after it.';

-- The wrapper is inlined, so a scan of the feed fetches just these columns and builds no whole row.
CREATE FUNCTION _debezium(text, text, bigint, bigint, timestamptz, text, jsonb, jsonb, text, text, bigint, text, text) RETURNS jsonb
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_debezium';
CREATE FUNCTION debezium(change changes, big_numbers text DEFAULT 'number') RETURNS jsonb LANGUAGE sql STABLE
    AS 'SELECT mysql_cdc._debezium($1.source, $1.table_name, $1.seq, $1.txn, $1.committed_at, coalesce($1.ddl_kind, $1.op),
                                   $1.before, $1.after, $1.position, $1.gtid, $1.connection_id, $1.statement, $2)';
COMMENT ON FUNCTION debezium IS 'A change in Debezium''s envelope, or NULL for one that has none.';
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
-- Two roles, and nothing for PUBLIC. Roles belong to the cluster, so another database may have made them already.

DO $$
BEGIN
    IF to_regrole('mysql_cdc_reader') IS NULL THEN
        CREATE ROLE mysql_cdc_reader;
        COMMENT ON ROLE mysql_cdc_reader IS 'Reads all history and health of mysql_cdc.';
    END IF;
    IF to_regrole('mysql_cdc_admin') IS NULL THEN
        CREATE ROLE mysql_cdc_admin IN ROLE mysql_cdc_reader;
        COMMENT ON ROLE mysql_cdc_admin IS 'Manages the sources of mysql_cdc.';
    END IF;
END $$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA mysql_cdc FROM PUBLIC;
-- These touch no data. Whoever may read a foreign table needs them to name a moment.
GRANT EXECUTE ON FUNCTION _moment(timestamptz), _moment(timestamp), _moment(date), _moment(interval), _moment_in TO PUBLIC;
-- They check the caller's grant on the foreign table.
GRANT EXECUTE ON FUNCTION as_of(anyelement, moment), _typed_as_of, versions, _versions TO PUBLIC;

GRANT USAGE ON SCHEMA mysql_cdc TO mysql_cdc_reader;
GRANT SELECT ON history, changes, watermark, sources, tables, coverage, transactions, metrics, redaction, consumers, sinks
    TO mysql_cdc_reader;
GRANT EXECUTE ON FUNCTION changes_since, _changes_since, as_of(text, moment, text), _as_of, row_as_of, _row_as_of, wait_for,
    row_history, _row_history, blame, _blame, diff, schema_as_of, undo_sql, undo_transaction, replay_sql,
    refresh_foreign_tables, _refresh_statements,
    activity, burst_changes, _burst_changes, change_counts,
    undo_changes, undo_conflicts,
    create_table_sql, dump_sql, _dump_sql,
    consume, peek, advance, debezium, _debezium,
    capture_health, _workers, _time, _time_of, _txn_of, _lag, _stored_bytes, _sink_progress TO mysql_cdc_reader;

GRANT USAGE ON FOREIGN DATA WRAPPER mysql_cdc, mysql_cdc_sink TO mysql_cdc_admin;
GRANT SELECT ON _servers TO mysql_cdc_admin;
GRANT EXECUTE ON FUNCTION preflight, discover, add_source, alter_source, start, sync, verify, pause, resume, acknowledge, drop_source, prune, compact, redact, _redact, redact_matching,
    binlog_events, _binlog_events, write_binlog,
    add_consumer, drop_consumer, add_sink, alter_sink, pause_sink, resume_sink, drop_sink, _prepare_schema,
    _create_server, _progress TO mysql_cdc_admin;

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
