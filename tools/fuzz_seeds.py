"""Fills fuzz/corpus with sound inputs for each fuzz target: what real servers write as they play the test cases.

PYTHONPATH=tests/e2e /usr/bin/python3 tools/fuzz_seeds.py
"""

import hashlib
import os
import struct
from collections.abc import Iterator

from support.cases import CASES, Case
from support.machine import run
from support.mysql import OwnMySQL, Servers
from support.programs import rotate, tool
from support.settings import ROOT

CORPUS = ROOT / "fuzz/corpus"
LONGEST_SEED = 16 << 10
# The targets `ddl` and `dump` pick the server by the first byte of their input.
FIRST_BYTES = {"mysql84": b"\x01", "mariadb": b"\x03"}

MAGIC_LENGTH = 4
HEADER = struct.Struct("<4xB4xI6x")
CHECKSUM_LENGTH = 4
TABLE_MAP = 19


def keep(target: str, seed: bytes) -> None:
    if len(seed) <= LONGEST_SEED:
        (CORPUS / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def events(binlog: bytes) -> Iterator[tuple[int, bytes]]:
    """Gives the type and the body of each event."""
    start = MAGIC_LENGTH
    while start < len(binlog):
        event_type, length = HEADER.unpack_from(binlog, start)
        yield event_type, binlog[start + HEADER.size : start + length - CHECKSUM_LENGTH]
        start += length


def keep_binlog(binlog: bytes) -> None:
    keep("events", binlog)
    table_map = None
    for event_type, body in events(binlog):
        if table_map and event_type != TABLE_MAP:
            keep("rows", len(table_map).to_bytes(2, "little") + table_map + bytes([event_type]) + body)
        table_map = body if event_type == TABLE_MAP else None


def play(case: Case, mysql: OwnMySQL, database: str) -> None:
    first_byte = FIRST_BYTES[mysql.flavor]
    mysql.root.run(f"CREATE DATABASE {database}")
    file = rotate(mysql)
    with mysql.connect(database) as session:
        for step in case.steps:
            for statement in step:
                session.run(statement.replace("@DB@", database))
                keep("ddl", first_byte + statement.encode())
    rotate(mysql)
    keep_binlog((mysql.data / file).read_bytes())
    if database.encode() in tool(mysql, "mysql", "--execute=SHOW DATABASES").split():
        keep("dump", first_byte + tool(mysql, "mysqldump", "--single-transaction", database))


def main() -> None:
    for target in (ROOT / "fuzz/fuzz_targets").glob("*.rs"):
        (CORPUS / target.stem).mkdir(parents=True, exist_ok=True)
    servers = Servers()
    try:
        for flavor in FIRST_BYTES:
            # The target `rows` takes a table's definition from its map.
            mysql = servers.start(flavor, "--binlog-row-metadata=FULL")
            for number, case in enumerate(CASES):
                if flavor in case.flavors and not case.options:
                    play(case, mysql, f"case_{number}")
    finally:
        servers.remove()
    with_folder = {**os.environ, "FUZZ_SEEDS": str(CORPUS / "blocks")}
    run("cargo", "test", "--lib", "no_bytes_make_a_reader_panic", cwd=ROOT, env=with_folder)


if __name__ == "__main__":
    main()
