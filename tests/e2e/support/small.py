"""Small tables and common steps, for tests whose subject is something other than the rows."""

from .machine import until

TWO_ROWS = (
    "CREATE TABLE t (id INT PRIMARY KEY, n INT, v VARCHAR(20))",
    "INSERT INTO t VALUES (1, 0, 'a'), (2, 0, 'b')",
)
THREE_TABLES = (
    "CREATE TABLE a (id INT PRIMARY KEY, ssn TEXT, card TEXT)",
    "CREATE TABLE b LIKE a",
    "CREATE TABLE c (id INT PRIMARY KEY)",
    "INSERT INTO a VALUES (1, 'hidden-1', 'hidden-2')",
    "INSERT INTO b VALUES (1, 'kept-1', 'kept-2')",
)


def capture(rig, *statements, **named):
    """Runs the statements in MySQL, and then captures. Returns the last seq."""
    rig.my.run(*statements)
    return rig.capture(**named)


def check_capture_goes_on(rig):
    """For a rig with `TWO_ROWS`."""
    rig.my.run("UPDATE t SET n = n + 1")
    rig.check_now()


def change_off_the_log(rig, *statements):
    rig.my.run("SET sql_log_bin = 0", *statements, "SET sql_log_bin = 1")


def prune_all(rig, *statements):
    """Commits the statements and prunes up to them. The present is still exact once the worker has freed the space."""
    last = rig.commit(*statements)
    rig.call("prune", last)
    until(lambda: rig.freed() >= last, "the space to be freed")
    rig.check_latest()
