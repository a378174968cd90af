-- about: adding an AUTO_INCREMENT key numbers the stored rows without logging them
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact-or-refuse
CREATE TABLE notes (body VARCHAR(5));
INSERT INTO notes VALUES ('a'), ('a'), ('b');
-- mark
ALTER TABLE notes ADD id INT AUTO_INCREMENT PRIMARY KEY FIRST;
-- mark
DELETE FROM notes WHERE id = 2;
-- mark
