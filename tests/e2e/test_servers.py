"""Ordinary ways to set up or run a server, which must be captured like any other."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.settings import on_each
from support.small import TWO_ROWS, capture


@on_each("mysql84", "mariadb")
def test_a_virtual_column_reads_alike_copied_and_logged_in_the_servers_zone(rig):
    insert = "INSERT INTO t (id, at) VALUES ({}, '2026-03-01 20:00:00')"
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP NULL, day DATE AS (DATE(at)) VIRTUAL)")
    capture(rig, insert.format(1))
    rig.commit(insert.format(2))
    copied, logged = rig.as_of("t")
    assert copied["at"] == logged["at"] == "2026-03-02T03:00:00Z"
    assert copied["day"] == logged["day"] in ("2026-03-01", "2026-03-02")
    assert [row[2:] for row in rig.call("verify")] == [(0, 0, 0)]


@on_each("mariadb118")
def test_an_encrypted_mariadb_binlog_is_read_from_the_middle_of_a_file(rig_on, own_mysql, flavor, tmp_path):
    keys = tmp_path / "keys"
    keys.write_text(f"1;{os.urandom(32).hex()}\n")
    plugin = ["--plugin-load-add=file_key_management", f"--file-key-management-filename={keys}"]
    rig = rig_on(own_mysql(flavor, *plugin, "--encrypt-binlog=ON"))
    capture(rig, *TWO_ROWS)
    rig.my.run("INSERT INTO t VALUES (3, 0, 'c')")
    rig.check_now()
    with rig.paused():
        rig.my.run("DELETE FROM t WHERE id = 1", "FLUSH BINARY LOGS", "INSERT INTO t VALUES (4, 0, 'd')")
    rig.check_untroubled()


@on_each("mariadb118")
@pytest.mark.parametrize(
    "key, statement",
    [
        pytest.param("PRIMARY KEY", "UPDATE t SET note = 'seen' WHERE id = 1", id="update of another column"),
        pytest.param("PRIMARY KEY", "UPDATE t SET net = 50 WHERE id = 1", id="update of their base"),
        pytest.param("", "DELETE FROM t WHERE id = 1", id="delete without a key"),
    ],
)
def test_generated_columns_that_are_not_logged_need_no_heal(rig, key, statement):
    generated = "gross INT AS (net + 1) STORED, twice INT AS (net * 2) VIRTUAL"
    rig.my.run(f"CREATE TABLE t (id INT {key}, net INT, {generated}, note TEXT)")
    capture(rig, "INSERT INTO t (id, net) VALUES (1, 10), (2, 20)")
    with rig.paused():
        between = rig.play(statement)
        rig.my.run("DELETE FROM t")
    rig.check_untroubled()
    rig.check(between)


@on_each("mariadb118")
def test_mariadbs_vectors_are_read_as_numbers(rig):
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, v VECTOR(2) NOT NULL, VECTOR INDEX (v))")
    capture(rig, "INSERT INTO t VALUES (1, VEC_FromText('[1, 2]'))")
    rig.my.run(
        "INSERT INTO t VALUES (2, VEC_FromText('[0.1, -300.25]'))",
        "UPDATE t SET v = VEC_FromText('[0, 0]') WHERE id = 1",
    )
    rig.check_untroubled()


def kill_during_a_large_commit(rig):
    """Kills the server while it writes to its binlog, and starts it. Returns whether that undid the transaction."""
    rows = rig.my.one("SELECT count(*) FROM big")
    rig.my.run("BEGIN", *["INSERT INTO big (body) VALUES (REPEAT('x', 2000000))"] * 40)
    log = rig.mysql.data / rig.mysql.position().split(":")[0]
    size = log.stat().st_size
    with ThreadPoolExecutor() as pool:
        commit = pool.submit(rig.my.run, "COMMIT")
        while log.stat().st_size < size + 3_000_000 and not commit.done():
            pass
        rig.mysql.kill()
    rig.start_mysql()
    return rig.my.one("SELECT count(*) FROM big") == rows


@on_each("mariadb")
def test_a_half_written_transaction_that_a_crash_leaves_in_the_binlog_is_passed(rig_on, own_mysql, flavor):
    rig = rig_on(own_mysql(flavor, "--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1"))
    capture(rig, *TWO_ROWS, "CREATE TABLE big (id INT AUTO_INCREMENT PRIMARY KEY, body LONGTEXT)")
    assert any(kill_during_a_large_commit(rig) for _ in range(5)), "each commit was over before the kill"
    rig.my.run("INSERT INTO t VALUES (3, 0, 'c')")
    rig.check_untroubled()


@on_each("mariadb")
def test_a_whole_server_is_captured_with_lost_and_found_in_its_data_folder(own_rig):
    """Only a run as root can make a folder that the server lists and cannot read. Any other run has an open one."""
    rig, mysql = own_rig, own_rig.mysql
    mysql.stop()
    if "--user=root" in mysql.command:
        mysql.command[mysql.command.index("--user=root")] = "--user=nobody"
        for path in (mysql.folder, *mysql.folder.rglob("*")):
            shutil.chown(path, "nobody")
    (mysql.data / "lost+found").mkdir(mode=0o700)
    rig.start_mysql()
    rig.my.run(*TWO_ROWS)
    rig.pg.call("add_source", rig.name, mysql.url())
    rig.sync()
    rig.my.run("RENAME TABLE t TO u", "DELETE FROM u WHERE id = 1")
    rig.check_untroubled()


@on_each("mysql57", "mysql84")
def test_capture_goes_on_when_gtids_are_turned_on_ahead_of_it(rig_on, own_mysql, flavor):
    rig = rig_on(own_mysql(flavor, "--enforce-gtid-consistency=ON"))
    capture(rig, *TWO_ROWS)
    with rig.paused():
        between = rig.play("INSERT INTO t VALUES (3, 0, 'no GTID')")
        rig.my.run(*(f"SET GLOBAL gtid_mode = {mode}" for mode in ("OFF_PERMISSIVE", "ON_PERMISSIVE", "ON")))
        rig.my.run("DELETE FROM t WHERE id = 1")
    rig.check_now()
    rig.check(between, may_refuse=True)
    rig.my.run("INSERT INTO t VALUES (4, 0, 'd')")
    rig.check_now()


@on_each("mysql57", "mysql84")
def test_create_if_not_exists_does_not_empty_a_table_that_the_user_cannot_see(rig, new_user):
    rig.my.run(*TWO_ROWS, "CREATE TABLE hidden (id INT PRIMARY KEY)", "INSERT INTO hidden VALUES (1), (2)")
    rig.capture(user=new_user(rig, "SELECT ON t"))
    rig.commit(
        "CREATE TABLE IF NOT EXISTS hidden (id INT PRIMARY KEY)",
        "INSERT INTO hidden VALUES (3)",
        "DELETE FROM t WHERE id = 1",
    )
    assert not rig.answers("hidden")
    assert [row["id"] for row in rig.as_of("t")] == [2]


@on_each("mysql84", "mariadb")
def test_column_grants_serve_when_the_other_columns_are_excluded(rig, new_user):
    rig.my.run(
        *TWO_ROWS,
        "CREATE TABLE people (id INT PRIMARY KEY, secret VARCHAR(9), city VARCHAR(9))",
        "INSERT INTO people VALUES (1, 'hush', 'Oslo'), (2, 'hush', 'Bern')",
    )
    user = new_user(rig, "SELECT ON t", "SELECT (id, city) ON people")
    rig.capture(user=user, options={"exclude_columns": "*.people.secret"})
    rig.commit("INSERT INTO people VALUES (3, 'hush', 'Rome')", "UPDATE people SET city = 'Graz' WHERE id = 2")
    assert sorted((row["id"], row["city"]) for row in rig.as_of("people")) == [(1, "Oslo"), (2, "Graz"), (3, "Rome")]
    assert "hush" not in str(rig.feed(where="true"))
    assert (rig.health()["skips"], rig.heals(), rig.health()["status"]) == ({}, [], "ok")

    rig.alter_server("ADD exclude '*.people'")
    rig.commit("UPDATE people SET city = 'Linz'")
    assert not rig.answers("people")
