"""Like tables of many databases: joined in one, or each in a schema of its own."""

import pytest

from support.machine import until

BILL = "(id INT PRIMARY KEY, total INT, KEY (total))"


def open_tenant(rig, name, definition=BILL):
    table = f"{rig.name}_{name}.bill"
    rig.my.run(f"CREATE DATABASE {rig.name}_{name}", f"CREATE TABLE {table} {definition}")
    rig.my.run(f"INSERT INTO {table} (id, total) VALUES (1, 10), (2, 20)")


def held(rig, sink, columns, condition="true"):
    rig.sync()
    return sink.run(f"SELECT right(tenant, 1), {columns} FROM bill WHERE {condition} ORDER BY 1, 2")


@pytest.mark.parametrize("mode", ["mirror", "history"])
def test_tenants_share_a_table_while_they_migrate_one_by_one(rig, add_mirror, mode):
    def after(tenant, statement, columns):
        rig.my.run(f"USE {rig.name}_{tenant}", statement)
        return held(rig, sink, columns, "id = 1" + " AND to_seq IS NULL" * (mode == "history"))

    for name in "ab":
        open_tenant(rig, name)
    rig.capture(include=[f"{rig.name}_*.*"])
    sink = add_mirror(options={"database_column": "tenant", "mode": mode})
    assert after("a", "UPDATE bill SET total = 11", "total") == [("a", 11), ("b", 10)]
    assert after("a", "ALTER TABLE bill ADD paid INT DEFAULT 4", "paid") == [("a", 4), ("b", None)]
    assert after("b", "ALTER TABLE bill ADD paid BIGINT DEFAULT 5000000000", "paid") == [("a", 4), ("b", 5000000000)]
    assert after("a", "ALTER TABLE bill CHANGE total net INT", "total, net") == [("a", None, 11), ("b", 10, None)]
    assert after("b", "ALTER TABLE bill DROP PRIMARY KEY", "id") == [("a", 1), ("b", 1)]
    assert after("b", "INSERT INTO bill (id) VALUES (1)", "id") == [("a", 1), ("b", 1), ("b", 1)]
    assert after("b", "DELETE FROM bill WHERE total = 10", "total") == [("a", None), ("b", None)]
    assert after("a", "TRUNCATE bill", "id") == [("b", 1)]
    open_tenant(rig, "c", "(id INT PRIMARY KEY, total DECIMAL(6, 2))")
    assert after("c", f"DROP DATABASE {rig.name}_b", "total") == [("c", 10)]


def test_a_second_table_of_a_name_is_refused_alone_until_each_database_has_a_schema(rig, add_mirror):
    for name in "ab":
        open_tenant(rig, name)
    rig.capture(include=[f"{rig.name}_*.*"])
    sink = add_mirror()
    sink.wait_for_error("already exists", "The sink keeps")
    assert sink.run("SELECT count(*) FROM bill") == [(2,)]
    sink.alter(rename={"*": "*"})
    rig.sync()
    assert sink.run(f"SELECT count(*) FROM {rig.name}_a.bill, {rig.name}_b.bill") == [(4,)]
    sink.drop()
    sink.run(f"DROP SCHEMA {rig.name}_a, {rig.name}_b CASCADE")


def test_each_tenant_is_loaded_again_after_their_table_was_dropped(rig, add_mirror):
    for name in "ab":
        open_tenant(rig, name)
    rig.capture(include=[f"{rig.name}_*.*"])
    sink = add_mirror(options={"database_column": "tenant"})
    rig.sync()
    sink.run("DROP TABLE bill")
    rig.my.run(f"UPDATE {rig.name}_a.bill SET total = 11")
    until(lambda: sink.tables() == ["bill"], "the table to be made again")
    assert held(rig, sink, "total", "id = 1") == [("a", 11), ("b", 10)]


def test_a_tenant_that_changes_the_case_of_a_name_leaves_the_column_of_the_others(rig, add_mirror):
    for name in "ab":
        open_tenant(rig, name)
    rig.capture(include=[f"{rig.name}_*.*"])
    sink = add_mirror(options={"database_column": "tenant"})
    rig.sync()
    rig.my.run(f"ALTER TABLE {rig.name}_a.bill CHANGE total Total INT", f"UPDATE {rig.name}_b.bill SET total = 5")
    assert held(rig, sink, 'total, "Total"', "id = 1") == [("a", None, 10), ("b", 5, None)]
    rig.my.run(f"ALTER TABLE {rig.name}_b.bill CHANGE total Total INT")
    assert held(rig, sink, "bill.*", "id = 1") == [("a", f"{rig.name}_a", 1, 10), ("b", f"{rig.name}_b", 1, 5)]
