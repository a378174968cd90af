"""A good citizen of Postgres: its settings, its other databases and its restarts stop no capture."""

import pytest

from support.copies import Mirror
from support.machine import until
from support.small import TWO_ROWS, capture, check_capture_goes_on, prune_all


def test_a_publication_of_all_tables_stops_no_redact_prune_or_drop(rig_alone):
    rig = rig_alone("wal_level = logical")
    rig.pg.run("CREATE PUBLICATION everything FOR ALL TABLES")
    capture(rig, *TWO_ROWS)
    rig.commit("UPDATE t SET n = 1", "DELETE FROM t WHERE id = 1")
    assert rig.call("redact", "t", 1) == [(3,)]
    prune_all(rig)
    check_capture_goes_on(rig)
    rig.pg.call("drop_source", rig.name)
    rig.capture()
    check_capture_goes_on(rig)


@pytest.mark.parametrize("setting", ["standard_conforming_strings = off", "role = app_owner"])
def test_a_setting_of_the_database_does_not_stop_capture(rig_alone, setting):
    rig = rig_alone()
    capture(rig, *TWO_ROWS)
    rig.pg.run("CREATE ROLE app_owner", f"ALTER DATABASE postgres SET {setting}")
    rig.restart_postgres()
    rig.pg.run("SET ROLE NONE")
    prune_all(rig, "UPDATE t SET n = 1")
    check_capture_goes_on(rig)


def test_a_template_copy_is_paused(rig_alone):
    rig = rig_alone()
    capture(rig, *TWO_ROWS)
    Mirror(rig)
    rig.sync()
    rig.pg.close()
    with rig.postgres.connect("template1") as admin:
        admin.run("CREATE DATABASE staging TEMPLATE postgres")
    for come_back in (rig.reconnect, rig.restart_postgres):
        come_back()
        check_capture_goes_on(rig)
        with rig.postgres.connect("staging") as copy:
            assert [copy.one(f"SELECT state FROM mysql_cdc.{view}") for view in ("sources", "sinks")] == ["paused"] * 2
            assert copy.one(f"SELECT sum(n) FROM {rig.name}.t") == 0
            assert copy.one("SELECT sum((r->'n')::int) FROM mysql_cdc.as_of('t') r") == 0


def wait_for_an_update(rig):
    """It calls no function of the extension, as that would start capture."""
    rig.my.run("UPDATE t SET n = n + 1")
    query = "SELECT binlog_file || ':' || binlog_pos FROM mysql_cdc.watermark"
    until(lambda: rig.pg.one(query) == rig.mysql.position(), "the update to be captured")


def test_a_database_that_cannot_be_entered_holds_up_no_other(rig_alone):
    """Its locale is gone, as after an upgrade of the operating system."""
    rig = rig_alone()
    capture(rig, *TWO_ROWS)
    rig.pg.run("CREATE DATABASE old", "UPDATE pg_database SET datcollate = 'xx_XX.UTF-8' WHERE datname = 'old'")
    rig.restart_postgres()
    wait_for_an_update(rig)
    rig.check_latest()


def test_without_preloading_a_readers_first_call_after_a_restart_brings_capture_back(rig_alone):
    rig = rig_alone("shared_preload_libraries = ''")
    capture(rig, *TWO_ROWS)
    rig.pg.run("CREATE ROLE reader LOGIN IN ROLE mysql_cdc_reader")
    for call in ("capture_health()", "as_of('t')", "row_as_of('t', 1)", "changes_since(0)"):
        rig.restart_postgres()
        with rig.postgres.connect(user="reader") as reader:
            assert reader.rows(f"SELECT * FROM mysql_cdc.{call}")
        wait_for_an_update(rig)
    rig.check_latest()


def test_without_preloading_a_call_after_a_restart_resumes_no_paused_source(rig_alone):
    rig = rig_alone("shared_preload_libraries = ''")
    capture(rig, *TWO_ROWS)
    with rig.paused():
        rig.restart_postgres()
        assert len(rig.as_of("t")) == 2
        assert rig.health()["state"] == "paused"
    check_capture_goes_on(rig)
