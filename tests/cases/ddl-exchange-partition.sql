-- about: exchanging a partition swaps the rows of two tables and logs none
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact-or-refuse
CREATE TABLE events (id INT PRIMARY KEY) PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (10), PARTITION high VALUES LESS THAN MAXVALUE);
CREATE TABLE archive (id INT PRIMARY KEY);
INSERT INTO events VALUES (1), (2), (11);
INSERT INTO archive VALUES (5);
-- mark
ALTER TABLE events EXCHANGE PARTITION low WITH TABLE archive;
-- mark
INSERT INTO archive VALUES (6);
-- mark
