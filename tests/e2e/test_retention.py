"""Giving history up: later moments still answer, earlier ones are refused, and the space is freed."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from support.bank import bank, open_accounts
from support.client import BAD_INPUT, REFUSED, raises
from support.machine import until
from support.small import TWO_ROWS, capture, check_capture_goes_on, prune_all


def wait_for_space(rig):
    """Until little more is left than a row for each account."""
    until(lambda: rig.pg.one("SELECT count(*) FROM mysql_cdc.history") < 250, "the space to be freed", 30)


def test_prune_keeps_every_later_moment_and_refuses_the_earlier(rig):
    first = bank(rig).sync()
    rig.my.run(*["UPDATE account SET moves = moves + 1"] * 3)
    horizon, kept = rig.sync(), rig.mark()
    rig.my.run("DELETE FROM account WHERE id < 9")
    rig.sync()
    rig.call("prune", horizon)
    wait_for_space(rig)
    rig.check(kept)
    rig.check_latest()
    with raises(REFUSED):
        rig.as_of("account", first)
    with raises(REFUSED):
        rig.feed(first)


def test_retention_prunes_by_itself(rig):
    first = bank(rig).sync()
    rig.my.run(*["UPDATE account SET moves = moves + 1"] * 3)
    rig.sync()
    with raises(BAD_INPUT, "retention"):
        rig.pg.run(f"ALTER SERVER {rig.name} OPTIONS (ADD retention 'a while')")
    rig.pg.run(f"ALTER SERVER {rig.name} OPTIONS (ADD retention '4 seconds')")
    wait_for_space(rig)
    rig.check_latest()
    with raises(REFUSED):
        rig.as_of("account", first)


def test_retention_prunes_however_often_the_source_is_asked(rig):
    first = bank(rig, options={"retention": "1 second"}).sync()
    rig.my.run("UPDATE account SET moves = moves + 1")
    until(lambda: rig.sync() and rig.pg.one("SELECT horizon FROM mysql_cdc.source") > first, "a prune", 30)
    rig.check_latest()


def test_tables_pinned_to_the_start_do_not_move_with_a_prune(rig):
    open_accounts(rig, 3)
    rig.my.run("CREATE TABLE blank (id INT PRIMARY KEY)")
    rig.capture(include=[f"{rig.name}.blank"])
    rig.pg.run(
        f"CREATE SCHEMA {rig.name}",
        f"IMPORT FOREIGN SCHEMA {rig.name} FROM SERVER {rig.name} INTO {rig.name} OPTIONS (as_of '0')",
    )
    assert rig.pg.rows(f"TABLE {rig.name}.blank") == []
    rig.my.run("INSERT INTO blank VALUES (1)")
    last = rig.sync()
    assert rig.pg.rows(f"TABLE {rig.name}.blank") == []
    rig.call("prune", last)
    with raises(REFUSED, "pruned"):
        rig.pg.rows(f"TABLE {rig.name}.blank")


def test_a_retention_of_6m_could_be_minutes_or_months_and_is_refused(rig):
    with raises(BAD_INPUT, "retention"):
        rig.add_source(options={"retention": "6m"})
    rig.add_source(options={"retention": "6 months"})
    with raises(BAD_INPUT, "retention"):
        rig.alter_server("SET retention '6m'")
    rig.alter_server("SET retention '6 min'")


@contextmanager
def pruning_beside_an_open_redact(rig):
    """Row 1 is being redacted. The prune may wait for that, so it has a session of its own."""
    with rig.postgres.connect() as pruner, ThreadPoolExecutor() as pool, rig.postgres.connect() as eraser:
        eraser.run("BEGIN")
        eraser.call("redact", "t", 1, ["v"])
        pruning = pool.submit(pruner.call, "prune", "latest")
        time.sleep(2)  # The worker must get its chance to free rows, and nothing shows that it has held back.
        yield
        eraser.run("COMMIT")
        pruning.result()


def test_redact_beside_a_prune_brings_no_deleted_row_back(rig):
    capture(rig, *TWO_ROWS)
    rig.commit("UPDATE t SET n = 1")
    with pruning_beside_an_open_redact(rig):
        pass
    prune_all(rig, "DELETE FROM t WHERE id = 1")
    assert [row["id"] for row in rig.as_of("t")] == [2]


def test_an_open_redact_does_not_stall_capture(rig):
    capture(rig, *TWO_ROWS)
    rig.commit("UPDATE t SET n = 1")
    with pruning_beside_an_open_redact(rig):
        rig.my.run("UPDATE t SET n = 2 WHERE id = 2")
        rig.call("sync", timeout="10 s")
        assert rig.call("row_as_of", "t", 2) == [({"id": 2, "n": 2, "v": "b"},)]


def test_an_error_in_pruning_is_a_problem_of_health_and_stops_no_capture(rig):
    capture(rig, *TWO_ROWS)
    last = rig.commit("UPDATE t SET n = 1")
    rig.pg.run(
        f"CREATE SCHEMA {rig.name}",
        f"CREATE FUNCTION {rig.name}.veto() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'under audit'; END $$",
        "CREATE TRIGGER veto BEFORE UPDATE OF freed ON mysql_cdc.source"
        f" FOR EACH ROW EXECUTE FUNCTION {rig.name}.veto()",
    )
    try:
        rig.call("prune", last)
        rig.wait_for_problem("under audit")
        check_capture_goes_on(rig)
        assert (rig.health()["state"], rig.health()["status"]) == ("running", "degraded")
    finally:
        rig.pg.run("DROP TRIGGER veto ON mysql_cdc.source")
    prune_all(rig)
    until(lambda: rig.health()["status"] == "ok", "health to recover")


def test_a_foreign_table_keeps_the_names_of_its_columns_through_a_truncate_and_a_prune(rig):
    open_accounts(rig, 3)
    rig.capture()
    rig.import_tables()
    last = rig.commit(
        "ALTER TABLE account CHANGE moves steps INT", "TRUNCATE account", "INSERT INTO account VALUES (1, 2, 3)"
    )
    rig.call("prune", last)
    rig.call("compact")
    assert rig.pg.column("SELECT moves FROM account") == [3]
