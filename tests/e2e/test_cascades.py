"""What the feed shows of a cascade, and cascades that pass through tables which are not captured."""

import pytest

from support.settings import on_any, on_each


@pytest.fixture
def family(rig):
    references = "up INT, FOREIGN KEY (up) REFERENCES {} (id) ON DELETE CASCADE"
    rig.my.run(
        "CREATE TABLE parent (id INT PRIMARY KEY)",
        f"CREATE TABLE child (id INT PRIMARY KEY, {references.format('parent')})",
        f"CREATE TABLE grandchild (id INT PRIMARY KEY, {references.format('child')})",
        "INSERT INTO parent VALUES (1), (2)",
        "INSERT INTO child VALUES (10, 1), (20, 2)",
        "INSERT INTO grandchild VALUES (100, 10), (200, 20)",
    )


pytestmark = pytest.mark.usefixtures("family")


@on_each()
def test_each_child_is_deleted_once_in_the_parents_transaction(rig, flavor):
    start = rig.capture()
    rig.my.run("DELETE FROM parent WHERE id = 1")
    rig.check_latest()
    changes = sorted(rig.feed(start), key=lambda change: change["key"]["id"])
    assert [(change["op"], change["key"]["id"]) for change in changes] == [("delete", id) for id in (1, 10, 100)]
    assert len({change["txn"] for change in changes}) == 1
    if flavor != "mysql96":  # which logs them
        assert [change["origin"] for change in changes] == ["binlog", "cascade", "cascade"]


@on_any()
@pytest.mark.parametrize("excluded", ["parent", "child"])
def test_a_cascade_through_an_excluded_table(rig, excluded):
    start = rig.capture(exclude=[f"*.{excluded}"])
    marks = [rig.mark(), rig.play("DELETE FROM parent WHERE id = 1")]
    rig.sync()
    for mark in marks:
        del mark.tables[f"{rig.name}.`{excluded}`"]
        rig.check(mark)
    assert f"{rig.name}.{excluded}" not in {change["table_name"] for change in rig.feed(start)}
    if excluded == "parent":
        assert [change["op"] for change in rig.feed(start)] == ["delete", "delete"]


@on_each("mysql57", "mysql84", "mariadb")
@pytest.mark.parametrize("excluded, binlog_format", [("nothing", "ROW"), ("child", "ROW"), ("parent", "STATEMENT")])
def test_a_cascade_through_a_table_whose_schema_is_not_known_is_not_missed(rig, new_user, excluded, binlog_format):
    """The last `ALTER` hides what `child` was before it, while the new table is known from its creation."""
    start = rig.play("ALTER TABLE child ADD spare INT")
    rig.my.run(
        "CREATE TABLE newborn (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES child (id) ON DELETE CASCADE)",
        "INSERT INTO newborn VALUES (1, 10)",
    )
    deleted = rig.play(f"SET binlog_format = {binlog_format}", "DELETE FROM parent WHERE id = 1")
    rig.my.run("ALTER TABLE child DROP spare")
    rig.capture(start_at=start.position, exclude=[f"*.{excluded}"], user=new_user(rig, "SELECT, TRIGGER ON *.*"))
    assert not rig.answers("newborn", deleted.position)
    assert rig.as_of("newborn") == []


@on_any()
def test_a_cascade_from_another_database(rig):
    outside = f"{rig.name}_outside"
    rig.my.run(f"CREATE DATABASE {outside}", f"RENAME TABLE parent TO {outside}.parent")
    rig.capture()
    rig.my.run(f"DELETE FROM {outside}.parent WHERE id = 1", "SET foreign_key_checks = 0", f"DROP DATABASE {outside}")
    rig.check_latest()
