"""Cascades into a table that has no base yet: only the children that are already stored can be found."""

import pytest

from support.bank import Totals, hold_copy, numbers
from support.client import REFUSED, raises
from support.machine import until

ROWS = 60_000


@pytest.fixture
def flavor():
    """Without GTIDs a row lock holds a copy, and cascades are not logged."""
    return "mysql80"


def wait_for_some_rows(rig, table):
    query = "SELECT 1 FROM mysql_cdc.changes_since(0, tables => ARRAY[%s]) LIMIT 1"
    until(lambda: rig.pg.rows(query, table), "the first chunk")


def test_children_whose_keys_move_behind_the_copy_are_not_lost(rig):
    rig.my.run(
        "CREATE TABLE parent (id INT PRIMARY KEY)",
        "CREATE TABLE child (id INT, n INT, PRIMARY KEY (id, n), FOREIGN KEY (id) REFERENCES parent (id)"
        " ON UPDATE CASCADE)",
        f"INSERT INTO parent SELECT n FROM {numbers(ROWS // 100)}",
        f"INSERT INTO child SELECT n DIV 100, n MOD 100 FROM {numbers(ROWS)}",
    )
    with rig.mysql.connect(rig.name) as holder:
        hold_copy(holder, f"SELECT * FROM child WHERE id = {ROWS // 200} AND n = 0 FOR UPDATE")
        rig.add_source()
        wait_for_some_rows(rig, "child")
        rig.my.run(f"UPDATE parent SET id = -id WHERE id > {ROWS // 100 - 5}")
        holder.run("COMMIT")
    rig.sync()
    Totals.take(rig, "child").check(rig)


@pytest.mark.parametrize("leaves_orphans", [False, True])
def test_a_tree_is_copied_while_it_takes_deletes(rig, leaves_orphans):
    rig.my.run(
        "CREATE TABLE tree (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE)",
        f"INSERT INTO tree SELECT n, 0 FROM {numbers(ROWS)} ORDER BY n",
        f"UPDATE tree SET up = id - 1 WHERE id = {ROWS - 1}",
    )
    with rig.mysql.connect(rig.name) as holder:
        hold_copy(holder, f"SELECT * FROM tree WHERE id = {ROWS // 2} FOR UPDATE")
        rig.add_source()
        wait_for_some_rows(rig, "tree")
        # Row 1 is stored by now, and the row between it and the one deleted is not.
        rig.my.run(*[f"UPDATE tree SET up = {ROWS - 1} WHERE id = 1"] * leaves_orphans)
        rig.my.run(*(f"DELETE FROM tree WHERE id = {ROWS - n}" for n in range(2, 12)))
        holder.run("COMMIT")
    rig.sync()
    Totals.take(rig, "tree").check(rig)
    repairs = rig.feed(where="origin = 'repair'")
    assert [change["key"] for change in repairs] == [{"id": 1}] * leaves_orphans


@pytest.mark.parametrize("snapshot", [False, True])
def test_children_that_were_never_seen_are_a_gap_and_are_not_undone_in_silence(rig, snapshot):
    before = rig.play(
        "CREATE TABLE parent (id INT PRIMARY KEY)",
        "CREATE TABLE child (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES parent (id) ON DELETE CASCADE)",
        "INSERT INTO parent VALUES (1)",
        "INSERT INTO child VALUES (1, 1)",
    )
    rig.my.run("DELETE FROM parent")
    rig.capture(start_at=before.position, snapshot=snapshot)
    delete, gap = rig.feed()
    assert (delete["op"], gap["op"], gap["table_name"], gap["txn"]) == (
        "delete",
        "gap",
        f"{rig.name}.child",
        delete["txn"],
    )
    with raises(REFUSED, "child"):
        rig.script("undo_transaction", int(delete["seq"]))
    rig.run_script(rig.script("undo_transaction", int(delete["seq"]), ["parent"]))
    assert rig.my.column("SELECT id FROM parent") == [1]
