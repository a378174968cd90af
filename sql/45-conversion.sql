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
