"""Schema changes that a case cannot express: real tools, server settings, limits, and what is not copied again."""

from contextlib import nullcontext

import pytest

from support import cases
from support.bank import open_accounts, total_balance, transfers
from support.machine import run
from support.settings import FULL_MATRIX, on_any


@on_any("mysql57", "mariadb")
@pytest.mark.parametrize("exclude", [None, ["*._*"]], ids=["shadow included", "shadow excluded"])
def test_pt_online_schema_change_under_writes(rig, exclude):
    open_accounts(rig, 2000)
    rig.capture(exclude=exclude)
    before = rig.mark()
    with transfers(rig, 2000):
        run(
            *("pt-online-schema-change", "--execute", "--no-version-check", "--recursion-method=none"),
            *("--chunk-size=250", "--alter=MODIFY balance BIGINT NOT NULL, ADD note VARCHAR(9) DEFAULT 'new'"),
            f"F=/dev/null,h=127.0.0.1,P={rig.mysql.port},u=root,D={rig.name},t=account",
        )
    rig.check_latest()
    rig.check(before)
    for change in rig.feed(where="op = 'update' AND origin = 'binlog'")[::40]:
        assert total_balance(rig, int(change["seq"])) == 100 * 2000
    assert (rig.health()["status"], rig.health()["skips"]) == ("ok", {})


@on_any()
def test_everyday_changes_need_no_copy(rig):
    rig.my.run(
        "CREATE TABLE t (id INT PRIMARY KEY, a SMALLINT, e ENUM('x'), old INT)", "INSERT INTO t VALUES (1, 1, 'x', 1)"
    )
    start = rig.capture()
    marks = [
        rig.play(statement)
        for statement in (
            "ALTER TABLE t ADD b VARCHAR(5) NOT NULL DEFAULT 'b', ADD c INT NOT NULL",
            "ALTER TABLE t DROP old",
            "ALTER TABLE t CHANGE a renamed BIGINT AFTER c",
            "ALTER TABLE t MODIFY e ENUM('x', 'y')",
            "CREATE INDEX by_b ON t (b)",
            "RENAME TABLE t TO u",
            "TRUNCATE u",
            "DROP TABLE u",
        )
    ]
    rig.sync()
    cases.check_marks(rig, marks)
    assert rig.feed(start) == []
    kinds = [change["ddl_kind"] for change in rig.feed(start, "op = 'ddl'")]
    assert (kinds[:4], kinds[-3:]) == (["alter"] * 4, ["rename", "truncate", "drop"])


def test_ddl_that_rewrites_values_heals_and_is_no_skip(rig):
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, v DECIMAL(5,2))", "INSERT INTO t VALUES (1, 1.25), (2, NULL)")
    start = rig.capture()
    rig.my.run("ALTER TABLE t MODIFY v DECIMAL(5,1)")
    rig.check_latest()
    assert rig.feed(start)[0]["op"] == "gap"
    assert (rig.health()["status"], rig.health()["skips"]) == ("ok", {})


def test_ddl_of_nearly_16_mb_is_followed(rig):
    open_accounts(rig, 3)
    start = rig.capture()
    rig.my.run(f"ALTER TABLE account /* {'x' * 15_000_000} */ ADD note INT DEFAULT 3")
    rig.check_latest()
    assert rig.feed(start) == []


@on_any("mysql57", "mariadb")
def test_names_fold_under_lower_case_table_names(rig_on, own_mysql, flavor):
    rig = rig_on(own_mysql(flavor, "--lower-case-table-names=1"))
    rig.my.run("CREATE TABLE Orders (Id INT PRIMARY KEY)", "INSERT INTO ORDERS VALUES (1)")
    start = rig.capture()
    marks = [
        rig.play(f"ALTER TABLE {rig.name.upper()}.oRDERS ADD Note INT DEFAULT 2", "INSERT INTO orders VALUES (2, 3)"),
        rig.play("RENAME TABLE ORDERS TO Sales", "UPDATE SALES SET note = 4"),
        rig.play("TRUNCATE sALES"),
    ]
    rig.sync()
    cases.check_marks(rig, marks)
    assert {change["origin"] for change in rig.feed(start)} == {"binlog"}


def test_a_source_with_very_many_tables(rig_on, own_mysql):
    rig, count = rig_on(own_mysql("mariadb")), 10_000 if FULL_MATRIX else 300
    rig.my.run(*(f"CREATE TABLE t{n} (id INT PRIMARY KEY) ENGINE MyISAM SELECT {n} AS id" for n in range(count)))
    start = rig.capture()
    rig.my.run(*(f"UPDATE t{n} SET id = id + 1" for n in range(count)))
    rig.sync()
    changed = [(change["table_name"], change["after"]["id"]) for change in rig.feed(start)]
    assert changed == [(f"{rig.name}.t{n}", n + 1) for n in range(count)]
    assert rig.as_of("t7", start) == [{"id": 7}]


@on_any("mysql57", "mysql80", "mysql84", "mariadb")
def test_a_foreign_key_that_the_default_engine_ignores_does_not_cascade(rig):
    rig.capture()
    rig.my.run(
        "SET default_storage_engine = MyISAM",
        "CREATE TABLE owners (id INT PRIMARY KEY)",
        "CREATE TABLE pets (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES owners (id) ON DELETE CASCADE)",
        "INSERT INTO owners VALUES (1)",
        "INSERT INTO pets VALUES (1, 1)",
        "DELETE FROM owners",
    )
    rig.check_latest()


KEY_CHANGES = {
    "to another": ("PRIMARY KEY", "DROP PRIMARY KEY, ADD PRIMARY KEY (code)"),
    "to a longer one": ("PRIMARY KEY", "DROP PRIMARY KEY, ADD PRIMARY KEY (id, code)"),
    "to none": ("PRIMARY KEY", "DROP PRIMARY KEY"),
    "from none": ("", "ADD PRIMARY KEY (id)"),
}


@on_any()
@pytest.mark.parametrize("behind", [False, True], ids=["live", "behind"])
@pytest.mark.parametrize("change", KEY_CHANGES)
def test_a_change_of_key_needs_no_copy(rig, change, behind):
    key, alteration = KEY_CHANGES[change]
    rig.my.run(
        f"CREATE TABLE t (id INT NOT NULL {key}, code CHAR(1) NOT NULL, n INT)",
        "INSERT INTO t VALUES (1, 'c', 0), (2, 'b', 0), (3, 'a', 0)",
    )
    start, marks = rig.capture(), [rig.mark()]
    with rig.paused() if behind else nullcontext():
        for statement in (
            "UPDATE t SET n = 1 WHERE id = 1",
            f"ALTER TABLE t {alteration}",
            "UPDATE t SET n = 2 WHERE id = 2",
            "DELETE FROM t WHERE id = 1",
            "INSERT INTO t VALUES (4, 'd', 0)",
            "DROP TABLE t",
        ):
            marks.append(rig.play(statement))
            if not behind:
                rig.sync()
    rig.check_untroubled()
    cases.check_marks(rig, marks)
    assert [change["op"] for change in rig.feed(start)] == ["update", "update", "delete", "insert"]
