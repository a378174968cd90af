"""Times each view of the console on a day of 10 million changes in 3,000 tables.

PATH=target/release:$PATH PYTHONPATH=tests/e2e /usr/bin/python3 tools/console_speed.py
"""

from console_history import capture, throwaway_shop, write_large_day

from support.browser import chromium, open_page, running_console

# The page times itself, since Playwright looks for an element only every half second once it has waited a while.
TIME_VIEW = """async (view) => {
  const start = performance.now();
  const secondsUntil = async (isThere) => {
    while (!isThere()) {
      await new Promise(requestAnimationFrame);
    }
    return (performance.now() - start) / 1000;
  };
  location.hash = view;
  const first = await secondsUntil(() => document.querySelector("main tbody tr, main li"));
  return [first, await secondsUntil(() => !document.querySelector("[aria-busy]"))];
}"""


def main() -> None:
    with throwaway_shop() as rig:
        write_large_day(rig)
        capture(rig)
        accident = rig.pg.one("SELECT max(txn) FROM mysql_cdc.transactions")
        views = [
            "overview",
            "timeline",
            "timeline?since=1 hour ago",
            "timeline?table=shop.t7",
            f"burst?first={accident}",
            f"transaction?seq={accident}",
            "table",
            "table?table=shop.orders&at=6 hours ago",
            "table?table=shop.orders&filter=199999",
            "table?table=shop.orders&since=6 hours ago",
            "row?table=shop.orders&key=5",
            f"recover?seq={accident}",
        ]
        print("| view | first rows, s | whole, s |\n|---|--:|--:|")
        with running_console(rig.postgres) as address, chromium() as browser:
            for view in views:
                page = open_page(browser, f"{address}#recover")
                first, whole = page.evaluate(TIME_VIEW, view)
                print(f"| `{view}` | {first:.2f} | {whole:.2f} |", flush=True)
                page.context.close()


if __name__ == "__main__":
    main()
