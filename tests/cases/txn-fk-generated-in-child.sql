-- about: a cascade also changes a virtual column that is computed from the foreign key
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact-or-refuse
CREATE TABLE rooms (id INT PRIMARY KEY);
CREATE TABLE desks (id INT PRIMARY KEY, room INT, floor INT AS (room DIV 100) VIRTUAL, FOREIGN KEY (room) REFERENCES rooms (id) ON DELETE SET NULL ON UPDATE CASCADE);
INSERT INTO rooms VALUES (101), (202);
INSERT INTO desks (id, room) VALUES (1, 101), (2, 202);
-- mark
UPDATE rooms SET id = 301 WHERE id = 101;
-- mark
DELETE FROM rooms WHERE id = 202;
-- mark
