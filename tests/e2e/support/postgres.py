"""Throwaway Postgres clusters on the loopback address."""

import os
import re
import shutil
import signal
from pathlib import Path

import psycopg2
import psycopg2.extras

from .client import Client
from .machine import free_port, run, scratch, until
from .oracle import loads
from .settings import PG_CONFIG

PRELOAD = "shared_preload_libraries = 'mysql_cdc'"
# Postgres refuses to run as root.
OWNER = "nobody" if os.geteuid() == 0 else None


class Postgres:
    """Tests kill processes and never the machine, so it needs no fsync."""

    # No process of the cluster gets more private memory than this, so what grows without bound fails a test.
    memory_cap = 1 << 30

    def __init__(self, *settings, pg_config=PG_CONFIG):
        self.bin = Path(run(pg_config, "--bindir").strip())
        self.folder, self.port = scratch(), free_port()
        self.data = self.folder / "data"
        if OWNER:
            shutil.chown(self.folder, OWNER)
        self.tool("initdb", "-D", self.data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "-N")
        listening = [f"port = {self.port}", "listen_addresses = '127.0.0.1'", "unix_socket_directories = ''"]
        with open(self.data / "postgresql.conf", "a") as conf:
            print(*listening, "timezone = 'Asia/Kolkata'", "fsync = off", *settings, sep="\n", file=conf)
        self.start()

    def tool(self, name, *arguments):
        return run(self.bin / name, *arguments, user=OWNER, cwd=self.folder)

    def dump(self, *options):
        return self.tool("pg_dump", *address(self), *options, "postgres")

    def check_indexes(self):
        """Has amcheck prove that each of the extension's B-trees is in order, and holds every row."""
        with self.connect() as pg:
            is_standby = pg.one("SELECT pg_is_in_recovery()")
            check = "bt_index_check(c.oid, true)" if is_standby else "bt_index_parent_check(c.oid, true, true)"
            indexes = "FROM pg_class c WHERE relnamespace = 'mysql_cdc'::regnamespace AND relkind = 'i'"
            assert pg.rows(f"SELECT {check} {indexes} AND relam = (SELECT oid FROM pg_am WHERE amname = 'btree')")

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def faults(self):
        """Deaths of its processes, other than those that `crash` causes."""
        return re.findall(r"^.*(?:terminated by signal (?!9\b)|PANIC:|panicked at).*$", self.log(), re.M)

    def start(self):
        command = [self.bin / "pg_ctl", "-D", self.data, "-l", self.folder / "log", "-w", "start"]
        run("prlimit", f"--data={self.memory_cap}", *command, user=OWNER, cwd=self.folder)

    def stop(self, mode="fast"):
        self.tool("pg_ctl", "-D", self.data, "-m", mode, "-t", "15", "stop")

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def crash(self, pid):
        """Kills one of its processes outright, and waits for the recovery that follows."""
        recoveries = self.log().count("ready to accept connections")
        os.kill(pid, signal.SIGKILL)
        until(lambda: self.log().count("ready to accept connections") > recoveries, "crash recovery")

    def remove(self):
        if (self.data / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def connect(self, database="postgres", user="postgres"):
        login = {"host": "127.0.0.1", "port": self.port, "user": user, "dbname": database}
        connection = psycopg2.connect(**login, options="-c statement_timeout=150s")
        connection.autocommit = True
        psycopg2.extras.register_default_jsonb(connection, loads=loads)
        return Client(connection)


class Standby(Postgres):
    def __init__(self, primary):
        self.bin, self.folder, self.port = primary.bin, scratch(), free_port()
        self.data = self.folder / "data"
        if OWNER:
            shutil.chown(self.folder, OWNER)
        self.tool("pg_basebackup", *address(primary), "-D", self.data, "-R", "--checkpoint=fast", "--no-sync")
        feedback = ["hot_standby_feedback = on", "wal_receiver_status_interval = 1"]
        with open(self.data / "postgresql.conf", "a") as conf:
            print(f"port = {self.port}", *feedback, sep="\n", file=conf)
        self.start()
        self.await_feedback(primary)

    def await_feedback(self, primary):
        """Until its first report, the primary removes rows without regard for the standby's readers."""
        with primary.connect() as there, self.connect() as here:
            heard = "SELECT pg_current_wal_lsn() FROM pg_stat_replication WHERE backend_xmin IS NOT NULL"
            [[place]] = until(lambda: there.rows(heard), "the standby's feedback")
            until(lambda: here.one("SELECT pg_last_wal_replay_lsn() >= %s", place), "the replay")


def address(cluster):
    return "-h", "127.0.0.1", "-p", str(cluster.port), "-U", "postgres"


class Warehouse(Postgres):
    """Stands for a managed Postgres: it has no extension, and its role `loader` is no superuser."""

    def __init__(self, *settings):
        super().__init__(*settings)
        with self.connect() as pg:
            pg.run("CREATE ROLE loader LOGIN CREATEROLE PASSWORD 'p@ss'", "CREATE DATABASE dw OWNER loader")
        rules = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (self.data / "pg_hba.conf").write_text(rules)
        self.restart()

    def url(self, schema, port=None):
        return f"postgres://loader:p%40ss@127.0.0.1:{port or self.port}/dw?schema={schema}"

    def connect_as_loader(self):
        client = self.connect("dw")
        client.run("SET ROLE loader")
        return client
