"""The commands of mysql-cdc that read, on a Postgres of the user's own."""

import csv
import io
import re
import shutil
from decimal import Decimal

import pytest

from support import programs
from support.machine import run
from support.postgres import PRELOAD, Postgres
from support.settings import ROOT
from support.tool import Terminal, Tool, address_of

HOSTILE = '=1+1,"\n\x1b[2J\x9b\u202e😀'
LARGEST = 18446744073709551615


@pytest.fixture
def tool(rig):
    rig.my.run("CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, total DECIMAL(40, 2), `no\x1bte` TEXT CHARSET utf8mb4)")
    rig.my.rows("INSERT INTO t VALUES (1, -5, NULL), (%s, %s, %s)", LARGEST, "9" * 38 + ".25", HOSTILE)
    rig.capture()
    with Tool(MYSQL_CDC_DB=address_of(rig.postgres)) as tool:
        yield tool


def run_in_mysql(rig, script):
    programs.tool(rig.mysql, "mysql", "--binary-mode", script=script.encode())


def test_json_is_exact_and_csv_holds_no_formula(tool):
    large = {"id": LARGEST, "total": Decimal("9" * 38 + ".25"), "no\x1bte": HOSTILE}
    assert tool.rows("show", "t") == [{"id": 1, "total": Decimal("-5.00"), "no\x1bte": None}, large]
    assert tool.rows("show", "t", LARGEST) == [large]
    assert [change["after"] for change in tool.rows("changes")][1] == large
    assert list(csv.reader(io.StringIO(tool("show", "t", "--format", "CSV")))) == [
        list(large),
        ["1", "-5.00", ""],
        [str(LARGEST), str(large["total"]), f"'{HOSTILE}"],
    ]
    assert tool.rows("status")[0]["status"] == "ok"
    assert [row["state"] for row in csv.DictReader(io.StringIO(tool("status", "--format", "csv")))] == ["ready"]


def test_no_value_steers_a_terminal(tool, rig):
    deleted = rig.commit(f"DELETE FROM t WHERE id = {LARGEST}")
    before = ("--at", f"before {deleted}")
    commands = [("show", "t", *before, "--format", format) for format in ("table", "json", "csv")]
    for command in [*commands, ("changes",), ("dump", *before), ("undo", "--txn", deleted), ("show", HOSTILE)]:
        screen = Terminal(tool, *command).read_to_end()
        assert re.search(r"\\u001b|X'", screen) and not re.search("[\x1b\x9b\u202e]", screen), command


def test_exit_codes_tell_errors_from_refusals(tool, rig):
    assert "nosuch" in tool.fails(1, "show", "nosuch")
    assert "invalid moment" in tool.fails(1, "show", "t", "--at", "'; DROP TABLE t; --")
    assert "--burst" in tool.fails(2, "undo")
    assert "either --db or --data" in tool.fails(2, "status", "--db", address_of(rig.postgres), "--data", "here")
    assert "nearest moment" in tool.fails(3, "show", "t", "--at", "2001-01-01")
    assert tool.run("show", "t", "7") == ("", "t had no row with the key 7 at latest.\n")
    rig.pause()
    output, errors = tool.run("status", code=1)
    assert output.startswith(f"{rig.name}: paused") and "paused" in errors


def test_a_closed_pipe_ends_it_quietly(tool, rig):
    rig.commit("INSERT INTO t VALUES " + ", ".join(f"({n}, 0, REPEAT('x', 1000))" for n in range(2, 1000)))
    for command in (["show", "t"], ["changes", "--follow", "--since", "earliest"], ["dump"]):
        with tool.start(*command) as process:
            assert process.stdout.readline()
            process.stdout.close()
            assert process.wait(60) == 0 and not re.search(b"error|panic", process.stderr.read()), command


def test_follow_prints_each_change_once_and_refuses_a_start_that_was_pruned(tool, rig):
    start = rig.sync()
    tool.process = tool.start("changes", "--follow", "--since", start, "--table", "t")
    with tool.process.stdout as output, tool.process.stderr:
        for total in (1, 2, 3):
            rig.my.run(f"UPDATE t SET total = {total} WHERE id = 1")
            if total == 1:
                assert output.readline().split()[0] == b"seq"
            assert output.readline().decode().endswith(f"→ {total}.00\n")
    position = rig.mysql.position()
    rig.commit("UPDATE t SET total = 4")
    rig.call("prune", rig.commit("UPDATE t SET total = 5"))
    assert "no history" in tool.fails(3, "changes", "--follow", "--since", position)


