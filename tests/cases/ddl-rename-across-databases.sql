-- about: a table leaves for a database that is not captured, changes there, and comes back
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact-or-refuse
CREATE DATABASE @DB@_outside;
CREATE TABLE trips (id INT PRIMARY KEY, v INT);
INSERT INTO trips VALUES (1, 0), (2, 0);
-- mark
RENAME TABLE trips TO @DB@_outside.trips;
UPDATE @DB@_outside.trips SET v = 1 WHERE id = 1;
ALTER TABLE @DB@_outside.trips ADD w INT DEFAULT 3;
-- mark
RENAME TABLE @DB@_outside.trips TO trips;
-- mark
DELETE FROM trips WHERE id = 2;
-- mark
