"""Finding an accident, taking it back, and starting from a dump, on sysbench's table."""

import json
import shutil
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .results import OURS, Lap, Race, Unit
from .track import BATCH, MYSQL_BIN, Track, cpu_seconds, expect, peak_mib, scaled, seconds
from .workloads import ROWS, sysbench

MILLION = scaled(1_000_000)


def _in_backend(track: Track, tool: str, action: Callable[[], object]) -> Lap:
    """Times what `action` asks of the track's Postgres session, with that backend's CPU time and memory."""
    process = Path(f"/proc/{track.pg.one('SELECT pg_backend_pid()')}")
    done, cpu_before = threading.Event(), cpu_seconds(process)
    with ThreadPoolExecutor(1) as pool:
        peak = pool.submit(peak_mib, process, done)
        try:
            taken = seconds(action)
        finally:
            done.set()
    return Lap(tool, 1000 * taken, cpu_seconds=cpu_seconds(process) - cpu_before, peak_mib=peak.result())


def _in_mysql(track: Track, tool: str, action: Callable[[], object]) -> Lap:
    """Times `action`, with the CPU time of the MySQL server."""
    process = Path(f"/proc/{track.rig.mysql.process.pid}")
    cpu_before = cpu_seconds(process)
    taken = seconds(action)
    return Lap(tool, 1000 * taken, cpu_seconds=cpu_seconds(process) - cpu_before)


def _feed_mysql(track: Track, script: Path, *arguments: str) -> None:
    with script.open("rb") as statements:
        command: list[str | Path] = [MYSQL_BIN / "mysql", *track.login(), "--binary-mode", *arguments]
        subprocess.run(command, stdin=statements, stdout=subprocess.DEVNULL, check=True)


def _write_undo_script(track: Track, since: int, until: int, script: Path) -> None:
    """The statements come through a cursor, so that neither side has to hold them all."""
    track.pg.run("BEGIN", f"DECLARE script CURSOR FOR SELECT mysql_cdc.undo_sql({since}, {until})")
    with script.open("w") as output:
        while statements := track.pg.column("FETCH 100 FROM script"):
            print(*statements, sep="\n", file=output)
    track.pg.run("COMMIT")


def find(track: Track) -> list[Race]:
    """The history is updates of 10 rows each, with one larger update of another column in their midst."""
    sysbench(track, "prepare")
    track.rig.add_source()
    track.sync()
    for changed in range(0, MILLION - BATCH, 10):
        low = changed % ROWS
        track.my.run(f"UPDATE sbtest1 SET k = k + 1 WHERE id BETWEEN {low + 1} AND {low + 10}")
        if changed == MILLION // 2:
            track.my.run(f"UPDATE sbtest1 SET pad = '' WHERE id <= {BATCH}")
    track.sync()
    bursts: list[tuple[int]] = []
    lap = _in_backend(track, OURS, lambda: bursts.extend(track.pg.rows("SELECT rows FROM mysql_cdc.activity()")))
    expect("activity", sum(rows for (rows,) in bursts), MILLION)
    expect("the most suspect burst", bursts[0][0], BATCH)
    return [Race(f"activity over {MILLION:,} changes", Unit.DELAY, lap)]


def undo(track: Track) -> list[Race]:
    """One statement spoils a column of the whole table. A script for a tenth of that shows whether memory grows."""
    sysbench(track, "prepare", rows=MILLION)
    total = "SELECT SUM(k) FROM sbtest1"
    good_total = track.my.one(total)
    track.rig.add_source()
    script = track.rig.postgres.folder / "undo.sql"

    def spoil_and_undo(tool: str, rows: int) -> tuple[Lap, Lap, Lap]:
        since = track.sync()
        with track.rig.paused():
            update = f"UPDATE sbtest1 SET k = -id WHERE id <= {rows}"
            accident = _in_mysql(track, "the accident", lambda: track.my.run(update))
        until = track.sync()
        writing = _in_backend(track, tool, lambda: _write_undo_script(track, since, until, script))
        with track.rig.paused():
            running = _in_mysql(track, "the undo script", lambda: _feed_mysql(track, script))
        if track.my.one(total) != good_total:
            raise RuntimeError("the undo script did not restore the table")
        return accident, writing, running

    _, writing_a_tenth, _ = spoil_and_undo(f"{OURS}, a tenth of the rows", MILLION // 10)
    accident, writing, running = spoil_and_undo(OURS, MILLION)
    return [
        Race(f"Writing an undo script for {MILLION:,} rows", Unit.DELAY, writing, [writing_a_tenth]),
        Race("Running that script in MySQL", Unit.DELAY, running, [accident]),
    ]


def read_dump(track: Track) -> list[Race]:
    """A file source reads the dump, and `mysql` loads it into the same server, with no binlog."""
    sysbench(track, "prepare")
    track.my.run("FLUSH BINARY LOGS")
    logs, dump = track.rig.postgres.folder / "binlogs", track.rig.postgres.folder / "nightly.sql"
    options = ["--single-transaction", "--source-data=2", "--databases", track.rig.name]
    with dump.open("wb") as output:
        subprocess.run([MYSQL_BIN / "mysqldump", *track.login(), *options], stdout=output, check=True)
    file = track.rig.mysql.position().split(":")[0]
    track.my.run("FLUSH BINARY LOGS")
    logs.mkdir()
    shutil.copyfile(track.rig.mysql.data / file, logs / file)

    track.my.run("SET sql_log_bin = 0", "DROP TABLE sbtest1", "SET sql_log_bin = 1")
    loading = seconds(_feed_mysql, track, dump, "--init-command=SET sql_log_bin = 0")
    expect("mysql", track.my.one("SELECT COUNT(*) FROM sbtest1"), ROWS)

    size = track.stored_bytes()
    with_dump = json.dumps({"dump": str(dump)})
    effort = track.work(lambda: track.pg.call("add_source", track.rig.name, f"file://{logs}", options=with_dump))
    expect(OURS, track.pg.one("SELECT count(*) FROM mysql_cdc.as_of('sbtest1')"), ROWS)
    ours = effort.lap(ROWS, track.stored_bytes() - size)
    return [Race("Reading a dump", Unit.RATE, ours, [Lap("mysql", ROWS / loading)])]


ALL: dict[str, Callable[[Track], list[Race]]] = {"activity": find, "undo": undo, "dump": read_dump}
