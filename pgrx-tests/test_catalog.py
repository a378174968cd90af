"""The extension with no sources: what it answers, who may ask, and how it describes itself."""

import pytest

from support.client import FORBIDDEN, NO_SOURCE, raises

FUNCTIONS = "FROM pg_proc WHERE pronamespace = 'mysql_cdc'::regnamespace"
RELATIONS = "FROM pg_class WHERE relnamespace = 'mysql_cdc'::regnamespace"
READS = ["as_of('t', source => 'x')", "row_as_of('t', 1, source => 'x')", "changes_since(0, source => 'x')"]
READS += ["capture_health('x')", "wait_for(0, 'x')"]
MANAGEMENT = [f"{function}('x')" for function in ("start", "pause", "resume", "acknowledge", "verify", "drop_source")]
PUBLISHED = ["history", "watermark", "changes", "sources", "tables", "coverage"]


@pytest.fixture(scope="module", autouse=True)
def roles(cluster):
    with cluster.connect() as pg:
        pg.run(
            "CREATE ROLE stranger",
            "CREATE ROLE reader IN ROLE mysql_cdc_reader",
            "CREATE ROLE admin IN ROLE mysql_cdc_admin",
        )


def test_health_is_unknown(pg):
    health = pg.one("SELECT mysql_cdc.capture_health()")
    assert (health["status"], health["sources"]) == ("unknown", {})


@pytest.mark.parametrize("call", [*READS, *MANAGEMENT, "sync('x')", "sync()", "as_of('t')"])
def test_an_unknown_source_is_named(pg, call):
    with raises(NO_SOURCE):
        pg.run(f"SELECT * FROM mysql_cdc.{call}")


def test_a_stranger_can_do_nothing(pg):
    pg.run("SET ROLE stranger")
    for target in READS + MANAGEMENT + PUBLISHED:
        with raises(FORBIDDEN):
            pg.run(f"SELECT * FROM mysql_cdc.{target}")
    with raises(FORBIDDEN):
        pg.run("CREATE SERVER shop FOREIGN DATA WRAPPER mysql_cdc")


def test_a_reader_reads_and_manages_nothing(pg, address):
    pg.run("SET ROLE reader")
    for relation in PUBLISHED:
        assert pg.rows(f"SELECT * FROM mysql_cdc.{relation}") == []
    for call in READS:
        with raises(NO_SOURCE):
            pg.run(f"SELECT * FROM mysql_cdc.{call}")
    url = f"'mysql://cdc@{address}/'"
    for call in [*MANAGEMENT, f"preflight({url})", f"discover({url})", f"add_source('x', {url})"]:
        with raises(FORBIDDEN):
            pg.run(f"SELECT * FROM mysql_cdc.{call}")
    with raises(FORBIDDEN):
        pg.run("DELETE FROM mysql_cdc.history")


def test_an_admin_manages(pg):
    pg.run("SET ROLE admin")
    for call in MANAGEMENT:
        with raises(NO_SOURCE):
            pg.run(f"SELECT * FROM mysql_cdc.{call}")


def test_every_object_has_a_comment(pg):
    # Row and array types come with their table or type.
    bare = """
        SELECT pg_describe_object(classid, objid, 0) FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
        WHERE (extname, deptype) = ('mysql_cdc', 'e') AND obj_description(objid, classid::regclass::text) IS NULL
          AND objid NOT IN (SELECT oid FROM pg_type WHERE typtype = 'c' OR typcategory = 'A')"""
    assert pg.column(bare) == []
    assert pg.column(f"SELECT relname {RELATIONS} AND obj_description(oid, 'pg_class') IS NULL") == []


def test_a_function_with_its_owners_rights_pins_its_search_path(pg):
    unpinned = "prosecdef AND coalesce(proconfig::text, '') !~ 'search_path'"
    assert pg.column(f"SELECT proname {FUNCTIONS} AND {unpinned}") == []


def test_it_can_be_dropped_and_created_again_beside_another_database(pg, cluster):
    pg.run("CREATE DATABASE second")
    with cluster.connect("second") as second:
        second.run("CREATE EXTENSION mysql_cdc", "DROP EXTENSION mysql_cdc", "CREATE EXTENSION mysql_cdc")
        assert second.one("SELECT mysql_cdc.capture_health()")["status"] == "unknown"
