-- about: JSON nests a hundred deep, and changes its layout above 64 kB
-- servers: mysql57 mysql80 mysql84 mysql96
-- expect: exact
CREATE TABLE docs (id INT PRIMARY KEY, j JSON);
INSERT INTO docs VALUES (1, CONCAT(REPEAT('[', 99), '1', REPEAT(']', 99)));
-- mark
INSERT INTO docs VALUES (2, CONCAT(REPEAT('{"a":', 99), '1', REPEAT('}', 99))), (3, CONCAT(REPEAT('[', 100), REPEAT(']', 100)));
INSERT INTO docs VALUES (4, CONCAT('[', REPEAT('70000, "text", ', 6000), '{"k": -70000}]'));
-- mark
UPDATE docs SET id = id + 10;
-- mark
