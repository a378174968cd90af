"""`mysql-cdc export`, as DuckDB and pyarrow read it."""

import pickle
import subprocess
from datetime import date, datetime, time, timezone
from decimal import Decimal

import pytest

from support.settings import TARGET
from support.tool import Tool, address_of

# The readers have a Python of their own. It prints the pickled value of an expression.
READERS = TARGET / "readers/bin/python"
READ = """
import pickle, sys, duckdb
from datetime import datetime, timezone
from pyarrow import parquet

def plain(row):
    in_utc = lambda value: value.astimezone(timezone.utc) if isinstance(value, datetime) and value.tzinfo else value
    return {name: in_utc(value) for name, value in row.items()}

def with_pyarrow(path):
    return [plain(row) for row in parquet.ParquetFile(path).read().to_pylist()]

def with_duckdb(query):
    return [plain(row) for row in duckdb.sql(query).arrow().read_all().to_pylist()]

pickle.dump(eval(sys.argv[1]), sys.stdout.buffer)
"""

# Each column's type, a value in MySQL's SQL, and that value in Python.
COLUMNS = [
    ("TINYINT", "-128", -128),
    ("INT UNSIGNED", "4294967295", 4294967295),
    ("BIGINT UNSIGNED", "18446744073709551615", 18446744073709551615),
    ("BIT(9)", "257", 257),
    ("YEAR", "2155", 2155),
    (
        "DECIMAL(38, 10)",
        "-1234567890123456789012345678.0000000001",
        Decimal("-1234567890123456789012345678.0000000001"),
    ),
    ("FLOAT", "0.15625", 0.15625),
    ("DOUBLE", "1.7976931348623157e308", 1.7976931348623157e308),
    ("DATE", "'1000-01-01'", date(1000, 1, 1)),
    ("DATETIME(6)", "'9999-12-31 23:59:59.999999'", datetime(9999, 12, 31, 23, 59, 59, 999999)),
    ("TIMESTAMP(3) NULL", "'2026-01-02 03:04:05.678'", datetime(2026, 1, 2, 10, 4, 5, 678000, timezone.utc)),
    ("TIME(2)", "'23:59:59.5'", time(23, 59, 59, 500000)),
    ("TEXT CHARSET utf8mb4", "'é😀\\n'", "é😀\n"),
    ("ENUM('signed', 'unsigned')", "'unsigned'", "unsigned"),
    ("VARBINARY(9)", "x'00ff'", b"\x00\xff"),
]


def read(expression):
    return pickle.loads(subprocess.run([READERS, "-c", READ, expression], stdout=subprocess.PIPE, check=True).stdout)


def changes_in(folder, columns):
    query = f"SELECT {columns} FROM read_parquet('{folder}/changes-*.parquet', union_by_name = true) ORDER BY seq"
    return [tuple(row.values()) for row in read(f"with_duckdb({query!r})")]


@pytest.fixture
def tool(rig):
    """Is no more than a reader."""
    role = f"{rig.name}_reader"
    rig.pg.run(f"CREATE ROLE {role} LOGIN IN ROLE mysql_cdc_reader")
    with Tool(MYSQL_CDC_DB=address_of(rig.postgres, role)) as tool:
        yield tool
    rig.pg.run(f"DROP ROLE {role}")


def test_both_readers_get_each_type_exactly(tool, rig):
    declared = ", ".join(f"c{n} {mysql_type}" for n, (mysql_type, _, _) in enumerate(COLUMNS))
    rig.my.run(f"CREATE TABLE t (id INT PRIMARY KEY, {declared})", "INSERT INTO t (id) VALUES (2)")
    rig.my.run(f"INSERT INTO t VALUES (1, {', '.join(literal for _, literal, _ in COLUMNS)})")
    rig.capture()
    tool("export", "lake")
    file = f"{tool.folder}/lake/{rig.name}.t/rows.parquet"
    values = {f"c{n}": value for n, (_, _, value) in enumerate(COLUMNS)}
    rows = [{"id": 1} | values, {"id": 2} | dict.fromkeys(values)]
    compression = f"parquet.read_metadata({file!r}).row_group(0).column(0).compression"
    assert read(f"with_pyarrow({file!r}), with_duckdb({f'FROM {file!r}'!r}), {compression}") == (rows, rows, "ZSTD")


