"""Catching up on the shapes that users' data has. None should fall far below the rest in binlog MB/s or rows/s."""

import random
from collections.abc import Callable

from support.bank import numbers

from .results import Race, Unit
from .track import BATCH, Track, scaled

# Each column type, with its value for row `n`.
MIXED = [
    ("INT", "n"),
    ("BIGINT", "n * 1000003"),
    ("DECIMAL(12, 2)", "n / 7"),
    ("DOUBLE", "n / 3e0"),
    ("DATETIME(6)", "NOW(6) - INTERVAL n SECOND"),
    ("DATE", "CURDATE() - INTERVAL n % 9999 DAY"),
    ("TINYINT", "NULLIF(n % 3, 0)"),
    ("ENUM('new', 'paid', 'sent')", "1 + n % 3"),
    ("VARCHAR(60)", "CONCAT('Zoë ', MD5(n))"),
    ("TIMESTAMP NULL", "NOW()"),
    ("TEXT", "CONCAT(SHA2(n, 512), ' ', SHA2(-n, 256))"),
    ("JSON", "JSON_OBJECT('id', n, 'tags', JSON_ARRAY('a', MD5(n)), 'at', JSON_OBJECT('x', n / 9e0, 'ok', TRUE))"),
]


def _fill(track: Track, table: str, values: str, rows: int, batch: int = BATCH) -> int:
    """Inserts `values` for each `n` below `rows`."""
    for low in range(0, rows, batch):
        track.my.run(f"INSERT INTO {table} SELECT {values} FROM (SELECT n + {low} AS n FROM {numbers(batch)}) shifted")
    return rows


def _race(track: Track, title: str, write: Callable[[], int], captured: int | None = None) -> list[Race]:
    track.rig.add_source(exclude=["*.noise"])
    return [Race(title, Unit.RATE, track.catch_up(write, captured)[1])]


def wide_rows(track: Track) -> list[Race]:
    rows, columns = scaled(20_000), (MIXED * 5)[1:]
    definitions = ", ".join(f"column_{n} {kind}" for n, (kind, _) in enumerate(columns))
    track.my.run(f"CREATE TABLE wide (id INT PRIMARY KEY, {definitions})")

    def write() -> int:
        _fill(track, "wide", ", ".join(["n", *(value for _, value in columns)]), rows, 100)
        for low in range(0, rows, 100):
            track.my.run(f"UPDATE wide SET column_0 = column_0 + 1 WHERE id BETWEEN {low} AND {low + 99}")
        return 2 * rows

    return _race(track, "60 mixed columns, with JSON and text", write)


def uuid_keys(track: Track) -> list[Race]:
    """The keys come in no order, as those of version 4 do."""
    track.my.run("CREATE TABLE event (id CHAR(36) PRIMARY KEY, n INT, note VARCHAR(200))")
    values = "BIN_TO_UUID(UNHEX(MD5(n))), n, SHA2(n, 512)"
    return _race(track, "Random UUID keys", lambda: _fill(track, "event", values, scaled(300_000)))


def many_tables(track: Track) -> list[Race]:
    tables, statements, dice = scaled(500, 10), scaled(20_000), random.Random(0)
    for table in range(tables):
        track.my.run(f"CREATE TABLE t{table} (id INT PRIMARY KEY, k INT, note VARCHAR(200))")
        _fill(track, f"t{table}", "n, 0, SHA2(n, 512)", 100, 100)

    def write() -> int:
        for _ in range(statements):
            table, low = dice.randrange(tables), dice.randrange(90)
            track.my.run(f"UPDATE t{table} SET k = k + 1 WHERE id BETWEEN {low} AND {low + 9}")
        return 10 * statements

    return _race(track, f"{tables} tables at once, 10-row transactions", write)


def cascading_delete(track: Track) -> list[Race]:
    """The binlog holds the parents alone, so its megabytes say little here."""
    parents, children_each = scaled(10_000), 20
    track.my.run(
        "CREATE TABLE parent (id INT PRIMARY KEY, note VARCHAR(200))",
        "CREATE TABLE child (id INT PRIMARY KEY, parent INT, note VARCHAR(200),"
        " FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE)",
    )
    _fill(track, "parent", "n, SHA2(n, 512)", parents)
    children = _fill(track, "child", f"n, n % {parents}, SHA2(n, 512)", parents * children_each)

    def write() -> int:
        for low in range(0, parents, 50):
            track.my.run(f"DELETE FROM parent WHERE id BETWEEN {low} AND {low + 49}")
        return parents + children

    return _race(track, f"Deletes that cascade to {children_each} children each", write)


def mostly_filtered(track: Track) -> list[Race]:
    rounds = scaled(1000, 10)
    for table, rows in (("noise", 990), ("kept", 10)):
        track.my.run(f"CREATE TABLE {table} (id INT PRIMARY KEY, k INT, note VARCHAR(200))")
        _fill(track, table, "n, 0, SHA2(n, 512)", rows, rows)

    def write() -> int:
        track.my.run(*["UPDATE noise SET k = k + 1", "UPDATE kept SET k = k + 1"] * rounds)
        return 1000 * rounds

    return _race(track, "99% filtered out, counting all rows", write, captured=10 * rounds)


ALL: dict[str, Callable[[Track], list[Race]]] = {
    "wide": wide_rows,
    "uuid": uuid_keys,
    "tables": many_tables,
    "cascade": cascading_delete,
    "filtered": mostly_filtered,
}
