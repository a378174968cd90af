"""Someone who follows the manual, and the examples that it prints."""

import re
import time

from .machine import run
from .settings import ROOT

ACCIDENT = "UPDATE shop.orders SET total = 0"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


class Newcomer:
    """Has the demo's shop and a Postgres as it comes, and pastes examples into their own clients."""

    def __init__(self, mysql, postgres, folder):
        self.mysql, self.postgres, self.folder = mysql, postgres, folder
        # What stands in for the examples' host, times and numbers.
        self.actual = {"db.example.com": f"127.0.0.1:{mysql.port}"}
        mysql.root.run("DROP USER cdc")
        self.shell("mysql", (ROOT / "demo/shop.sql").read_text())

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

    def check_the_readme(self):
        """Its example reads a row from before an accident, which came before the install."""
        self.paste(blocks("docs/getting-started.md", "sql")[0])
        self.actual |= dict.fromkeys(["1 hour ago", "10 minutes ago"], self.quiet_time())
        self.mysql.root.run(ACCIDENT)
        (example,) = blocks("README.md", "sql")
        printed = self.paste(example).split("\n")
        assert '{"total": 250.00, "status": "new", "order_id": 102, "customer_id": 2}' in printed, printed
