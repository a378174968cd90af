-- about: a NOBLOB image leaves out the large columns that an update did not touch
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact
CREATE TABLE pages (id INT PRIMARY KEY, hits INT, body TEXT);
INSERT INTO pages VALUES (1, 0, 'one'), (2, 0, 'two');
-- mark
SET binlog_row_image = NOBLOB;
UPDATE pages SET hits = 1;
-- mark
UPDATE pages SET body = 'new', id = 3 WHERE id = 1;
DELETE FROM pages WHERE id = 2;
-- mark
