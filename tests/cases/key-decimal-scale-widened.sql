-- about: more decimal places change how a key prints, and not which row it names
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact-or-refuse
CREATE TABLE rates (rate DECIMAL(4,1) PRIMARY KEY, at DATETIME, v INT);
INSERT INTO rates VALUES (1.5, '2020-01-01 00:00:01', 0), (-2, NULL, 0), (3, '2020-01-01', 0);
-- mark
ALTER TABLE rates MODIFY rate DECIMAL(10,4) NOT NULL, MODIFY at DATETIME(3);
UPDATE rates SET v = 1 WHERE rate = 1.5;
-- mark
DELETE FROM rates WHERE rate = -2;
-- mark
