"""The views `changes` and `transactions`: what they push down, their order, and the snapshot in which they read."""

import pytest

from support.bank import numbers, open_accounts
from support.client import FORBIDDEN, raises
from support.machine import until

ACCOUNTS = 3000
# OFFSET 0 keeps conditions and order from reaching the scan.
UNPUSHED = "(SELECT * FROM mysql_cdc.{} OFFSET 0) AS unpushed"


@pytest.fixture
def busy(rig, rig_on):
    """Two sources, each with a copy, transactions of several sizes, a change of key and DDL."""
    for each in (rig_on(rig.mysql), rig):
        open_accounts(each, ACCOUNTS)
        each.my.run("CREATE TABLE note (id INT PRIMARY KEY)")
        each.capture()
        for step in range(20):
            each.my.run(
                "BEGIN",
                f"UPDATE account SET moves = moves + 1 WHERE id <= {step}",
                *[f"INSERT INTO note VALUES ({step})"] * (step % 3 == 0),
                "COMMIT",
            )
        each.my.run("UPDATE note SET id = id + 100", "ALTER TABLE note ADD n INT", "DELETE FROM note WHERE id < 105")
        each.sync()
    return rig


def scans(pg, query, options="ANALYZE"):
    """The foreign scans in the query's plan."""

    def walk(node):
        yield from [node] * (node["Node Type"] == "Foreign Scan")
        for child in node.get("Plans", []):
            yield from walk(child)

    return list(walk(pg.one(f"EXPLAIN ({options}, FORMAT JSON) {query}")[0]["Plan"]))


def rows_read(scan):
    return scan["Actual Rows"] + scan.get("Rows Removed by Filter", 0)


def check_pushed(pg, view, column, condition, most_in_vain=0):
    query = f"SELECT * FROM mysql_cdc.{view} WHERE {condition}"
    expected = pg.rows(f"SELECT * FROM {UNPUSHED.format(view)} WHERE {condition}")
    assert sorted(pg.rows(query), key=str) == sorted(expected, key=str), condition
    (scan,) = scans(pg, query)
    assert column in scan.get("Pushed Keys", ""), condition
    assert rows_read(scan) - len(expected) <= most_in_vain, condition
    return len(expected)


def test_conditions_are_pushed_down_and_change_no_result(busy):
    pg, name = busy.pg, busy.name
    txn, at = pg.rows("SELECT txn, committed_at FROM mysql_cdc.transactions WHERE source = %s AND updates = 9", name)[0]
    shared = [
        ("source", f"source = '{name}'"),
        ("source", f"source IN ('{name}', 'absent', NULL)"),
        ("txn", f"source = '{name}' AND txn = {txn}"),
        ("txn", f"source = '{name}' AND txn IN ({txn}, {txn + 9}, {txn})"),
        ("txn", f"source = '{name}' AND {txn} >= txn AND txn >= {txn - 8}"),
        ("committed_at", f"committed_at = '{at}'"),
        ("committed_at", f"committed_at >= '{at}'"),
        ("committed_at", f"committed_at BETWEEN now() - interval '1 hour' AND '{at}'"),
        ("committed_at", f"committed_at >= '{at}'::timestamptz::timestamp AND committed_at < 'infinity'"),
        ("committed_at", f"committed_at >= '{at}' AND committed_at < current_date + 2"),
    ]
    own = {
        "changes": [
            ("seq", f"seq = {txn}"),
            ("seq", f"seq = (SELECT {txn}::smallint)"),
            ("seq", f"seq = ANY ('{{{txn}, 7, 8, -1, 9223372036854775807}}')"),
            ("seq", f"seq BETWEEN {txn} AND {txn + 20}"),
            ("table_name", f"table_name = '{name}.note'"),
        ],
        "transactions": [
            ("tables", f"'{name}.note' = ANY (tables)"),
            ("tables", f"tables && '{{{name}.note, absent}}'"),
        ],
    }
    pg.run("SET timezone = 'Asia/Kolkata'")
    for view, conditions in own.items():
        for column, condition in shared + conditions:
            assert check_pushed(pg, view, column, condition) > 0, condition
        assert check_pushed(pg, view, "txn", f"source = '{name}' AND txn > {txn}", most_in_vain=9) > 0
        assert check_pushed(pg, view, "txn", "txn = (SELECT NULL::bigint)") == 0
        assert check_pushed(pg, view, "committed_at", "committed_at < current_date - 2") == 0
        assert check_pushed(pg, view, "source", "source = 'absent'") == 0
    for view, condition in [
        ("changes", f"table_name > '{name}.b'"),
        ("changes", f"seq <> {txn} AND seq < ALL ('{{9, 20}}')"),
        ("changes", f"seq = {txn} OR op = 'ddl'"),
        ("transactions", f"'{name}.note' = ANY (tables) AND '{name}.account' = ANY (tables)"),
        ("transactions", f"tables = '{{{name}.note}}'"),
        ("transactions", f"'{name}.b' < ANY (tables)"),
    ]:
        count = "SELECT count(*) FROM {} WHERE {}"
        expected = pg.one(count.format(UNPUSHED.format(view), condition))
        assert pg.one(count.format(f"mysql_cdc.{view}", condition)) == expected > 0, condition


