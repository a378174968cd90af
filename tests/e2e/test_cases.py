"""Each file of tests/cases, played three ways. The first two also feed a mirror and a MySQL sink.

One of those two has tiny packs, which are compacted at each step. Half of the cases have them in each.
"""

from zlib import crc32

from support import cases


def is_even(case):
    return crc32(case.name.encode()) % 2 == 0


@cases.each(cases.CASES, turn=0)
def test_live(case_rig, case, target, tiny_packs):
    if is_even(case):
        tiny_packs(case_rig)
    cases.live(case_rig, case, target)


@cases.each(cases.CASES, turn=1)
def test_behind(case_rig, case, target, tiny_packs):
    if not is_even(case):
        tiny_packs(case_rig)
    cases.behind(case_rig, case, target)


@cases.each(cases.CASES, turn=2)
def test_rewind(case_rig, case):
    cases.rewind(case_rig, case)
