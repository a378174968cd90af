"""Adding, changing, pausing and dropping sources."""

import struct
from urllib.parse import quote

import psycopg2
import pytest
from pymysql.constants.COMMAND import COM_BINLOG_DUMP

from support.bank import open_accounts
from support.client import BAD_INPUT, NO_SOURCE, NO_TABLE, REFUSED, UNREACHABLE, raises
from support.machine import free_port, until
from support.mysql import LEAST_GRANTS, PASSWORD
from support.postgres import Postgres
from support.rig import Rig
from support.settings import on_any, on_each


def check_nothing_is_left(rig):
    for relation in (
        "pg_foreign_server WHERE srvname <> 'mysql_cdc_views'",
        "pg_user_mapping",
        "mysql_cdc.sources",
        "mysql_cdc.watermark",
        "mysql_cdc.history",
    ):
        assert rig.pg.one(f"SELECT count(*) FROM {relation}") == 0, relation


def test_capture_works_with_no_restart_and_says_what_one_needs(servers, flavor, cleanup):
    cluster = Postgres()
    cleanup.callback(cluster.remove)
    rig = Rig("first_minutes", servers.shared(flavor), cluster)
    cleanup.callback(rig.close)
    open_accounts(rig, 1)
    rig.pg.run("CREATE EXTENSION mysql_cdc")
    rig.capture()
    rig.my.run("UPDATE account SET balance = 5")
    query = "SELECT after->'balance' FROM mysql_cdc.changes_since(now() - interval '1 hour') WHERE op = 'update'"
    assert until(lambda: rig.pg.column(query), "the update") == [5]
    assert "shared_preload_libraries" in str(rig.health()["problems"])


@on_each()
def test_preflight_and_discover(rig):
    open_accounts(rig, 3)
    rig.my.run("CREATE TABLE bag (n INT)", "CREATE VIEW v AS SELECT 1")
    assert [row for row in rig.pg.call("preflight", rig.mysql.url(rig.name)) if row[1] is False] == []
    found = sorted(row[:2] for row in rig.pg.call("discover", rig.mysql.url(rig.name)))
    assert found == [(f"{rig.name}.account", True), (f"{rig.name}.bag", False)]


def test_a_bad_login_is_named_and_leaves_nothing(rig):
    rig.mysql.add_user("reader", "SELECT")
    for url, sqlstate, cause in [
        (rig.mysql.url(password="wr0ng-Pw"), UNREACHABLE, "1045"),
        (f"mysql://cdc:{PASSWORD}@127.0.0.1:{free_port()}/", UNREACHABLE, "127.0.0.1"),
        (rig.mysql.url(user="reader"), BAD_INPUT, "REPLICATION"),
    ]:
        with raises(sqlstate, cause) as caught:
            rig.pg.call("add_source", "bad", url)
        assert caught.value.diag.message_hint
    with raises(BAD_INPUT, "colour"):
        rig.add_source(options={"colour": "red"})
    check_nothing_is_left(rig)
    assert "wr0ng-Pw" not in rig.postgres.log()


@pytest.mark.parametrize("option, setting", [("--binlog-format=MIXED", "binlog_format"), ("--skip-log-bin", "log_bin")])
def test_a_wrong_server_setting_is_named(rig_on, own_mysql, option, setting):
    rig = rig_on(own_mysql("mariadb", option))
    with raises(BAD_INPUT, setting):
        rig.add_source()
    check_nothing_is_left(rig)
    assert any(ok is False and hint for _, ok, _, _, hint in rig.pg.call("preflight", rig.mysql.url()))


def test_a_url_with_ipv6_an_encoded_password_and_the_mariadb_scheme(rig_on, own_mysql):
    rig = rig_on(own_mysql("mariadb", "--bind-address=127.0.0.1,::1"))
    password = "p@ss:/?#%'\" \\é,="
    rig.mysql.add_user("odd", LEAST_GRANTS, password)
    open_accounts(rig, 3)
    rig.pg.call("add_source", rig.name, f"mariadb://odd:{quote(password, safe='')}@[::1]:{rig.mysql.port}/{rig.name}")
    rig.check_latest()


def test_a_server_made_by_hand_is_started(rig):
    open_accounts(rig, 3)
    options = f"host '127.0.0.1', port '{rig.mysql.port}', include '{rig.name}.*'"
    rig.pg.run(
        f"CREATE SERVER {rig.name} FOREIGN DATA WRAPPER mysql_cdc OPTIONS ({options})",
        f"CREATE USER MAPPING FOR CURRENT_USER SERVER {rig.name} OPTIONS (user 'cdc', password '{PASSWORD}')",
    )
    rig.call("start")
    rig.check_latest()


def test_capture_starts_only_once_the_caller_commits(rig):
    rig.pg.run("BEGIN")
    rig.add_source()
    with raises(REFUSED):
        rig.sync()
    rig.pg.run("ROLLBACK")
    check_nothing_is_left(rig)


def test_several_sources_keep_apart(rig, rig_on, servers):
    other = rig_on(servers.shared("mariadb"))
    for count, each in enumerate([rig, other], start=1):
        open_accounts(each, count)
        each.capture()
    for each in (rig, other):
        each.my.run("UPDATE account SET balance = 1")
        each.check_latest()
    with raises(BAD_INPUT, other.name):
        rig.pg.call("as_of", "account")
    with raises(BAD_INPUT):
        rig.pg.call("changes_since", 1)
    updates = rig.pg.column("SELECT source FROM mysql_cdc.changes_since('1 hour ago') WHERE op = 'update'")
    assert sorted(updates) == sorted([rig.name, other.name, other.name])
    rig.pause()
    health = rig.pg.one("SELECT mysql_cdc.capture_health()")
    assert (health["status"], health["sources"][other.name]["status"]) == ("paused", "ok")
    rig.pg.call("drop_source", rig.name)
    other.check_latest()


