"""Binlog files: as a source, as a table, and written anew. Each flavor's own tools judge what is written."""

import json
import os
from pathlib import Path

import pytest

from support import cases
from support.bank import open_accounts
from support.client import REFUSED, raises
from support.oracle import read_tables
from support.programs import copy_binlogs, new_folder, rotate, tool
from support.settings import MARIADBS, WITH_ONE_MARIADB, on_any, on_each

BAD_ARGUMENT, DAMAGED, NOT_ALLOWED = "22023", "XX001", "42501"
FEED = "SELECT op, table_name, key, before, after, position, gtid FROM mysql_cdc.changes_since(0, source => %s)"


def replay(target, path):
    tool(target, "mysql", "--binary-mode", script=tool(target, "mysqlbinlog", "--verify-binlog-checksum", path))


def start_afresh(rig):
    """Makes the database again at the top of a new file, and returns that file's name."""
    first = rotate(rig.mysql)
    rig.my.run(f"DROP DATABASE {rig.name}", f"CREATE DATABASE {rig.name}", f"USE {rig.name}")
    return first


def add_files(rig, path, **options):
    rig.pg.call("add_source", rig.name, f"file://{path}", include=[f"{rig.name}*.*"], options=json.dumps(options))


# Only MariaDB's catalogue tells the rename of a temporary table from that of the real one which it hides.
@cases.each([case for case in cases.CASES if case.name != "ddl-mariadb-rename-temporary"], turn=3)
def test_files_give_the_history_that_the_stream_gives(case_rig, case):
    rig, folder = case_rig, new_folder(case_rig)
    first = start_afresh(rig)
    marks = cases.follow(rig, case)
    live = rig.pg.rows(FEED, rig.name)
    rig.pg.call("drop_source", rig.name)
    copy_binlogs(rig, folder, first)
    add_files(rig, folder)
    rig.sync()
    # What the stream mends by asking MySQL, files must refuse.
    cases.check_marks(rig, marks, lambda index: not case.plain)
    if case.plain:
        assert rig.pg.rows(FEED, rig.name) == live


@on_each(*WITH_ONE_MARIADB)
def test_its_own_tools_replay_what_is_written(rig_on, own_mysql, flavor):
    source, target = own_mysql(flavor), own_mysql(flavor)
    for case in cases.CASES:
        # 9.6 cascades again when it replays the cascades that it logged, from its own files too.
        replays = flavor in case.flavors and not (flavor == "mysql96" and case.name.startswith("txn-fk-"))
        # The clients take minutes to read a statement of that size.
        replays &= case.name != "log-row-over-16mb"
        if replays and not case.options and case.name.startswith(("txn-", "log-")):
            rig = rig_on(source)
            list(case.play(rig))
    folder = new_folder(rig)
    rig.pg.call("write_binlog", str(folder / "all"), copy_binlogs(rig, folder))
    replay(target, folder / "all")
    for database in source.root.column("SHOW DATABASES LIKE %s", "db%"):
        replayed = read_tables(target, database)
        for name, table in read_tables(source, database).items():
            table.check(replayed[name].rows, f"{name} as replayed")


@on_any(*WITH_ONE_MARIADB)
def test_filtered_shards_merge_into_a_log_that_replays(rig_on, own_mysql, flavor):
    shards, target = [rig_on(own_mysql(flavor)) for _ in range(2)], own_mysql(flavor)
    for shard in shards:
        shard.my.run(
            "CREATE TABLE t (id INT PRIMARY KEY, n INT)",
            "CREATE TABLE private (id INT)",
            "CREATE TRIGGER noted AFTER DELETE ON private FOR EACH ROW SET @noted = 1",
            "ALTER TABLE t ADD INDEX extra (n)",
        )
    for n in range(6):
        shards[n % 2].my.run(
            "BEGIN",
            f"INSERT INTO t VALUES ({n}, 0)",
            f"INSERT INTO private VALUES ({n})",
            "UPDATE t JOIN private USING (id) SET t.n = t.n + 1, private.id = private.id + 100",
            "COMMIT",
        )
    inputs = [path for shard in shards for path in copy_binlogs(shard, new_folder(shard))]
    merged = str(new_folder(shards[0], "out") / "merged")
    shards[0].pg.call("write_binlog", merged, inputs, exclude=["*.private"], skip_statements=["alter"])
    times = shards[0].pg.column("SELECT at FROM mysql_cdc.binlog_events(%s) WHERE rows > 0", merged)
    assert len(times) == 12 and times == sorted(times)
    replay(target, merged)
    for first, shard in enumerate(shards):
        assert target.root.column(f"SELECT id FROM {shard.name}.t WHERE n = 1 ORDER BY 1") == [*range(first, 6, 2)]
        assert target.root.column(f"SHOW TABLES FROM {shard.name}") == ["t"]
        assert len(target.root.rows(f"SHOW INDEX FROM {shard.name}.t")) == 1


