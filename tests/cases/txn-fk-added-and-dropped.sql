-- about: a foreign key cascades only between its ADD and its DROP, and reaches rows older than itself
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact-or-refuse
CREATE TABLE owners (id INT PRIMARY KEY);
CREATE TABLE pets (id INT PRIMARY KEY, owner INT);
INSERT INTO owners VALUES (1), (2), (3), (4);
INSERT INTO pets VALUES (1, 1), (2, 2), (3, 3), (4, 4);
-- mark
ALTER TABLE pets ADD FOREIGN KEY (owner) REFERENCES owners (id) ON DELETE CASCADE;
DELETE FROM owners WHERE id = 1;
-- mark
ALTER TABLE pets DROP FOREIGN KEY pets_ibfk_1;
DELETE FROM owners WHERE id = 2;
-- mark
DELETE FROM pets WHERE id = 2;
ALTER TABLE pets ADD CONSTRAINT again FOREIGN KEY (owner) REFERENCES owners (id) ON DELETE SET NULL;
DELETE FROM owners WHERE id = 3;
-- mark
