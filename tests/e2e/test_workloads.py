"""Seeded random workloads and crashes, with MySQL as the oracle."""

import random
import time

import pytest

from support import cases
from support.bank import check_transfers_once_each, open_accounts, transfers
from support.copies import add_both
from support.random_workload import random_case
from support.settings import WITH_ONE_MARIADB, on_any, on_each, seeds


@on_each()
@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("mode", [cases.live, cases.behind, cases.rewind])
def test_dml_and_ddl(rig, flavor, target, mode, seed):
    mode(rig, random_case(f"{flavor} {mode.__name__} {seed}"), target)


@on_any()
@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.parametrize("mode", [cases.live, cases.behind, cases.rewind])
def test_changes_that_the_log_does_not_show(rig, target, mode, seed):
    mode(rig, random_case(seed, breaks=True, steps=4), target)


@on_each(*WITH_ONE_MARIADB)
@pytest.mark.parametrize("seed", seeds(1))
def test_dml_ddl_and_crashes(rig, flavor, target, seed):
    dice = random.Random(f"{flavor} {seed}")
    rig.capture()
    marks, sinks = [], add_both(rig, target)
    for step in random_case(dice.random()).steps:
        cut = dice.randrange(len(step))
        rig.my.run(*step[:cut])
        if dice.random() < 0.4:
            rig.crash()
        marks.append(rig.play(*step[cut:]))
    rig.sync()
    cases.check_marks(rig, marks)
    for sink in sinks:
        sink.check(marks[-1])
    assert rig.health()["skips"] == {}


@on_any()
def test_crashes_under_load_lose_and_repeat_nothing(rig):
    open_accounts(rig)
    rig.capture()
    with transfers(rig):
        for _ in range(3):
            rig.sync()
            time.sleep(0.2)
            rig.crash()
    check_transfers_once_each(rig)
