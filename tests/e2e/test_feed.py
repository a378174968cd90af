"""The feed of changes, the watermark, and reading single rows."""

import json

import pytest

from support.bank import open_accounts
from support.client import BAD_INPUT, NO_TABLE, REFUSED, raises
from support.machine import until
from support.settings import MARIADBS, on_each
from support.small import TWO_ROWS, capture


@on_each()
def test_what_a_change_holds(rig, flavor):
    rig.my.run(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b TEXT)",
        "CREATE TABLE noise (id INT PRIMARY KEY)",
        "INSERT INTO t VALUES (1, 1, 'x')",
    )
    start = rig.capture(exclude=["*.noi*"])
    rig.my.run(
        "BEGIN", "UPDATE t SET a = 2", "INSERT INTO t VALUES (2, NULL, '')", "INSERT INTO noise VALUES (1)", "COMMIT"
    )
    position = rig.mysql.position()
    rig.my.run("BEGIN", "DELETE FROM t", "ROLLBACK", "DELETE FROM t WHERE id = 1")
    last = rig.sync()
    assert [change["op"] for change in rig.feed()] == ["snapshot", "update", "insert", "delete"]
    update, insert, delete = rig.feed(start)
    assert (update["table_name"], update["key"], update["changed"]) == (f"{rig.name}.t", {"id": 1}, ["a"])
    assert (update["before"], update["after"]) == ({"id": 1, "a": 1, "b": "x"}, {"id": 1, "a": 2, "b": "x"})
    assert update["txn"] == insert["txn"] == update["seq"] != delete["txn"]
    assert (update["position"], delete["seq"]) == (position, last)
    assert update["connection_id"] == (None if flavor in MARIADBS else rig.my.one("SELECT connection_id()"))
    assert (insert["before"], delete["after"]) == (None, None)
    health = rig.health()
    assert (health["status"], health["state"], health["continuity"], health["skips"]) == ("ok", "running", "ok", {})


@pytest.fixture
def varied(rig):
    """A history with each kind of row."""
    open_accounts(rig, 4)
    rig.my.run("CREATE TABLE bag (n INT)")
    rig.capture()
    rig.my.run(
        "UPDATE account SET id = id + 10 WHERE id < 2",
        "INSERT INTO bag VALUES (1), (1)",
        "UPDATE bag SET n = 2",
        "ALTER TABLE account CHANGE moves turns BIGINT",
        "SET timestamp = 1000000000",
        "DELETE FROM account WHERE id = 2",
        "SET timestamp = DEFAULT, binlog_format = STATEMENT",
        "UPDATE account SET turns = 1",
    )
    rig.sync()
    return rig.feed(where="true")


def test_changes_since_equals_the_view(rig, varied):
    assert {change["op"] for change in varied} == {"snapshot", "insert", "update", "delete", "ddl", "gap"}
    assert varied == rig.pg.column("SELECT to_jsonb(c) FROM mysql_cdc.changes c ORDER BY seq")


def test_paging_by_the_last_seq_misses_nothing(rig, varied):
    pages, query = [], "SELECT to_jsonb(c) FROM mysql_cdc.changes_since(%s) c LIMIT 3"
    while page := rig.pg.column(query, int(pages[-1]["seq"]) if pages else 0):
        pages += page
        assert len(pages) <= len(varied)
    assert pages == varied


def test_the_feed_by_table_and_up_to_a_moment(rig, varied):
    inserts = [change for change in varied if change["op"] == "insert"]
    query = "SELECT to_jsonb(c) FROM mysql_cdc.changes_since(0, %s, '{bag}') c WHERE op <> 'ddl'"
    assert rig.pg.column(query, inserts[0]["position"]) == inserts
    assert [change["key"] for change in inserts] == [None, None]


@on_each("mysql57", "mariadb")
def test_commit_times_never_fall_though_a_session_falsifies_them(rig, varied):
    times = rig.pg.column("SELECT committed_at FROM mysql_cdc.changes_since(0)")
    assert times == sorted(times)


def test_the_watermark_follows_a_source_that_only_writes_elsewhere(rig):
    rig.my.run("CREATE TABLE noise (id INT PRIMARY KEY)")
    rig.capture(exclude=["*.noise"])
    rig.my.run("FLUSH BINARY LOGS", "INSERT INTO noise VALUES (1)")
    query = "SELECT binlog_file || ':' || binlog_pos FROM mysql_cdc.watermark WHERE source = %s"
    until(lambda: rig.pg.one(query, rig.name) == rig.mysql.position(), "the watermark")


def test_row_as_of_takes_a_key_in_each_form(rig):
    rig.my.run(
        "CREATE TABLE num (id BIGINT UNSIGNED PRIMARY KEY, v INT)",
        "CREATE TABLE word (id VARCHAR(20) PRIMARY KEY, v INT)",
        "CREATE TABLE line (o INT, day DATE, v INT, PRIMARY KEY (o, day))",
        "INSERT INTO num VALUES (7, 1), (18446744073709551615, 2)",
        """INSERT INTO word VALUES ('alice', 3), ('7', 4), ('{"id": "alice"}', 5)""",
        "INSERT INTO line VALUES (7, '2026-01-02', 6)",
    )
    start = rig.capture()
    rig.my.run("UPDATE num SET id = 8 WHERE id = 7", "DELETE FROM word", "UPDATE line SET v = 0")
    rig.sync()
    for table, key, value in [
        ("num", "7", 1),
        ("num", "'7'", 1),
        ("num", """'{"id": 7}'""", 1),
        ("num", "18446744073709551615", 2),
        ("num", "8", None),
        ("word", "'alice'", 3),
        ("word", "'7'", 4),
        ("word", """'{"id": "alice"}'""", 5),
        ("word", """'{"id": "alice"}'::jsonb""", 3),
        ("line", """'{"day": "2026-01-02", "o": 7}'""", 6),
    ]:
        assert rig.pg.one(f"SELECT mysql_cdc.row_as_of('{table}', {key}, {start}) -> 'v'") == value, key
    assert rig.call("row_as_of", "num", 7) + rig.call("row_as_of", "num", 8) == [(None,), ({"id": 8, "v": 1},)]
    for key in (7, json.dumps({"o": 7}), "{not json"):
        with raises(BAD_INPUT):
            rig.call("row_as_of", "line", key)
    with raises(NO_TABLE):
        rig.call("row_as_of", "absent", 7)


def test_a_range_that_ends_before_the_history_is_refused(rig):
    capture(rig, *TWO_ROWS)
    assert len(rig.feed("2 days ago")) == 2
    with raises(REFUSED):
        rig.call("changes_since", "2 days ago", "1 day ago")


def test_swapped_bounds_are_an_error_and_equal_ones_are_none(rig):
    first, last = capture(rig, *TWO_ROWS), rig.commit("UPDATE t SET n = 1")
    assert rig.feed(last) == rig.call("changes_since", first, first) == []
    assert rig.pg.rows("SELECT * FROM mysql_cdc.changes_since(now())") == []
    with raises(BAD_INPUT):
        rig.call("changes_since", last, first)
