-- about: a cascade changes every copy of a duplicate row in a table without a key
-- servers: mysql57 mysql80 mysql84 mysql96 mariadb
-- expect: exact
CREATE TABLE posts (id INT PRIMARY KEY);
CREATE TABLE likes (post INT, n INT, FOREIGN KEY (post) REFERENCES posts (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE views (post INT, FOREIGN KEY (post) REFERENCES posts (id) ON DELETE SET NULL ON UPDATE SET NULL);
INSERT INTO posts VALUES (1), (2), (3);
INSERT INTO likes VALUES (1, 0), (1, 0), (1, 0), (2, 0), (2, 0), (3, 1);
INSERT INTO views VALUES (1), (1), (2), (3), (NULL);
-- mark
DELETE FROM likes WHERE post = 1 LIMIT 1;
UPDATE posts SET id = 9 WHERE id = 1;
-- mark
DELETE FROM posts WHERE id IN (2, 9);
-- mark
