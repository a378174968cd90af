-- about: each GTID domain counts by itself, and a session may log under another server id
-- servers: mariadb
-- expect: exact
CREATE TABLE votes (id INT PRIMARY KEY, n INT);
INSERT INTO votes VALUES (1, 0);
-- mark
SET gtid_domain_id = 7;
UPDATE votes SET n = 1;
-- mark
SET gtid_domain_id = 0, server_id = 99;
UPDATE votes SET n = 2;
SET gtid_domain_id = 7;
INSERT INTO votes VALUES (2, 0);
-- mark
