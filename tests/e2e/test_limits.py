"""The limits of docs/limits.md, at the limit and beyond it. Each Postgres of the tests runs under a cap on memory.

No server logs a statement beyond a limit of schemas, so those are written into a copy of its binlog.
"""

import gzip
import json
import struct

import psycopg2
import pytest

from support.bank import numbers
from support.client import BAD_INPUT, raises
from support.machine import until
from support.programs import copy_binlogs, new_folder, rotate
from support.small import TWO_ROWS, capture

MIB = 1 << 20
# These are two types of MySQL's binary JSON.
SMALL_ARRAY, JSON_STRING = 0x02, 0x0C
# A statement of this form keeps a place in the binlog.
PLACEHOLDER = "CREATE TABLE placeholder (id INT /*{}*/)"


def listed(form, count):
    return ", ".join(form.format(number) for number in range(count))


def table_of(elements):
    return f"CREATE TABLE t ({elements}) CHARSET = utf8mb4"


@pytest.fixture
def forger(rig_on, servers):
    """A rig whose binlog has no checksums."""
    return rig_on(servers.shared("mariadb", "--binlog-checksum=NONE"))


@pytest.fixture
def roomy(rig_alone):
    """A rig for the limits that are themselves near the usual cap."""
    rig = rig_alone()
    rig.postgres.memory_cap = 3 << 30
    rig.restart_postgres()
    return rig


def capture_files(rig, folder, **options):
    rig.pg.call("add_source", rig.name, f"file://{folder}", include=[f"{rig.name}.*"], options=json.dumps(options))


def capture_forged(rig, statements, old, new, edit=bytes.replace):
    """Logs the statements in a new database, and captures them with other bytes in place of `old`."""
    first, folder = rotate(rig.mysql), new_folder(rig)
    rig.my.run(f"DROP DATABASE {rig.name}", f"CREATE DATABASE {rig.name}", f"USE {rig.name}", *statements)
    copy_binlogs(rig, folder, first)
    logged = (folder / first).read_bytes()
    assert old in logged
    (folder / first).write_bytes(edit(logged, old, new))
    capture_files(rig, folder)


def capture_statement(rig, statement, *earlier):
    placeholder = PLACEHOLDER.format("x" * len(statement))
    capture_forged(rig, [*earlier, placeholder], placeholder.encode(), statement.ljust(len(placeholder)).encode())
    rig.sync()


TABLES = {
    "clauses": (5000, lambda count: table_of(listed("c{} INT", count))),
    "indexes": (512, lambda count: table_of("id INT, " + listed("KEY k{} (id)", count))),
    "columns of an index": (32, lambda count: table_of(f"{listed('c{} INT', count)}, KEY ({listed('c{}', count)})")),
    "labels": (65_535, lambda count: table_of("e ENUM(" + listed("'l{}'", count) + ")")),
}


@pytest.mark.parametrize("excess", [0, 1])
@pytest.mark.parametrize("name", TABLES)
def test_a_table_beyond_a_limit_is_refused(forger, name, excess):
    limit, statement = TABLES[name]
    capture_statement(forger, statement(limit + excess))
    assert forger.answers("t") == (excess == 0)


@pytest.mark.parametrize("excess", [0, 1])
def test_foreign_keys_beyond_the_limit_are_refused(forger, excess):
    def adding(count):
        return "ALTER TABLE t " + listed("ADD FOREIGN KEY (id) REFERENCES t (id)", count)

    capture_statement(forger, adding(256 + excess), table_of("id INT PRIMARY KEY"), *[adding(256)] * 3)
    assert forger.answers("t") == (excess == 0)


@pytest.mark.parametrize("excess", [0, 1])
def test_partitions_beyond_the_limit_are_not_recorded(forger, excess):
    partitions = listed("PARTITION p{0} VALUES IN ({0})", 8192 + excess)
    capture_statement(forger, f"{table_of('id INT')} PARTITION BY LIST (id) ({partitions})")
    assert forger.as_of("t") == []
    assert ("p8191" in str(forger.script("create_table_sql", "t"))) == (excess == 0)


