"""What mirrors and MySQL sinks have in common. The cases, workloads and faults compare their rows with the source's."""

import pytest

from support.bank import numbers, open_accounts, transfers
from support.client import BAD_INPUT, NO_SOURCE, NO_TABLE, REFUSED, TIMED_OUT, UNREACHABLE, raises
from support.copies import Mirror, Replica, Sink, add_both
from support.machine import free_port, run, until
from support.postgres import PRELOAD, Postgres, address


@pytest.fixture(params=["mirror", "remote", "replica"])
def add(request, rig):
    """Adds a sink of one kind."""
    if request.param == "replica":
        return lambda **named: Replica(rig, request.getfixturevalue("target"), **named)
    warehouse = request.getfixturevalue("warehouse") if request.param == "remote" else None
    return lambda **named: Mirror(rig, warehouse=warehouse, **named)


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


def test_a_rejected_row_stops_its_table_alone_until_the_target_is_mended(rig, add):
    rig.my.run("CREATE TABLE other (id INT PRIMARY KEY)")
    notes(rig)
    sink = add()
    rig.sync()
    sink.run("CREATE UNIQUE INDEX one_each ON note (n)")
    rig.my.run("INSERT INTO note VALUES (3, 3), (4, 771177), (5, 771177), (6, 6)")
    sink.wait_for_error(f"{rig.name}.note", '{"id": 5}', "one_each")
    rig.my.run("INSERT INTO other VALUES (1)", "ALTER TABLE note ADD m INT DEFAULT 4", "DELETE FROM note WHERE id = 1")
    until(lambda: sink.run("SELECT id FROM other") == [(1,)], "the other table to go on")
    assert sink.run("SELECT id FROM note ORDER BY id") == [(1,), (2,)]
    assert (rig.health()["status"], rig.health()["state"], sink.row()["state"]) == ("degraded", "running", "retrying")
    assert f"cannot deliver {rig.name}.note" in str(rig.health()["problems"])
    assert rig.pg.one("SELECT value FROM mysql_cdc.metrics WHERE name = 'sinks_not_ok'") == 1
    assert "771177" not in rig.postgres.log()
    with raises(REFUSED, "one_each"):
        rig.sync()
    sink.run("DROP INDEX one_each" + " ON note" * isinstance(sink, Replica))
    sink.check_latest()
    assert rig.health()["status"] == "ok"


def test_it_is_changed_in_place(rig, add):
    rig.my.run("CREATE TABLE other (id INT PRIMARY KEY)", "INSERT INTO other VALUES (1)")
    notes(rig)
    sink = add(tables=["note"], options={"frequency": "1 hour"})
    before = held(sink)
    sink.alter(tables=["other"], options={"frequency": None, "timeout": "7 s"})
    rig.my.run("DELETE FROM note WHERE id = 1", "ALTER TABLE note ADD m INT DEFAULT 3")
    assert held(sink) == before and sink.run("SELECT * FROM other") == [(1,)]
    sink.alter(tables=["*.*"], rename={f"{rig.name}.other": "moved"})
    assert held(sink) == [(2, 2, 3)] and sink.tables() == ["moved", "note"]
    row = sink.row()
    assert (row["tables"], row["rename"]) == (["*.*"], {f"{rig.name}.other": "moved"})
    assert (row["options"]["frequency"], row["options"]["timeout"], "password" in row["options"]) == (0, 7, False)
    with raises(BAD_INPUT, "mode"):
        sink.alter(options={"mode": "history"})


def test_a_new_sink_adopts_the_tables_of_a_dropped_one(rig, add):
    rig.my.run("CREATE TABLE tally (n INT)", "INSERT INTO tally VALUES (1), (1)")
    notes(rig)
    old = add()
    rig.sync()
    old.run("CREATE INDEX by_n ON note (n)", "INSERT INTO note VALUES (77, 77)")
    old.drop()
    rig.my.run("DELETE FROM note WHERE id = 1", "ALTER TABLE note MODIFY n BIGINT", "INSERT INTO tally VALUES (2)")
    new = add(name="again")
    new.check_latest()
    new.run("DROP INDEX by_n" + " ON note" * isinstance(new, Replica))


