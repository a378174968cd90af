"""What the planner knows of foreign tables, which order and conditions their scans take, and how they are refreshed."""

import re

import pytest

from support.bank import numbers
from support.client import BAD_INPUT, raises


@pytest.fixture
def shop(rig):
    rig.my.run(
        "CREATE TABLE customer (id INT PRIMARY KEY, country CHAR(2))",
        "CREATE TABLE item (order_id INT, place INT, customer INT, note TEXT, due DATE, PRIMARY KEY (order_id, place))",
        f"INSERT INTO customer SELECT n, CONCAT('C', n % 10) FROM {numbers(1000)}",
        f"INSERT INTO item SELECT n DIV 4, n % 4, n * 7 % 1000, MD5(n), '2026-01-01' FROM {numbers(10000)}",
    )
    rig.capture()
    rig.import_tables()
    return rig


def plan(rig, query, options="COSTS OFF"):
    return "\n".join(rig.pg.column(f"EXPLAIN ({options}) {query}"))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM item l JOIN customer c ON c.id = l.customer",
        "SELECT * FROM item l JOIN customer c ON c.id = l.customer WHERE country = 'C1'",
        "SELECT order_id FROM item GROUP BY 1",
        "SELECT * FROM item WHERE order_id = 7",
    ],
)
def test_estimates_are_close_with_no_analyze(shop, query):
    estimated = int(re.search(r"rows=(\d+)", plan(shop, query, "COSTS"))[1])
    assert 1 / 3 < estimated / len(shop.pg.rows(query)) < 3


@pytest.mark.parametrize(
    "rest",
    [
        "ORDER BY order_id DESC, place DESC LIMIT 20",
        "WHERE order_id > 2000 ORDER BY order_id, place LIMIT 20",
        "WHERE order_id = 7 ORDER BY place DESC LIMIT 2",
        "WHERE order_id IN (9, 3, 7) ORDER BY order_id DESC, place DESC LIMIT 6",
    ],
)
def test_rows_come_in_the_order_of_the_key_either_way(shop, rest):
    shop.commit("DELETE FROM item WHERE order_id % 5 = 4", "UPDATE item SET place = -1 WHERE place = 2")
    query = f"SELECT order_id, place, note FROM item {rest}"
    assert "Pushed Order" in plan(shop, query) and "Sort" not in plan(shop, query)
    assert shop.pg.rows(query) == shop.my.rows(query)


def test_the_order_holds_at_a_moment_with_another_key(rig):
    rig.my.run("CREATE TABLE t (a INT PRIMARY KEY, b INT)", "INSERT INTO t VALUES (1, 9), (2, NULL), (3, 7), (4, 8)")
    before = rig.capture()
    rig.commit("DELETE FROM t WHERE b IS NULL", "ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (b)")
    rig.import_tables()
    rig.pg.run(f"SET mysql_cdc.as_of = '{before}'", "SET enable_sort = off")
    assert "Pushed Order" in plan(rig, "SELECT b FROM t ORDER BY b DESC")
    assert rig.pg.column("SELECT b FROM t ORDER BY b DESC") == [None, 9, 8, 7]
    assert rig.pg.column("SELECT (SELECT min(b) FROM t WHERE a > n) FROM generate_series(1, 4) n") == [7, 7, 8, None]


def test_other_conditions_are_tested_before_a_row_is_built(shop):
    shop.commit("SET sql_mode = ''", "UPDATE item SET due = '0000-00-00', note = NULL WHERE order_id = 1")
    for condition in (
        "customer = 7",
        "customer IN (1, NULL, 3)",
        "customer >= 998",
        "note = MD5('5')",
        "due <= '2020-01-01'",
    ):
        query = f"SELECT order_id, place FROM item WHERE {condition}"
        explained = plan(shop, query, "ANALYZE")
        assert "Pushed Filters" in explained and "Rows Removed" not in explained
        assert sorted(shop.pg.rows(query)) == sorted(shop.my.rows(query)), condition


def test_the_typed_as_of_streams(shop):
    query = "SELECT * FROM mysql_cdc.as_of(NULL::item, 'latest') LIMIT 1"
    assert "Function Scan" not in plan(shop, query) and shop.pg.rows(query)[0][:2] == (0, 0)


def test_a_column_names_the_moment(rig):
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1, 0)")
    moments = [str(rig.capture()), str(rig.commit("UPDATE t SET v = 1")), str(rig.commit("UPDATE t SET v = 2"))]
    rig.pg.run(f"CREATE SCHEMA {rig.name}", f"SET search_path = {rig.name}")
    rig.pg.run(f"IMPORT FOREIGN SCHEMA {rig.name} FROM SERVER {rig.name} INTO {rig.name} OPTIONS (moment_column 'at')")
    assert rig.pg.rows("SELECT * FROM t WHERE at = %s", moments[0]) == [(1, 0, moments[0])]
    assert rig.pg.column("SELECT v FROM t WHERE at IN %s ORDER BY id, v", (*moments[:2], moments[0])) == [0, 1]
    assert rig.pg.column("SELECT v FROM unnest(%s) m JOIN t ON at = m ORDER BY v", moments) == [0, 1, 2]
    assert rig.pg.column("SELECT v FROM t") == [2]
    for query in ("TABLE t", "SELECT v FROM t WHERE at LIKE '1%'", "SELECT v FROM t WHERE at = '1' OR v = 2"):
        with raises(BAD_INPUT, "names the moment"):
            rig.pg.rows(query)


def test_a_refresh_follows_mysql_and_keeps_what_the_user_has_changed(rig):
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, secret TEXT, born DATE, gone INT, wide INT)")
    rig.my.run("INSERT INTO t (id, a, b) VALUES (1, 2, 3)", "CREATE TABLE old (id INT)", "CREATE TABLE used (id INT)")
    rig.capture()
    rig.import_tables()
    rig.pg.run("ALTER FOREIGN TABLE t DROP secret, ALTER born TYPE text", "CREATE VIEW mine AS TABLE used")
    rig.commit(
        "ALTER TABLE t CHANGE a b INT, CHANGE b a INT, DROP gone, MODIFY wide BIGINT, ADD c INT DEFAULT 4",
        *("DROP TABLE old, used", "CREATE TABLE new (id INT)"),
    )
    assert rig.call("refresh_foreign_tables", rig.name)
    assert "mine" in str(rig.pg.take_warnings())
    columns = "SELECT table_name || '.' || column_name || ' ' || data_type FROM information_schema.columns"
    assert rig.pg.column(f"{columns} WHERE table_schema = %s ORDER BY table_name, ordinal_position", rig.name) == [
        *("mine.id integer", "new.id integer"),
        *("t.id integer", "t.b integer", "t.a integer", "t.born text", "t.wide bigint", "t.c integer"),
        "used.id integer",
    ]
    assert rig.pg.rows("SELECT a, b, c FROM t") == rig.my.rows("SELECT a, b, c FROM t")
    assert rig.call("refresh_foreign_tables", rig.name) == []


def test_the_statistics_of_other_tables_are_left_to_postgres(rig):
    """The cost estimate of a BRIN index asks for statistics in a way of its own."""
    rig.pg.run(
        "CREATE TEMP TABLE plain AS SELECT n FROM generate_series(1, 1000) n",
        "CREATE INDEX ON plain USING brin (n)",
        "SET enable_seqscan = off",
    )
    assert "Bitmap Index Scan" in plan(rig, "SELECT * FROM plain WHERE n = 7")
