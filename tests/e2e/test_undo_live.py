"""Undo of chosen changes on a live system: cascades, traffic and triggers."""

import pytest

from support.client import BAD_INPUT, REFUSED, raises
from support.settings import on_any, on_each
from support.undo import accident, apply, despite_errors, open_shop, seqs, through_client

TAKES_STOCK = [
    "CREATE TABLE stock (n INT)",
    "INSERT INTO stock VALUES (1000)",
    "CREATE TRIGGER take AFTER INSERT ON orders FOR EACH ROW UPDATE stock SET n = n - 1",
    "CREATE TRIGGER stamp BEFORE UPDATE ON customer FOR EACH ROW SET NEW.name = CONCAT(NEW.name, '!')",
]


@on_each("mysql84", "mysql96")
def test_a_chosen_change_brings_its_cascades_and_no_others(rig):
    open_shop(rig)
    chosen = accident(
        rig, "DELETE FROM customer WHERE id IN (2, 3, 4)", where="table_name LIKE '%%customer' AND key->>'id' = '3'"
    )
    assert apply(rig, rig.script("undo_changes", chosen)) == {
        "customer": (1, 0, ""),
        "orders": (15, 0, ""),
        "item": (8, 0, ""),
    }
    assert rig.my.column("SELECT DISTINCT customer FROM orders WHERE customer < 6 ORDER BY 1") == [1, 3, 5]


@on_each()
def test_no_trigger_spoils_an_undo_whoever_runs_it(rig, new_user):
    open_shop(rig, *TAKES_STOCK)
    writer = new_user(rig, f"SELECT, INSERT, UPDATE, DELETE ON {rig.name}.*")
    good = rig.mark()
    deletes = accident(rig, "DELETE FROM customer WHERE id = 2")
    updates = accident(rig, "UPDATE customer SET mail = NULL")
    harmless = accident(rig, "UPDATE orders SET total = 0", "INSERT INTO log VALUES ('oops', 3)")
    assert "stop" not in despite_errors(rig, rig.script("undo_changes", harmless), writer)
    assert rig.my.one("SELECT MIN(total) > 0 FROM orders")
    bad = rig.mark()
    for chosen, table in ((deletes, "orders"), (updates, "customer")):
        script = rig.script("undo_changes", chosen)
        for user in (writer, "root"):
            said = despite_errors(rig, script, user)
            assert f"rolled back: {rig.name}.{table}" in said
            assert "triggers => 'bypass'" in said
            rig.check_mysql(bad, f"the script of {user}")
    assert "trigger stamp" in said
    apply(rig, rig.script("undo_changes", deletes + updates, triggers="bypass"))
    rig.check_mysql(good, "bypass")
    rig.check_untroubled()


def test_triggers_fire_on_request(rig):
    open_shop(rig, *TAKES_STOCK)
    apply(rig, rig.script("undo_changes", accident(rig, "DELETE FROM orders WHERE id > 140"), triggers=" Fire"))
    assert rig.my.one("SELECT n FROM stock") == 990


@on_any()
def test_skip_is_decided_as_the_script_runs(rig):
    open_shop(rig)
    chosen = accident(
        rig,
        "UPDATE orders SET total = 0 WHERE customer = 1",
        "UPDATE orders SET total = 9 WHERE id = 10",
        "DELETE FROM customer WHERE id IN (2, 3)",
        "INSERT INTO customer VALUES (11, 'new', NULL), (12, 'new', NULL)",
    )
    script = rig.script("undo_changes", chosen, on_conflict="skip")
    rig.my.run(
        "UPDATE orders SET total = 0 WHERE id = 10",
        "UPDATE orders SET status = 1 WHERE id = 20",
        "DELETE FROM orders WHERE id = 30",
        "INSERT INTO customer VALUES (13, 'taker', 'M2')",
    )
    printed = apply(rig, script)
    assert printed["customer"] == (3, 1, "(id=2)")
    assert {"(id=10)", "(id=30)", "(id=1)", "(id=141)"} <= set(printed["orders"][2].split(","))
    assert rig.my.rows("SELECT id, status, total > 0 FROM orders WHERE id IN (1, 2, 10, 20, 30) ORDER BY id") == [
        (2, 0, 1),
        (10, 0, 0),
        (20, 1, 1),
    ]