def indexed_columns(sink, table):
    """Lists the columns of each index but the primary key."""
    if isinstance(sink, Replica):
        query = f"""SELECT GROUP_CONCAT(column_name ORDER BY seq_in_index SEPARATOR ', ')
                    FROM information_schema.statistics
                    WHERE table_schema = DATABASE() AND table_name = '{table}' AND index_name <> 'PRIMARY'
                    GROUP BY index_name"""
    else:
        query = rf"""SELECT substring(pg_get_indexdef(indexrelid) FROM '\((.*)\) WITH') FROM pg_index
                     WHERE indrelid = '{table}'::regclass AND NOT indisprimary"""
    return sorted(columns for (columns,) in sink.run(query))


def test_it_follows_the_indexes_of_mysql_as_plain_ones(rig, add):
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(20), UNIQUE one (a), KEY two (b, a))")
    rig.capture()
    sink = add()
    rig.sync()
    assert indexed_columns(sink, "t") == ["a", "b, a"]
    long_text = " ".join(f"{n * 7919:x}" for n in range(4000))
    rig.my.run("ALTER TABLE t DROP KEY one, DROP KEY two, MODIFY b TEXT, CHANGE a c INT, ADD KEY three (b(9))")
    rig.my.run(f"INSERT INTO t VALUES (1, 1, '{long_text}'), (2, 1, '')")
    sink.check_latest()
    assert indexed_columns(sink, "t") == ["b"]
    sink.alter(options={"indexes": False})
    rig.sync()
    assert indexed_columns(sink, "t") == []


def test_the_rows_of_a_table_without_a_key_are_found_by_an_index(rig, add):
    rig.my.run("CREATE TABLE log (n INT, line TEXT)", f"INSERT INTO log SELECT n DIV 2, 'Ab' FROM {numbers(3000)}")
    rig.capture()
    sink = add()
    rig.sync()
    rig.my.run("DELETE FROM log WHERE n < 100", "UPDATE log SET line = 'aB' WHERE n = 200 LIMIT 1")
    rig.my.run("DELETE FROM log WHERE BINARY line = 'aB'", "ALTER TABLE log ADD m INT", "DELETE FROM log WHERE n = 300")
    sink.check_latest()
    assert len(indexed_columns(sink, "log")) == 1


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
        (BAD_INPUT, "target", "add_sink('x', 'kafka://host')"),
        (BAD_INPUT, "target", "add_sink('x', 'schema:mysql_cdc')"),
        (BAD_INPUT, "frequncy", """add_sink('x', 'log', options => '{"frequncy": "1 s"}')"""),
        (BAD_INPUT, "max_sql_length", """add_sink('x', 'log', options => '{"max_sql_length": "long"}')"""),
        (BAD_INPUT, "skip_statements", """add_sink('x', 'log', options => '{"skip_statements": "SELECT"}')"""),
        (BAD_INPUT, "for a target in Postgres", """add_sink('x', 'log', options => '{"mode": "history"}')"""),
        (BAD_INPUT, "snapshot", """add_sink('x', 'schema:s', options => '{"mode": "history", "snapshot": false}')"""),
        (BAD_INPUT, "database_column", """add_sink('x', 'schema:s', options => '{"database_column": "ctid"}')"""),
        (BAD_INPUT, "host and a user", "add_sink('x', 'postgres:///dw')"),
        (UNREACHABLE, "Postgres", f"add_sink('x', 'postgres://u:p@127.0.0.1:{free_port()}/dw')"),
        (BAD_INPUT, "rename", """add_sink('x', 'schema:s', rename => '{"a": "b.c"}')"""),
        (NO_TABLE, "typo", "add_sink('x', 'log', tables => '{typo}')"),
        (UNREACHABLE, "", f"add_sink('x', 'mysql://u:p@127.0.0.1:{free_port()}')"),
        (NO_SOURCE, "sink", f"wait_for({last}, sink => 'x')"),
        (TIMED_OUT, "", f"wait_for({last + 9}, sink => 'taken', timeout => '50 ms')"),
        *((NO_SOURCE, "sink", f"{verb}_sink('x')") for verb in ("alter", "pause", "resume", "drop")),
    ]:
        with raises(sqlstate, cause):
            rig.pg.run(f"SELECT mysql_cdc.{call}")
    assert rig.pg.column("SELECT name FROM mysql_cdc.sinks") == ["taken"]


def test_a_target_that_stays_locked_is_given_up_on_at_the_timeout_and_tried_again(rig, add):
    notes(rig)
    sink = add(options={"timeout": "1 s"})
    rig.sync()
    with sink.connect() as holder:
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
