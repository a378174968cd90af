"""Each way to name a moment: for reading, for waiting, and for where capture starts and stops."""

import time

import pytest

from support.bank import open_accounts
from support.client import BAD_INPUT, NO_TABLE, REFUSED, TIMED_OUT, raises
from support.settings import on_any, on_each

WITH_GTIDS = ("mysql96", "mariadb")


def tick(rig):
    """A time between two commits. Before MySQL 8, and on MariaDB, commit times are whole seconds."""
    now = rig.pg.one("SELECT clock_timestamp()")
    time.sleep(1.05 if rig.mysql.flavor in ("mysql57", "mariadb") else 0.01)
    return now


def balances(rig, moment="latest"):
    return [row["balance"] for row in rig.as_of("account", moment)]


@on_each(*WITH_GTIDS)
def test_each_form_names_a_place_between_transactions(rig):
    open_accounts(rig, 2)
    rig.capture()
    rig.my.run("UPDATE account SET balance = 1")
    then = tick(rig)
    rig.my.run("UPDATE account SET balance = 2")
    gtids = rig.mysql.gtids()
    rig.my.run("UPDATE account SET balance = 3")
    rig.sync()
    first, last = rig.feed(where="after->>'balance' = '2'")
    for balance, moments in {
        100: ["earliest"],
        1: [then, str(then), then.replace(tzinfo=None), f"before {last['seq']}", f"before {first['gtid']}"],
        2: [int(first["seq"]), str(first["seq"]), first["gtid"], gtids, first["position"]],
        3: ["latest"],
    }.items():
        for moment in moments:
            assert balances(rig, moment) == [balance] * 2, moment
    file, offset = first["position"].split(":")
    assert balances(rig, f"{file}:{int(offset) - 1}") == [1, 1]


def test_a_moment_outside_the_history_is_refused(rig):
    open_accounts(rig, 2)
    rig.capture()
    rig.pg.run("SET mysql_cdc.wait = '100ms'")
    for moment in ("1 day ago", "2999-01-01", "binlog.999999:4"):
        with raises(REFUSED):
            rig.as_of("account", moment)
    with raises(NO_TABLE):
        rig.as_of("absent")
    assert rig.feed("1 day ago") == rig.feed(0)


@on_any()
@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_now_is_waited_for(rig, isolation):
    open_accounts(rig, 1)
    rig.capture()
    rig.my.run("UPDATE account SET balance = 4")
    rig.pg.run(f"BEGIN ISOLATION LEVEL {isolation}", "SET LOCAL mysql_cdc.wait = '30s'")
    assert rig.pg.column("SELECT r->'balance' FROM mysql_cdc.as_of('account', now()) r") == [4]


@on_any(*WITH_GTIDS)
def test_wait_for_reads_your_writes(rig):
    open_accounts(rig, 1)
    rig.capture()
    for balance, place in enumerate([rig.mysql.position, rig.mysql.gtids]):
        rig.my.run(f"UPDATE account SET balance = {balance}")
        [(seq,)] = rig.call("wait_for", place())
        assert balances(rig) == balances(rig, seq) == [balance]
    with raises(TIMED_OUT):
        rig.call("wait_for", "2999-01-01", timeout="100 ms")


@on_any(*WITH_GTIDS)
@pytest.mark.parametrize("form", ["position", "gtids", "time"])
def test_start_at_and_stop_at(rig, form):
    place = {"position": rig.mysql.position, "gtids": rig.mysql.gtids, "time": lambda: tick(rig)}[form]
    open_accounts(rig, 1)
    places = []
    for balance in range(4):
        rig.my.run(f"UPDATE account SET balance = {balance}")
        places.append(place())
    rig.add_source(start_at=places[0], stop_at=places[2], snapshot=False)
    rig.wait_for_state("finished")
    assert [change["after"]["balance"] for change in rig.feed()] == [1, 2]


def test_a_copy_from_after_stop_at_is_not_taken_for_that_moment(rig):
    open_accounts(rig, 3)
    marks = [rig.mark(), rig.play("UPDATE account SET balance = 1 WHERE id = 1")]
    rig.my.run("UPDATE account SET balance = 2")
    rig.add_source(start_at=marks[0].position, stop_at=marks[1].position)
    rig.wait_for_state("finished")
    for mark in marks:
        rig.check(mark, may_refuse=True)
    rig.check(marks[1], may_refuse=True, moment="latest")


@on_any()
def test_installed_after_the_accident(own_rig):
    rig = own_rig
    open_accounts(rig)
    purged = rig.mysql.position()
    rig.my.run("UPDATE account SET moves = 1")
    rig.mysql.purge_binlogs()
    good = rig.play("UPDATE account SET balance = id WHERE id < 50")
    rig.my.run("DELETE FROM account WHERE id > 20")
    with raises(BAD_INPUT):
        rig.add_source(start_at=purged)
    rig.capture(start_at="earliest")
    accident = rig.feed(where="op = 'delete'")[0]["seq"]
    rig.check(good, moment=f"before {accident}")


@on_any("mariadb")
@pytest.mark.parametrize("replace", [["CREATE OR REPLACE TABLE"], ["DROP TABLE account", "CREATE TABLE"]])
def test_a_table_replaced_since_a_past_start_is_refused_and_not_denied(rig, replace):
    open_accounts(rig, 3)
    start = rig.mysql.position()
    rig.my.run(*replace[:-1], f"{replace[-1]} account (id INT PRIMARY KEY)", "INSERT INTO account VALUES (7)")
    rig.capture(start_at=start)
    assert rig.as_of("account") == [{"id": 7}]
    with raises(REFUSED, "account"):
        rig.as_of("account", start)


def test_without_a_snapshot_only_new_tables_can_be_read(rig):
    open_accounts(rig, 3)
    rig.capture(snapshot=False)
    rig.my.run("UPDATE account SET balance = 1 WHERE id = 1", "CREATE TABLE new (id INT)", "INSERT INTO new VALUES (1)")
    rig.sync()
    assert [change["op"] for change in rig.feed()] == ["update", "insert"]
    assert rig.as_of("new") == [{"id": 1}]
    with raises(REFUSED, "account"):
        rig.as_of("account")
    rig.pg.run("SET mysql_cdc.exact = off")
    assert balances(rig) == [1]
    assert any(notice.startswith("WARNING") for notice in rig.pg.connection.notices)
