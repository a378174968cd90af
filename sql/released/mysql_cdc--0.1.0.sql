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
    given_up     bigint NOT NULL DEFAULT 0
);
CREATE SEQUENCE source_id AS integer;
COMMENT ON TABLE source IS 'Internal: one row for each source. Programs use the view sources.';
COMMENT ON SEQUENCE source_id IS 'Internal: numbers the sources and the sinks.';

-- Left out of dumps, so that a restored source or sink stays paused until it is resumed.
CREATE TABLE live (source_id integer PRIMARY KEY);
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
    freed         bigint NOT NULL DEFAULT 0,
    skip_incident bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);
COMMENT ON TABLE watermark IS 'How far each source is captured. It may lag, and never leads the history.';

-- These three get a partition for each source. Their indexes are made on each partition, as a dump restores no other.
CREATE TABLE history (
    seq       bigint NOT NULL,
    txn       bigint NOT NULL,
    source_id integer NOT NULL,
    version   integer NOT NULL,
    op        "char" NOT NULL,
    origin    "char" NOT NULL,
    key       bytea,
    image     jsonb,
    previous  jsonb
) PARTITION BY LIST (source_id);
COMMENT ON TABLE history IS 'One row for each change. Its layout may change; programs use the view changes.';

CREATE TABLE transaction (
    seq           bigint NOT NULL,
    committed_at  timestamptz NOT NULL,
    binlog_pos    bigint NOT NULL,
    gtid_number   bigint,
    connection_id bigint,
    source_id     integer NOT NULL,
    segment       integer NOT NULL,
    has_gtid      boolean NOT NULL
) PARTITION BY LIST (source_id);
COMMENT ON TABLE transaction IS 'Internal: the facts about each transaction, under its first seq.';

CREATE TABLE lookup (
    source_id integer NOT NULL,
    entry     bytea NOT NULL
) PARTITION BY LIST (source_id);
COMMENT ON TABLE lookup IS 'Internal: finds present rows by foreign key, or by content in a table without a key.';

CREATE TABLE segment (
    source_id   integer,
    id          integer,
    binlog_file text NOT NULL,
    gtid_prefix text,
    gtid_number bigint,
    gtid_set    text,
    PRIMARY KEY (source_id, id)
);
COMMENT ON TABLE segment IS 'Internal: the binlog file and run of GTIDs that neighbouring transactions share.';

CREATE TABLE statement (
    source_id integer,
    last_seq  bigint,
    first_seq bigint NOT NULL,
    text      text NOT NULL,
    PRIMARY KEY (source_id, last_seq)
);
COMMENT ON TABLE statement IS 'Internal: the statement behind a range of changes.';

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
    added          bigint NOT NULL,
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
    server    oid
) WITH (fillfactor = 50);
COMMENT ON TABLE sink IS 'Internal: see the view sinks.';

CREATE TABLE sink_table (
    sink_id  integer,
    table_id integer,
    body     json NOT NULL,
    PRIMARY KEY (sink_id, table_id)
);
COMMENT ON TABLE sink_table IS 'Internal: the shape in which a mirror holds each table, and the moment of its rows.';

CREATE TABLE mirror (
    sink_id  integer,
    relation regclass,
    PRIMARY KEY (sink_id, relation)
);
COMMENT ON TABLE mirror IS 'Internal: the tables that each mirror made, and alone may write to.';

SELECT pg_extension_config_dump('consumer', '');
SELECT pg_extension_config_dump('sink', '');
SELECT pg_extension_config_dump('sink_table', '');
SELECT pg_extension_config_dump('mirror', '');
SELECT pg_extension_config_dump('redaction', '');
SELECT pg_extension_config_dump('source', '');
SELECT pg_extension_config_dump('source_id', '');
SELECT pg_extension_config_dump('watermark', '');
SELECT pg_extension_config_dump('segment', '');
SELECT pg_extension_config_dump('statement', '');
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
-- What a worker reads and writes besides the history itself. Only a superuser may call these.

