-- about: in a table without a key, a dropped column merges rows, and an added one must match rows stored without it
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact
CREATE TABLE samples (a INT, b INT);
INSERT INTO samples VALUES (1, 1), (1, 2), (1, 2), (2, NULL);
-- mark
ALTER TABLE samples DROP b;
DELETE FROM samples WHERE a = 1 LIMIT 1;
-- mark
ALTER TABLE samples ADD b INT DEFAULT 5 FIRST;
INSERT INTO samples VALUES (5, 1);
DELETE FROM samples WHERE a = 1 LIMIT 2;
-- mark
ALTER TABLE samples CHANGE a c BIGINT;
UPDATE samples SET b = 6 WHERE c = 2;
-- mark
