-- about: one statement deletes a row whose own link an earlier row's cascade has just cleared
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact
CREATE TABLE staff (id INT PRIMARY KEY, boss INT, FOREIGN KEY (boss) REFERENCES staff (id) ON DELETE SET NULL);
INSERT INTO staff VALUES (1, NULL), (2, 1), (3, 2), (4, 2), (5, 3), (6, 6);
-- mark
DELETE FROM staff WHERE id IN (1, 2) ORDER BY id;
-- mark
DELETE FROM staff WHERE id IN (3, 6);
-- mark
