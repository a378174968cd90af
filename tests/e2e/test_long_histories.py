"""Rows with many versions, which lie in many packs and index runs, read as they were and cost no more to capture."""

import random

import pytest

from support.bank import open_accounts
from support.machine import until
from support.settings import seeds

MOVE = "UPDATE account SET moves = moves + 1"
INDEX_RUNS = "SELECT count(*) FROM mysql_cdc.block WHERE get_byte(address, 0) = ascii('k')"
KEYED_ROWS = "SELECT count(key) FROM mysql_cdc.history"


@pytest.mark.parametrize("seed", seeds(1))
def test_every_moment_reads_as_it_was_whichever_packs_hold_it(rig, seed, tiny_packs):
    tiny_packs(rig)
    rig.compacts_at_each_sync = False
    dice = random.Random(seed)
    open_accounts(rig, 12)
    rig.capture()
    marks = []
    for _ in range(25):
        key = dice.randrange(1, 16)
        rig.my.run(*["UPDATE account SET moves = moves + 1 WHERE id = 0"] * 12, f"{MOVE} WHERE id % {key} = 0")
        rig.my.run(
            dice.choice(
                [
                    f"DELETE FROM account WHERE id = {key}",
                    f"INSERT IGNORE INTO account VALUES ({key}, 0, 0)",
                    f"UPDATE IGNORE account SET id = {dice.randrange(1, 16)} WHERE id = {key}",
                ]
            )
        )
        marks.append(rig.mark())
    rig.sync()
    assert rig.pg.one(INDEX_RUNS) > 0
    moves = rig.pg.rows("SELECT (after->'moves')::int FROM mysql_cdc.row_history('account', 0) WHERE op <> 'ddl'")
    assert [count for (count,) in moves] == list(range(25 * 13 + 1))
    for _ in range(2):
        for mark in marks:
            rig.check(mark)
        rig.call("compact")


def test_a_cascade_finds_the_last_row_in_any_pack(rig, tiny_packs):
    tiny_packs(rig)
    rig.my.run(
        "CREATE TABLE parent (id INT PRIMARY KEY)",
        "CREATE TABLE child (id INT PRIMARY KEY, parent INT, n INT,"
        " FOREIGN KEY (parent) REFERENCES parent (id) ON UPDATE CASCADE)",
        "INSERT INTO parent VALUES (0)",
        "INSERT INTO child VALUES (1, 0, 0), (2, 0, 0)",
    )
    rig.capture()
    for _ in range(20):
        mark = rig.play("UPDATE child SET n = n + 1 WHERE id = 1", "UPDATE parent SET id = id + 1")
        rig.sync()
        rig.check(mark)
    assert rig.pg.one(INDEX_RUNS) > 0


def test_prune_leaves_one_row_of_each_key_and_none_of_a_dropped_table(rig):
    open_accounts(rig, 10)
    rig.my.run("CREATE TABLE gone (id INT PRIMARY KEY) SELECT * FROM account")
    rig.capture()
    rig.my.run(*[MOVE, "UPDATE gone SET moves = moves + 1"] * 20, "DELETE FROM account WHERE id < 3", "DROP TABLE gone")
    last = rig.sync()
    rig.call("prune", last)
    until(lambda: rig.freed() == last, "the space to be freed")
    assert rig.pg.one(KEYED_ROWS) == 7
    rig.check_latest()


def test_a_row_with_a_long_history_is_still_there_once_redacted(rig):
    open_accounts(rig, 2)
    rig.capture()
    rig.my.run(*[f"{MOVE} WHERE id = 1"] * 400)
    rig.sync()
    rig.call("redact", "account", 1, ["balance"])
    assert rig.as_of("account")[1:] == [{"id": 1, "balance": {"$redacted": True}, "moves": 400}]


def test_ten_times_the_history_does_not_double_the_log_of_a_change(rig_alone):
    """Upkeep is done before each measurement, since a merge of the index may fall into any."""
    rig = rig_alone("full_page_writes = on", "autovacuum = off")
    open_accounts(rig, 8000)
    rig.capture()

    def logged():
        rig.sync()
        rig.pause()
        rig.call("compact")
        rig.my.run(MOVE)
        rig.pg.run("CHECKPOINT")
        start = rig.pg.one("SELECT pg_current_wal_insert_lsn()")
        rig.call("resume")
        rig.sync()
        return rig.pg.one("SELECT pg_current_wal_insert_lsn() - %s", start)

    early = logged()
    rig.my.run(*[MOVE] * 18)
    assert min(logged(), logged()) < 2 * early
