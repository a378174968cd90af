"""What each released version installed and stored, under this one."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.bank import open_accounts
from support.client import REFUSED, raises
from support.machine import run, until
from support.postgres import PRELOAD, Postgres, address
from support.settings import ROOT

RELEASED = sorted(path.stem.removeprefix("mysql_cdc--") for path in (ROOT / "sql/released").iterdir())
OBJECTS = """
    SELECT pg_describe_object(classid, objid, 0), obj_description(objid, classid::regclass::text),
           pg_get_functiondef(p.oid), pg_get_viewdef(c.oid), coalesce(p.proacl, c.relacl)::text, c.reloptions,
           ARRAY(SELECT concat_ws(' ', attnum, attname, atttypid::regtype, attnotnull, pg_get_expr(adbin, adrelid))
                 FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                 WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
           ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid ORDER BY 1),
           c.oid = ANY (e.extconfig)
    FROM pg_extension e JOIN pg_depend ON (refclassid, refobjid, deptype) = (e.tableoid, e.oid, 'e')
    LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (classid, objid)
    LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (classid, objid)
    WHERE extname = 'mysql_cdc' ORDER BY 1"""


@pytest.fixture
def cluster(own_postgres):
    return own_postgres(Postgres(PRELOAD))


def test_the_sql_of_a_released_version_does_not_change(postgres):
    with postgres.connect() as pg:
        version = pg.one("SELECT extversion FROM pg_extension WHERE extname = 'mysql_cdc'")
    joined = "".join(path.read_text() for path in sorted((ROOT / "sql").glob("[0-9]*.sql")))
    kept = {released: (ROOT / f"sql/released/mysql_cdc--{released}.sql").read_text() for released in RELEASED}
    is_unchanged = kept.get(version) == joined
    is_new = version not in kept and (ROOT / f"sql/mysql_cdc--{RELEASED[-1]}--{version}.sql").exists()
    assert is_unchanged or is_new, "changed SQL needs a new version and an upgrade script: see docs/contributing.md"


@pytest.mark.parametrize("version", RELEASED)
def test_an_update_leads_to_the_objects_of_a_new_install(cluster, postgres, version):
    with cluster.connect() as updated, postgres.connect() as new:
        updated.run(f"CREATE EXTENSION mysql_cdc VERSION '{version}'")
        updated.run("CREATE VIEW own AS SELECT c.* FROM mysql_cdc.changes c NATURAL JOIN mysql_cdc.transactions")
        updated.run("ALTER EXTENSION mysql_cdc UPDATE")
        assert updated.rows("TABLE own") == []
        assert updated.rows(OBJECTS) == new.rows(OBJECTS) != []


def restore(cluster, pg, version):
    pg.run(f"CREATE EXTENSION mysql_cdc VERSION '{version}'", "SET timezone = 'UTC'")
    # The dump makes the extension's schema too, and that alone is there already.
    dump = (ROOT / "tests/stored" / version / "dump.sql").read_text().replace("CREATE SCHEMA mysql_cdc;", "")
    run(cluster.bin / "psql", *address(cluster), "-Xq", "-v", "ON_ERROR_STOP=1", input=dump)


def test_an_update_names_what_would_end_with_the_old_tables_and_keeps_views(cluster):
    with cluster.connect() as pg:
        restore(cluster, pg, "0.1.0")
        pg.run(
            "CREATE INDEX by_txn ON mysql_cdc.history_1 (txn)",
            "CREATE TRIGGER audit BEFORE UPDATE ON mysql_cdc.history_1"
            " FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
            "CREATE VIEW mine WITH (security_barrier) AS SELECT source_id, seq, op, image FROM mysql_cdc.history",
        )
        stored = pg.rows("SELECT * FROM mine ORDER BY 1, 2, 3")
        with raises("2BP01", "index by_txn, trigger audit"):
            pg.run("ALTER EXTENSION mysql_cdc UPDATE")
        pg.run("DROP INDEX mysql_cdc.by_txn", "DROP TRIGGER audit ON mysql_cdc.history_1")
        pg.run("ALTER EXTENSION mysql_cdc UPDATE", "SET mysql_cdc.wait = '1 min'")
        assert pg.rows("SELECT * FROM mine ORDER BY 1, 2, 3") == stored != []
        assert pg.one("SELECT reloptions FROM pg_class WHERE relname = 'mine'") == ["security_barrier=true"]
        assert "CREATE VIEW public.mine" in cluster.dump()


def test_a_conversion_shows_in_health_and_goes_on_after_a_crash(cluster):
    """A lock on the old lookup entries holds the conversion up before its last step."""
    stored = "SELECT source_id, seq, txn, op, image, previous FROM mysql_cdc.history ORDER BY 1, 2, 4"
    with cluster.connect() as pg, cluster.connect() as holder:
        restore(cluster, pg, "0.1.0")
        before = pg.rows(stored)
        pg.run("ALTER SYSTEM SET mysql_cdc.tiny_packs = on", "SELECT pg_reload_conf()")
        pg.run("BEGIN", "ALTER EXTENSION mysql_cdc UPDATE")
        with ThreadPoolExecutor() as pool:
            locking = pool.submit(holder.run, "BEGIN", "LOCK mysql_cdc.lookup_1")
            waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
            until(lambda: pg.one(waiting) == 1, "the lock to be asked for")
            pg.run("COMMIT")
            locking.result()
        until(lambda: "100% of it is done" in str(pg.one("SELECT mysql_cdc.capture_health()")), "health to say so")
        pg.run("SET mysql_cdc.wait = 0")
        with raises(REFUSED, "being converted"):
            pg.rows(stored)
        cluster.crash(pg.one("SELECT pid FROM mysql_cdc._workers() WHERE source_id = 1"))
    with cluster.connect() as pg:
        pg.run("SET mysql_cdc.wait = '1 min'")
        assert pg.rows(stored) == before
        old_tables = "SELECT relname FROM pg_class WHERE relname ~ '^(old_|history_|lookup_|transaction_)'"
        until(lambda: pg.rows(old_tables) == [], "the old tables to go")


@pytest.mark.parametrize("version", RELEASED)
def test_a_stored_history_opens_whole_and_goes_on(cluster, version):
    def check(answers):
        assert answers
        for query, rows in answers.items():
            assert pg.column(f"SELECT to_jsonb(q)::text FROM ({query}) q") == rows, query

    stored, logs = ROOT / "tests/stored" / version, cluster.folder / "binlogs"
    answers = json.loads((stored / "answers.json").read_text())
    shutil.copytree(stored, logs, ignore=shutil.ignore_patterns("*.sql", "*.json"))
    with cluster.connect() as pg:
        restore(cluster, pg, version)
        pg.run("ALTER EXTENSION mysql_cdc UPDATE", "SET mysql_cdc.wait = '1 min'")
        check(answers["dumped"])
        pg.run(f"ALTER SERVER files OPTIONS (SET path '{logs}')")
        pg.run("SELECT mysql_cdc.resume('files'), mysql_cdc.resume_sink('mirror')", "SELECT mysql_cdc.sync('files')")
        check(answers["resumed"])


def test_a_library_of_another_version_says_so_and_writes_nothing(rig_alone):
    rig, remedy = rig_alone(), "ALTER EXTENSION mysql_cdc UPDATE"
    open_accounts(rig, 3)
    last = rig.capture()
    version = rig.pg.one("SELECT extversion FROM pg_extension WHERE extname = 'mysql_cdc'")
    rig.pg.run("UPDATE pg_extension SET extversion = '0.0.1' WHERE extname = 'mysql_cdc'")
    rig.my.run("UPDATE account SET balance = 1")
    until(lambda: remedy in str(rig.pg.one("SELECT mysql_cdc.capture_health()")), "health to give the remedy")
    assert rig.pg.one("SELECT mysql_cdc.capture_health()")["status"] == "degraded"
    for call in (lambda: rig.as_of("account"), lambda: rig.pg.call("add_source", "other", rig.mysql.url())):
        with raises(REFUSED, remedy):
            call()
    assert rig.pg.one("SELECT seq FROM mysql_cdc.watermark") == last
    rig.pg.rows("UPDATE pg_extension SET extversion = %s WHERE extname = 'mysql_cdc'", version)
    until(lambda: rig.health()["status"] == "ok", "capture to go on by itself")
    rig.check_latest()
