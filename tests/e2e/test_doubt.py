"""After an event that only may have changed a table, the table is compared, and healed only if it differs."""

from contextlib import nullcontext

import pytest

from support import cases
from support.client import REFUSED, raises
from support.copies import Mirror
from support.machine import until
from support.settings import on_any, on_each
from support.small import TWO_ROWS, capture

DATED = (
    "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20), made DATE, at TIMESTAMP NULL) CHARSET latin1",
    "INSERT INTO t VALUES (1, 'a', '2020-01-02', '2025-07-01 12:00:00')",
)
COPYING_ALTER = "ALTER TABLE t FORCE, ALGORITHM = COPY"
each_pace = pytest.mark.parametrize("behind", [False, True], ids=["live", "behind"])


@pytest.fixture
def new_york(rig_on, own_mysql, flavor, monkeypatch):
    """A rig whose server takes its time zone from a system with daylight saving."""
    with monkeypatch.context() as environment:
        environment.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        return rig_on(own_mysql(flavor, "--default-time-zone=SYSTEM"))


@pytest.fixture
def tools(rig, cleanup):
    """A session that logs statements, in a database that is not captured."""
    database = f"{rig.name}_tools"
    rig.my.run(f"CREATE DATABASE {database}", f"CREATE TABLE {database}.heartbeat (id INT PRIMARY KEY, n BIGINT)")
    session = cleanup.enter_context(rig.mysql.connect(database))
    session.run("SET binlog_format = STATEMENT")
    return session


def check_twice_harmless(rig, event, behind, may_undo=False):
    """The feed shows no trace of two such events, and every moment around them answers. If the second may undo the
    first, the moments between them answer only if the table was compared meanwhile."""
    capture(rig, *DATED)
    marks = [rig.mark()]
    with rig.paused() if behind else nullcontext():
        for key in (2, 3):
            event()
            marks += [rig.mark(), rig.play(f"INSERT INTO t (id) VALUES ({key})")]
            if not behind:
                rig.sync()
    rig.check_latest()
    cases.check_marks(rig, marks, may_refuse=lambda index: behind and may_undo and index in (1, 2))
    assert [change["op"] for change in rig.feed()] == ["snapshot", "insert", "insert"]


@on_any()
@each_pace
def test_a_copying_alter_outside_strict_mode_that_changes_nothing_leaves_no_gap(rig, behind):
    check_twice_harmless(rig, lambda: rig.my.run("SET sql_mode = ''", COPYING_ALTER), behind)
    rig.check_untroubled()


@on_any("mysql57", "mysql80", "mysql84", "mysql96")
@each_pace
def test_a_copying_alter_under_daylight_saving_that_changes_nothing_leaves_no_gap(new_york, behind):
    check_twice_harmless(new_york, lambda: new_york.my.run(COPYING_ALTER), behind)
    new_york.check_untroubled()


@on_any()
@each_pace
def test_a_crash_that_loses_nothing_of_an_unsynced_binlog_leaves_no_gap(own_rig, behind):
    def crash():
        own_rig.mysql.kill()
        own_rig.start_mysql()

    check_twice_harmless(own_rig, crash, behind, may_undo=True)
    own_rig.check_untroubled()


@on_any()
@each_pace
def test_a_statement_that_changes_only_an_uncaptured_table_leaves_no_gap(rig, tools, behind):
    check_twice_harmless(rig, lambda: tools.run("REPLACE INTO heartbeat VALUES (1, 1)"), behind, may_undo=True)


@on_any()
def test_a_row_that_unseen_triggers_insert_and_delete_is_not_missed_in_between(rig, tools):
    tools.run(
        f"CREATE TRIGGER came AFTER INSERT ON heartbeat FOR EACH ROW INSERT INTO {rig.name}.t (id) VALUES (9)",
        f"CREATE TRIGGER went AFTER DELETE ON heartbeat FOR EACH ROW DELETE FROM {rig.name}.t WHERE id = 9",
    )
    capture(rig, *TWO_ROWS)
    with rig.paused():
        tools.run("INSERT INTO heartbeat VALUES (1, 1)")
        between = rig.mark()
        tools.run("DELETE FROM heartbeat")
    rig.check_now()
    assert not rig.answers("t", between.position)


@on_any()
@pytest.mark.parametrize("kind", ["STORED", "VIRTUAL"])
def test_a_formula_that_is_changed_and_changed_back_is_not_missed_in_between(rig, kind):
    capture(rig, f"CREATE TABLE t (id INT PRIMARY KEY, g INT AS (id + 1) {kind})", "INSERT INTO t (id) VALUES (1)")
    with rig.paused():
        between = rig.play(f"ALTER TABLE t MODIFY g INT AS (id + 2) {kind}")
        rig.my.run(f"ALTER TABLE t MODIFY g INT AS (id + 1) {kind}")
    rig.check_now()
    rig.check(between, may_refuse=True)


