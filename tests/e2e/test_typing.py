"""What people type is understood, and a slip gets an error or a warning and never an answer that merely looks right."""

import psycopg2
import pytest

from support.client import BAD_INPUT, NO_TABLE, raises
from support.mysql import PASSWORD
from support.small import TWO_ROWS, capture, check_capture_goes_on

NO_FUNCTION = "42883"


@pytest.mark.parametrize(
    "scheme, query",
    [
        ("jdbc:mysql", ""),
        ("mysql+pymysql", ""),
        ("mysql2", ""),
        ("mysql", "?charset=utf8mb4"),
        ("mysql", "?sslmode=require"),
    ],
)
def test_an_applications_url_works(rig, scheme, query):
    rig.my.run(*TWO_ROWS)
    rig.pg.call("add_source", rig.name, scheme + rig.mysql.url(rig.name).removeprefix("mysql") + query)
    check_capture_goes_on(rig)


def test_a_source_whose_database_does_not_exist_is_not_ok(rig):
    rig.my.run(*TWO_ROWS)
    try:
        rig.pg.call("add_source", rig.name, rig.mysql.url(rig.name.upper()))
    except psycopg2.Error as error:
        assert error.pgcode == BAD_INPUT and rig.name.upper() in str(error)
    else:
        rig.sync()
        assert rig.health()["status"] != "ok"
        assert rig.pg.one("SELECT value FROM mysql_cdc.metrics WHERE name = 'ok'") == 0


def test_a_name_in_the_wrong_case_gets_the_right_one_as_a_hint(rig):
    capture(rig, "CREATE TABLE FeatureFlags (id INT PRIMARY KEY)", "CREATE TABLE orders (id INT PRIMARY KEY)")
    for typed, meant in [("featureflags", "FeatureFlags"), ("Orders", "orders")]:
        with raises(NO_TABLE) as caught:
            rig.as_of(typed)
        assert meant in caught.value.diag.message_hint


@pytest.mark.parametrize("function, nothing", [("row_as_of", [(None,)]), ("row_history", []), ("blame", [])])
def test_a_key_in_the_wrong_case_or_accents_finds_nothing_and_names_the_stored_one(rig, function, nothing):
    rig.my.run("CREATE TABLE people (name VARCHAR(9) PRIMARY KEY, n INT) CHARSET utf8mb4")
    capture(rig, "INSERT INTO people VALUES ('José', 1), ('ada', 2)")
    for typed, stored in [("josé", "José"), ("Jose", "José"), ("JOSE", "José"), ("ADA", "ada")]:
        assert rig.call(function, "people", typed) == nothing
        assert [stored in warning for warning in rig.pg.take_warnings()] == [True], typed
    assert rig.call(function, "people", "nobody") == nothing
    assert rig.call(function, "people", "José") != nothing
    assert rig.pg.take_warnings() == []


@pytest.mark.parametrize("cast", ["", "::uuid"], ids=["text", "uuid"])
def test_a_binary_key_may_be_given_as_a_uuid(rig, cast):
    uuid = "0198a7c2-51be-7d03-9f44-6b2e80d1c5aa"
    rig.my.run("CREATE TABLE t (id BINARY(16) PRIMARY KEY, name TEXT)")
    capture(rig, f"INSERT INTO t VALUES (X'{uuid.replace('-', '')}', 'a')")
    row = f"'t', '{uuid}'{cast}"
    assert rig.pg.one(f"SELECT mysql_cdc.row_as_of({row})->>'name'") == "a"
    assert rig.pg.column(f"SELECT op FROM mysql_cdc.row_history({row})") == ["snapshot"]
    assert rig.pg.one(f"SELECT mysql_cdc.redact({row})") == 1


def test_a_misspelt_argument_leaves_no_password_in_the_log(rig_alone):
    rig = rig_alone()
    with raises(NO_FUNCTION):
        rig.add_source(snapshots=False)
    assert PASSWORD not in rig.postgres.log()
