"""A new Postgres under a source, and word of a long wait."""

from support.bank import check_transfers_once_each, hold_copy, open_accounts, transfers
from support.client import TIMED_OUT, raises
from support.postgres import PRELOAD, Postgres
from support.rig import Rig
from support.settings import on_any


def test_capture_goes_on_after_pg_upgrade(servers, cleanup):
    old, new = Postgres(PRELOAD), Postgres(PRELOAD)
    for cluster in (old, new):
        cleanup.callback(cluster.remove)
    rig = Rig("upgraded", servers.shared("mariadb"), old)
    rig.pg.run("CREATE EXTENSION mysql_cdc")
    open_accounts(rig)
    rig.capture()
    rig.pg.run("IMPORT FOREIGN SCHEMA upgraded FROM SERVER upgraded INTO public")
    before = rig.mark()
    with transfers(rig):
        old.stop()
        new.stop()
        logins = rig.my.rows("SHOW GLOBAL STATUS LIKE 'Connections'")
        new.tool("pg_upgrade", "-b", old.bin, "-d", old.data, "-D", new.data, "-U", "postgres", "--no-sync")
        assert rig.my.rows("SHOW GLOBAL STATUS LIKE 'Connections'") == logins, "capture ran under pg_upgrade"
        new.start()
    rig.postgres = new
    rig.reconnect()
    cleanup.callback(rig.close)
    check_transfers_once_each(rig)
    rig.check(before)
    assert rig.pg.one("SELECT sum(balance) FROM account") == 20_000


@on_any("mysql80")
def test_a_copy_that_waits_for_a_lock_says_so_and_lets_other_tables_pass(rig):
    open_accounts(rig, 10)
    rig.my.run("CREATE TABLE later (id INT PRIMARY KEY)", "INSERT INTO later VALUES (1)")
    with rig.mysql.connect(rig.name) as holder:
        hold_copy(holder, "UPDATE account SET moves = 1 WHERE id = 5")
        rig.add_source()
        with raises(TIMED_OUT, "1 table(s) to copy"):
            rig.call("sync", timeout="9 s")
        assert any("to copy" in notice for notice in rig.pg.connection.notices)
        assert "holds a lock" in str(rig.health()["problems"])
        assert rig.as_of("later") == [{"id": 1}]
        holder.run("COMMIT")
    rig.check_latest()
    assert rig.health()["status"] == "ok"
