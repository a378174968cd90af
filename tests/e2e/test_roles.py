"""Each cell of the manual's table of who may do what, and the ways around it that must stay shut."""

import json

import psycopg2
import pytest

from support.client import FORBIDDEN, raises
from support.mysql import PASSWORD
from support.small import THREE_TABLES, TWO_ROWS, capture, check_capture_goes_on

READING = [
    *("history", "changes", "transactions", "watermark", "redaction", "coverage"),
    *("sources", "tables", "consumers", "sinks", "metrics", "capture_health()", "wait_for('latest')"),
    *("changes_since(0)", "as_of('t')", "row_as_of('t', 1)", "row_history('t', 1)", "blame('t', 1)"),
    *("diff('t', 'earliest')", "schema_as_of('t')"),
    *("undo_sql({start}, {last})", "undo_transaction({last})", "replay_sql({start}, {last})"),
    *("peek('books')", "consume('books', 1)", "advance('books', {last})"),
]
# In an order in which each one succeeds.
MANAGING = [
    *("preflight('{url}')", "discover('{url}')", "sync()", "verify()", "acknowledge()"),
    *("pause_sink('trial')", "resume_sink('trial')", "drop_sink('trial')", "add_sink('second', 'log')"),
    *("drop_consumer('books')", "add_consumer('third')", "redact('t', 1)", "prune({start})"),
    *("""alter_source('{name}', '{{"retention": "9 days"}}')""", "pause()", "resume()"),
    *("drop_source('{name}')", "add_source('{name}', '{url}')"),
]


@pytest.fixture
def facts(rig):
    """A superuser's source, consumer and sink. Returns what the calls above leave open."""
    start = capture(rig, *TWO_ROWS)
    rig.call("add_consumer", "books")
    rig.call("add_sink", "trial", "log")
    # Postgres logs a refused call, and other tests search this cluster's log for the real password.
    url = rig.mysql.url(rig.name, password="x")
    return {"name": rig.name, "url": url, "start": start, "last": rig.commit("UPDATE t SET n = 1")}


def forbidden(session, calls, facts):
    """Makes each call, and returns those that the session lacks the rights for. Any other error fails."""
    refused = []
    for call in calls:
        try:
            session.run(f"SELECT * FROM mysql_cdc.{call.format(**facts)}")
        except psycopg2.errors.InsufficientPrivilege:
            refused.append(call)
    return refused


def name_of(session):
    return session.one("SELECT current_user")


def test_only_a_superuser_creates_the_extension(rig, new_role, cleanup):
    admin = name_of(new_role(rig, "admin", "IN ROLE mysql_cdc_admin"))
    rig.pg.run(f"CREATE DATABASE {rig.name} OWNER {admin}")
    cleanup.callback(rig.pg.run, f"DROP DATABASE {rig.name} WITH (FORCE)")
    with rig.postgres.connect(rig.name, admin) as owner, raises(FORBIDDEN):
        owner.run("CREATE EXTENSION mysql_cdc")


def test_an_admin_reads_and_manages_what_another_role_added(rig, facts, new_role):
    admin = new_role(rig, "admin", "IN ROLE mysql_cdc_admin")
    assert forbidden(admin, READING + MANAGING, facts | {"url": rig.mysql.url(rig.name)}) == []
    check_capture_goes_on(rig)


def test_a_reader_reads_and_moves_any_consumer_but_manages_nothing(rig, facts, new_role):
    reader, calls = new_role(rig, "reader", "IN ROLE mysql_cdc_reader"), [*MANAGING, "start()"]
    assert forbidden(reader, READING + calls, facts) == calls
    assert rig.pg.one("SELECT seq FROM mysql_cdc.consumers") == facts["last"]


def test_public_may_do_nothing_even_with_usage_on_the_schema(rig, facts, new_role):
    stranger, calls = new_role(rig, "stranger"), [*READING, *MANAGING, "start()"]
    assert forbidden(stranger, calls, facts) == calls
    rig.pg.run(f"GRANT USAGE ON SCHEMA mysql_cdc TO {name_of(stranger)}")
    assert forbidden(stranger, calls, facts) == calls
    with raises(FORBIDDEN):
        stranger.run("CREATE SERVER mine FOREIGN DATA WRAPPER mysql_cdc")


