"""A copy goes on beside the stream, so its chunks can come from the future and from the past."""

from contextlib import contextmanager

import pytest

from support import cases
from support.bank import Totals, hold_copy, numbers, open_accounts, total_balance, transfers
from support.client import REFUSED, TIMED_OUT, raises
from support.machine import until
from support.settings import on_any

LARGE = 100_000
# These servers have no GTIDs, so a row lock can hold a copy.
HOLDABLE = ("mysql57", "mysql80", "mysql84")
AS_STATEMENT = "SET binlog_format = STATEMENT"
HAZARDS = {
    "break": [AS_STATEMENT, f"UPDATE account SET balance = 7 WHERE id IN (1, {LARGE - 2})", "SET binlog_format = ROW"],
    "truncate": ["TRUNCATE account", f"INSERT INTO account VALUES (1, 1, 1), ({LARGE - 2}, 2, 2)"],
    "dropped column": ["ALTER TABLE account DROP moves"],
    "column dropped and added": ["ALTER TABLE account DROP moves", "ALTER TABLE account ADD moves INT DEFAULT 5"],
    "keys cross the copy's edge": [
        "DELETE FROM account WHERE id = 2",
        f"UPDATE account SET id = 2 WHERE id = {LARGE - 2}",
        f"UPDATE account SET id = {LARGE - 2} WHERE id = 3",
        f"DELETE FROM account WHERE id = {LARGE - 3}",
    ],
}


def first_copied(rig):
    query = "SELECT seq, key FROM mysql_cdc.changes WHERE op = 'snapshot' AND table_name = %s ORDER BY seq LIMIT 1"
    return rig.pg.rows(query, f"{rig.name}.account")


@contextmanager
def copy_in_progress(rig):
    """Adds the source. Inside, part of `account` is stored and the rest cannot be read."""
    with rig.mysql.connect(rig.name) as holder:
        hold_copy(holder, f"SELECT 1 FROM account WHERE id = {LARGE - 1} FOR UPDATE")
        rig.add_source(user="nolock")
        until(lambda: first_copied(rig), "the first chunk")
        yield


@on_any("mysql80", "mysql84", "mysql96", "mariadb")
def test_an_open_transaction_holds_up_no_copy(rig):
    open_accounts(rig, 10)
    with rig.mysql.connect(rig.name) as writer:
        writer.run("BEGIN", "UPDATE account SET moves = 1 WHERE id = 5")
        rig.capture()
        rig.check_now()
        writer.run("COMMIT")
    rig.check_latest()


def fall_behind(rig):
    """Logs so much that a chunk read on resuming is from the stream's future."""
    rig.my.run("CREATE TABLE noise (n INT PRIMARY KEY)", f"INSERT INTO noise SELECT n FROM {numbers(30_000)}")


@on_any(*HOLDABLE)
@pytest.mark.parametrize("hazard", HAZARDS)
def test_a_hazard_during_a_copy_while_capture_lags(rig, hazard):
    open_accounts(rig, LARGE)
    with copy_in_progress(rig):
        rig.pause()
    fall_behind(rig)
    rig.my.run(f"UPDATE account SET moves = 1 WHERE id IN (0, {LARGE - 4})")
    before = Totals.take(rig)
    rig.my.run(*HAZARDS[hazard])
    after = Totals.take(rig)
    rig.call("resume")
    rig.sync()
    before.check(rig, may_refuse=hazard != "keys cross the copy's edge")
    after.check(rig)


@on_any()
@pytest.mark.parametrize("hazard", HAZARDS)
def test_a_copy_is_not_taken_for_the_time_before_a_hazard(rig, hazard):
    open_accounts(rig, 10)
    marks = [rig.mark(), rig.play("UPDATE account SET moves = id WHERE id < 5")]
    marks += [rig.play(*HAZARDS[hazard]), rig.play("UPDATE account SET balance = 9 WHERE id = 1")]
    rig.capture(start_at=marks[0].position)
    cases.check_marks(rig, marks, lambda index: index < len(marks) - 1)


