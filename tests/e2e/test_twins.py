"""MySQL tells some values apart that read alike. Rows that they name must never be taken for one."""

import pytest

from support.client import REFUSED, raises
from support.machine import until
from support.settings import WITH_ONE_MARIADB, on_any, on_each

# A type, the value that MySQL makes of a text, and another value that reads as that text.
TWINS = {
    "cp932": ("VARCHAR(9) COLLATE cp932_bin", "X'8754'", "X'FA4A'"),
    "sjis": ("CHAR(9) CHARSET sjis", "X'815F'", "X'5C'"),
    "armscii8": ("VARCHAR(9) COLLATE armscii8_bin", "X'2E'", "X'A9'"),
    "empty label": ("ENUM('', 'a')", "1", "0"),
    "repeated label": ("ENUM('a', 'a')", "1", "2"),
    "empty member": ("SET('', 'a')", "2", "3"),
}


def is_reported(rig):
    return "reads like another" in str(rig.health()["problems"])


@on_any()
@pytest.mark.parametrize("twins", TWINS)
@pytest.mark.parametrize("first_seen_by", ["copy", "stream"])
def test_keys_that_read_alike_are_refused_and_never_merged(rig, first_seen_by, twins):
    kind, usual, other = TWINS[twins]
    rig.my.run("SET sql_mode = ''", f"CREATE TABLE t (k {kind} PRIMARY KEY, v {kind}, n INT)")
    rig.my.run(f"INSERT INTO t VALUES ({usual}, {other}, 1)")
    if first_seen_by == "stream":
        rig.capture()
        rig.check_latest()
    both = rig.play(f"INSERT INTO t VALUES ({other}, {usual}, 2)")
    if first_seen_by == "copy":
        rig.add_source()
    rig.call("wait_for", both.position)
    until(lambda: rig.check(both, may_refuse=True, moment="latest") or is_reported(rig), "the table's error")
    assert rig.health()["status"] == "degraded"
    with raises(REFUSED):
        rig.as_of("t")

    with rig.paused():
        rig.my.run("DELETE FROM t WHERE n = 2")
    rig.check_latest()


@on_any()
def test_a_refused_key_is_read_once_it_is_converted(rig):
    rig.my.run("CREATE TABLE t (k CHAR(9) PRIMARY KEY) CHARSET sjis", "INSERT INTO t VALUES (X'615C62')")
    rig.add_source()
    until(lambda: is_reported(rig), "the table's error")
    with rig.paused():
        rig.my.run("ALTER TABLE t MODIFY k CHAR(9) CHARSET utf8mb4")
    rig.sync()
    assert rig.as_of("t") == [{"k": "a\\b"}]


@on_any()
def test_an_empty_label_that_is_appended_does_not_hide_a_stored_zero(rig):
    rig.my.run("SET sql_mode = ''", "CREATE TABLE t (k ENUM('a') PRIMARY KEY)", "INSERT INTO t VALUES (0)")
    rig.capture()
    both = rig.play("ALTER TABLE t MODIFY k ENUM('a', '')", "INSERT INTO t VALUES (2)")
    rig.call("wait_for", both.position)
    until(lambda: rig.check(both, may_refuse=True, moment="latest") or is_reported(rig), "the table's error")


@on_each(*WITH_ONE_MARIADB)
@pytest.mark.parametrize("twins", ["cp932", "empty label"])
def test_a_cascade_spares_the_children_of_a_parent_that_only_reads_alike(rig, twins):
    kind, usual, other = TWINS[twins]
    rig.my.run(
        "SET sql_mode = ''",
        f"CREATE TABLE parent (id INT PRIMARY KEY, k {kind} NOT NULL UNIQUE)",
        f"CREATE TABLE child (id INT PRIMARY KEY, k {kind}, FOREIGN KEY (k) REFERENCES parent (k) ON DELETE CASCADE)",
        f"INSERT INTO parent VALUES (1, {usual}), (2, {other})",
        f"INSERT INTO child VALUES (1, {usual}), (2, {other})",
    )
    rig.capture()
    rig.my.run("DELETE FROM parent WHERE id = 2")
    rig.check_latest()
    assert [row["id"] for row in rig.as_of("child")] == [1]
