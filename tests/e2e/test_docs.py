"""The manual's examples run as they are printed, and its reference leaves nothing out."""

import re
import time

import pytest

from support.client import BAD_INPUT, raises
from support.machine import run
from support.postgres import Postgres
from support.settings import ROOT, on_any

REFERENCE = (ROOT / "docs/reference.md").read_text()
ACCIDENT = "UPDATE shop.orders SET total = 0"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


class Newcomer:
    """Has the demo's shop and a Postgres as it comes, and pastes examples into their own clients."""

    def __init__(self, mysql, postgres, folder):
        self.mysql, self.postgres, self.folder = mysql, postgres, folder
        # What stands in for the examples' host, times and numbers.
        self.actual = {"db.example.com": f"127.0.0.1:{mysql.port}"}

    def shell(self, commands, typed=""):
        clients = f"""
            psql() {{ '{self.postgres.bin}/psql' -h 127.0.0.1 -p {self.postgres.port} -U postgres "$@"; }}
            mysql() {{ mariadb --no-defaults -h 127.0.0.1 -P {self.mysql.port} -u root "$@"; }}
        """
        return run("bash", "-ec", clients + self._filled_in(commands), input=self._filled_in(typed), cwd=self.folder)

    def paste(self, sql):
        return self.shell("mysql" if sql.startswith("-- In MySQL") else "psql -XAt -v ON_ERROR_STOP=1", sql)

    def _filled_in(self, text):
        for example, actual in self.actual.items():
            text = text.replace(example, actual)
        return text

    def quiet_time(self):
        """A time that no commit shares its second with."""
        time.sleep(1.1)
        now = self.mysql.root.one("SELECT UTC_TIMESTAMP(6)")
        time.sleep(1.1)
        return f"{now}+00"

    def orders(self):
        return self.mysql.root.rows("SELECT * FROM shop.orders ORDER BY order_id")


@pytest.fixture
def newcomer(own_mysql, flavor, cleanup, tmp_path):
    postgres = Postgres()
    cleanup.callback(postgres.remove)
    newcomer = Newcomer(own_mysql(flavor), postgres, tmp_path)
    newcomer.mysql.root.run("DROP USER cdc")
    newcomer.shell("mysql", (ROOT / "demo/shop.sql").read_text())
    return newcomer


@on_any()
def test_the_readme_reads_a_row_from_before_the_install(newcomer):
    newcomer.paste(blocks("docs/getting-started.md", "sql")[0])
    newcomer.actual |= dict.fromkeys(["1 hour ago", "10 minutes ago"], newcomer.quiet_time())
    newcomer.mysql.root.run(ACCIDENT)
    (example,) = blocks("README.md", "sql")
    assert '{"total": 250.00, "status": "new", "order_id": 102, "customer_id": 2}' in newcomer.paste(example).split(
        "\n"
    )


@on_any()
def test_getting_started_runs_from_top_to_bottom(newcomer):
    printed = "".join(newcomer.paste(example) for example in blocks("docs/getting-started.md", "sql"))
    assert {"Grace|250.00", "103|paid|shipped"} <= set(printed.split("\n"))


@pytest.mark.parametrize(
    "accident", [ACCIDENT, "DELETE FROM shop.orders WHERE order_id > 101"], ids=["update", "delete"]
)
@on_any()
def test_the_recovery_recipe_undoes_an_accident_with_no_copy(newcomer, accident):
    grant, capture, find, check, clean_up = blocks("docs/recover.md", "sql")
    (undo,) = blocks("docs/recover.md", "sh")
    newcomer.actual["2026-12-25 08:55+00"] = newcomer.quiet_time()
    newcomer.mysql.root.run("UPDATE shop.orders SET status = 'paid' WHERE order_id = 102")
    before = newcomer.orders()
    newcomer.mysql.root.run(accident)

    newcomer.paste(grant)
    newcomer.paste(capture)
    assert newcomer.paste("SELECT state FROM mysql_cdc.tables") == "changes_only\n"
    newcomer.actual["81234"] = newcomer.paste(find).split("|")[0]
    assert '"total": 250.00' in newcomer.paste(check)
    assert "in shop.orders" in newcomer.shell(undo)
    assert newcomer.orders() == before
    newcomer.paste(clean_up)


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