@on_any(*HOLDABLE)
def test_an_unfinished_copy_refuses_gives_way_and_resumes_after_a_crash(rig):
    open_accounts(rig, LARGE)
    with copy_in_progress(rig):
        first = first_copied(rig)
        with raises(REFUSED):
            rig.as_of("account")
        with raises(TIMED_OUT):
            rig.call("sync", timeout="200 ms")
        assert rig.pg.one("SELECT copied_percent FROM mysql_cdc.tables") is not None
        rig.my.run("SET innodb_lock_wait_timeout = 10", f"UPDATE account SET moves = 1 WHERE id IN (5, {LARGE - 2})")
        during = Totals.take(rig)
        rig.crash()
    rig.sync()
    during.check(rig)
    assert first_copied(rig) == first
    assert rig.pg.one("SELECT count(*) FROM mysql_cdc.changes WHERE op = 'snapshot'") <= LARGE


@on_any(*HOLDABLE)
def test_a_cascade_under_a_copy_in_progress(rig):
    rig.my.run(
        "CREATE TABLE branch (id INT PRIMARY KEY)",
        f"INSERT INTO branch SELECT n FROM {numbers(1000)}",
        "CREATE TABLE account (id INT PRIMARY KEY, branch INT,"
        " FOREIGN KEY (branch) REFERENCES branch (id) ON DELETE CASCADE ON UPDATE CASCADE)",
        f"INSERT INTO account SELECT n, n % 1000 FROM {numbers(LARGE)} ORDER BY n",
    )
    totals = [Totals.take(rig)]
    with copy_in_progress(rig):
        first = first_copied(rig)
        for statement in ("DELETE FROM branch WHERE id = 1", "UPDATE branch SET id = 5000 WHERE id = 2"):
            rig.my.run(statement)
            totals.append(Totals.take(rig))
    rig.sync()
    rig.my.run("DELETE FROM branch WHERE id = 5000")
    last = Totals.take(rig)
    rig.sync()
    for earlier in totals:
        earlier.check(rig, may_refuse=True)
    last.check(rig)
    assert first_copied(rig) == first
    assert rig.pg.one("SELECT count(*) FROM mysql_cdc.changes WHERE origin IN ('snapshot', 'repair')") <= LARGE + 1000


@on_any()
@pytest.mark.parametrize("key, user", [("PRIMARY KEY (id)", "nolock"), ("INDEX (id)", "cdc")], ids=["key", "no key"])
def test_a_copy_under_writes_misses_and_repeats_nothing(rig, key, user):
    open_accounts(rig, 20_000, key)
    with transfers(rig, 20_000):
        rig.capture(user=user)
        assert [row[2:] for row in rig.call("verify")] == [(0, 0, 0)]
    last = Totals.take(rig)
    rig.sync()
    last.check(rig)
    assert total_balance(rig, "earliest") == 100 * 20_000


@on_any("mysql57", "mysql84", "mysql96")
def test_a_commit_that_is_logged_but_not_yet_visible_is_not_missed(rig_on, own_mysql, flavor):
    rig = rig_on(own_mysql(flavor, "--sync-binlog=1", "--binlog-group-commit-sync-delay=200000"))
    open_accounts(rig, 5000)
    for _ in range(2):
        with transfers(rig, 5000):
            rig.capture(user="nolock")
        last = Totals.take(rig)
        rig.sync()
        last.check(rig)
        assert total_balance(rig, "earliest") == 100 * 5000
        rig.pg.call("drop_source", rig.name)


@on_any()
def test_only_mysql_orders_the_chunks_of_a_text_key(rig):
    letter = "ELT(n % 5 + 1, 'a', 'B', 'é', 'Z', '_')"
    rig.my.run(
        "CREATE TABLE word (w VARCHAR(12), e ENUM('z', 'a'), PRIMARY KEY (e, w)) CHARSET utf8mb4",
        f"INSERT INTO word SELECT CONCAT({letter}, n), n % 2 + 1 FROM {numbers(LARGE)}",
    )
    rig.capture()
    assert rig.pg.rows("SELECT count(*), count(DISTINCT r) FROM mysql_cdc.as_of('word') r") == [(LARGE, LARGE)]


def test_verify_finds_and_repairs_what_was_never_logged(rig):
    open_accounts(rig)
    rig.capture()
    rig.my.run(
        "SET sql_log_bin = 0",
        "DELETE FROM account WHERE id < 2",
        "UPDATE account SET moves = 9 WHERE id IN (5, 6, 7)",
        "INSERT INTO account VALUES (900, 0, 0)",
    )
    assert [row[2:] for row in rig.call("verify")] == [(1, 2, 3)]
    with raises(REFUSED):
        rig.as_of("account")
    assert [row[2:] for row in rig.call("verify", repair=True)] == [(1, 2, 3)]
    rig.check_latest()
    assert [row[2:] for row in rig.call("verify")] == [(0, 0, 0)]
