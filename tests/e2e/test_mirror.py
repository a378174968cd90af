"""What a mirror may touch, and with whose rights."""

from support.bank import open_accounts
from support.client import FORBIDDEN, REFUSED, raises
from support.copies import Mirror


def test_it_never_takes_over_a_table(rig):
    open_accounts(rig)
    rig.capture()
    rig.pg.run(f"CREATE SCHEMA {rig.name}", f"CREATE TABLE {rig.name}.account AS SELECT 'mine' AS whose")
    mirror = Mirror(rig)
    assert "already exists" in mirror.wait_for_state("failed")["error"]
    assert mirror.run("TABLE account") == [("mine",)]
    mirror.run("DROP TABLE account")
    mirror.resume()
    mirror.check_latest()

    mirror.run("DROP TABLE account", "CREATE TABLE account (id int, balance int, moves int)")
    rig.my.run("UPDATE account SET moves = 1")
    mirror.wait_for_state("failed")
    assert mirror.run("TABLE account") == []


def test_it_writes_with_its_creators_rights(rig, new_role):
    open_accounts(rig, 2)
    rig.capture()
    admin, role = new_role(rig, "admin", "IN ROLE mysql_cdc_admin"), f"{rig.name}_admin"
    with raises(FORBIDDEN):
        admin.call("add_sink", "mirror", f"schema:{rig.name}")
    rig.pg.run(f"CREATE SCHEMA {rig.name} AUTHORIZATION {role}")
    admin.call("add_sink", "mirror", f"schema:{rig.name}")
    admin.call("sync")
    admin.run(
        f"SET search_path = {rig.name}",
        "CREATE TABLE seen (who text)",
        f"""CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO {rig.name}.seen VALUES (current_user); RETURN NULL; END'""",
        "CREATE TRIGGER at_once AFTER UPDATE ON account FOR EACH ROW EXECUTE FUNCTION note()",
    )
    rig.my.run("UPDATE account SET moves = 1 WHERE id = 1")
    admin.call("sync")
    assert admin.column("TABLE seen") == [role]
    assert (
        admin.one("SELECT tableowner FROM pg_tables WHERE schemaname = %s AND tablename = 'account'", rig.name) == role
    )

    # It would run at the commit, with the worker's rights.
    late = "CONSTRAINT TRIGGER late AFTER UPDATE ON account INITIALLY DEFERRED"
    admin.run(f"CREATE {late} FOR EACH ROW EXECUTE FUNCTION note()")
    rig.my.run("UPDATE account SET moves = 2")
    with raises(REFUSED, "deferred trigger"):
        admin.call("sync")
    admin.call("drop_sink", "mirror")


def test_its_tables_have_keys_and_the_names_that_rename_gives(rig):
    open_accounts(rig, 2)
    rig.capture()
    mirror = Mirror(rig, rename={f"{rig.name}.account": "ledger"})
    rig.sync()
    assert mirror.tables() == ["ledger"]
    key = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'ledger'::regclass AND contype = 'p'"
    assert mirror.run(key) == [("PRIMARY KEY (id)",)]


def test_a_users_view_in_the_way_of_ddl_stops_it_and_is_kept(rig):
    open_accounts(rig, 2)
    rig.capture()
    mirror = Mirror(rig)
    rig.sync()
    mirror.run("CREATE VIEW busy AS SELECT moves FROM account")
    rig.my.run("ALTER TABLE account DROP moves")
    assert "busy" in mirror.wait_for_state("failed")["error"]
    mirror.run("DROP VIEW busy")
    mirror.resume()
    mirror.check_latest()
