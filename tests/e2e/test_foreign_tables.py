"""Typed tables read what `as_of` and MySQL read, whatever the planner pushes down."""

import random

import psycopg2
import pytest

from support import cases
from support.bank import open_accounts, transfers
from support.client import FORBIDDEN, raises
from support.oracle import encode
from support.random_values import random_values
from support.random_workload import random_case
from support.settings import SEED, on_any, seeds
from support.small import TWO_ROWS, capture
from support.typed import check_typed


def import_tables(rig, options=""):
    rig.pg.run(
        "DROP SCHEMA IF EXISTS typed CASCADE",
        "CREATE SCHEMA typed",
        f"IMPORT FOREIGN SCHEMA {rig.name} FROM SERVER {rig.name} INTO typed {options}",
        "SET search_path = typed",
        "SET timezone = 'UTC'",
    )


def check_unaltered(rig, name, table, moment):
    """`jsonb` keeps any value but a JSON document with a NUL, which `text` keeps."""
    declared = {column: "text" if kind == "json" else "jsonb" for column, kind in table.kinds.items()}
    columns = ", ".join('"' + column.replace('"', '""') + f'" {kind}' for column, kind in declared.items())
    options = f"database '{rig.name}', table '{name}', as_of '{moment}'"
    rig.pg.run(f"CREATE FOREIGN TABLE unaltered ({columns}) SERVER {rig.name} OPTIONS ({options})")
    rows = rig.pg.column("SELECT to_jsonb(unaltered) FROM unaltered")
    for row in rows:
        row.update({column: encode("json", row[column], None) for column in row if declared[column] == "text"})
    table.check(rows, f"{name} with jsonb columns")
    rig.pg.run("DROP FOREIGN TABLE unaltered")


def check_case(rig, case):
    for mark in cases.follow(rig, case):
        rig.check(mark)
        import_tables(rig, f"OPTIONS (as_of '{mark.position}')")
        for full_name, table in mark.tables.items():
            name = full_name.split("`")[1]
            check_typed(rig.pg, f'"{name}"', table)
            check_unaltered(rig, name, table, mark.position)


@cases.each(cases.VALUE_CASES, turn=3)
def test_each_type_reads_as_in_mysql(case_rig, case):
    check_case(case_rig, case)


@on_any()
@pytest.mark.parametrize("seed", seeds(1))
def test_random_values_read_as_in_mysql(rig, flavor, seed):
    check_case(rig, cases.Case("values", random_values(flavor, random.Random(seed), rows=15)))


@on_any()
@pytest.mark.parametrize("seed", seeds(2))
def test_a_random_workload_reads_as_in_mysql(rig, seed):
    check_case(rig, random_case(seed))


KEYS = {
    "INT": ["-2147483648", "-256", "-1", "0", "1", "255", "256", "2147483647"],
    "BIGINT UNSIGNED": ["0", "9", "10", "9223372036854775808", "18446744073709551615"],
    "DECIMAL(8,3)": ["-10", "-1.5", "0", "0.001", "1.5", "2", "10"],
    "DOUBLE": ["-1e300", "-0.1", "0", "0.1", "2"],
    "VARCHAR(9) CHARSET utf8mb4": ["''", "'a'", "'B'", "'ab'", "'é '", "'Z'", "'_'", "'日'"],
    "VARCHAR(9) CHARSET latin1": ["'a'", "'€'", "'é'", "'Z'"],
    "ENUM('z', 'a', 'm')": ["'z'", "'a'", "'m'"],
    "VARBINARY(4)": ["''", "'a'", "'ab'", "'b'"],
    "DATE": ["'1000-01-01'", "'2026-12-25'", "'2026-12-26'", "'9999-12-31'"],
    "DATETIME(3)": ["'2026-12-25 00:00:00'", "'2026-12-25 00:00:00.5'", "'2026-12-25 10:00:00'"],
    "TIMESTAMP": ["'2001-01-01 00:00:00'", "'2001-01-01 07:00:00'", "'2030-01-01 00:00:00'"],
    "TIME": ["'-100:00:00'", "'-00:00:01'", "'00:00:00'", "'24:00:00'", "'100:00:00'"],
}
# What MySQL can store in such a key, and values that only Postgres can ask for.
ODD_KEYS = {"DATE": ["'0000-00-00'", "'2026-00-00'"], "VARCHAR(9) CHARSET utf8mb4": ["'x\\0y'"]}
ODD_PROBES = {
    "INT": ["0.5", "4294967296", "1.0::float8"],
    "BIGINT UNSIGNED": ["-1", "9.5", "1e30"],
    "DECIMAL(8,3)": ["1.50000", "0.0005", "'NaN'"],
    "DOUBLE": ["'-0'", "'Infinity'", "0.1::real"],
    "VARCHAR(9) CHARSET utf8mb4": ["'A'", "'é'", "'x\ufffdy'", "'b' COLLATE \"C\"", "'b' COLLATE \"und-x-icu\""],
    "DATE": ["'-infinity'", "'infinity'", "timestamp '2026-12-25 12:00'"],
    "DATETIME(3)": ["'2026-12-25 00:00:00.4999'", "date '2026-12-25'"],
    "TIME": ["'1 day'"],
}


