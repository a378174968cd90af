"""Undo of DDL, and across it."""

import pytest

from support.client import BAD_INPUT, REFUSED, raises
from support.settings import on_any, on_each
from support.undo import SHOP, accident, apply, definitions, open_shop, through_client

ACCIDENTS = {
    "drop": "DROP TABLE item, log",
    "database": "DROP DATABASE {db}",
    "truncate": "TRUNCATE log",
    "columns": "ALTER TABLE orders DROP note, DROP total",
    "generated": "ALTER TABLE item DROP twice, DROP amount",
    "reference": "ALTER TABLE orders DROP FOREIGN KEY buyer, DROP customer",
    "unique": "ALTER TABLE customer DROP mail",
    "keyless": "ALTER TABLE log DROP level",
    "partition": "ALTER TABLE visit DROP PARTITION old",
    "narrowed": "ALTER TABLE orders MODIFY note VARCHAR(5) CHARACTER SET latin1, MODIFY total INT",
    "converted": "ALTER TABLE customer MODIFY name INT",
}


@pytest.mark.parametrize("name", ACCIDENTS)
@on_any()
def test_what_ddl_lost_comes_back_once_however_often_the_script_runs(rig, name):
    open_shop(rig)
    good, defined = rig.mark(), definitions(rig)
    script = rig.script("undo_changes", accident(rig, ACCIDENTS[name].format(db=rig.name), where="op = 'ddl'"))
    # The first run is cut off before its commit, and the third finds nothing to do.
    through_client(rig, script[: next(n for n, statement in enumerate(script) if '"COMMIT"' in statement)])
    for _ in range(2):
        apply(rig, script)
        rig.check_mysql(good, name)
        assert definitions(rig) == defined
    rig.check_latest()


@on_each("mysql57", "mysql96", "mariadb")
def test_a_range_with_several_losses_and_changes_is_undone(rig):
    start = open_shop(rig)
    good, defined = rig.mark(), definitions(rig)
    accident(rig, "UPDATE orders SET note = 'a wrong note' WHERE id < 9", ACCIDENTS["narrowed"])
    accident(rig, "ALTER TABLE log MODIFY line CHAR(3)", ACCIDENTS["partition"])
    accident(rig, ACCIDENTS["unique"], "DELETE FROM customer WHERE id = 2", "TRUNCATE item", "DROP TABLE item")
    accident(rig, "CREATE TABLE scratch (n INT)", "INSERT INTO scratch VALUES (1)", "DROP TABLE scratch")
    apply(rig, rig.script("undo_sql", start))
    rig.check_mysql(good, "undo_sql")
    assert definitions(rig) == defined


def test_what_was_written_since_stays(rig):
    open_shop(rig)
    chosen = accident(rig, "ALTER TABLE orders DROP note", "ALTER TABLE customer MODIFY name VARCHAR(4) NOT NULL")
    rig.commit(
        "ALTER TABLE orders ADD note VARCHAR(40) CHARACTER SET latin1 DEFAULT 'none'",
        "UPDATE orders SET note = 'by hand' WHERE id = 141",
        "UPDATE orders SET id = 500 WHERE id = 142",
        "DELETE FROM orders WHERE id = 143",
        "INSERT INTO orders (id, customer) VALUES (143, 1)",
        "UPDATE customer SET name = 'Ada' WHERE id = 1",
    )
    script = rig.script("undo_changes", chosen)
    rig.my.run("UPDATE customer SET name = 'Bo' WHERE id = 2")
    assert apply(rig, script)["customer"] == (8, 1, "(id=2)")
    assert rig.my.column("SELECT name FROM customer WHERE id < 4 ORDER BY id") == ["Ada", "Bo", "name 3"]
    notes = rig.my.column("SELECT note FROM orders WHERE id IN (141, 143, 144, 500) ORDER BY id")
    assert notes == ["by hand", "none", "a long note 144", "a long note 142"]


def test_a_key_that_was_used_again_after_a_drop_is_a_conflict(rig):
    rig.my.run("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT)", "INSERT INTO t (n) VALUES (1), (2), (3)")
    rig.capture()
    chosen = accident(rig, "DROP TABLE t")
    rig.commit("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT)", "INSERT INTO t (n) VALUES (1), (9)")
    with raises(REFUSED, '{"id": 2}.'):
        rig.script("undo_changes", chosen)
    assert apply(rig, rig.script("undo_changes", chosen, on_conflict="skip")) == {"t": (1, 1, "(id=2)")}
    assert rig.my.column("SELECT n FROM t ORDER BY id") == [1, 9, 3]


