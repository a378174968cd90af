"""A small shop to have accidents in, and the ways to run a script on it."""

import subprocess
from contextlib import suppress

import pymysql

from .mysql import PASSWORD

SHOP = [
    "CREATE TABLE customer (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL, mail VARCHAR(20) UNIQUE)",
    """CREATE TABLE orders (
         id INT AUTO_INCREMENT PRIMARY KEY, customer INT NOT NULL, status INT NOT NULL DEFAULT 0,
         total DECIMAL(10, 2) NOT NULL DEFAULT 1.50 COMMENT 'it''s net',
         note VARCHAR(40) CHARACTER SET latin1 DEFAULT 'café', KEY by_note (note(10), status),
         CONSTRAINT buyer FOREIGN KEY (customer) REFERENCES customer (id) ON DELETE CASCADE)""",
    """CREATE TABLE item (
         id INT PRIMARY KEY, orders INT NOT NULL, amount INT NOT NULL, twice INT AS (amount * 2) STORED,
         CONSTRAINT part FOREIGN KEY (orders) REFERENCES orders (id) ON DELETE CASCADE)""",
    """CREATE TABLE visit (year INT, n INT, PRIMARY KEY (year, n)) PARTITION BY RANGE (year)
         (PARTITION old VALUES LESS THAN (2026), PARTITION new VALUES LESS THAN MAXVALUE)""",
    "CREATE TABLE log (line VARCHAR(20), level INT)",
    "INSERT INTO customer VALUES " + ", ".join(f"({n}, 'name {n}', 'm{n}')" for n in range(1, 11)),
    "INSERT INTO orders (id, customer, total, note) VALUES "
    + ", ".join(f"({n}, {1 + n % 10}, {n}.25, 'a long note {n}')" for n in range(1, 151)),
    "INSERT INTO item (id, orders, amount) VALUES " + ", ".join(f"({n}, {1 + n % 40}, {n})" for n in range(1, 81)),
    "INSERT INTO visit VALUES (2025, 1), (2025, 2), (2026, 1)",
    "INSERT INTO log VALUES ('started up', 1), ('started up', 1), ('shut down', NULL)",
]

DEFINITIONS = [
    """SELECT table_name, ordinal_position, column_name, column_type, is_nullable, column_default, collation_name,
              extra, column_comment, generation_expression FROM information_schema.columns WHERE table_schema = %s""",
    """SELECT table_name, index_name, seq_in_index, column_name, sub_part, non_unique
       FROM information_schema.statistics WHERE table_schema = %s""",
    """SELECT table_name, constraint_name, referenced_table_name, delete_rule
       FROM information_schema.referential_constraints WHERE constraint_schema = %s""",
    """SELECT table_name, partition_name, partition_description
       FROM information_schema.partitions WHERE table_schema = %s""",
    """SELECT event_object_table, trigger_name, action_statement
       FROM information_schema.triggers WHERE trigger_schema = %s""",
]


def definitions(rig):
    return {row for query in DEFINITIONS for row in rig.mysql.root.rows(query, rig.name)}


def open_shop(rig, *statements):
    """Returns the last seq, once the shop is captured."""
    rig.my.run(*SHOP, *statements)
    return rig.capture()


def seqs(rig, since, where="true"):
    rig.sync()
    return [int(change["seq"]) for change in rig.feed(since, f"origin <> 'repair' AND {where}")]


def accident(rig, *statements, where="true"):
    """Runs the statements in a session of their own, and returns the seqs of their changes."""
    start = rig.sync()
    with rig.mysql.connect(rig.name) as session:
        session.run("SET sql_mode = ''", *statements)
    return seqs(rig, start, where)


def through_client(rig, script, *options, user="root"):
    """Returns how the command-line client ended."""
    login = ["-h127.0.0.1", f"-P{rig.mysql.port}", f"-u{user}", *([f"-p{PASSWORD}"] if user != "root" else [])]
    command = ["mariadb", "--no-defaults", "--binary-mode", "--skip-ssl", *login, *options]
    return subprocess.run(command, input="\n".join(script), text=True, capture_output=True, check=False)


def apply(rig, script):
    """Returns what the script printed for each table: its rows written and skipped, and the skipped keys."""
    done = through_client(rig, script, "--skip-column-names")
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    lines = [line.split("\t") for line in done.stdout.splitlines()]
    return {name.split(".")[1]: (int(written), int(skipped), keys) for name, written, skipped, keys in lines}


def despite_errors(rig, script, user="root"):
    """Goes on after errors, as `mysql --force` does. Returns all that was printed or raised."""
    password = PASSWORD if user != "root" else ""
    connection = pymysql.connect(host="127.0.0.1", port=rig.mysql.port, user=user, password=password, autocommit=True)
    said = []
    with connection, connection.cursor() as cursor:
        for statement in script:
            with suppress(pymysql.Error):
                cursor.execute(statement)
                said += cursor.fetchall()
    return str(said)
