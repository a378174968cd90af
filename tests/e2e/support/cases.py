"""Plays a case on MySQL, and compares the history with MySQL at each mark. tests/cases/README.md has the format."""

import re

import psycopg2
import pytest

from .client import NO_TABLE, REFUSED
from .copies import add_both
from .settings import MARIADBS, ROOT, spread

DDL = re.compile(r"(/\*M?!\d*|/\*[^*]*\*/|SET STATEMENT .*? FOR)?\s*(ALTER|CREATE|DROP|RENAME|TRUNCATE)\b", re.I | re.S)


class Case:
    def __init__(self, name, steps, flavors=(), exact=True, options=()):
        self.name, self.steps, self.flavors, self.exact, self.options = name, steps, flavors, exact, options
        self.has_ddl = any(DDL.match(statement) for step in steps[1:] for statement in step)
        needs_stored_rows = re.search(r"REFERENCES|row_image|row_value_options", str(steps), re.I)
        # The row images alone then tell the whole story, backwards as well.
        self.plain = exact and not self.has_ddl and not needs_stored_rows

    @classmethod
    def read(cls, path):
        text = path.read_text()
        header = dict(re.findall(r"^-- (\w+): (.*)$", text, re.M))
        steps = [_statements(step) for step in re.split(r"^-- mark[ \t]*$", text, flags=re.M)[:-1]]
        exact = {"exact": True, "exact-or-refuse": False}[header["expect"]]
        flavors = [each for name in header["servers"].split() for each in (MARIADBS if name == "mariadb" else [name])]
        return cls(path.stem, steps, flavors, exact, header.get("options", "").split())

    def play(self, rig, steps=slice(None)):
        """Runs a step, and yields its mark."""
        for step in self.steps[steps]:
            yield rig.play(*(statement.replace("@DB@", rig.name) for statement in step))


def _statements(step):
    pieces = re.split(r";[ \t]*$", re.sub(r"^--.*$", "", step, flags=re.M), flags=re.M)
    return [piece.strip() for piece in pieces if piece.strip()]


CASES = [Case.read(path) for path in sorted((ROOT / "tests/cases").glob("*.sql"))]
VALUE_CASES = [case for case in CASES if case.plain and case.name.startswith(("type-", "charset-"))]


def each(cases, turn=0):
    """Runs a test with each `case`, on a `flavor` that can play it."""
    runs = [(case, flavor) for case in cases for flavor in spread(case.flavors, case.name, turn)]
    return pytest.mark.parametrize("case, flavor", runs, ids=[f"{case.name}-{flavor}" for case, flavor in runs])


def check_marks(rig, marks, may_refuse=lambda index: False):
    names = {name for mark in marks for name in mark.tables}
    for index, mark in enumerate(marks):
        rig.check(mark, may_refuse(index))
        for name in names - set(mark.tables):
            with pytest.raises(psycopg2.Error) as caught:
                rig.as_of(name, mark.position)
            assert caught.value.pgcode in (NO_TABLE, REFUSED if may_refuse(index) else NO_TABLE), str(caught.value)


def follow(rig, case, target=None):
    """Captures the case from its start, in step with it, and returns its marks. With a target, sinks follow too."""
    rig.add_source()
    marks, sinks = [], add_both(rig, target) if target else []
    for mark in case.play(rig):
        marks.append(mark)
        rig.sync()
        for sink in sinks:
            sink.check(mark)
    return marks


def live(rig, case, target):
    """Capture runs from the start, and may heal at each mark. Nothing may be refused."""
    check_marks(rig, follow(rig, case, target))


def behind(rig, case, target):
    """A copy at the first mark. The rest is read only when MySQL has long moved on."""
    marks = list(case.play(rig, slice(1)))
    rig.capture()
    sinks = add_both(rig, target)
    rig.sync()
    with rig.paused():
        marks += case.play(rig, slice(1, None))
    rig.sync()
    for sink in sinks:
        sink.check(marks[-1])
    check_marks(rig, marks, lambda index: not case.exact and 0 < index < len(marks) - 1)
    if case.exact and not case.has_ddl:
        rig.check_feed(marks[-1])


def rewind(rig, case, _target=None):
    """The source is added after the fact, and told to start at the first mark."""
    marks = list(case.play(rig))
    rig.capture(start_at=marks[0].position)
    check_marks(rig, marks, lambda index: not case.plain and index < len(marks) - 1)
