-- about: a heal leaves an equal value under its old type, and a later widening must still pad it
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact-or-refuse
CREATE TABLE weights (id INT PRIMARY KEY, w DOUBLE);
INSERT INTO weights VALUES (1, 5), (2, 2.5);
-- mark
ALTER TABLE weights MODIFY w INT;
-- mark
ALTER TABLE weights MODIFY w DECIMAL(14,2);
-- mark
