"""What an operator does to a running source, and what happens to one: outages, failover and backups."""

import os
import re
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.bank import bank, check_transfers_once_each, numbers, open_accounts, total_balance, transfer, transfers
from support.client import NO_SOURCE, raises
from support.machine import until
from support.mysql import LEAST_GRANTS
from support.postgres import PRELOAD, Postgres, Standby, address
from support.settings import MARIADBS, on_each


def wait_for_status(rig, ok):
    until(lambda: (rig.health()["status"] == "ok") == ok, f"health to be {'ok' if ok else 'other than ok'}")


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_mysql_that_is_down_is_retried_until_it_is_back(rig_on, own_mysql):
    rig = bank(rig_on(own_mysql("mariadb")))
    transfer(rig)
    rig.mysql.stop()
    rig.wait_for_state("retrying")
    assert rig.health()["status"] == "degraded"
    rig.mysql.start()
    rig.reconnect()
    transfer(rig)
    wait_for_status(rig, ok=True)
    check_transfers_once_each(rig)


def test_a_silent_mysql_a_stuck_worker_and_a_drifted_setting_are_not_ok(rig, rig_on, own_mysql):
    """Each takes a while to be noticed, so they wait side by side."""
    stuck, silent, drifted = bank(rig), bank(rig_on(own_mysql("mariadb"))), bank(rig_on(own_mysql("mariadb")))
    everyone = (stuck, silent, drifted)
    for each in everyone:
        transfer(each)
        wait_for_status(each, ok=True)
    drifted.mysql.root.run("SET GLOBAL binlog_format = 'MIXED'")
    with frozen(stuck.worker()), frozen(silent.mysql.process.pid):
        for each in everyone:
            wait_for_status(each, ok=False)
    assert "binlog_format" in str(drifted.health()["problems"])
    for each in everyone:
        check_transfers_once_each(each)


def test_a_source_with_no_worker_slot_says_so_and_starts_once_one_is_free(rig_alone):
    rig = rig_alone("max_worker_processes = 3", "max_logical_replication_workers = 0")
    open_accounts(rig, 3)
    for number in range(4):
        rig.pg.call("add_source", f"s{number}", rig.mysql.url(rig.name))

    def starved():
        sources = rig.pg.one("SELECT mysql_cdc.capture_health()")["sources"]
        return [(name, health) for name, health in sources.items() if "max_worker_processes" in str(health["problems"])]

    name, health = until(starved, "health to name max_worker_processes")[0]
    assert health["status"] != "ok"
    for other in rig.pg.column("SELECT name FROM mysql_cdc.sources WHERE name <> %s", name):
        rig.pg.call("drop_source", other)
    until(lambda: rig.pg.one("SELECT state FROM mysql_cdc.sources") == "running", "the freed slot to be taken")
    rig.pg.call("sync")
    assert len(rig.pg.call("as_of", "account")) == 3


def test_a_changed_password_fails_clearly_and_resumes(rig, cleanup):
    rig.mysql.add_user(rig.name, LEAST_GRANTS)
    cleanup.callback(rig.mysql.root.run, f"DROP USER {rig.name}")
    bank(rig, user=rig.name)
    rig.mysql.root.run(f"ALTER USER {rig.name} IDENTIFIED BY 'new-Pw'")
    rig.pg.rows("SELECT pg_terminate_backend(%s)", rig.worker())
    rig.wait_for_state("failed")
    assert "1045" in str(rig.health()["problems"])
    transfer(rig)
    rig.pg.run(f"ALTER USER MAPPING FOR CURRENT_USER SERVER {rig.name} OPTIONS (SET password 'new-Pw')")
    rig.call("resume")
    check_transfers_once_each(rig)


def test_metrics_are_numbers_that_follow_capture(rig):
    def metrics():
        rows = rig.pg.rows("SELECT name, value::float8 FROM mysql_cdc.metrics WHERE source = %s", rig.name)
        assert len(dict(rows)) == len(rows)
        return dict(rows)

    bank(rig)
    before = metrics()
    assert "lag_seconds" in before
    assert all(re.fullmatch("[a-z][a-z0-9_]*", name) for name in before), "Prometheus takes no other names"
    transfer(rig)
    rig.sync()
    assert any(value > before[name] for name, value in metrics().items() if before.get(name) and name != "lag_seconds")


@on_each("mysql96", *MARIADBS)
def test_failover_to_a_mysql_replica_leaves_no_gap(rig_on, own_mysql, flavor):
    primary, replica = own_mysql(flavor), own_mysql(flavor, "--log-slave-updates")
    if flavor in MARIADBS:
        source = f"master_host = '127.0.0.1', master_port = {primary.port}, master_user = 'root'"
        follow = f"CHANGE MASTER TO {source}, master_use_gtid = slave_pos"
    else:
        source = f"source_host = '127.0.0.1', source_port = {primary.port}, source_user = 'root'"
        follow = f"CHANGE REPLICATION SOURCE TO {source}, source_auto_position = 1"
    replica.root.run("FLUSH BINARY LOGS", follow, "START REPLICA")
    rig = bank(rig_on(primary))
    with transfers(rig):
        rig.sync()
        rig.pause()
        time.sleep(0.2)
    until(lambda: primary.gtids() in replica.gtids(), "the replica")
    primary.remove()
    rig.mysql = replica
    rig.reconnect()
    transfer(rig)
    rig.pg.run(f"ALTER SERVER {rig.name} OPTIONS (SET port '{replica.port}')")
    rig.call("resume")
    check_transfers_once_each(rig)
    assert rig.health()["continuity"] == "ok"


