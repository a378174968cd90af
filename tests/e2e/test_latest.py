"""`latest` is one moment for a whole statement, and for a whole transaction at REPEATABLE READ and above."""

import pytest

from support.bank import open_accounts, transfers

# Each way to read the number of moves so far.
MOVES = {
    "jsonb": "SELECT sum((r->'moves')::int) FROM mysql_cdc.as_of('account') r",
    "typed": "SELECT sum(moves) FROM mysql_cdc.as_of(NULL::account, 'latest')",
    "row": "SELECT sum((mysql_cdc.row_as_of('account', id)->'moves')::int) FROM generate_series(0, 9) id",
    "foreign": "SELECT sum(moves) FROM account",
    "function": "SELECT all_moves()",
}


@pytest.fixture(autouse=True)
def accounts(rig):
    open_accounts(rig, 10)
    rig.capture()
    rig.import_tables()
    rig.pg.run(f"CREATE FUNCTION all_moves() RETURNS bigint STABLE LANGUAGE sql AS '{MOVES['foreign']}'")


def moves_each_way(rig):
    return {way: rig.pg.one(query) for way, query in MOVES.items()}


@pytest.mark.parametrize(
    "first, second",
    [("jsonb", "jsonb"), ("typed", "typed"), ("jsonb", "foreign"), ("foreign", "row"), ("foreign", "function")],
)
def test_two_reads_in_one_statement_agree(rig, first, second):
    with transfers(rig, 10, threads=1):
        seen = [rig.pg.rows(f"SELECT ({MOVES[first]}), pg_sleep(0.2), ({MOVES[second]})")[0] for _ in range(8)]
    early, _, late = zip(*seen, strict=True)
    assert early == late
    assert early[0] < early[-1], "a later statement sees a later moment"


@pytest.mark.parametrize("isolation", ["REPEATABLE READ", "SERIALIZABLE"])
def test_all_reads_in_one_transaction_agree_and_a_later_moment_can_still_be_named(rig, isolation):
    rig.pg.run(f"BEGIN ISOLATION LEVEL {isolation}")
    assert rig.pg.one(MOVES["foreign"]) == 0
    rig.my.run("UPDATE account SET moves = 1")
    with rig.postgres.connect() as other:
        other.call("sync")
    assert sum(row["moves"] for row in rig.as_of("account", rig.mysql.position())) == 10
    assert moves_each_way(rig) == dict.fromkeys(MOVES, 0)
    rig.pg.run("COMMIT")
    assert moves_each_way(rig) == dict.fromkeys(MOVES, 10)