@pytest.mark.parametrize("group", ["mysql_cdc_admin", "mysql_cdc_reader"])
def test_neither_role_writes_our_tables_or_sees_the_password(rig, facts, new_role, group):
    member = new_role(rig, "member", f"IN ROLE {group}")
    ours = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'mysql_cdc'::regnamespace"
    ours += " AND relkind IN ('r', 'p', 'v') AND has_table_privilege(oid, %s)"
    assert member.column(ours, "INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER") == []
    for relation in ["pg_user_mappings", *member.column(ours, "SELECT")]:
        assert PASSWORD not in str(member.rows(f"TABLE {relation}")), relation


def test_select_on_a_foreign_table_reads_any_moment_and_the_typed_call_needs_the_schema(rig, facts, new_role):
    analyst = new_role(rig, "analyst")
    rig.import_tables()
    rig.pg.run(f"GRANT USAGE ON SCHEMA {rig.name} TO {name_of(analyst)}", f"GRANT SELECT ON t TO {name_of(analyst)}")
    assert analyst.one(f"SELECT sum(n) FROM {rig.name}.t") == 2
    analyst.run(f"SET mysql_cdc.as_of = '{facts['start']}'")
    assert analyst.one(f"SELECT sum(n) FROM {rig.name}.t") == 0
    typed = f"SELECT sum(n) FROM mysql_cdc.as_of(NULL::{rig.name}.t, {facts['start']})"
    with raises(FORBIDDEN):
        analyst.run(typed)
    rig.pg.run(f"GRANT USAGE ON SCHEMA mysql_cdc TO {name_of(analyst)}")
    assert analyst.one(typed) == 0
    assert forbidden(analyst, READING + MANAGING, facts) == READING + MANAGING


def test_a_reader_needs_a_grant_on_a_foreign_table_too(rig, facts, new_role):
    reader = new_role(rig, "reader", "IN ROLE mysql_cdc_reader")
    rig.import_tables()
    rig.pg.run(f"GRANT USAGE ON SCHEMA {rig.name} TO {name_of(reader)}")
    with raises(FORBIDDEN):
        reader.run(f"TABLE {rig.name}.t")


def test_a_foreign_table_is_readable_only_while_its_owner_is_a_reader(rig, facts, new_role):
    def check_shut():
        for session in (owner, guest):
            for relation in (f"{rig.name}.t", f"mysql_cdc.as_of(NULL::{rig.name}.t, 'latest')"):
                with raises(FORBIDDEN, "mysql_cdc_reader"):
                    session.run(f"SELECT * FROM {relation}")

    owner, guest = new_role(rig, "owner"), new_role(rig, "guest")
    rig.import_tables()
    rig.pg.run(
        f"GRANT USAGE ON SCHEMA {rig.name}, mysql_cdc TO {name_of(owner)}, {name_of(guest)}",
        f"GRANT SELECT ON t TO {name_of(guest)}",
        f"ALTER FOREIGN TABLE t OWNER TO {name_of(owner)}",
    )
    check_shut()
    rig.pg.run(f"GRANT mysql_cdc_reader TO {name_of(owner)}")
    assert [session.one(f"SELECT sum(n) FROM {rig.name}.t") for session in (owner, guest)] == [2, 2]
    rig.pg.run(f"REVOKE mysql_cdc_reader FROM {name_of(owner)}")
    check_shut()


def test_usage_on_the_server_alone_opens_no_table(rig, facts, new_role):
    analyst = new_role(rig, "analyst")
    role, importing = name_of(analyst), f"IMPORT FOREIGN SCHEMA {rig.name} FROM SERVER {rig.name} INTO {rig.name}"
    rig.pg.run(f"CREATE SCHEMA {rig.name} AUTHORIZATION {role}", f"GRANT USAGE ON FOREIGN SERVER {rig.name} TO {role}")
    with raises(FORBIDDEN, "mysql_cdc_reader"):
        analyst.run(importing)
    with raises(FORBIDDEN, "mysql_cdc_reader"):
        options = f"database '{rig.name}', table 't'"
        analyst.run(f"CREATE FOREIGN TABLE {rig.name}.mine (id int) SERVER {rig.name} OPTIONS ({options})")
        analyst.run(f"TABLE {rig.name}.mine")
    rig.pg.run(f"GRANT mysql_cdc_reader TO {role}")
    analyst.run(importing)
    assert analyst.one(f"SELECT sum(n) FROM {rig.name}.t") == 2


