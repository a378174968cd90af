-- about: tables from before MySQL 5.6 store times in other layouts, and their table maps give no precision
-- servers: mariadb
-- options: --skip-mysql56-temporal-format
-- expect: exact
CREATE TABLE clocks (id INT PRIMARY KEY, t TIME, d DATETIME, s TIMESTAMP NULL, t3 TIME(3), d6 DATETIME(6), s2 TIMESTAMP(2) NULL, last INT);
INSERT INTO clocks VALUES (1, '-838:59:59', '9999-12-31 23:59:59', '2001-02-03 04:05:06', '-00:00:00.001', '1000-01-01 00:00:00.000001', '2001-02-03 04:05:06.07', 1);
-- mark
INSERT INTO clocks SELECT 2, t, d, s, t3, d6, s2, 2 FROM clocks;
INSERT INTO clocks VALUES (3, '00:00:01', 0, 0, '838:59:58.999', 0, 0, 3);
-- mark
UPDATE clocks SET t = '-01:02:03', d6 = '2026-12-25 09:00:00.5';
-- mark
