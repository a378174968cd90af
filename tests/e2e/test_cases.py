"""Each file of tests/cases, played three ways. The first two also feed a mirror and a MySQL sink."""

from support import cases


@cases.each(cases.CASES, turn=0)
def test_live(case_rig, case, target):
    cases.live(case_rig, case, target)


@cases.each(cases.CASES, turn=1)
def test_behind(case_rig, case, target):
    cases.behind(case_rig, case, target)


@cases.each(cases.CASES, turn=2)
def test_rewind(case_rig, case):
    cases.rewind(case_rig, case)