def filters(probes, dice):
    for probe in probes:
        yield from (f"k {operator} {probe}" for operator in ("=", "<", "<=", ">", ">="))
        other = dice.choice(probes)
        yield from (f"{probe} > k", f"k = {probe} AND n >= 2", f"k = {probe} AND n IN (1, 1, NULL)")
        yield f"k BETWEEN ({probe}) AND ({other})"
        yield f"k IN ({probe}, {other.partition(' COLLATE')[0]}, NULL)"
    yield from ("k IS NULL", "n = 1")


@pytest.mark.parametrize("key", KEYS)
def test_a_pushed_filter_equals_the_same_filter_unpushed(rig, key):
    stored = KEYS[key] + ODD_KEYS.get(key, [])
    rig.my.run(
        "SET sql_mode = ''",
        f"CREATE TABLE t (k {key} NOT NULL DEFAULT {stored[0]}, n INT, PRIMARY KEY (k, n))",
        "INSERT IGNORE INTO t VALUES " + ", ".join(f"({k}, {n})" for k in stored for n in (1, 2)),
    )
    start = rig.capture()
    rig.my.run(f"UPDATE t SET n = 3 WHERE n = 2 AND k <> {stored[0]}", f"DELETE FROM t WHERE k = {stored[1]}")
    end = rig.sync()
    import_tables(rig)
    probes = KEYS[key] + ODD_PROBES.get(key, [])
    for moment in (start, end):
        rig.pg.run(f"SET mysql_cdc.as_of = '{moment}'", "DROP TABLE IF EXISTS plain", "CREATE TABLE plain AS TABLE t")
        joined = "EXISTS (SELECT FROM {0} i WHERE i.k = o.k AND i.n = 1 OFFSET 0)"
        for condition in [*filters(probes, random.Random(SEED)), joined]:
            query = f"SELECT k::text, n FROM {{0}} o WHERE {condition} ORDER BY 1, 2"
            assert rig.pg.rows(query.format("t")) == rig.pg.rows(query.format("plain")), condition


def test_a_lookup_by_key_touches_few_pages(rig):
    open_accounts(rig, 50_000)
    rig.capture()
    import_tables(rig)
    touched = "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE oid >= 16384"
    rig.pg.run("CREATE TABLE few AS SELECT g * 4000 AS id FROM generate_series(1, 10) g", "ANALYZE few, account")
    for query in (
        "SELECT * FROM account WHERE id IN (7, 7000, 47000)",
        "SELECT * FROM account WHERE id BETWEEN 5 AND 25",
        "SELECT * FROM few JOIN account USING (id)",
        "SELECT * FROM account LIMIT 5",
        "SELECT mysql_cdc.row_as_of('account', 7)",
        "SELECT * FROM mysql_cdc.changes_since(0) LIMIT 10",
    ):
        rig.pg.run(query, "BEGIN")
        before = rig.pg.one(touched)
        rig.pg.run(query)
        assert 0 < rig.pg.one(touched) - before < 500, query
        rig.pg.run("COMMIT")


def test_each_row_comes_once_and_in_order_when_the_rows_suddenly_grow(rig):
    """A page's keys are counted out by the size of the rows before it, so here pages overflow and are read again."""
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, body MEDIUMTEXT)")
    rig.my.run("INSERT INTO t VALUES " + ", ".join(f"({number}, 'short')" for number in range(600)))
    rig.capture()
    for remainder in (2, 0, 1):
        rig.commit(f"UPDATE t SET body = REPEAT(id, 100000) WHERE id BETWEEN 260 AND 339 AND id % 3 = {remainder}")
    import_tables(rig)
    for direction in ("ASC", "DESC"):
        query = f"SELECT id, md5(body) FROM t ORDER BY id {direction}"
        assert "Sort" not in str(rig.pg.rows(f"EXPLAIN {query}"))
        assert rig.pg.rows(query) == rig.my.rows(query)
    untyped = rig.pg.rows("SELECT (r->'id')::int, md5(r->>'body') FROM mysql_cdc.as_of('t') r")
    assert untyped == rig.my.rows("SELECT id, md5(body) FROM t ORDER BY id")


