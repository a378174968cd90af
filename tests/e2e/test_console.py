"""Each view of the console, driven in Chromium against real servers."""

import re
from contextlib import contextmanager
from urllib.parse import parse_qs, quote, urlencode

import pytest

from support.browser import chromium, expect, open_page, running_console, settle
from support.machine import until
from support.programs import tool
from support.settings import on_each

MARKUP = "<img src=x onerror=alert(1)>"
WIDE_DECIMAL = "12345678901234567890123456789012345.123456789012345678901234567890"
LARGEST_KEY = 2**64 - 1


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def console(postgres):
    with running_console(postgres) as address:
        yield address


@pytest.fixture
def visit(browser, console):
    """Opens a view in a new window. No script may fail there, and none may do what the security policy forbids."""
    pages = []

    def visit(view, timezone_id="UTC", **parameters):
        address = f"{console}#{view}?{urlencode(parameters, doseq=True, quote_via=quote)}"
        pages.append(open_page(browser, address, timezone_id=timezone_id))
        return pages[-1]

    yield visit
    faults = [error.message for page in pages for error in page.page_errors()]
    faults += [line.text for page in pages for line in page.console_messages() if "violates" in line.text]
    for page in pages:
        page.context.close()
    assert faults == []


def part(page, title):
    return page.get_by_role("region", name=title, exact=True)


def cells(within):
    """Returns the texts of the rows in the grids, once they have loaded, without the empty cells."""
    settle(within.page)
    texts = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent).filter(text => text))"
    return within.locator("tbody tr").evaluate_all(texts)


def parameters(page):
    return {name: values[0] for name, values in parse_qs(page.url.split("?", 1)[1]).items()}


@contextmanager
def redrawn(page):
    """Waits for the view that a link or a form inside leads to."""
    old = page.locator("main > *").first.element_handle()
    yield
    old.wait_for_element_state("hidden")
    settle(page)


def press(page, key):
    with redrawn(page):
        page.keyboard.press(key)


def follow(within, name):
    with redrawn(within.page):
        within.get_by_role("link", name=name).first.click()


def enter(page, label, text):
    field = page.get_by_role("textbox", name=label, exact=True)
    field.fill(text)
    with redrawn(page):
        field.press("Enter")
    page.keyboard.press("Escape")


def shop(rig, orders=60, **capture):
    """Captures a table of orders, and returns the last seq."""
    rig.my.run("CREATE TABLE orders (id INT PRIMARY KEY, status VARCHAR(20), total DECIMAL(8, 2))")
    rig.my.run("INSERT INTO orders VALUES " + ", ".join(f"({id}, 'paid', {id}.50)" for id in range(1, orders + 1)))
    return rig.capture(**capture)


