"""Undo and replay scripts, run on MySQL."""

import random

import pymysql
import pytest

from support import cases
from support.bank import open_accounts
from support.client import BAD_INPUT, REFUSED, raises
from support.random_values import random_values
from support.random_workload import random_case
from support.settings import MARIADBS, on_any, on_each, seeds

AWKWARD_MODE = "'NO_BACKSLASH_ESCAPES,ANSI_QUOTES,STRICT_ALL_TABLES,NO_ZERO_DATE'"


def undo_then_replay(rig, case, sql_mode="DEFAULT"):
    first, *_, last = cases.follow(rig, case)
    for function, wanted in (("undo_sql", first), ("replay_sql", last)):
        rig.run_script(rig.script(function, first.position, last.position), sql_mode)
        rig.check_mysql(wanted, function)
        rig.check_latest()


@cases.each(cases.VALUE_CASES, turn=4)
def test_each_type_is_restored(case_rig, case):
    undo_then_replay(case_rig, case)


@on_each()
@pytest.mark.parametrize("seed", seeds(1))
def test_random_values_are_restored_under_any_sql_mode(rig, flavor, seed):
    undo_then_replay(rig, cases.Case("values", random_values(flavor, random.Random(seed), rows=15)), AWKWARD_MODE)


@on_each()
@pytest.mark.parametrize("seed", seeds(1))
def test_a_random_workload_with_cascades_and_duplicates_is_restored(rig, flavor, seed):
    undo_then_replay(rig, random_case(f"{flavor} {seed}", ddl=False, steps=3))


@on_any()
@pytest.mark.parametrize("sql_mode", ["DEFAULT", AWKWARD_MODE], ids=["default", "awkward"])
def test_names_and_values_stay_data_and_generated_columns_are_left_out(rig, sql_mode):
    table = "`t``;\n-- '`"
    create = f'CREATE TABLE {table} (id INT AUTO_INCREMENT PRIMARY KEY, `a``"b` TEXT, n INT, g INT AS (n + 1) STORED)'
    fill = f"INSERT INTO {table} VALUES (0, 'x''); DROP TABLE t; -- \\\\', 1, DEFAULT), (5, NULL, 2, DEFAULT)"
    steps = [
        ["SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'", create, fill],
        [f"UPDATE {table} SET n = 9", f"DELETE FROM {table}"],
    ]
    undo_then_replay(rig, cases.Case("names", steps), sql_mode)


def test_one_transaction_is_undone_with_no_copy_of_the_table(rig):
    open_accounts(rig, 5)
    good = rig.mark()
    rig.my.run("DELETE FROM account WHERE id > 1")
    rig.capture(start_at=good.position, snapshot=False)
    script = rig.script("undo_transaction", rig.pg.one("SELECT txn FROM mysql_cdc.transactions WHERE deletes = 3"))
    assert script[0].startswith(("--", "/*"))
    assert "trigger" in script[0].lower()
    rig.run_script(script)
    rig.check_mysql(good, "undo_transaction")


@pytest.mark.parametrize("on_conflict, balance", [("skip", 55), ("overwrite", 100)])
def test_a_later_change_is_overwritten_only_on_request(rig, on_conflict, balance):
    open_accounts(rig, 3)
    start = rig.capture()
    rig.my.run("UPDATE account SET balance = 0")
    end = rig.sync()
    stale = rig.script("undo_transaction", end)
    later = rig.play("UPDATE account SET balance = 55 WHERE id = 1", "UPDATE account SET moves = 8 WHERE id = 2")
    rig.sync()
    with pytest.raises(pymysql.Error):
        rig.run_script(stale)
    rig.check_mysql(later, "a stale script")
    with raises(REFUSED, "account"):
        rig.script("undo_sql", start, end)
    rig.run_script(rig.script("undo_sql", start, end, on_conflict=on_conflict))
    assert rig.my.rows("SELECT balance, moves FROM account ORDER BY id") == [(100, 0), (balance, 0), (100, 8)]


@pytest.mark.parametrize(
    "obstacle, functions",
    [
        (["TRUNCATE account"], ["replay_sql"]),
        (["SET binlog_format = STATEMENT", "DELETE FROM account"], ["undo_sql", "replay_sql"]),
    ],
    ids=["ddl", "gap"],
)
def test_a_range_with_changes_that_are_not_known_is_refused(rig, obstacle, functions):
    open_accounts(rig, 3)
    start = rig.capture()
    rig.my.run("UPDATE account SET balance = 0", *obstacle)
    end = rig.sync()
    for function in functions:
        with raises(REFUSED, "account"):
            rig.script(function, start, end)


@pytest.mark.parametrize(
    "later, cause",
    [
        (["CREATE TABLE shadow LIKE account", "RENAME TABLE account TO old, shadow TO account"], "taken its name"),
        (["ALTER TABLE account ADD twice INT DEFAULT (id * 2)"], "column was added"),
    ],
)
def test_a_row_is_not_brought_back_into_the_wrong_table_or_with_invented_values(rig, later, cause):
    open_accounts(rig, 3)
    rig.capture()
    rig.my.run("DELETE FROM account WHERE id = 1")
    accident = rig.sync()
    rig.my.run(*later)
    rig.sync()
    with raises(REFUSED, cause):
        rig.script("undo_transaction", accident)


def test_a_range_from_before_the_table_was_included_is_refused(rig):
    open_accounts(rig, 3)
    start = rig.capture(exclude=["*.account"])
    rig.my.run("DELETE FROM account WHERE id = 1")
    rig.sync()
    rig.pg.run(f"ALTER SERVER {rig.name} OPTIONS (DROP exclude)")
    with raises(REFUSED, "not captured"):
        rig.script("undo_sql", start, rig.sync())


@pytest.mark.parametrize(
    "accident, later",
    [("INSERT INTO p VALUES (2)", "INSERT INTO c VALUES (2, 2)"), ("DELETE FROM c", "DELETE FROM p")],
    ids=["parent", "child"],
)
def test_a_script_that_would_leave_an_orphan_does_not_commit(rig, accident, later):
    rig.my.run(
        "CREATE TABLE p (id INT PRIMARY KEY)",
        "CREATE TABLE c (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES p (id))",
        "INSERT INTO p VALUES (1)",
        "INSERT INTO c VALUES (1, 1)",
    )
    rig.capture()
    rig.my.run(accident)
    txn, now = rig.sync(), rig.play(later)
    rig.sync()
    with pytest.raises(pymysql.Error, match="without its parent"):
        rig.run_script(rig.script("undo_transaction", txn))
    rig.check_mysql(now, "the refused script")


@on_each("mysql96", "mariadb")
def test_a_gtid_names_a_transaction_to_undo_and_a_set_of_them_is_refused(rig, flavor):
    open_accounts(rig, 3)
    rig.capture()
    between = rig.play("UPDATE account SET balance = 0")
    rig.my.run("DELETE FROM account")
    rig.sync()
    first, second = rig.pg.column("SELECT gtid FROM mysql_cdc.transactions ORDER BY txn")
    if flavor not in MARIADBS:
        with raises(BAD_INPUT, "undo_sql"):
            rig.script("undo_transaction", f"{first},{second}")
    rig.run_script(rig.script("undo_transaction", second))
    rig.check_mysql(between, "undo_transaction")
