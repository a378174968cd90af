"""A source that is added after the fact: with last night's dump, or with nothing but today's schema."""

import gzip
import json
import shutil
from contextlib import contextmanager

from support import cases
from support.client import REFUSED, raises
from support.programs import copy_binlogs, new_folder, rotate, tool
from support.settings import MARIADBS, WITH_ONE_MARIADB, on_each

BAD_ARGUMENT, NOT_ALLOWED = "22023", "42501"
SHOP = [
    "CREATE TABLE customer (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL)",
    "CREATE TABLE orders (id INT PRIMARY KEY, customer INT NOT NULL, total DECIMAL(10, 2) NOT NULL,"
    " gross DECIMAL(12, 2) AS (total * 1.19) STORED, label VARCHAR(30) AS (CONCAT(note, '-', id)),"
    " note VARCHAR(9) CHARSET latin1, FOREIGN KEY (customer) REFERENCES customer (id) ON DELETE CASCADE)",
    "CREATE TABLE visit (page VARBINARY(9), at TIMESTAMP NULL, hidden INT /*!80023 INVISIBLE */ /*M! INVISIBLE */)",
    "CREATE TABLE vacant (id INT PRIMARY KEY)",
    "INSERT INTO customer VALUES " + ",".join(f"({n}, 'né; ''{n}')" for n in range(1, 21)),
    "INSERT INTO orders (id, customer, total, note) VALUES "
    + ",".join(f"({n}, {1 + n % 20}, {n - 9}.25, 'café')" for n in range(100)),
    "INSERT INTO visit (page, at, hidden) VALUES (X'00ff5c27', '2026-01-01', 1), ('', NULL, 2), ('', NULL, 2)",
    "CREATE VIEW big AS SELECT * FROM orders WHERE total > 9",
    "CREATE TRIGGER stamp BEFORE INSERT ON visit FOR EACH ROW BEGIN SET NEW.hidden = 7; END",
    "CREATE PROCEDURE tidy() BEGIN INSERT INTO vacant VALUES (1); DROP TABLE visit; END",
]
DAY = [
    "DELETE FROM customer WHERE id = 3",
    "ALTER TABLE customer ADD city VARCHAR(9) DEFAULT 'Oslo'",
    "UPDATE orders SET total = 7 WHERE id < 50",
    "DELETE FROM visit WHERE at IS NULL LIMIT 1",
]


def dump(rig, *arguments, position="2"):
    """A dump of the rig's database by its server's own tool."""
    option = "--master-data" if rig.mysql.flavor in ("mysql57", *MARIADBS) else "--source-data"
    recorded = [f"{option}={position}"] if position else []
    return tool(rig.mysql, "mysqldump", "--single-transaction", *recorded, *arguments, rig.name)


def add(rig, kind, content, start_at=None, first=None, **options):
    """Adds a source of the server or its files, in place of any other. By default the files reach back to the dump."""
    if rig.pg.column("SELECT 1 FROM mysql_cdc.sources WHERE name = %s", rig.name):
        rig.pg.call("drop_source", rig.name)
    shutil.rmtree(rig.postgres.folder / f"{rig.name}-files", ignore_errors=True)
    folder = new_folder(rig)
    (folder / "nightly").write_bytes(content)
    url = rig.mysql.url(rig.name)
    if kind == "files":
        (folder / "logs").mkdir()
        copy_binlogs(rig, folder / "logs", first or rig.first_file)
        url = f"file://{folder}/logs"
    named = {"start_at": start_at} if start_at else {}
    options = json.dumps({"dump": f"{folder}/nightly", **options})
    rig.pg.call(
        "add_source", rig.name, url, include=[f"{rig.name}*.*"][: kind == "files"] or None, options=options, **named
    )
    return folder / "nightly"


def prepare(rig, *statements):
    """Makes tables whose creation is in no file that is read."""
    rig.my.run(*statements)
    rig.first_file = rotate(rig.mysql)


def zstd_frame(content):
    """A frame that stores the content as it is."""
    assert len(content) < 1 << 17
    return b"\x28\xb5\x2f\xfd\x00\x38" + (len(content) << 3 | 1).to_bytes(3, "little") + content