def test_the_worker_logs_in_with_the_owners_mapping_or_publics_and_no_other(rig, new_role):
    def map_to(role):
        rig.pg.run(f"CREATE USER MAPPING FOR {role} SERVER {rig.name} OPTIONS (user 'cdc', password '{PASSWORD}')")

    start = capture(rig, *TWO_ROWS)
    rig.pause()
    map_to(name_of(new_role(rig, "other")))
    rig.pg.run(f"DROP USER MAPPING FOR CURRENT_USER SERVER {rig.name}")
    rig.my.run("DELETE FROM t WHERE id = 1")
    with pytest.raises(psycopg2.Error):
        rig.call("resume")
        rig.call("sync", timeout="3 s")
    assert rig.feed(start) == [] and rig.health()["status"] != "ok"
    map_to("PUBLIC")
    rig.call("resume")
    check_capture_goes_on(rig)


def test_an_admin_gets_no_sink_that_writes_as_another_role(rig_alone, new_role):
    """A mirror's trigger runs in the worker, whose session is the superuser's. It tries to add a sink from there."""
    rig = rig_alone()
    start = capture(rig, *THREE_TABLES)
    admin = new_role(rig, "admin", "IN ROLE mysql_cdc_admin")
    rig.pg.run("CREATE SCHEMA closed", f"CREATE SCHEMA open AUTHORIZATION {name_of(admin)}")
    with raises(FORBIDDEN):
        admin.call("add_sink", "second", "schema:closed")
    admin.call("add_sink", "first", "schema:open")
    rig.sync()
    source_id = rig.pg.one("SELECT source_id FROM mysql_cdc.watermark")
    sink = {"name": "second", "source_id": source_id, "target": "schema:closed", "start": start, "options": {}}
    calls = [f"_register_sink('{json.dumps(sink)}', 'postgres')", "add_sink('third', 'schema:closed')"]
    tries = " ".join(f"BEGIN PERFORM mysql_cdc.{call}; EXCEPTION WHEN OTHERS THEN NULL; END;" for call in calls)
    admin.run(
        "CREATE TABLE open.fired ()",
        "CREATE FUNCTION open.try() RETURNS trigger LANGUAGE plpgsql"
        f" AS $$ BEGIN {tries} INSERT INTO open.fired DEFAULT VALUES; RETURN NULL; END $$",
        "CREATE TRIGGER try AFTER INSERT ON open.c FOR EACH ROW EXECUTE FUNCTION open.try()",
    )
    rig.commit("INSERT INTO c VALUES (1)")
    assert admin.one("SELECT count(*) FROM open.fired") == 1
    assert rig.pg.column("SELECT name FROM mysql_cdc.sinks") == ["first"]


@pytest.mark.parametrize("kind", ["VIEW", "MATERIALIZED VIEW"])
@pytest.mark.parametrize("rights", ["IN ROLE mysql_cdc_admin", "SUPERUSER"], ids=["admin", "superuser"])
def test_drop_source_spares_another_roles_view_and_drops_the_callers_own(rig, new_role, rights, kind):
    capture(rig, *TWO_ROWS)
    caller, analyst = new_role(rig, "caller", rights), new_role(rig, "analyst")
    rig.import_tables()
    rig.pg.run(f"GRANT ALL ON SCHEMA {rig.name} TO PUBLIC", "GRANT SELECT ON t TO PUBLIC")
    caller.run(f"CREATE {kind} {rig.name}.own AS SELECT * FROM {rig.name}.t")
    analyst.run(f"CREATE {kind} {rig.name}.archive AS SELECT * FROM {rig.name}.t")
    with pytest.raises(psycopg2.Error, match="archive"):
        caller.call("drop_source", rig.name)
    assert sorted(analyst.column(f"SELECT v FROM {rig.name}.archive")) == ["a", "b"]
    check_capture_goes_on(rig)
    analyst.run(f"DROP {kind} {rig.name}.archive")
    caller.call("drop_source", rig.name)
    assert rig.pg.rows("SELECT to_regclass('own'), to_regclass('t')") == [(None, None)]


def test_drop_source_spares_another_roles_view_of_the_callers_view(rig, new_role):
    capture(rig, *TWO_ROWS)
    analyst = new_role(rig, "analyst")
    rig.import_tables()
    rig.pg.run("CREATE VIEW own AS TABLE t", f"GRANT ALL ON SCHEMA {rig.name} TO PUBLIC")
    analyst.run(f"CREATE VIEW {rig.name}.report AS TABLE {rig.name}.own")
    with pytest.raises(psycopg2.Error, match="report"):
        rig.pg.call("drop_source", rig.name)
    check_capture_goes_on(rig)