CREATE FUNCTION _time(microseconds jsonb) RETURNS timestamptz LANGUAGE sql STABLE STRICT
    RETURN timestamptz 'epoch' + (microseconds #>> '{}' || ' us')::interval;

CREATE VIEW _runnable AS
    SELECT o.id, o.name, s.oid AS server, s.owner, s.options, NULL::text[] AS source_options
    FROM source o JOIN live l ON l.source_id = o.id JOIN _servers s USING (name) WHERE NOT o.paused AND o.failure IS NULL
    UNION ALL
    SELECT k.id, k.name, s.oid, s.owner, s.options,
           coalesce((SELECT s.options || '{user=-}' FROM source o JOIN _servers s USING (name) WHERE o.id = k.source_id), '{}')
    FROM sink k JOIN live l ON l.source_id = k.id LEFT JOIN _all_servers s ON s.name = k.name AND s.is_sink AND k.target = 'mysql'
    WHERE NOT k.paused AND NOT k.finished AND k.failure IS NULL;

-- NULL if the source or sink is not to run. After a change of owner, the one mapping that there is still serves.
CREATE FUNCTION _settings(chosen integer) RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared('mysql_cdc.source'::regclass::oid::integer, chosen);
    RETURN (SELECT json_build_object('name', r.name, 'source_options', r.source_options, 'options', coalesce(r.options, '{}') || (
                SELECT m.umoptions FROM pg_user_mapping m WHERE m.umserver = r.server
                ORDER BY m.umuser = r.owner DESC, m.umuser = 0 DESC, m.oid LIMIT 1))
            FROM mysql_cdc._runnable r WHERE r.id = chosen);
END $$;

CREATE FUNCTION _fail(chosen integer, cause jsonb) RETURNS void LANGUAGE sql BEGIN ATOMIC
    UPDATE source SET failure = cause WHERE id = chosen;
    UPDATE sink SET failure = cause WHERE id = chosen;
END;

CREATE FUNCTION _load(chosen integer) RETURNS json LANGUAGE sql STABLE RETURN (
    SELECT json_build_object(
        'progress', w.progress, 'catalog', w.catalog, 'skips', w.skips, 'seed', o.seed,
        'versions', (SELECT coalesce(json_agg(v.body), '[]') FROM version v WHERE v.source_id = chosen AND v.until IS NULL),
        'sizes', (SELECT coalesce(json_agg(json_build_array(t.table_id, t.rows, t.added, t.changes)), '[]') FROM table_status t
                  WHERE t.source_id = chosen AND t.state <> 'dropped'),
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
        progress = (saved ->> 'progress')::json, catalog = coalesce((saved ->> 'catalog')::json, catalog),
        skips = coalesce(nullif(saved -> 'skips', 'null'), skips), incidents = incidents + fresh,
        skip_incident = CASE WHEN saved -> 'skips' IN ('null', skips) THEN skip_incident ELSE incidents + fresh END,
        gap = coalesce(saved ->> 'gap', gap), gap_incident = CASE WHEN saved ->> 'gap' IS NULL THEN gap_incident ELSE incidents + fresh END
    WHERE source_id = chosen RETURNING source INTO STRICT name;
    IF saved -> 'catalog' <> 'null' THEN
        UPDATE mysql_cdc.source SET seed = NULL WHERE id = chosen AND seed IS NOT NULL;
    END IF;
    IF saved -> 'versions' <> '[]' THEN
        INSERT INTO mysql_cdc.version
        SELECT chosen, v.id, v.table_id, v.since, NULL, v.captured, v.name, v.bare_name, v.columns, v.key_columns, v.body::json,
               decode(v.key_prefix, 'hex')
        FROM jsonb_to_recordset(saved -> 'versions') v (
            id integer, table_id integer, since bigint, captured boolean, name text, bare_name text, columns text[], key_columns text[],
            body text, key_prefix text);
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
    IF saved -> 'tables' <> '[]' THEN
        INSERT INTO mysql_cdc.table_status AS old
        SELECT chosen, table_id, state, copied_percent, make_interval(secs => round(seconds_left)), changes, mysql_cdc._time(last_change_at), error,
               rows, added
        FROM jsonb_to_recordset(saved -> 'tables') t (
            table_id integer, state text, copied_percent real, seconds_left real, changes bigint, last_change_at jsonb, error text,
            rows bigint, added bigint)
        ON CONFLICT (source_id, table_id) DO UPDATE
        SET (state, copied_percent, time_left, error, rows) = (excluded.state, excluded.copied_percent, excluded.time_left, excluded.error, excluded.rows),
            changes = greatest(old.changes, excluded.changes), added = excluded.added,
            last_change_at = coalesce(excluded.last_change_at, old.last_change_at);
    END IF;
    IF notify THEN
        PERFORM pg_notify('mysql_cdc', name);
    END IF;
END $$;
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
    WHERE h.op <> 'v';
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
-- Typed reads, the story of a row, and undo. The wrappers in SQL are inlined, as those in 50-reading.sql are.

CREATE FUNCTION as_of(foreign_table anyelement, at moment) RETURNS SETOF anyelement
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_typed_as_of';
COMMENT ON FUNCTION as_of(anyelement, moment) IS 'A foreign table''s typed rows at a moment: as_of(NULL::shop.orders, ''1 hour ago'').';

CREATE FUNCTION _row_history(text, jsonb, text) RETURNS SETOF changes LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_row_history';
CREATE FUNCTION row_history(table_name text, key anycompatible, source text DEFAULT NULL) RETURNS SETOF changes LANGUAGE sql STABLE
    AS 'SELECT * FROM mysql_cdc._row_history($1, pg_catalog.to_jsonb($2), $3)';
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

CREATE FUNCTION undo_sql(since moment, until moment, tables text[] DEFAULT NULL, source text DEFAULT NULL, on_conflict text DEFAULT 'refuse')
    RETURNS SETOF text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_undo_sql';
COMMENT ON FUNCTION undo_sql IS 'A script for MySQL that takes back the changes between two moments, in one transaction.';

CREATE FUNCTION undo_transaction(txn moment, tables text[] DEFAULT NULL, source text DEFAULT NULL, on_conflict text DEFAULT 'refuse')
    RETURNS SETOF text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_undo_transaction';
COMMENT ON FUNCTION undo_transaction IS 'A script for MySQL that takes back the one transaction that a seq or GTID names.';

CREATE FUNCTION replay_sql(since moment, until moment, tables text[] DEFAULT NULL, source text DEFAULT NULL)
    RETURNS SETOF text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'mysql_cdc_replay_sql';
COMMENT ON FUNCTION replay_sql IS 'A script for MySQL that makes the changes between two moments again, in one transaction.';

CREATE VIEW transactions AS
    SELECT w.source, t.seq AS txn, t.committed_at, g.binlog_file || ':' || t.binlog_pos AS position,
           CASE WHEN t.has_gtid THEN g.gtid_prefix || t.gtid_number END AS gtid, t.connection_id, c.tables, c.inserts, c.updates, c.deletes
    FROM transaction t
    JOIN watermark w ON w.source_id = t.source_id AND t.seq <= w.seq
    JOIN source o ON o.id = t.source_id AND t.seq > o.horizon
    JOIN segment g ON (g.source_id, g.id) = (t.source_id, t.segment),
    LATERAL (
        SELECT array_agg(DISTINCT v.name) AS tables, sum(h.inserts)::bigint AS inserts, sum(h.updates)::bigint AS updates, sum(h.deletes)::bigint AS deletes
        FROM (SELECT h.version, count(*) FILTER (WHERE op = 'i') AS inserts, count(*) FILTER (WHERE op IN ('u', 'k')) AS updates,
                     count(*) FILTER (WHERE op = 'd') AS deletes
              FROM history h
              WHERE h.source_id = t.source_id AND h.origin IN ('b', 'c') AND h.op <> 'g' AND h.seq >= t.seq
                AND h.seq <= coalesce((SELECT min(n.seq) - 1 FROM transaction n WHERE n.source_id = t.source_id AND n.seq > t.seq), w.seq)
              GROUP BY h.version) h
        JOIN version v ON (v.source_id, v.id) = (t.source_id, h.version)
        HAVING count(*) > 0) c;
COMMENT ON VIEW transactions IS 'Each of MySQL''s transactions, with the tables that it changed and how much. It serves to find an accident.';
-- Giving history up, and erasing values from it.

CREATE FUNCTION _resolve(at moment, source text) RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_resolve';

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

-- Moves the horizon towards what is given up, as far as all readers have come, and never into a transaction.
CREATE FUNCTION _give_up(chosen integer, moment bigint, waits boolean) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    place bigint;
BEGIN
    IF waits THEN
        PERFORM FROM mysql_cdc.source WHERE id = chosen FOR UPDATE;
    ELSE
        PERFORM FROM mysql_cdc.source WHERE id = chosen AND greatest(given_up, moment) > horizon FOR UPDATE SKIP LOCKED;
    END IF;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    moment := greatest(moment, (SELECT given_up FROM mysql_cdc.source WHERE id = chosen));
    place := (SELECT min(r.seq) FROM mysql_cdc._readers r WHERE r.source_id = chosen);
    place := CASE WHEN place < moment THEN (SELECT max(t.seq) - 1 FROM mysql_cdc.transaction t WHERE t.source_id = chosen AND t.seq <= place + 1)
                  ELSE moment END;
    UPDATE mysql_cdc.source SET given_up = moment, horizon = greatest(horizon, place) WHERE id = chosen AND (given_up < moment OR horizon < place);
END $$;

CREATE FUNCTION prune(before moment, source text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen constant integer := mysql_cdc._source_id(source);
    moment constant bigint := mysql_cdc._resolve(before, source);
BEGIN
    PERFORM mysql_cdc._give_up(chosen, moment, true), mysql_cdc._wake(chosen);
END $$;
COMMENT ON FUNCTION prune IS 'Gives up the history before a moment, once consumers and sinks have read it. Every later moment still answers.';

-- Frees a little of what lies before the horizon, and says whether there is more. Each key keeps its last row there,
-- if that left it one. So each row passed frees the one before it, and the work is that of the rows given up.
CREATE FUNCTION _free(chosen integer) RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    step constant integer := 10000;
    history constant text := 'mysql_cdc.history_' || chosen;
    stripes constant bytea[] := ARRAY['\x00', '\x01', '\x02', '\x03'];
    horizon bigint;
    freed bigint;
    upto bigint;
    dead bytea;
    deleted bigint;
BEGIN
    SELECT o.horizon, w.freed INTO horizon, freed FROM mysql_cdc.source o JOIN mysql_cdc.watermark w ON w.source_id = o.id WHERE o.id = chosen;
    IF freed >= horizon THEN
        RETURN false;
    END IF;
    upto := least(freed + step, horizon);
    IF upto = horizon THEN
        FOR dead IN SELECT v.key_prefix FROM mysql_cdc.version v WHERE v.source_id = chosen
                    GROUP BY 1 HAVING every(coalesce(v.until <= horizon, false)) LOOP
            EXECUTE format($sql$
                DELETE FROM %1$s WHERE ctid = ANY (ARRAY (
                    SELECT h.ctid FROM unnest($1) stripe,
                        LATERAL (SELECT ctid FROM %1$s WHERE key >= stripe || $2 AND key < stripe || $3 LIMIT $4) h
                    LIMIT $4)) $sql$, history) USING stripes, dead, dead || '\xff'::bytea, step;
            GET DIAGNOSTICS deleted = ROW_COUNT;
            IF deleted = step THEN
                RETURN true;
            END IF;
            DELETE FROM mysql_cdc.version v WHERE v.source_id = chosen AND v.key_prefix = dead;
        END LOOP;
        DELETE FROM mysql_cdc.span s WHERE s.source_id = chosen AND s.until <= horizon
            AND (EXISTS (SELECT FROM mysql_cdc.span n WHERE (n.source_id, n.table_id) = (chosen, s.table_id) AND n.opened > s.opened AND n.opened <= horizon)
                 OR NOT EXISTS (SELECT FROM mysql_cdc.version v WHERE (v.source_id, v.table_id) = (chosen, s.table_id)));
        DELETE FROM mysql_cdc.table_status t WHERE t.source_id = chosen
            AND NOT EXISTS (SELECT FROM mysql_cdc.version v WHERE (v.source_id, v.table_id) = (chosen, t.table_id));
    END IF;
    EXECUTE format($sql$
        DELETE FROM %1$s WHERE ctid = ANY (ARRAY (
            SELECT p.ctid FROM %1$s h, LATERAL (
                SELECT p.ctid FROM unnest($3) stripe, LATERAL (
                    SELECT ctid, seq FROM %1$s p WHERE p.key = stripe || substr(h.key, 2) AND p.seq < h.seq ORDER BY p.seq DESC LIMIT 1) p
                ORDER BY p.seq DESC LIMIT 1) p
            WHERE h.seq > $1 AND h.seq <= $2
            UNION ALL
            SELECT ctid FROM %1$s WHERE seq > $1 AND seq <= $2 AND op NOT IN ('i', 'u', 'k', 's'))) $sql$, history) USING freed, upto, stripes;
    DELETE FROM mysql_cdc.statement s WHERE s.source_id = chosen AND s.last_seq > freed AND s.last_seq <= upto;
    -- The transaction that ends at the horizon stays, as it tells the horizon's time and position.
    WITH kept AS (SELECT t.seq, t.segment FROM mysql_cdc.transaction t WHERE t.source_id = chosen AND t.seq <= upto ORDER BY t.seq DESC LIMIT 1),
    segments AS (DELETE FROM mysql_cdc.segment g WHERE g.source_id = chosen AND g.id < (SELECT segment FROM kept))
    DELETE FROM mysql_cdc.transaction t WHERE t.source_id = chosen AND t.seq < (SELECT seq FROM kept);
    UPDATE mysql_cdc.watermark SET freed = upto WHERE source_id = chosen;
    RETURN upto < horizon;
END $$;

CREATE FUNCTION _redactions(table_name text, key jsonb, columns text[], source text, OUT seq bigint, OUT name text, OUT names text[])
    RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_redactions';

CREATE FUNCTION _redact(table_name text, key jsonb, columns text[], source text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen constant integer := mysql_cdc._source_id(source);
    change record;
    erased bigint := 0;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'redact needs the isolation level READ COMMITTED',
            DETAIL = 'An older snapshot would miss the newest changes.', HINT = 'Call it in a transaction of its own.';
    END IF;
    FOR change IN SELECT * FROM mysql_cdc._redactions(table_name, key, columns, source) LOOP
        UPDATE mysql_cdc.history h
        SET image = h.image || (SELECT coalesce(jsonb_object_agg(n, '{"$redacted": true}'::jsonb), '{}') FROM unnest(change.names) n),
            previous = h.previous || (SELECT coalesce(jsonb_object_agg(n, '{"$redacted": true}'::jsonb), '{}') FROM unnest(change.names) n WHERE h.previous ? n)
        WHERE h.source_id = chosen AND h.seq = change.seq;
        DELETE FROM mysql_cdc.statement s WHERE s.source_id = chosen AND s.first_seq <= change.seq AND s.last_seq = (
            SELECT min(n.last_seq) FROM mysql_cdc.statement n WHERE n.source_id = chosen AND n.last_seq >= change.seq);
        erased := erased + 1;
        table_name := change.name;
    END LOOP;
    INSERT INTO mysql_cdc.redaction VALUES (chosen, table_name, key, columns, erased, now(), session_user);
    RETURN erased;
END $$;

-- The key becomes JSON with the caller's rights, as that may run a cast of the caller's.
CREATE FUNCTION redact(table_name text, key anycompatible, columns text[] DEFAULT NULL, source text DEFAULT NULL)
    RETURNS bigint LANGUAGE sql AS 'SELECT mysql_cdc._redact($1, pg_catalog.to_jsonb($2), $3, $4)';
COMMENT ON FUNCTION redact IS 'Erases one row''s values and statements from the history. Returns the number of changes that it rewrote.';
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

-- The age of the oldest change after a place, or 0.
CREATE FUNCTION _lag(source_id integer, place bigint) RETURNS double precision
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp RETURN coalesce((
    SELECT greatest(round(extract(epoch FROM clock_timestamp() - t.committed_at), 3), 0.001)
    FROM watermark w, LATERAL (SELECT t.committed_at FROM transaction t WHERE t.source_id = w.source_id AND t.seq <= place + 1
                               ORDER BY t.seq DESC LIMIT 1) t
    WHERE w.source_id = _lag.source_id AND w.seq > place), 0);

CREATE VIEW consumers AS
    SELECT c.name::text COLLATE "default" AS name, w.source, c.seq, _lag(c.source_id, c.seq) AS lag_seconds, c.tables
    FROM consumer c JOIN watermark w USING (source_id);
COMMENT ON VIEW consumers IS 'Each consumer''s place in the feed, and the age of the oldest change after it.';

-- As a string, each number that a double cannot give back.
CREATE FUNCTION _quote_big_numbers(document jsonb) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE STRICT
    SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1 AS $$
BEGIN
    RETURN CASE jsonb_typeof(document)
        WHEN 'object' THEN (SELECT coalesce(jsonb_object_agg(key, CASE WHEN jsonb_typeof(value) = 'string' THEN value
                                                                       ELSE mysql_cdc._quote_big_numbers(value) END), '{}')
                            FROM jsonb_each(document))
        WHEN 'array' THEN (SELECT coalesce(jsonb_agg(mysql_cdc._quote_big_numbers(value) ORDER BY place), '[]')
                           FROM jsonb_array_elements(document) WITH ORDINALITY e (value, place))
        WHEN 'number' THEN CASE WHEN abs(document::numeric) > 9007199254740991 THEN to_jsonb(document::text)
                                WHEN document::numeric = document::float8::text::numeric THEN document
                                ELSE to_jsonb(document::text) END
        ELSE document END;
END $$;

CREATE FUNCTION debezium(change changes, big_numbers text DEFAULT 'number') RETURNS jsonb
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    op constant text := CASE coalesce(change.ddl_kind, change.op) WHEN 'insert' THEN 'c' WHEN 'update' THEN 'u' WHEN 'delete' THEN 'd'
                                                                  WHEN 'snapshot' THEN 'r' WHEN 'truncate' THEN 't' END;
    names constant text[] := regexp_match(change.table_name, '^(?:`((?:[^`]|``)*)`|([^.`]*))\.(?:`((?:[^`]|``)*)`|([^.`]*))$');
    place constant text[] := regexp_match(change.position, '^(.*):(\d+)$');
    micros constant bigint := extract(epoch FROM change.committed_at) * 1000000;
    images jsonb := jsonb_build_object('before', change.before, 'after', change.after);
BEGIN
    CASE lower(btrim(big_numbers))
        WHEN 'number' THEN NULL;
        WHEN 'string' THEN images := mysql_cdc._quote_big_numbers(images);
        ELSE RAISE invalid_parameter_value USING MESSAGE = 'invalid big_numbers', DETAIL = 'It must be number or string.',
            HINT = 'Choose string for a reader that holds each number as a double.';
    END CASE;
    RETURN CASE WHEN op IS NOT NULL THEN images || jsonb_build_object(
        'op', op, 'ts_ms', micros / 1000, 'ts_us', micros, 'transaction', NULL,
        'source', jsonb_build_object(
            'connector', 'mysql', 'name', change.source, 'ts_ms', micros / 1000, 'ts_us', micros, 'snapshot', (op = 'r')::text,
            'db', coalesce(replace(names[1], '``', '`'), names[2]), 'table', coalesce(replace(names[3], '``', '`'), names[4]),
            'gtid', change.gtid, 'file', place[1], 'pos', place[2]::bigint, 'row', change.seq - change.txn,
            'sequence', change.seq::text, 'thread', change.connection_id, 'query', change.statement)) END;
END $$;
COMMENT ON FUNCTION debezium IS 'A change in Debezium''s envelope, or NULL for one that has none.';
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

CREATE FUNCTION _register_sink(facts jsonb, owner regrole) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new constant mysql_cdc.sink := jsonb_populate_record(NULL::mysql_cdc.sink, facts);
    id constant integer := nextval('mysql_cdc.source_id');
BEGIN
    IF NOT pg_has_role(session_user, owner, 'MEMBER') THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for a sink of %s', owner),
            DETAIL = 'It would write with rights that this session does not have.', HINT = 'Call add_sink directly.';
    END IF;
    PERFORM mysql_cdc._keep_from(new.source_id, new.start);
    INSERT INTO mysql_cdc.sink (id, name, source_id, target, owner, tables, options, start, kept)
    VALUES (id, new.name, new.source_id, new.target, owner, new.tables, new.options, new.start, new.start) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE duplicate_object USING MESSAGE = format('sink "%s" already exists', new.name), DETAIL = 'It was left as it is.',
            HINT = 'Choose another name, or remove it with mysql_cdc.drop_sink().';
    END IF;
    INSERT INTO mysql_cdc.live VALUES (id);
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
    INSERT INTO mysql_cdc.live VALUES (chosen) ON CONFLICT DO NOTHING;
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
    FROM sink k LEFT JOIN live l ON l.source_id = k.id LEFT JOIN _workers() p ON p.source_id = k.id;

CREATE VIEW sinks AS
    SELECT k.name::text COLLATE "default" AS name, w.source, k.seq,
           CASE WHEN NOT k.finished THEN _lag(k.source_id, k.kept) END AS lag_seconds, k.state, k.error, k.target, k.pid,
           ARRAY (SELECT (SELECT v.name FROM version v WHERE (v.source_id, v.table_id) = (k.source_id, t::integer) ORDER BY v.id DESC LIMIT 1)
                  FROM jsonb_array_elements(k.waiting) t) AS waiting
    FROM _sink_state k JOIN watermark w USING (source_id);
COMMENT ON VIEW sinks IS 'Each sink''s state, watermark, lag and error, and the tables that wait for a copy or a heal.';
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
    LEFT JOIN live l ON l.source_id = o.id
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
           t.last_change_at, t.error
    FROM source o
    JOIN version v ON v.source_id = o.id AND v.until IS NULL AND v.captured
    JOIN table_status t ON (t.source_id, t.table_id) = (v.source_id, v.table_id);
COMMENT ON VIEW tables IS 'Each captured table''s state, the progress of its copy, and its error.';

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

CREATE FUNCTION _time_of(source_id integer, moment bigint) RETURNS timestamptz LANGUAGE sql STABLE STRICT RETURN (
    SELECT t.committed_at FROM transaction t WHERE t.source_id = _time_of.source_id AND t.seq <= moment ORDER BY t.seq DESC LIMIT 1);

CREATE VIEW coverage AS
    SELECT w.source,
           (SELECT v.name FROM version v WHERE (v.source_id, v.table_id) = (s.source_id, s.table_id) AND v.since <= b.last
            ORDER BY v.captured DESC, v.id DESC LIMIT 1) AS table_name,
           _time_of(o.id, b.first) AS since,
           CASE WHEN s.until <= w.seq THEN _time_of(o.id, s.until) END AS until,
           CASE WHEN s.until <= w.seq THEN s.ended_by END AS ended_by,
           b.first AS first_seq, b.last AS last_seq
    FROM span s JOIN source o ON o.id = s.source_id JOIN watermark w ON w.source_id = s.source_id,
    LATERAL (SELECT greatest(s.floor, o.horizon), least(w.seq, (
                 SELECT t.seq - 1 FROM transaction t WHERE t.source_id = s.source_id AND t.seq <= s.until ORDER BY t.seq DESC LIMIT 1))
            ) b (first, last)
    WHERE s.copied IS NOT NULL AND b.first <= b.last;
COMMENT ON VIEW coverage IS 'The stretches of each table that can be answered. One that is still open has no until.';

CREATE FUNCTION _is_preloaded() RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'mysql_cdc_is_preloaded';

-- Each with the status that it imposes on the sink's source.
CREATE VIEW _sink_problems AS
    SELECT k.source_id, p.status, format('Sink "%s" %s', k.name, p.message) AS message, p.hint
    FROM _sink_state k, LATERAL (
        SELECT 'degraded', 'has failed: ' || k.error, (k.failure ->> 'hint') || ' Then call mysql_cdc.resume_sink().' WHERE k.state = 'failed'
        UNION ALL
        SELECT 'degraded', 'is retrying: ' || k.error, k.report ->> 'hint' WHERE k.state = 'retrying'
        UNION ALL
        SELECT 'ok', CASE WHEN k.restored THEN 'was restored from a dump.' ELSE 'is paused.' END, 'Call mysql_cdc.resume_sink().'
        WHERE k.state = 'paused'
        UNION ALL
        SELECT 'degraded', 'has no worker.', 'Call mysql_cdc.resume_sink() to start one.'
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
        SELECT 'unknown', 'This is a standby, where no worker runs.', 'Ask the primary. Capture goes on here after a promotion.'
        WHERE t.state = 'starting' AND pg_is_in_recovery()
        UNION ALL
        SELECT 'unknown', 'A read that waits for a moment can hold up the replay that it is waiting for.', 'Set hot_standby_feedback = on.'
        WHERE pg_is_in_recovery() AND NOT current_setting('hot_standby_feedback')::boolean
        UNION ALL
        SELECT 'degraded', 'No worker is running for the source.', 'Call mysql_cdc.resume() to start one.'
        WHERE t.state = 'starting' AND t.quiet_for IS NULL AND NOT pg_is_in_recovery()
        UNION ALL
        SELECT 'paused', 'The source''s foreign server was dropped, which ended capture.',
               'Create it again and call mysql_cdc.start(), or delete the history with mysql_cdc.drop_source().'
        WHERE t.dropped
        UNION ALL
        SELECT 'paused', 'The source was restored from a dump.', 'Call mysql_cdc.resume() if this copy is to capture.' WHERE t.restored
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
        SELECT 'degraded', warning ->> 0, warning ->> 1 FROM jsonb_array_elements(t.report -> 'warnings') warning WHERE t.state = 'running'
        UNION ALL
        SELECT 'degraded', format('%s "%s" holds up retention: it has not read the history after %s.', r.kind, r.name, r.seq),
               'Have it catch up, or drop it. Until then the history grows.'
        FROM _readers r WHERE r.source_id = t.id AND r.seq < o.given_up
        UNION ALL
        SELECT k.status, k.message, k.hint FROM _sink_problems k WHERE k.source_id = t.id
        UNION ALL
        SELECT 'ok', 'Capture will not come back by itself after a restart of Postgres.',
               'Add mysql_cdc to shared_preload_libraries. Until then, call mysql_cdc.resume() after each restart.'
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
        ('stored_bytes', (SELECT sum(pg_total_relation_size(to_regclass('mysql_cdc.' || part || '_' || w.source_id)))
                          FROM unnest('{history, transaction, lookup}'::text[]) part))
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
-- It checks the caller's grant on the foreign table.
GRANT EXECUTE ON FUNCTION as_of(anyelement, moment) TO PUBLIC;

GRANT USAGE ON SCHEMA mysql_cdc TO mysql_cdc_reader;
GRANT SELECT ON history, transaction, changes, watermark, sources, tables, coverage, transactions, metrics, redaction, consumers, sinks
    TO mysql_cdc_reader;
GRANT EXECUTE ON FUNCTION changes_since, _changes_since, as_of(text, moment, text), _as_of, row_as_of, _row_as_of, wait_for,
    row_history, _row_history, blame, _blame, diff, schema_as_of, undo_sql, undo_transaction, replay_sql,
    consume, peek, advance, debezium, _quote_big_numbers,
    capture_health, _workers, _time, _time_of, _lag, _sink_progress TO mysql_cdc_reader;

GRANT USAGE ON FOREIGN DATA WRAPPER mysql_cdc, mysql_cdc_sink TO mysql_cdc_admin;
GRANT SELECT ON _servers TO mysql_cdc_admin;
GRANT EXECUTE ON FUNCTION preflight, discover, add_source, start, sync, verify, pause, resume, acknowledge, drop_source, prune, redact, _redact,
    binlog_events, _binlog_events, write_binlog,
    add_consumer, drop_consumer, add_sink, pause_sink, resume_sink, drop_sink, _register_sink, _prepare_schema, _bytes,
    _create_server, _fix_stop, _register, _progress, _lock TO mysql_cdc_admin;

DO $$
DECLARE
    object text;
BEGIN
    FOR object IN
        SELECT 'FUNCTION ' || oid::regprocedure FROM pg_proc WHERE pronamespace = 'mysql_cdc'::regnamespace AND proname LIKE '\_%'
        UNION ALL
        SELECT 'VIEW ' || oid::regclass FROM pg_class WHERE relnamespace = 'mysql_cdc'::regnamespace AND relname LIKE '\_%'
        UNION ALL
        SELECT 'INDEX ' || oid::regclass FROM pg_class WHERE relnamespace = 'mysql_cdc'::regnamespace AND relkind = 'i'
    LOOP
        EXECUTE format('COMMENT ON %s IS %L', object, 'Internal: may change in any release.');
    END LOOP;
END $$;
