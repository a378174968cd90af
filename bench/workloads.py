"""Races against the rivals, on sysbench's table."""

import random
import shutil
import statistics
import time
from collections.abc import Callable
from functools import partial

from support.machine import run

from .results import OURS, Lap, Race, Unit
from .rivals import Debezium, dump_and_load, mysqlbinlog
from .track import BATCH, Track, expect, scaled, seconds

ROWS = scaled(300_000)


def sysbench(track: Track, *arguments: str, rows: int = ROWS) -> None:
    address = ["--mysql-host=127.0.0.1", f"--mysql-port={track.rig.mysql.port}", "--mysql-user=root"]
    table = [f"--mysql-db={track.rig.name}", f"--table-size={rows}", "--create_secondary=off", "--rand-type=uniform"]
    run("sysbench", "oltp_write_only", "--db-driver=mysql", *address, *table, *arguments)


def large_transactions(track: Track, passes: int = 2, table: str = "sbtest1") -> int:
    for low in list(range(0, ROWS, BATCH)) * passes:
        track.my.run(f"UPDATE {table} SET k = k + 1 WHERE id BETWEEN {low + 1} AND {low + BATCH}")
    return ROWS * passes


def small_transactions(track: Track) -> int:
    count = scaled(50_000, 100)
    sysbench(track, "--threads=1", "--time=0", f"--events={count}", "run")
    return 4 * count


def first_copy(track: Track) -> list[Race]:
    sysbench(track, "prepare")
    rival, size = dump_and_load(track, "sbtest1", ROWS), track.stored_bytes()
    effort = track.work(track.rig.add_source)
    expect(OURS, track.pg.one("SELECT count(*) FROM mysql_cdc.as_of('sbtest1')"), ROWS)
    ours = effort.lap(ROWS, track.stored_bytes() - size)
    return [Race("First copy", Unit.RATE, ours, [rival])]


def catching_up(title: str, write: Callable[[Track], int], track: Track) -> list[Race]:
    sysbench(track, "prepare")
    debezium = Debezium(track)
    track.rig.add_source()
    backlog, ours = track.catch_up(lambda: write(track))
    track.rig.pause()
    return [Race(f"Catching up, {title}", Unit.RATE, ours, [mysqlbinlog(backlog), debezium.catch_up(backlog)])]


def commit_to_visible(track: Track) -> list[Race]:
    dice = random.Random(0)

    def delay(relation: str) -> float:
        value = -dice.randrange(1 << 30)
        time.sleep(dice.uniform(0.02, 0.05))
        track.my.run(f"UPDATE sbtest1 SET k = {value} WHERE id = 1")
        start = time.perf_counter()
        while not track.pg.rows(f"SELECT 1 FROM {relation} WHERE after->>'k' = '{value}'"):
            if time.perf_counter() > start + 60:
                raise TimeoutError(f"a change never reached {relation}")
        return time.perf_counter() - start

    def lap(tool: str, relation: str) -> Lap:
        delay(relation)  # waits for the tool to start
        return Lap(tool, 1000 * statistics.median(delay(relation) for _ in range(scaled(100, 10))))

    sysbench(track, "prepare")
    with Debezium(track).running():
        rival = lap(Debezium.NAME, Debezium.TABLE)
    track.rig.add_source()
    ours = lap(OURS, f"mysql_cdc.changes_since({track.sync()})")
    return [Race("Commit to visible, median", Unit.DELAY, ours, [rival])]


def import_beside_plain_table(track: Track) -> None:
    """Makes the foreign table `sbtest1`, and an ordinary table `plain` with the same rows."""
    track.pg.run(
        "SET max_parallel_workers_per_gather = 0",
        f"IMPORT FOREIGN SCHEMA {track.rig.name} FROM SERVER {track.rig.name} INTO public",
        "CREATE TABLE plain AS SELECT * FROM sbtest1",
        "ALTER TABLE plain ADD PRIMARY KEY (id)",
        "VACUUM ANALYZE",
    )


def read_table(track: Track, tool: str, table: str) -> tuple[Lap, Lap]:
    """Times a lookup by key, and a scan."""
    dice = random.Random(0)

    def median(queries: list[str]) -> Lap:
        return Lap(tool, 1000 * statistics.median(seconds(track.pg.run, query) for query in queries))

    expect(tool, track.pg.one(f"SELECT count(*) FROM {table}"), ROWS)
    lookups = [f"SELECT * FROM {table} WHERE id = {dice.randint(1, ROWS)}" for _ in range(scaled(2000, 100))]
    expect(f"{tool}, by key", len(track.pg.rows(lookups[0])), 1)
    return median(lookups), median([f"SELECT sum(k) FROM {table}"] * 5)


def reads_and_growth(track: Track) -> list[Race]:
    """The history first holds 2 versions of each row, and then 20. The later reads ask for a moment in its midst."""

    def grow(passes: int) -> Lap:
        return track.catch_up(lambda: large_transactions(track, passes))[1]

    sysbench(track, "prepare")
    track.rig.add_source()
    early_rate = grow(1)
    import_beside_plain_table(track)
    plain = read_table(track, "a plain table", "plain")
    early = read_table(track, OURS, "sbtest1")
    large_transactions(track, 12)
    middle = track.sync()
    large_transactions(track, 5)
    late_rate = grow(1)
    track.pg.run("VACUUM ANALYZE", f"SET mysql_cdc.as_of = '{middle}'")
    late = read_table(track, f"{OURS}, 10× the history", "sbtest1")
    early_rate.tool = f"{OURS}, 1× the history"
    return [
        Race("Key lookup in a foreign table", Unit.DELAY, early[0], [late[0], plain[0]]),
        Race("Scan of a foreign table", Unit.DELAY, early[1], [late[1], plain[1]]),
        Race("Catching up at 10× the history", Unit.RATE, late_rate, [early_rate]),
    ]


def binlog_files(track: Track) -> list[Race]:
    """Of the three, only mysqlbinlog prints values: the others count rows, and pass them on."""
    sysbench(track, "prepare")
    track.my.run("CREATE TABLE private LIKE sbtest1", "INSERT INTO private SELECT * FROM sbtest1")
    backlog = track.log(lambda: sum(large_transactions(track, 1, table) for table in ("sbtest1", "private")))
    folder = track.rig.postgres.folder
    source, output = str(shutil.copyfile(backlog.path, folder / "source")), str(folder / "filtered")

    def count(path: str, wanted: int) -> None:
        expect(path, track.pg.one("SELECT sum(rows) FROM mysql_cdc.binlog_events(%s)", path), wanted)

    rival = mysqlbinlog(backlog)
    listing = seconds(count, source, backlog.rows)
    filtering = seconds(lambda: track.pg.call("write_binlog", output, [source], exclude=["*.private"]))
    count(output, ROWS)
    return [
        Race("Listing a binlog file", Unit.RATE, backlog.lap("binlog_events", listing), [rival]),
        Race("Filtering half out of a binlog file", Unit.RATE, backlog.lap("write_binlog", filtering), [rival]),
    ]


ALL: dict[str, Callable[[Track], list[Race]]] = {
    "copy": first_copy,
    "large": partial(catching_up, "1,000-row transactions", large_transactions),
    "small": partial(catching_up, "4-row transactions", small_transactions),
    "delay": commit_to_visible,
    "reads": reads_and_growth,
    "files": binlog_files,
}
