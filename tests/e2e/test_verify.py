"""Comparisons with MySQL on a schedule, when the last one was, and one that is cancelled."""

import time

from support.bank import numbers
from support.client import BAD_INPUT, TIMED_OUT, raises
from support.machine import until
from support.small import TWO_ROWS, capture, change_off_the_log


def verified_at(rig):
    return dict(rig.pg.rows("SELECT split_part(table_name, '.', 2), verified_at FROM mysql_cdc.tables"))


def test_verify_every_repairs_what_was_never_logged_and_degrades_health_until_acknowledged(rig):
    capture(rig, *TWO_ROWS, options={"verify_every": "off"})
    change_off_the_log(rig, "UPDATE t SET v = 'unlogged' WHERE id = 1")
    time.sleep(3)
    assert rig.heals() == []
    with raises(BAD_INPUT, "verify_every"):
        rig.alter_server("SET verify_every 'teatime'")
    rig.alter_server("SET verify_every '2 s'")
    until(lambda: "update" in rig.heals(), "the repair")
    rig.check_latest()
    assert rig.heals() == ["gap", "update"]
    repaired_at = verified_at(rig)["t"]
    until(lambda: verified_at(rig)["t"] > repaired_at, "a clean comparison")
    assert rig.health()["status"] == "degraded"
    rig.call("acknowledge")
    assert rig.health()["status"] == "ok"


def test_a_scheduled_comparison_that_finds_nothing_leaves_no_trace_but_its_time(rig):
    capture(rig, *TWO_ROWS, options={"verify_every": "2 s"})
    copied_at = verified_at(rig)["t"]
    until(lambda: verified_at(rig)["t"] > copied_at, "a comparison")
    rig.check_untroubled()


def test_verified_at_is_the_time_of_the_last_copy_or_verify(rig):
    started = rig.pg.one("SELECT now()")
    capture(rig, *TWO_ROWS, "CREATE TABLE other LIKE t")
    copied = verified_at(rig)
    assert all(started <= moment <= rig.pg.one("SELECT now()") for moment in copied.values())
    rig.call("verify", tables=["t"])
    rig.sync()
    assert verified_at(rig)["t"] > copied["t"] and verified_at(rig)["other"] == copied["other"]
    columns = "SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attrelid = 'mysql_cdc.tables'::regclass"
    assert ("verified_at", "timestamp with time zone") in rig.pg.rows(columns)


def test_a_table_that_was_never_copied_was_never_verified(rig):
    capture(rig, *TWO_ROWS, snapshot=False)
    assert verified_at(rig) == {"t": None}


def test_after_a_cancelled_verify_the_next_does_what_it_was_asked(rig):
    def cancel_a_verify():
        """The lock keeps it from finishing first."""
        rig.my.run("LOCK TABLES big WRITE")
        with rig.postgres.connect() as impatient, raises(TIMED_OUT):
            impatient.run("SET statement_timeout = '200 ms'")
            impatient.call("verify", rig.name, ["big"])
        rig.my.run("UNLOCK TABLES")

    capture(rig, *TWO_ROWS, f"CREATE TABLE big (id INT PRIMARY KEY) SELECT n AS id FROM {numbers(100_000)}")
    change_off_the_log(rig, "UPDATE t SET n = 9 WHERE id = 1")
    cancel_a_verify()
    assert rig.call("verify", tables=["t"]) == [(f"{rig.name}.t", 2, 0, 0, 1)]
    cancel_a_verify()
    assert sorted(table for table, *_ in rig.call("verify", repair=True)) == [f"{rig.name}.big", f"{rig.name}.t"]
    rig.sync()
    assert sorted(row["n"] for row in rig.as_of("t")) == [0, 9]


def test_a_table_that_could_not_be_read_is_compared_once_it_can(rig, new_user):
    rig.my.run(*TWO_ROWS)
    user = new_user(rig, "SELECT ON t")
    rig.capture(user=user)
    change_off_the_log(rig, f"GRANT INSERT ON t TO {user}", f"REVOKE SELECT ON t FROM {user}")
    checked = "SELECT checked FROM mysql_cdc.verify(%s)"
    assert rig.pg.column(checked, rig.name) == [None]
    change_off_the_log(rig, f"GRANT SELECT ON t TO {user}")
    assert rig.pg.column(checked, rig.name) == [2]


def test_a_new_key_does_not_count_as_a_comparison(rig):
    capture(rig, *TWO_ROWS)
    compared = "SELECT verified FROM mysql_cdc.span ORDER BY opened DESC LIMIT 1"
    before = rig.pg.one(compared)
    change_off_the_log(rig, "UPDATE t SET v = 'unlogged' WHERE id = 1")
    altered = rig.commit("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id, n)")
    assert rig.pg.one(compared) == before
    rig.call("verify", repair=True)
    assert not rig.answers("t", altered)
    rig.check_latest()
