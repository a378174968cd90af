-- about: the session's default engine is not logged, and MyISAM takes a foreign key without ever acting on it
-- servers: mysql57 mysql80 mysql84 mariadb
-- expect: exact-or-refuse
CREATE TABLE anchor (id INT PRIMARY KEY);
-- mark
SET SESSION default_storage_engine = MyISAM;
CREATE TABLE owners (id INT PRIMARY KEY);
CREATE TABLE pets (id INT PRIMARY KEY, owner INT, FOREIGN KEY (owner) REFERENCES owners (id) ON DELETE CASCADE);
SET SESSION default_storage_engine = DEFAULT;
INSERT INTO owners VALUES (1);
INSERT INTO pets VALUES (1, 1);
-- mark
DELETE FROM owners;
-- mark
