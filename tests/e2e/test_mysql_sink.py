"""A target in MySQL: of another kind, down, shared between shards, or the source's own server."""

import re

import pytest

from support import cases
from support.bank import open_accounts
from support.copies import Replica, target_server
from support.machine import until
from support.mysql import PASSWORD
from support.random_workload import random_case
from support.settings import FLAVORS, SEED, on_each
from support.small import TWO_ROWS, capture


@on_each()
def test_the_target_may_be_of_another_kind(rig, servers, flavor):
    other = FLAVORS[(FLAVORS.index(flavor) + 1 + SEED % (len(FLAVORS) - 1)) % len(FLAVORS)]
    cases.live(rig, random_case(f"{flavor} to {other} {SEED}", steps=3), target_server(servers, other))


def test_a_target_that_is_down_is_retried_and_holds_up_no_capture(rig, own_mysql):
    open_accounts(rig)
    rig.capture()
    replica = Replica(rig, own_mysql("mariadb"))
    rig.sync()
    replica.server.stop()
    rig.call("wait_for", rig.play("UPDATE account SET moves = 1").position)
    row = replica.wait_for_state("retrying")
    assert rig.health()["status"] == "degraded"
    assert PASSWORD not in f"{row}{rig.health()}{rig.postgres.log()}{rig.pg.rows('TABLE mysql_cdc.sink')}"
    replica.server.start()
    replica.check_latest()
    assert rig.health()["status"] == "ok"


@pytest.fixture
def shards(rig_on, servers, flavor, target):
    """Two sources whose tables `t` go to one, in the first one's database."""
    east, west = (rig_on(servers.shared(each)) for each in (flavor, "mariadb"))
    for number, shard in enumerate([east, west]):
        shard.my.run("CREATE TABLE t (id INT PRIMARY KEY, n DECIMAL(6, 3))", f"INSERT INTO t VALUES ({number}, 0)")
        shard.capture()
        Replica(shard, target, name=f"shard{number}", rename={shard.name: east.name})
        shard.sync()
    return east, west


def test_a_shard_with_fewer_decimals_rounds_none_of_the_others(shards, target):
    east, west = shards
    west.commit("UPDATE t SET n = 1.125")
    east.commit("ALTER TABLE t MODIFY n DECIMAL(6, 1)")
    assert target.root.column(f"SELECT n FROM {east.name}.t ORDER BY id") == [0, 1.125]


def test_a_column_that_two_shards_add_holds_the_values_of_both(shards, target):
    east, west = shards
    east.commit("ALTER TABLE t ADD fee DECIMAL(10, 2)", "UPDATE t SET fee = 12345678")
    west.commit("ALTER TABLE t ADD fee DECIMAL(6, 3)", "UPDATE t SET fee = 1.125")
    assert target.root.column(f"SELECT fee FROM {east.name}.t ORDER BY id") == [12345678, 1.125]


def test_each_shard_is_loaded_again_after_their_table_was_dropped(shards, target):
    east, _ = shards
    target.root.run(f"DROP TABLE {east.name}.t")
    east.my.run("UPDATE t SET n = 1")
    until(lambda: target.root.rows(f"SHOW TABLES FROM {east.name}"), "the table to be made again")
    until(lambda: target.root.rows(f"SELECT * FROM {east.name}.t ORDER BY id") == [(0, 1), (1, 0)], "both shards")


def test_a_table_that_would_round_the_values_is_not_adopted(rig, target):
    capture(rig, "CREATE TABLE t (id INT PRIMARY KEY, at DATETIME(6))")
    target.root.run(f"CREATE DATABASE {rig.name}", f"CREATE TABLE {rig.name}.t (id INT PRIMARY KEY, at DATETIME)")
    Replica(rig, target).wait_for_error("column at is datetime")


def test_a_column_that_the_target_had_first_gets_the_default_of_the_source(rig, target):
    capture(rig, *TWO_ROWS)
    replica = Replica(rig, target)
    rig.sync()
    replica.run("ALTER TABLE t ADD c INT")
    rig.commit("ALTER TABLE t ADD c INT NOT NULL DEFAULT 5")
    assert replica.run("SELECT c FROM t") == [(5,), (5,)]


def test_an_archive_is_not_dropped_when_its_new_name_is_taken(rig, target):
    capture(rig, *TWO_ROWS)
    replica = Replica(rig, target, options={"skip_statements": "DELETE"})
    rig.sync()
    rig.commit("DELETE FROM t WHERE id = 1")
    replica.run("CREATE TABLE u LIKE t")
    rig.my.run("RENAME TABLE t TO u")
    replica.wait_for_error("cannot rename")
    replica.run("DROP TABLE u")
    rig.sync()
    assert replica.run("SELECT id FROM u") == [(1,), (2,)]


def test_shards_feed_one_table_and_each_minds_its_own_rows(shards, target):
    east, west = shards

    def after(shard, *statements):
        shard.my.run(*statements)
        shard.sync()
        return target.root.rows(f"SELECT * FROM {east.name}.t ORDER BY id")

    assert after(east, "ALTER TABLE t ADD m INT DEFAULT 5") == [(0, 0, 5), (1, 0, None)]
    assert after(west, "UPDATE t SET n = 1", "ALTER TABLE t ADD m INT DEFAULT 6") == [(0, 0, 5), (1, 1, 6)]
    assert after(east, "TRUNCATE t", "INSERT INTO t VALUES (2, 2, 2)") == [(1, 1, 6), (2, 2, 2)]
    assert after(east, "DROP TABLE t") == [(1, 1, 6)]


def test_no_statement_is_longer_than_asked(rig, own_mysql):
    open_accounts(rig, 2000)
    rig.capture()
    server = own_mysql("mariadb", "--general-log", "--general-log-file=general.log")
    replica = Replica(rig, server, options={"max_sql_length": "2 kB"})
    rig.sync()
    rig.my.run("UPDATE account SET moves = 1")
    replica.check_latest()
    log = (server.folder / "data/general.log").read_text()
    lengths = [len(sql) for sql in re.findall(r"Query\t((?:INSERT INTO|DELETE FROM) \S*account.*)", log)]
    assert 2000 < max(lengths) <= 2048 and len(lengths) < 100


def test_it_refuses_to_read_what_it_writes(own_rig):
    open_accounts(own_rig)
    own_rig.capture()
    loop = Replica(own_rig, own_rig.mysql)
    loop.wait_for_error("would read what it writes")
    loop.wait_for_state("retrying")
    own_rig.pg.call("drop_sink", loop.name)
    Replica(own_rig, own_rig.mysql, rename={own_rig.name: "aside"})
    own_rig.sync()
    assert own_rig.my.one("SELECT SUM(balance) FROM aside.account") == 20_000