def test_a_value_that_its_type_cannot_hold_widens_the_column(tool, rig):
    rig.my.run("SET sql_mode = ''", "CREATE TABLE t (id INT PRIMARY KEY, day DATE, span TIME, wide DECIMAL(65, 0))")
    rig.my.run(f"INSERT INTO t VALUES (1, '2026-01-02', '01:00', {'9' * 65}), (2, '0000-00-00', '-838:59:59', 0)")
    rig.capture()
    assert f"column day of {rig.name}.t is written as text" in tool.run("export", "lake")[1]
    assert read(f"with_pyarrow('{tool.folder}/lake/{rig.name}.t/rows.parquet')") == [
        {"id": 1, "day": "2026-01-02", "span": "01:00:00", "wide": Decimal("9" * 65)},
        {"id": 2, "day": "0000-00-00", "span": "-838:59:59", "wide": 0},
    ]


def test_a_past_moment_has_the_tables_of_that_time_and_a_refusal_writes_nothing(tool, rig):
    rig.my.run("CREATE TABLE empty_one (id INT)", "CREATE TABLE `../a``b` (id INT)", "CREATE TABLE kept (id INT)")
    rig.my.run("INSERT INTO `../a``b` VALUES (1)")
    rig.capture()
    then = rig.commit("INSERT INTO kept VALUES (1)")
    rig.commit("RENAME TABLE empty_one TO renamed", "DROP TABLE `../a``b`", "CREATE TABLE later (id INT)")

    def written(folder):
        files = (file for file in (tool.folder / folder).rglob("*") if file.is_file())
        return sorted(file.parent.name.removeprefix(f"{rig.name}.") for file in files)

    assert f"--since {then} " in tool.run("export", "then", "--at", then)[1]
    assert written("then") == ["`..%2Fa``b`", "empty_one", "kept"]
    tool("export", "some", "--table", f"{rig.name}.*a*", "--table", "kept")
    assert written("some") == ["kept", "later", "renamed"]
    tool.fails(3, "export", "never", "--at", "2001-01-01")
    assert written("never") == []


def test_each_run_with_since_goes_on_where_the_last_ended(tool, rig):
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 10)")
    rig.capture()
    export = ("export", "lake", "--since", "earliest")
    place = tool.folder / "lake/_exported.json"
    tool(*export)
    tool(*export)
    earlier_place = place.read_text()
    rig.commit("UPDATE t SET n = 11", "ALTER TABLE t ADD note TEXT", "INSERT INTO t VALUES (2, 20, 'new')")
    tool(*export)
    # This is what a run leaves that is killed between its files and its place.
    place.write_text(earlier_place)
    rig.commit("DELETE FROM t WHERE id = 1", "DROP TABLE t")
    tool(*export)

    folder = tool.folder / f"lake/{rig.name}.t"
    assert changes_in(folder, "op, ddl_kind, before.n AS old, after.n AS new, after.note") == [
        ("snapshot", None, None, 10, None),
        ("update", None, 10, 11, None),
        ("ddl", "alter", None, None, None),
        ("insert", None, None, 20, "new"),
        ("delete", None, 11, None, None),
        ("ddl", "drop", None, None, None),
    ]
    assert "other tables" in tool.fails(1, *export, "--table", "t")

    rig.commit("CREATE TABLE u (id INT)")
    rig.call("prune", rig.commit("INSERT INTO u VALUES (1)"))
    assert "no history" in tool.fails(3, *export)


def test_an_export_does_not_go_on_in_another_history_of_the_same_name(tool, rig):
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    rig.capture()
    export = ("export", "lake", "--since", "earliest")
    tool(*export)
    rig.pg.call("drop_source", rig.name)
    rig.my.run("INSERT INTO t VALUES (2), (3)")
    rig.capture()
    assert "another history" in tool.fails(1, *export)
