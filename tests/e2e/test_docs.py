"""The manual's examples run as they are printed, and its reference leaves nothing out."""

import gzip
import re
import shutil

import pytest

from support.client import BAD_INPUT, raises
from support.machine import run
from support.newcomer import ACCIDENT, Newcomer, blocks
from support.postgres import Postgres
from support.programs import tool
from support.settings import ROOT, on_any, on_each

REFERENCE = (ROOT / "docs/reference.md").read_text()


@pytest.fixture
def newcomer(own_mysql, own_postgres, flavor, tmp_path):
    return Newcomer(own_mysql(flavor), own_postgres(Postgres()), tmp_path)


@on_any()
def test_the_readme_reads_a_row_from_before_the_install(newcomer):
    newcomer.check_the_readme()


@on_any()
def test_getting_started_runs_from_top_to_bottom(newcomer):
    printed = "".join(newcomer.paste(example) for example in blocks("docs/getting-started.md", "sql"))
    assert {"Grace|250.00", "103|paid|shipped"} <= set(printed.split("\n"))


RECOVER = dict(
    zip(
        ["find", "look", "conflicts", "grant", "start_late", "from_dump"], blocks("docs/recover.md", "sql"), strict=True
    )
)
UNDO, RESTORE_BESIDE = blocks("docs/recover.md", "sh")
FOUND, LOOKED, UNDONE, CONFLICTS, LOADED = blocks("docs/recover.md", "text")
CASCADING = "DELETE FROM shop.customers WHERE customer_id > 1"


def rows_shown(output, first=0):
    """The rows of a table that the page prints, from that column on, as `psql -At` gives them."""
    return ["|".join(cell.strip() for cell in line.split("|")[first:]) for line in output.splitlines()[2:]]


def find_and_undo(newcomer):
    """Returns what the script printed."""
    bursts = newcomer.paste(RECOVER["find"]).splitlines()[1:]
    newcomer.actual["81234"] = bursts[0].split("|")[0]
    return newcomer.shell(UNDO)


@on_any("mysql57", "mysql80", "mysql84", "mariadb")
def test_recovery_while_capture_was_running(shopkeeper):
    root, before = shopkeeper.mysql.root, shopkeeper.orders()
    root.run(CASCADING)
    bursts = shopkeeper.paste(RECOVER["find"]).splitlines()[1:]
    assert [burst.split("|", 2)[2] for burst in bursts] == rows_shown(FOUND, first=2)
    printed = find_and_undo(shopkeeper)
    assert shopkeeper.paste(RECOVER["look"]).splitlines() == rows_shown(LOOKED)
    assert printed.splitlines()[1:] == UNDONE.splitlines()[1:]
    assert shopkeeper.orders() == before

    root.run(ACCIDENT)
    shopkeeper.paste("SELECT mysql_cdc.sync()")
    shopkeeper.actual["81240"] = shopkeeper.paste("SELECT max(txn) FROM mysql_cdc.transactions").strip()
    root.run("UPDATE shop.orders SET total = 9.90 WHERE order_id = 102")
    shopkeeper.paste("SELECT mysql_cdc.sync()")
    assert shopkeeper.paste(RECOVER["conflicts"]).splitlines() == rows_shown(CONFLICTS)
    shopkeeper.shell(RESTORE_BESIDE)
    assert root.rows("SELECT * FROM shop_before.orders ORDER BY order_id") == before


@pytest.mark.parametrize(
    "accident", [ACCIDENT, "DELETE FROM shop.orders WHERE order_id > 101"], ids=["update", "delete"]
)
@on_any()
def test_recovery_when_nothing_was_installed(newcomer, accident):
    newcomer.actual["2026-12-25 08:55+00"] = newcomer.quiet_time()
    newcomer.mysql.root.run("UPDATE shop.orders SET status = 'paid' WHERE order_id = 102")
    before = newcomer.orders()
    newcomer.mysql.root.run(accident)

    newcomer.paste(RECOVER["grant"])
    newcomer.paste(RECOVER["start_late"])
    assert newcomer.paste("SELECT DISTINCT state FROM mysql_cdc.tables") == "changes_only\n"
    assert "in shop.orders" in find_and_undo(newcomer)
    assert newcomer.orders() == before


