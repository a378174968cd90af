"""The password, files, TLS, and what stays out of the log. test_roles.py has each role's rights in full."""

import json
import shutil

from support.bank import bank, check_transfers_once_each, transfer
from support.client import FORBIDDEN, REFUSED, UNREACHABLE, raises
from support.machine import until
from support.mysql import LEAST_GRANTS, PASSWORD
from support.settings import on_any


def test_strangers_get_nothing_and_readers_only_read(rig, new_role):
    bank(rig)
    stranger = new_role(rig, "stranger")
    reader = new_role(rig, "reader", "IN ROLE mysql_cdc_reader")
    for relation in ("history", "metrics", "as_of('account')", "capture_health()"):
        assert reader.rows(f"SELECT * FROM mysql_cdc.{relation}")
        with raises(FORBIDDEN):
            stranger.run(f"SELECT * FROM mysql_cdc.{relation}")
    for call in ("pause()", "prune('latest')", "redact('account', 1)", f"preflight('{rig.mysql.url(password='x')}')"):
        with raises(FORBIDDEN):
            reader.run(f"SELECT mysql_cdc.{call}")
    with raises(FORBIDDEN):
        reader.run("DELETE FROM mysql_cdc.history")


def test_the_password_is_in_the_user_mapping_alone(rig_alone):
    rig = bank(rig_alone())
    with raises(UNREACHABLE) as caught:
        rig.pg.call("add_source", "other", rig.mysql.url(user="nobody"))
    assert rig.postgres.dump().count(PASSWORD) == 1
    views = [rig.pg.rows(f"SELECT * FROM {view}") for view in ("pg_stat_activity", "mysql_cdc.sources")]
    assert PASSWORD not in f"{caught.value} {rig.postgres.log()} {rig.health()} {views}"


def test_options_that_name_a_file_need_pg_read_server_files(rig_alone):
    rig = rig_alone()
    file = str(rig.postgres.folder / "absent")
    rig.pg.run("CREATE ROLE keeper IN ROLE mysql_cdc_admin", "SET ROLE keeper")
    rig.capture()
    for options in (
        {"socket": file},
        {"password_file": file},
        {"sslrootcert": file},
        {"sslcert": file, "sslkey": file},
    ):
        with raises(FORBIDDEN, "pg_read_server_files"):
            rig.pg.call("add_source", "other", rig.mysql.url(), options=json.dumps(options))
        with raises(FORBIDDEN, "pg_read_server_files"):
            rig.pg.call("preflight", rig.mysql.url(), json.dumps(options))
        with raises(FORBIDDEN, "pg_read_server_files"):
            rig.pg.call("alter_source", rig.name, json.dumps(options))
        added = ", ".join(f"ADD {name} '{file}'" for name in options)
        with raises(FORBIDDEN, "pg_read_server_files"):
            rig.pg.run(f"ALTER SERVER {rig.name} OPTIONS ({added})")
    rig.pause()
    rig.pg.run("RESET ROLE", "GRANT pg_read_server_files TO keeper", "SET ROLE keeper")
    rig.pg.run(f"ALTER SERVER {rig.name} OPTIONS (ADD sslrootcert '{file}')")


@on_any("mysql80", "mysql84", "mysql96")
def test_tls_is_verified_as_far_as_asked(own_rig):
    rig = own_rig
    rig.mysql.add_user("secure", LEAST_GRANTS)
    rig.mysql.root.run("ALTER USER secure REQUIRE X509")
    files = {"sslrootcert": "ca.pem", "sslcert": "client-cert.pem", "sslkey": "client-key.pem"}
    for option, name in files.items():
        files[option] = str(shutil.copyfile(rig.mysql.folder / "data" / name, rig.postgres.folder / name))
    without_files = [{"sslmode": mode} for mode in ("disabled", "preferred", "required")]
    # The certificate that MySQL makes for itself names no host.
    for options in (*without_files, {"sslmode": "verify_identity", **files}):
        with raises(UNREACHABLE):
            rig.add_source(user="secure", options=options)
    bank(rig, user="secure", options={"sslmode": "verify_ca", **files})
    transfer(rig)
    check_transfers_once_each(rig)


def test_the_password_is_in_no_line_about_a_slow_or_nested_statement(rig_alone):
    rig = rig_alone("log_min_duration_statement = 0")
    rig.capture()
    with raises(UNREACHABLE):
        nested = f"PERFORM mysql_cdc.add_source('other', '{rig.mysql.url(user='nobody')}')"
        rig.pg.run(f"DO $$ BEGIN {nested}; END $$")
    assert "mysql_cdc.sync" in rig.postgres.log() and "refuses the login" in rig.postgres.log()
    assert PASSWORD not in rig.postgres.log()


def test_the_keys_in_an_errors_detail_reach_no_kind_of_log(rig_alone):
    rig = rig_alone("logging_collector = on", "log_destination = 'stderr, csvlog, jsonlog'")
    rig.my.run("CREATE TABLE t (mail VARCHAR(9) PRIMARY KEY, n INT)", "INSERT INTO t VALUES ('private', 0)")
    rig.capture()
    rig.my.run("UPDATE t SET n = 1")
    accident = rig.sync()
    rig.my.run("UPDATE t SET n = 2")
    rig.sync()
    with raises(REFUSED, "private"):
        rig.script("undo_transaction", accident)

    def logs():
        return [text for file in (rig.postgres.data / "log").iterdir() if "overwrite" in (text := file.read_text())]

    until(lambda: len(logs()) == 3, "the error in each log")
    assert "private" not in str(logs())


def test_the_secrets_of_sinks_and_of_parameters_are_in_no_line_of_the_log(rig_alone):
    rig = bank(rig_alone("log_statement = all"))
    for arguments in [
        "'postgres://loader:hush@127.0.0.1:1/dw'",
        """'https://127.0.0.1:1/hush', options => '{"secret": "whsec_hush", "headers": {"X-Key": "hush"}}'""",
    ]:
        with raises("42883"):
            rig.pg.run(f"SELECT mysql_cdc.add_sink('s', {arguments}, misspelt => 1)")
    rig.pg.run("PREPARE change (text, jsonb) AS SELECT mysql_cdc.alter_source($1, $2)")
    rig.pg.run(f"""EXECUTE change ('{rig.name}', '{{"password": "{PASSWORD}"}}')""")
    log = rig.postgres.log()
    assert "EXECUTE change" in log and "hush" not in log and PASSWORD not in log


def test_an_error_in_the_check_of_a_domain_is_not_swallowed(rig):
    """It may come from a function with other rights, which only an abort takes back."""
    rig.my.run("CREATE TABLE t (id INT PRIMARY KEY, list TEXT)", "INSERT INTO t VALUES (1, '{x}')")
    rig.capture()
    rig.import_tables()
    rig.pg.run("CREATE DOMAIN digits AS text CHECK (VALUE::integer > 0)", "ALTER TABLE t ALTER list TYPE digits[]")
    with raises("22P02"):
        rig.pg.run("SELECT list FROM t")
