"""What a workload finds."""

from dataclasses import dataclass, field
from enum import Enum

OURS = "mysql_cdc"


class Unit(Enum):
    RATE = "rows/s"
    DELAY = "ms"


@dataclass
class StageSeconds:
    """The worker's CPU time, by the stage whose threads took it."""

    stream: float
    copy: float
    write: float
    pack: float


@dataclass
class Lap:
    """One tool's result. CPU time and memory are the worker's, without Postgres's shared buffers."""

    tool: str
    value: float
    binlog_mb_per_second: float | None = None
    bytes_per_change: float | None = None
    cpu_seconds: float | None = None
    peak_mib: float | None = None
    stages: StageSeconds | None = None


@dataclass
class Race:
    title: str
    unit: Unit
    ours: Lap
    others: list[Lap] = field(default_factory=list)

    @property
    def laps(self) -> list[Lap]:
        return [self.ours, *self.others]

    def lead_over(self, other: Lap) -> float:
        """How many times as fast ours is. Below 1, it is the slower."""
        return self.ours.value / other.value if self.unit is Unit.RATE else other.value / self.ours.value
