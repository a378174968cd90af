-- What Postgres knows after the accident.
SELECT mysql_cdc.sync() \g /dev/null

\echo '\n== The feed has each change, with the deletes that MariaDB cascaded and never logged\n'
\set ECHO queries
SELECT seq, txn, table_name, op, origin, key, changed FROM mysql_cdc.changes_since('1 hour ago');
\set ECHO none
SELECT 'before ' || min(txn) AS before FROM mysql_cdc.changes WHERE op = 'delete' \gset

\echo '== The orders now, and before the accident\n'
\set ECHO queries
SELECT * FROM mysql_cdc.as_of('shop.orders');
SELECT * FROM mysql_cdc.as_of('shop.orders', :'before');
\set ECHO none

\echo '== Typed tables: set one moment, and any query reads the past\n'
\set ECHO queries
CREATE SCHEMA shop;
IMPORT FOREIGN SCHEMA shop FROM SERVER shop INTO shop;
SET mysql_cdc.as_of = :'before';
SELECT name, city, sum(total) FROM shop.orders JOIN shop.customers USING (customer_id) GROUP BY 1, 2 ORDER BY 1;
\set ECHO none

\echo '== Health: was anything lost or skipped?\n'
\pset format unaligned
\pset tuples_only
\set ECHO queries
SELECT jsonb_pretty(mysql_cdc.capture_health());
