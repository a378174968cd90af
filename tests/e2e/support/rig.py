"""One MySQL database, captured as one source, with the calls that every test makes."""

import json
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

from .client import refusal_allowed
from .machine import until
from .oracle import read_tables


@dataclass
class Mark:
    """A binlog position, and what MySQL held there."""

    position: str
    tables: dict


class Rig:
    """The MySQL database and the source share one name. `my` and `pg` are a session on each server."""

    def __init__(self, name, mysql, postgres):
        self.name, self.mysql, self.postgres = name, mysql, postgres
        mysql.root.run(f"CREATE DATABASE {name}")
        self.my, self.pg = mysql.connect(name), postgres.connect()

    def reconnect(self):
        self.my.close()
        self.pg.close()
        self.my, self.pg = self.mysql.connect(self.name), self.postgres.connect()

    def call(self, function, *args, **named):
        """The rows of a function, called for this source."""
        return self.pg.call(function, *args, **named, source=self.name)

    def add_source(self, user="cdc", options=None, **named):
        if options:
            named["options"] = json.dumps(options)
        self.pg.call("add_source", self.name, self.mysql.url(self.name, user), **named)

    def capture(self, **named):
        """Adds the source, waits for its first copy, and returns the last seq."""
        self.add_source(**named)
        return self.sync()

    def sync(self):
        return self.call("sync", timeout="2 min")[0][0]

    def pause(self):
        self.call("pause")
        self.wait_for_state("paused")

    @contextmanager
    def paused(self):
        """What happens inside is read only once it is all over."""
        self.pause()
        yield
        self.call("resume")

    def health(self):
        return self.call("capture_health")[0][0]["sources"][self.name]

    def wait_for_state(self, state):
        until(lambda: self.health()["state"] == state, f"the state {state}")

    def worker(self):
        """The capturing process, which Postgres confirms to be one of its own."""
        query = "SELECT pid FROM mysql_cdc.sources WHERE name = %s AND pid IN (SELECT pid FROM pg_stat_activity)"
        return until(lambda: self.pg.column(query, self.name), "a worker")[0]

    def partition(self):
        """The name of the one partition of the history that has rows."""
        return self.pg.one("SELECT DISTINCT tableoid::regclass::text FROM mysql_cdc.history")

    def crash(self):
        self.postgres.crash(self.worker())
        self.pg = self.postgres.connect()

    def as_of(self, table, moment="latest"):
        return [row for (row,) in self.call("as_of", table, moment)]

    def feed(self, since=0, where="op <> 'ddl'"):
        query = f"SELECT to_jsonb(c) FROM mysql_cdc.changes_since(%s, source => %s) c WHERE {where}"
        return self.pg.column(query, since, self.name)

    def mark(self):
        return Mark(self.mysql.position(), read_tables(self.mysql, self.name))

    def play(self, *statements):
        self.my.run(*statements)
        return self.mark()

    def check(self, mark, may_refuse=False, moment=None):
        """Every table reads at the mark as MySQL had it. A wrong answer always fails."""
        moment = mark.position if moment is None else moment
        for name, table in mark.tables.items():
            with refusal_allowed(may_refuse):
                table.check(self.as_of(name, moment), f"{name} at {moment}")

    def check_latest(self):
        self.sync()
        self.check(self.mark(), moment="latest")

    def check_feed(self, mark):
        """Applied in order from the start, the feed yields the tables. It must hold no DDL on them."""
        query = "SELECT before, after FROM mysql_cdc.changes_since(0, tables => ARRAY[%s], source => %s)"
        for name, table in mark.tables.items():
            state = Counter()
            for before, after in self.pg.rows(query, name, self.name):
                if before is not None:
                    assert table.bag([before]) <= state, f"{name}: the feed never had {before!s:.500}"
                    state -= table.bag([before])
                if after is not None:
                    state += table.bag([after])
            assert state == table.bag(table.rows), f"{name}: the feed does not add up to the table"

    def check_mysql(self, mark, what):
        """MySQL holds again what it held at the mark."""
        now = self.mark().tables
        for name, table in mark.tables.items():
            table.check(now[name].rows, f"{name} after {what}")

    def script(self, function, *args, **named):
        return [statement for (statement,) in self.call(function, *args, **named)]

    def run_script(self, statements, sql_mode="DEFAULT"):
        with self.mysql.connect() as client:
            client.run(f"SET sql_mode = {sql_mode}", *statements)

    def close(self):
        """Drops what a test may have made: any source, and what is named after the rig."""
        self.my.close()
        self.pg.close()
        with self.postgres.connect() as pg:
            for source in pg.column("SELECT name FROM mysql_cdc.sources"):
                pg.call("drop_source", source)
            pg.run("SET client_min_messages = warning", f"DROP SCHEMA IF EXISTS {self.name} CASCADE")
        for database in self.mysql.root.column("SHOW DATABASES LIKE %s", f"{self.name}%"):
            self.mysql.root.run(f"DROP DATABASE {database}")
