from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpa_core.feeds.mapping import TimeRules
from dpa_core.feeds.times import TimeReader

MIDNIGHT = 1_510_012_800_000_000  # 2017-11-07T00:00:00Z
MORNING = 1_510_047_000_000_000  # 09:30 on that day


def read(*cells, elsewhere=(), **rules):
    """Each cell's microseconds, or the first reason against it."""
    column = pl.Series(cells)
    whole_file = [column, pl.Series(elsewhere, dtype=pl.String)]
    parsed = TimeReader(TimeRules(**rules), lambda: whole_file).read(column)
    return [
        next((reason for reason, rows in parsed.faults.items() if rows[row]), micros)
        for row, micros in enumerate(parsed.values)
    ]


SPELLINGS = {
    MORNING: [
        *("2017-11-07T09:30:00Z", "2017-11-07 09:30:00", "2017-11-07 9:30", "2017-11-07T10:30+01:00"),
        *(
            "2017-11-07 04:30:00-0500",
            "2017-11-07 11:30:00+02",
            "2017-11-07 09:30:00 UTC",
            "20171107T093000Z",
        ),
        *("2017/11/07 09:30", "7 Nov 2017 09:30", "November 7th, 2017 at 9:30 AM", "20171107093000"),
        *("Tue, 07 Nov 2017 09:30:00 GMT", "2017-11-07t09:30:00z", "2017-11-07 15:00:00 +05:30"),
        *("1510047000", "1510047000000", "1510047000000000", "1510047000000000000"),
    ],
    MORNING + 250_000: [
        "2017-11-07T09:30:00.25Z",
        "2017-11-07 09:30:00,250",
        "1510047000.25",
        "1510047000250",
    ],
    MIDNIGHT: ["2017-11-07", "2017/11/7", "7-Nov-2017", "20171107", "Nov 7, 2017 12:00 am"],
}


def test_spellings_give_one_instant_also_when_mixed_in_a_column():
    expected = {text: micros for micros, texts in SPELLINGS.items() for text in texts}
    assert dict(zip(expected, read(*expected), strict=True)) == expected


@given(
    st.datetimes(datetime(1991, 1, 1), datetime(2025, 1, 1)),
    st.integers(-12 * 60, 14 * 60),
    st.sampled_from("T "),
)
def test_iso_times_agree_with_the_standard_library(moment, offset_minutes, gap):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=offset_minutes)))
    micros = (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)
    assert read(moment.isoformat(gap), str(micros)) == [micros, micros]


@given(st.lists(st.text("0123456789-/.:,+ TZnovpm٣", max_size=25), min_size=1))
def test_any_text_gives_a_time_or_a_reason(cells):
    assert None not in read(*cells, zone="Europe/Paris")


@pytest.mark.parametrize(("proof", "cell"), [("25/11/2017", "07/11/2017"), ("11/25/2017", "11/07/2017")])
def test_another_row_proves_the_order_of_day_and_month(proof, cell):
    assert read(cell, elsewhere=[proof]) == [MIDNIGHT]


@pytest.mark.parametrize(
    "cells", [["01/02/2024", "01/01/2024"], ["25/11/2017", "11/25/2017"], ["25/11/17"], ["17-11-07 09:30:00"]]
)
def test_unproven_order_asks_for_a_format(cells):
    assert all("ambiguous" in reason and "[time] format" in reason for reason in read(*cells))


def test_format_and_zone_settle_a_local_time():
    assert read("07/11/2017 10:30", format="%d/%m/%Y %H:%M", zone="Europe/Paris") == [MORNING]
    assert read("07/11/2017 09:30:00.25", format="%d/%m/%Y %H:%M:%S.%f") == [MORNING + 250_000]
    assert read("07/11/2017 11:30 +0200", format="%d/%m/%Y %H:%M %z", zone="Asia/Tokyo") == [MORNING]
    assert "does not match" in read("2017-11-07", format="%d/%m/%Y")[0]


def test_zone_leaves_offsets_and_unix_times_alone():
    assert read("2017-11-07T09:30:00Z", "1510047000", "2017-11-07 18:30", zone="Asia/Tokyo") == [MORNING] * 3


@pytest.mark.parametrize("cell", ["2023-10-29 02:30:00", "2023-03-26 02:30"])
def test_repeated_and_skipped_hours_are_ambiguous(cell):
    assert "ambiguous: clocks in Europe/Paris" in read(cell, zone="Europe/Paris")[0]


def test_unit_overrides_the_size_of_a_number():
    assert read("1510047000000", unit="ms") == [MORNING]
    assert "before 1990" in read("1510047000", unit="ms")[0]


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("0", "before 1990"),
        ("0001-01-01T00:00:00", "before 1990"),
        ("9999-12-31 23:59:59", "in the future"),
        ("9999999999999999999", "in the future"),
        ("2017-02-30", "not a time"),
        ("2017-11-07 13:00 pm", "not a time"),
        ("2017-11-07 09:30:00 EST", "not a time"),
        ("1.51E+09", "not a time"),
    ],
)
def test_bad_times_have_reasons(cell, reason):
    assert reason in read(cell, zone="America/New_York")[0]


def test_a_clock_may_be_up_to_a_day_ahead():
    near, far = read(*[(datetime.now(UTC) + timedelta(hours=hours)).isoformat() for hours in (23, 25)])
    assert isinstance(near, int)
    assert "future" in far


def test_typed_times_need_no_format():
    assert read(datetime(2017, 11, 7, 10, 30), zone="Europe/Paris", format="%d") == [MORNING]
    assert read(datetime(2017, 11, 7, 9, 30, tzinfo=UTC), zone="Europe/Paris") == [MORNING]
    assert read(date(2017, 11, 7)) == [MIDNIGHT]