@on_each("mysql57", "mysql84")
def test_a_copying_alter_that_moves_a_timestamp_of_the_repeated_hour_is_healed(new_york):
    rig = new_york
    # Both are half past one there.
    twins = "INSERT INTO t (id, at) VALUES (2, '2025-11-02 05:30:00'), (3, '2025-11-02 06:30:00')"
    capture(rig, *DATED, "SET time_zone = '+00:00'", twins)
    before = rig.mark()
    rig.my.run("SET time_zone = DEFAULT", "ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4")
    assert rig.check_now().tables != before.tables
    rig.check(before)
    assert rig.heals() == ["gap", "update"]


@pytest.mark.parametrize("length", [30, 300], ids=["in place", "by a copy"])
def test_widening_outside_strict_mode_heals_only_where_a_date_changes(rig, length):
    capture(rig, *DATED)
    rig.my.run("SET sql_mode = ''", f"ALTER TABLE t MODIFY v VARCHAR({length})")
    rig.check_untroubled()
    before = rig.play("SET sql_mode = 'ALLOW_INVALID_DATES'", "INSERT INTO t (id, made) VALUES (2, '2020-02-31')")
    rig.my.run("SET sql_mode = ''", "ALTER TABLE t MODIFY v VARCHAR(400), ALGORITHM = COPY")
    assert rig.check_now().tables != before.tables
    rig.check(before)
    assert rig.heals() == ["gap", "update"]


@on_each("mysql84", "mariadb")
def test_statements_on_an_uncaptured_table_leave_no_gap_until_it_has_a_trigger(rig, tools, new_user):
    capture(rig, *TWO_ROWS, user=new_user(rig, "SELECT, TRIGGER ON *.*"))
    checksum = "COALESCE(BIT_XOR(CRC32(CONCAT_WS('#', id, v))), 0)"
    tools.run(
        "REPLACE INTO heartbeat VALUES (1, 1)",
        "UPDATE heartbeat SET n = 2 WHERE id = 1",
        f"REPLACE INTO heartbeat SELECT 2, {checksum} FROM {rig.name}.t WHERE id < 9",
    )
    rig.check_untroubled()
    with rig.paused():
        tools.run(
            f"CREATE TRIGGER beat AFTER INSERT ON heartbeat FOR EACH ROW UPDATE {rig.name}.t SET v = 'beaten'",
            "INSERT INTO heartbeat VALUES (3, 3)",
            "DROP TRIGGER beat",
        )
    rig.check_now()
    assert rig.heals() == ["gap", "update", "update"]


def test_health_names_the_uncaptured_table_whose_statements_have_others_refused(rig, tools):
    """Without the TRIGGER grant, nothing shows that the statement wrote no other table. A lock holds up the proof."""
    capture(rig, *TWO_ROWS, "CREATE TABLE counted (n INT)")
    rig.my.run("LOCK TABLES t WRITE")
    tools.run(f"REPLACE INTO heartbeat SELECT 1, COUNT(*) FROM {rig.name}.counted")
    with raises(REFUSED):
        rig.as_of("t", rig.mysql.position())
    rig.wait_for_problem(f"{rig.name}_tools.heartbeat")
    rig.my.run("UNLOCK TABLES")
    rig.check_now()
    assert rig.heals() == []


def test_a_sink_loses_no_change_when_a_doubt_is_cleared_in_the_middle_of_its_round(own_rig):
    """A trigger on the mirror of `gated` holds each round until the gate has been raised to the table's level."""
    rig = own_rig
    rig.my.run("CREATE TABLE gated (id INT PRIMARY KEY, level INT)", "INSERT INTO gated VALUES (1, 0)")
    rig.my.run("CREATE TABLE slow (id INT PRIMARY KEY)")
    rig.capture()
    mirror = Mirror(rig)
    rig.sync()
    mirror.run(
        "CREATE TABLE mysql_cdc_sink_gate AS SELECT 0 AS level",
        f"""CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN
                WHILE level < NEW.level FROM {rig.name}.mysql_cdc_sink_gate LOOP PERFORM pg_sleep(0.02); END LOOP;
                RETURN NULL;
            END'""",
        "CREATE TRIGGER held AFTER UPDATE ON gated FOR EACH ROW EXECUTE FUNCTION hold()",
    )

    def await_round_held_after(level):
        until(lambda: mirror.run("SELECT level FROM gated") == [(level,)], "the round before")
        until(lambda: rig.pg.rows("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), "the trigger")

    with rig.paused():
        rig.mysql.kill()
        rig.start_mysql()
        locker = rig.mysql.connect(rig.name)
        locker.run("LOCK TABLES slow WRITE")
    until(lambda: rig.table_states() == {"gated": "ready", "slow": "healing"}, "one table to stay in doubt")
    rig.my.run("UPDATE gated SET level = 1")
    await_round_held_after(0)

    # The next round has a change of each table, and meets that of `slow` while the table is in doubt.
    locker.run("INSERT INTO slow VALUES (1)")
    rig.my.run("UPDATE gated SET level = 2")
    rig.call("wait_for", rig.mysql.position())
    mirror.run("UPDATE mysql_cdc_sink_gate SET level = 1")
    await_round_held_after(1)
    locker.close()
    until(lambda: rig.table_states()["slow"] == "ready", "the doubt to be cleared")
    mirror.run("UPDATE mysql_cdc_sink_gate SET level = 2")
    mirror.check_latest()
