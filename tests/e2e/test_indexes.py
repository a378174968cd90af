"""The table of packs is an ordinary one: reads stay right while Postgres vacuums it and rebuilds its index."""

from concurrent.futures import ThreadPoolExecutor

from support.bank import Totals, open_accounts
from support.machine import until


def test_a_moment_reads_the_same_while_packs_are_rewritten_and_vacuumed(rig):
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
            reindexing = pool.submit(builder.run, f"REINDEX INDEX CONCURRENTLY {history}_by_address")
            wait_until_blocked(builder)
            pool.submit(locker.run, "BEGIN", f"LOCK TABLE {history}", "COMMIT")
            wait_until_blocked(locker)
            reading = pool.submit(reader.call, "as_of", "account")
            wait_until_blocked(reader)
        reindexing.result()
        assert len(reading.result()) == 20