@pytest.mark.parametrize("excess", [0, 1])
def test_a_drop_beyond_the_limit_is_not_understood(forger, excess):
    capture_statement(forger, f"DROP TABLE IF EXISTS {listed('d{}', MIB + excess)}", "CREATE TABLE kept (id INT)")
    assert forger.answers("kept") == (excess == 0)


def test_an_event_beyond_the_limit_is_damage(forger):
    def with_length(logged, marker, length):
        """The length stands in the header of the event, which ends with the marker."""
        end = logged.index(marker) + len(marker)
        at = logged.rindex(struct.pack("<I", end), 0, end) - 4
        return logged[:at] + length + logged[at + 4 :]

    statement = PLACEHOLDER.format("marker")
    capture_forged(forger, [statement], statement.encode(), struct.pack("<I", 2 << 30), with_length)
    forger.wait_for_problem("damaged")


def test_a_table_map_beyond_the_limit_of_columns_is_a_skip(forger):
    # The map ends with its name, the number of its columns, and their types.
    statements = ["CREATE TABLE wide (a INT, b INT, c INT)", "INSERT INTO wide VALUES (1, 2, 3)"]
    capture_forged(forger, statements, b"wide\0\3\3\3", b"wide\0\xfc" + struct.pack("<H", 8193))
    forger.sync()
    assert forger.health()["skips"] and not forger.answers("wide")


@pytest.mark.parametrize("excess", [0, 1])
def test_a_cascade_beyond_the_limit_of_depth_is_refused(forger, excess):
    key = "FOREIGN KEY (parent) REFERENCES t (id) ON DELETE CASCADE"
    statements = [
        f"CREATE TABLE t (id INT PRIMARY KEY, parent INT /*{key}*/)",
        f"INSERT INTO t SELECT seq, NULLIF(seq - 1, 0) FROM seq_1_to_{64 + excess * 2}",
        "DELETE FROM t WHERE id = 1",
    ]
    capture_forged(forger, statements, f"/*{key}*/".encode(), f", {key}  ".encode())
    forger.sync()
    assert not forger.answers("t") if excess else forger.as_of("t") == []


def test_a_row_beyond_the_limit_has_its_table_refused(roomy):
    """`jsonb` has two digits for each byte."""
    capture(roomy, "CREATE TABLE t (id INT PRIMARY KEY, body LONGBLOB)")
    within = roomy.commit(f"INSERT INTO t VALUES (1, REPEAT('x', {127 * MIB}))")
    length = "SELECT length(r ->> 'body') FROM mysql_cdc.as_of('t', %s) r"
    assert roomy.pg.one(length, str(within)) == 2 + 254 * MIB
    roomy.my.run("TRUNCATE t", f"INSERT INTO t VALUES (2, REPEAT('x', {129 * MIB}))")
    roomy.wait_for_problem("256 MiB")
    assert not roomy.answers("t")


def test_json_is_exact_at_the_depth_that_mysql_allows_and_with_very_many_paths(rig):
    deep = "[" * 99 + "1" + "]" * 99
    wide = json.dumps({f"key {number}": number + 0.5 for number in range(110_000)})
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, body JSON)")
    rig.my.rows("INSERT INTO t VALUES (1, %s), (2, %s)", deep, wide)
    rig.capture()
    rig.my.run("INSERT INTO t SELECT id + 2, body FROM t")
    rig.check_untroubled()


def nested_arrays(depth):
    """MySQL's binary form of `[[…[]…]]`. An array has its count, its size, and its element's type and offset."""
    array = struct.pack("<HH", 0, 4)
    for _ in range(depth - 1):
        array = struct.pack("<HHBH", 1, 7 + len(array), SMALL_ARRAY, 7) + array
    return bytes([SMALL_ARRAY]) + array


