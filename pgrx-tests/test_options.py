"""Options and URLs are checked before anything is stored or contacted."""

import pytest

from support.client import BAD_INPUT, UNREACHABLE, raises

CREATE_SERVER = "CREATE SERVER shop FOREIGN DATA WRAPPER mysql_cdc"


@pytest.mark.parametrize(
    "option",
    [
        "host 'db.example.com', port '3307'",
        "socket '/nowhere/mysql.sock'",
        "include 'shop.*,crm.customers', exclude '*.tmp_*'",
        "exclude_columns 'shop.*.card'",
        "start_at 'earliest', stop_at 'binlog.000007:1234', snapshot 'false'",
        "server_id '4294967295'",
        "sslmode 'verify_identity', sslrootcert '/nowhere/ca.pem'",
        "retention '30 days'",
        "on_gap 'fail'",
        "statements 'true'",
    ],
)
def test_a_good_server_option_is_taken(pg, option):
    pg.run(f"{CREATE_SERVER} OPTIONS ({option})")


@pytest.mark.parametrize(
    "name, value",
    [
        ("colour", "red"),
        ("password", "belongs in the mapping"),
        ("port", "65536"),
        ("port", "many"),
        ("server_id", "4294967296"),
        ("server_id", "-1"),
        ("include", "a.b.c"),
        ("exclude", "`open.t"),
        ("start_at", "teatime"),
        ("stop_at", "teatime"),
        ("snapshot", "perhaps"),
        ("sslmode", "strong"),
        ("retention", "long"),
        ("on_gap", "ignore"),
    ],
)
def test_a_bad_server_option_is_named(pg, name, value):
    with raises(BAD_INPUT, name):
        pg.run(f"{CREATE_SERVER} OPTIONS ({name} '{value}')")
    pg.run(CREATE_SERVER)
    with raises(BAD_INPUT, name):
        pg.run(f"ALTER SERVER shop OPTIONS (ADD {name} '{value}')")


def test_a_mapping_takes_only_the_login(pg):
    pg.run(CREATE_SERVER)
    with raises(BAD_INPUT, "host"):
        pg.run("CREATE USER MAPPING FOR CURRENT_USER SERVER shop OPTIONS (user 'cdc', host 'h')")
    pg.run("CREATE USER MAPPING FOR CURRENT_USER SERVER shop OPTIONS (user 'cdc', password 'p')")


@pytest.mark.parametrize("function", ["add_source", "preflight", "discover"])
@pytest.mark.parametrize(
    "url",
    [
        "",
        "postgres://cdc:hush-Pw@{address}/shop",
        "cdc:hush-Pw@{address}",
        "mysql://cdc:hush-Pw@127.0.0.1:port/shop",
        "mysql://cdc:hush-Pw@127.0.0.1:99999/shop",
        "mysql://cdc:hush-Pw@[::1/shop",
    ],
)
def test_a_bad_url_is_refused_without_its_password(pg, cluster, address, function, url):
    name = ["shop"] if function == "add_source" else []
    with raises(BAD_INPUT) as caught:
        pg.call(function, *name, url.format(address=address))
    assert "hush-Pw" not in str(caught.value) + cluster.log()


@pytest.mark.parametrize("argument", [{"include": ["a.b.c"]}, {"options": '{"colour": 1}'}, {"options": "[]"}], ids=str)
def test_a_bad_argument_is_refused_before_connecting(pg, address, argument):
    with raises(BAD_INPUT):
        pg.call("add_source", "shop", f"mysql://cdc@{address}/", **argument)


def test_an_unreachable_server_leaves_nothing(pg, address):
    with raises(UNREACHABLE):
        pg.call("add_source", "shop", f"mysql://cdc@{address}/")
    assert pg.rows("SELECT FROM pg_foreign_server WHERE srvname = 'shop' UNION ALL SELECT FROM mysql_cdc.sources") == []


def test_a_database_that_is_not_utf8_is_refused(pg, cluster, address):
    pg.run("CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    with cluster.connect("latin") as latin, raises(BAD_INPUT, "UTF"):
        latin.run("CREATE EXTENSION mysql_cdc")
        latin.call("add_source", "shop", f"mysql://cdc@{address}/")
