"""The oracle: what MySQL itself says a table holds, in the extension's jsonb encoding."""

import json
import struct
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

KINDS = {
    "integer": "tinyint smallint mediumint int bigint year bit",
    "decimal": "decimal",
    "float": "float",
    "double": "double",
    "json": "json",
    "vector": "vector",
    "printed": "date time uuid inet4 inet6",
    "datetime": "datetime",
    "timestamp": "timestamp",
    "text": "char varchar tinytext text mediumtext longtext enum set",
}
KIND_OF = {name: kind for kind, names in KINDS.items() for name in names.split()}  # the rest are bytes


def loads(text):
    # Not strict, because 5.7 prints control characters raw.
    return json.loads(text, parse_float=Decimal, parse_int=Decimal, strict=False)


def quote(name):
    return "`" + name.replace("`", "``") + "`"


def _hex(raw):
    return "\\x" + raw.hex()


def _selection(name, kind):
    """Two expressions for a column: its value as text or bytes, and the bytes of a text as stored."""
    column = quote(name)
    value = {
        "integer": f"CAST({column} + 0 AS CHAR)",
        "float": f"{column} + 0e0",
        "double": f"{column} + 0e0",
        "bytes": f"CAST({column} AS BINARY)",
        "vector": f"CAST({column} AS BINARY)",
    }.get(kind, f"CAST({column} AS CHAR CHARACTER SET utf8mb4)")
    return f"{value}, " + (f"CAST({column} AS BINARY)" if kind == "text" else "NULL")


def encode(kind, value, stored):
    if value is None:
        return None
    match kind:
        case "integer" | "decimal" | "float" | "double":
            return Decimal(str(value))
        case "datetime" | "timestamp":
            return value.replace(" ", "T") + "Z" * (kind == "timestamp")
        case "bytes":
            return _hex(value)
        case "vector":
            return [Decimal(x) for (x,) in struct.iter_unpack("<f", value)]
        case "text" if "\0" in value or value.count("?") > stored.count(b"?"):
            return {"$bytes": _hex(stored)}
        case "json":
            document = loads(value)
            looks_escaped = isinstance(document, dict) and set(document) == {"$json"}
            return {"$json": value} if document is None or _has_nul(document) or looks_escaped else document
    return value


def _has_nul(document):
    match document:
        case dict():
            return _has_nul([*document, *document.values()])
        case list():
            return any(map(_has_nul, document))
    return isinstance(document, str) and "\0" in document


def _comparable(kind, value):
    """A hashable form, equal where the two sides agree."""
    match kind, value:
        case "decimal", Decimal():
            return "decimal", format(value, "f")
        case "float", Decimal():
            return struct.unpack("f", struct.pack("f", float(value)))[0]
        case "double", Decimal():
            return float(value)
        case "vector", list():
            return tuple(_comparable("float", x) for x in value)
        case "json", {"$json": str(text)} if len(value) == 1:
            return "$json", _comparable(None, loads(text))
        case _, dict():
            return frozenset((key, _comparable(None, item)) for key, item in value.items())
        case _, list():
            return tuple(_comparable(None, item) for item in value)
        case _, bool():
            return "bool", value
    return value


@dataclass
class Table:
    """The kind of each column, and the rows."""

    kinds: dict
    rows: list

    def bag(self, rows):
        return Counter(
            tuple(sorted((name, _comparable(self.kinds.get(name), value)) for name, value in row.items()))
            for row in rows
        )

    def check(self, rows, what):
        expected, found = self.bag(self.rows), self.bag(rows)
        if expected != found:
            missing = {cell for row in expected - found for cell in row}
            extra = {cell for row in found - expected for cell in row}
            raise AssertionError(
                f"WRONG ANSWER for {what}: {found.total()} rows, and MySQL had {expected.total()}"
                f"\n  only in MySQL:  {list(missing - extra) or list(expected - found)!s:.1500}"
                f"\n  only in answer: {list(extra - missing) or list(found - expected)!s:.1500}"
            )


def _read_table(client, database, name):
    columns = client.rows(
        "SELECT column_name, CAST(data_type AS CHAR) FROM information_schema.columns WHERE table_schema = %s"
        " AND table_name = %s AND BINARY table_name = BINARY %s ORDER BY ordinal_position",
        *(database, name, name),
    )
    kinds = {column: KIND_OF.get(data_type, "bytes") for column, data_type in columns}
    found = client.rows(f"SELECT {', '.join(_selection(*item) for item in kinds.items())} FROM {quote(name)}")
    rows = [
        {column: encode(kind, row[2 * i], row[2 * i + 1]) for i, (column, kind) in enumerate(kinds.items())}
        for row in found
    ]
    return Table(kinds, rows)


def read_tables(server, database):
    """Every table of the database as it stands, by the name that the extension takes."""
    with server.connect(database) as client:
        client.run("SET time_zone = '+00:00'", "SET sql_mode = ''")
        return {
            f"{database}.{quote(name)}": _read_table(client, database, name)
            for name, table_type in client.rows("SHOW FULL TABLES")
            if table_type in ("BASE TABLE", "SYSTEM VERSIONED")
        }