def test_a_window_of_time_keeps_whole_transactions(rig):
    first, folder = start_afresh(rig), new_folder(rig)
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2), (3)")
    rig.my.run("DO SLEEP(1)", "INSERT INTO t VALUES (4), (5), (6)", "DO SLEEP(1)", "DELETE FROM t")
    (path,), output = copy_binlogs(rig, folder, first), str(folder / "window")
    query = "SELECT at, rows FROM mysql_cdc.binlog_events(%s) WHERE rows > 0"
    _, (since, _), kept, _ = rig.pg.rows(query, path)
    rig.pg.call("write_binlog", output, [path], since=since, until=kept[0])
    assert rig.pg.rows(query, output) == [kept]


@on_each(*WITH_ONE_MARIADB)
def test_a_dump_gives_the_schema_of_older_tables(rig):
    folder = new_folder(rig)
    rig.my.run(
        "CREATE TABLE t (id INT UNSIGNED PRIMARY KEY, name VARCHAR(9) CHARSET latin1)",
        "CREATE VIEW v AS SELECT id FROM t",
        "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW BEGIN SET @a = ';'; SET @b = 2; END",
        "CREATE PROCEDURE p() BEGIN DROP TABLE t; CREATE TABLE t (other INT); END",
    )
    dump = tool(rig.mysql, "mysqldump", "--no-data", "--routines", rig.name)
    (folder / "schema.sql").write_bytes(b"\xef\xbb\xbf" + dump.replace(b"\n", b"\r\n"))
    first = rotate(rig.mysql)
    rig.my.run("INSERT INTO t VALUES (4000000000, 'é')")
    copy_binlogs(rig, folder, first)
    add_files(rig, folder)
    rig.sync()
    assert list(rig.health()["skips"]) == ["no_resolver"] and not rig.feed(where="op = 'insert'")
    rig.pg.call("drop_source", rig.name)
    add_files(rig, folder, schema_file=str(folder / "schema.sql"))
    rig.sync()
    assert [change["after"] for change in rig.feed()] == [{"id": 4000000000, "name": "é"}]
    with raises(REFUSED):
        rig.as_of("t")


@on_any("mysql80", "mysql84", "mysql96", *MARIADBS)
def test_full_row_metadata_gives_the_schema_of_older_tables(rig_on, own_mysql, flavor):
    rig = rig_on(own_mysql(flavor, "--binlog-row-metadata=FULL"))
    rig.my.run("CREATE TABLE t (id INT UNSIGNED PRIMARY KEY, size ENUM('s', 'l'))")
    first, folder = rotate(rig.mysql), new_folder(rig)
    rig.my.run("XA START 'x'", "INSERT INTO t VALUES (4000000000, 'l')", "XA END 'x'", "XA PREPARE 'x'")
    rig.my.run("XA COMMIT 'x'")
    copy_binlogs(rig, folder, first)
    add_files(rig, folder)
    rig.sync()
    assert [change["after"] for change in rig.feed(where="op = 'insert'")] == [{"id": 4000000000, "size": "l"}]


@on_any("mysql80", "mysql84", *MARIADBS)
def test_a_delete_whose_cascades_are_unknown_is_a_gap_and_is_not_undone(rig_on, own_mysql, flavor):
    """Full row metadata has no foreign keys."""
    rig = rig_on(own_mysql(flavor, "--binlog-row-metadata=FULL"))
    rig.my.run(
        "CREATE TABLE parent (id INT PRIMARY KEY)",
        "CREATE TABLE child (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES parent (id) ON DELETE CASCADE)",
    )
    first, folder = rotate(rig.mysql), new_folder(rig)
    before = rig.play("INSERT INTO parent VALUES (1), (2)", "INSERT INTO child VALUES (10, 1), (20, 2)").position
    after = rig.play("DELETE FROM parent WHERE id = 1").position
    copy_binlogs(rig, folder, first)
    add_files(rig, folder)
    rig.sync()
    assert {change["position"] for change in rig.feed(before, "op = 'gap'")} == {after}
    with raises(REFUSED):
        rig.script("undo_sql", before, after)


