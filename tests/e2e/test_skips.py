"""Events that were received and dropped are counted, healed and remembered."""

import re
import time

from support.bank import open_accounts
from support.client import REFUSED, raises
from support.settings import WITH_ONE_MARIADB, on_any, on_each

BUMP = "UPDATE account SET moves = moves + 1 WHERE id = 1"


def log_as_statements(rig, *statements):
    rig.my.run("SET binlog_format = STATEMENT", *statements, "SET binlog_format = ROW")


@on_each(*WITH_ONE_MARIADB)
def test_a_skip_is_counted_healed_and_remembered(rig):
    open_accounts(rig)
    start = rig.capture()
    log_as_statements(rig, "UPDATE account SET balance = 7 WHERE id < 3 AND 'private' <> ''")
    healed, connection_id = rig.mark(), rig.my.one("SELECT connection_id()")
    rig.sync()
    rig.postgres.restart()
    rig.reconnect()
    rig.sync()
    health = rig.health()
    skip = health["skips"]["statement_format_dml"]
    assert (health["status"], health["continuity"]) == ("degraded", "ok")
    assert (skip["count"], skip["last_statement_type"], skip["last_connection_id"]) == (1, "UPDATE", connection_id)
    assert "private" not in str(health) + str(rig.feed(where="true")) + rig.postgres.log()
    gap, *repairs = rig.feed(start)
    assert (gap["op"], [(change["op"], change["origin"]) for change in repairs]) == ("gap", [("update", "repair")] * 3)
    rig.check(healed)
    rig.call("acknowledge")
    assert (rig.health()["status"], rig.health()["skips"]["statement_format_dml"]["count"]) == ("ok", 1)


@on_any()
def test_many_breaks_share_one_heal_and_moments_between_them_are_refused(rig):
    open_accounts(rig, 3)
    start = rig.capture()
    with rig.paused():
        log_as_statements(rig, BUMP)
        between = rig.mark()
        log_as_statements(rig, *[BUMP] * 30)
    rig.check_latest()
    assert len(rig.feed(start, "origin = 'repair' AND op <> 'gap'")) == 1
    assert rig.health()["skips"]["statement_format_dml"]["count"] == 31
    with raises(REFUSED, "account") as caught:
        rig.as_of("account", between.position)
    assert caught.value.diag.message_detail and caught.value.diag.message_hint


def test_a_client_that_keeps_logging_statements_cannot_keep_mysql_under_a_scan(rig_on, own_mysql):
    rig, rows, breaks = rig_on(own_mysql("mariadb")), 2000, 40
    open_accounts(rig, rows)
    rig.capture()
    for _ in range(breaks):
        log_as_statements(rig, BUMP)
        time.sleep(0.05)
    [(_, sent)] = rig.my.rows("SHOW GLOBAL STATUS LIKE 'Rows_sent'")
    assert int(sent) < rows * breaks / 2
    rig.check_latest()


def test_a_hundred_skips_in_a_row_log_one_error_until_an_event_is_captured(rig):
    def errors_after(skips):
        rig.my.run(BUMP)
        log_as_statements(rig, *[BUMP] * skips)
        rig.call("wait_for", rig.mysql.position())
        return len(re.findall(r"ERROR: .*skip", rig.postgres.log()[logged:], re.I))

    open_accounts(rig, 3)
    rig.capture(snapshot=False)
    logged = len(rig.postgres.log())
    assert [errors_after(skips) for skips in (99, 250, 99, 100)] == [0, 1, 1, 2]
    assert "binlog_format" in rig.postgres.log()[logged:]


def test_a_reason_names_at_most_eight_tables(rig):
    rig.my.run(*(f"CREATE TABLE t{n} (id INT PRIMARY KEY)" for n in range(10)))
    rig.capture()
    log_as_statements(rig, *(f"INSERT INTO t{n} VALUES (1)" for n in range(10)))
    rig.check_latest()
    skip = rig.health()["skips"]["statement_format_dml"]
    assert (len(skip["tables"]), skip["tables_truncated"]) == (8, True)


@on_any()
def test_a_table_map_that_disagrees_with_the_schema_is_a_skip(rig):
    open_accounts(rig, 3)
    rig.capture()
    rig.my.run("SET sql_log_bin = 0", "ALTER TABLE account ADD hidden INT DEFAULT 1 FIRST", "SET sql_log_bin = 1", BUMP)
    rig.check_latest()
    assert rig.health()["skips"]["column_count_mismatch"]["tables"] == [f"{rig.name}.account"]


def test_a_table_whose_creation_was_not_logged_is_a_skip(rig):
    rig.capture()
    rig.my.run("SET sql_log_bin = 0")
    open_accounts(rig, 3)
    rig.my.run("SET sql_log_bin = 1", BUMP)
    rig.check_latest()
    assert rig.health()["skips"]["table_not_in_snapshot"]["count"] == 1


def test_an_unreadable_ledger_is_recorded_and_never_taken_for_clean(rig):
    open_accounts(rig, 3)
    rig.capture()
    with rig.paused():
        rig.pg.run("""UPDATE mysql_cdc.watermark SET skips = '"junk"'""")
    rig.my.run(BUMP)
    rig.check_latest()
    assert (rig.health()["status"], rig.health()["skips"]["unreadable_previous_ledger"]["count"]) == ("degraded", 1)


@on_any()
def test_a_partial_row_that_is_not_stored_is_a_skip_that_says_where_and_when(rig):
    open_accounts(rig, 3)
    rig.capture(snapshot=False)
    before = rig.mysql.position()
    rig.my.run("SET binlog_row_image = MINIMAL", BUMP)
    rig.sync()
    skip, (file, end) = rig.health()["skips"]["unhandled_row_event"], rig.mysql.position().split(":")
    assert (skip["count"], skip["tables"], skip["last_file"]) == (1, [f"{rig.name}.account"], file)
    assert int(before.split(":")[1]) <= skip["last_pos"] <= int(end)
    assert skip["last_detail"] and rig.pg.one("SELECT now() - %s::timestamptz < '1 min'", skip["last_at"])


def test_rows_of_a_table_that_cannot_be_captured_are_a_skip(rig):
    rig.capture(options={"exclude_columns": "*.account.id"})
    open_accounts(rig, 3)
    rig.sync()
    assert "exclude_columns" in rig.health()["skips"]["table_excluded_from_snapshot"]["last_detail"]
    with raises(REFUSED, "account"):
        rig.as_of("account")
