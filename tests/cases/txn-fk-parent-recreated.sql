-- about: with checks off a parent can be dropped and made again, and the old key then cascades from the new table
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact-or-refuse
CREATE TABLE lists (id INT PRIMARY KEY);
CREATE TABLE entries (id INT PRIMARY KEY, list INT, FOREIGN KEY (list) REFERENCES lists (id) ON DELETE CASCADE);
INSERT INTO lists VALUES (1), (2);
INSERT INTO entries VALUES (1, 1), (2, 2);
-- mark
SET foreign_key_checks = 0;
DROP TABLE lists;
CREATE TABLE lists (note INT, id INT PRIMARY KEY);
INSERT INTO lists VALUES (2, 1), (1, 2);
SET foreign_key_checks = 1;
-- mark
DELETE FROM lists WHERE id = 1;
-- mark
