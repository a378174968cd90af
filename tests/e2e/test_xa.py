"""A prepared XA transaction is logged long before its fate is known."""

import pytest

from support.bank import open_accounts
from support.machine import until
from support.settings import on_any, on_each


def prepare(rig, xid, statement):
    with rig.mysql.connect(rig.name) as client:
        session = client.one("SELECT connection_id()")
        client.run(f"XA START '{xid}'", statement, f"XA END '{xid}'", f"XA PREPARE '{xid}'")
    # Another session can settle it only once this one is gone.
    until(lambda: session not in rig.my.column("SHOW PROCESSLIST"), "the session to end")


def restart_postgres(rig):
    rig.postgres.restart("immediate")


def restart_mysql(rig):
    rig.mysql.stop()
    rig.mysql.start()


@on_any()
@pytest.mark.parametrize("restart", [restart_postgres, restart_mysql])
def test_prepared_before_a_restart_and_settled_after(own_rig, restart):
    rig = own_rig
    open_accounts(rig, 5)
    start = rig.capture()
    prepare(rig, "kept", "UPDATE account SET balance = 1 WHERE id = 1")
    prepare(rig, "undone", "DELETE FROM account WHERE id = 2")
    pending = rig.play("UPDATE account SET balance = 3 WHERE id = 3")
    rig.sync()
    restart(rig)
    rig.reconnect()
    marks = [pending, rig.play("XA ROLLBACK 'undone'"), rig.play("XA COMMIT 'kept'")]
    rig.sync()
    for mark in marks:
        rig.check(mark)
    assert [(change["origin"], change["key"]["id"]) for change in rig.feed(start)] == [("binlog", 3), ("binlog", 1)]


@on_each("mysql57")
def test_a_new_version_with_the_same_rows_is_no_gap(rig):
    """Later servers let no DDL pass a prepared transaction, but an update of the extension adds versions too."""
    open_accounts(rig, 5)
    rig.capture()
    prepare(rig, rig.name, "UPDATE account SET balance = 1 WHERE id = 1")
    rig.commit("CREATE TRIGGER idle BEFORE INSERT ON account FOR EACH ROW SET @n = 1")
    rig.call("prune", "latest")
    rig.call("compact")
    rig.commit(f"XA COMMIT '{rig.name}'")
    assert rig.health()["skips"] == {}
    rig.check_latest()


@on_any()
def test_prepared_before_the_source_was_added(rig):
    open_accounts(rig, 5)
    prepare(rig, rig.name, "UPDATE account SET balance = 1 WHERE id = 1")
    pending = rig.mark()
    try:
        rig.add_source()
    finally:
        rig.my.run(f"XA COMMIT '{rig.name}'")
    rig.check_latest()
    rig.check(pending, may_refuse=True)
