-- about: a key keeps its rows when its type is widened
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact
CREATE TABLE tickets (id SMALLINT, code VARCHAR(5), v INT, PRIMARY KEY (id, code));
INSERT INTO tickets VALUES (-1, 'a', 0), (1, 'a', 0), (32767, 'b', 0);
-- mark
ALTER TABLE tickets MODIFY id BIGINT NOT NULL, MODIFY code VARCHAR(300) NOT NULL;
UPDATE tickets SET v = 1 WHERE id = -1;
INSERT INTO tickets VALUES (4294967297, 'a', 0);
-- mark
DELETE FROM tickets WHERE id = 32767;
UPDATE tickets SET id = 2 WHERE id = 1;
-- mark
