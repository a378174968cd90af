"""The type mysql_cdc.moment: what casts to it, and what it reads."""

import pytest

from support.client import BAD_INPUT, raises

UUID = "3e11fa47-71ca-11e1-9e33-c80aa9429562"
ACCEPTS = "CREATE FUNCTION pg_temp.accepts(at mysql_cdc.moment) RETURNS bool RETURN at IS NOT NULL"


@pytest.mark.parametrize(
    "expression",
    [
        "'latest'",
        "'latest'::text",
        "7::smallint",
        "7",
        "7::bigint",
        "now()",
        "localtimestamp",
        "current_date",
        "interval '-1 hour'",
    ],
)
def test_it_is_cast_to_implicitly(pg, expression):
    pg.run(ACCEPTS)
    assert pg.one(f"SELECT pg_temp.accepts({expression})")


@pytest.mark.parametrize(
    "text",
    [
        "earliest",
        "latest",
        "0",
        "81234",
        "before 81234",
        "2026-12-25",
        "2026-12-25 09:00",
        "2026-12-25T09:00:00.123456Z",
        "10 minutes ago",
        "binlog.000007:1234",
        "mysql-bin.000007:5000000000",
        f"{UUID}:23",
        f"{UUID}:1-5:11,\n{UUID[:-1]}3:1-2",
        f"{UUID}:1-2:nightly:1-2",
        f"before {UUID}:23",
        "0-1-100",
        "0-1-100,7-2-5",
        "before 0-1-100",
    ],
)
def test_each_form_reads_back_from_what_it_prints(pg, text):
    printed = pg.one("SELECT %s::mysql_cdc.moment", text)
    assert pg.one("SELECT %s::mysql_cdc.moment", printed) == printed


@pytest.mark.parametrize(
    "text", ["", "teatime", "before", "before teatime", "binlog.000007:", "2026-13-45 09:00", f"{UUID}:5-1", "9" * 30]
)
def test_nonsense_is_refused_with_a_hint(pg, text):
    with raises(BAD_INPUT) as caught:
        pg.rows("SELECT %s::text::mysql_cdc.moment", text)
    assert caught.value.diag.message_hint