def test_an_inserted_parent_that_has_got_children_is_skipped(rig):
    open_shop(rig)
    chosen = accident(rig, "INSERT INTO customer VALUES (11, 'a', NULL), (12, 'b', NULL)")
    script = rig.script("undo_changes", chosen, on_conflict="skip")
    rig.my.run("INSERT INTO orders (customer) VALUES (12)")
    assert apply(rig, script) == {"customer": (1, 1, "(id=12)")}


@on_any()
def test_a_script_that_stops_names_the_table_the_key_and_the_cause(rig):
    open_shop(rig)
    script = rig.script("undo_changes", accident(rig, "UPDATE orders SET total = 0", "DELETE FROM log"))
    later = rig.play("UPDATE orders SET total = 5 WHERE id = 77")
    for options in ([], ["--force"]):
        done = through_client(rig, script, *options)
        assert f"rolled back: {rig.name}.orders: a row has changed since, or is gone: (id=77)" in done.stdout
        assert "ERROR 1231" in done.stderr
        rig.check_mysql(later, "the stopped script")


@on_any()
@pytest.mark.parametrize("triggers", ["refuse", "bypass"])
def test_a_column_that_updates_itself_is_no_conflict(rig, triggers):
    rig.my.run(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, at DATETIME(6) ON UPDATE NOW(6))",
        "INSERT INTO t VALUES (1, 1, 1, '2020-01-01'), (2, 2, 2, '2020-01-01')",
    )
    rig.capture()
    chosen = accident(rig, "UPDATE t SET a = 0", "UPDATE t SET a = 7")
    rig.commit("UPDATE t SET b = 5 WHERE id = 2")
    assert rig.call("undo_conflicts", chosen) == []
    apply(rig, rig.script("undo_changes", chosen, triggers=triggers))
    assert rig.my.rows("SELECT a, b, YEAR(at) = 2020 FROM t ORDER BY id") == [(1, 1, 1), (2, 5, 0)]


def test_conflicts_name_each_value_and_the_change_that_did_it(rig):
    open_shop(rig)
    chosen = accident(rig, "UPDATE orders SET total = 0, note = 'x' WHERE id > 147", "DELETE FROM item WHERE id = 1")
    later = accident(
        rig,
        "UPDATE orders SET total = 55, status = 1 WHERE id = 148",
        "DELETE FROM orders WHERE id = 149",
        "INSERT INTO item (id, orders, amount) VALUES (1, 1, 1)",
        "UPDATE orders SET id = 999 WHERE id = 150",
    )
    found = sorted(rig.call("undo_conflicts", chosen), key=lambda conflict: conflict[5])
    assert [(key["id"], column, seq) for _, key, column, _, _, seq in found] == [
        (148, "total", later[0]),
        (149, None, later[1]),
        (1, None, later[2]),
    ]
    assert (found[0][3:5], found[1][4], found[2][3]) == ((0, 55), None, None)
    with raises(REFUSED, '"id": 148'):
        rig.script("undo_changes", chosen)
    apply(rig, rig.script("undo_changes", chosen, on_conflict="skip", triggers="bypass"))
    assert rig.my.rows("SELECT id, total, note FROM orders WHERE id > 147") == [
        (148, 55, "x"),
        (999, 150.25, "a long note 150"),
    ]


def test_unique_values_that_were_swapped_or_shifted_come_back(rig):
    start = open_shop(rig)
    good = rig.mark()
    rig.my.run(
        "UPDATE customer SET mail = 'spare' WHERE id = 1",
        "UPDATE customer SET mail = 'M1' WHERE id = 2",
        "UPDATE customer SET mail = 'm2' WHERE id = 1",
        "UPDATE item SET id = id + 1 ORDER BY id DESC",
    )
    rig.sync()
    apply(rig, rig.script("undo_sql", start))
    rig.check_mysql(good, "undo_sql")


def test_bad_arguments_are_named(rig):
    start = open_shop(rig)
    good = rig.mark()
    position = rig.play("DELETE FROM log").position
    chosen = seqs(rig, start)
    with raises(BAD_INPUT, "empty"):
        rig.pg.run("SELECT mysql_cdc.undo_changes('{}')")
    with raises(BAD_INPUT, "last seq"):
        rig.script("undo_changes", [10**12])
    with raises(BAD_INPUT, "bypass"):
        rig.script("undo_changes", chosen, triggers="off")
    apply(rig, rig.script("undo_transaction", position))
    rig.check_mysql(good, "the undo of a position")
