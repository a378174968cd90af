"""The worker grows the history by many pages at once. None of them may be wasted, and none lost."""

from support.bank import numbers
from support.machine import until
from support.postgres import Standby

ROWS = 20_000
PAGES = "SELECT pg_relation_size('mysql_cdc.history_1') / 8192"
USED_PAGES = "SELECT count(DISTINCT (ctid::text::point)[0]) FROM mysql_cdc.history_1"
CONTENT = "SELECT count(*), sum(hashtext(h::text)) FROM mysql_cdc.history_1 h"


def test_new_pages_are_filled_replayed_and_used_again_once_pruned(rig_alone, own_postgres):
    rig = rig_alone("autovacuum = off")
    rig.capture()
    standby = own_postgres(Standby(rig.postgres))
    rig.my.run(
        "CREATE TABLE notes (id INT PRIMARY KEY, n INT, body TEXT)",
        f"INSERT INTO notes SELECT n, 0, REPEAT(MD5(n), 5) FROM {numbers(ROWS)}",
        *["UPDATE notes SET n = n + 1"] * 4,
    )
    last, pages = rig.sync(), rig.pg.one(PAGES)
    # From version 16 on, Postgres itself adds up to 64 pages ahead of need.
    assert pages - 64 <= rig.pg.one(USED_PAGES) <= pages

    content = rig.pg.rows(CONTENT)
    with standby.connect() as pg:
        pg.call("wait_for", last)
        assert pg.rows(CONTENT) == content
    rig.crash()
    assert rig.pg.rows(CONTENT) == content

    rig.call("prune", last)
    until(lambda: rig.pg.one("SELECT count(*) FROM mysql_cdc.history_1") < 2 * ROWS, "the space to be freed")
    rig.pg.run("VACUUM mysql_cdc.history_1")
    rig.my.run(*["UPDATE notes SET n = n + 1"] * 2)
    rig.sync()
    assert rig.pg.one(PAGES) <= pages
    rig.check_latest()