@on_any()
def test_files_that_grow_or_come_later_are_followed_through_a_crash_of_mysql(own_rig):
    rig, folder = own_rig, new_folder(own_rig)
    open_accounts(rig)
    copy_binlogs(rig, folder)
    add_files(rig, folder)
    rig.check_latest()
    rig.my.run("DELETE FROM account WHERE id > 99", "FLUSH BINARY LOGS", "DELETE FROM account WHERE id > 49")
    rig.my.run("FLUSH ENGINE LOGS")
    rig.mysql.kill()
    rig.mysql.start()
    rig.reconnect()
    rig.my.run("DELETE FROM account WHERE id > 9")
    with rig.paused():
        copy_binlogs(rig, folder)
    rig.check_latest()
    assert rig.health()["status"] == "ok"


@pytest.mark.parametrize("lose", [os.remove, lambda path: os.truncate(path, os.path.getsize(path) - 100)])
def test_a_missing_file_or_end_of_one_is_a_gap(rig, lose):
    first, folder = start_afresh(rig), new_folder(rig)
    open_accounts(rig)
    before = rig.mark()
    rig.my.run("FLUSH BINARY LOGS", "DELETE FROM account WHERE id > 9", "FLUSH BINARY LOGS")
    lose(copy_binlogs(rig, folder, first)[1])
    add_files(rig, folder)
    rig.sync()
    assert (rig.health()["status"], rig.health()["continuity"]) == ("degraded", "gap")
    rig.check(before)
    with raises(REFUSED):
        rig.as_of("account")


def test_a_cut_is_a_warning_and_damage_an_error_that_leaves_no_output(rig):
    first, folder = start_afresh(rig), new_folder(rig)
    open_accounts(rig)
    (path,) = copy_binlogs(rig, folder, first)
    sound, query = Path(path).read_bytes(), "SELECT max(end_pos) FROM mysql_cdc.binlog_events(%s)"
    assert rig.pg.one(query, path) == len(sound)
    Path(path).write_bytes(sound[:-1])
    assert rig.pg.one(query, path) < len(sound) - 100
    assert "cut short" in rig.pg.connection.notices[-1]
    Path(path).write_bytes(sound[:-50] + bytes([sound[-50] ^ 1]) + sound[-49:])
    with raises(DAMAGED, f"{path} at offset"):
        rig.pg.call("write_binlog", str(folder / "out"), [path])
    assert os.listdir(folder) == [first]


def test_bad_arguments_are_refused(rig):
    first, folder = start_afresh(rig), new_folder(rig)
    (path,), output = copy_binlogs(rig, folder, first), str(folder / "out")
    (folder / "secret").write_bytes(b"\xfdbin" + bytes(600))
    text = str(rig.postgres.data / "postgresql.conf")
    for mentioning, function, *arguments in [
        ("not a binlog", "binlog_events", text),
        ("not a binlog", "binlog_events", str(folder)),
        ("encrypted", "binlog_events", str(folder / "secret")),
        ("cannot read", "binlog_events", output),
        ("exists", "write_binlog", path, [path]),
        ("twice", "write_binlog", output, [path, path]),
        ("ALTER", "write_binlog", output, [path], None, None, ["ALTAR"]),
        ("no binlog", "add_source", rig.name, f"file://{rig.postgres.data}"),
        ("not a dump", "add_source", rig.name, f"file://{folder}?schema_file={text}"),
    ]:
        with raises(BAD_ARGUMENT, mentioning):
            rig.pg.call(function, *arguments)


def test_reading_and_writing_each_need_their_role(rig):
    first, folder, role = start_afresh(rig), new_folder(rig), f"admin_{rig.name}"
    (path,) = copy_binlogs(rig, folder, first)
    rig.pg.run(f"CREATE ROLE {role} IN ROLE mysql_cdc_admin", f"SET ROLE {role}")
    with raises(NOT_ALLOWED):
        rig.pg.call("binlog_events", path)
    with raises(NOT_ALLOWED):
        add_files(rig, folder)
    rig.pg.run("RESET ROLE", f"GRANT pg_read_server_files TO {role}", f"SET ROLE {role}")
    assert rig.pg.call("binlog_events", path)
    with raises(NOT_ALLOWED):
        rig.pg.call("write_binlog", str(folder / "out"), [path])
