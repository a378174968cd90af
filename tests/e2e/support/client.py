"""A connection to either kind of server, and the errors that tests expect of Postgres."""

from contextlib import contextmanager, suppress

import psycopg2
import pymysql
import pytest

REFUSED = "55000"
NO_TABLE = "42P01"
NO_SOURCE = "42704"
BAD_INPUT = "22023"
UNREACHABLE = "08001"
TIMED_OUT = "57014"
FORBIDDEN = "42501"
DAMAGED = "XX001"


@contextmanager
def raises(sqlstate, *mentioning):
    with pytest.raises(psycopg2.Error) as caught:
        yield caught
    assert caught.value.pgcode == sqlstate, f"{caught.value.pgcode}: {caught.value}"
    for words in mentioning:
        assert words.lower() in str(caught.value).lower(), str(caught.value)


@contextmanager
def refusal_allowed(allowed=True):
    try:
        yield
    except psycopg2.Error as error:
        if not (allowed and error.pgcode == REFUSED):
            raise


class Client:
    """One autocommit connection."""

    def __init__(self, connection):
        self.connection = connection

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def rows(self, sql, *args):
        with self.connection.cursor() as cursor:
            cursor.execute(sql, args or None)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []

    def column(self, sql, *args):
        return [row[0] for row in self.rows(sql, *args)]

    def one(self, sql, *args):
        (value,) = self.column(sql, *args)
        return value

    def run(self, *statements):
        for statement in statements:
            self.rows(statement)

    def call(self, function, *args, **named):
        """The rows of `SELECT * FROM mysql_cdc.function(args, named)`."""
        slots = ["%s"] * len(args) + [f"{key} => %s" for key in named]
        return self.rows(f"SELECT * FROM mysql_cdc.{function}({', '.join(slots)})", *args, *named.values())

    def take_warnings(self):
        """Those that Postgres has sent since the last call."""
        warnings = [notice for notice in self.connection.notices if notice.startswith("WARNING")]
        self.connection.notices.clear()
        return warnings

    def close(self):
        with suppress(pymysql.Error):  # pymysql objects to being closed twice
            self.connection.close()