@on_each(*WITH_ONE_MARIADB)
def test_a_dump_and_the_binlog_give_every_moment_since(rig):
    prepare(rig, *SHOP)
    rig.my.run("UPDATE orders SET total = 1 WHERE id = 99")
    plain = dump(rig, "--routines", "--databases")
    dumps = [
        ("live", gzip.compress(plain)),
        ("files", zstd_frame(plain.replace(b"\n", b"\r\n"))),
        ("files", dump(rig, "--hex-blob", "--complete-insert", "--skip-extended-insert", position="1")),
        ("live", dump(rig, "--default-character-set=binary", "--skip-comments", "--replace")),
    ]
    marks = [rig.mark()] + [rig.play(statement) for statement in DAY]
    rig.my.run("DROP TABLE orders")
    for kind, content in dumps:
        add(rig, kind, content)
        rig.sync()
        for mark in marks:
            rig.check(mark)
        health = rig.health()
        assert (health["skips"], rig.heals(), health["status"]) == ({}, [], "ok"), health


@cases.each([case for case in cases.CASES if case.name.startswith("type")], turn=4)
def test_each_value_of_a_dump_is_exact_or_refused(case_rig, case):
    rig = case_rig
    cases.follow(rig, case)
    prepare(rig)
    add(rig, "files", dump(rig, "--hex-blob"))
    rig.sync()
    rig.check(rig.mark(), may_refuse=True, moment="latest")
    errors = rig.pg.column("SELECT error FROM mysql_cdc.tables WHERE source = %s AND state <> 'ready'", rig.name)
    known_losses = ("is a FLOAT", "question mark", "cannot be computed", "YEAR(2)")
    assert [error for error in errors if not any(loss in str(error) for loss in known_losses)] == []


@on_each("mysql84", "mariadb")
def test_a_dump_in_any_character_set(rig):
    prepare(
        rig,
        "CREATE TABLE t (id INT PRIMARY KEY, own TEXT CHARSET sjis, other TEXT CHARSET utf8mb4, bytes BLOB,"
        " exact DOUBLE(9, 2), short FLOAT(9, 2))",
        "INSERT INTO t VALUES (1, '表?', '表ソ', X'955c27955c', 1.14, -1.14), (2, '', '', X'95', -0.07, 1234567.89)",
    )
    for charset in ("sjis", "binary"):
        add(rig, "files", dump(rig, f"--default-character-set={charset}"))
        rig.check_now()


@on_each("mysql84", "mariadb")
def test_what_a_dump_loses_is_refused_or_copied_from_mysql(rig):
    prepare(
        rig,
        "CREATE TABLE rounded (id INT PRIMARY KEY, ratio FLOAT)",
        "CREATE TABLE replaced (id INT PRIMARY KEY, name TEXT CHARSET utf8mb4)",
        "CREATE TABLE zoned (at TIMESTAMP NULL)",
        "CREATE TABLE ignored (id INT PRIMARY KEY)",
        "CREATE TABLE whole (id INT PRIMARY KEY)",
        "INSERT INTO rounded VALUES (1, 0), (2, 1.2345678)",
        "INSERT INTO replaced VALUES (1, 'a'), (2, '😀')",
        "INSERT INTO zoned VALUES (NULL), ('2026-01-01')",
        "INSERT INTO ignored VALUES (1)",
        "INSERT INTO whole VALUES (1), (2)",
    )
    lossy = dump(rig, "--default-character-set=latin1", "--skip-tz-utc", f"--ignore-table={rig.name}.ignored")
    filtered = dump(rig, "--where=false")
    good = rig.mark()
    rig.my.run("INSERT INTO ignored VALUES (2)", "DELETE FROM rounded WHERE id = 1")

    add(rig, "files", lossy)
    rig.sync()
    assert len(rig.as_of("whole", good.position)) == 2
    for table, why in {"rounded": "FLOAT", "replaced": "question mark", "zoned": "--skip-tz-utc"}.items():
        with raises(REFUSED, why, "dump_losses"):
            rig.as_of(table, good.position)
    assert not rig.answers("ignored")
    rig.wait_for_problem("six digits")

    add(rig, "files", lossy, dump_losses="accept", exclude_columns=f"{rig.name}.replaced.name")
    rig.sync()
    assert ([str(row["ratio"]) for row in rig.as_of("rounded")], len(rig.as_of("replaced"))) == (["1.23457"], 2)

    add(rig, "files", filtered)
    rig.sync()
    with raises(REFUSED, "--where"):
        rig.as_of("whole")

    for content in (lossy, filtered):
        add(rig, "live", content)
        rig.check_untroubled()
        rig.check(good)


