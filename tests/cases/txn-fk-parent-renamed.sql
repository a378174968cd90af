-- about: a foreign key follows its parent and its columns through renames, and ignores a new table of the old name
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact
CREATE TABLE authors (id INT PRIMARY KEY);
CREATE TABLE books (id INT PRIMARY KEY, author INT, FOREIGN KEY (author) REFERENCES authors (id) ON DELETE CASCADE);
INSERT INTO authors VALUES (1), (2), (3);
INSERT INTO books VALUES (1, 1), (2, 2), (3, 3);
-- mark
RENAME TABLE authors TO writers;
CREATE TABLE authors (id INT PRIMARY KEY);
INSERT INTO authors VALUES (2);
DELETE FROM authors;
DELETE FROM writers WHERE id = 1;
-- mark
ALTER TABLE writers CHANGE id writer_id INT NOT NULL;
ALTER TABLE books CHANGE author writer INT;
ALTER TABLE books ADD pages INT DEFAULT 7 FIRST;
DELETE FROM writers WHERE writer_id = 2;
-- mark
