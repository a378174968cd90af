"""Stores a small history of each kind of state, and writes into a new folder what test_versions.py needs of it:

dump.sql      the database
binlog.*      the log of the source `files`, which had read all but the last
answers.json  queries with their answers: as dumped, and once the last file is read
"""

import json
import re
import shutil
import sys
from pathlib import Path

from support.mysql import Servers
from support.postgres import PRELOAD, Postgres
from support.rig import Rig

TABLES = ["customer", "orders", "note"]
OLD = [
    "CREATE TABLE customer (id INT PRIMARY KEY, name VARCHAR(20) CHARSET latin1, born DATE, photo BLOB)",
    "CREATE TABLE orders (shop VARCHAR(9), n BIGINT UNSIGNED, customer INT, total DECIMAL(30, 2), at TIMESTAMP(3) NULL,"
    " PRIMARY KEY (shop, n), FOREIGN KEY (customer) REFERENCES customer (id) ON DELETE CASCADE ON UPDATE CASCADE)",
    "CREATE TABLE note (text TEXT, weight DOUBLE)",
    "INSERT INTO customer VALUES (1, 'Zoë', '0000-00-00', x'00ff'), (2, 'b', '2001-02-03', NULL), (3, 'c', NULL, '')",
    "INSERT INTO orders VALUES ('north', 18446744073709551615, 1, 1.50, '2026-01-02 03:04:05.678'),"
    " ('south', 1, 2, -7, NULL), ('south', 2, 3, 0, NULL)",
    "INSERT INTO note VALUES ('twin', 0.1), ('twin', 0.1), (concat('a', char(0)), 1e300)",
]
CHANGES = [
    "UPDATE orders SET total = 99 WHERE n = 1",
    "UPDATE customer SET id = 4 WHERE id = 1",
    "ALTER TABLE customer ADD level ENUM('low', 'high') NOT NULL DEFAULT 'high', CHANGE born birthday DATE",
    "DELETE FROM customer WHERE id = 3",
    "UPDATE note SET weight = 2 WHERE text = 'twin' LIMIT 1",
]
# Each needs something that was stored before the dump: the prepared rows, or an entry of the lookup table.
LATER = ["XA COMMIT 'held'", "DELETE FROM customer WHERE id = 2", "DELETE FROM note WHERE weight = 2"]
FEED = "table_name, op, origin, key, before, after, changed, position, gtid, ddl_kind, statement"


def ask(pg, queries):
    return {query: pg.column(f"SELECT to_jsonb(q)::text FROM ({query}) q") for query in queries}


def as_of(source, moment):
    return [f"SELECT r FROM mysql_cdc.as_of('{name}', '{moment}', '{source}') r ORDER BY r" for name in TABLES]


def present():
    typed = [f"SELECT * FROM {schema}.orders ORDER BY shop, n" for schema in ("typed", "mirror")]
    unread = f"SELECT {FEED} FROM mysql_cdc.peek('reader')"
    return [*as_of("files", "latest"), *typed, "SELECT * FROM mirror.note ORDER BY weight", unread]


def past(marks):
    return [
        *(query for source in ("shop", "files") for mark in marks for query in as_of(source, mark.position)),
        f"SELECT seq, txn, committed_at, {FEED} FROM mysql_cdc.changes ORDER BY source, seq",
        "SELECT column_name, value, seq FROM mysql_cdc.blame('customer', 4, source => 'shop')",
        "SELECT mysql_cdc.row_as_of('orders', '{\"shop\": \"south\", \"n\": 1}', source => 'shop')",
        "SELECT source, table_name, since, until, ended_by FROM mysql_cdc.coverage ORDER BY 1, 2, 3",
        "SELECT mysql_cdc.capture_health() #> '{sources, shop, skips, statement_format_dml, count}' AS skips",
    ]


def make(folder, rig):
    pg, logs = rig.pg, rig.postgres.folder / "binlogs"

    def close_binlog():
        name = rig.mysql.position().split(":")[0]
        rig.my.run("FLUSH BINARY LOGS")
        for to in (folder, logs):
            shutil.copyfile(rig.mysql.folder / "data" / name, to / name)

    for new in (folder, logs):
        new.mkdir()
    pg.run("CREATE EXTENSION mysql_cdc", "SET timezone = 'UTC'")
    rig.my.run(*OLD)
    rig.capture()
    marks = [rig.mark(), *map(rig.play, CHANGES)]
    with rig.mysql.connect(rig.name) as other:
        other.run("XA START 'held'", "INSERT INTO orders VALUES ('west', 5, 4, 5, NULL)", "XA END 'held'")
        other.run("XA PREPARE 'held'")
    close_binlog()
    pg.call("add_source", "files", f"file://{logs}")
    pg.call("sync", "files")
    pg.run("CREATE SCHEMA typed", "IMPORT FOREIGN SCHEMA shop FROM SERVER files INTO typed")
    pg.call("add_sink", "mirror", "schema:mirror", "files")
    pg.call("add_consumer", "reader", "files", start_at=marks[-2].position)
    pg.call("sync", "files")
    pg.call("pause", "files")

    last = rig.play(*LATER)
    close_binlog()
    # Only the live source gets a skip, a heal and a redaction.
    rig.my.run("SET binlog_format = STATEMENT", "UPDATE customer SET name = 'erased' WHERE id = 4")
    rig.check_latest()
    for mark in marks:
        rig.check(mark)
    rig.call("redact", "customer", 4, columns=["name"])

    # Nothing in the dump names this machine.
    pg.run("DROP SERVER shop CASCADE", "ALTER SERVER files OPTIONS (SET path '/binlogs')")
    answers = {"dumped": ask(pg, past(marks) + present())}
    dump = rig.postgres.dump()
    (folder / "dump.sql").write_text(re.sub(r"^(--.*|\\(un)?restrict .*|)\n", "", dump, flags=re.M))

    pg.run(f"ALTER SERVER files OPTIONS (SET path '{logs}')", "SELECT mysql_cdc.resume('files')")
    pg.call("sync", "files")
    for name, table in last.tables.items():
        table.check([row for (row,) in pg.call("as_of", name, source="files")], name)
    answers["resumed"] = ask(pg, present())
    (folder / "answers.json").write_text(json.dumps(answers, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    servers, postgres = Servers(), Postgres(PRELOAD)
    try:
        make(Path(sys.argv[1]), Rig("shop", servers.start("mariadb", "--server-id=1"), postgres))
    finally:
        postgres.remove()
        servers.remove()
