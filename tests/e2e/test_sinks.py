"""What mirrors and MySQL sinks have in common. The cases, workloads and faults compare their rows with the source's."""

import pytest

from support.bank import open_accounts, transfers
from support.client import BAD_INPUT, NO_SOURCE, NO_TABLE, REFUSED, TIMED_OUT, UNREACHABLE, raises
from support.copies import Mirror, Replica, Sink, add_both
from support.machine import free_port, run, until
from support.postgres import PRELOAD, Postgres, address


@pytest.fixture(params=["mirror", "replica"])
def add(request, rig, target):
    """Adds a sink of one kind."""
    return lambda **named: Mirror(rig, **named) if request.param == "mirror" else Replica(rig, target, **named)


def notes(rig):
    rig.my.run("CREATE TABLE note (id INT PRIMARY KEY, n INT)", "INSERT INTO note VALUES (1, 1), (2, 2)")
    return rig.capture()


def held(sink):
    sink.rig.sync()
    return sink.run("SELECT * FROM note ORDER BY id")


def test_a_reader_of_the_target_sees_whole_transactions(rig, add):
    open_accounts(rig)
    rig.capture()
    with transfers(rig):
        sink = add()
        rig.sync()
        states = {sink.run("SELECT SUM(balance), SUM(moves) FROM account")[0] for _ in range(60)}
    assert {total for total, _ in states} == {20_000} and len(states) > 1
    sink.check_latest()


def test_a_paused_sink_holds_up_pruning_and_not_capture(rig, add):
    notes(rig)
    sink = add()
    before = held(sink)
    sink.pause()
    rig.my.run("UPDATE note SET n = 7", "ALTER TABLE note ADD m INT DEFAULT 3", "DELETE FROM note WHERE id = 1")
    last = rig.sync()
    rig.call("prune", last)
    assert held(sink) == before and sink.row()["state"] == "paused" and sink.row()["lag_seconds"] > 0
    assert f'"{sink.name}" holds up retention' in str(rig.health()["problems"])
    with raises(TIMED_OUT, "paused"):
        rig.call("wait_for", last, sink=sink.name, timeout="50 ms")
    sink.resume()
    assert rig.call("wait_for", last, sink=sink.name) == [(last,)]
    assert sink.run("SELECT * FROM note") == [(2, 7, 3)]
    assert rig.health()["status"] == "ok" and rig.health()["sinks"][sink.name]["lag_seconds"] == 0


def test_a_rejected_row_stops_its_sink_alone_until_the_target_is_mended(rig, add):
    notes(rig)
    sink, other = add(), Sink(rig, "other", "log")
    rig.sync()
    sink.run("CREATE UNIQUE INDEX one_each ON note (n)")
    rig.my.run("INSERT INTO note VALUES (3, 3), (4, 771177), (5, 771177), (6, 6)")
    error = sink.wait_for_state("failed")["error"]
    assert f"{rig.name}.note" in error and '{"id": 5}' in error and "one_each" in error
    assert sink.run("SELECT id FROM note ORDER BY id") == [(1,), (2,)]
    assert (rig.health()["status"], rig.health()["state"], other.row()["state"]) == ("degraded", "running", "running")
    assert "771177" not in rig.postgres.log()
    with raises(REFUSED, "one_each"):
        rig.sync()
    sink.run("DROP INDEX one_each" + " ON note" * isinstance(sink, Replica))
    sink.resume()
    sink.check_latest()


def test_unique_values_may_change_places(rig, add):
    notes(rig)
    sink = add()
    rig.sync()
    sink.run("CREATE UNIQUE INDEX one_each ON note (n)")
    sink.pause()
    rig.my.run(*(f"UPDATE note SET n = {n} WHERE id = {id}" for id, n in [(1, 0), (2, 1), (1, 2)]))
    rig.sync()
    sink.resume()
    assert held(sink) == [(1, 2), (2, 1)]


def test_it_copies_a_stretch_of_the_past_and_finishes(rig, add):
    start = notes(rig)
    stop = rig.play("UPDATE note SET n = 5 WHERE id = 1", "ALTER TABLE note ADD m INT")
    rig.my.run("DROP TABLE note")
    rig.sync()
    sink = add(options={"start_at": start, "stop_at": stop.position})
    sink.wait_for_state("finished")
    sink.check(stop)
    assert rig.health()["status"] == "ok"


def test_with_no_snapshot_and_no_deletes_it_is_an_archive(rig, add):
    notes(rig)
    sink = add(options={"snapshot": False, "skip_statements": ["delete", "TRUNCATE", "Drop"]})
    rig.my.run("INSERT INTO note VALUES (3, 3)", "UPDATE note SET n = 9 WHERE id = 2", "DELETE FROM note WHERE id = 3")
    rig.my.run("TRUNCATE note", "INSERT INTO note VALUES (4, 4)", "DROP TABLE note")
    assert held(sink) == [(2, 9), (3, 3), (4, 4)]


def test_frequency_spaces_the_rounds_unless_someone_waits(rig, add):
    notes(rig)
    sink = add(options={"frequency": "1 hour"})
    before = held(sink)
    rig.call("wait_for", rig.play("DELETE FROM note").position)
    assert sink.run("SELECT * FROM note ORDER BY id") == before
    assert held(sink) == []


def test_it_keeps_the_chosen_tables_and_outlives_an_online_schema_change(rig, add):
    notes(rig)
    sink = add(tables=["note"])
    rig.sync()
    sink.run("CREATE INDEX by_n ON note (n)")
    rig.my.run(
        "CREATE TABLE shadow (id INT PRIMARY KEY, n BIGINT, m INT)",
        "INSERT INTO shadow SELECT id, n, 5 FROM note",
        "RENAME TABLE note TO old, shadow TO note",
    )
    assert held(sink) == [(1, 1, 5), (2, 2, 5)] and sink.tables() == ["note"]
    sink.run("DROP INDEX by_n" + " ON note" * isinstance(sink, Replica))


