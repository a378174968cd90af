"""Random values of every type read the same from a copy, from the binlog and from MySQL."""

import random

import pytest

from support import cases
from support.random_values import random_values
from support.settings import on_each, seeds

STORED_JSONB = "SELECT attname FROM pg_attribute WHERE attrelid = 'mysql_cdc.history'::regclass AND atttypid = 3802"


def check_canonical(pg, relation, column):
    """The extension builds jsonb itself, and Postgres relies on its key order and its layout of numbers."""
    # An empty path unpacks a stored value without rebuilding it.
    values = f"SELECT {column} #> '{{}}' AS built, {column}::text::jsonb AS parsed FROM {relation}"
    differs = "built <> parsed OR NOT built @> parsed OR pg_column_size(built) <> pg_column_size(parsed)"
    assert pg.column(f"SELECT built::text FROM ({values}) v WHERE {differs} LIMIT 1") == []


@on_each()
@pytest.mark.parametrize("seed", seeds(1))
def test_random_values_are_exact_and_stored_as_postgres_would(rig, flavor, target, seed):
    cases.behind(rig, cases.Case("values", random_values(flavor, random.Random(f"{flavor} {seed}"))), target)
    assert {change["origin"] for change in rig.feed()} == {"snapshot", "binlog"}
    stored = rig.pg.column(STORED_JSONB)
    assert stored
    for column in stored:
        check_canonical(rig.pg, "mysql_cdc.history", f'"{column}"')
    for column in ("key", "before", "after"):
        check_canonical(rig.pg, "mysql_cdc.changes", column)
    assert [row[2:] for row in rig.call("verify")] == [(0, 0, 0)]
