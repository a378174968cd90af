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
        self.compacts_at_each_sync = False
        mysql.root.run(f"CREATE DATABASE {name}")
        self.my, self.pg = mysql.connect(name), postgres.connect()

    def reconnect(self):
        self.my.close()
        self.pg.close()
        self.my, self.pg = self.mysql.connect(self.name), self.postgres.connect()

    def start_mysql(self, *options):
        """Starts the stopped server, with these options for this run alone."""
        self.mysql.start(*options)
        self.reconnect()

    def restart_mysql(self, *options):
        for session in (self.my, self.mysql.root):  # MySQL would wait for them.
            session.close()
        self.mysql.stop()
        self.start_mysql(*options)

    def restart_postgres(self):
        self.postgres.restart()
        self.reconnect()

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

    def alter_server(self, options):
        self.pg.run(f"ALTER SERVER {self.name} OPTIONS ({options})")

    def import_tables(self):
        """Makes foreign tables in a schema of the rig's name, which becomes the session's search path."""
        self.pg.run(
            f"CREATE SCHEMA {self.name}",
            f"IMPORT FOREIGN SCHEMA {self.name} FROM SERVER {self.name} INTO {self.name}",
            f"SET search_path = {self.name}",
        )

    def sync(self):
        last = self.call("sync", timeout="2 min")[0][0]
        if self.compacts_at_each_sync:
            self.call("compact")
        return last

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

    def wait_for_problem(self, *words):
        """Waits until health is not `ok`, and one of its problems has one of the words."""

        def is_named():
            health = self.health()
            return health["status"] != "ok" and any(word in str(health["problems"]) for word in words)

        until(is_named, f"health to name {' or '.join(words)}")

    def table_states(self):
        """The state of each captured table, by its bare name."""
        query = "SELECT split_part(table_name, '.', 2), state FROM mysql_cdc.tables WHERE source = %s"
        return dict(self.pg.rows(query, self.name))

    def wait_for_state(self, state):
        until(lambda: self.health()["state"] == state, f"the state {state}")

    def worker(self):
        """The capturing process, which Postgres confirms to be one of its own."""
        query = "SELECT pid FROM mysql_cdc.sources WHERE name = %s AND pid IN (SELECT pid FROM pg_stat_activity)"
        return until(lambda: self.pg.column(query, self.name), "a worker")[0]

    def partition(self):
        """The name of the table that holds the source's packs."""
        return self.pg.one(
            "SELECT 'mysql_cdc.block_' || source_id FROM mysql_cdc.watermark WHERE source = %s", self.name
        )

    def freed(self):
        """The seq up to which pruned changes have been freed."""
        return self.pg.one("SELECT freed FROM mysql_cdc.source WHERE name = %s", self.name)

    def crash(self):
        self.postgres.crash(self.worker())
        self.pg = self.postgres.connect()

    def as_of(self, table, moment="latest"):
        return [row for (row,) in self.call("as_of", table, moment)]

    def answers(self, table, moment="latest"):
        with refusal_allowed():
            self.as_of(table, moment)
            return True
        return False

    def feed(self, since=0, where="op <> 'ddl'"):
        query = f"SELECT to_jsonb(c) FROM mysql_cdc.changes_since(%s, source => %s) c WHERE {where}"
        return self.pg.column(query, since, self.name)

    def heals(self):
        """The `op` of each row that a heal has written to the feed, in alphabetical order."""
        return sorted(change["op"] for change in self.feed(where="op = 'gap' OR origin = 'repair'"))

    def mark(self):
        return Mark(self.mysql.position(), read_tables(self.mysql, self.name))

    def play(self, *statements):
        self.my.run(*statements)
        return self.mark()

    def commit(self, *statements):
        """Runs them in MySQL, waits until they are captured, and returns the last seq."""
        self.my.run(*statements)
        return self.sync()

    def check(self, mark, may_refuse=False, moment=None):
        """Every table reads at the mark as MySQL had it. A wrong answer always fails."""
        moment = mark.position if moment is None else moment
        for name, table in mark.tables.items():
            with refusal_allowed(may_refuse):
                table.check(self.as_of(name, moment), f"{name} at {moment}")

    def check_latest(self):
        self.sync()
        self.check(self.mark(), moment="latest")

    def check_now(self):
        """MySQL's present rows are read both at its position and as the latest. Returns their mark."""
        mark = self.mark()
        self.sync()
        self.check(mark)
        self.check(mark, moment="latest")
        return mark

    def check_untroubled(self):
        """The present is exact, and it took no skip and no heal to get there."""
        self.check_now()
        health = self.health()
        assert (health["skips"], self.heals(), health["status"]) == ({}, [], "ok"), health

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
