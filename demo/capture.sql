-- Adds the source :name. Its URL comes from the environment, and is never shown.
\getenv url MYSQL_CDC_DEMO_SOURCE
\set ECHO all
CREATE EXTENSION mysql_cdc;
SELECT mysql_cdc.add_source(:'name', :'url') \g /dev/null