def test_a_compact_dump_vouches_for_all_but_its_last_table(rig):
    prepare(rig, *SHOP[:2], *SHOP[4:6])
    compact = dump(rig, "--compact", "--set-gtid-purged=OFF", position=None)
    good = rig.mark()
    with raises(BAD_ARGUMENT, "does not say when", "start_at"):
        add(rig, "live", compact)
    with raises(BAD_ARGUMENT, "does not name its database", "include"):
        add(rig, "files", compact, start_at=good.position)
    add(rig, "live", compact, start_at=good.position, snapshot=False)
    rig.sync()
    assert rig.table_states() == {"customer": "ready", "orders": "error"}
    add(rig, "live", compact + b"-- Dump completed\n", start_at=good.position, snapshot=False)
    rig.check_now()


@on_each("mysql96", "mariadb")
def test_a_dump_of_another_server_is_found_by_its_gtids(rig):
    prepare(rig, *SHOP[:1], *SHOP[4:5])
    content = dump(rig).replace(b"LOG_FILE='", b"LOG_FILE='replica-")
    good = rig.mark()
    rig.my.run("TRUNCATE customer")
    for kind in ("live", "files"):
        add(rig, kind, content)
        rig.sync()
        rig.check(good, moment="earliest")


def test_a_dump_that_cannot_serve_is_a_clear_error(own_rig, new_role):
    rig = own_rig
    prepare(rig, *SHOP)
    content = dump(rig)
    for words, spoilt in [
        ("cut short", content[: content.index(b"INSERT INTO `orders`") + 99]),
        ("cut short", content[: content.index(b"-- Table structure for table `visit`")]),
        ("cut short", gzip.compress(content)[:-9]),
        ("cut short", zstd_frame(content)[:-9]),
        ("damaged", gzip.compress(content)[:-8] + bytes(8)),
        ("--no-data", dump(rig, "--no-data")),
        ("not a dump", b"port = 5432\n"),
        ("UTF-16", "-- MySQL dump".encode("utf-16")),
    ]:
        with raises(BAD_ARGUMENT, words):
            add(rig, "live", spoilt)
    rig.mysql.purge_binlogs()
    for kind in ("live", "files"):
        with raises(BAD_ARGUMENT, "does not reach the dump", rig.first_file):
            add(rig, kind, content)
    with raises(NOT_ALLOWED, "pg_read_server_files"):
        admin = new_role(rig, "admin", "IN ROLE mysql_cdc_admin")
        admin.call("add_source", "other", rig.mysql.url(rig.name), options='{"dump": "/etc/passwd"}')
    assert rig.pg.column("SELECT name FROM mysql_cdc.sources") == []


def test_a_dump_of_another_moment_is_found_out_by_the_binlog(rig):
    prepare(rig, *SHOP[:1], *SHOP[4:5], "CREATE TABLE tally (n INT)", "INSERT INTO tally VALUES (1)")
    before = rig.mark()
    rig.my.run("UPDATE customer SET name = 'late' WHERE id = 1", "UPDATE tally SET n = 2")
    add(rig, "files", dump(rig, "--set-gtid-purged=OFF", position=None), start_at=before.position)
    rig.sync()
    for table in ("customer", "tally"):
        with raises(REFUSED, "do not fit the binlog"):
            rig.as_of(table, before.position)
    rig.wait_for_problem("other values than the dump")


@contextmanager
def pausing_at_the_first_rows(rig):
    """The first commit that stores rows also pauses the source. A call from outside could come too late."""
    rig.pg.run(
        "CREATE FUNCTION public.pause() RETURNS trigger LANGUAGE plpgsql"
        " AS $$ BEGIN PERFORM mysql_cdc.pause(); RETURN NULL; END $$",
        "CREATE TRIGGER pause AFTER UPDATE ON mysql_cdc.watermark"
        " FOR EACH ROW WHEN (NEW.seq > 100) EXECUTE FUNCTION public.pause()",
    )
    yield
    rig.wait_for_state("paused")
    rig.pg.run("DROP TRIGGER pause ON mysql_cdc.watermark")


