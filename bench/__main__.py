"""Picks the workloads, gives each new servers, and reports."""

import os
import sys

from support.mysql import Servers
from support.settings import MISSING, ROOT

from . import delivery, history, recovery, report, shapes, workloads
from .results import Race
from .track import FLAVOR, SCALE, new_track

WORKLOADS = {**workloads.ALL, **delivery.ALL, **history.ALL, **recovery.ALL, **shapes.ALL}


def chosen() -> list[str]:
    names = [name.strip() for name in os.environ.get("ONLY", "").split(",") if name.strip()]
    if unknown := set(names) - {*WORKLOADS, "shapes"}:
        sys.exit(f"No workload is named {', '.join(sorted(unknown))}. There are: {', '.join(WORKLOADS)}, shapes.")
    return [name for name in WORKLOADS if not names or name in names or ("shapes" in names and name in shapes.ALL)]


def main() -> None:
    names = chosen()
    if FLAVOR in MISSING:
        sys.exit("The benchmark installs MySQL with micromamba, which was not found.")
    races: list[Race] = []
    servers = Servers()
    try:
        for name in names:
            print(f"Running {name}", file=sys.stderr)
            with new_track(servers) as track:
                versions = track.versions()
                races += WORKLOADS[name](track)
    finally:
        servers.remove()
        # What was measured before a failure is still worth seeing.
        if races:
            setting = f"{report.hardware()}; {versions}; scale {SCALE:g}."
            print(report.table(races), report.stage_table(races), setting, sep="\n\n")
    is_whole = names == list(WORKLOADS) and SCALE == 1
    chart = ROOT / ("docs" if is_whole else "target") / "performance.svg"
    chart.parent.mkdir(exist_ok=True)
    chart.write_text(report.chart(races))
    print(f"Drew {chart}", file=sys.stderr)


main()