@on_each("mariadb")
def test_recovery_from_a_dump_and_binlog_files(newcomer):
    mysql, backup = newcomer.mysql, newcomer.postgres.folder / "backup"
    newcomer.actual["/backup"] = str(backup)
    (backup / "binlogs").mkdir(parents=True)
    dump = tool(mysql, "mysqldump", "--single-transaction", "--master-data=2", "--databases", "shop")
    (backup / "nightly.sql.gz").write_bytes(gzip.compress(dump))
    before = newcomer.orders()
    mysql.root.run("DROP TABLE shop.orders", "FLUSH BINARY LOGS")
    for log in mysql.data.glob("binlog.0*"):
        shutil.copyfile(log, backup / "binlogs" / log.name)

    assert newcomer.paste(RECOVER["from_dump"]).splitlines()[-1] == rows_shown(LOADED)[0]
    assert "Undoes the DROP of shop.orders" in find_and_undo(newcomer)
    assert newcomer.orders() == before


@pytest.fixture
def shopkeeper(newcomer):
    """Has come as far as the first copy."""
    newcomer.paste(blocks("docs/getting-started.md", "sql")[0])
    newcomer.paste(blocks("README.md", "sql")[0].split(", start_at")[0] + ");")
    newcomer.actual["81234"] = newcomer.paste("SELECT mysql_cdc.sync()").strip()
    return newcomer


@on_any()
def test_the_page_on_consumers_runs(shopkeeper):
    printed = "".join(shopkeeper.paste(example) for example in blocks("docs/consumers.md", "sql"))
    assert '"op": "r"' in printed and f"queue|{shopkeeper.actual['81234']}|0" in printed
    assert shopkeeper.paste("SELECT count(*), sum(total) FROM order_log") == "3|312.40\n"


@on_any()
def test_the_page_on_sinks_runs(shopkeeper):
    shopkeeper.actual["target.example.com"] = shopkeeper.actual["db.example.com"]
    printed = "".join(shopkeeper.paste(example) for example in blocks("docs/sinks.md", "sql"))
    assert {"Grace|250.00", "mirror|running|0||{}", "copy|running|0||{}"} <= set(printed.split("\n"))
    assert shopkeeper.mysql.root.rows("SELECT * FROM reports.orders ORDER BY order_id") == shopkeeper.orders()


@on_any()
def test_the_page_on_sinks_has_every_option_that_a_hint_offers(rig):
    rig.capture()
    with raises(BAD_INPUT) as caught:
        rig.call("add_sink", "x", "log", options='{"unheard_of": 1}')
    listed = re.findall(r"\w+", caught.value.diag.message_hint.split(" are ")[1])
    assert missing(listed, (ROOT / "docs/sinks.md").read_text()) == []


@on_each("mariadb")
def test_the_page_on_files_runs(newcomer):
    recover, strip, merge, look = blocks("docs/files.md", "sql")
    mysql, backup = newcomer.mysql, newcomer.postgres.folder / "backup"
    newcomer.actual |= {"/backup": str(backup), "2026-12-25 08:55": "1 hour ago"}
    for folder in ("binlogs", "eu", "us"):
        (backup / folder).mkdir(parents=True)
    shutil.chown(backup, newcomer.postgres.data.owner())
    dump = ["mariadb-dump", "--no-defaults", "-h127.0.0.1", f"-P{mysql.port}", "-uroot", "--no-data", "shop"]
    (backup / "schema.sql").write_text(run(*dump))
    mysql.root.run("RESET MASTER TO 7", ACCIDENT, "FLUSH BINARY LOGS", "ALTER TABLE shop.orders ADD INDEX (total)")
    for name in ("binlog.000007", "binlog.000008"):
        shutil.copyfile(mysql.folder / "data" / name, backup / "binlogs" / name)
    newcomer.actual["81234"] = "1"
    newcomer.paste("CREATE EXTENSION mysql_cdc")
    assert "250.00" in newcomer.paste(recover).split("START TRANSACTION")[1]
    assert newcomer.paste(strip) == "1\n"
    assert newcomer.paste(look.split("WHERE")[0] + "WHERE rows > 0").endswith("|update_rows|shop.orders|3\n")
    assert newcomer.paste(look) == ""

    shutil.copyfile(backup / "binlogs/binlog.000007", backup / "us/binlog.000007")
    mysql.root.run("SET GLOBAL server_id = 2", "SET server_id = 2", "RESET MASTER TO 41")
    mysql.root.run("DELETE FROM shop.orders", "FLUSH BINARY LOGS")
    for name in ("binlog.000041", "binlog.000042"):
        shutil.copyfile(mysql.folder / "data" / name, backup / "eu" / name)
    assert newcomer.paste(merge) == "2\n"


