"""A real application's own install, use and migrations as the workload."""

import os
from pathlib import Path

from support.cases import check_marks
from support.machine import run
from support.settings import TARGET, on_each

# Back to the first migration of each application. Sessions and flat pages have only one.
BACKWARDS = [("migrate", name, "0001") for name in ("admin", "auth", "contenttypes", "redirects", "sites")]
FORWARDS = ("migrate",)
USE = ("shell", "--command", "import use")
UNINSTALL = ("migrate", "contenttypes", "zero")


def django(rig, command, *arguments):
    site = {"SITE_PORT": str(rig.mysql.port), "SITE_DATABASE": rig.name, "DJANGO_SETTINGS_MODULE": "settings"}
    # The checks ask for templates and middleware, which a site that serves no pages lacks.
    unchecked = ["--skip-checks"] * (command == "migrate")
    folder = Path(__file__).with_name("django_site")
    run(
        TARGET / "django/bin/python", "-m", "django", command, *arguments, *unchecked, cwd=folder, env=os.environ | site
    )


@on_each("mysql84", "mariadb")
def test_django_is_followed_through_its_migrations_both_ways(rig):
    rig.my.run("ALTER DATABASE CHARACTER SET utf8mb4")
    rig.capture()
    marks = []
    for step in FORWARDS, USE, *BACKWARDS, FORWARDS, USE, UNINSTALL, FORWARDS, USE:
        since = rig.sync()
        django(rig, *step)
        rig.sync()
        # Only a migration that is taken back narrows a column, which needs a heal.
        assert step not in (FORWARDS, USE) or rig.feed(since, "op = 'gap'") == []
        marks.append(rig.mark())

    check_marks(rig, marks)
    rows = {name.replace("`", ""): len(table.rows) for name, table in marks[-1].tables.items()}
    assert len(rows) == 14 and all(rows.values())
    assert sorted(rig.call("verify")) == [(name, count, 0, 0, 0) for name, count in sorted(rows.items())]
    health = rig.health()
    assert (health["status"], health["continuity"], health["skips"]) == ("ok", "ok", {})
