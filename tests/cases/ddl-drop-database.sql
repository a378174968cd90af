-- about: DROP DATABASE names none of its tables, and the new database has another default charset
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact
CREATE TABLE kept (id INT PRIMARY KEY, s VARCHAR(5));
CREATE TABLE lost (id INT PRIMARY KEY);
INSERT INTO kept VALUES (1, 'é');
INSERT INTO lost VALUES (1);
-- mark
DROP DATABASE @DB@;
CREATE DATABASE @DB@ CHARACTER SET cp1251;
USE @DB@;
-- mark
CREATE TABLE kept (id INT PRIMARY KEY, s VARCHAR(5));
INSERT INTO kept VALUES (2, 'ж');
-- mark
