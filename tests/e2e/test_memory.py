"""What can grow is bounded in memory, and a lack of room on disk is never passed over in silence."""

import random
import re
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.machine import until
from support.small import capture


@pytest.fixture
def flavor():
    return "mariadb"


@contextmanager
def memory_under(mebibytes, pid):
    """Watches the private memory of one process."""
    done, samples = threading.Event(), []

    def watch():
        while not done.wait(0.01):
            samples.append(int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024)

    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(watch)
        try:
            yield
        finally:
            done.set()
        watcher.result()
    assert max(samples) < mebibytes


def test_a_backlog_of_large_rows_needs_little_memory(own_rig):
    rig, noise = own_rig, random.Random(1).randbytes(16_000_000)
    rig.my.run("CREATE TABLE doc (id INT PRIMARY KEY, n INT, body LONGBLOB)")
    capture(rig, f"INSERT INTO doc VALUES (1, 0, X'{noise.hex()}')")
    with rig.paused():
        rig.my.run(*["UPDATE doc SET n = n + 1"] * 25)
    with memory_under(250, rig.worker()):
        rig.sync()
    rig.check_latest()


def test_a_large_catalogue_needs_little_memory(rig_on, own_mysql, flavor):
    rig, types = rig_on(own_mysql(flavor, "--sync-frm=0")), ("INT", "VARCHAR(40)", "DATETIME", "DECIMAL(10,2)")
    columns = ", ".join(f"column_{n} {types[n % 4]}" for n in range(99))
    rig.my.run(*(f"CREATE TABLE t{n} (id INT PRIMARY KEY, {columns}) ENGINE = MyISAM" for n in range(5000)))
    rig.add_source(snapshot=False)
    with memory_under(300, rig.worker()):
        rig.commit("INSERT INTO t4999 (id) VALUES (1)")
    assert [len(change["after"]) for change in rig.feed(where="op = 'insert'")] == [100]


def test_a_diff_of_a_table_without_a_key_needs_little_memory(own_rig):
    rig = own_rig
    rig.my.run("CREATE TABLE bag (n INT, pad VARCHAR(100))")
    start = capture(rig, "INSERT INTO bag SELECT seq, MD5(seq) FROM seq_1_to_500000")
    rig.commit("UPDATE bag SET n = -n")
    with rig.postgres.connect() as reader, memory_under(100, reader.connection.get_backend_pid()):
        assert reader.one("SELECT count(after) FROM mysql_cdc.diff('bag', %s)", start) == 500_000


def limit_temporary_files(rig):
    rig.pg.run("ALTER SYSTEM SET temp_file_limit = '10MB'")
    rig.restart_postgres()


def limit_all_files(rig):
    """To the restarted cluster, a limit on the size of files is like a full disk."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100 << 20, usual[1]))
    try:
        rig.restart_postgres()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize("limit", [limit_temporary_files, limit_all_files])
def test_health_is_never_ok_while_a_transaction_finds_no_room(rig_alone, own_mysql, flavor, limit):
    def is_captured():
        return rig.call("row_as_of", "t", 1) != [(None,)]

    rig = rig_alone(mysql=own_mysql(flavor))
    limit(rig)
    capture(rig, "CREATE TABLE t (id INT PRIMARY KEY, pad MEDIUMTEXT)")
    rig.my.run("INSERT INTO t SELECT seq, REPEAT(MD5(seq), 3000) FROM seq_1_to_2000")
    until(lambda: is_captured() or rig.health()["status"] != "ok", "the transaction, or health to tell")
    # Long enough for the worker to try again.
    deadline = time.monotonic() + 12
    while time.monotonic() < deadline and not is_captured():
        assert rig.health()["status"] != "ok" or is_captured(), "health is ok again, and the transaction is missing"
        time.sleep(0.01)
    rig.pg.run("ALTER SYSTEM RESET temp_file_limit")
    rig.restart_postgres()
    rig.call("resume")
    rig.sync()
    assert rig.pg.one("SELECT count(*) FROM mysql_cdc.as_of('t')") == 2000
    until(lambda: rig.health()["status"] == "ok", "health to recover")
