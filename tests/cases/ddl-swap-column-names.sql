-- about: the clauses of one ALTER all name the columns as they were before it
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact
CREATE TABLE points (id INT PRIMARY KEY, x INT, y VARCHAR(5));
INSERT INTO points VALUES (1, 1, 'one'), (2, 2, 'two');
-- mark
ALTER TABLE points CHANGE x y INT, CHANGE y x VARCHAR(5);
UPDATE points SET y = 10 WHERE id = 1;
-- mark
ALTER TABLE points DROP y, ADD y INT DEFAULT 4;
-- mark
