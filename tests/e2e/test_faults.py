"""Transfers, packing, pruning and redaction go on while one seeded fault follows another. Capture and sinks must come
back from each.

FAULTS=n sets their number, and SEED=n picks others.
"""

import itertools
import os
import queue
import random
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field

import psycopg2
import pymysql

from support.bank import open_accounts, transfers
from support.client import refusal_allowed
from support.copies import Mirror, Replica, Sink
from support.machine import until
from support.receiver import Receiver
from support.settings import SEED, on_any

FAULTS = int(os.environ.get("FAULTS") or 14)
PEOPLE = 50
TOTAL_BALANCE = 100 * 200


@dataclass
class Mishap:
    """Strikes `share` of the way through the next bytes that MySQL sends."""

    share: float
    stall_seconds: float
    cuts: bool
    over: threading.Event = field(default_factory=threading.Event)


class Proxy:
    """Passes loopback connections on to a port, and has each mishap happen to one of them."""

    def __init__(self, target):
        self._target, self._mishaps = target, queue.SimpleQueue()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def inflict(self, mishap):
        self._mishaps.put(mishap)
        assert mishap.over.wait(60), "nothing came through the proxy"

    def close(self):
        _hang_up(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self._target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            requests = threading.Thread(target=_pump, args=[client, server, _pass_on], daemon=True)
            requests.start()
            _pump(server, client, self._pass_on_or_strike)
            requests.join()

    def _pass_on_or_strike(self, data, to):
        try:
            mishap = self._mishaps.get_nowait()
        except queue.Empty:
            return _pass_on(data, to)
        split = int(len(data) * mishap.share)
        try:
            to.sendall(data[:split])
            time.sleep(mishap.stall_seconds)
            if mishap.cuts:
                _hang_up(to)
            to.sendall(data[split:])
        finally:
            mishap.over.set()


def _pass_on(data, to):
    to.sendall(data)


def _pump(source, to, send):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            send(data, to)
    _hang_up(source, to)


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


class Faults:
    """Each fault returns once it has surely struck."""

    def __init__(self, rig, proxy, target_proxies, cleanup):
        self.rig, self.proxy, self.dice = rig, proxy, random.Random(SEED)
        self.target_proxies = itertools.cycle(target_proxies)
        self.traffic = cleanup.enter_context(ExitStack())

    def start_traffic(self):
        self.traffic.enter_context(transfers(self.rig, threads=1, pause=0.02))

    def plan(self, count):
        """Each kind once, and then by weight: a server takes seconds to come back, so it is seldom killed."""
        weights = {
            self.cut: 80,
            self.stall: 50,
            self.stall_then_cut: 30,
            self.cut_target: 20,
            self.terminate_worker: 10,
            self.terminate_sink: 10,
            self.fail_before_commit: 12,
            self.fail_after_commit: 12,
            self.kill_postgres: 3,
            self.kill_mysql: 1,
        }
        kinds = list(weights)
        return [*self.dice.sample(kinds, len(kinds)), *self.dice.choices(kinds, list(weights.values()), k=count)][
            :count
        ]

    def cut(self):
        self.proxy.inflict(Mishap(self.dice.random(), 0, cuts=True))

    def stall(self):
        self.proxy.inflict(Mishap(self.dice.random(), self.dice.uniform(0.01, 0.3), cuts=False))

    def stall_then_cut(self):
        self.proxy.inflict(Mishap(self.dice.random(), self.dice.uniform(0.01, 0.3), cuts=True))

    def cut_target(self):
        """Strikes two sinks, which cannot know whether their request, a COMMIT perhaps, was carried out."""
        self.rig.sync()
        for _ in range(2):
            next(self.target_proxies).inflict(Mishap(self.dice.random(), 0, cuts=True))

    def terminate_sink(self):
        query = "SELECT pid FROM mysql_cdc.sinks JOIN pg_stat_activity USING (pid) ORDER BY name"
        self.rig.pg.rows(
            "SELECT pg_terminate_backend(%s)", self.dice.choice(until(lambda: self.rig.pg.column(query), "a sink"))
        )

    def terminate_worker(self):
        worker = self.rig.worker()
        self.rig.pg.rows("SELECT pg_terminate_backend(%s)", worker)
        until(lambda: worker not in self.rig.pg.column("SELECT pid FROM pg_stat_activity"), "the worker to end")

    def fail_before_commit(self):
        self._fail_at("before_commit")

    def fail_after_commit(self):
        self._fail_at("after_commit")

    def _fail_at(self, point):
        def set_to(value):
            self.rig.pg.run(f"ALTER SYSTEM SET mysql_cdc.fail_point = '{value}'", "SELECT pg_reload_conf()")

        def is_disturbed():
            return self.rig.pg.rows("SELECT pid, state FROM mysql_cdc.sources") != [(worker, "running")]

        worker = self.rig.worker()
        set_to(point)
        try:
            until(is_disturbed, f"the fail point {point}")
        finally:
            set_to("")

    def kill_postgres(self):
        self.rig.crash()

    def kill_mysql(self):
        self.rig.mysql.process.kill()
        self.rig.mysql.process.wait()
        with suppress(pymysql.OperationalError, pymysql.InterfaceError):
            self.traffic.close()
        self.rig.mysql.start()
        self.rig.reconnect()
        self.start_traffic()


def wait_for_new_changes(rig, after, hurry):
    """Until a transfer that MySQL made after the fault is in the history."""
    file, offset = rig.mysql.position().split(":")
    query = """SELECT state, error, (binlog_file, binlog_pos) > (%s, %s)
               FROM mysql_cdc.sources JOIN mysql_cdc.watermark ON source = name"""

    def has_moved():
        ((state, error, is_past),) = rig.pg.rows(query, file, int(offset))
        assert state != "failed", f"{after}: {error}"
        if hurry and state == "retrying":
            rig.call("wait_for", f"{file}:{offset}")
        return is_past and state == "running"

    until(has_moved, f"capture to go on after {after}")


def keep_house(pg, name, dice):
    """One round. The consumer copies each change into a table before it can be pruned."""
    pg.run(f"INSERT INTO {name}_seen SELECT * FROM mysql_cdc.consume('audit')")
    pg.call("prune", "latest", name)
    pg.call("redact", "person", dice.randint(1, PEOPLE), source=name)
    pg.call("compact", name)
    with refusal_allowed():  # After a crash of MySQL, the table is refused until it has been compared.
        assert pg.one("SELECT sum((r->'balance')::int) FROM mysql_cdc.as_of('account') r") == TOTAL_BALANCE


@contextmanager
def housekeeping(rig):
    """Keeps house in a thread, through the crashes of Postgres. Yields the function that starts a round."""
    done, dice = threading.Event(), random.Random(SEED)
    due = threading.Event()

    def run():
        rounds = 0
        while not done.is_set():
            if not due.wait(0.1):
                continue
            due.clear()
            try:
                with rig.postgres.connect() as pg:
                    keep_house(pg, rig.name, dice)
                    rounds += 1
            except psycopg2.Error as error:
                # A lost connection has no code, or one that says that the server is going or coming.
                if error.pgcode is not None and not error.pgcode.startswith("57P"):
                    raise
        return rounds

    rig.pg.run(f"CREATE TABLE {rig.name}_seen AS TABLE mysql_cdc.changes WITH NO DATA")
    rig.call("add_consumer", "audit")
    with ThreadPoolExecutor(1) as pool:
        rounds = pool.submit(run)
        try:
            yield due.set
        finally:
            done.set()
        assert rounds.result() > 0


def check_no_move_is_lost_or_repeated(rig):
    """Each account counts its moves, so its changes must count 1, 2, 3…; each transaction is a balanced pair."""
    rig.sync()
    rig.pg.run(f"INSERT INTO {rig.name}_seen SELECT * FROM mysql_cdc.consume('audit', 100000000)")
    updates = f"SELECT * FROM {rig.name}_seen WHERE op = 'update'"
    assert rig.pg.one(f"SELECT count(*) FROM ({updates}) u") == rig.my.one("SELECT SUM(moves) FROM account") > 0
    counted = f"""SELECT seq, (after->'moves')::int AS moves, row_number() OVER (PARTITION BY key ORDER BY seq) AS nth
                  FROM ({updates}) u"""
    assert rig.pg.rows(f"SELECT * FROM ({counted}) c WHERE moves <> nth ORDER BY seq LIMIT 5") == []
    lopsided = "count(*) <> 2 OR sum((after->'balance')::int - (before->'balance')::int) <> 0"
    assert rig.pg.rows(f"SELECT txn FROM ({updates}) u GROUP BY txn HAVING {lopsided} LIMIT 5") == []


def check_each_move_is_a_version(rig, history):
    """After a crash of MySQL, a stretch that could not be answered has no versions of its own."""
    chained = """SELECT moves, to_seq, lead(moves) OVER next AS next_moves, lead(from_seq) OVER next AS next_seq
                 FROM account WINDOW next AS (PARTITION BY id ORDER BY from_seq)"""
    assert (
        history.run(f"SELECT * FROM ({chained}) c WHERE to_seq IS DISTINCT FROM next_seq OR next_moves <= moves") == []
    )
    standing = "SELECT (SELECT sum(moves) FROM account WHERE to_seq IS NULL), (SELECT count(*) FROM journal)"
    moves = rig.my.one("SELECT SUM(moves) FROM account")
    assert history.run(standing) == [(moves, moves)]
    totals = """SELECT DISTINCT (SELECT sum(balance) FROM account
                                 WHERE from_seq <= s AND (to_seq IS NULL OR s < to_seq))
                FROM (SELECT from_seq FROM account ORDER BY md5(from_seq::text) LIMIT 50) moments (s)"""
    assert history.run(totals) == [(TOTAL_BALANCE,)]


def check_each_move_is_sent_in_order(rig, receiver):
    sent = dict.fromkeys(row["seq"] for row in receiver.rows() if row["op"] == "update")
    assert list(sent) == rig.pg.column(f"SELECT seq FROM {rig.name}_seen WHERE op = 'update' ORDER BY seq")


@on_any()
def test_each_change_arrives_once_whatever_fails(own_rig, target, warehouse, cleanup):
    rig, receiver = own_rig, cleanup.enter_context(Receiver())
    ports = [rig.mysql.port, target.port, warehouse.port, warehouse.port, receiver.server_port]
    proxy, *target_proxies = (cleanup.enter_context(closing(Proxy(port))) for port in ports)
    to_replica, to_mirror, to_history, to_webhook = (each.port for each in target_proxies)
    open_accounts(rig)
    # With no key, a change that a sink applied twice would show.
    rig.my.run(
        "CREATE TABLE journal (moves INT)",
        "CREATE TABLE person (id INT PRIMARY KEY, mail TEXT)",
        f"INSERT INTO person SELECT id, CONCAT(id, '@example.com') FROM account WHERE id BETWEEN 1 AND {PEOPLE}",
        "CREATE TRIGGER noted AFTER UPDATE ON account FOR EACH ROW INSERT INTO journal VALUES (NEW.moves)",
    )
    # Without TLS, whose records arrive whole or not at all, the reader is left with part of an event.
    url = rig.mysql.url(rig.name).replace(f":{rig.mysql.port}/", f":{proxy.port}/")
    rig.pg.call("add_source", rig.name, url, options='{"sslmode": "disabled"}')
    sinks = [Mirror(rig), Replica(rig, target, port=to_replica), Mirror(rig, "remote", warehouse, to_mirror)]
    options = {"mode": "history", "database_column": "tenant"}
    history = Mirror(rig, "history", warehouse, to_history, f"{rig.name}_history", options=options)
    Sink(rig, "webhook", f"http://127.0.0.1:{to_webhook}", tables=["account"])
    rig.sync()

    faults, counts, seconds = Faults(rig, proxy, target_proxies, cleanup), Counter(), Counter()
    with housekeeping(rig) as start_housekeeping:
        faults.start_traffic()
        for number, fault in enumerate(faults.plan(FAULTS), start=1):
            start = time.monotonic()
            # The fault strikes at some point of a round.
            start_housekeeping()
            time.sleep(faults.dice.uniform(0, 0.05))
            fault()
            # Each kind is first outlived unaided. After that, a request spares the test the worker's growing backoff.
            wait_for_new_changes(rig, f"fault {number}, {fault.__name__}", hurry=fault.__name__ in counts)
            counts[fault.__name__] += 1
            seconds[fault.__name__] += time.monotonic() - start
        faults.traffic.close()

    check_no_move_is_lost_or_repeated(rig)
    for name, table in rig.mark().tables.items():
        if "person" not in name:
            table.check(rig.as_of(name), name)
    assert rig.freed() > 0
    for sink in sinks:
        sink.check_latest()
    check_each_move_is_a_version(rig, history)
    check_each_move_is_sent_in_order(rig, receiver)
    rig.pg.run("CREATE EXTENSION IF NOT EXISTS amcheck")
    rig.postgres.check_indexes()
    assert (rig.health()["continuity"], rig.health()["skips"]) == ("ok", {})
    print(f"\n{FAULTS} faults on {rig.mysql.flavor}, {rig.my.one('SELECT SUM(moves) FROM account')} changes, each once")
    for name, count in counts.most_common():
        print(f"{count:6} {name}, {seconds[name] / count:.2f} s each")