def test_a_standby_answers_and_captures_once_promoted(rig_alone, own_postgres):
    rig = bank(rig_alone())
    primary, standby = rig.postgres, own_postgres(Standby(rig.postgres))
    rig.postgres = standby
    rig.reconnect()
    with transfers(rig):
        rig.call("wait_for", rig.mysql.position())
        assert total_balance(rig, "latest") == 20_000
        assert "hot_standby_feedback" not in str(rig.health())
        rig.pg.run("ALTER SYSTEM SET hot_standby_feedback = off", "SELECT pg_reload_conf()")
        until(lambda: "hot_standby_feedback" in str(rig.health()), "the advice")
        primary.stop("immediate")
        standby.tool("pg_ctl", "-D", standby.data, "-w", "promote")
        rig.wait_for_state("running")
    check_transfers_once_each(rig)


def test_a_parallel_restore_brings_back_the_history_and_waits_to_be_resumed(rig_alone, own_postgres):
    rig = bank(rig_alone())
    old, new = rig.postgres, own_postgres(Postgres(PRELOAD))
    transfer(rig)
    rig.sync()
    mark = rig.mark()
    with transfers(rig):
        old.dump("-Fc", "-f", old.folder / "dump")
        old.stop()
        new.tool("pg_restore", *address(new), "--exit-on-error", "-j2", "-d", "postgres", old.folder / "dump")
    rig.postgres = new
    rig.reconnect()
    rig.check(mark)
    assert rig.health()["state"] == "paused"
    rig.call("resume")
    check_transfers_once_each(rig)


@pytest.mark.parametrize("drop", ["EXTENSION mysql_cdc CASCADE", "DATABASE {}", "DATABASE {} WITH (FORCE)"])
def test_a_drop_leaves_nothing_running(rig, cleanup, drop):
    def is_connected():
        return rig.mysql.root.rows("SELECT 1 FROM information_schema.processlist WHERE user = %s", rig.name)

    rig.mysql.add_user(rig.name, LEAST_GRANTS)
    cleanup.callback(rig.mysql.root.run, f"DROP USER {rig.name}")
    rig.pg.run(f"CREATE DATABASE {rig.name}")
    cleanup.callback(rig.pg.run, f"DROP DATABASE IF EXISTS {rig.name} WITH (FORCE)")
    open_accounts(rig)
    with rig.postgres.connect(rig.name) as inside:
        inside.run("CREATE EXTENSION mysql_cdc")
        inside.call("add_source", rig.name, rig.mysql.url(rig.name, rig.name))
        inside.call("sync")
        worker = inside.one("SELECT pid FROM mysql_cdc.sources")
        assert is_connected()
        if "EXTENSION" in drop:
            inside.run(f"DROP {drop}")
    if "DATABASE" in drop:
        rig.pg.run(f"DROP {drop.format(rig.name)}")
    until(lambda: worker not in rig.pg.column("SELECT pid FROM pg_stat_activity"), "the worker to end", 20)
    until(lambda: not is_connected(), "MySQL to be left alone", 20)


def test_renaming_the_server_and_its_owner_loses_nothing(rig_alone):
    rig = rig_alone()
    rig.pg.run("CREATE ROLE keeper IN ROLE mysql_cdc_admin", "SET ROLE keeper")
    bank(rig).pg.run("RESET ROLE")
    with transfers(rig):
        rig.pg.run("ALTER ROLE keeper RENAME TO warden", f"ALTER SERVER {rig.name} RENAME TO renamed")
        rig.pg.call("sync", "renamed")
        with raises(NO_SOURCE):
            rig.sync()
        rig.postgres.restart()
        rig.pg = rig.postgres.connect()
        rig.pg.call("sync", "renamed")
        assert rig.pg.column("SELECT DISTINCT source FROM mysql_cdc.changes") == ["renamed"]
        rig.pg.run(f"ALTER SERVER renamed RENAME TO {rig.name}")
    check_transfers_once_each(rig)


def test_a_transaction_larger_than_the_workers_memory_appears_whole(own_rig):
    rig, rows, peaks = own_rig, 200_000, []
    rig.my.run("CREATE TABLE big (id INT PRIMARY KEY, pad VARCHAR(1300))")
    since = rig.capture()
    status = Path(f"/proc/{rig.worker()}/status")

    def visible_rows():
        peaks.append(int(re.search(r"RssAnon:\s+(\d+)", status.read_text())[1]) // 1024)
        return rig.pg.one("SELECT count(*) FROM mysql_cdc.changes_since(%s)", since)

    rig.my.run(f"INSERT INTO big SELECT n, REPEAT(MD5(n), 40) FROM {numbers(rows)} ORDER BY n")
    assert until(visible_rows, "the transaction", 120) == rows
    assert max(peaks) < 200
