"""Sinks of a rig's source, and the comparison of what they hold with MySQL."""

import json
import struct
import zlib
from decimal import Decimal

from .machine import until
from .oracle import Table, read_tables
from .typed import check_typed

GRANTS = "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP"


def target_server(servers, flavor):
    """A shared server that no source reads."""
    return servers.shared(flavor, "--skip-log-bin")


class Sink:
    def __init__(self, rig, name, target, options=None, rename=None, **named):
        self.rig, self.name = rig, name
        self.rig.call(
            "add_sink", name, target, options=json.dumps(options or {}), rename=json.dumps(rename or {}), **named
        )

    def row(self):
        return self.rig.pg.one("SELECT to_jsonb(s) FROM mysql_cdc.sinks s WHERE name = %s", self.name)

    def wait_for_state(self, state):
        """Returns the sink's row."""
        return until(lambda: (row := self.row())["state"] == state and row, f"{self.name} to be {state}")

    def wait_for_error(self, *words):
        """Returns the sink's error, once that has all the words."""

        def error():
            text = self.row()["error"] or ""
            return all(word in text for word in words) and text

        return until(error, f"{self.name} to name {words}", 20)

    def alter(self, tables=None, **changes):
        named = {argument: json.dumps(value) for argument, value in changes.items()}
        self.rig.pg.call("alter_sink", self.name, tables=tables, **named)

    def drop(self):
        self.rig.pg.call("drop_sink", self.name)

    def pause(self):
        self.rig.pg.call("pause_sink", self.name)

    def resume(self):
        self.rig.pg.call("resume_sink", self.name)

    def run(self, *statements):
        """The rows of the last."""
        with self.connect() as client:
            return [client.rows(statement) for statement in statements][-1]

    def check_latest(self):
        self.rig.sync()
        self.check(self.rig.mark())


def _mirrored(name):
    raw = name.encode()
    return name if len(raw) < 64 else f"{raw[:54].decode(errors='ignore')}_{zlib.crc32(raw):08x}"


class Mirror(Sink):
    """In a schema that is named after the rig, of the rig's own Postgres or of a warehouse."""

    def __init__(self, rig, name="mirror", warehouse=None, port=None, schema=None, **named):
        self.schema, self.warehouse = schema or rig.name, warehouse
        target = warehouse.url(self.schema, port) if warehouse else f"schema:{self.schema}"
        super().__init__(rig, name, target, **named)

    def connect(self):
        client = self.warehouse.connect_as_loader() if self.warehouse else self.rig.postgres.connect()
        client.run(f"SET search_path = {self.schema}", "SET timezone = 'UTC'")
        return client

    def tables(self):
        query = f"SELECT tablename FROM pg_tables WHERE schemaname = '{self.schema}' AND tablename !~ '^mysql_cdc_sink'"
        return sorted(name for (name,) in self.run(query))

    def check(self, mark):
        tables = {
            _mirrored(name.split(".", 1)[1][1:-1].replace("``", "`")): table for name, table in mark.tables.items()
        }
        assert set(self.tables()) == set(tables), f"{self.tables()} in {self.row()}, with {self.rig.health()}"
        with self.connect() as client:
            for name, table in tables.items():
                _check_mirrored(client, self.schema + '."' + name.replace('"', '""') + '"', table)


def _check_mirrored(client, relation, table):
    query = "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped"
    columns = client.column(f"{query} ORDER BY attnum", relation)
    # Postgres adds each column last. Names that it cannot take stay in their order.
    renamed = iter(column for column in table.kinds if column not in columns)
    order = [column if column in table.kinds else next(renamed) for column in columns]
    assert sorted(order) == sorted(table.kinds)
    check_typed(client, relation, Table({column: table.kinds[column] for column in order}, table.rows))


class Replica(Sink):
    """In a database of the rig's name, written by a user who has no more than the grants that the manual asks for."""

    def __init__(self, rig, server, name="replica", port=None, **named):
        self.server = server
        server.add_user("sink", GRANTS)
        super().__init__(
            rig, name, server.url(user="sink").replace(f":{server.port}/", f":{port or server.port}/"), **named
        )

    def connect(self):
        return self.server.connect(self.rig.name)

    def tables(self):
        return self.server.root.column(f"SHOW TABLES FROM {self.rig.name}")

    def check(self, mark):
        exists = self.server.root.rows("SHOW DATABASES LIKE %s", self.rig.name)
        found = read_tables(self.server, self.rig.name) if exists else {}
        assert set(found) == set(mark.tables)
        for name, table in mark.tables.items():
            table.check(_with_vectors(table, found[name].rows), f"the replica of {name}")


def _with_vectors(table, rows):
    """A target other than MySQL 9 keeps a VECTOR as its bytes."""

    def read(column, value):
        if table.kinds.get(column) != "vector" or not isinstance(value, str):
            return value
        return [Decimal(number) for (number,) in struct.iter_unpack("<f", bytes.fromhex(value[2:]))]

    return [{column: read(column, value) for column, value in row.items()} for row in rows]


def add_both(rig, target):
    return [Mirror(rig), Replica(rig, target)]
