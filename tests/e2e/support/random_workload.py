"""A seeded workload: DML, savepoints, cascades and DDL over a parent, its child and a table without a key."""

import itertools
import random

from .cases import Case

TYPES = {
    "SMALLINT": ["-32768", "0", "7"],
    "BIGINT UNSIGNED": ["18446744073709551615", "1"],
    "DECIMAL(40,12)": ["-0.000000000001", "1234567890123456789012345678.5"],
    "VARCHAR(20) CHARACTER SET latin1": ["''", "'café €'", "'it''s'"],
    "VARCHAR(300) CHARACTER SET utf8mb4": ["'日本語'", "'a\\\\b '"],
    "DATETIME(3)": ["'1000-01-01 00:00:00.001'", "'2026-03-08 02:30:00'"],
    "TIME(2)": ["'-00:00:00.01'", "'838:59:58'"],
    "ENUM('a','b c','d,e')": ["'a'", "'d,e'"],
    "VARBINARY(8)": ["X'00FF'", "X'27'"],
    "DOUBLE": ["1e300", "-0.1"],
}
IDS = 30


class Workload:
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.columns = {"parent": {}, "child": {}, "loose": {}}
        self.names = (f"c{n}" for n in itertools.count())

    def create(self):
        action = self.dice.choice(["CASCADE", "SET NULL"])
        return [
            "CREATE TABLE parent (id INT PRIMARY KEY, n INT)",
            "CREATE TABLE child (id INT PRIMARY KEY, n INT, parent_id INT,"
            f" FOREIGN KEY (parent_id) REFERENCES parent (id) ON DELETE {action} ON UPDATE CASCADE)",
            "CREATE TABLE loose (id INT, n INT)",
            *(self.add_column(table) for table in self.columns),
        ]

    def dml(self):
        dice = self.dice
        table, low = dice.choice(list(self.columns)), dice.randrange(IDS)
        where = f"WHERE id BETWEEN {low} AND {low + dice.randrange(4)}"
        values = {name: self.value(kind) for name, kind in self.columns[table].items() if dice.random() < 0.6}
        values["n"] = str(dice.randrange(3))
        assignments = ", ".join(f"{name} = {value}" for name, value in values.items())
        if table == "child":
            values["parent_id"] = f"(SELECT MIN(id) FROM parent WHERE id >= {dice.randrange(IDS)})"
        insert = f"INSERT IGNORE INTO {table} (id, {', '.join(values)}) VALUES ({low}, {', '.join(values.values())})"
        others = [
            f"UPDATE {table} SET {assignments} {where}",
            f"DELETE FROM {table} {where} LIMIT 2",
            f"UPDATE IGNORE {table} SET id = id + 1 {where} ORDER BY id DESC",
        ]
        return dice.choice([insert] * 5 + others)

    def value(self, kind):
        return self.dice.choice([*TYPES[kind], "NULL"])

    def transaction(self):
        undo, end = self.dice.choice(["ROLLBACK TO s", "DO 0"]), self.dice.choice(["COMMIT", "COMMIT", "ROLLBACK"])
        return ["BEGIN", self.dml(), "SAVEPOINT s", self.dml(), undo, self.dml(), end]

    def add_column(self, table):
        name, kind = next(self.names), self.dice.choice(list(TYPES))
        self.columns[table][name] = kind
        place = self.dice.choice(["", "FIRST", "AFTER id"])
        return f"ALTER TABLE {table} ADD {name} {kind} DEFAULT {self.value(kind)} {place}"

    def ddl(self):
        """DDL whose effect can be derived from its text."""
        table = self.dice.choice(list(self.columns))
        own, new = self.columns[table], next(self.names)
        action = self.dice.choice(["add", "add", "drop", "rename", "other"]) if own else "add"
        if action == "add":
            return [self.add_column(table)]
        if action == "other":
            swap = [
                "CREATE TABLE copy LIKE loose",
                "INSERT INTO copy SELECT * FROM loose WHERE n > 0",
                "RENAME TABLE loose TO old, copy TO loose",
                "DROP TABLE old",
            ]
            return self.dice.choice([["TRUNCATE loose"], [f"CREATE INDEX {new} ON {table} (n, id)"], swap])
        old = self.dice.choice(list(own))
        kind = own.pop(old)
        if action == "drop":
            return [f"ALTER TABLE {table} DROP {old}"]
        own[new] = kind
        return [f"ALTER TABLE {table} CHANGE {old} {new} {kind}"]

    def unlogged_change(self):
        """Rows change, and the log does not say how."""
        table = self.dice.choice(list(self.columns))
        rounding = [
            f"ALTER TABLE {table} MODIFY n DECIMAL(12,1)",
            f"UPDATE {table} SET n = n + 0.5",
            f"ALTER TABLE {table} MODIFY n INT",
        ]
        statement = ["SET binlog_format = STATEMENT", f"UPDATE {table} SET n = n + 1", "SET binlog_format = ROW"]
        return self.dice.choice([rounding, statement])

    def step(self, ddl, breaks):
        actions = [self.ddl, self.unlogged_change, self.transaction, lambda: [self.dml()]]
        chosen = self.dice.choices(actions, weights=[6 * ddl, 2 * breaks, 17, 75], k=30)
        return [statement for action in chosen for statement in action()]


def random_case(seed, ddl=True, breaks=False, steps=6):
    workload = Workload(seed)
    first = workload.create() + workload.step(ddl, breaks)
    return Case(f"random-{seed}", [first, *(workload.step(ddl, breaks) for _ in range(steps - 1))], exact=not breaks)
