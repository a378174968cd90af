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

-- Freeing deletes rows by their address, and so would miss one that a redaction is rewriting. The two exclude each other
-- by an advisory lock with these keys. Freeing runs in the worker, and never waits for it.
CREATE FUNCTION _rewrite_lock() RETURNS integer LANGUAGE sql STABLE RETURN 'history'::regclass::oid::integer;

-- Frees a little of what lies before the horizon, and says whether there is more. Each key keeps its last row there,
-- if that left it one. So each row passed frees the one before it, and the work is that of the rows given up.
CREATE FUNCTION _free(chosen integer) RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET lock_timeout = '200ms' AS $$
DECLARE
    step constant integer := 10000;
    history constant text := 'mysql_cdc.history_' || chosen;
    stripes constant bytea[] := ARRAY[decode('00', 'hex'), decode('01', 'hex'), decode('02', 'hex'), decode('03', 'hex')];
    horizon bigint;
    freed bigint;
    upto bigint;
    dead bytea;
    deleted bigint;
BEGIN
    SELECT o.horizon, w.freed INTO horizon, freed FROM mysql_cdc.source o JOIN mysql_cdc.watermark w ON w.source_id = o.id WHERE o.id = chosen;
    IF freed >= horizon OR NOT pg_try_advisory_xact_lock(mysql_cdc._rewrite_lock(), chosen) THEN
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
                    LIMIT $4)) $sql$, history) USING stripes, dead, dead || decode('ff', 'hex'), step;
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
            SELECT ctid FROM %1$s WHERE seq > $1 AND seq <= $2 AND op NOT IN ('i', 'u', 'k', 's', 'm'))) $sql$, history) USING freed, upto, stripes;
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
    PERFORM pg_advisory_xact_lock_shared(mysql_cdc._rewrite_lock(), chosen);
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
