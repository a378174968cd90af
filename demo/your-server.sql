-- A first look at the user's own server. A large copy goes on in the background.
DO $$
BEGIN
  PERFORM mysql_cdc.sync(timeout => '20 seconds');
EXCEPTION WHEN query_canceled THEN
  RAISE NOTICE 'The first copy is still under way.';
END $$;

\set ECHO queries
SELECT table_name, state, copied_percent, changes FROM mysql_cdc.tables ORDER BY 1 LIMIT 20;
SELECT seq, table_name, op, key FROM mysql_cdc.changes_since(0) LIMIT 10;
\pset format unaligned
\pset tuples_only
SELECT jsonb_pretty(mysql_cdc.capture_health());
