"""Giving history up: later moments still answer, earlier ones are refused, and the space is freed."""

from support.bank import bank, open_accounts
from support.client import BAD_INPUT, REFUSED, raises
from support.machine import until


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
