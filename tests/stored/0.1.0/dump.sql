SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA mirror;
ALTER SCHEMA mirror OWNER TO postgres;
CREATE SCHEMA mysql_cdc;
ALTER SCHEMA mysql_cdc OWNER TO postgres;
COMMENT ON SCHEMA mysql_cdc IS 'Time travel for MySQL and MariaDB: the history, and the functions that read it.';
CREATE SCHEMA typed;
ALTER SCHEMA typed OWNER TO postgres;
CREATE EXTENSION IF NOT EXISTS mysql_cdc WITH SCHEMA mysql_cdc;
COMMENT ON EXTENSION mysql_cdc IS 'time travel for MySQL and MariaDB: capture the binlog, and read any table as it stood';
CREATE SERVER files FOREIGN DATA WRAPPER mysql_cdc OPTIONS (
    path '/binlogs'
);
ALTER SERVER files OWNER TO postgres;
CREATE USER MAPPING FOR postgres SERVER files;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE mirror.customer (
    id integer NOT NULL,
    name text,
    birthday date,
    photo bytea,
    level text
)
WITH (fillfactor='90');
ALTER TABLE mirror.customer OWNER TO postgres;
CREATE TABLE mirror.note (
    text text,
    weight double precision
)
WITH (fillfactor='90');
ALTER TABLE mirror.note OWNER TO postgres;
CREATE TABLE mirror.orders (
    shop text NOT NULL,
    n numeric(20,0) NOT NULL,
    customer integer,
    total numeric(30,2),
    at timestamp with time zone
)
WITH (fillfactor='90');
ALTER TABLE mirror.orders OWNER TO postgres;
CREATE TABLE mysql_cdc.history_1 (
    seq bigint NOT NULL,
    txn bigint NOT NULL,
    source_id integer NOT NULL,
    version integer NOT NULL,
    op "char" NOT NULL,
    origin "char" NOT NULL,
    key bytea,
    image jsonb,
    previous jsonb
);
ALTER TABLE ONLY mysql_cdc.history_1 ALTER COLUMN image SET COMPRESSION lz4;
ALTER TABLE ONLY mysql_cdc.history_1 ALTER COLUMN previous SET COMPRESSION lz4;
ALTER TABLE mysql_cdc.history_1 OWNER TO postgres;
CREATE TABLE mysql_cdc.history_2 (
    seq bigint NOT NULL,
    txn bigint NOT NULL,
    source_id integer NOT NULL,
    version integer NOT NULL,
    op "char" NOT NULL,
    origin "char" NOT NULL,
    key bytea,
    image jsonb,
    previous jsonb
);
ALTER TABLE ONLY mysql_cdc.history_2 ALTER COLUMN image SET COMPRESSION lz4;
ALTER TABLE ONLY mysql_cdc.history_2 ALTER COLUMN previous SET COMPRESSION lz4;
ALTER TABLE mysql_cdc.history_2 OWNER TO postgres;
CREATE TABLE mysql_cdc.lookup_1 (
    source_id integer NOT NULL,
    entry bytea NOT NULL
);
ALTER TABLE mysql_cdc.lookup_1 OWNER TO postgres;
CREATE TABLE mysql_cdc.lookup_2 (
    source_id integer NOT NULL,
    entry bytea NOT NULL
);
ALTER TABLE mysql_cdc.lookup_2 OWNER TO postgres;
CREATE TABLE mysql_cdc.transaction_1 (
    seq bigint NOT NULL,
    committed_at timestamp with time zone NOT NULL,
    binlog_pos bigint NOT NULL,
    gtid_number bigint,
    connection_id bigint,
    source_id integer NOT NULL,
    segment integer NOT NULL,
    has_gtid boolean NOT NULL
);
ALTER TABLE mysql_cdc.transaction_1 OWNER TO postgres;
CREATE TABLE mysql_cdc.transaction_2 (
    seq bigint NOT NULL,
    committed_at timestamp with time zone NOT NULL,
    binlog_pos bigint NOT NULL,
    gtid_number bigint,
    connection_id bigint,
    source_id integer NOT NULL,
    segment integer NOT NULL,
    has_gtid boolean NOT NULL
);
ALTER TABLE mysql_cdc.transaction_2 OWNER TO postgres;
CREATE FOREIGN TABLE typed.customer (
    id integer,
    name text,
    birthday date,
    photo bytea,
    level text
)
SERVER files
OPTIONS (
    database 'shop',
    "table" 'customer',
    version '4'
);
ALTER FOREIGN TABLE typed.customer ALTER COLUMN id OPTIONS (
    column_name 'id'
);
ALTER FOREIGN TABLE typed.customer ALTER COLUMN name OPTIONS (
    column_name 'name'
);
ALTER FOREIGN TABLE typed.customer ALTER COLUMN birthday OPTIONS (
    column_name 'birthday'
);
ALTER FOREIGN TABLE typed.customer ALTER COLUMN photo OPTIONS (
    column_name 'photo'
);
ALTER FOREIGN TABLE typed.customer ALTER COLUMN level OPTIONS (
    column_name 'level'
);
ALTER FOREIGN TABLE typed.customer OWNER TO postgres;
CREATE FOREIGN TABLE typed.note (
    text text,
    weight double precision
)
SERVER files
OPTIONS (
    database 'shop',
    "table" 'note',
    version '3'
);
ALTER FOREIGN TABLE typed.note ALTER COLUMN text OPTIONS (
    column_name 'text'
);
ALTER FOREIGN TABLE typed.note ALTER COLUMN weight OPTIONS (
    column_name 'weight'
);
ALTER FOREIGN TABLE typed.note OWNER TO postgres;
CREATE FOREIGN TABLE typed.orders (
    shop text,
    n numeric(20,0),
    customer integer,
    total numeric(30,2),
    at timestamp with time zone
)
SERVER files
OPTIONS (
    database 'shop',
    "table" 'orders',
    version '2'
);
ALTER FOREIGN TABLE typed.orders ALTER COLUMN shop OPTIONS (
    column_name 'shop'
);
ALTER FOREIGN TABLE typed.orders ALTER COLUMN n OPTIONS (
    column_name 'n'
);
ALTER FOREIGN TABLE typed.orders ALTER COLUMN customer OPTIONS (
    column_name 'customer'
);
ALTER FOREIGN TABLE typed.orders ALTER COLUMN total OPTIONS (
    column_name 'total'
);
ALTER FOREIGN TABLE typed.orders ALTER COLUMN at OPTIONS (
    column_name 'at'
);
ALTER FOREIGN TABLE typed.orders OWNER TO postgres;
ALTER TABLE ONLY mysql_cdc.history ATTACH PARTITION mysql_cdc.history_1 FOR VALUES IN (1);
ALTER TABLE ONLY mysql_cdc.history ATTACH PARTITION mysql_cdc.history_2 FOR VALUES IN (2);
ALTER TABLE ONLY mysql_cdc.lookup ATTACH PARTITION mysql_cdc.lookup_1 FOR VALUES IN (1);
ALTER TABLE ONLY mysql_cdc.lookup ATTACH PARTITION mysql_cdc.lookup_2 FOR VALUES IN (2);
ALTER TABLE ONLY mysql_cdc.transaction ATTACH PARTITION mysql_cdc.transaction_1 FOR VALUES IN (1);
ALTER TABLE ONLY mysql_cdc.transaction ATTACH PARTITION mysql_cdc.transaction_2 FOR VALUES IN (2);
COPY mirror.customer (id, name, birthday, photo, level) FROM stdin;
2	b	2001-02-03	\N	high
4	Zoë	-infinity	\\x00ff	high
\.
COPY mirror.note (text, weight) FROM stdin;
twin	2
twin	0.1
a�	1e+300
\.
COPY mirror.orders (shop, n, customer, total, at) FROM stdin;
north	18446744073709551615	4	1.50	2026-01-02 15:34:05.678+05:30
south	1	2	99.00	\N
\.
COPY mysql_cdc.consumer (name, source_id, tables, seq) FROM stdin;
reader	2	\N	18
\.
COPY mysql_cdc.history_1 (seq, txn, source_id, version, op, origin, key, image, previous) FROM stdin;
2	1	1	1	s	s	\\x0001a20004	{"id": 2, "born": "2001-02-03", "name": "b", "photo": null}	\N
3	1	1	1	s	s	\\x0001a20006	{"id": 3, "born": null, "name": "c", "photo": "\\\\x"}	\N
4	4	1	2	s	s	\\x00020104	{"text": "twin", "weight": 0.1}	\N
5	4	1	2	s	s	\\x00020105	{"text": "twin", "weight": 0.1}	\N
6	4	1	2	s	s	\\x00020106	{"text": {"$bytes": "\\\\x6100"}, "weight": 1000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000}	\N
7	7	1	3	s	s	\\x0003fc6e6f72746800a60e6934b105c307770c9e	{"n": 18446744073709551615, "at": "2026-01-02T10:04:05.678Z", "shop": "north", "total": 1.50, "customer": 1}	\N
8	7	1	3	s	s	\\x0003fc736f75746800a20002	{"n": 1, "at": null, "shop": "south", "total": -7.00, "customer": 2}	\N
9	7	1	3	s	s	\\x0003fc736f75746800a20004	{"n": 2, "at": null, "shop": "south", "total": 0.00, "customer": 3}	\N
10	10	1	3	u	b	\\x0003fc736f75746800a20002	{"n": 1, "at": null, "shop": "south", "total": 99.00, "customer": 2}	{"total": -7.00}
12	11	1	3	u	c	\\x0003fc6e6f72746800a60e6934b105c307770c9e	{"n": 18446744073709551615, "at": "2026-01-02T10:04:05.678Z", "shop": "north", "total": 1.50, "customer": 4}	{"customer": 1}
13	13	1	4	A	b	\N	\N	\N
14	14	1	4	d	b	\\x0001a20006	{"id": 3, "name": "c", "level": "high", "photo": "\\\\x", "birthday": null}	\N
15	14	1	3	d	c	\\x0003fc736f75746800a20004	{"n": 2, "at": null, "shop": "south", "total": 0.00, "customer": 3}	\N
16	16	1	2	u	b	\\x00020104	{"text": "twin", "weight": 2}	{"weight": 0.1}
17	17	1	3	i	b	\\x0003fc7765737400a2000a	{"n": 5, "at": null, "shop": "west", "total": 5.00, "customer": 4}	\N
18	18	1	4	d	b	\\x0001a20004	{"id": 2, "name": "b", "level": "high", "photo": null, "birthday": "2001-02-03"}	\N
19	18	1	3	d	c	\\x0003fc736f75746800a20002	{"n": 1, "at": null, "shop": "south", "total": 99.00, "customer": 2}	\N
20	20	1	2	d	b	\\x00020104	{"text": "twin", "weight": 2}	\N
21	21	1	4	g	b	\N	\N	\N
22	21	1	2	g	b	\N	\N	\N
23	21	1	3	g	b	\N	\N	\N
1	1	1	1	s	s	\\x0001a20002	{"id": 1, "born": "0000-00-00", "name": {"$redacted": true}, "photo": "\\\\x00ff"}	\N
11	11	1	1	k	b	\\x0001a20008	{"id": 4, "born": "0000-00-00", "name": {"$redacted": true}, "photo": "\\\\x00ff"}	{"id": 1}
11	11	1	1	v	b	\\x0001a20002	{"id": 1, "born": "0000-00-00", "name": {"$redacted": true}, "photo": "\\\\x00ff"}	\N
24	24	1	4	u	r	\\x0001a20008	{"id": 4, "name": {"$redacted": true}, "level": "high", "photo": "\\\\x00ff", "birthday": "0000-00-00"}	{"name": {"$redacted": true}}
\.
COPY mysql_cdc.history_2 (seq, txn, source_id, version, op, origin, key, image, previous) FROM stdin;
1	1	2	1	C	b	\N	\N	\N
2	2	2	2	C	b	\N	\N	\N
3	3	2	3	C	b	\N	\N	\N
4	4	2	1	i	b	\\x0001a20002	{"id": 1, "born": "0000-00-00", "name": "Zoë", "photo": "\\\\x00ff"}	\N
5	4	2	1	i	b	\\x0001a20004	{"id": 2, "born": "2001-02-03", "name": "b", "photo": null}	\N
6	4	2	1	i	b	\\x0001a20006	{"id": 3, "born": null, "name": "c", "photo": "\\\\x"}	\N
7	7	2	2	i	b	\\x0002fc6e6f72746800a60e6934b105c307770c9e	{"n": 18446744073709551615, "at": "2026-01-02T10:04:05.678Z", "shop": "north", "total": 1.50, "customer": 1}	\N
8	7	2	2	i	b	\\x0002fc736f75746800a20002	{"n": 1, "at": null, "shop": "south", "total": -7.00, "customer": 2}	\N
9	7	2	2	i	b	\\x0002fc736f75746800a20004	{"n": 2, "at": null, "shop": "south", "total": 0.00, "customer": 3}	\N
10	10	2	3	i	b	\\x0003010a	{"text": "twin", "weight": 0.1}	\N
11	10	2	3	i	b	\\x0003010b	{"text": "twin", "weight": 0.1}	\N
12	10	2	3	i	b	\\x0003010c	{"text": {"$bytes": "\\\\x6100"}, "weight": 1000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000}	\N
13	13	2	2	u	b	\\x0002fc736f75746800a20002	{"n": 1, "at": null, "shop": "south", "total": 99.00, "customer": 2}	{"total": -7.00}
14	14	2	1	k	b	\\x0001a20008	{"id": 4, "born": "0000-00-00", "name": "Zoë", "photo": "\\\\x00ff"}	{"id": 1}
14	14	2	1	v	b	\\x0001a20002	{"id": 1, "born": "0000-00-00", "name": "Zoë", "photo": "\\\\x00ff"}	\N
15	14	2	2	u	c	\\x0002fc6e6f72746800a60e6934b105c307770c9e	{"n": 18446744073709551615, "at": "2026-01-02T10:04:05.678Z", "shop": "north", "total": 1.50, "customer": 4}	{"customer": 1}
16	16	2	4	A	b	\N	\N	\N
17	17	2	4	d	b	\\x0001a20006	{"id": 3, "name": "c", "level": "high", "photo": "\\\\x", "birthday": null}	\N
18	17	2	2	d	c	\\x0002fc736f75746800a20004	{"n": 2, "at": null, "shop": "south", "total": 0.00, "customer": 3}	\N
19	19	2	3	u	b	\\x0003010a	{"text": "twin", "weight": 2}	{"weight": 0.1}
\.
COPY mysql_cdc.lookup_1 (source_id, entry) FROM stdin;
1	\\x02721a47773b6b6b6fe049bb745735a360870000000000000006020106
1	\\x0272fa526e87cd78c2394d8faef8f5768e8a0000000000000005020105
1	\\x0366ed88310493433bc6a21dbe2d03fc6e6f72746800a60e6934b105c307770c9e
1	\\x0366ed88310493433bc6a21dbe2d03fc7765737400a2000a
\.
COPY mysql_cdc.lookup_2 (source_id, entry) FROM stdin;
2	\\x0266ed8831045d794142b255073f02fc736f75746800a20002
2	\\x0266ed88310493433bc6a21dbe2d02fc6e6f72746800a60e6934b105c307770c9e
2	\\x03721a47773b6b6b6fe049bb745735a36087000000000000000c03010c
2	\\x0372dd4c7b8e1a9acecb63d902abee7a9472000000000000001303010a
2	\\x0372fa526e87cd78c2394d8faef8f5768e8a000000000000000b03010b
\.
COPY mysql_cdc.mirror (sink_id, relation) FROM stdin;
3	mirror.customer
3	mirror.orders
3	mirror.note
\.
COPY mysql_cdc.prepared (source_id, xid, part, steps) FROM stdin;
2	X'68656c64',X'',1	1	\\x500000005b7b22726f7773223a7b227461626c65223a322c2276657273696f6e223a322c2272616e6765223a7b227374617274223a302c22656e64223a3132337d2c226361736361646573223a747275657d7d5d7b00000001000000690a00000002fc7765737400a2000a5c00000005000020010000800200000004000000050000000800000008000010000000400400000008000010080000106e617473686f70746f74616c637573746f6d6572200000000080050077657374200000000081050020000000008004000000000000000000
\.
COPY mysql_cdc.redaction (source_id, table_name, key, columns, changes, redacted_at, redacted_by) FROM stdin;
1	shop.customer	4	{name}	3	2026-12-29 05:04:41.619526+05:30	postgres
\.
COPY mysql_cdc.segment (source_id, id, binlog_file, gtid_prefix, gtid_number, gtid_set) FROM stdin;
1	1	binlog.000001	\N	\N	0-1-7
1	2	binlog.000001	0-1-	8	0-1-8
2	1	binlog.000001	\N	\N	
2	2	binlog.000001	0-1-	1	0-1-1
1	3	binlog.000002	0-1-	8	0-1-8
1	4	binlog.000003	0-1-	8	0-1-8
\.
COPY mysql_cdc.sink (id, name, source_id, target, owner, token, tables, options, paused, failure, start, seq, kept, waits, finished, waiting, server) FROM stdin;
3	mirror	2	schema:mirror	postgres	fb969159-7f5a-4243-bb4c-884f7d4a70d7	\N	{"rename": {"home": "mirror", "tables": {}, "databases": {}}, "stop_at": null, "timeout": 60.0, "snapshot": true, "frequency": 0.0, "max_sql_length": 4194304, "skip_statements": []}	f	\N	19	19	19	0	f	[]	\N
\.
COPY mysql_cdc.sink_table (sink_id, table_id, body) FROM stdin;
3	1	{"table":1,"origin":{"database":"shop","table":"customer"},"shape":{"name":{"database":"mirror","table":"customer"},"fields":[{"id":0,"name":"id","kind":"integer"},{"id":1,"name":"name","kind":"text"},{"id":2,"name":"birthday","kind":"date"},{"id":3,"name":"photo","kind":"bytea"},{"id":4,"name":"level","kind":"text"}],"key":[[0,null]]},"contents":"in_step","made":true,"copied":1}
3	2	{"table":2,"origin":{"database":"shop","table":"orders"},"shape":{"name":{"database":"mirror","table":"orders"},"fields":[{"id":0,"name":"shop","kind":"text"},{"id":1,"name":"n","kind":"numeric(20)"},{"id":2,"name":"customer","kind":"integer"},{"id":3,"name":"total","kind":"numeric(30,2)"},{"id":4,"name":"at","kind":"timestamptz"}],"key":[[0,null],[1,null]]},"contents":"in_step","made":true,"copied":2}
3	3	{"table":3,"origin":{"database":"shop","table":"note"},"shape":{"name":{"database":"mirror","table":"note"},"fields":[{"id":0,"name":"text","kind":"text"},{"id":1,"name":"weight","kind":"double precision"}],"key":[]},"contents":"in_step","made":true,"copied":3}
\.
COPY mysql_cdc.source (id, name, paused, failure, horizon, acknowledged, server, seed, given_up) FROM stdin;
1	shop	f	\N	0	0	\N	\N	0
2	files	t	\N	0	0	16723	\N	0
\.
COPY mysql_cdc.span (source_id, table_id, opened, keyspace, since, until, ended_by, floor, copied, verified, copy) FROM stdin;
2	1	1	1	1	\N	\N	1	1	1	{"rows": 0, "again": false, "heals": false, "cursor": null, "orphans": false, "diverged": false, "has_past": false}
2	2	2	2	2	\N	\N	2	2	2	{"rows": 0, "again": false, "heals": false, "cursor": null, "orphans": false, "diverged": false, "has_past": false}
2	3	3	3	3	\N	\N	3	3	3	{"rows": 0, "again": false, "heals": false, "cursor": null, "orphans": false, "diverged": false, "has_past": false}
1	1	0	1	0	21	a change was logged as a statement, without its rows	0	3	3	{"rows": 3, "again": false, "heals": false, "cursor": null, "orphans": false, "diverged": false, "has_past": false}
1	2	0	2	0	22	a change was logged as a statement, without its rows	0	6	6	{"rows": 3, "again": false, "heals": false, "cursor": null, "orphans": false, "diverged": false, "has_past": false}
1	3	0	3	0	23	a change was logged as a statement, without its rows	0	9	9	{"rows": 3, "again": false, "heals": false, "cursor": null, "orphans": false, "diverged": false, "has_past": false}
1	1	21	1	23	\N	\N	23	24	24	{"rows": 1, "again": false, "heals": true, "cursor": null, "orphans": false, "diverged": false, "has_past": true}
1	2	22	2	23	\N	\N	23	25	25	{"rows": 2, "again": false, "heals": true, "cursor": null, "orphans": false, "diverged": false, "has_past": true}
1	3	23	3	23	\N	\N	23	26	26	{"rows": 2, "again": false, "heals": true, "cursor": null, "orphans": false, "diverged": false, "has_past": true}
\.
COPY mysql_cdc.statement (source_id, last_seq, first_seq, text) FROM stdin;
1	13	13	ALTER TABLE customer ADD level ENUM('low', 'high') NOT NULL DEFAULT 'high', CHANGE born birthday DATE
2	1	1	CREATE TABLE customer (id INT PRIMARY KEY, name VARCHAR(20) CHARSET latin1, born DATE, photo BLOB)
2	2	2	CREATE TABLE orders (shop VARCHAR(9), n BIGINT UNSIGNED, customer INT, total DECIMAL(30, 2), at TIMESTAMP(3) NULL, PRIMARY KEY (shop, n), FOREIGN KEY (customer) REFERENCES customer (id) ON DELETE CASCADE ON UPDATE CASCADE)
2	3	3	CREATE TABLE note (text TEXT, weight DOUBLE)
2	16	16	ALTER TABLE customer ADD level ENUM('low', 'high') NOT NULL DEFAULT 'high', CHANGE born birthday DATE
\.
COPY mysql_cdc.table_status (source_id, table_id, state, copied_percent, time_left, changes, last_change_at, error, rows, added) FROM stdin;
2	1	ready	100	\N	5	2026-12-29 05:04:41+05:30	\N	2	3
2	2	ready	100	\N	6	2026-12-29 05:04:41+05:30	\N	2	3
2	3	ready	100	\N	4	2026-12-29 05:04:41+05:30	\N	3	3
1	1	ready	100	\N	4	2026-12-29 05:04:41.605304+05:30	\N	1	3
1	2	ready	100	\N	2	2026-12-29 05:04:41.589036+05:30	\N	2	3
1	3	ready	100	\N	5	2026-12-29 05:04:41.589036+05:30	\N	2	4
\.
COPY mysql_cdc.transaction_1 (seq, committed_at, binlog_pos, gtid_number, connection_id, source_id, segment, has_gtid) FROM stdin;
0	2026-12-29 05:04:41.469655+05:30	2248	\N	\N	1	1	f
1	2026-12-29 05:04:41.48877+05:30	2248	\N	\N	1	1	f
4	2026-12-29 05:04:41.48877+05:30	2248	\N	\N	1	1	f
7	2026-12-29 05:04:41.48877+05:30	2248	\N	\N	1	1	f
10	2026-12-29 05:04:41.48877+05:30	2542	8	\N	1	2	t
11	2026-12-29 05:04:41.48877+05:30	2858	9	\N	1	2	t
13	2026-12-29 05:04:41.48877+05:30	3077	10	6	1	2	t
14	2026-12-29 05:04:41.48877+05:30	3367	11	\N	1	2	t
16	2026-12-29 05:04:41.48877+05:30	3631	12	\N	1	2	t
17	2026-12-29 05:04:41.589036+05:30	479	14	6	1	3	t
18	2026-12-29 05:04:41.589036+05:30	770	15	\N	1	3	t
20	2026-12-29 05:04:41.589036+05:30	997	16	\N	1	3	t
21	2026-12-29 05:04:41.589036+05:30	527	17	6	1	4	t
24	2026-12-29 05:04:41.605304+05:30	527	17	\N	1	4	f
25	2026-12-29 05:04:41.605304+05:30	527	17	\N	1	4	f
26	2026-12-29 05:04:41.605304+05:30	527	17	\N	1	4	f
\.
COPY mysql_cdc.transaction_2 (seq, committed_at, binlog_pos, gtid_number, connection_id, source_id, segment, has_gtid) FROM stdin;
0	2026-12-29 05:04:41+05:30	285	\N	\N	2	1	f
1	2026-12-29 05:04:41+05:30	670	2	6	2	2	t
2	2026-12-29 05:04:41+05:30	1010	3	6	2	2	t
3	2026-12-29 05:04:41+05:30	1172	4	6	2	2	t
4	2026-12-29 05:04:41+05:30	1505	5	\N	2	2	t
7	2026-12-29 05:04:41+05:30	1943	6	\N	2	2	t
10	2026-12-29 05:04:41+05:30	2248	7	\N	2	2	t
13	2026-12-29 05:04:41+05:30	2542	8	\N	2	2	t
14	2026-12-29 05:04:41+05:30	2858	9	\N	2	2	t
16	2026-12-29 05:04:41+05:30	3077	10	6	2	2	t
17	2026-12-29 05:04:41+05:30	3367	11	\N	2	2	t
19	2026-12-29 05:04:41+05:30	3631	12	\N	2	2	t
\.
COPY mysql_cdc.version (source_id, id, table_id, since, until, captured, name, bare_name, columns, key_columns, body, key_prefix) FROM stdin;
1	2	2	0	\N	t	shop.note	note	{text,weight}	{}	{"id":2,"table":2,"name":{"database":"shop","table":"note"},"keyspace":2,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"text","type":{"text":{"length_bytes":2,"charset":"latin1"}},"declared":"text","nullable":true,"collation":"latin1_swedish_ci"},{"id":1,"name":"weight","type":"double","declared":"double","nullable":true}],"key":[],"foreign_keys":[],"engine":"innodb","versioning":null,"next_column":2,"indexes":[],"encoding":{"charset":"latin1","collation":"latin1_swedish_ci"}}}	\\x02
1	3	3	0	\N	t	shop.orders	orders	{shop,n,customer,total,at}	{shop,n}	{"id":3,"table":3,"name":{"database":"shop","table":"orders"},"keyspace":3,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"shop","type":{"var_char":{"length":9,"charset":"latin1"}},"declared":"varchar(9)","nullable":false,"collation":"latin1_swedish_ci"},{"id":1,"name":"n","type":{"integer":{"bytes":8,"unsigned":true}},"declared":"bigint unsigned","nullable":false},{"id":2,"name":"customer","type":{"integer":{"bytes":4,"unsigned":false}},"declared":"int","nullable":true},{"id":3,"name":"total","type":{"decimal":{"precision":30,"scale":2}},"declared":"decimal(30,2)","nullable":true},{"id":4,"name":"at","type":{"timestamp":{"digits":3}},"declared":"timestamp(3)","nullable":true}],"key":[0,1],"foreign_keys":[{"name":"orders_ibfk_1","columns":[2],"parent":{"database":"shop","table":"customer"},"parent_columns":["id"],"on_delete":"cascade","on_update":"cascade"}],"engine":"innodb","versioning":null,"next_column":5,"indexes":[{"name":"PRIMARY","kind":"primary","parts":[{"column":0},{"column":1}]},{"name":"customer","kind":"implicit","parts":[{"column":2}]}],"encoding":{"charset":"latin1","collation":"latin1_swedish_ci"}}}	\\x03
1	4	1	13	\N	t	shop.customer	customer	{id,name,birthday,photo,level}	{id}	{"id":4,"table":1,"name":{"database":"shop","table":"customer"},"keyspace":1,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"id","type":{"integer":{"bytes":4,"unsigned":false}},"declared":"int","nullable":false},{"id":1,"name":"name","type":{"var_char":{"length":20,"charset":"latin1"}},"declared":"varchar(20)","nullable":true,"collation":"latin1_swedish_ci"},{"id":2,"name":"birthday","type":"date","declared":"date","nullable":true},{"id":3,"name":"photo","type":{"blob":{"length_bytes":2}},"declared":"blob","nullable":true},{"id":4,"name":"level","type":{"enum":{"labels":["low","high"],"charset":"latin1"}},"declared":"enum('low','high')","nullable":false,"collation":"latin1_swedish_ci","fill":"\\"high\\""}],"key":[0],"foreign_keys":[],"engine":"innodb","versioning":null,"next_column":5,"indexes":[{"name":"PRIMARY","kind":"primary","parts":[{"column":0}]}],"encoding":{"charset":"latin1","collation":"latin1_swedish_ci"}}}	\\x01
1	1	1	0	13	t	shop.customer	customer	{id,name,born,photo}	{id}	{"id":1,"table":1,"name":{"database":"shop","table":"customer"},"keyspace":1,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"id","type":{"integer":{"bytes":4,"unsigned":false}},"declared":"int","nullable":false},{"id":1,"name":"name","type":{"var_char":{"length":20,"charset":"latin1"}},"declared":"varchar(20)","nullable":true,"collation":"latin1_swedish_ci"},{"id":2,"name":"born","type":"date","declared":"date","nullable":true},{"id":3,"name":"photo","type":{"blob":{"length_bytes":2}},"declared":"blob","nullable":true}],"key":[0],"foreign_keys":[],"engine":"innodb","versioning":null,"next_column":4,"indexes":[{"name":"PRIMARY","kind":"primary","parts":[{"column":0}]}],"encoding":{"charset":"latin1","collation":"latin1_swedish_ci"}}}	\\x01
2	2	2	2	\N	t	shop.orders	orders	{shop,n,customer,total,at}	{shop,n}	{"id":2,"table":2,"name":{"database":"shop","table":"orders"},"keyspace":2,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"shop","type":{"var_char":{"length":9,"charset":"latin1"}},"declared":"varchar(9)","nullable":false},{"id":1,"name":"n","type":{"integer":{"bytes":8,"unsigned":true}},"declared":"bigint unsigned","nullable":false},{"id":2,"name":"customer","type":{"integer":{"bytes":4,"unsigned":false}},"declared":"int","nullable":true},{"id":3,"name":"total","type":{"decimal":{"precision":30,"scale":2}},"declared":"decimal(30,2)","nullable":true},{"id":4,"name":"at","type":{"timestamp":{"digits":3}},"declared":"timestamp(3)","nullable":true}],"key":[0,1],"foreign_keys":[{"name":"orders_ibfk_1","columns":[2],"parent":{"database":"shop","table":"customer"},"parent_columns":["id"],"on_delete":"cascade","on_update":"cascade"}],"engine":"innodb","versioning":null,"next_column":5,"indexes":[{"name":"PRIMARY","kind":"primary","parts":[{"column":0},{"column":1}]},{"name":"customer","kind":"implicit","parts":[{"column":2}]}],"encoding":{"charset":"latin1","collation":null}}}	\\x02
2	3	3	3	\N	t	shop.note	note	{text,weight}	{}	{"id":3,"table":3,"name":{"database":"shop","table":"note"},"keyspace":3,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"text","type":{"text":{"length_bytes":2,"charset":"latin1"}},"declared":"text","nullable":true},{"id":1,"name":"weight","type":"double","declared":"double","nullable":true}],"key":[],"foreign_keys":[],"engine":"innodb","versioning":null,"next_column":2,"indexes":[],"encoding":{"charset":"latin1","collation":null}}}	\\x03
2	1	1	1	16	t	shop.customer	customer	{id,name,born,photo}	{id}	{"id":1,"table":1,"name":{"database":"shop","table":"customer"},"keyspace":1,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"id","type":{"integer":{"bytes":4,"unsigned":false}},"declared":"int","nullable":false},{"id":1,"name":"name","type":{"var_char":{"length":20,"charset":"latin1"}},"declared":"varchar(20)","nullable":true,"collation":"latin1_swedish_ci"},{"id":2,"name":"born","type":"date","declared":"date","nullable":true},{"id":3,"name":"photo","type":{"blob":{"length_bytes":2}},"declared":"blob","nullable":true}],"key":[0],"foreign_keys":[],"engine":"innodb","versioning":null,"next_column":4,"indexes":[{"name":"PRIMARY","kind":"primary","parts":[{"column":0}]}],"encoding":{"charset":"latin1","collation":null}}}	\\x01
2	4	1	16	\N	t	shop.customer	customer	{id,name,birthday,photo,level}	{id}	{"id":4,"table":1,"name":{"database":"shop","table":"customer"},"keyspace":1,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"id","type":{"integer":{"bytes":4,"unsigned":false}},"declared":"int","nullable":false},{"id":1,"name":"name","type":{"var_char":{"length":20,"charset":"latin1"}},"declared":"varchar(20)","nullable":true,"collation":"latin1_swedish_ci"},{"id":2,"name":"birthday","type":"date","declared":"date","nullable":true},{"id":3,"name":"photo","type":{"blob":{"length_bytes":2}},"declared":"blob","nullable":true},{"id":4,"name":"level","type":{"enum":{"labels":["low","high"],"charset":"latin1"}},"declared":"enum('low','high')","nullable":false,"fill":"\\"high\\""}],"key":[0],"foreign_keys":[],"engine":"innodb","versioning":null,"next_column":5,"indexes":[{"name":"PRIMARY","kind":"primary","parts":[{"column":0}]}],"encoding":{"charset":"latin1","collation":null}}}	\\x01
\.
COPY mysql_cdc.watermark (source, binlog_file, binlog_pos, gtid_set, seq, committed_at, source_id, skips, incidents, gap_incident, gap, progress, catalog, freed, skip_incident) FROM stdin;
shop	binlog.000003	527	0-1-17	26	2026-12-29 05:04:41.605304+05:30	1	{"statement_format_dml": {"count": 1, "tables": ["shop.customer"], "last_at": "2026-12-28T23:34:41Z", "last_pos": 527, "last_file": "binlog.000003", "last_connection_id": 6, "last_statement_type": "UPDATE"}}	1	0	\N	{"seq": 26, "clock": 1798500881605304, "broken": 23, "stopped": null, "bookmark": {"seal": {"last_event": {"offset": 496, "checksum": 2342536571}, "file_created": 1798500881}, "gtids": "0-1-17", "server": "1", "position": {"file": "binlog.000003", "offset": 527}}, "finished": false, "segments": 4, "stretches": [{"gap": null, "last": null, "first": {"seq": 0, "clock": 1798500881469655, "gtids": "0-1-7", "position": {"file": "binlog.000001", "offset": 2248}}}]}	{"tables": 3, "patterns": "shop.*\\n\\n", "versions": 4, "databases": {"shop": {"charset": "latin1", "collation": "latin1_swedish_ci"}}, "keyspaces": 3, "lower_case_names": false}	0	1
files	binlog.000001	4049	0-1-13	19	2026-12-29 05:04:41+05:30	2	{}	0	0	\N	{"seq": 19, "clock": 1798500881000000, "broken": -1, "stopped": null, "bookmark": {"seal": {"last_event": {"offset": 4005, "checksum": 3123484385}, "file_created": 1798500881}, "gtids": "0-1-13", "server": "1", "position": {"file": "binlog.000001", "offset": 4049}}, "finished": false, "segments": 2, "stretches": [{"gap": null, "last": null, "first": {"seq": 0, "clock": 1798500881000000, "gtids": "", "position": {"file": "binlog.000001", "offset": 285}}}]}	{"tables": 3, "patterns": "\\n\\n", "versions": 4, "databases": {"shop": {"charset": "latin1", "collation": null}}, "keyspaces": 3, "lower_case_names": false}	0	0
\.
SELECT pg_catalog.setval('mysql_cdc.source_id', 3, true);
ALTER TABLE ONLY mirror.customer
    ADD CONSTRAINT customer_pkey_0148d821 PRIMARY KEY (id);
ALTER TABLE ONLY mirror.orders
    ADD CONSTRAINT orders_pkey_cfec9901 PRIMARY KEY (shop, n);
CREATE INDEX history_1_by_key ON mysql_cdc.history_1 USING btree (key, seq) WITH (deduplicate_items=off);
CREATE INDEX history_1_by_seq ON mysql_cdc.history_1 USING btree (seq) WITH (fillfactor='100', deduplicate_items=off);
CREATE INDEX history_2_by_key ON mysql_cdc.history_2 USING btree (key, seq) WITH (deduplicate_items=off);
CREATE INDEX history_2_by_seq ON mysql_cdc.history_2 USING btree (seq) WITH (fillfactor='100', deduplicate_items=off);
CREATE INDEX lookup_1_by_entry ON mysql_cdc.lookup_1 USING btree (entry);
CREATE INDEX lookup_2_by_entry ON mysql_cdc.lookup_2 USING btree (entry);
CREATE INDEX transaction_1_by_seq ON mysql_cdc.transaction_1 USING btree (seq) WITH (fillfactor='100');
CREATE INDEX transaction_2_by_seq ON mysql_cdc.transaction_2 USING btree (seq) WITH (fillfactor='100');
