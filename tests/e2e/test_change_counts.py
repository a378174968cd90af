"""`change_counts` gives what a `GROUP BY` over `changes` gives, without reading a row."""

import time

import pytest

from support.client import BAD_INPUT, NO_TABLE, REFUSED, raises

FROM_THE_FEED = """
    SELECT date_bin(%s, committed_at, %s), table_name, op, count(*) FROM mysql_cdc.changes
    WHERE source = %s AND op <> 'snapshot' AND seq > %s AND seq <= %s GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"""
COUNTED = "SELECT * FROM mysql_cdc.change_counts(%s, aligned_to => %s, source => %s, since => %s, until => %s)"


@pytest.fixture
def shop(rig):
    """Each round of traffic comes 50 minutes after the one before."""
    rig.my.run(
        "CREATE TABLE customer (id INT PRIMARY KEY, visits INT DEFAULT 0)",
        "CREATE TABLE orders (id INT PRIMARY KEY, customer INT REFERENCES customer (id))",
        "INSERT INTO customer (id) VALUES (1), (2), (3)",
    )
    rig.capture()
    start = int(time.time())
    for turn in range(8):
        rig.my.run(
            f"SET timestamp = {start + 3000 * turn}",
            f"INSERT INTO orders SELECT id + {10 * turn}, id FROM customer",
            "UPDATE customer SET visits = visits + 1",
            f"UPDATE orders SET id = -id WHERE id = {10 * turn + 1}",
            f"DELETE FROM orders WHERE id = {10 * turn + 2}",
            f"ALTER TABLE orders COMMENT '{turn}'",
        )
    rig.sync()
    return rig


def test_the_counts_are_those_of_the_feed(shop):
    last = shop.sync()
    for bucket, aligned_to in [("1 hour", "2001-01-01"), ("7 min", "2100-01-01 00:03"), ("1 day", "2020-05-05")]:
        for since, until in [(0, last), (20, 51)]:
            expected = shop.pg.rows(FROM_THE_FEED, bucket, aligned_to, shop.name, since, until)
            assert expected
            assert shop.pg.rows(COUNTED, bucket, aligned_to, shop.name, since, until) == expected


def test_only_the_chosen_tables_are_counted(shop):
    query = "SELECT table_name, op, sum(changes) FROM mysql_cdc.change_counts(tables => %s, source => %s) GROUP BY 1, 2"
    assert shop.pg.rows(query, ["customer"], shop.name) == [(f"{shop.name}.customer", "update", 24)]
    with raises(NO_TABLE):
        shop.pg.rows(query, ["nothing"], shop.name)


def test_an_unusable_bucket_and_a_pruned_moment_are_errors(shop):
    for name, value in [("bucket", "0 s"), ("bucket", "10000 years"), ("aligned_to", "infinity")]:
        with raises(BAD_INPUT, name):
            shop.pg.rows(f"SELECT * FROM mysql_cdc.change_counts({name} => %s, source => %s)", value, shop.name)
    shop.call("prune", 40)
    with raises(REFUSED):
        shop.pg.rows("SELECT * FROM mysql_cdc.change_counts(since => 20, source => %s)", shop.name)
    total = "SELECT sum(changes) FROM mysql_cdc.change_counts(source => %s)"
    kept = shop.pg.one("SELECT count(*) FROM mysql_cdc.changes WHERE source = %s", shop.name)
    assert shop.pg.one(total, shop.name) == kept > 0
