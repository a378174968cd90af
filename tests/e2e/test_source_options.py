"""Changing a source's options, by ALTER SERVER and by alter_source."""

import json

import pytest

from support.client import BAD_INPUT, FORBIDDEN, UNREACHABLE, raises
from support.machine import free_port
from support.mysql import PASSWORD
from support.settings import on_each
from support.small import THREE_TABLES, TWO_ROWS, capture, check_capture_goes_on


def alter_source(session, rig, **options):
    session.call("alter_source", source=rig.name, options=json.dumps(options))


def stored_options(rig):
    """Those of the server and of its user mapping."""
    query = "SELECT unnest(srvoptions || umoptions) FROM pg_foreign_server s JOIN pg_user_mapping ON umserver = s.oid"
    return dict(option.split("=", 1) for option in rig.pg.column(query))


def captured(rig):
    rig.sync()
    return sorted(rig.table_states())


def test_include_takes_the_spelling_of_an_array(rig):
    capture(rig, *THREE_TABLES, include=[f"{rig.name}.a"])
    rig.alter_server(f"SET include '{{{rig.name}.a,{rig.name}.b}}'")
    assert captured(rig) == ["a", "b"]


def test_exclude_columns_takes_the_spelling_of_an_array(rig):
    capture(rig, *THREE_TABLES, options={"exclude_columns": f"{{{rig.name}.a.ssn,{rig.name}.a.card}}"})
    assert "hidden-" not in str(rig.feed()) and "kept-1" in str(rig.feed())


def test_a_misspelt_excluded_column_is_an_error_but_a_table_to_come_is_none(rig):
    misspelt = f"{rig.name}.a.snn"
    rig.my.run(*THREE_TABLES)
    with raises(BAD_INPUT, "snn"):
        rig.add_source(options={"exclude_columns": misspelt})
    rig.capture(options={"exclude_columns": f"{rig.name}.*.ssn, {rig.name}.a.card, {rig.name}.to_come.pin"})
    assert "hidden-" not in str(rig.feed())


@pytest.mark.parametrize("way", ["ALTER SERVER", "alter_source"])
def test_excluded_columns_cannot_be_changed_to_a_misspelt_one(rig, way):
    capture(rig, *THREE_TABLES, options={"exclude_columns": f"{rig.name}.a.ssn"})
    with raises(BAD_INPUT, "snn"):
        if way == "alter_source":
            alter_source(rig.pg, rig, exclude_columns=f"{rig.name}.a.snn")
        else:
            rig.alter_server(f"SET exclude_columns '{rig.name}.a.snn'")
    rig.commit("UPDATE a SET card = 'new'")
    assert "hidden-1" not in str(rig.feed())


def test_an_admin_alters_a_source_that_another_role_added(rig, new_role):
    capture(rig, *THREE_TABLES)
    admin = new_role(rig, "admin", "IN ROLE mysql_cdc_admin")
    alter_source(admin, rig, exclude="*.b")
    assert captured(rig) == ["a", "c"]
    alter_source(admin, rig, exclude="*.c", retention="30 days")
    assert captured(rig) == ["a", "b"]
    with raises(BAD_INPUT, "retension"):
        alter_source(admin, rig, retension="1 day")


def test_a_null_resets_an_option(rig):
    capture(rig, *THREE_TABLES, exclude=["*.b"], options={"retention": "30 days"})
    alter_source(rig.pg, rig, exclude=None, on_gap=None)
    assert captured(rig) == ["a", "b", "c"]
    assert {"exclude", "on_gap", "retention"} & set(stored_options(rig)) == {"retention"}


def test_the_login_can_be_changed_and_a_wrong_one_changes_nothing(rig, new_user):
    capture(rig, *TWO_ROWS)
    user, before = new_user(rig, "SELECT ON *.*", login="IDENTIFIED BY 'an0ther-Pw'"), stored_options(rig)
    with raises(UNREACHABLE, "1045"):
        alter_source(rig.pg, rig, user=user, password="wr0ng-Pw", retention="30 days")
    assert stored_options(rig) == before
    check_capture_goes_on(rig)
    alter_source(rig.pg, rig, user=user, password="an0ther-Pw")
    assert stored_options(rig) == before | {"user": user, "password": "an0ther-Pw"}
    check_capture_goes_on(rig)
    assert rig.my.rows("SELECT 1 FROM information_schema.processlist WHERE user = %s", user)
    assert "wr0ng-Pw" not in rig.postgres.log() and "an0ther-Pw" not in rig.postgres.log()


@on_each("mariadb")
def test_only_the_owner_may_send_the_stored_password_to_a_new_address(rig_on, own_mysql, new_role, flavor):
    rig = rig_on(own_mysql(flavor, "--bind-address=127.0.0.1,::1"))
    capture(rig, *TWO_ROWS)
    admin, before = new_role(rig, "admin", "IN ROLE mysql_cdc_admin, pg_read_server_files"), stored_options(rig)
    for address in ({"host": "::1"}, {"port": free_port()}, {"socket": str(rig.mysql.folder / "sock")}):
        with raises(FORBIDDEN, "password"):
            alter_source(admin, rig, **address)
    assert stored_options(rig) == before
    alter_source(admin, rig, host="::1", password=PASSWORD)
    assert stored_options(rig) == before | {"host": "::1"}
    check_capture_goes_on(rig)
    alter_source(rig.pg, rig, host="127.0.0.1")
    assert stored_options(rig) == before


def test_a_stop_that_capture_could_not_use_is_an_error(rig):
    capture(rig, *TWO_ROWS)
    with raises(BAD_INPUT, "stop_at"):
        alter_source(rig.pg, rig, stop_at="latest")
    check_capture_goes_on(rig)


def test_the_password_is_guarded_while_the_stored_options_are_incomplete(rig, new_role):
    capture(rig, *TWO_ROWS)
    rig.alter_server("DROP host")
    with raises(FORBIDDEN, "password"):
        alter_source(new_role(rig, "admin", "IN ROLE mysql_cdc_admin"), rig, host="127.0.0.1")
