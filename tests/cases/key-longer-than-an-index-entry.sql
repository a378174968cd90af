-- about: MySQL keys can outgrow a Postgres B-tree entry, and differ only at their end
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact
CREATE TABLE paths (path VARCHAR(3000) PRIMARY KEY, v INT) CHARSET latin1 ROW_FORMAT DYNAMIC;
INSERT INTO paths VALUES (CONCAT(REPEAT('é', 2999), 'a'), 0), (CONCAT(REPEAT('é', 2999), 'b'), 0);
-- mark
UPDATE paths SET v = 1 WHERE path LIKE '%b';
INSERT INTO paths VALUES (CONCAT(REPEAT('é', 2999), 'c'), 0);
-- mark
DELETE FROM paths WHERE path LIKE '%a';
-- mark
