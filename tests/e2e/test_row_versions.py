"""The versions of rows, as `versions` gives them and as a sink in history mode keeps them."""

import pytest

from support.client import REFUSED, raises

HISTORY = {"mode": "history"}
LIFE = [
    "UPDATE t SET v = 1",
    "UPDATE t SET id = 9 WHERE id = 1",
    "ALTER TABLE t ADD currency CHAR(3) DEFAULT 'USD'",
    "DELETE FROM t WHERE id = 2",
    "ALTER TABLE t MODIFY v BIGINT",
    "INSERT INTO t VALUES (2, 5000000000, 'EUR')",
    "ALTER TABLE t DROP currency",
    "TRUNCATE t",
    "INSERT INTO t VALUES (9, 7), (8, 7)",
    "RENAME TABLE t TO old, new TO t",
    "UPDATE t SET v = 8",
]
TYPED = "(SELECT (version).*, valid_from, valid_to, from_seq, to_seq FROM mysql_cdc.versions(NULL::t)) t"


def standing(relation, seq):
    return f"SELECT id, v FROM {relation} WHERE from_seq <= {seq} AND (to_seq IS NULL OR {seq} < to_seq) ORDER BY 1, 2"


def history_of(rig, add_mirror):
    sink = add_mirror(schema=f"{rig.name}_dim", options=HISTORY)
    rig.sync()
    return sink


@pytest.fixture(autouse=True)
def no_schema_is_left(rig):
    yield
    rig.pg.run("SELECT mysql_cdc.drop_sink(name) FROM mysql_cdc.sinks", f"DROP SCHEMA IF EXISTS {rig.name}_dim CASCADE")


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""], ids=["key", "no key"])
@pytest.mark.parametrize("is_paused", [False, True], ids=["live", "behind"])
def test_the_versions_that_stand_at_a_moment_are_its_rows(rig, add_mirror, key, is_paused):
    rig.my.run(f"CREATE TABLE t (id INT {key}, v INT)", "INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)")
    rig.my.run(f"CREATE TABLE new (id INT {key}, v BIGINT)", "INSERT INTO new VALUES (4, 4)")
    states = {rig.capture(): [(1, 0), (2, 0), (3, 0)]}
    sink = history_of(rig, add_mirror)
    if is_paused:
        sink.pause()
    for statement in LIFE:
        seq = rig.commit(statement)
        states[seq] = rig.my.rows("SELECT id, v FROM t ORDER BY 1, 2")
    sink.resume()
    rig.sync()
    rig.import_tables()
    for seq, rows in states.items():
        assert sink.run(standing("t", seq)) == rig.pg.rows(standing(TYPED, seq)) == rows, seq
    assert sink.run("SELECT currency FROM t WHERE v = 5000000000 ORDER BY from_seq") == [("EUR",), (None,)]
    last = "SELECT v, from_seq, valid_from, valid_to FROM {} WHERE to_seq IS NULL"
    commit = rig.pg.rows("SELECT 8, txn, committed_at, NULL FROM mysql_cdc.transactions ORDER BY txn DESC LIMIT 1")
    assert sink.run(last.format("t")) == rig.pg.rows(last.format(TYPED)) == commit


def test_a_row_that_came_and_went_within_a_transaction_is_no_version(rig, add_mirror):
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    rig.capture()
    sink = history_of(rig, add_mirror)
    rig.commit(
        "BEGIN", "INSERT INTO t VALUES (1, 1), (2, 1)", "UPDATE t SET v = 2", "DELETE FROM t WHERE id = 2", "COMMIT"
    )
    rig.import_tables()
    assert sink.run("SELECT id, v FROM t") == rig.pg.rows(f"SELECT id, v FROM {TYPED}") == [(1, 2)]


def test_a_new_sink_goes_on_with_the_versions_of_a_dropped_one(rig, add_mirror):
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1, 0)")
    rig.capture()
    history_of(rig, add_mirror).drop()
    rig.commit("UPDATE t SET v = 1", "UPDATE t SET v = 2")
    sink = history_of(rig, add_mirror)
    assert sink.run("SELECT v, to_seq IS NULL FROM t ORDER BY from_seq") == [(0, False), (1, False), (2, True)]
    sink.drop()
    add_mirror(schema=sink.schema).wait_for_error("made as a history")


def test_a_range_with_moments_that_cannot_be_answered_is_refused(rig):
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1, 0)")
    start = rig.capture()
    rig.commit("UPDATE t SET v = 1")
    rig.my.run("SET sql_log_bin = 0", "UPDATE t SET v = 2", "SET sql_log_bin = 1")
    rig.call("verify", repair=True)
    repaired = rig.sync()
    rig.import_tables()
    with raises(REFUSED):
        rig.pg.rows("SELECT * FROM mysql_cdc.versions(NULL::t, %s)", start)
    assert rig.pg.column("SELECT (version).v FROM mysql_cdc.versions(NULL::t, %s)", repaired) == [2]


def test_a_person_is_erased_from_the_history_and_from_the_versions_that_outlived_it(rig, add_mirror):
    rig.my.run(
        "CREATE TABLE orders (id INT PRIMARY KEY, customer INT, mail TEXT, note TEXT)",
        "CREATE TABLE login (customer INT, mail TEXT)",
        "INSERT INTO orders VALUES (1, 7, 'gone@a', 'gone@b'), (2, 8, 'kept@', ''), (3, 7, 'gone@c', '')",
        "INSERT INTO login SELECT customer, mail FROM orders",
    )
    rig.capture()
    sink = history_of(rig, add_mirror)
    rig.call("prune", rig.commit("DELETE FROM orders WHERE id = 3", "ALTER TABLE orders DROP note"))
    rig.call("compact")
    rig.commit("UPDATE orders SET customer = NULL, mail = 'gone@d' WHERE id = 1", "DELETE FROM orders WHERE id = 1")
    rig.commit("DELETE FROM login WHERE customer = 7")
    sink.pause()
    for table in ("orders", "login"):
        assert rig.call("redact_matching", table, '{"customer": 7}')[0][0] > 0
    sink.resume()
    rig.sync()
    kept = f"{sink.run('TABLE orders')}{sink.run('TABLE login')}"
    stored = str(rig.pg.rows("SELECT image, previous FROM mysql_cdc.history"))
    assert "gone@" not in kept + stored and "kept@" in kept and "kept@" in stored
    assert rig.pg.column("SELECT DISTINCT key FROM mysql_cdc.redaction") == [{"$matching": ["customer"]}]

    rig.call("redact", "orders", 2, columns=["mail"])
    rig.commit("UPDATE orders SET mail = 'new@'")
    assert sink.run("SELECT DISTINCT customer, mail FROM orders WHERE id = 2 ORDER BY 2") == [(8, "new@"), (8, None)]


def test_redaction_reaches_the_version_that_a_change_of_key_began(rig, add_mirror):
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)", "INSERT INTO t VALUES (1, 'secret')")
    rig.capture()
    sink = history_of(rig, add_mirror)
    rig.commit("UPDATE t SET id = 2")
    rig.call("redact", "t", 2)
    rig.sync()
    assert sink.run("SELECT id, v FROM t ORDER BY id") == [(1, None), (2, None)]
