"""Events that were never received: a log that was purged, was reset, or is another server's."""

import time

import psycopg2
import pytest

from support.bank import open_accounts
from support.client import REFUSED, raises
from support.settings import on_any, on_each

# One server that is followed by position, and one for each kind of GTID.
KINDS_OF_LOG = ("mysql57", "mysql96", "mariadb")


def outgrow(rig, position):
    """Writes until the log has that position again, so that asking for it is no error."""
    while int(rig.mysql.position().split(":")[1]) < 2 * int(position.split(":")[1]):
        rig.my.run(*["UPDATE account SET moves = moves + 1 WHERE id = 0"] * 20)


def check_healed_gap(rig, start, before):
    rig.check_latest()
    assert (rig.health()["status"], rig.health()["continuity"]) == ("degraded", "gap")
    assert rig.feed(start)[0]["op"] == "gap"
    rig.check(before, moment=start)


@on_each(*KINDS_OF_LOG)
def test_a_purged_binlog_leaves_a_marked_gap(own_rig):
    rig = own_rig
    open_accounts(rig)
    start, before = rig.capture(), rig.mark()
    with rig.paused():
        lost = rig.play("UPDATE account SET balance = 1 WHERE id = 1")
        rig.my.run("DELETE FROM account WHERE id = 2")
        rig.mysql.purge_binlogs()
    check_healed_gap(rig, start, before)
    assert sorted(change["op"] for change in rig.feed(start)) == ["delete", "gap", "update"]
    with raises(REFUSED):
        rig.as_of("account", lost.position)
    assert rig.pg.one("SELECT count(*) FROM mysql_cdc.coverage") == 2
    rig.call("acknowledge")
    assert rig.health()["status"] == "ok"


@on_each(*KINDS_OF_LOG)
def test_a_reset_binlog_is_not_read_as_the_same_log(own_rig):
    rig = own_rig
    open_accounts(rig, 5)
    start, before = rig.capture(), rig.mark()
    with rig.paused():
        rig.my.run("DELETE FROM account WHERE id = 2")
        time.sleep(1.1)  # A file's time of creation, which tells it from its namesake, is in whole seconds.
        rig.mysql.reset_binlogs()
        outgrow(rig, before.position)
    check_healed_gap(rig, start, before)


@on_any(*KINDS_OF_LOG)
def test_another_server_at_the_same_address_is_noticed(own_rig, own_mysql, flavor):
    rig = own_rig
    open_accounts(rig, 5)
    start, before = rig.capture(), rig.mark()
    with rig.paused():
        rig.mysql.stop()
        time.sleep(1.1)
        rig.mysql = own_mysql(flavor, port=rig.mysql.port)
        rig.mysql.root.run(f"CREATE DATABASE {rig.name}")
        rig.reconnect()
        open_accounts(rig, 3)
        outgrow(rig, before.position)
    check_healed_gap(rig, start, before)


def test_with_on_gap_fail_capture_stops_until_told_otherwise(rig_on, own_mysql):
    rig = rig_on(own_mysql("mariadb"))
    open_accounts(rig, 5)
    rig.capture(options={"on_gap": "fail"})
    before = rig.mark()
    with rig.paused():
        rig.my.run("DELETE FROM account WHERE id = 2")
        rig.mysql.purge_binlogs()
    rig.wait_for_state("failed")
    assert rig.health()["status"] == "failed"
    assert "on_gap" in str(rig.health()["problems"])
    with pytest.raises(psycopg2.Error):
        rig.sync()
    rig.check(before, moment="latest")
    rig.pg.run(f"ALTER SERVER {rig.name} OPTIONS (SET on_gap 'heal')")
    rig.call("resume")
    rig.check_latest()


def test_a_gap_does_not_bring_back_skips_that_were_acknowledged(own_rig):
    rig = own_rig
    open_accounts(rig, 3)
    rig.capture()
    rig.my.run("SET binlog_format = STATEMENT", "UPDATE account SET balance = 1", "SET binlog_format = ROW")
    rig.sync()
    rig.call("acknowledge")
    with rig.paused():
        rig.my.run("DELETE FROM account WHERE id = 2")
        rig.mysql.purge_binlogs()
    rig.check_latest()
    assert [problem["message"].split(".")[0] for problem in rig.health()["problems"]] == ["Changes were never received"]
