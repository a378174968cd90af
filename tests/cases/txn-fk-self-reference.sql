-- about: a table that is its own parent cascades down a tree, and a row can be its own parent
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact
CREATE TABLE nodes (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES nodes (id) ON DELETE CASCADE);
INSERT INTO nodes VALUES (1, NULL), (2, 1), (3, 1), (4, 2), (5, 4), (6, 6), (7, 6), (8, NULL), (9, 8), (10, 9), (11, NULL);
-- mark
DELETE FROM nodes WHERE id = 2;
-- mark
DELETE FROM nodes WHERE id = 6;
-- mark
UPDATE nodes SET up = 10 WHERE id = 8;
DELETE FROM nodes WHERE id = 9;
-- mark
DELETE FROM nodes WHERE id < 11;
-- mark