def test_a_load_goes_on_after_a_crash(rig_alone):
    """Tiny packs make the load slow, so that it takes several commits."""
    rig = rig_alone("mysql_cdc.tiny_packs = on")
    prepare(rig, "CREATE TABLE keyed (id INT PRIMARY KEY, pad TEXT)", "CREATE TABLE keyless (n INT)")
    rows = 450_000
    values = ",".join(f"({n},'{'x' * 99}')" for n in range(rows))
    inserts = f"INSERT INTO `keyed` VALUES {values};\n".encode()
    content = dump(rig).replace(
        b"/*!40000 ALTER TABLE `keyed` ENABLE", inserts + b"/*!40000 ALTER TABLE `keyed` ENABLE"
    )
    with pausing_at_the_first_rows(rig):
        path = add(rig, "files", content)
    stored = "SELECT count(*) FROM mysql_cdc.changes WHERE op = 'snapshot'"
    assert 0 < rig.pg.one(stored) < rows and not rig.answers("keyed")

    path.write_bytes(content + b"\n")
    rig.call("resume")
    rig.wait_for_problem("has changed")
    # The rows of this file are not those that were loaded, so none of them is taken.
    loaded = rig.pg.one(stored)
    rig.pause()
    path.write_bytes(content.replace(b"xxx", b"xyx"))
    rig.call("resume")
    with raises(BAD_ARGUMENT, "has changed"):
        rig.sync()
    assert rig.pg.one(stored) == loaded
    path.write_bytes(content)
    rig.call("resume")
    rig.crash()
    rig.sync()
    assert rig.pg.one(stored) == rows == rig.pg.one("SELECT count(*) FROM mysql_cdc.as_of('keyed')")


@on_each(*WITH_ONE_MARIADB)
def test_ddl_that_lost_nothing_is_read_backwards(rig):
    rig.my.run(*SHOP)
    marks = [rig.mark()]
    for statement in [
        "UPDATE orders SET total = 0",
        "UPDATE customer SET name = '' WHERE id < 9",
        "ALTER TABLE customer ADD city VARCHAR(9) DEFAULT 'Oslo' AFTER id, ADD KEY by_name (name)",
        "ALTER TABLE orders ADD UNIQUE (total, id), ADD rush BOOL",
        "UPDATE customer SET city = 'Rome' WHERE id = 1",
        "RENAME TABLE visit TO visits, customer TO buyer",
        "DROP INDEX by_name ON buyer",
        "DELETE FROM visits WHERE at IS NULL LIMIT 1",
    ]:
        marks.append(rig.play(statement))
    rig.add_source(start_at=marks[0].position)
    rig.check_untroubled()
    for mark in marks:
        rig.check(mark)
    rig.my.run("DELETE FROM buyer WHERE id = 2")
    rig.check_untroubled()


def test_a_table_that_cannot_be_known_writes_one_gap_row(rig):
    rig.my.run(*SHOP, "ALTER TABLE customer ADD old INT")
    good = rig.mark()
    for n in range(1, 20):
        rig.my.run(f"UPDATE customer SET old = {n} WHERE id = {n}", f"UPDATE orders SET total = 0 WHERE id = {n}")
    rig.my.run("UPDATE visit SET page = 'wrong'", "ALTER TABLE customer DROP old")
    rig.add_source(start_at=good.position)
    rig.check_now()
    gaps = sorted(change["table_name"].split(".")[1] for change in rig.feed(where="op = 'gap'"))
    # The ALTER has one of its own, since what it did to the rows is not known either.
    assert gaps == ["customer", "customer", "orders"]
    for table in ("customer", "orders"):
        with raises(REFUSED, "the option dump", "nearest moment"):
            rig.as_of(table, good.position)
    script = rig.script("undo_sql", good.position, tables=["visit"])
    assert any("visit" in statement for statement in script)
