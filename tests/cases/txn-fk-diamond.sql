-- about: two cascade paths reach one row, which must be deleted once
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact
CREATE TABLE top (id INT PRIMARY KEY);
CREATE TABLE east (id INT PRIMARY KEY, top INT, FOREIGN KEY (top) REFERENCES top (id) ON DELETE CASCADE);
CREATE TABLE west (id INT PRIMARY KEY, top INT, FOREIGN KEY (top) REFERENCES top (id) ON DELETE CASCADE);
CREATE TABLE bottom (id INT PRIMARY KEY, east INT, west INT, FOREIGN KEY (east) REFERENCES east (id) ON DELETE CASCADE, FOREIGN KEY (west) REFERENCES west (id) ON DELETE CASCADE);
CREATE TABLE side (id INT PRIMARY KEY, east INT, west INT, FOREIGN KEY (east) REFERENCES east (id) ON DELETE SET NULL, FOREIGN KEY (west) REFERENCES west (id) ON DELETE SET NULL);
INSERT INTO top VALUES (1), (2), (3);
INSERT INTO east VALUES (1, 1), (2, 2), (3, 3);
INSERT INTO west VALUES (1, 1), (2, 2), (3, 3);
INSERT INTO bottom VALUES (1, 1, 1), (2, 1, 2), (3, 2, 1), (4, 2, 2), (5, 3, NULL);
INSERT INTO side SELECT * FROM bottom;
-- mark
DELETE FROM top WHERE id = 1;
-- mark
DELETE FROM top;
-- mark
