-- Prints the MySQL script that takes the accident back.
SELECT min(txn) AS accident FROM mysql_cdc.changes WHERE op = 'delete' \gset
SELECT * FROM mysql_cdc.undo_transaction(:accident);
