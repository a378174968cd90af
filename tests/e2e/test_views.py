"""What the views and notifications say of a source, held against MySQL's own account."""

import pytest

from support.bank import bank, open_accounts, transfers
from support.machine import until
from support.settings import on_each


def row(rig, view):
    return rig.pg.one(f"SELECT to_jsonb(v) FROM mysql_cdc.{view} v")


def is_recent(rig, time):
    return rig.pg.one("SELECT %s::timestamptz BETWEEN now() - interval '1 min' AND now()", time)


@on_each("mysql96", "mariadb")
def test_every_stage_of_an_idle_source_is_at_mysqls_position(rig):
    bank(rig)
    with transfers(rig):
        until(lambda: row(rig, "sources")["rows_per_second"] > 0, "a rate")
    last, position = rig.sync(), rig.mysql.position()
    source, mark, table = (row(rig, view) for view in ("sources", "watermark", "tables"))
    assert [source[stage] for stage in ("received", "writing", "committed")] == [position] * 3
    assert (source["error"], source["error_since"], source["retries"]) == (None, None, 0)
    assert (f"{mark['binlog_file']}:{mark['binlog_pos']}", mark["seq"]) == (position, last)
    assert mark["gtid_set"] == rig.mysql.gtids().replace("\n", "")
    assert table["changes"] == rig.my.one("SELECT SUM(moves) FROM account")
    assert table["time_left"] is None
    assert is_recent(rig, table["last_change_at"]) and is_recent(rig, mark["committed_at"])


def test_an_outage_has_a_start_and_a_count_of_tries(rig_on, own_mysql):
    rig = bank(rig_on(own_mysql("mariadb")))
    rig.mysql.stop()
    source = until(lambda: (source := row(rig, "sources"))["retries"] >= 2 and source, "two tries")
    rig.mysql.start()
    assert source["state"] == "retrying" and "MySQL" in source["error"] and is_recent(rig, source["error_since"])


def test_a_source_is_starting_and_unknown_until_it_has_a_worker(rig):
    open_accounts(rig, 3)
    rig.pg.run("BEGIN")
    rig.add_source()
    health = rig.health()
    rig.pg.run("COMMIT")
    assert (health["state"], health["continuity"]) == ("starting", "unknown") and health["status"] != "ok"


def test_coverage_says_when_a_stretch_ended_and_why(rig):
    bank(rig)
    rig.my.run("SET binlog_format = STATEMENT", "DELETE FROM account WHERE id = 1")
    last = rig.sync()
    ended, going = rig.pg.column("SELECT to_jsonb(c) FROM mysql_cdc.coverage c ORDER BY first_seq")
    assert {stretch["table_name"] for stretch in (ended, going)} == {f"{rig.name}.account"}
    assert "statement" in ended["ended_by"] and is_recent(rig, ended["since"]) and is_recent(rig, ended["until"])
    assert (going["until"], going["ended_by"], going["last_seq"]) == (None, None, last)
    assert [len(rig.as_of("account", moment)) for moment in (ended["last_seq"], going["first_seq"])] == [200, 199]


def test_new_history_is_announced_with_the_sources_name(rig):
    bank(rig)
    rig.pg.run("LISTEN mysql_cdc")
    rig.my.run("DELETE FROM account WHERE id = 1")
    notices = until(lambda: rig.pg.connection.poll() or rig.pg.connection.notifies, "a notification")
    assert [(notice.channel, notice.payload) for notice in notices] == [("mysql_cdc", rig.name)]
    assert len(rig.as_of("account")) == 199


@pytest.mark.parametrize(
    "flavor, setting", [("mysql84", "binlog_rows_query_log_events"), ("mariadb", "binlog_annotate_row_events")]
)
@pytest.mark.parametrize("wanted", [True, False])
def test_statements_are_kept_on_request(rig, setting, wanted):
    start, statement = bank(rig, options={"statements": wanted}).sync(), "UPDATE account SET moves = 1 WHERE id < 2"
    rig.my.run(f"SET {setting} = ON", statement)
    rig.sync()
    kept = statement if wanted else None
    assert [change["statement"] for change in rig.feed(start)] == [kept] * 2
    assert {blame[0]: blame[-1] for blame in rig.call("blame", "account", 1)} == {
        "id": None,
        "balance": None,
        "moves": kept,
    }


def test_amazons_own_setting_of_retention_is_read(rig_on, own_mysql):
    rig = rig_on(own_mysql("mariadb", "--basedir=/rdsdbbin/mysql", "--lc-messages-dir=/usr/share/mysql"))
    rig.my.run("CREATE TABLE mysql.rds_configuration (name TEXT, value TEXT)")
    for hours, ok in ((None, False), (2, False), (72, True)):
        rig.my.run("DELETE FROM mysql.rds_configuration")
        rig.my.rows("INSERT INTO mysql.rds_configuration VALUES ('binlog retention hours', %s)", hours)
        assert {item: ok for item, ok, *_ in rig.pg.call("preflight", rig.mysql.url())}["binlog retention"] is ok
