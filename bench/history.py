"""The history as it ages and grows: a shop's traffic, scattered updates, retention, and ten times the size."""

import statistics
from collections.abc import Callable

from .orders import open_orders, order_traffic
from .results import OURS, Lap, Race, Unit
from .track import Track, expect, scaled, seconds
from .workloads import ROWS, import_beside_plain_table, large_transactions, read_table, sysbench


def orders(track: Track) -> list[Race]:
    open_orders(track.my, scaled(100_000))
    track.rig.add_source()
    _, lap = track.catch_up(lambda: order_traffic(track.my, scaled(50_000)))
    return [Race("A shop's orders, 4-row transactions", Unit.RATE, lap)]


def scattered(track: Track) -> list[Race]:
    """Each pass changes another random twentieth of the rows, so the live versions lie all over the history."""
    sysbench(track, "prepare")
    track.rig.add_source()
    track.sync()
    for seed in range(120):
        track.my.run(f"UPDATE sbtest1 SET k = k + 1 WHERE RAND({seed}) < 0.05")
    track.sync()
    import_beside_plain_table(track)
    plain_lookup, plain_scan = read_table(track, "a plain table", "plain")
    lookup, scan = read_table(track, OURS, "sbtest1")
    return [
        Race("Key lookup after scattered updates", Unit.DELAY, lookup, [plain_lookup]),
        Race("Scan after scattered updates", Unit.DELAY, scan, [plain_scan]),
    ]


def steady_state(track: Track) -> list[Race]:
    """Each round gives up all history so far. Its time includes freeing that, and its bytes are those that it adds."""
    sysbench(track, "prepare")
    track.rig.add_source()
    _, unpruned = track.catch_up(lambda: large_transactions(track))
    unpruned.tool = f"{OURS}, keeping all"

    def prune_and_write() -> int:
        track.rig.call("prune", "latest")
        return large_transactions(track)

    rates = []
    sizes = []
    for _ in range(3):
        backlog, lap = track.catch_up(prune_and_write)
        freeing = seconds(track.rig.call, "compact")
        rates.append(backlog.rows / (backlog.rows / lap.value + freeing))
        track.pg.run("VACUUM")
        sizes.append(track.stored_bytes())
    growth = (sizes[-1] - sizes[-2]) / backlog.rows
    pruned = Lap(OURS, statistics.median(rates), bytes_per_change=growth)
    return [Race("Catching up while pruning", Unit.RATE, pruned, [unpruned])]


def ten_times(track: Track) -> list[Race]:
    rows = 10 * ROWS
    sysbench(track, "prepare", rows=rows)
    size = track.stored_bytes()
    effort = track.work(track.rig.add_source)
    expect(OURS, track.pg.one("SELECT count(*) FROM mysql_cdc.as_of('sbtest1')"), rows)
    lap = effort.lap(rows, track.stored_bytes() - size)
    return [Race(f"First copy of {rows:,} rows", Unit.RATE, lap)]


ALL: dict[str, Callable[[Track], list[Race]]] = {
    "orders": orders,
    "scattered": scattered,
    "retention": steady_state,
    "tenfold": ten_times,
}