def test_a_repair_reaches_the_target(rig, add):
    notes(rig)
    sink = add()
    rig.sync()
    rig.my.run("SET sql_log_bin = 0", "UPDATE note SET id = 3 WHERE id = 1", "SET sql_log_bin = 1")
    rig.call("verify", repair=True)
    sink.check_latest()


def test_a_dropped_target_table_is_loaded_again_and_a_dropped_sink_leaves_it(rig, add):
    notes(rig)
    sink = add()
    rig.sync()
    sink.run("DROP TABLE note")
    rig.my.run("INSERT INTO note VALUES (3, 3)")
    rows = held(sink)
    rig.pg.call("drop_sink", sink.name)
    rig.my.run("DELETE FROM note")
    assert held(sink) == rows == [(1, 1), (2, 2), (3, 3)]
    assert rig.pg.rows("TABLE mysql_cdc.sinks") == []


def test_restored_sinks_wait_to_be_resumed_and_go_on(rig_alone, own_postgres, target):
    rig, restored = rig_alone(), own_postgres(Postgres(PRELOAD))
    notes(rig)
    sinks = add_both(rig, target)
    rig.call("add_consumer", "books", start_at=rig.sync())
    dump = rig.postgres.tool("pg_dump", *address(rig.postgres), "postgres")
    rig.my.run("INSERT INTO note VALUES (3, 3)")
    rig.sync()
    rig.postgres.stop()

    run(restored.bin / "psql", *address(restored), "-Xv", "ON_ERROR_STOP=1", input=dump)
    rig.postgres = restored
    rig.reconnect()
    assert [sink.row()["state"] for sink in sinks] == ["paused"] * 2
    rig.call("resume")
    rig.my.run("UPDATE note SET n = n + 1")
    rig.sync()
    for sink in sinks:
        sink.resume()
        sink.check_latest()
    assert rig.pg.column("SELECT op FROM mysql_cdc.consume('books')") == ["insert", *["update"] * 3]


def test_the_log_sink_prints_no_value(rig):
    notes(rig)
    Sink(rig, "trial", "LOG")
    position = rig.play("INSERT INTO note VALUES (3, 881188)").position
    rig.sync()
    until(lambda: f'sink "trial": insert "{rig.name}.note" at {position}' in rig.postgres.log(), "the line")
    assert "881188" not in rig.postgres.log()


def test_bad_calls_name_their_cause_and_leave_nothing(rig):
    last = notes(rig)
    Sink(rig, "taken", "log")
    for sqlstate, cause, call in [
        ("42710", "exists", "add_sink('taken', 'log')"),
        ("42710", "foreign server", f"add_sink('{rig.name}', '{rig.mysql.url()}')"),
        (BAD_INPUT, "target", "add_sink('x', 'kafka://host')"),
        (BAD_INPUT, "target", "add_sink('x', 'schema:mysql_cdc')"),
        (BAD_INPUT, "frequncy", """add_sink('x', 'log', options => '{"frequncy": "1 s"}')"""),
        (BAD_INPUT, "max_sql_length", """add_sink('x', 'log', options => '{"max_sql_length": "long"}')"""),
        (BAD_INPUT, "skip_statements", """add_sink('x', 'log', options => '{"skip_statements": "SELECT"}')"""),
        (BAD_INPUT, "rename", """add_sink('x', 'schema:s', rename => '{"a": "b.c"}')"""),
        (NO_TABLE, "typo", "add_sink('x', 'log', tables => '{typo}')"),
        (UNREACHABLE, "", f"add_sink('x', 'mysql://u:p@127.0.0.1:{free_port()}')"),
        (NO_SOURCE, "sink", f"wait_for({last}, sink => 'x')"),
        (TIMED_OUT, "", f"wait_for({last + 9}, sink => 'taken', timeout => '50 ms')"),
        *((NO_SOURCE, "sink", f"{verb}_sink('x')") for verb in ("pause", "resume", "drop")),
    ]:
        with raises(sqlstate, cause):
            rig.pg.run(f"SELECT mysql_cdc.{call}")
    assert rig.pg.column("SELECT name FROM mysql_cdc.sinks") == ["taken"]


def test_a_target_that_stays_locked_is_given_up_on_at_the_timeout_and_tried_again(rig, add):
    notes(rig)
    sink = add(options={"timeout": "1 s"})
    rig.sync()
    with rig.postgres.connect() if isinstance(sink, Mirror) else sink.server.connect() as holder:
        holder.run("BEGIN", f"SELECT * FROM {rig.name}.note FOR UPDATE")
        rig.my.run("UPDATE note SET n = 9")
        assert until(lambda: sink.row()["error"], "the timeout", 20)
    sink.resume()
    sink.check_latest()


def test_a_table_that_the_source_no_longer_includes_stays_in_the_target_as_it_was(rig, add):
    rig.my.run("CREATE TABLE other (id INT PRIMARY KEY)")
    notes(rig)
    sink = add()
    before = held(sink)
    rig.alter_server(f"SET include '{rig.name}.other'")
    rig.sync()
    rig.my.run("INSERT INTO other VALUES (1)", "INSERT INTO note VALUES (3, 3)")
    assert held(sink) == before and sink.run("SELECT * FROM other") == [(1,)]
    rig.alter_server(f"SET include '{rig.name}.*'")
    sink.check_latest()
