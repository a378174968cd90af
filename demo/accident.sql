-- For MariaDB: the last statement cascades to orders, and the binlog does not say so.
INSERT INTO orders VALUES (104, 2, 'new', 75.00);
UPDATE orders SET status = 'paid' WHERE order_id = 102;
UPDATE customers SET city = 'Portland' WHERE customer_id = 3;
DELETE FROM customers WHERE customer_id > 1;  -- oops