def test_the_page_on_operations_runs(shopkeeper):
    failover, retention, redaction, password, logging = blocks("docs/operations.md", "sql")
    shopkeeper.actual["replica.example.com"] = "127.0.0.1"
    shopkeeper.mysql.root.run("ALTER USER cdc IDENTIFIED BY 'new'")
    for example in (failover, retention, password, logging):
        shopkeeper.paste(example)
    shopkeeper.mysql.root.run("UPDATE shop.customers SET name = 'Gone' WHERE customer_id = 2")
    shopkeeper.paste("SELECT mysql_cdc.resume(); SELECT mysql_cdc.sync()")
    assert shopkeeper.paste(redaction) == "2\n"
    query = re.search(r"query: (.*)", blocks("docs/operations.md", "yaml")[0])[1]
    assert "shop|running|1\n" in shopkeeper.paste(query)


def missing(names, text):
    assert names
    return [name for name in names if f"`{name}`" not in text]


def test_the_reference_has_every_function_with_its_arguments_and_columns(postgres):
    with postgres.connect() as pg:
        functions = pg.rows(r"""
            SELECT proname, proargnames FROM pg_proc
            WHERE pronamespace = 'mysql_cdc'::regnamespace AND proname NOT LIKE '\_%'""")
    assert functions
    for name, arguments in functions:
        rows = [line for line in REFERENCE.splitlines() if line.startswith(f"| `{name}(")]
        assert any(set(arguments or []) <= set(re.findall(r"\w+", row)) for row in rows), f"{name}: {arguments}"


def test_the_reference_has_every_view_with_its_columns(postgres):
    with postgres.connect() as pg:
        views = pg.rows(r"""
            SELECT table_name, array_agg(column_name::text)
            FROM information_schema.views JOIN information_schema.columns USING (table_schema, table_name)
            WHERE table_schema = 'mysql_cdc' AND table_name NOT LIKE '\_%' GROUP BY 1""")
    sections = dict(re.findall(r"^### (\w+)\n(.*?)(?=^#)", REFERENCE, re.M | re.S))
    assert views
    for name, columns in views:
        assert missing(columns, sections.get(name, "")) == [], name


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE SERVER other FOREIGN DATA WRAPPER mysql_cdc OPTIONS (unheard_of '')",
        "CREATE FOREIGN TABLE t () SERVER s OPTIONS (unheard_of '')",
        "CREATE FOREIGN TABLE t (c int OPTIONS (unheard_of '')) SERVER s",
    ],
    ids=["server", "table", "column"],
)
def test_the_reference_has_every_option_that_a_hint_offers(postgres, statement):
    with postgres.connect() as pg, raises(BAD_INPUT) as caught:
        pg.run("BEGIN", "CREATE SERVER s FOREIGN DATA WRAPPER mysql_cdc", statement)
    listed = caught.value.diag.message_hint.split(" are ")[1].replace("in the user mapping", "")
    assert missing(set(re.findall(r"\w+", listed)) - {"and"}, REFERENCE) == []


def test_the_reference_has_every_setting(postgres):
    with postgres.connect() as pg:
        assert missing(pg.column("SELECT name FROM pg_settings WHERE name ^@ 'mysql_cdc.'"), REFERENCE) == []
