"""The library fills and reads B-tree leaves itself. Postgres's own checker judges them, as written and as replayed."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.bank import Totals, numbers, open_accounts
from support.machine import until
from support.postgres import Standby
from support.settings import seeds

ROWS = 20_000
# Users' indexes that take the same path: with duplicates and so posting lists, with NULLs, and with columns swapped.
OWN_INDEXES = ["(txn)", "(key)", "(txn, key)", "(seq DESC)"]


@pytest.mark.parametrize("seed", seeds(1))
def test_indexes_are_sound_as_written_on_a_standby_and_after_a_crash(rig_alone, own_postgres, seed):
    rig, dice = rig_alone("wal_consistency_checking = 'btree'" if seed % 2 else ""), random.Random(seed)
    rig.pg.run("CREATE EXTENSION amcheck")
    rig.capture()
    rig.pg.run(*(f"CREATE INDEX ON mysql_cdc.history_1 {columns}" for columns in OWN_INDEXES))
    standby = own_postgres(Standby(rig.postgres))
    rig.my.run(
        "CREATE TABLE counted (id INT PRIMARY KEY, n INT)",
        "CREATE TABLE hashed (id VARBINARY(900) PRIMARY KEY, parent INT, n INT,"
        " FOREIGN KEY (parent) REFERENCES counted (id) ON DELETE CASCADE ON UPDATE CASCADE)",
        f"INSERT INTO counted SELECT n - 99, 0 FROM {numbers(ROWS)} ORDER BY n",
        # Long shared prefixes, and keys of every length.
        f"INSERT INTO hashed SELECT CONCAT(REPEAT('x', n % 700), MD5(n)), n % 50, 0 FROM {numbers(ROWS // 10)}",
    )
    for turn in range(12):
        step, low = dice.choice([1, 2, 17, 400]), dice.randrange(ROWS)
        rig.my.run(
            f"UPDATE counted SET n = n + 1 WHERE id % {step} = 0 AND id > {low}",
            f"UPDATE counted SET id = id + {2 * ROWS} WHERE id % 97 = {turn} AND id < {ROWS} ORDER BY id DESC",
            f"UPDATE hashed SET n = n + 1 WHERE CRC32(id) % {step} = 0",
            f"ALTER TABLE counted COMMENT 'turn {turn}'",
        )
        last = rig.sync()
        if turn == 5:
            rig.call("prune", last)
            until(lambda: rig.pg.one("SELECT freed FROM mysql_cdc.watermark") > 0, "the space to be freed")
            rig.pg.run("VACUUM mysql_cdc.history_1", "CHECKPOINT")
    with standby.connect() as pg:
        pg.call("wait_for", last)
    standby.check_indexes()
    rig.postgres.check_indexes()
    rig.crash()
    rig.postgres.check_indexes()
    rig.check_latest()


def test_entries_of_dead_rows_and_entries_of_several_rows_change_no_answer(rig):
    open_accounts(rig, 300)
    rig.capture()
    marks = [rig.play(f"UPDATE account SET moves = moves + 1 WHERE id % {step} = 0") for step in (1, 2, 3, 1)]
    rig.sync()
    history = rig.partition()
    rig.pg.run(
        f"ALTER INDEX {history}_by_key SET (deduplicate_items = on)",
        "BEGIN",
        *[f"INSERT INTO {history} SELECT * FROM {history}"] * 3,
        f"UPDATE {history} SET seq = seq + 1, image = '{{}}' WHERE seq % 5 = 0",
        "ROLLBACK",
    )
    for mark in marks:
        rig.check(mark)


def test_a_moment_reads_the_same_while_leaves_split_and_go(rig):
    open_accounts(rig, 3000)
    rig.capture()
    rig.my.run(*["UPDATE account SET moves = moves + 1"] * 10, "DELETE FROM account WHERE id BETWEEN 500 AND 2000")
    horizon = rig.sync()
    totals = Totals.take(rig)
    history = rig.partition()

    def churn():
        with rig.postgres.connect() as pg:
            pg.call("prune", horizon, source=rig.name)
            for _ in range(15):
                rig.my.run("UPDATE account SET moves = moves + 1")
                pg.call("sync", source=rig.name)
                pg.run(f"VACUUM {history}")

    with ThreadPoolExecutor() as pool:
        churning = pool.submit(churn)
        while not churning.done():
            totals.check(rig)
        churning.result()
    totals.check(rig)


def test_reads_stay_right_in_the_last_phases_of_a_concurrent_reindex(rig):
    """An old index stays in the catalogue until the end, but no longer gets new rows once it is marked dead."""

    def lock(session):
        session.run("BEGIN", f"LOCK TABLE {history} IN ACCESS SHARE MODE")

    def check_in_phase(phase):
        until(lambda: rig.pg.column("SELECT phase FROM pg_stat_progress_create_index") == [phase], phase)
        marks.append(rig.play("UPDATE account SET moves = moves + 1", "DELETE FROM account LIMIT 1"))
        rig.check_latest()
        for mark in marks:
            rig.check(mark)

    open_accounts(rig, 20)
    rig.capture()
    history, marks, connect = rig.partition(), [rig.mark()], rig.postgres.connect
    with connect() as builder, ThreadPoolExecutor() as pool, connect() as first, connect() as second:
        lock(first)
        reindexing = pool.submit(builder.run, f"REINDEX TABLE CONCURRENTLY {history}")
        check_in_phase("waiting for readers before marking dead")
        lock(second)
        first.run("COMMIT")
        check_in_phase("waiting for readers before dropping")
        second.run("COMMIT")
        reindexing.result()
    for mark in marks:
        rig.check(mark)


def test_a_read_that_waits_for_a_lock_while_its_index_is_rebuilt_uses_the_new_one(rig):
    def wait_until_blocked(session):
        query = "SELECT wait_event_type FROM pg_stat_activity WHERE pid = %s"
        until(lambda: rig.pg.one(query, session.connection.get_backend_pid()) == "Lock", "a wait for a lock")

    open_accounts(rig, 20)
    rig.capture()
    rig.pause()
    history, connect = rig.partition(), rig.postgres.connect
    with connect() as builder, connect() as locker, connect() as reader, ThreadPoolExecutor() as pool:
        with connect() as old:  # Its snapshot holds the rebuild up just before the indexes are swapped.
            old.run("BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 1")
            reindexing = pool.submit(builder.run, f"REINDEX INDEX CONCURRENTLY {history}_by_key")
            wait_until_blocked(builder)
            pool.submit(locker.run, "BEGIN", f"LOCK TABLE {history}", "COMMIT")
            wait_until_blocked(locker)
            reading = pool.submit(reader.call, "as_of", "account")
            wait_until_blocked(reader)
        reindexing.result()
        assert len(reading.result()) == 20
