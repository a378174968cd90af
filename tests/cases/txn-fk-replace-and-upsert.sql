-- about: REPLACE deletes a referenced row and cascades, where an upsert only updates it
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact
CREATE TABLE teams (id INT PRIMARY KEY, v INT);
CREATE TABLE players (id INT PRIMARY KEY, team INT, FOREIGN KEY (team) REFERENCES teams (id) ON DELETE CASCADE);
INSERT INTO teams VALUES (1, 0), (2, 0);
INSERT INTO players VALUES (1, 1), (2, 2);
-- mark
INSERT INTO teams VALUES (1, 1) ON DUPLICATE KEY UPDATE v = 1;
-- mark
REPLACE INTO teams VALUES (2, 2);
-- mark