def test_each_way_to_undo_gives_a_script_that_restores_the_rows(tool, rig):
    good = rig.mark()
    for way in ("--burst", "--txn", "--since"):
        start = rig.sync()
        accident = rig.commit("DELETE FROM t")
        burst = tool.rows("activity", "--since", start, "--table", "t")[0]["first_seq"]
        script, summary = tool.run("undo", way, {"--burst": burst, "--txn": accident, "--since": start}[way])
        assert f"In {rig.name}.t it inserts 2 row(s)." in summary
        run_in_mysql(rig, script)
        rig.check_mysql(good, way)

    accident = rig.commit("UPDATE t SET total = 0")
    rig.commit("UPDATE t SET total = 7 WHERE id = 1")
    assert "--on-conflict 'skip'" in tool.fails(3, "undo", "--txn", accident)
    run_in_mysql(rig, tool("undo", "--txn", accident, "--on-conflict", "skip"))
    assert rig.my.column("SELECT total FROM t ORDER BY id") == [7, Decimal("9" * 38 + ".25")]


def test_undo_warns_of_a_burst_that_began_earlier(tool, rig):
    with rig.mysql.connect(rig.name) as job:
        job.run("DELETE FROM t LIMIT 1")
        first = rig.sync()
        job.run("DELETE FROM t LIMIT 1")
    last = rig.sync()
    assert "began before" not in tool.run("undo", "--burst", first)[1]
    assert "began before" in tool.run("undo", "--burst", last)[1]


def test_undo_takes_an_end_and_a_choice_about_triggers(tool, rig):
    start = rig.commit("CREATE TRIGGER zero BEFORE UPDATE ON t FOR EACH ROW SET NEW.total = 0")
    end = rig.commit("UPDATE t SET total = 1 WHERE id = 1")
    rig.commit("DELETE FROM t WHERE id > 1")
    run_in_mysql(rig, tool("undo", "--since", start, "--until", end, "--triggers", "bypass"))
    assert rig.my.rows("SELECT id, total FROM t") == [(1, -5)]


def test_dump_restores_a_moment_beside_the_table(tool, rig):
    before = rig.my.rows("SELECT * FROM t")
    dropped = rig.commit("DROP TABLE t")
    run_in_mysql(rig, tool("dump", "--at", f"before {dropped}", "--table", "t", "--database", f"{rig.name}_then"))
    assert rig.my.rows(f"SELECT * FROM {rig.name}_then.t") == before


def test_tls_passwords_and_the_pg_variables_work_as_in_psql(own_postgres, cleanup):
    postgres = own_postgres(Postgres(PRELOAD))
    for name in ("server", "stranger"):
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt"
        extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        run("openssl", *request.split(), *extensions.split(), cwd=postgres.data)
        shutil.chown(postgres.data / f"{name}.key", postgres.data.owner())
    with postgres.connect() as pg:
        pg.run("CREATE EXTENSION mysql_cdc", "ALTER SYSTEM SET ssl = on")
        pg.run("CREATE ROLE analyst LOGIN PASSWORD 'p@ss' IN ROLE mysql_cdc_reader")
    (postgres.data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
    postgres.restart()

    place = {"PGHOST": "127.0.0.1", "PGPORT": str(postgres.port), "PGUSER": "analyst", "PGDATABASE": "postgres"}
    tool = cleanup.enter_context(Tool(MYSQL_CDC_DB="postgres://", **place))
    verified = {"PGPASSWORD": "p@ss", "PGSSLMODE": "verify-full", "PGSSLROOTCERT": f"{postgres.data}/server.crt"}
    is_in = "there is no source"
    assert is_in in tool.fails(1, "status", **verified)
    assert is_in in tool.fails(1, "status", "--db", f"postgres://analyst:p%40ss@127.0.0.1:{postgres.port}/postgres")
    assert "certificate" in tool.fails(1, "status", **verified | {"PGSSLROOTCERT": f"{postgres.data}/stranger.crt"})
    assert "not valid for name" in tool.fails(1, "status", **verified | {"PGHOST": "localhost"})
    assert "no encryption" in tool.fails(1, "status", PGPASSWORD="p@ss", PGSSLMODE="disable")
    assert "password authentication failed" in tool.fails(1, "status", PGPASSWORD="wrong")

    (tool.folder / ".pgpass").touch(0o600)
    (tool.folder / ".pgpass").write_text(f"127.0.0.1:{postgres.port}:*:analyst:p@ss\n")
    assert is_in in tool.fails(1, "status")
    assert tool.query("SELECT current_user, ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()") == "analyst|t"


def test_the_page_on_the_command_line_has_every_command_and_option():
    page = (ROOT / "docs/command-line.md").read_text()
    with Tool() as tool:
        commands = set(re.findall(r"^  ([a-z]+) ", tool("--help"), re.M)) - {"help"}
        options = {option for command in commands for option in re.findall(r"--[a-z-]+", tool(command, "--help"))}
    assert len(commands) == 10
    assert [word for word in commands | options if not re.search(rf"[`\[( ]{word}\b", page)] == []
