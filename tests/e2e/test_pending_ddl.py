"""DDL that is under way while the catalogue is listed: not yet logged, or logged and not yet committed."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from support.machine import until
from support.mysql import LEAST_GRANTS
from support.settings import on_any, on_each

WITH_DICTIONARY = ("mysql80", "mysql84", "mysql96")
# With no replica to answer, the first commit after each switching on waits for this long between log and engine.
SEMI_SYNC = ("--plugin-load-add=semisync_source.so", "--rpl-semi-sync-source-timeout=1500")


@pytest.fixture
def stalling_rig(rig_on, servers, flavor):
    rig = rig_on(servers.shared(flavor, *SEMI_SYNC))
    rig.my.run(
        f"ALTER DATABASE {rig.name} CHARACTER SET utf8mb4",
        "CREATE TABLE notes (id INT PRIMARY KEY, body TEXT)",
        "INSERT INTO notes VALUES (1, 'café')",
    )
    return rig


@contextmanager
def running(rig, *statements):
    """Runs the statements in a session of their own, which the block does not wait for until its end."""
    with rig.mysql.connect(rig.name) as session, ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(session.run, *statements)
        yield
        outcome.result()


@contextmanager
def logged_but_not_committed(rig, *statements):
    before = rig.mysql.position()
    rig.mysql.root.run("SET GLOBAL rpl_semi_sync_source_enabled = ON")
    try:
        with running(rig, *statements):
            until(lambda: rig.mysql.position() != before, "the DDL to be logged")
            yield
    finally:
        rig.mysql.root.run("SET GLOBAL rpl_semi_sync_source_enabled = OFF")


@on_any(*WITH_DICTIONARY)
@pytest.mark.parametrize(
    "ddl",
    [
        "CREATE TABLE drafts SELECT * FROM notes",
        "RENAME TABLE notes TO drafts",
        "DROP TABLE notes",
        "ALTER DATABASE CHARACTER SET latin1",
    ],
)
def test_a_new_source_knows_of_ddl_that_has_yet_to_commit(stalling_rig, ddl):
    rig = stalling_rig
    with logged_but_not_committed(rig, ddl):
        rig.add_source()
    rig.my.run("CREATE TABLE later (id INT PRIMARY KEY, body TEXT)", "INSERT INTO later VALUES (1, 'Ã©')")
    rig.check_untroubled()
    assert set(rig.table_states()) == set(rig.my.column("SHOW TABLES"))


@on_any(*WITH_DICTIONARY)
def test_a_new_source_knows_of_a_trigger_that_has_yet_to_commit(stalling_rig):
    rig = stalling_rig
    rig.mysql.add_user("sees_triggers", f"{LEAST_GRANTS}, TRIGGER")
    rig.my.run("CREATE TABLE a_first (id INT PRIMARY KEY)", "CREATE TABLE z_last (id INT PRIMARY KEY)")
    with logged_but_not_committed(rig, "CREATE TRIGGER counted AFTER INSERT ON notes FOR EACH ROW SET @n = 1"):
        rig.add_source(user="sees_triggers")
    rig.sync()
    assert "`counted`" in "".join(rig.script("dump_sql"))


@on_any(*WITH_DICTIONARY)
def test_the_stream_finds_a_table_that_has_yet_to_commit(stalling_rig):
    """In ANSI mode the statement is logged without the character set, so the catalogue has to be asked."""
    rig = stalling_rig
    rig.capture()
    with logged_but_not_committed(rig, "SET sql_mode = 'ANSI'", "CREATE TABLE drafts SELECT * FROM notes"):
        rig.sync()
    rig.check_latest()
    assert rig.table_states() == {"notes": "ready", "drafts": "ready"}


@on_each("mysql84", "mariadb")
@pytest.mark.parametrize("create", ["CREATE TABLE", "CREATE TABLE IF NOT EXISTS"])
def test_a_table_that_is_long_in_the_making_is_captured_once_it_is_made(rig, create):
    is_waiting = "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User lock'"
    rig.my.run(f"DO GET_LOCK('{rig.name}', 0)")
    with running(rig, f"{create} slow SELECT GET_LOCK('{rig.name}', 100) AS id"):
        until(lambda: rig.my.rows(is_waiting), "the statement to start")
        rig.capture()
        rig.my.run(f"DO RELEASE_LOCK('{rig.name}')")
    rig.check_latest()
    assert rig.health()["status"] == "ok"
    assert rig.feed(where="ddl_kind = 'drop'") == []
