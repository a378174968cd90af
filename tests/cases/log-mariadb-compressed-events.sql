-- about: MariaDB compresses single row and DDL events, under event types of its own
-- servers: mariadb
-- options: --log-bin-compress --log-bin-compress-min-len=10
-- expect: exact
CREATE TABLE texts (id INT PRIMARY KEY, body MEDIUMTEXT);
INSERT INTO texts VALUES (1, REPEAT('a', 300));
-- mark
INSERT INTO texts VALUES (2, REPEAT('squeeze ', 20000)), (3, '');
UPDATE texts SET body = CONCAT(body, '!');
-- mark
DELETE FROM texts WHERE id = 2;
ALTER TABLE texts ADD note VARCHAR(40) DEFAULT 'long enough to be compressed';
UPDATE texts SET note = 'n' WHERE id = 1;
-- mark
