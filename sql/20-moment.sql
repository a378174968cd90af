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
