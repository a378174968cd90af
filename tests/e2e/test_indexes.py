"""The worker fills B-tree leaves itself. Postgres's own checker judges them, as written and as replayed."""

import random

import pytest

from support.bank import numbers
from support.machine import until
from support.postgres import Standby
from support.settings import seeds

ROWS = 20_000
# Users' indexes that take the same path: with duplicates and so posting lists, with NULLs, and with columns swapped.
OWN_INDEXES = ["(txn)", "(key)", "(txn, key)", "(seq DESC)"]


@pytest.mark.parametrize("seed", seeds(1))
def test_indexes_are_sound_as_written_on_a_standby_and_after_a_crash(rig_alone, own_postgres, seed):
    rig, dice = rig_alone("wal_consistency_checking = 'btree'" if seed % 2 else ""), random.Random(seed)
    rig.pg.run("CREATE EXTENSION amcheck")
    rig.capture()
    rig.pg.run(*(f"CREATE INDEX ON mysql_cdc.history_1 {columns}" for columns in OWN_INDEXES))
    standby = own_postgres(Standby(rig.postgres))
    rig.my.run(
        "CREATE TABLE counted (id INT PRIMARY KEY, n INT)",
        "CREATE TABLE hashed (id VARBINARY(900) PRIMARY KEY, parent INT, n INT,"
        " FOREIGN KEY (parent) REFERENCES counted (id) ON DELETE CASCADE ON UPDATE CASCADE)",
        f"INSERT INTO counted SELECT n - 99, 0 FROM {numbers(ROWS)} ORDER BY n",
        # Long shared prefixes, and keys of every length.
        f"INSERT INTO hashed SELECT CONCAT(REPEAT('x', n % 700), MD5(n)), n % 50, 0 FROM {numbers(ROWS // 10)}",
    )
    for turn in range(12):
        step, low = dice.choice([1, 2, 17, 400]), dice.randrange(ROWS)
        rig.my.run(
            f"UPDATE counted SET n = n + 1 WHERE id % {step} = 0 AND id > {low}",
            f"UPDATE counted SET id = id + {2 * ROWS} WHERE id % 97 = {turn} AND id < {ROWS} ORDER BY id DESC",
            f"UPDATE hashed SET n = n + 1 WHERE CRC32(id) % {step} = 0",
            f"ALTER TABLE counted COMMENT 'turn {turn}'",
        )
        last = rig.sync()
        if turn == 5:
            rig.call("prune", last)
            until(lambda: rig.pg.one("SELECT freed FROM mysql_cdc.watermark") > 0, "the space to be freed")
            rig.pg.run("VACUUM mysql_cdc.history_1", "CHECKPOINT")
    with standby.connect() as pg:
        pg.call("wait_for", last)
    standby.check_indexes()
    rig.postgres.check_indexes()
    rig.crash()
    rig.postgres.check_indexes()
    rig.check_latest()
