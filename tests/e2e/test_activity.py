"""Finding an accident: the bursts that `activity` shows, their changes, and the accounts behind them."""

import time

import pymysql

from support.client import BAD_INPUT, NO_TABLE, REFUSED, Client, raises
from support.machine import until
from support.mysql import LEAST_GRANTS, PASSWORD
from support.settings import MARIADBS, on_each

SHOP = [
    "CREATE TABLE customer (id INT PRIMARY KEY)",
    "CREATE TABLE orders (id INT PRIMARY KEY, customer INT, status INT DEFAULT 0, total INT DEFAULT 5, note TEXT,"
    " FOREIGN KEY (customer) REFERENCES customer (id) ON DELETE CASCADE)",
    "INSERT INTO customer VALUES (0), (1), (2), (3)",
    "INSERT INTO orders (id, customer, note) VALUES " + ",".join(f"({n}, {n % 4}, '{n}')" for n in range(200)),
]


def activity(rig, **named):
    slots = "".join(f", {key} => %s" for key in named)
    query = f"SELECT to_jsonb(a) FROM mysql_cdc.activity(source => %s{slots}) a"
    return rig.pg.column(query, rig.name, *named.values())


def changes_of(rig, burst):
    return rig.pg.column("SELECT to_jsonb(c) FROM mysql_cdc.burst_changes(%s, %s) c", int(burst["first_seq"]), rig.name)


def facts(burst, *columns):
    return tuple(burst[column] for column in columns)


@on_each("mysql84", "mariadb")
def test_a_backfill_amid_traffic_comes_first_and_alone(rig):
    rig.my.run(*SHOP)
    rig.capture()
    with rig.mysql.connect(rig.name) as culprit:
        for turn in range(120):
            rig.my.run(f"UPDATE orders SET status = 1 WHERE id = {turn}")
            if 50 <= turn < 70:
                culprit.run(f"UPDATE orders SET total = 0 WHERE id DIV 5 = {turn - 50}")
            time.sleep(0.01)
    rig.sync()
    worst, usual = activity(rig)
    assert facts(worst, "op", "changed", "rows", "transactions", "share") == ("update", ["total"], 100, 20, 0.5)
    assert facts(usual, "changed", "rows", "account") == (["status"], 120, None)
    changes = changes_of(rig, worst)
    assert changes == rig.feed(where="changed = '{total}'")
    assert (changes[0]["seq"], changes[-1]["seq"]) == facts(worst, "first_seq", "last_seq")


def test_a_burst_brings_its_whole_transactions_and_can_be_chosen(rig):
    rig.my.run(*SHOP)
    start = rig.capture()
    deleted = rig.commit("DELETE FROM customer WHERE id = 1")
    rig.commit("UPDATE orders SET id = 1000 WHERE id = 0")
    (cascade,) = activity(rig, tables=["orders"], until=deleted)
    assert facts(cascade, "op", "rows", "share") == ("delete", 50, 0.25)
    assert len(changes_of(rig, cascade)) == 51
    assert [facts(burst, "op", "changed", "rows") for burst in activity(rig, since=deleted)] == [("update", ["id"], 1)]
    assert len(activity(rig, since="10 days ago")) == 3
    assert activity(rig, until=start) == []

    with raises(BAD_INPUT, "no burst"):
        rig.call("burst_changes", int(cascade["last_seq"]))
    with raises(BAD_INPUT, "since lies after until"):
        activity(rig, since=deleted, until=start)
    with raises(NO_TABLE):
        activity(rig, tables=["nothing"])
    rig.call("prune", deleted)
    assert len(activity(rig)) == 1
    with raises(REFUSED, "pruned"):
        changes_of(rig, cascade)


@on_each("mysql84", "mariadb")
def test_ddl_counts_the_rows_that_it_destroyed_or_changed(rig):
    rig.my.run(*SHOP, "SET sql_mode = ''", "CREATE TABLE part (id INT PRIMARY KEY)")
    rig.my.run("ALTER TABLE part PARTITION BY LIST (id) (PARTITION a VALUES IN (1), PARTITION b VALUES IN (2, 3, 4))")
    rig.my.run("INSERT INTO part VALUES (1), (2), (3), (4)")
    since = rig.capture()
    for statement, kind, rows, share in [
        ("ALTER TABLE orders ADD paid INT DEFAULT 1", "alter", 0, 0),
        ("ALTER TABLE orders MODIFY note VARCHAR(2)", "alter", 100, 0.5),
        ("ALTER TABLE orders DROP total", "alter", 200, 1),
        ("ALTER TABLE part DROP PARTITION a", "alter", 1, 0.25),
        ("RENAME TABLE part TO whole", "rename", 0, 0),
        ("TRUNCATE orders", "truncate", 200, 1),
        ("DROP TABLE whole", "drop", 3, 1),
    ]:
        last = rig.commit(statement)
        (burst,) = activity(rig, since=since)
        assert facts(burst, "op", "ddl_kind", "rows", "share") == ("ddl", kind, rows, share), statement
        assert burst["statement"].startswith(statement[:10])
        assert [change["ddl_kind"] for change in changes_of(rig, burst) if change["op"] != "gap"] == [kind]
        since = last
    assert [burst["rows"] > 0 for burst in activity(rig)] == [True] * 5 + [False] * 2


