-- about: the parts of a binary key must not run together, whatever zeros they hold
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact
CREATE TABLE pairs (a VARBINARY(4), b VARBINARY(4), v INT, PRIMARY KEY (a, b));
INSERT INTO pairs VALUES ('', X'00', 0), (X'00', '', 0), ('', '', 0), (X'0001', X'FF', 0), (X'00', X'01FF', 0);
-- mark
UPDATE pairs SET v = 1 WHERE a = X'00';
-- mark
DELETE FROM pairs WHERE b = '';
-- mark