@pytest.mark.parametrize("excess", [0, 1])
def test_json_beyond_the_limit_of_depth_is_a_skip(rig_on, servers, excess):
    rig = rig_on(servers.shared("mysql84", "--binlog-checksum=NONE"))
    document = nested_arrays(128 + excess)
    # A string takes its place. It has a type, and then its length in two groups of seven bits.
    text = "x" * (len(document) - 3)
    placeholder = bytes([JSON_STRING, len(text) % 128 + 128, len(text) // 128]) + text.encode()
    statements = ["CREATE TABLE t (id INT PRIMARY KEY, body JSON)", f"INSERT INTO t VALUES (1, JSON_QUOTE('{text}'))"]
    capture_forged(rig, statements, placeholder, document)
    rig.sync()
    if excess:
        assert rig.health()["skips"] and not rig.answers("t")
    else:
        assert json.dumps(rig.as_of("t")[0]["body"]) == "[" * 128 + "]" * 128


@pytest.mark.parametrize("excess", [0, 1])
def test_schema_changes_beyond_the_limit_are_not_read_backwards(rig, excess):
    """Each table that a `DROP` names counts as one change. The limit is looked at before each further statement."""
    start = rig.play(*TWO_ROWS)
    drops = [f"DROP TABLE IF EXISTS {listed('d{}', count)}" for count in [100] * 999 + [99 + excess]]
    rig.my.run("RENAME TABLE t TO u", *drops, "CREATE TABLE last (id INT)")
    rig.capture(start_at=start.position, exclude=["*.d*"])
    assert rig.answers("t", start.position) == (excess == 0)
    rig.check_latest()


def test_a_large_table_with_neither_a_key_nor_transactions_is_compared_only_on_request(rig):
    for name, rows in [("small", 100_000), ("large", 100_001)]:
        rig.my.run(f"CREATE TABLE {name} (n INT) ENGINE = MyISAM SELECT n FROM {numbers(rows)}")
    rig.capture(options={"verify_every": "1 s"})
    compared = "SELECT verified_at FROM mysql_cdc.tables WHERE source = %s ORDER BY table_name DESC"
    small, large = rig.pg.column(compared, rig.name)
    until(lambda: rig.pg.column(compared, rig.name)[0] > small, "a comparison")
    assert rig.pg.column(compared, rig.name)[1] == large


def add_dump(rig, *parts, **options):
    """Adds a source whose dump has the table `t`, and then these parts."""
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, body LONGTEXT)")
    path = new_folder(rig) / "dump.gz"
    with gzip.open(path, "wb", compresslevel=1) as dump:
        dump.write(f"USE {rig.name};\nCREATE TABLE t (id INT PRIMARY KEY, body LONGTEXT);\n".encode())
        dump.writelines(parts)
    rig.add_source(options={"dump": str(path), **options}, start_at=rig.mysql.position())


def test_a_statement_of_a_dump_beyond_the_limit_of_size_is_an_error(roomy):
    with raises(BAD_INPUT, "1 GiB"):
        add_dump(roomy, b"INSERT INTO t VALUES (1, '", *[b"x" * MIB] * 1025, b"');\n")


def test_a_statement_of_a_dump_beyond_the_limit_of_columns_is_an_error(rig):
    with raises(BAD_INPUT, "not a dump"):
        add_dump(rig, f"INSERT INTO t ({listed('c{}', 4097)}) VALUES ({listed('{}', 4097)});\n".encode())


FORMULAS = {
    "depth": (32, lambda count: "(" * count + "id" + " + 1)" * count),
    "arguments": (64, lambda count: "COALESCE(" + ", ".join(["id"] * count) + ")"),
}


@pytest.mark.parametrize("excess", [0, 1])
@pytest.mark.parametrize("name", FORMULAS)
def test_a_table_with_a_formula_beyond_the_limit_is_not_taken_from_the_dump(rig, name, excess):
    limit, formula = FORMULAS[name]
    create = f"CREATE TABLE g (id INT PRIMARY KEY, computed INT AS ({formula(limit + excess)}));"
    mark = rig.play(create, "INSERT INTO g (id) VALUES (1)")
    add_dump(rig, f"{create}\nINSERT INTO g (id) VALUES (1);\n-- Dump completed\n".encode(), snapshot="off")
    rig.sync()
    assert rig.answers("g") == (excess == 0)
    rig.check(mark, may_refuse=True, moment="latest")


@pytest.mark.parametrize("option, limit", [("schema_file", 256 * MIB), ("password_file", 16 * MIB)])
def test_a_file_beyond_its_limit_is_an_error_that_names_it(rig, option, limit):
    folder = new_folder(rig)
    copy_binlogs(rig, folder, rotate(rig.mysql))
    path = new_folder(rig, "other") / "large"
    with path.open("wb") as file:
        file.truncate(limit + 1)
    with pytest.raises(psycopg2.Error, match=f"{path}[^$]*{limit // MIB} MiB"):
        if option == "schema_file":
            capture_files(rig, folder, schema_file=str(path))
        else:
            rig.pg.call(
                "add_source", rig.name, rig.mysql.url(rig.name, password=""), options=json.dumps({option: str(path)})
            )


def test_a_name_beyond_the_limit_is_an_error(rig):
    capture(rig, *TWO_ROWS)
    rig.call("add_consumer", "c" * 63)
    with raises(BAD_INPUT, "63"):
        rig.call("add_consumer", "c" * 64)
    with raises(BAD_INPUT, "63"):
        rig.pg.call("add_source", "s" * 64, rig.mysql.url(rig.name))


@pytest.mark.parametrize("preloaded, limit", [("mysql_cdc", 512), ("", 24)])
def test_a_sink_beyond_the_limit_of_a_cluster_does_not_run_and_health_says_so(rig_alone, preloaded, limit):
    rig = rig_alone(f"shared_preload_libraries = '{preloaded}'")
    capture(rig, *TWO_ROWS)
    running = "SELECT count(*) FROM mysql_cdc.sinks WHERE state = 'running'"
    for number in range(limit - 1):
        rig.call("add_sink", f"sink{number}", "log")
    until(lambda: rig.pg.one(running) == limit - 1, "each sink to run")
    assert rig.health()["status"] == "ok"
    rig.call("add_sink", "surplus", "log")
    rig.wait_for_problem("limit")
    rig.pg.call("drop_sink", "sink0")

    def has_taken_the_freed_slot():
        rig.pg.call("resume_sink", "surplus")
        return rig.pg.one(running) == limit - 1

    until(has_taken_the_freed_slot, "the surplus sink to run")


def test_lists_that_multiply_beyond_the_limit_give_the_same_rows(rig):
    capture(
        rig, "CREATE TABLE t (a INT, b INT, PRIMARY KEY (a, b))", "INSERT INTO t VALUES (1, 1), (2, 9000), (9000, 2)"
    )
    rig.import_tables()
    values = listed("{}", 5000)
    assert rig.pg.rows(f"SELECT * FROM t WHERE a IN ({values}) AND b IN ({values})") == [(1, 1)]


def test_activity_gives_the_most_suspect_of_too_many_bursts(rig):
    columns = [f"c{number}" for number in range(14)]
    capture(rig, f"CREATE TABLE t (id INT PRIMARY KEY, {listed('c{} INT DEFAULT 0', 14)})")
    rig.my.run(f"INSERT INTO t (id) SELECT n + 1 FROM {numbers(10_100)}")
    # Each row has another set of columns changed, and each such set makes a burst.
    rig.commit("UPDATE t SET " + ", ".join(f"{column} = id >> {bit} & 1" for bit, column in enumerate(columns)))
    assert len(rig.call("activity")) == 10_000
    assert len(rig.pg.take_warnings()) == 1