def download_and_run(page, rig):
    settle(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download undo.sql").click()
    tool(rig.mysql, "mysql", "--binary-mode", script=download.value.path().read_bytes())


@on_each("mysql84", "mariadb")
def test_an_accident_is_found_and_undone_by_keyboard(rig, visit):
    shop(rig)
    rig.commit("UPDATE orders SET status = 'lost'")
    rig.commit("UPDATE orders SET status = 'shipped', total = 1 WHERE id = 7")
    page = visit("")
    worst = cells(part(page, "Bursts"))[0]
    assert worst[3:7] == [f"{rig.name}.orders", "updatestatus", "60", "100%"]

    page.keyboard.press("j")
    press(page, "Enter")
    rows = cells(part(page, "Rows"))
    assert len(rows) == 50 and rows[0][1:] == ["update", "History", "1", "paid→lost", "1.50"]
    page.keyboard.press("n")
    expect(page.get_by_text("51 to 60")).to_be_visible()
    page.reload()
    assert [row[3] for row in cells(part(page, "Rows"))] == [str(id) for id in range(51, 61)]

    press(page, "u")
    assert cells(part(page, "Chosen")) == [[f"{rig.name}.orders", "update", "60"]]
    assert cells(part(page, "Conflicts"))[0][:4] == [f'{rig.name}.orders {{"id": 7}}', "status", "lost", "shipped"]
    expect(part(page, "Script").get_by_role("alert")).to_contain_text("Refused")
    expect(part(page, "Script").get_by_role("alert")).to_contain_text("Under Conflicts, choose Skip")
    expect(page.get_by_role("link", name="Download undo.sql")).to_be_disabled()
    page.get_by_role("radio", name="Skip").check()
    expect(part(page, "Script")).to_contain_text("1 have changed since, and are skipped")
    assert parameters(page)["on_conflict"] == "skip"
    assert rig.my.one("SELECT count(*) FROM orders WHERE status = 'lost'") == 59
    download_and_run(page, rig)
    assert rig.my.rows("SELECT status, count(*) FROM orders GROUP BY 1 ORDER BY 1") == [("paid", 59), ("shipped", 1)]


def test_a_transaction_and_single_rows_are_undone_past_a_trigger(rig, visit, new_user):
    shop(rig, orders=5, user=new_user(rig, f"SELECT, TRIGGER ON {rig.name}.*", "PROCESS ON *.*"))
    rig.commit("CREATE TRIGGER stamp BEFORE INSERT ON orders FOR EACH ROW BEGIN SET NEW.status = 'new'; END")
    deleted = rig.commit("DELETE FROM orders WHERE id <= 3")
    updated = rig.commit("UPDATE orders SET total = 0")
    logs_connection = rig.mysql.flavor != "mariadb"
    if logs_connection:
        last_account = "SELECT account FROM mysql_cdc.transactions WHERE source = %s ORDER BY txn DESC LIMIT 1"
        until(lambda: rig.pg.one(last_account, rig.name), "the account, which can come after its transaction")
    page = visit("transaction", seq=deleted)
    connection = rig.my.one("SELECT CONNECTION_ID()")
    expect(page.locator(".facts")).to_contain_text("3 deletes")
    if logs_connection:
        expect(page.locator(".facts")).to_contain_text(f"root@localhost connection {connection}")
    page.keyboard.type("jjx")
    with redrawn(page):
        page.evaluate("address => location.hash = address", f"transaction?seq={updated}")
    page.get_by_role("checkbox", name="Choose transaction").check()
    chosen = page.get_by_role("complementary")
    expect(chosen).to_contain_text("1 transaction, 1 change")

    follow(chosen, "Prepare undo")
    assert [row[1:] for row in cells(part(page, "Chosen"))] == [["update", "2"], ["delete", "1"]]
    expect(part(page, "Triggers")).to_contain_text("`stamp` BEFORE INSERT")
    page.get_by_role("radio", name="Bypass").check()
    expect(part(page, "Script")).to_contain_text("It fires no trigger.")
    download_and_run(page, rig)
    assert rig.my.column("SELECT concat(id, status, total) FROM orders") == ["2paid2.50", "4paid4.50", "5paid5.50"]

    follow(page.locator("main"), "Remove transaction")
    assert [row[1:] for row in cells(part(page, "Chosen"))] == [["delete", "1"]]


def test_a_table_is_stepped_through_filtered_paged_and_compared(rig, visit):
    start = shop(rig)
    rig.commit("UPDATE orders SET status = 'Shipped' WHERE id = 2")
    rig.commit("DELETE FROM orders WHERE id = 1")
    page = visit("table")
    follow(page.locator("main"), f"{rig.name}.orders")
    rows = part(page, "Rows")
    assert cells(rows)[0] == ["History", "2", "Shipped", "2.50"]
    press(page, "[")
    assert [row[1:3] for row in cells(rows)[:2]] == [["1", "paid"], ["2", "Shipped"]]
    press(page, "[")
    assert [row[1:3] for row in cells(rows)[:2]] == [["1", "paid"], ["2", "paid"]]
    press(page, "]")
    enter(page, "Contains", "shipp")
    assert cells(rows) == [["History", "2", "Shipped", "2.50"]]
    page.get_by_role("combobox", name="In").select_option("total")
    enter(page, "Contains", "shipp")
    expect(rows).to_contain_text("No row contains that.")

    # The second page is of the same moment as the first, whatever has happened since.
    page = visit("table", table=f"{rig.name}.orders")
    rig.commit("DELETE FROM orders WHERE id = 60")
    page.keyboard.press("n")
    expect(page.get_by_text("51 to 59")).to_be_visible()

    enter(page, "Compare with", str(start))
    assert cells(part(page, "Differences")) == [
        ["History", "delete", "1", "paid", "1.50"],
        ["History", "update", "2", "paid→Shipped", "2.50"],
        ["History", "delete", "60", "paid", "60.50"],
    ]
    enter(page, "At", "half past never")
    expect(page.get_by_role("alert")).to_contain_text('invalid moment "half past never"')
    enter(page, "At", "2001-01-01 09:00")
    expect(page.get_by_role("alert")).to_contain_text("Refused")

    page = visit("table", table="Orders ", at="earliest")
    assert cells(part(page, "Rows"))[0] == ["History", "1", "paid", "1.50"]


def test_a_row_shows_its_story_and_who_set_each_column(rig, visit):
    shop(rig, orders=2)
    rig.commit("UPDATE orders SET status = 'shipped' WHERE id = 2", "ALTER TABLE orders ADD note TEXT")
    rig.commit("UPDATE orders SET id = 9, note = 'moved' WHERE id = 2")
    page = visit("table", table=f"{rig.name}.orders")
    enter(page, "Key", "9")
    blame = part(page, "Who last set each column")
    assert [row[:2] for row in cells(blame)] == [
        ["id", "9"],
        ["status", "shipped"],
        ["total", "2.50"],
        ["note", "moved"],
    ]
    assert "a copy found it so" in cells(blame)[2][3]
    story = [
        ["snapshot", "Row then", "2", "paid", "2.50"],
        ["update", "Row then", "2", "paid→shipped", "2.50"],
        ["update", "Row then", "2→9", "NULL→moved", "shipped", "2.50"],
    ]
    assert [row[1:] for row in cells(part(page, "History"))] == story
    follow(part(page, "History"), "Show the newest first")
    assert [row[1:] for row in cells(part(page, "History"))] == story[::-1]
    part(page, "History").get_by_role("link", name="Row then").last.click()
    expect(blame).to_contain_text("paid")
    assert [row[:2] for row in cells(blame)] == [["id", "2"], ["status", "paid"], ["total", "2.50"]]


def test_names_and_values_stay_text_and_numbers_keep_their_digits(rig, visit):
    name = f"{MARKUP}&#%'; --"
    rig.my.run(
        f"""CREATE TABLE `{name}` (`{MARKUP}` BIGINT UNSIGNED PRIMARY KEY, `__proto__` DECIMAL(65, 30), `1` TEXT,
                                   constructor TEXT) CHARACTER SET utf8mb4""",
        "CREATE TABLE words (word VARCHAR(40) PRIMARY KEY, essay TEXT)",
    )
    rig.capture()
    rig.my.rows(f"INSERT INTO `{name.replace('%', '%%')}` VALUES (%s, %s, %s, '')", LARGEST_KEY, WIDE_DECIMAL, MARKUP)
    rig.my.rows("INSERT INTO words VALUES (%s, %s)", '{"word": 1}&x=#', "x" * 5000)
    changed = rig.commit(f"UPDATE `{name}` SET `1` = 'NULL\u202e\x1b', constructor = NULL")
    rig.commit(f"UPDATE `{name}` SET `1` = '</td>{MARKUP}'")
    table = f"{rig.name}.`{name}`"

    page = visit("overview")
    assert table in [row[0] for row in cells(part(page, "Tables"))]
    main = page.locator("main")
    follow(main, table)
    assert cells(main) == [["History", str(LARGEST_KEY), WIDE_DECIMAL, f"</td>{MARKUP}", "NULL"]]
    assert main.locator("th").all_text_contents() == ["", f"{MARKUP}key", "__proto__", "1", "constructor"]
    follow(main, "History")
    assert cells(part(page, "Who last set each column"))[0][:2] == [MARKUP, str(LARGEST_KEY)]
    assert cells(part(page, "History"))[1][4:6] == [f"{MARKUP}→NULLU+202EU+001B", "empty→NULL"]

    for view, chosen in (
        ("timeline", {"table": table}),
        ("transaction", {"seq": changed}),
        ("recover", {"seq": changed}),
    ):
        with redrawn(page):
            page.evaluate("address => location.hash = address", f"{view}?{urlencode(chosen)}")
        expect(main).to_contain_text(table)
        expect(main.locator("img")).to_have_count(0)

    page = visit("table", table=f"{rig.name}.words")
    expect(part(page, "Rows")).to_contain_text("and 1,000 more characters")
    follow(part(page, "Rows"), "History")
    assert cells(part(page, "Who last set each column"))[1][1].endswith("…" + "x" * 5000)


def test_the_timeline_zooms_and_keeps_its_time_zone_in_sight(rig, visit):
    shop(rig, orders=3)
    rig.commit("INSERT INTO orders VALUES (4, 'paid', 1)", "DO SLEEP(2)")
    rig.commit("DELETE FROM orders", "ALTER TABLE orders ADD note TEXT")
    deleted_at = rig.pg.one(
        "SELECT to_char(max(committed_at) AT TIME ZONE 'Asia/Kolkata', 'YYYY-MM-DD HH24:MI:SS') "
        "FROM mysql_cdc.changes WHERE op = 'delete'"
    )
    page = visit("timeline", timezone_id="Asia/Calcutta")
    expect(page.get_by_role("combobox", name="Time zone")).to_have_value(re.compile("Asia/(Calcutta|Kolkata)"))
    bursts = part(page, "Bursts")
    assert deleted_at in cells(bursts)[0]
    expect(page.locator(".mark[data-kind=ddl]")).to_have_count(1)

    def operations():
        settle(page)
        return sorted(bursts.locator(".badge").all_text_contents())

    assert operations() == ["alter", "delete", "insert"]
    plot = page.get_by_role("application").bounding_box()
    bar = page.locator("path[data-kind=delete]").bounding_box()
    page.mouse.move(bar["x"] + bar["width"] / 2, plot["y"] + 50)
    page.mouse.down()
    page.mouse.move(plot["x"] + plot["width"] + 20, plot["y"] + 50)
    expect(page.locator(".readout")).to_contain_text("Deletes4")
    with redrawn(page):
        page.mouse.up()
    assert operations() == ["alter", "delete"]
    with redrawn(page):
        page.go_back()
    assert operations() == ["alter", "delete", "insert"]

    page.keyboard.press("c")
    page.keyboard.press("Shift+Home")
    expect(page.locator(".readout")).to_contain_text("Inserts1Deletes4DDL1")
    press(page, "Enter")
    enter(page, "From", deleted_at)
    assert operations() == ["alter", "delete"]
    with redrawn(page):
        page.get_by_role("combobox", name="Time zone").select_option("UTC")
    assert operations() == ["alter", "delete"] and deleted_at not in cells(bursts)[0]
    enter(page, "From", "an hour ago")
    assert operations() == ["alter", "delete", "insert"]

    enter(page, "Table", "ORDERS")
    expect(page.locator(".lane-labels")).to_contain_text(f"{rig.name}.orders6")
    enter(page, "Table", "ord*")
    expect(page.get_by_role("alert")).to_contain_text("does not name one table")

    page = visit("timeline", since="2001-01-01 09:00", until="2001-01-01 10:00")
    expect(page.locator("main")).to_contain_text("Nothing changed in this range.")
    follow(page.locator("main"), "Show all of it")
    assert len(cells(part(page, "Bursts"))) == 3


def test_a_long_range_is_counted_whole_in_slices(rig, visit):
    rig.my.run("CREATE TABLE counters (id INT PRIMARY KEY, n INT)", "INSERT INTO counters VALUES (0, 0)")
    rig.my.run(*(f"CREATE TABLE small{number} (id INT PRIMARY KEY)" for number in range(9)))
    rig.capture()
    rig.my.run(*(f"INSERT INTO small{number} VALUES (1)" for number in range(9)))
    rig.my.run(*(f"INSERT INTO counters SELECT id + {2**power}, n FROM counters" for power in range(16)))
    rig.commit(*["UPDATE counters SET n = n + 1"] * 6)
    page = visit("timeline")
    labels = page.locator(".lane-labels > div").all_text_contents()
    changes = 7 * 2**16 - 1
    assert labels[:2] == [f"All tables{changes + 9:,}", f"{rig.name}.counters{changes:,}"]
    assert labels[-1] == "4 other tables4"
    expect(page.locator(".unread")).to_be_hidden()
    assert len(cells(part(page, "Bursts"))) == 11


def test_a_burst_that_the_range_cut_is_marked_before_its_undo(rig, visit):
    shop(rig, orders=2)
    first = rig.commit("DELETE FROM orders WHERE id = 1")
    second = rig.commit("DELETE FROM orders WHERE id = 2")
    page = visit("burst", first=second)
    warning = page.get_by_role("note").filter(has_text="only the later part of a longer one")
    expect(warning).to_have_count(1)
    press(page, "u")
    expect(warning).to_have_count(1)
    follow(page.locator("main"), "Find its start")
    page.keyboard.press("j")
    press(page, "Enter")
    assert parameters(page)["first"] == str(first)
    expect(warning).to_have_count(0)


def test_a_dropped_table_is_shown_and_brought_back(rig, visit):
    shop(rig, orders=3)
    rig.commit("UPDATE orders SET total = 0 WHERE id = 1")
    before = rig.mark()
    rig.commit("DROP TABLE orders")
    page = visit("overview")
    assert cells(part(page, "Tables"))[0][1] == "dropped"
    follow(part(page, "Tables"), f"{rig.name}.orders")
    assert len(cells(part(page, "Rows"))) == 3
    press(page, "2")
    page.keyboard.press("j")
    press(page, "Enter")
    expect(part(page, "Statement")).to_contain_text("DROP TABLE")
    press(page, "u")
    download_and_run(page, rig)
    rig.check_mysql(before, "the undo")


def test_trouble_shows_in_the_overview_and_as_a_gap(rig, visit):
    expect(visit("overview").locator("main")).to_contain_text("No source is captured yet.")
    shop(rig, orders=3)
    page = visit("overview")
    expect(page.locator(".figures .badge")).to_have_text("ok")
    assert cells(part(page, "Tables"))[0][:2] == [f"{rig.name}.orders", "ready"]

    # The overview follows by itself.
    rig.commit("SET binlog_format = STATEMENT", "UPDATE orders SET total = 0")
    (problem,) = rig.health()["problems"]
    expect(part(page, "Problems")).to_contain_text(problem["message"] + problem["hint"])
    expect(part(page, "Skipped events")).to_contain_text("statement_format_dml")
    expect(page.locator(".ranges i")).to_have_count(2)
    enter(page, "Name", "nothing")
    expect(part(page, "Tables")).to_contain_text("No table's name contains that.")
    press(page, "2")
    expect(page.locator(".mark[data-kind=gap]")).to_have_count(1)


def test_leaving_a_view_cancels_its_query(rig, visit):
    shop(rig, orders=1)
    page = visit("recover")
    expect(page.locator("main")).to_contain_text("Nothing is chosen.")
    waiting = "SELECT pid FROM pg_locks WHERE relation = 'mysql_cdc.changes'::regclass AND NOT granted"
    with rig.postgres.connect() as blocker:
        blocker.run("BEGIN", "LOCK mysql_cdc.changes")
        page.keyboard.press("2")
        until(lambda: rig.pg.rows(waiting), "the timeline's query")
        expect(page.locator("main").get_by_role("status")).to_contain_text("Reading")
        press(page, "4")
        until(lambda: not rig.pg.rows(waiting), "the query to be cancelled")


def test_the_browser_lets_no_text_become_markup(visit):
    page = visit("overview")
    assert "token" not in page.url and page.evaluate("document.cookie") == ""
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>bold</b>'")
