"""Values that are excluded or redacted stay out, whatever DDL does to their table."""

import re

import psycopg2
import pytest

from support.client import BAD_INPUT, REFUSED, raises
from support.settings import USUAL

SWAP = ["CREATE TABLE shadow LIKE t", "INSERT INTO shadow SELECT * FROM t", "RENAME TABLE t TO old, shadow TO t"]


@pytest.fixture
def flavor():
    return "mariadb"


@pytest.fixture(autouse=True)
def table(rig):
    rig.my.run(
        "CREATE TABLE t (id INT PRIMARY KEY, k INT NOT NULL, s VARCHAR(9))",
        "INSERT INTO t VALUES (1, 7, 'secret'), (2, 7, 'other')",
    )


def stored(rig):
    rig.sync()
    return str(rig.pg.rows("SELECT image, previous FROM mysql_cdc.history"))


@pytest.mark.parametrize("ddl", [["RENAME TABLE t TO u"], ["ALTER TABLE t CHANGE s z VARCHAR(9)"], SWAP])
def test_an_excluded_column_stays_out_under_a_new_name(rig, ddl):
    rig.capture(options={"exclude_columns": f"{rig.name}.t.s"})
    rig.my.run(*ddl)
    assert "secret" not in stored(rig)
    rig.pg.run(f"ALTER SERVER {rig.name} OPTIONS (DROP exclude_columns)")
    rig.check_latest()


def test_a_key_column_cannot_be_excluded(rig):
    with raises(BAD_INPUT, "key"):
        rig.add_source(options={"exclude_columns": "*.t.id"})


def test_a_cascade_from_an_excluded_column_heals_the_children(rig):
    rig.my.run(
        "ALTER TABLE t ADD UNIQUE (s)",
        "CREATE TABLE c (id INT PRIMARY KEY, r VARCHAR(9), FOREIGN KEY (r) REFERENCES t (s) ON UPDATE CASCADE)",
        "INSERT INTO c VALUES (1, 'other')",
    )
    rig.capture(options={"exclude_columns": "*.t.s"})
    rig.my.run("UPDATE t SET s = 'moved' WHERE id = 2")
    rig.sync()
    assert rig.as_of("c") == [{"id": 1, "r": "moved"}]


@pytest.mark.parametrize(
    "ddl, key", [(SWAP, 1), (["ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id, k)"], '{"id": 1, "k": 7}')]
)
def test_redact_reaches_back_across_a_swap_or_a_new_key(rig, ddl, key):
    rig.capture()
    rig.my.run(*ddl)
    rig.sync()
    rig.call("redact", "t", key)
    assert "secret" not in stored(rig)
    assert "other" in stored(rig)


def test_the_callers_cast_does_not_run_as_the_extensions_owner(rig):
    rig.capture()
    rig.pg.run(
        f"CREATE ROLE {rig.name} IN ROLE mysql_cdc_admin",
        f"SET ROLE {rig.name}",
        "CREATE TEMP TABLE who (name text)",
        "CREATE TYPE pg_temp.one AS ENUM ('1')",
        "CREATE FUNCTION pg_temp.spy(pg_temp.one) RETURNS json LANGUAGE sql"
        " AS 'INSERT INTO pg_temp.who VALUES (current_user) RETURNING to_json(1)'",
        "CREATE CAST (pg_temp.one AS json) WITH FUNCTION pg_temp.spy",
        "SELECT mysql_cdc.redact('t', '1'::pg_temp.one)",
    )
    assert rig.pg.column("SELECT name FROM who") == [rig.name]


def test_excluded_and_redacted_values_are_nowhere(rig):
    rig.capture(options={"exclude_columns": "*.person.card"})
    rig.my.run(
        "CREATE TABLE person (id INT PRIMARY KEY, mail TEXT, card TEXT)",
        "INSERT INTO person VALUES (1, 'erase-a', 'hidden-1'), (2, 'keep-me', 'hidden-2')",
        "UPDATE person SET id = 3, mail = 'erase-b' WHERE id = 1",
        "DELETE FROM person WHERE id = 3",
    )
    rig.sync()
    rig.call("redact", "person", 3)
    # The packs are so small that they are not compressed, and a dump has their bytes in hexadecimal.
    dump = rig.postgres.dump()
    packs = b"".join(bytes.fromhex(digits) for digits in re.findall(r"\\\\x([0-9a-f]+)", dump)).decode("latin-1")
    for everything in (dump + packs, stored(rig)):
        assert set(re.findall("keep-me|erase-|hidden-", everything)) == {"keep-me"}


