-- about: a foreign key of two columns, to a unique key, matches no row with a NULL in either
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact
CREATE TABLE shelves (id INT PRIMARY KEY, aisle INT, bay DATE, UNIQUE (aisle, bay));
CREATE TABLE boxes (id INT PRIMARY KEY, bay DATE, aisle INT, FOREIGN KEY (aisle, bay) REFERENCES shelves (aisle, bay) ON DELETE CASCADE ON UPDATE CASCADE);
INSERT INTO shelves VALUES (1, 1, '2020-01-01'), (2, 1, '2020-01-02'), (3, 1, NULL);
INSERT INTO boxes VALUES (1, '2020-01-01', 1), (2, '2020-01-02', 1), (3, NULL, 1), (4, '2020-01-01', NULL);
-- mark
UPDATE shelves SET id = id + 10;
UPDATE shelves SET aisle = 2 WHERE id IN (11, 13);
-- mark
DELETE FROM shelves WHERE id > 11;
-- mark