def test_a_column_follows_its_identity_and_a_prepared_statement_the_setting(rig):
    open_accounts(rig, 2)
    then = rig.capture()
    rig.my.run(
        "ALTER TABLE account CHANGE balance cents BIGINT, ADD note INT DEFAULT 1", "UPDATE account SET cents = 5"
    )
    rig.sync()
    import_tables(rig)
    rig.pg.run("PREPARE totals AS SELECT sum(cents), count(note) FROM account")
    assert rig.pg.rows("EXECUTE totals") == [(10, 2)]
    assert rig.pg.one(f"SELECT sum(cents) FROM mysql_cdc.as_of(NULL::account, {then})") == 200
    rig.pg.run(f"SET mysql_cdc.as_of = '{then}'")
    assert rig.pg.rows("EXECUTE totals") == [(200, 0)]


def test_one_statement_sees_one_moment(rig):
    open_accounts(rig)
    rig.capture()
    import_tables(rig)
    low = "SELECT sum(balance) FROM account WHERE id < 100 AND (SELECT pg_sleep(0.01)) IS NOT NULL"
    with transfers(rig):
        for _ in range(40):
            assert rig.pg.one(f"SELECT ({low}) + (SELECT sum(balance) FROM account WHERE id >= 100)") == 20_000


def test_a_grant_on_one_table_shows_that_table_alone_and_nobody_writes(rig):
    rig.my.run("CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE b (id INT PRIMARY KEY)", "INSERT INTO a VALUES (1)")
    rig.capture()
    import_tables(rig)
    with pytest.raises(psycopg2.Error):
        rig.pg.run("DELETE FROM a")
    rig.pg.run(
        f"CREATE ROLE {rig.name}",
        f"GRANT USAGE ON SCHEMA typed, mysql_cdc TO {rig.name}",
        f"GRANT SELECT ON a TO {rig.name}",
        f"SET ROLE {rig.name}",
    )
    assert rig.pg.column("SELECT id FROM a") == [1]
    for relation in ("b", "mysql_cdc.as_of('b')", "mysql_cdc.as_of(NULL::b, 'latest')"):
        with raises(FORBIDDEN):
            rig.pg.run(f"SELECT * FROM {relation}")


@pytest.mark.parametrize("choice, imported", [("LIMIT TO (a, c)", ["a", "c"]), ("EXCEPT (a, c)", ["b"])])
def test_an_import_takes_the_tables_chosen(rig, choice, imported):
    rig.my.run(*(f"CREATE TABLE {name} (id INT PRIMARY KEY)" for name in "abc"))
    rig.capture()
    rig.pg.run(f"CREATE SCHEMA {rig.name}")
    rig.pg.run(f"IMPORT FOREIGN SCHEMA {rig.name} {choice} FROM SERVER {rig.name} INTO {rig.name}")
    query = "SELECT foreign_table_name FROM information_schema.foreign_tables WHERE foreign_table_schema = %s"
    assert sorted(rig.pg.column(query, rig.name)) == imported


@pytest.mark.parametrize(
    "narrow, wide, value", [("FLOAT", "DOUBLE", "123456789.123"), ("DATE", "DATETIME", "2026-01-01 17:30:00")]
)
def test_a_value_of_a_widened_column_is_not_rounded_in_silence(rig, narrow, wide, value):
    capture(rig, f"CREATE TABLE t (id INT PRIMARY KEY, v {narrow})")
    rig.import_tables()
    rig.commit(f"ALTER TABLE t MODIFY v {wide}", f"INSERT INTO t VALUES (1, '{value}')")
    try:
        found = rig.pg.one("SELECT v::text FROM t")
    except psycopg2.Error as error:
        assert not isinstance(error, psycopg2.errors.InternalError_)
    else:
        assert found == value or rig.pg.take_warnings()


@pytest.mark.parametrize(
    "query",
    [
        pytest.param("SELECT v FROM t WHERE v IS NOT NULL", id="foreign"),
        pytest.param("SELECT v FROM mysql_cdc.as_of(NULL::t, {}) WHERE v IS NOT NULL", id="typed"),
        pytest.param("SELECT before->>'v' FROM mysql_cdc.diff('t', {}) WHERE after->>'v' IS NULL", id="diff"),
    ],
)
def test_a_column_that_was_dropped_and_added_back_keeps_its_past(rig, query):
    then = capture(rig, *TWO_ROWS)
    rig.commit("ALTER TABLE t DROP v", "ALTER TABLE t ADD v VARCHAR(20)")
    rig.import_tables()
    assert rig.pg.column("SELECT v FROM t") == [None, None]
    rig.pg.run(f"SET mysql_cdc.as_of = '{then}'")
    assert sorted(rig.pg.column(query.format(then))) == ["a", "b"]
