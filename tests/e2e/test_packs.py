"""The packed history: its size, its copies on a standby and after a crash, and what damage does."""

from support.bank import numbers, open_accounts
from support.client import DAMAGED, raises
from support.postgres import Standby

MOVE = "UPDATE account SET moves = moves + 1"
CONTENT = "SELECT count(*), sum(hashtext(h::text)) FROM mysql_cdc.history h"


def stored_bytes(rig, table):
    return rig.pg.one("SELECT stored_bytes FROM mysql_cdc.tables WHERE table_name = %s", f"{rig.name}.{table}")


def test_packs_are_replayed_outlast_a_crash_and_their_room_is_used_again(rig_alone, own_postgres):
    rig = rig_alone("autovacuum = off")
    rig.capture()
    standby = own_postgres(Standby(rig.postgres))
    change_all = "UPDATE notes SET body = SHA2(body, 256)"
    rig.my.run(
        "CREATE TABLE notes (id INT PRIMARY KEY, body TEXT)",
        f"INSERT INTO notes SELECT n, MD5(n) FROM {numbers(20_000)}",
        *[change_all] * 3,
    )
    last, size = rig.sync(), f"SELECT pg_relation_size('{rig.partition()}')"
    full_size, content = rig.pg.one(size), rig.pg.rows(CONTENT)
    assert 0.8 * full_size < stored_bytes(rig, "notes") < full_size
    with standby.connect() as pg:
        pg.call("wait_for", last)
        assert pg.rows(CONTENT) == content
    rig.crash()
    assert rig.pg.rows(CONTENT) == content

    rig.call("prune", last)
    rig.call("compact")
    assert rig.pg.one("SELECT count(*) FROM mysql_cdc.history") == 20_000
    standby.stop()
    rig.pg.run(f"VACUUM {rig.partition()}")
    rig.my.run(change_all)
    rig.check_latest()
    assert rig.pg.one(size) <= 1.1 * full_size


def test_a_large_value_is_stored_once_and_as_bytes(rig):
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, n INT, body LONGBLOB)", "INSERT INTO t VALUES (1, 0, '')")
    rig.my.run(*["UPDATE t SET body = CONCAT(body, RANDOM_BYTES(1000))"] * 50)
    rig.capture()
    marks = []
    for _ in range(20):
        marks.append(rig.play("UPDATE t SET n = n + 1"))
        rig.sync()
    rig.call("compact")
    assert 50_000 < stored_bytes(rig, "t") < 52_000
    for mark in marks[::5]:
        rig.check(mark)


def test_a_damaged_block_is_an_error_that_names_what_is_lost(rig):
    open_accounts(rig, 5000)
    rig.capture()
    rig.pause()
    rig.call("compact")
    rows = "get_byte(address, 0) = ascii('b') AND get_byte(address, 9) = 0"
    rig.pg.run(f"UPDATE {rig.partition()} SET bytes = set_bit(bytes, 99, 1 - get_bit(bytes, 99)) WHERE {rows}")
    with rig.postgres.connect() as pg:
        with raises(DAMAGED, f"changes of {rig.name}.account between seq"):
            pg.rows("SELECT * FROM mysql_cdc.changes")
        pg.run(f"DELETE FROM {rig.partition()} WHERE get_byte(address, 0) = ascii('i')")
        with raises(DAMAGED, "the index of the changes"):
            pg.call("row_as_of", "account", 4000)


def test_compact_frees_a_paused_source_and_a_rollback_takes_it_back(rig):
    open_accounts(rig, 10)
    rig.capture()
    first = rig.play(MOVE)
    rig.commit(MOVE, MOVE)
    rig.pause()
    rig.pg.run("BEGIN")
    rig.call("prune", "latest")
    rig.call("compact")
    assert rig.pg.one("SELECT count(*) FROM mysql_cdc.history") == 10
    assert [row["moves"] for row in rig.as_of("account")] == [3] * 10
    rig.pg.run("ROLLBACK")
    rig.check(first)


def test_versions_that_nothing_needs_are_pruned(rig):
    open_accounts(rig, 3)
    rig.capture()
    rig.my.run("ALTER TABLE account ADD note INT")
    rig.sync()
    rig.import_tables()
    rig.my.run(*[f"ALTER TABLE account ADD c{number} INT" for number in range(6)])
    rig.call("prune", rig.commit("ALTER TABLE account CHANGE note remark INT", "UPDATE account SET remark = 7 LIMIT 2"))
    rig.call("compact")
    # They are those of a stored row, of the foreign table, of the old name, and of the present.
    assert rig.pg.one("SELECT count(*) FROM mysql_cdc.version") == 4
    assert rig.pg.column("SELECT note FROM account ORDER BY id") == [7, 7, None]
    rig.check_latest()
