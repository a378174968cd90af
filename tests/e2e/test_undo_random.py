"""Random accidents amid random good traffic are undone, and the database must equal a twin that had none."""

import itertools
import random

import pymysql
import pytest

from support.oracle import read_tables
from support.settings import on_each, seeds
from support.undo import SHOP, accident, apply, open_shop

ROUNDS = 5
ACCIDENTS = [
    "UPDATE orders SET total = 0 WHERE id % {k} = 0",
    "UPDATE orders SET note = CONCAT('oops ', id) WHERE id % {k} = 1",
    "UPDATE customer SET mail = NULL WHERE id % {k} = 0",
    "UPDATE item SET amount = -amount WHERE id % {k} = 0",
    "UPDATE item SET id = -id WHERE id % {k} = 1",
    "UPDATE log SET level = 99",
    "DELETE FROM customer WHERE id % {k} = 0",
    "DELETE FROM orders WHERE id % {k} = 1",
    "DELETE FROM log LIMIT {k}",
    "INSERT INTO orders (id, customer) SELECT {fresh} * 1000 + id, id FROM customer",
    "TRUNCATE item",
    "TRUNCATE log",
    "DROP TABLE item",
    "DROP TABLE visit",
    "ALTER TABLE orders DROP note",
    "ALTER TABLE customer DROP mail",
    "ALTER TABLE orders MODIFY total DECIMAL(10, 0) NOT NULL",
    "ALTER TABLE orders MODIFY note VARCHAR(8) CHARACTER SET latin1",
    "ALTER TABLE visit DROP PARTITION old",
]
# These touch nothing that an accident writes.
HARMLESS = [
    "UPDATE orders SET status = {fresh} WHERE id = {orders}",
    "UPDATE customer SET name = 'n{fresh}' WHERE id = {customer}",
    "INSERT INTO customer (id, name) VALUES ({fresh}, 'new')",
    "INSERT INTO orders (id, customer, total, note) VALUES ({fresh}, {customer}, 3, 'short')",
    "INSERT INTO item (id, orders, amount) VALUES ({fresh}, {orders}, 2)",
    "INSERT INTO visit VALUES (2027, {fresh})",
    "INSERT INTO log VALUES ('line {fresh}', 2)",
]
CONFLICTING = [
    "UPDATE orders SET total = {fresh} WHERE id = {orders}",
    "UPDATE orders SET note = 'n{fresh}' WHERE id = {orders}",
    "DELETE FROM orders WHERE id = {orders}",
    "DELETE FROM customer WHERE id = {customer}",
]
DEPLOYS = ["ALTER TABLE orders ADD c{fresh} INT DEFAULT 7", "ALTER TABLE customer ADD KEY k{fresh} (name)"]


class Twins:
    def __init__(self, rig, twin, rng):
        self.rig, self.twin, self.rng = rig, twin, rng
        self.fresh = itertools.count(1000)

    def traffic(self, statements, count):
        """A statement reaches the twin only if it took effect on the damaged database."""
        for _ in range(count):
            ids = {table: self.twin.column(f"SELECT id FROM {table} ORDER BY id") for table in ("orders", "customer")}
            values = {table: self.rng.choice(some) for table, some in ids.items()}
            statement = self.rng.choice(statements).format(fresh=next(self.fresh), **values)
            try:
                self.rig.my.run(statement)
            except (pymysql.ProgrammingError, pymysql.IntegrityError, pymysql.OperationalError):
                continue
            if statement.startswith("ALTER") or self.rig.my.one("SELECT ROW_COUNT()") > 0:
                self.twin.run(statement)

    def have_accident(self):
        """Returns the statement and its seqs. An earlier accident may have taken what a statement needs."""
        while True:
            statement = self.rng.choice(ACCIDENTS).format(k=self.rng.randint(3, 7), fresh=next(self.fresh))
            try:
                chosen = accident(self.rig, statement, where="origin <> 'cascade'")
            except (pymysql.ProgrammingError, pymysql.OperationalError):
                continue
            if chosen:
                return statement, chosen

    def play_round(self):
        """Returns what happened. Traffic meets an accident's own rows only where there is just one accident."""
        meets = self.rng.random() < 0.4
        statements, chosen = [], []
        for _ in range(1 if meets else self.rng.randint(1, 3)):
            statement, more = self.have_accident()
            statements.append(statement)
            chosen += more
            self.traffic(HARMLESS + CONFLICTING * meets, 20)
            self.traffic(DEPLOYS, self.rng.randint(0, 1))
        self.rig.sync()
        options = {"on_conflict": "skip"} if meets else {"triggers": self.rng.choice(["refuse", "bypass"])}
        print(statements, options)
        script = self.rig.script("undo_changes", chosen, **options)
        self.traffic(HARMLESS + CONFLICTING * meets, 10)
        apply(self.rig, script)
        return statements


@on_each()
@pytest.mark.parametrize("seed", seeds(1))
def test_undone_accidents_leave_no_trace(rig, flavor, seed):
    open_shop(rig)
    name = f"{rig.name}_twin"
    rig.my.run(f"CREATE DATABASE {name}")
    with rig.mysql.connect(name) as twin:
        twin.run(*SHOP)
        twins = Twins(rig, twin, random.Random(f"{flavor} {seed}"))
        for _ in range(ROUNDS):
            statements = twins.play_round()
            found = read_tables(rig.mysql, rig.name)
            for table, wanted in read_tables(rig.mysql, name).items():
                wanted.check(found[table.replace(name, rig.name)].rows, f"{table} after {statements}")
    rig.check_latest()