def test_order_estimates_and_joins_need_no_statistics(busy):
    pg = busy.pg
    for view, order in [
        ("changes", "seq"),
        ("changes", "seq DESC"),
        ("changes", "committed_at DESC, seq DESC"),
        ("changes", "txn, seq"),
        ("transactions", "txn DESC"),
        ("transactions", "committed_at"),
    ]:
        query = f"SELECT {order.replace(' DESC', '')} FROM {{}} ORDER BY {order}"
        assert pg.rows(query.format(f"mysql_cdc.{view}")) == pg.rows(query.format(UNPUSHED.format(view))), order
        (scan,) = scans(pg, query.format(f"mysql_cdc.{view}") + " LIMIT 10")
        assert (scan["Pushed Order"], rows_read(scan)) == (order, 10)
    mixed = "SELECT txn, seq FROM {} ORDER BY txn DESC, seq"
    assert pg.rows(mixed.format("mysql_cdc.changes")) == pg.rows(mixed.format(UNPUSHED.format("changes")))

    ends = f"SELECT min(seq), max(seq) FROM mysql_cdc.changes WHERE source = '{busy.name}'"
    assert pg.rows(ends) == [(1, busy.sync())]
    assert [rows_read(scan) for scan in scans(pg, ends)] == [1, 1]

    for condition in ("true", "seq > 2900", "committed_at > now() - interval '1 hour'", f"source = '{busy.name}'"):
        (scan,) = scans(pg, f"SELECT * FROM mysql_cdc.changes WHERE {condition}")
        assert scan["Plan Rows"] == pytest.approx(scan["Actual Rows"], rel=0.1), condition

    pg.run("CREATE TEMP TABLE wanted AS SELECT source, txn FROM mysql_cdc.transactions WHERE updates = 5")
    pg.run("ANALYZE wanted")
    join = "SELECT source, seq FROM wanted JOIN {} USING (source, txn) ORDER BY 1, 2"
    assert pg.rows(join.format("mysql_cdc.changes")) == pg.rows(join.format(UNPUSHED.format("changes"))) != []
    (scan,) = scans(pg, join.format("mysql_cdc.changes"))
    assert (scan["Actual Loops"], rows_read(scan)) == (2, 5)

    pg.run("SET plan_cache_mode = force_generic_plan")
    pg.run("PREPARE page AS SELECT seq FROM mysql_cdc.changes WHERE source = $1 AND seq > $2 ORDER BY seq LIMIT 2")
    for last in (5, 2000):
        assert pg.column(f"EXECUTE page ('{busy.name}', {last})") == [last + 1, last + 2]
        assert [rows_read(scan) for scan in scans(pg, f"EXECUTE page ('{busy.name}', {last})")] == [3]


def test_each_column_reads_alone_as_in_the_whole_row(busy):
    for view in ("changes", "transactions", "_history"):
        whole = busy.pg.column(f"SELECT to_jsonb(v) FROM mysql_cdc.{view} v WHERE txn > {ACCOUNTS}")
        for column in whole[0]:
            alone = busy.pg.column(f'SELECT to_jsonb("{column}") FROM mysql_cdc.{view} WHERE txn > {ACCOUNTS}')
            assert alone == [row[column] for row in whole], column
    from_changes = """
        SELECT source, txn, committed_at, position, gtid, connection_id, array_agg(DISTINCT table_name),
               count(*) FILTER (WHERE op = 'insert'), count(*) FILTER (WHERE op = 'update'),
               count(*) FILTER (WHERE op = 'delete'), NULL, min(ddl_kind)
        FROM mysql_cdc.changes WHERE origin = 'binlog' GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 2"""
    assert busy.pg.rows("SELECT * FROM mysql_cdc.transactions ORDER BY 1, 2") == busy.pg.rows(from_changes)
    stored = "SELECT seq, txn, image FROM mysql_cdc.history WHERE op IN ('i', 'u', 'k', 's') ORDER BY source_id, seq"
    shown = "SELECT seq, txn, after FROM mysql_cdc.changes WHERE after IS NOT NULL"
    assert sorted(busy.pg.rows(stored), key=str) == sorted(busy.pg.rows(shown), key=str)


def test_a_snapshot_is_changed_by_neither_capture_nor_pruning(rig):
    open_accounts(rig, 100)
    rig.capture()
    rig.commit("UPDATE account SET moves = 1")
    views = [f"SELECT * FROM mysql_cdc.{view}" for view in ("changes", "transactions", "coverage")]
    with rig.postgres.connect() as reader:
        reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
        before = [reader.rows(view) for view in views]
        reader.run("DECLARE open CURSOR FOR SELECT * FROM mysql_cdc.changes")
        first = reader.rows("FETCH 3 FROM open")
        rig.commit("DELETE FROM account", f"INSERT INTO account SELECT n, 0, 0 FROM {numbers(5)}")
        rig.call("prune", "latest")
        until(lambda: rig.pg.one("SELECT count(*) FROM mysql_cdc._history") == 5, "the space to be freed", 30)
        assert first + reader.rows("FETCH ALL FROM open") == before[0]
        assert [reader.rows(view) for view in views] == before
        reader.run("COMMIT")
        assert reader.rows(views[0]) == reader.rows(views[1]) == []


def test_only_the_views_lead_to_the_foreign_tables(rig, new_role):
    open_accounts(rig, 3)
    rig.capture()
    admin = new_role(rig, "admin", "IN ROLE mysql_cdc_admin")
    assert admin.one("SELECT count(*) FROM mysql_cdc.changes WHERE op = 'snapshot'") == 3
    assert admin.column("SELECT name FROM mysql_cdc.sources") == [rig.name]
    for statement in (
        "TABLE mysql_cdc._changes",
        "DELETE FROM mysql_cdc.changes",
        "CREATE SERVER own FOREIGN DATA WRAPPER mysql_cdc_views",
    ):
        with raises(FORBIDDEN):
            admin.run(statement)
