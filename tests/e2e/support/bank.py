"""A table of accounts, and transfers between them, which never change the sum of the balances."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import pymysql
from pymysql.constants import ER

from .client import refusal_allowed
from .settings import SEED


def numbers(count):
    """A query for `n` from 0 up to `count`. 5.7 has no recursive queries."""
    digits = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))
    places = range(len(str(count - 1)))
    total = " + ".join(f"d{place}.d * {10**place}" for place in places)
    tables = ", ".join(f"({digits}) d{place}" for place in places)
    return f"(SELECT {total} AS n FROM {tables} WHERE {total} < {count}) numbers"


def open_accounts(rig, count=200, key="PRIMARY KEY (id)"):
    rig.my.run(
        f"CREATE TABLE account (id INT NOT NULL, balance INT NOT NULL, moves INT NOT NULL, {key})",
        f"INSERT INTO account SELECT n, 100, 0 FROM {numbers(count)} ORDER BY n",
    )


def bank(rig, **named):
    """The rig, with accounts that are being captured."""
    open_accounts(rig)
    rig.capture(**named)
    return rig


def _transfer(client, dice, count):
    (low, high), amount = sorted(dice.sample(range(count), 2)), dice.randint(1, 9)
    try:
        client.run(
            "BEGIN",
            f"UPDATE account SET balance = balance - {amount}, moves = moves + 1 WHERE id = {low}",
            f"UPDATE account SET balance = balance + {amount}, moves = moves + 1 WHERE id = {high}",
            "COMMIT",
        )
    except pymysql.Error as error:
        if error.args[0] != ER.LOCK_DEADLOCK:
            raise


@contextmanager
def transfers(rig, count=200, threads=2, pause=0.002):
    """Money moves from before the block starts until it ends. Each thread pauses for so many seconds between moves."""
    started, done = threading.Event(), threading.Event()

    def work(seed):
        dice = random.Random(seed)
        with rig.mysql.connect(rig.name) as client:
            while not done.wait(pause):
                _transfer(client, dice, count)
                started.set()

    with ThreadPoolExecutor(threads) as pool:
        workers = [pool.submit(work, SEED + n) for n in range(threads)]
        try:
            started.wait(30)
            yield
        finally:
            done.set()
        for worker in workers:
            worker.result()


def transfer(rig):
    with transfers(rig):
        time.sleep(0.2)


def total_balance(rig, moment):
    query = "SELECT sum((r->'balance')::int) FROM mysql_cdc.as_of('account', %s, %s) r"
    return rig.pg.one(query, moment, rig.name)


def check_transfers_once_each(rig, count=200):
    """For a source whose first copy ended before any transfer."""
    rig.check_latest()
    seqs = [int(change["seq"]) for change in rig.feed(where="op = 'update' AND origin = 'binlog'")]
    moves = rig.my.one("SELECT SUM(moves) FROM account")
    assert len(seqs) == moves > 0, f"{len(seqs)} changes for {moves} moves; {rig.health()}"
    assert seqs == sorted(set(seqs))
    for seq in random.Random(SEED).choices(seqs, k=25):
        assert total_balance(rig, seq) == 100 * count, f"half a transaction at seq {seq}"


@dataclass
class Totals:
    """Stands in for a mark where a table of integers is too large to read row by row."""

    table: str
    position: str
    columns: list
    sums: tuple

    @classmethod
    def take(cls, rig, table="account"):
        columns = rig.my.column(f"SHOW COLUMNS FROM {table}")
        sums = ", ".join(f"SUM((id + 1) * ({column} + 1))" for column in columns)
        return cls(table, rig.mysql.position(), columns, rig.my.rows(f"SELECT COUNT(*), 0, {sums} FROM {table}")[0])

    def check(self, rig, may_refuse=False):
        sums = ", ".join(f"sum(((r->>'id')::numeric + 1) * ((r->>'{name}')::numeric + 1))" for name in self.columns)
        misshapen = "count(*) FILTER (WHERE r - %s::text[] <> '{}')"
        query = f"SELECT count(*), {misshapen}, {sums} FROM mysql_cdc.as_of(%s, %s, %s) r"
        with refusal_allowed(may_refuse):
            found = rig.pg.rows(query, self.columns, self.table, self.position, rig.name)
            assert found == [self.sums], f"WRONG ANSWER for {self.table} at {self.position}: {found}, not {self.sums}"


def hold_copy(session, locking):
    """Stops a copy at the row that the statement locks. That needs a MySQL without GTIDs.

    The transaction counts as a commit under way, so the copy reads in share mode.
    """
    session.run("SET gtid_next = 'ANONYMOUS'", "BEGIN", locking)
