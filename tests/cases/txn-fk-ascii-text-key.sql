-- about: plain ASCII keys match without regard to case or trailing spaces under the usual collations
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact-or-refuse
CREATE TABLE countries (code VARCHAR(4) PRIMARY KEY) CHARSET utf8mb4 COLLATE utf8mb4_general_ci;
CREATE TABLE cities (id INT PRIMARY KEY, country VARCHAR(4), FOREIGN KEY (country) REFERENCES countries (code) ON DELETE CASCADE ON UPDATE CASCADE) CHARSET utf8mb4 COLLATE utf8mb4_general_ci;
INSERT INTO countries VALUES ('fr'), ('de'), ('it');
INSERT INTO cities VALUES (1, 'fr'), (2, 'FR'), (3, 'fr '), (4, 'de'), (5, 'De'), (6, 'it');
-- mark
DELETE FROM countries WHERE code = 'fr';
-- mark
UPDATE countries SET code = 'deu' WHERE code = 'de';
-- mark
