"""MySQL and MariaDB servers on the loopback address."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pymysql
import pytest

from . import debian
from .client import Client
from .machine import free_port, run, scratch, until
from .settings import CONDA_PACKAGES, INSTALLS, MARIADBS, MISSING, RUNNING, WHY_MISSING

PASSWORD = "s3cret-Pw"
LEAST_GRANTS = "SELECT, REPLICATION SLAVE, REPLICATION CLIENT"


class MySQL:
    """A running server that lets root in with no password."""

    def __init__(self, flavor, port):
        self.flavor, self.port = flavor, port
        self.root = self.connect()
        self.add_user("cdc", f"{LEAST_GRANTS}, LOCK TABLES")
        self.add_user("nolock", LEAST_GRANTS)

    def connect(self, database=None):
        address = {"host": "127.0.0.1", "port": self.port, "user": "root", "database": database}
        return Client(pymysql.connect(**address, charset="utf8mb4", autocommit=True, max_allowed_packet=256 << 20))

    def add_user(self, name, grants, password=PASSWORD):
        self.root.run("SET sql_log_bin = 0")
        self.root.rows("CREATE USER IF NOT EXISTS %s IDENTIFIED BY %s", name, password)
        self.root.rows(f"GRANT {grants} ON *.* TO %s", name)
        self.root.run("SET sql_log_bin = 1")

    def url(self, database="", user="cdc", password=PASSWORD):
        return f"mysql://{user}:{password}@127.0.0.1:{self.port}/{database}"

    def _dialect(self, old, new):
        return new if self.flavor in ("mysql84", "mysql96") else old

    def position(self):
        file, offset, *_ = self.root.rows(self._dialect("SHOW MASTER STATUS", "SHOW BINARY LOG STATUS"))[0]
        return f"{file}:{offset}"

    def gtids(self):
        return self.root.one("SELECT @@gtid_binlog_pos" if self.flavor in MARIADBS else "SELECT @@global.gtid_executed")

    def reset_binlogs(self):
        self.root.run(self._dialect("RESET MASTER", "RESET BINARY LOGS AND GTIDS"))

    def purge_binlogs(self):
        self.root.run("FLUSH BINARY LOGS")
        newest = self.position().split(":")[0]

        def purged():
            self.root.run(f"PURGE BINARY LOGS TO '{newest}'")
            return len(self.root.rows("SHOW BINARY LOGS")) == 1

        until(purged, "the purge; is a paused source still connected?")


class OwnMySQL(MySQL):
    """A server that this run started: stock settings, but for a row binlog and cheap commits."""

    def __init__(self, flavor, template, options, port=None):
        self.flavor, self.port, self.folder = flavor, port or free_port(), scratch()
        self.data = self.folder / "data"
        shutil.copytree(template, self.data)
        self.command = [
            *_program(flavor),
            *_base_options(flavor, self.data),
            f"--port={self.port}",
            f"--server-id={self.port}",
            f"--socket={self.folder}/sock",
            f"--log-error={self.folder}/error.log",
            "--bind-address=127.0.0.1",
            "--loose-mysqlx=OFF",
            "--log-bin=binlog",
            "--binlog-format=ROW",
            "--max-allowed-packet=256M",
            "--sync-binlog=0",
            "--innodb-flush-log-at-trx-commit=2",
            "--default-time-zone=-07:00",
            *options,
        ]
        self.start()
        super().__init__(flavor, self.port)

    def start(self, *options):
        """The options hold for this run alone."""
        self.process = subprocess.Popen([*self.command, *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.root = until(self._try_connect, self.flavor)

    def _try_connect(self):
        if self.process.poll() is not None:
            raise RuntimeError((self.folder / "error.log").read_text()[-2000:])
        try:
            return self.connect()
        except pymysql.OperationalError:
            return None

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def remove(self):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)


class Servers:
    """Starts servers on first use. Each flavor's data folder is initialised once, and then copied."""

    def __init__(self):
        self._folder, self._started = scratch(), []
        self._shared = {(flavor,): MySQL(flavor, int(port)) for flavor, port in RUNNING.items()}

    def shared(self, flavor, *options):
        """A server that tests must not stop, purge or reconfigure."""
        if (flavor, *options) not in self._shared:
            self._shared[(flavor, *options)] = self.start(flavor, *options)
        return self._shared[(flavor, *options)]

    def start(self, flavor, *options, port=None):
        if flavor in MISSING:
            pytest.skip(f"{flavor} is missing. {WHY_MISSING}")
        self._started.append(OwnMySQL(flavor, self._template(flavor), options, port))
        return self._started[-1]

    def _template(self, flavor):
        data = self._folder / flavor
        if not data.exists():
            base = _base_options(flavor, data)
            if flavor == "mariadb":
                run("mariadb-install-db", *base, "--auth-root-authentication-method=normal", "--skip-test-db")
            elif flavor == "mariadb118":
                _bootstrap(flavor, data)
            else:
                run(_home(flavor) / "bin/mysqld", *base, "--initialize-insecure")
                (data / "auto.cnf").unlink()  # so that each copy draws a UUID of its own
        return data

    def remove(self):
        for server in self._started:
            server.remove()
        shutil.rmtree(self._folder)


def _home(flavor):
    """The folder that holds the flavor's bin/, installed on first use."""
    if flavor == "mariadb":
        return Path("/usr")
    home = INSTALLS / flavor
    INSTALLS.mkdir(parents=True, exist_ok=True)
    # Several processes of pytest may come here at once.
    with open(INSTALLS / f"{flavor}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if flavor == "mariadb118":
            if not home.exists():
                debian.unpack(home, "trixie", ["mariadb-server-core"], alone=["mariadb-server"])  # with the plugins
            return home / "usr"
        if not (home / "bin/mysqld").exists():
            run("micromamba", "create", "-yqp", home, "-c", "conda-forge", *CONDA_PACKAGES[flavor])
    return home


def _program(flavor):
    home = _home(flavor)
    if flavor == "mariadb118":
        return [*debian.launcher(home), home / "sbin/mariadbd"]
    return [home / ("sbin/mariadbd" if flavor == "mariadb" else "bin/mysqld")]


def _base_options(flavor, data):
    home = _home(flavor)
    user = ["--user=root"] if os.geteuid() == 0 else []
    # A server that starts deletes the temporary tables in its folder for them, so no two may share one.
    options = ["--no-defaults", *user, f"--datadir={data}", f"--tmpdir={data.parent}", f"--basedir={home}"]
    if flavor == "mariadb118":
        options += [f"--plugin-dir={home}/lib/mysql/plugin", f"--lc-messages-dir={home}/share/mariadb"]
    return options


def _bootstrap(flavor, data):
    """Does the work of mariadb-install-db, which cannot start a server through another release's loader."""
    parts = ("system_tables", "performance_tables", "system_tables_data")
    tables = "".join((_home(flavor) / f"share/mariadb/mariadb_{part}.sql").read_text() for part in parts)
    (data / "mysql").mkdir(parents=True)
    script = f"USE mysql;\nSET @auth_root_socket = NULL;\n{tables}"
    run(*_program(flavor), *_base_options(flavor, data), "--bootstrap", input=script)
