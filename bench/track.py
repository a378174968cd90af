"""A MySQL and a fully durable Postgres, and the stopwatch for what the worker does between them."""

import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from support.mysql import OwnMySQL, Servers
from support.postgres import PRELOAD, Postgres
from support.rig import Rig
from support.settings import INSTALLS

from .results import OURS, Lap, StageSeconds

FLAVOR = "mysql84"
MYSQL_BIN = INSTALLS / FLAVOR / "bin"
SCALE = float(os.environ.get("SCALE") or 1)
BATCH = 1000
DURABLE = ("fsync = on", "shared_buffers = 512MB", "max_wal_size = 8GB")


def scaled(count: int, step: int = BATCH) -> int:
    """A multiple of `step`, and at least one."""
    return max(1, round(count * SCALE / step)) * step


def seconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def expect(what: str, found: int, wanted: int) -> None:
    if found != wanted:
        raise RuntimeError(f"{what}: {found} rows, and there should be {wanted}")


@dataclass
class Backlog:
    """A closed binlog file, and the number of row changes that it stands for."""

    path: Path
    rows: int

    def lap(self, tool: str, taken: float) -> Lap:
        return Lap(tool, self.rows / taken, self.path.stat().st_size / 1e6 / taken)


@dataclass
class Effort:
    seconds: float
    cpu_seconds: float
    peak_mib: float
    stages: StageSeconds

    def lap(self, rows: int, stored_bytes: int) -> Lap:
        return Lap(OURS, rows / self.seconds, None, stored_bytes / rows, self.cpu_seconds, self.peak_mib, self.stages)


class Track:
    """`rig` holds the database, its source, and a session on each server."""

    def __init__(self, rig: Rig, new_mysql: Callable[[], OwnMySQL]) -> None:
        self.rig, self.my, self.pg, self.new_mysql = rig, rig.my, rig.pg, new_mysql
        self.pg.run("SET statement_timeout = 0", "CREATE EXTENSION mysql_cdc")

    def versions(self) -> str:
        return f"MySQL {self.my.one('SELECT @@version')}; PostgreSQL {self.pg.one('SHOW server_version').split()[0]}"

    def login(self) -> list[str]:
        """The first arguments of MySQL's own programs."""
        return ["--no-defaults", "-uroot", f"--socket={self.rig.mysql.folder}/sock"]

    def sync(self) -> int:
        return int(self.rig.call("sync", timeout="10 min")[0][0])

    def log(self, write: Callable[[], int]) -> Backlog:
        """Gives `write`, which returns the number of rows that it changed, a binlog file to itself."""
        self.my.run("FLUSH BINARY LOGS")
        file = self.rig.mysql.position().split(":")[0]
        rows = write()
        if not self.rig.mysql.position().startswith(f"{file}:"):
            raise RuntimeError("the backlog does not fit in one binlog file; lower SCALE")
        self.my.run("FLUSH BINARY LOGS")
        return Backlog(self.rig.mysql.folder / "data" / file, rows)

    def work(self, start: Callable[[], object]) -> Effort:
        """Times from `start`, which brings up a new worker, until that has stored everything."""
        self.pg.run("CHECKPOINT")
        done, began = threading.Event(), time.perf_counter()
        start()
        process = Path(f"/proc/{self.rig.worker()}")
        with ThreadPoolExecutor(1) as pool:
            peak = pool.submit(peak_mib, process, done)
            try:
                self.sync()
                taken = time.perf_counter() - began
            finally:
                done.set()
        return Effort(taken, cpu_seconds(process), peak.result(), stage_seconds(process))

    def catch_up(self, write: Callable[[], int], captured: int | None = None) -> tuple[Backlog, Lap]:
        """Has `write` run behind a paused source. `captured` rows must arrive: by default, all."""
        since = self.sync()
        self.rig.pause()
        backlog, size = self.log(write), self.stored_bytes()
        effort = self.work(lambda: self.rig.call("resume"))
        wanted = backlog.rows if captured is None else captured
        expect(OURS, self.pg.one("SELECT count(*) FROM mysql_cdc.changes_since(%s)", since), wanted)
        lap = backlog.lap(OURS, effort.seconds)
        lap.bytes_per_change = (self.stored_bytes() - size) / wanted
        lap.cpu_seconds, lap.peak_mib, lap.stages = effort.cpu_seconds, effort.peak_mib, effort.stages
        return backlog, lap

    def stored_bytes(self) -> int:
        return int(self.pg.one("SELECT pg_database_size(current_database())"))


@contextmanager
def new_track(servers: Servers) -> Iterator[Track]:
    with ExitStack() as stack:

        def new_mysql() -> OwnMySQL:
            mysql: OwnMySQL = servers.start(FLAVOR, "--innodb-buffer-pool-size=512M", "--innodb-redo-log-capacity=1G")
            stack.callback(mysql.remove)
            return mysql

        postgres = Postgres(PRELOAD, *DURABLE)
        stack.callback(postgres.remove)
        yield Track(Rig("bench", new_mysql(), postgres), new_mysql)


def cpu_seconds(process: Path) -> float:
    user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def stage_seconds(worker: Path) -> StageSeconds:
    """A thread ends with the pack that it compresses, so packing is what the lasting threads did not take."""
    by_name: defaultdict[str, float] = defaultdict(float)
    for thread in (worker / "task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            name = "write" if thread.name == worker.name else (thread / "comm").read_text().strip()
            by_name[name] += cpu_seconds(thread)
    stream = by_name["stream"] + by_name["probe"] + by_name["files"]
    pack = cpu_seconds(worker) - stream - by_name["copy"] - by_name["write"]
    return StageSeconds(stream, by_name["copy"], by_name["write"], pack)


def peak_mib(process: Path, done: threading.Event) -> float:
    """Sampled, since the kernel's own high-water mark counts shared buffers too."""
    peak = 0
    while True:
        is_last = done.wait(0.02)
        peak = max([peak, *map(int, re.findall(r"RssAnon:\s+(\d+)", (process / "status").read_text()))])
        if is_last:
            return peak / 1024
