-- about: MariaDB logs the rename of a temporary table as if it were that of the real table which it hides
-- servers: mariadb
-- expect: exact
CREATE TABLE plans (id INT PRIMARY KEY);
INSERT INTO plans VALUES (1);
-- mark
CREATE TEMPORARY TABLE plans (id INT);
RENAME TABLE plans TO drafts;
DROP TEMPORARY TABLE drafts;
INSERT INTO plans VALUES (2);
-- mark
