-- about: table maps that carry names, labels and keys must agree with the tracked schema
-- servers: mysql80 mariadb
-- options: --binlog-row-metadata=FULL
-- expect: exact
CREATE TABLE forms (id INT UNSIGNED, kind ENUM('é', 'b') CHARSET latin1, g POINT, tags SET('x', 'y'), s VARCHAR(9) CHARSET utf8mb4, y YEAR, n TINYINT, PRIMARY KEY (id, s(3)));
INSERT INTO forms VALUES (4294967295, 'é', POINT(1, 2), 'x,y', '😀', 2020, -1);
-- mark
UPDATE forms SET kind = 'b';
-- mark
ALTER TABLE forms CHANGE kind sort ENUM('é', 'b', 'c') CHARSET latin1 FIRST;
INSERT INTO forms VALUES ('c', 1, NULL, '', 'a', 0, -128);
-- mark
