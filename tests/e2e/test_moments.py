"""Each way to name a moment: for reading, for waiting, and for where capture starts and stops."""

import re
import time
from datetime import datetime, timedelta

import pytest

from support.bank import open_accounts
from support.client import BAD_INPUT, NO_TABLE, REFUSED, TIMED_OUT, raises
from support.machine import until
from support.settings import MARIADBS, on_any, on_each
from support.small import TWO_ROWS, capture

WITH_GTIDS = ("mysql96", *MARIADBS)


def tick(rig):
    """A time between two commits. Before MySQL 8, and on MariaDB, commit times are whole seconds."""
    now = rig.pg.one("SELECT clock_timestamp()")
    time.sleep(1.05 if rig.mysql.flavor in ("mysql57", *MARIADBS) else 0.01)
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


@on_any(*MARIADBS)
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


def understood_as(rig, moment):
    """The local time that a moment from before the history stands for, as its refusal names it."""
    with raises(REFUSED) as caught:
        rig.as_of("t", moment)
    return datetime.fromisoformat(re.search(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", caught.value.diag.message_primary)[0])


def test_spoken_moments_are_understood(rig):
    capture(rig, *TWO_ROWS)
    # A zone in which it is early afternoon, so that this morning is in the past and midnight is far.
    rig.pg.run(f"SET TIME ZONE {13 - rig.pg.one('SELECT extract(hour FROM now() AT TIME ZONE %s)', 'UTC')}")
    for moment, ago in {"an hour ago": timedelta(hours=1), "two minutes ago": timedelta(minutes=2)}.items():
        assert abs(rig.pg.one("SELECT localtimestamp") - ago - understood_as(rig, moment)) < timedelta(seconds=10)
        assert rig.feed(moment) == rig.feed()
    today = rig.pg.one("SELECT current_date::timestamp")
    for moment, meant in {
        "10:20 am": today.replace(hour=10, minute=20),
        "yesterday at 5pm": today.replace(hour=17) - timedelta(days=1),
        "2020-03-09 10:20 am": datetime(2020, 3, 9, 10, 20),
    }.items():
        assert understood_as(rig, moment) == meant, moment


def test_a_time_on_the_twelve_hour_clock_names_a_place_between_transactions(rig):
    open_accounts(rig, 1)
    rig.capture()
    between = tick(rig).strftime("%Y-%m-%d %I:%M:%S.%f %p").lower()
    rig.commit("UPDATE account SET balance = 1")
    assert balances(rig, between) == [100]


def test_a_start_before_a_young_servers_first_binlog_is_its_beginning(own_rig):
    rig = own_rig
    mark = rig.play(*TWO_ROWS)
    capture(rig, "DELETE FROM t", start_at="1 hour ago")
    assert [change["op"] for change in rig.feed()] == ["insert", "insert", "delete", "delete"]
    rig.check(mark)
    rig.pg.call("drop_source", rig.name)
    rig.mysql.purge_binlogs()
    with raises(BAD_INPUT):
        rig.add_source(start_at="1 hour ago")


@on_each("mysql84", "mariadb")
def test_positions_keep_their_meaning_when_the_binlog_gets_another_base_name(rig_on, own_mysql, flavor):
    rig, marks = rig_on(own_mysql(flavor, "--log-bin-index=binlog.index")), []
    capture(rig, *TWO_ROWS)
    for key in range(3, 9):
        if key == 5:
            rig.restart_mysql("--log-bin=another")
        rig.my.run("FLUSH BINARY LOGS", f"INSERT INTO t VALUES ({key}, 0, REPEAT('x', {20 - 2 * key}))")
        marks.append(rig.check_now())
    for mark in marks:
        rig.check(mark, may_refuse=True)


def quiet_time(rig):
    """A time that no commit shares its second with."""
    time.sleep(1.2)
    now = rig.pg.one("SELECT now()")
    time.sleep(1.2)
    return now


@on_each("mysql84", "mariadb")
def test_reads_by_time_outlast_a_forward_jump_of_mysqls_clock(own_rig):
    """init_connect stands in for the machine's clock. It sets that of the capturing user, and not root's."""
    rig = own_rig
    capture(rig, *TWO_ROWS)
    earlier = [(quiet_time(rig), rig.mark())]
    for clock in ("SET timestamp = UNIX_TIMESTAMP() + 3600", ""):
        with rig.paused():
            rig.my.rows("SET GLOBAL init_connect = %s", clock)
        rig.sync()
        time.sleep(0.5)
    rig.my.run("UPDATE t SET v = 'after'")
    after = rig.check_now()
    earlier.append((quiet_time(rig), after))
    until(lambda: rig.answers("t", rig.pg.one("SELECT now()")), "now() to be answered", 10)
    rig.check(after, moment=rig.pg.one("SELECT now()"))
    rig.my.run("UPDATE t SET v = 'later'")
    rig.check(rig.check_now(), moment=quiet_time(rig))
    for moment, mark in earlier:
        rig.check(mark, may_refuse=True, moment=moment)