@on_any()
@pytest.mark.parametrize("statement", ["DROP TABLE item", "DROP TRIGGER more"])
def test_dropped_triggers_come_back_after_the_rows(rig, statement):
    open_shop(rig)
    rig.commit("CREATE TRIGGER more BEFORE INSERT ON item FOR EACH ROW BEGIN SET NEW.amount = NEW.amount + 1; END")
    good, defined = rig.mark(), definitions(rig)
    script = rig.script("undo_changes", accident(rig, statement))
    assert "creates the trigger more" in script[0]
    for _ in range(2):
        apply(rig, script)
    rig.check_mysql(good, "the undo")
    assert definitions(rig) == defined


@on_any()
@pytest.mark.parametrize("shadow", ["_customer_gho", "copy"])
def test_an_undo_follows_its_table_through_an_online_schema_change(rig, shadow):
    rig.my.run(SHOP[0], SHOP[5])
    rig.capture()
    chosen = accident(rig, "UPDATE customer SET name = 'x' WHERE id < 4", "DELETE FROM customer WHERE id = 9")
    rig.commit(
        f"CREATE TABLE {shadow} LIKE customer",
        f"ALTER TABLE {shadow} CHANGE name title VARCHAR(30) NOT NULL, ADD city CHAR(4) DEFAULT 'Oslo'",
        f"INSERT INTO {shadow} (id, title, mail) SELECT * FROM customer",
        f"RENAME TABLE customer TO _customer_del, {shadow} TO customer",
        "DROP TABLE _customer_del",
        "UPDATE customer SET title = 'later' WHERE id = 3",
        "RENAME TABLE customer TO client",
    )
    assert [(key["id"], column) for _, key, column, *_ in rig.call("undo_conflicts", chosen)] == [(3, "title")]
    apply(rig, rig.script("undo_changes", chosen, on_conflict="skip"))
    restored = rig.my.rows("SELECT title, city FROM client WHERE id IN (1, 3, 9) ORDER BY id")
    assert restored == [("name 1", "Oslo"), ("later", "Oslo"), ("name 9", "Oslo")]


@pytest.mark.parametrize(
    "later, advice",
    [
        ("TRUNCATE item", "its seq too"),
        ("DROP TABLE item", "its seq too"),
        ("ALTER TABLE item MODIFY amount FLOAT", ""),
    ],
)
def test_a_change_behind_a_later_loss_is_undone_only_with_it(rig, later, advice):
    open_shop(rig)
    good = rig.mark()
    update, loss = accident(rig, "UPDATE item SET amount = 0 WHERE id = 1"), accident(rig, later)
    with raises(REFUSED, advice):
        rig.script("undo_changes", update)
    apply(rig, rig.script("undo_changes", update + loss))
    rig.check_mysql(good, "the undo of both")


def test_rows_that_were_never_held_are_refused_and_block_nothing_else(rig):
    rig.my.run(*SHOP)
    rig.capture(snapshot=False)
    good = rig.mark()
    update = accident(rig, "UPDATE orders SET total = 0")
    apply(rig, rig.script("undo_changes", update))
    rig.check_mysql(good, "the undo")
    for statement in ("TRUNCATE log", "DELETE FROM customer WHERE id = 1"):
        with raises(REFUSED, "option dump"):
            rig.script("undo_changes", accident(rig, statement, where="op <> 'gap'"))


@pytest.mark.parametrize(
    "table, statements, options, cause",
    [
        ("(id INT PRIMARY KEY, a INT, b INT)", ["ALTER TABLE t DROP a", "ALTER TABLE t CHANGE b a INT"], {}, "renamed"),
        ("(id INT, a INT DEFAULT (1 + 1), b INT)", ["ALTER TABLE t DROP id, DROP a"], {}, "no key"),
        (
            "(id INT PRIMARY KEY, a INT, b INT)",
            ["UPDATE t SET a = 0", "ALTER TABLE t ADD c DATETIME NULL DEFAULT NOW()", "DELETE FROM t"],
            {"on_conflict": "overwrite"},
            "added since",
        ),
    ],
    ids=["another column has the name", "equal rows", "a value that was never known"],
)
def test_an_undo_that_would_write_wrong_values_is_refused(rig, table, statements, options, cause):
    rig.my.run(f"CREATE TABLE t {table}", "INSERT INTO t VALUES (1, 10, 0), (2, 20, 0)")
    rig.capture()
    chosen = accident(rig, statements[0])
    for statement in statements[1:]:
        rig.commit(statement)
    with raises(REFUSED, cause):
        rig.script("undo_changes", chosen, **options)