def test_the_loss_of_a_table_that_was_never_copied_is_not_known(rig):
    rig.my.run(*SHOP)
    rig.capture(snapshot=False)
    rig.commit("DELETE FROM orders WHERE id < 5", "TRUNCATE orders")
    assert [facts(burst, "op", "rows", "share") for burst in activity(rig)] == [
        ("ddl", None, None),
        ("delete", 5, None),
    ]


def watch(rig, grants=f"{LEAST_GRANTS}, PROCESS"):
    """Captures with an account of the rig's own, and makes the account `ops` for a client."""
    rig.mysql.add_user(f"{rig.name}_cdc", grants)
    rig.mysql.add_user("ops", "ALL")
    return rig.capture(user=f"{rig.name}_cdc")


def as_ops(rig):
    address = {"host": "127.0.0.1", "port": rig.mysql.port, "database": rig.name}
    return Client(pymysql.connect(**address, user="ops", password=PASSWORD, autocommit=True))


def users(rig, since):
    """The user behind each transaction, once capture has listed the connections after the last."""
    time.sleep(0.2)
    rig.sync()
    query = "SELECT split_part(account, '@', 1) FROM mysql_cdc.transactions WHERE txn > %s ORDER BY txn"
    return rig.pg.column(query, since)


@on_each("mysql57", "mysql84", "mariadb")
def test_the_account_is_that_of_the_login(rig, flavor):
    rig.my.run(*SHOP, "CREATE PROCEDURE slowly() BEGIN TRUNCATE orders; DO SLEEP(0.8); END")
    since = watch(rig)
    with as_ops(rig) as ops:
        rig.my.run("DELETE FROM orders WHERE id = 1")
        ops.run("DELETE FROM orders WHERE id = 2", "ALTER TABLE orders DROP note")
        names_rows = flavor not in MARIADBS
        assert users(rig, since) == (["root", "ops", "ops"] if names_rows else [None, None, "ops"])
        assert activity(rig)[0]["account"] in ("ops@localhost", "ops@127.0.0.1")
        query = "SELECT ddl_kind FROM mysql_cdc.transactions ORDER BY txn"
        assert rig.pg.column(query) == [None, None, "alter"]
    with as_ops(rig) as ops:
        since = rig.sync()
        ops.run("CALL slowly()", "CALL slowly()")
        assert set(users(rig, since)) <= {"ops", None}, "the process list shows the definer, who is root"


@on_each("mysql84")
def test_an_id_from_before_a_restart_gets_no_account(own_rig):
    rig = own_rig
    rig.my.run(*SHOP)
    since = watch(rig)
    with rig.paused():
        with as_ops(rig) as ops:
            ops.run("DELETE FROM orders WHERE id = 1")
            old_id = ops.one("SELECT CONNECTION_ID()")
        rig.restart_mysql()
        while (namesake := rig.mysql.connect(rig.name)).one("SELECT CONNECTION_ID()") < old_id:
            namesake.close()
        assert namesake.one("SELECT CONNECTION_ID()") == old_id
    rig.sync()
    with namesake:
        namesake.run("DELETE FROM orders WHERE id = 2")
        assert users(rig, since) == [None, "root"]


@on_each("mysql57")
def test_a_replicated_transaction_gets_no_account(rig_on, own_mysql, flavor):
    primary = own_mysql(flavor)
    rig = rig_on(own_mysql(flavor, "--log-slave-updates"))
    rig.my.run(*SHOP)
    primary.root.run(f"CREATE DATABASE {rig.name}", f"USE {rig.name}", *SHOP)
    file, offset = primary.position().split(":")
    address = f"master_host = '127.0.0.1', master_port = {primary.port}, master_user = 'root'"
    rig.my.run(f"CHANGE MASTER TO {address}, master_log_file = '{file}', master_log_pos = {offset}", "START SLAVE")
    since = watch(rig)
    local_id = rig.my.one("SELECT CONNECTION_ID()")
    rig.my.run("DELETE FROM orders WHERE id = 1")
    primary.root.run(f"SET pseudo_thread_id = {local_id}", "DELETE FROM orders WHERE id = 2")
    until(lambda: not rig.my.rows("SELECT 1 FROM orders WHERE id = 2"), "the replica")
    rig.my.run("DELETE FROM orders WHERE id = 3")
    assert users(rig, since) == ["root", None, "root"]
    assert set(rig.pg.column("SELECT connection_id FROM mysql_cdc.transactions")) == {local_id}


def test_a_later_grant_is_noticed_and_accounts_go_with_their_history(rig):
    rig.my.run(*SHOP)
    since = watch(rig, LEAST_GRANTS)
    rig.my.run("DELETE FROM orders WHERE id = 1")
    assert users(rig, since) == [None]
    rig.mysql.add_user(f"{rig.name}_cdc", "PROCESS")

    def is_seen():
        before = rig.sync()
        rig.my.run("TRUNCATE orders")
        return users(rig, before) == ["root"]

    until(is_seen, "the grant to be noticed")
    stored = "SELECT split_part(account, '@', 1) FROM mysql_cdc.account"
    assert rig.pg.column(stored) == ["root"]
    since = rig.sync()
    with as_ops(rig) as ops:
        ops.run("TRUNCATE orders")
        assert users(rig, since) == ["ops"]
    rig.call("prune", since)
    until(lambda: rig.pg.column(stored) == ["ops"], "the pruning")
    assert rig.pg.one(
        "SELECT 'mysql_cdc.account'::regclass = ANY (extconfig) FROM pg_extension WHERE extname = 'mysql_cdc'"
    )
    rig.pg.call("drop_source", rig.name)
    assert rig.pg.column(stored) == []
