"""Results as a Markdown table and as a chart."""

import os
import platform
import re
from html import escape
from pathlib import Path

from .results import Race, Unit

HEADINGS = ["workload", "tool", "result", "our speed ÷ its", "binlog MB/s", "bytes a change", "CPU s", "peak MiB"]
STAGE_HEADINGS = ["workload", "stream", "copy", "write", "pack", "cores that it can use"]
# The kernel counts CPU time in hundredths of a second.
SHORTEST_TIME = 0.01
WIDTH, LABELS, LONGEST_BAR, LINE = 720, 230, 360, 20


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 99.95 else f"{value:.3g}"


def _markdown(rows: list[list[str]]) -> str:
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows)


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, shared by all the servers"


def table(races: list[Race]) -> str:
    rows = [HEADINGS, ["---"] * 2 + ["--:"] * (len(HEADINGS) - 2)]
    for race in races:
        for lap in race.laps:
            title, lead = (race.title, "") if lap is race.ours else ("", f"{_number(race.lead_over(lap))}×")
            costs = map(_number, (lap.binlog_mb_per_second, lap.bytes_per_change, lap.cpu_seconds, lap.peak_mib))
            rows.append([title, lap.tool, f"{_number(lap.value)} {race.unit.value}", lead, *costs])
    return _markdown(rows)


def stage_table(races: list[Race]) -> str:
    """The last column says how many cores the busiest stage that has only one thread can keep busy."""
    rows = [STAGE_HEADINGS, ["---"] + ["--:"] * (len(STAGE_HEADINGS) - 1)]
    for race in races:
        if stages := race.ours.stages:
            times = [stages.stream, stages.copy, stages.write, stages.pack]
            cores = sum(times) / max(stages.stream, stages.copy, stages.write, SHORTEST_TIME)
            rows.append([race.title, *(f"{time:.2f}" for time in times), f"{cores:.1f}"])
    return _markdown(rows)


def chart(races: list[Race]) -> str:
    """A group of bars for each race that has a rival, each group on its own scale from zero."""
    parts, y = [], 0
    for race in (race for race in races if race.others):
        y += LINE + 8
        better = "longer" if race.unit is Unit.RATE else "shorter"
        parts.append(f'<text x="12" y="{y}"><tspan font-weight="bold">{escape(race.title)}</tspan>')
        parts.append(f" ({better} is better)</text>")
        for lap in race.laps:
            y += LINE
            length = max(1, round(LONGEST_BAR * lap.value / max(each.value for each in race.laps)))
            colour = "#336791" if lap is race.ours else "#b8bec6"
            parts += [
                f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(lap.tool)}</text>',
                f'<rect x="{LABELS}" y="{y - 12}" width="{length}" height="15" fill="{colour}"/>',
                f'<text x="{LABELS + length + 6}" y="{y}">{_number(lap.value)} {race.unit.value}</text>',
            ]
    size = f'width="{WIDTH}" height="{y + LINE}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>", ""])
