-- about: a cascade is undone with its savepoint, and its children are there for the next one
-- servers: mysql57 mysql80 mysql84 mariadb
-- expect: exact
CREATE TABLE carts (id INT PRIMARY KEY);
CREATE TABLE items (id INT PRIMARY KEY, cart INT, FOREIGN KEY (cart) REFERENCES carts (id) ON DELETE CASCADE);
CREATE TABLE trace (id INT PRIMARY KEY) ENGINE MyISAM;
INSERT INTO carts VALUES (1), (2);
INSERT INTO items VALUES (1, 1), (2, 1), (3, 2);
-- mark
BEGIN;
INSERT INTO items VALUES (4, 2);
SAVEPOINT s;
DELETE FROM carts;
INSERT INTO trace VALUES (1);
ROLLBACK TO s;
DELETE FROM carts WHERE id = 2;
COMMIT;
-- mark
DELETE FROM carts;
-- mark
