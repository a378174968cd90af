"""Changes that are in no log: a time without one, a replica that does not log, a lost tail, and filters."""

import json
import os
from contextlib import contextmanager

import pytest

from support.client import BAD_INPUT, raises
from support.machine import until
from support.settings import MARIADBS, on_any, on_each
from support.small import TWO_ROWS, capture, check_capture_goes_on

UNLOGGED_INSERT = "INSERT INTO t VALUES (3, 0, 'unlogged')"


def run_without_a_binlog(rig, statement):
    rig.restart_mysql("--skip-log-bin")
    rig.my.run(statement)
    rig.restart_mysql()


def lose_the_logs_tail(rig, statement):
    """As after a power cut, InnoDB has the change on disk and the binlog does not."""
    file, offset = rig.mysql.position().split(":")
    rig.my.run("SET GLOBAL innodb_flush_log_at_trx_commit = 1", statement, "FLUSH LOCAL ENGINE LOGS")
    rig.mysql.kill()
    os.truncate(rig.mysql.data / file, int(offset))
    rig.start_mysql()


each_loss = pytest.mark.parametrize("lose", [run_without_a_binlog, lose_the_logs_tail])


@contextmanager
def replicating(rig, primary):
    """Inside, the rig's server follows a primary that has the same table, and logs none of its changes."""
    primary.root.run(f"CREATE DATABASE {rig.name}", f"USE {rig.name}", *TWO_ROWS)
    file, offset = primary.position().split(":")
    address = f"master_host = '127.0.0.1', master_port = {primary.port}, master_user = 'root'"
    rig.my.run(f"CHANGE MASTER TO {address}, master_log_file = '{file}', master_log_pos = {offset}", "START SLAVE")
    yield
    until(lambda: rig.my.rows("SELECT * FROM t") == primary.root.rows("SELECT * FROM t"), "the replica")
    rig.my.run("STOP SLAVE")


def check_healed(rig, inserts=1):
    """No position tells the moments around an unlogged change apart, so the first read is of the latest."""
    rig.check_latest()
    assert [op for op in rig.heals() if op != "gap"] == ["insert"] * inserts and "gap" in rig.heals()
    check_capture_goes_on(rig)


@on_each("mysql84", "mariadb")
@each_loss
def test_sync_waits_for_the_repair_of_what_a_restart_hid_from_a_paused_source(own_rig, lose):
    rig = own_rig
    start, before = capture(rig, *TWO_ROWS), rig.mark()
    with rig.paused():
        lose(rig, UNLOGGED_INSERT)
        assert rig.my.one("SELECT count(*) FROM t") == 3
    check_healed(rig)
    # Only after a crash is it known that the rows changed no earlier than the restart.
    rig.check(before, moment=start, may_refuse=lose is run_without_a_binlog)


@on_any()
@each_loss
def test_a_row_changed_off_the_log_and_then_on_it_is_a_gap(own_rig, lose):
    """The comparison finds no difference, as the logged change brought the whole row. Only its old image tells."""
    rig = own_rig
    start = capture(rig, *TWO_ROWS)
    with rig.paused():
        lose(rig, "UPDATE t SET v = 'unlogged' WHERE id = 1")
        between = rig.play("INSERT INTO t VALUES (3, 0, 'logged')")
        rig.my.run("UPDATE t SET v = 'logged' WHERE id = 1")
    rig.check_latest()
    assert rig.feed(start, "op = 'gap'")
    rig.check(between, may_refuse=True)


@on_any()
def test_a_restart_that_hides_nothing_leaves_no_gap(own_rig):
    rig = own_rig
    capture(rig, *TWO_ROWS)
    with rig.paused():
        marks = [rig.play("UPDATE t SET n = 1")]
        rig.restart_mysql()
        marks += [rig.mark(), rig.play("UPDATE t SET n = 2")]
    rig.check_untroubled()
    for mark in marks:
        rig.check(mark)


@on_any(*MARIADBS)
def test_a_time_without_a_binlog_is_reported_and_healed(own_rig):
    rig = own_rig
    capture(rig, *TWO_ROWS)
    rig.restart_mysql("--skip-log-bin")
    rig.my.run(UNLOGGED_INSERT)
    rig.wait_for_problem("log_bin")
    rig.restart_mysql()
    rig.call("resume")
    check_healed(rig)


@on_any("mariadb")
def test_a_time_as_a_replica_that_does_not_log_is_reported_and_healed(own_rig, own_mysql, flavor):
    rig, primary = own_rig, own_mysql(flavor)
    capture(rig, *TWO_ROWS)
    with replicating(rig, primary):
        primary.root.run(UNLOGGED_INSERT)
        rig.wait_for_problem("log_slave_updates", "log_replica_updates")
        primary.root.run("INSERT INTO t VALUES (4, 0, 'unlogged too')")
    rig.call("resume")
    until(lambda: rig.sync() and rig.answers("t"), "the heal")
    check_healed(rig, inserts=2)


@on_each("mysql57", "mariadb")
def test_a_time_as_such_a_replica_is_healed_though_the_source_was_paused_throughout(own_rig, own_mysql, flavor):
    rig, primary = own_rig, own_mysql(flavor)
    capture(rig, *TWO_ROWS)
    with rig.paused(), replicating(rig, primary):
        primary.root.run(UNLOGGED_INSERT)
    check_healed(rig)


@pytest.mark.parametrize(
    "flavor, option", [("mariadb", "--binlog-do-db={}"), ("mysql84", "--binlog-ignore-db=mysql")], ids=["do", "ignore"]
)
def test_a_binlog_filter_must_be_accepted(own_rig, option):
    """A filter judges DDL by the session's default database, so it can hide the TRUNCATE of any table."""
    rig, accept = own_rig, {"binlog_filters": "accept"}

    def objections(options):
        return [item for item, ok, *_ in rig.pg.call("preflight", rig.mysql.url(rig.name), options) if not ok]

    rig.restart_mysql("--sync-binlog=1", option.format(rig.name))
    with raises(BAD_INPUT, "binlog_filters"):
        rig.add_source()
    assert objections("{}")
    assert objections(json.dumps(accept)) == []
    capture(rig, *TWO_ROWS, options=accept)
    rig.my.run("DELETE FROM t WHERE id = 1")
    rig.check_untroubled()
