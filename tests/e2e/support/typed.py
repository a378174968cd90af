"""Compares a Postgres table that has typed columns with the oracle's rows."""

import ipaddress
import re
from contextlib import suppress
from datetime import date

from .oracle import Table


def as_address(kind, value):
    """MariaDB and Postgres abbreviate IPv6 addresses differently."""
    with suppress(ValueError):
        return ipaddress.ip_address(value) if kind == "printed" else value
    return value


def as_typed(kind, value):
    """What `to_jsonb` makes of a value in its typed column."""
    if kind not in ("printed", "datetime", "timestamp") or value is None:
        return value
    if re.match(r"\d{4}-\d\d-\d\d($|T)", value):
        if not re.search("[1-9]", value):
            return "-infinity"
        try:
            date.fromisoformat(value[:10])
        except ValueError:
            return None
    elif not re.fullmatch(r"-?\d+:\d\d:\d\d(\.\d+)?", value):
        return as_address(kind, value)
    return re.sub(r"(\.\d*[1-9])0*|\.0*", r"\1", value).replace("Z", "+00:00")


def is_escape(value):
    return isinstance(value, dict) and set(value) in ({"$bytes"}, {"$json"})


def check_typed(pg, relation, table):
    """A value that needs an escape has no exact typed form, and is not compared. The time zone must be UTC."""
    aliases = ", ".join(f"c{n}" for n in range(len(table.kinds)))
    found = pg.column(f"SELECT to_jsonb(whole_row) FROM (SELECT * FROM {relation} t ({aliases})) whole_row")
    exact = {
        f"c{n}": (column, kind)
        for n, (column, kind) in enumerate(table.kinds.items())
        if not any(is_escape(row[column]) for row in table.rows)
    }
    expected = [{column: as_typed(kind, row[column]) for column, kind in exact.values()} for row in table.rows]
    found = [{column: as_address(kind, row[alias]) for alias, (column, kind) in exact.items()} for row in found]
    Table(table.kinds, expected).check(found, f"the typed table {relation}")