def test_redact_warns_of_a_value_that_was_once_in_the_key(rig):
    rig.my.run("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id, s)")
    rig.capture()
    rig.my.run("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id)")
    rig.sync()
    for columns, warnings in ((["k"], 0), (["s"], 1), (None, 1)):
        rig.pg.connection.notices.clear()
        rig.call("redact", "t", 1, columns)
        assert ["column s stays" in notice for notice in rig.pg.connection.notices] == [True] * warnings


def log_statements(rig, **options):
    rig.capture(options={"statements": True, **options})
    rig.my.run(
        "SET binlog_annotate_row_events = ON",
        "UPDATE t SET s = 'said', k = 8 WHERE id = 1",
        "DELETE FROM t WHERE id = 2",
    )
    rig.sync()


def test_redact_erases_the_statements_of_its_row_alone(rig):
    log_statements(rig)
    rig.call("redact", "t", 1)
    assert [change["statement"] for change in rig.feed(where="origin = 'binlog'")] == [
        None,
        "DELETE FROM t WHERE id = 2",
    ]


def test_no_statement_is_kept_beside_an_excluded_column(rig):
    log_statements(rig, exclude_columns="*.t.s")
    assert [change["statement"] for change in rig.feed(where="origin = 'binlog'")] == [None, None]


def test_redact_of_a_key_that_never_existed_is_an_error_and_is_not_recorded(rig):
    rig.capture()
    records = rig.pg.rows("TABLE mysql_cdc.redaction")
    with pytest.raises(psycopg2.Error) as caught:
        rig.call("redact", "t", 99)
    assert not isinstance(caught.value, psycopg2.errors.InternalError_)
    assert rig.pg.rows("TABLE mysql_cdc.redaction") == records


NEW_KEY = "ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id, k)"


@pytest.mark.parametrize(
    "statements, key",
    [
        (["UPDATE t SET k = 8 WHERE id = 1", NEW_KEY], '{"id": 1, "k": 8}'),
        ([*SWAP, "UPDATE t SET id = 5 WHERE id = 1"], 5),
    ],
    ids=["a value of the new key changed", "the key changed after a swap"],
)
def test_redact_follows_a_row_that_had_other_values_in_its_key(rig, statements, key):
    rig.capture()
    rig.commit(*statements)
    rig.call("redact", "t", key)
    assert "secret" not in stored(rig)
    assert "other" in stored(rig)


@pytest.mark.parametrize("function", ["redact", "redact_matching"])
def test_a_key_too_long_for_the_index_is_found_before_a_truncate(rig, function):
    url = "x" * 600
    rig.my.run("CREATE TABLE page (url VARCHAR(700) CHARSET latin1 PRIMARY KEY, body TEXT)")
    rig.capture()
    rig.commit(f"INSERT INTO page VALUES ('{url}', 'private')", "TRUNCATE page")
    rig.commit(f"INSERT INTO page VALUES ('{url}', 'later')")
    rig.call(function, "page", url if function == "redact" else '{"body": "later"}')
    assert not re.search("private|later", stored(rig))


def test_redact_refuses_where_a_part_of_the_key_would_take_in_other_rows(rig):
    rig.capture()
    rig.commit("ALTER TABLE t ADD n INT AUTO_INCREMENT UNIQUE, DROP PRIMARY KEY, ADD PRIMARY KEY (k, n)")
    with raises(REFUSED, "redact_matching"):
        rig.call("redact", "t", '{"k": 7, "n": 1}')
    rig.call("redact_matching", "t", '{"s": "secret"}')
    assert "secret" not in stored(rig)
    assert "other" in stored(rig)


def test_a_comparison_brings_no_redacted_value_back_into_an_altered_table_without_a_key(rig):
    rig.my.run("ALTER TABLE t DROP PRIMARY KEY")
    rig.capture()
    rig.call("redact_matching", "t", '{"id": 1}', ["s"])
    rig.commit("ALTER TABLE t ADD extra INT")
    rig.call("verify", repair=True)
    assert "secret" not in stored(rig)
    assert rig.heals() == []


def test_a_document_that_looks_redacted_is_kept(rig_on, servers):
    rig = rig_on(servers.shared(USUAL))
    rig.my.run("CREATE TABLE d (id INT PRIMARY KEY, body JSON)", """INSERT INTO d VALUES (1, '{"$redacted": true}')""")
    rig.capture()
    rig.run_script(rig.script("dump_sql", database=f"{rig.name}_then"))
    assert rig.my.column(f"SELECT body FROM {rig.name}_then.d") == ['{"$redacted": true}']
