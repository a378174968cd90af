-- about: row changes after statement-format DML start from rows that the log never showed
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact-or-refuse
CREATE TABLE stock (id INT PRIMARY KEY, n INT);
CREATE TABLE moves (n INT);
INSERT INTO stock VALUES (1, 1), (2, 2), (3, 3), (4, 4);
INSERT INTO moves VALUES (1), (1);
-- mark
SET binlog_format = STATEMENT;
UPDATE stock SET n = n * 10;
DELETE FROM stock WHERE id = 4;
INSERT INTO stock VALUES (5, 5), (6, 6);
INSERT INTO moves VALUES (2), (2);
SET binlog_format = ROW;
-- mark
UPDATE stock SET n = n + 1 WHERE id = 1;
DELETE FROM stock WHERE id = 5;
DELETE FROM moves WHERE n = 2 LIMIT 1;
-- mark
INSERT INTO stock VALUES (4, 44);
UPDATE stock SET id = 7 WHERE id = 2;
-- mark
