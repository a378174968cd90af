"""A new Postgres under a source, users' own code on the history, and word of a long wait."""

from support.bank import check_transfers_once_each, open_accounts, transfers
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


def test_indexes_and_triggers_on_the_history_run_as_its_owner(rig):
    open_accounts(rig, 2)
    rig.capture()
    owner, history = rig.name, rig.partition()
    rig.pg.run(
        f"CREATE ROLE {owner} IN ROLE mysql_cdc_reader",
        f"CREATE SCHEMA {owner} AUTHORIZATION {owner}",
        f"GRANT CREATE ON SCHEMA mysql_cdc TO {owner}",
        f"ALTER TABLE {history} OWNER TO {owner}",
        f"SET ROLE {owner}",
        f"CREATE TABLE {owner}.seen (who text)",
        f"CREATE FUNCTION {owner}.note() RETURNS trigger LANGUAGE plpgsql"
        f" AS 'BEGIN INSERT INTO {owner}.seen VALUES (current_user); RETURN NULL; END'",
        f"CREATE FUNCTION {owner}.who(bigint) RETURNS text IMMUTABLE LANGUAGE plpgsql"
        " AS 'BEGIN RETURN current_user; END'",
        f"CREATE TRIGGER note AFTER INSERT ON {history} FOR EACH ROW EXECUTE FUNCTION {owner}.note()",
        f"CREATE INDEX ON {history} ({owner}.who(seq))",
        "RESET ROLE",
    )
    rig.my.run("UPDATE account SET balance = 1")
    rig.sync()
    assert rig.pg.column(f"SELECT who FROM {owner}.seen") == [owner] * 2
    rig.pg.run("SET enable_seqscan = off")
    assert rig.pg.one(f"SELECT count(*) FROM {history} WHERE {owner}.who(seq) = '{owner}'") == 4


@on_any("mysql80")
def test_a_copy_that_waits_for_a_lock_says_so_and_lets_other_tables_pass(rig):
    open_accounts(rig, 10)
    rig.my.run("CREATE TABLE later (id INT PRIMARY KEY)", "INSERT INTO later VALUES (1)")
    with rig.mysql.connect(rig.name) as holder:
        holder.run("BEGIN", "UPDATE account SET moves = 1 WHERE id = 5")
        rig.add_source()
        with raises(TIMED_OUT, "1 table(s) to copy"):
            rig.call("sync", timeout="9 s")
        assert any("to copy" in notice for notice in rig.pg.connection.notices)
        assert "holds a lock" in str(rig.health()["problems"])
        assert rig.as_of("later") == [{"id": 1}]
        holder.run("COMMIT")
    rig.check_latest()
    assert rig.health()["status"] == "ok"