@on_each("mysql57", "mysql84", "mariadb")
def test_the_old_type_does_not_round_what_was_written_since(rig):
    open_shop(rig)
    chosen = accident(rig, "ALTER TABLE orders MODIFY total DECIMAL(6, 4) NOT NULL")
    rig.commit("UPDATE orders SET total = 1.2345 WHERE id = 1")
    script = rig.script("undo_changes", chosen)
    assert "would round a value in total" in through_client(rig, script).stdout
    assert str(rig.my.one("SELECT total FROM orders WHERE id = 1")) == "1.2345"
    rig.commit("UPDATE orders SET total = 1.23 WHERE id = 1")
    apply(rig, script)
    assert [str(total) for total in rig.my.column("SELECT total FROM orders WHERE id IN (1, 150)")] == [
        "1.23",
        "150.25",
    ]


@on_each("mysql57", "mysql84", "mariadb")
def test_a_trigger_whose_name_another_table_has_taken_stays_there(rig):
    open_shop(rig)
    rig.commit("CREATE TRIGGER audit BEFORE INSERT ON log FOR EACH ROW SET NEW.level = 1")
    chosen = accident(rig, "DROP TABLE log")
    rig.commit("CREATE TRIGGER audit BEFORE INSERT ON visit FOR EACH ROW SET NEW.n = 1")
    assert "has a trigger named audit" in through_client(rig, rig.script("undo_changes", chosen)).stdout
    assert [trigger[2] for trigger in rig.my.rows("SHOW TRIGGERS")] == ["visit"]


def test_a_seq_beyond_the_history_names_no_transaction_even_with_exact_off(rig):
    open_shop(rig)
    last = rig.commit("DELETE FROM log")
    rig.pg.run("SET mysql_cdc.exact = off", "SET mysql_cdc.wait = 0")
    with raises(BAD_INPUT, "no single transaction"):
        rig.script("undo_transaction", last + 1000)


def test_create_table_sql_makes_a_table_as_it_was(rig):
    open_shop(rig)
    defined = definitions(rig)
    dropped = rig.commit("DROP TABLE item")
    rig.run_script(rig.script("create_table_sql", "item", f"before {dropped}"))
    assert definitions(rig) == defined


def test_a_dump_into_another_database_refers_to_no_live_table(rig):
    rig.my.run(
        f"CREATE DATABASE {rig.name}_crm",
        f"CREATE TABLE {rig.name}_crm.customer (id INT PRIMARY KEY)",
        f"CREATE TABLE t (customer INT, FOREIGN KEY (customer) REFERENCES {rig.name}_crm.customer (id))",
    )
    rig.capture(include=[f"{rig.name}.*", f"{rig.name}_crm.*"])
    rig.run_script(rig.script("dump_sql", database=f"{rig.name}_then"))
    parents = (
        "SELECT unique_constraint_schema FROM information_schema.referential_constraints WHERE constraint_schema = %s"
    )
    assert rig.my.column(parents, f"{rig.name}_then") == [f"{rig.name}_then"]


def test_a_dump_into_a_new_database_is_tied_to_no_namesake_of_a_parent(rig):
    rig.my.run(
        f"CREATE DATABASE {rig.name}_other",
        f"CREATE TABLE {rig.name}_other.parent (id INT PRIMARY KEY)",
        "CREATE TABLE parent (id INT PRIMARY KEY)",
        f"CREATE TABLE t (id INT, CONSTRAINT tie FOREIGN KEY (id) REFERENCES {rig.name}_other.parent (id))",
    )
    rig.capture()
    script = rig.script("dump_sql", tables=["t", f"{rig.name}.parent"], database=f"{rig.name}_then")
    assert "The foreign key tie" in str(script)
    rig.run_script(script)
    assert "FOREIGN KEY" not in rig.my.rows(f"SHOW CREATE TABLE {rig.name}_then.t")[0][1]
