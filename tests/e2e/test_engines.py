"""Engines whose rows are not what their log says: BLACKHOLE, MERGE, MEMORY and MyISAM."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from support.client import REFUSED, raises
from support.machine import until
from support.settings import on_any, on_each
from support.small import TWO_ROWS, capture

MEMBER = ("CREATE TABLE part (id INT PRIMARY KEY) ENGINE = MyISAM", "INSERT INTO part VALUES (7)")


def create_merged(rig, name="merged"):
    return f"CREATE TABLE {name} (id INT PRIMARY KEY) ENGINE = MERGE UNION = ({rig.name}.part) INSERT_METHOD = LAST"


def check_changes_only(rig, table):
    """That table alone is refused, and this is no problem of health."""
    mark = rig.mark()
    rig.sync()
    del mark.tables[f"{rig.name}.`{table}`"]
    rig.check(mark)
    with raises(REFUSED, table):
        rig.as_of(table)
    assert {name: state for name, state in rig.table_states().items() if state != "ready"} == {table: "changes_only"}
    assert rig.health()["status"] == "ok", rig.health()


@on_any("mysql57", "mysql80", "mysql84", "mysql96")
def test_a_blackhole_is_refused_but_its_inserts_are_in_the_feed(rig):
    start = capture(rig, *TWO_ROWS, "CREATE TABLE outbox (id INT PRIMARY KEY, topic VARCHAR(9)) ENGINE = BLACKHOLE")
    rig.my.run("INSERT INTO outbox VALUES (1, 'placed')", "INSERT INTO outbox VALUES (1, 'paid')")
    check_changes_only(rig, "outbox")
    assert [change["after"]["topic"] for change in rig.feed(start, "op = 'insert'")] == ["placed", "paid"]


@on_each("mysql57", "mariadb")
@pytest.mark.parametrize("written", ["merged", "part"])
def test_a_merge_table_is_refused_and_its_members_are_exact(rig, written):
    capture(rig, *TWO_ROWS, *MEMBER, create_merged(rig))
    rig.my.run(f"INSERT INTO {written} VALUES (1)", "DELETE FROM t WHERE id = 1")
    check_changes_only(rig, "merged")


@on_any("mysql57", "mysql80", "mysql84", "mysql96")
@pytest.mark.parametrize("by_default", [False, True], ids=["named", "by default"])
@pytest.mark.parametrize("engine, options", [("BLACKHOLE", ""), ("MRG_MYISAM", "UNION = (part) INSERT_METHOD = LAST")])
def test_such_a_table_is_refused_when_it_is_created_under_capture(rig, engine, options, by_default):
    capture(rig, *MEMBER)
    if by_default:
        rig.my.run(f"SET default_storage_engine = {engine}")
    else:
        options += f" ENGINE = {engine}"
    rig.my.run(f"CREATE TABLE odd (id INT PRIMARY KEY) {options}", "INSERT INTO odd VALUES (1)")
    check_changes_only(rig, "odd")


@on_each("mysql84", "mariadb")
@pytest.mark.parametrize("statement", ["INSERT INTO {} VALUES (1)", "TRUNCATE {}"], ids=["insert", "truncate"])
def test_a_change_through_a_merge_table_of_an_uncaptured_database_heals_the_members(rig, statement):
    outside = f"{rig.name}_outside"
    capture(rig, *MEMBER, f"CREATE DATABASE {outside}", create_merged(rig, f"{outside}.merged"))
    before = rig.mark()
    rig.my.run(statement.format(f"{outside}.merged"))
    assert rig.check_now().tables != before.tables
    rig.check(before)


@on_any()
def test_truncating_a_merge_table_heals_the_members(rig):
    capture(rig, *MEMBER, create_merged(rig))
    rig.my.run("TRUNCATE merged")
    check_changes_only(rig, "merged")
    assert rig.as_of("part") == []


@on_each("mysql84", "mariadb")
def test_a_restart_empties_a_memory_table_before_anyone_opens_it(own_rig):
    rig, tokens = own_rig, "CREATE TABLE tokens (id INT PRIMARY KEY) ENGINE = MEMORY"
    start = capture(rig, *TWO_ROWS, tokens, "INSERT INTO tokens VALUES (1), (2)")
    before = rig.mark()
    rig.restart_mysql()
    rig.commit("INSERT INTO t VALUES (3, 0, 'c')")
    assert rig.as_of("tokens") == []
    rig.my.run("INSERT INTO tokens VALUES (5)")
    rig.check_now()
    rig.check(before, moment=start)
    rig.check(before, may_refuse=True)


@contextmanager
def repeating(rig, statement):
    """It runs from before the block starts until it ends."""
    done, position = threading.Event(), rig.mysql.position()

    def work():
        with rig.mysql.connect(rig.name) as client:
            while not done.wait(0.005):
                client.run(statement)

    with ThreadPoolExecutor() as pool:
        worker = pool.submit(work)
        try:
            until(lambda: rig.mysql.position() != position, "the first statement")
            yield
        finally:
            done.set()
        worker.result()


@on_each("mysql57", "mysql84")
@pytest.mark.parametrize("engine, user", [("MyISAM", "cdc"), ("MyISAM", "nolock"), ("InnoDB", "nolock")])
def test_a_copy_misses_no_insert_that_is_logged_but_not_yet_visible(own_rig, engine, user):
    rig = own_rig
    rig.my.run(
        f"CREATE TABLE hits (id INT AUTO_INCREMENT PRIMARY KEY) ENGINE = {engine}",
        "SET GLOBAL sync_binlog = 1, GLOBAL binlog_group_commit_sync_delay = 300000",
    )
    for _ in range(3):
        with repeating(rig, "INSERT INTO hits VALUES ()"):
            rig.capture(user=user)
        rig.check_now()
        rig.pg.call("drop_source", rig.name)
