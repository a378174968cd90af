-- Adds the source :name. Its URL comes from the environment, and is never shown.
\getenv url MYSQL_CDC_DEMO_SOURCE
\echo 'CREATE EXTENSION mysql_cdc;'
CREATE EXTENSION mysql_cdc;
\echo 'SELECT mysql_cdc.add_source(':'name'', ''mysql://...'');'
SELECT mysql_cdc.add_source(:'name', :'url') \g /dev/null
