"""How a row or a table came to be: row_history, blame, diff, schema_as_of and transactions."""

import itertools

import pytest

from support import cases
from support.client import REFUSED, raises
from support.random_workload import random_case
from support.settings import on_any, seeds


@pytest.fixture
def start(rig):
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT)", "INSERT INTO t VALUES (1, 0, 0), (5, 0, 0)")
    seq = rig.capture()
    rig.my.run(
        "UPDATE t SET a = 1 WHERE id = 1",
        "UPDATE t SET id = 2 WHERE id = 1",
        "UPDATE t SET b = 1 WHERE id = 2",
        "INSERT INTO t VALUES (3, 0, 0)",
        "DELETE FROM t WHERE id = 3",
        "UPDATE t SET a = 9 WHERE id = 5",
        "UPDATE t SET a = 0, b = 4 WHERE id = 5",
    )
    rig.sync()
    return seq


def test_row_history_follows_a_row_through_its_key_and_its_tables_name(rig, start):
    rig.my.run("RENAME TABLE t TO u", "INSERT INTO u VALUES (1, 7, 7)", "DELETE FROM u WHERE id = 2")
    rig.sync()
    story = rig.pg.rows("SELECT op, (key->'id')::int FROM mysql_cdc.row_history('u', 2) WHERE op <> 'ddl'")
    assert story == [("snapshot", 1), ("update", 1), ("update", 2), ("update", 2), ("delete", 2)]


def test_blame_names_the_change_that_last_set_each_column(rig, start):
    a, key, b = (change["seq"] for change in rig.feed(start)[:3])
    assert sorted(row[:3] for row in rig.call("blame", "t", 2)) == [("a", 1, a), ("b", 1, b), ("id", 2, key)]
    origins = {row[0]: row[4] for row in rig.call("blame", "t", 1, int(a))}
    assert origins == {"id": "snapshot", "a": "binlog", "b": "snapshot"}


def test_diff_shows_net_changes_only(rig, start):
    rows = rig.pg.rows("SELECT op, (key->'id')::int, changed FROM mysql_cdc.diff('t', %s) ORDER BY 2", start)
    assert [row[:2] for row in rows] == [("delete", 1), ("insert", 2), ("update", 5)]
    assert rows[2][2] == ["b"]


@on_any()
@pytest.mark.parametrize("seed", seeds(2))
def test_diff_leads_from_any_moment_to_any_later_one(rig, seed):
    marks = cases.follow(rig, random_case(seed, ddl=False, steps=4))
    for since, until in itertools.combinations(marks, 2):
        for name, table in until.tables.items():
            old, new = table.bag(since.tables[name].rows), table.bag(table.rows)
            changes = rig.call("diff", name, since.position, until.position)
            assert table.bag(row[2] for row in changes if row[2] is not None) == old - new, name
            assert table.bag(row[3] for row in changes if row[3] is not None) == new - old, name


def test_schema_as_of_gives_the_columns_of_the_moment(rig, start):
    rig.my.run("ALTER TABLE t DROP a, CHANGE b c VARCHAR(9) NOT NULL FIRST")
    rig.sync()
    then = [(name, nullable, key) for _, name, _, nullable, key in rig.call("schema_as_of", "t", start)]
    assert then == [("id", False, 1), ("a", True, None), ("b", True, None)]
    first, second = rig.pg.rows(
        "SELECT ordinal, column_name, mysql_type, nullable, key_ordinal FROM mysql_cdc.schema_as_of('t')"
    )
    assert (first[:2], first[3], second[:2]) == ((1, "c"), False, (2, "id"))
    assert first[2].lower().startswith("varchar(9)")


def test_transactions_counts_the_changes_of_each(rig, start):
    rig.my.run("BEGIN", "INSERT INTO t VALUES (7, 0, 0)", "UPDATE t SET a = 3", "DELETE FROM t WHERE id < 7", "COMMIT")
    position = rig.mysql.position()
    rig.sync()
    query = "SELECT position, tables, inserts, updates, deletes FROM mysql_cdc.transactions ORDER BY txn DESC LIMIT 1"
    assert rig.pg.rows(query) == [(position, [f"{rig.name}.t"], 1, 3, 2)]


def test_a_story_with_a_hole_is_refused(rig, start):
    with rig.paused():
        between = rig.play("SET binlog_format = STATEMENT", "UPDATE t SET a = 7").position
        rig.my.run("UPDATE t SET a = 8")
    rig.sync()
    for function, *args in [("row_history", "t", 2), ("blame", "t", 2, between), ("diff", "t", start, between)]:
        with raises(REFUSED):
            rig.call(function, *args)


@pytest.mark.parametrize("statement", ["TRUNCATE t", "DROP TABLE t"])
def test_row_history_ends_with_the_ddl_that_removed_the_row(rig, start, statement):
    rig.commit(statement)
    story = rig.pg.column("SELECT op FROM mysql_cdc.row_history('t', 5) ORDER BY seq")
    assert story == ["snapshot", "update", "update", "ddl"]


def test_row_history_says_that_it_stops_where_the_table_had_another_key(rig):
    rig.my.run("CREATE TABLE moved (id INT PRIMARY KEY, n INT NOT NULL)", "INSERT INTO moved VALUES (1, 0)")
    rig.capture()
    rig.commit("ALTER TABLE moved DROP PRIMARY KEY, ADD PRIMARY KEY (id, n)")
    rig.call("row_history", "moved", '{"id": 1, "n": 0}')
    assert "had another key" in str(rig.pg.take_warnings())
