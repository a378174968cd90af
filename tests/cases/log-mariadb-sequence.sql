-- about: a sequence is logged as inserts into a table that it is not
-- servers: mariadb
-- expect: exact
CREATE SEQUENCE ticket NOCACHE;
CREATE TABLE queue (id INT PRIMARY KEY DEFAULT NEXTVAL(ticket), v INT);
INSERT INTO queue (v) VALUES (1);
-- mark
INSERT INTO queue (v) VALUES (2), (3);
DO SETVAL(ticket, 50);
-- mark
ALTER SEQUENCE ticket RESTART 100;
CREATE SEQUENCE other;
INSERT INTO queue (v) VALUES (NEXTVAL(other));
DROP SEQUENCE other;
-- mark