def test_several_mysql_databases_in_one_source(rig):
    open_accounts(rig, 3)
    rig.pg.call("add_source", rig.name, rig.mysql.url(), include=[f"{rig.name}*.*"])
    later = f"{rig.name}_later"
    rig.my.run(f"CREATE DATABASE {later}", f"CREATE TABLE {later}.account SELECT 1 AS other")
    rig.check_latest()
    assert rig.as_of(f"{later}.account") == [{"other": 1}]
    with raises(BAD_INPUT):
        rig.as_of("account")


def test_a_url_without_a_database_captures_all_but_the_system_schemas(rig_on, own_mysql):
    rig = rig_on(own_mysql("mariadb"))
    open_accounts(rig, 3)
    rig.pg.call("add_source", rig.name, rig.mysql.url())
    rig.my.run("CREATE USER someone", "UPDATE mysql.help_category SET url = 'x'")
    rig.check_latest()
    assert rig.pg.column("SELECT table_name FROM mysql_cdc.tables") == [f"{rig.name}.account"]
    assert rig.health()["skips"] == {}


def test_several_postgres_databases_capture_one_server(rig, cleanup):
    open_accounts(rig, 1)
    rig.capture()
    rig.pg.run(f"CREATE DATABASE {rig.name}")
    cleanup.callback(rig.pg.run, f"DROP DATABASE {rig.name} WITH (FORCE)")
    with rig.postgres.connect(rig.name) as twin:
        twin.run("CREATE EXTENSION mysql_cdc")
        twin.call("add_source", rig.name, rig.mysql.url(rig.name))
        rig.my.run("UPDATE account SET balance = 5")
        twin.call("sync")
        assert twin.column("SELECT r->'balance' FROM mysql_cdc.as_of('account') r") == [5]
    rig.check_latest()


@on_any()
def test_a_table_included_later_is_copied_and_one_left_out_is_not_trusted(rig):
    def include(patterns):
        rig.pg.run(f"ALTER SERVER {rig.name} OPTIONS (SET include '{patterns}')")
        rig.sync()

    open_accounts(rig, 3)
    rig.my.run("CREATE TABLE extra (id INT PRIMARY KEY)", "INSERT INTO extra VALUES (1)")
    rig.capture(include=[f"{rig.name}.account"])
    with raises(NO_TABLE):
        rig.as_of("extra")
    include(f"{rig.name}.extra")
    unseen = rig.play("UPDATE account SET balance = 1", "INSERT INTO extra VALUES (2)")
    rig.my.run("UPDATE account SET balance = 2")
    rig.sync()
    include(f"{rig.name}.account,{rig.name}.extra")
    rig.check_latest()
    with pytest.raises(psycopg2.Error) as caught:
        rig.as_of("account", unseen.position)
    assert caught.value.pgcode in (REFUSED, NO_TABLE)


def test_pause_holds_across_a_restart_and_resume_catches_up(rig):
    open_accounts(rig, 3)
    rig.capture()
    before = rig.mark()
    with rig.paused():
        rig.my.run("DELETE FROM account WHERE id = 1")
        rig.postgres.restart()
        rig.reconnect()
        with raises(REFUSED, "paused"):
            rig.sync()
        assert rig.health()["status"] == "paused"
        rig.check(before, moment="latest")
    rig.check_latest()


def test_drop_source_leaves_nothing_and_frees_the_name(rig):
    open_accounts(rig, 3)
    rig.capture()
    worker = rig.worker()
    rig.pg.call("drop_source", rig.name)
    check_nothing_is_left(rig)
    until(lambda: worker not in rig.pg.column("SELECT pid FROM pg_stat_activity"), "the worker to end")
    with raises(NO_SOURCE):
        rig.as_of("account")
    rig.capture()
    rig.check_latest()


def test_drop_server_ends_capture_and_keeps_the_history(rig):
    open_accounts(rig, 3)
    rig.capture()
    worker, mark = rig.worker(), rig.mark()
    rig.pg.run(f"DROP SERVER {rig.name} CASCADE")
    until(lambda: worker not in rig.pg.column("SELECT pid FROM pg_stat_activity"), "the worker to end")
    rig.check(mark, moment="latest")


def test_an_empty_list_of_tables_is_not_taken_for_all(rig):
    for named in ({"include": "{}"}, {"options": {"include": []}}):
        with raises(BAD_INPUT, "empty"):
            rig.add_source(**named)


def test_it_reads_the_binlog_under_the_server_id_given(rig_on, own_mysql):
    rig = rig_on(own_mysql("mariadb"))
    rig.capture(options={"server_id": rig.mysql.port + 7})
    with rig.mysql.connect() as rival:
        # Of two readers with one id, the server turns the older away.
        rival.run("SET @master_binlog_checksum = @@binlog_checksum", "SET @mariadb_slave_capability = 4")
        rival.connection._execute_command(COM_BINLOG_DUMP, struct.pack("<IHI", 4, 0, rig.mysql.port + 7))
        until(lambda: "same server_id" in rig.postgres.log(), "the source to be turned away")
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    rig.check_latest()
