"""Positives that come long after their trials, in traffic that is anything but steady."""

import numpy as np
import polars as pl
import pytest

from dpa_core.clock import DAY, HOUR, MINUTE
from dpa_core.models import delays
from dpa_core.store.versions import Version
from dpa_core.training.holds import decide
from dpa_core.training.rewinding import rewind
from tests.scenario import advance, held_windows, load, score

SIZE = 40_000
random = np.random.default_rng(3)


def spread(span, start=0):
    return random.uniform(start, start + span, SIZE)


def exponential(mean):
    return random.exponential(mean, SIZE)


def by_day(days):
    return random.integers(0, days, SIZE) * DAY + random.normal(14 * HOUR, 3 * HOUR, SIZE).clip(0, DAY - 1)


def first_half_stops(span):
    return spread(span) / np.tile([2, 1], SIZE // 2)


CONVERSIONS = {
    "ends early in a window": (spread(49 * HOUR), exponential(DAY), 40 * DAY),
    "day and night, at dawn": (by_day(8), exponential(12 * HOUR), 7 * DAY + 6 * HOUR),
    "day and night, at dusk": (by_day(8), exponential(12 * HOUR), 7 * DAY + 18 * HOUR),
    "two days, then twenty": (spread(2 * DAY), spread(20 * DAY), 40 * DAY),
    "one window, all slow": (spread(HOUR), spread(DAY, DAY), 5 * DAY),
    "a product stops": (first_half_stops(10 * DAY), exponential(DAY), 10 * DAY),
    "most take three days": (spread(6 * DAY), (random.random(SIZE) < 0.8) * 3 * DAY, 10 * DAY),
    "stamped at noon": (random.integers(0, 6, SIZE) * DAY + 12 * HOUR, np.full(SIZE, 7 * HOUR), 7 * DAY),
    "a launch": (
        np.where(random.random(SIZE) < 0.4, spread(10 * DAY), spread(3 * DAY, 10 * DAY)),
        exponential(2 * DAY),
        13 * DAY,
    ),
}
CLICKS = {
    "one window": (spread(15 * MINUTE), spread(HOUR), DAY),
    "one window, all slow": (spread(15 * MINUTE), np.full(SIZE, HOUR), DAY),
    "ends early in a window": (spread(61 * MINUTE), spread(40 * MINUTE), DAY),
    "a product stops": (first_half_stops(6 * HOUR), spread(2 * HOUR), 6 * HOUR),
}


def trials(times, waits, rates):
    frame = pl.DataFrame(
        {"timestamp": times.astype(int), "event_id": range(SIZE), "product_id": ["p", "q"] * (SIZE // 2)}
    )
    positive = np.random.default_rng(4).random(SIZE) < np.tile(rates, SIZE // 2)
    return frame, frame.with_columns(pl.col("timestamp") + pl.Series(waits.astype(int))).filter(positive)


@pytest.mark.parametrize("linked", [True, False], ids=["linked", "by user"])
@pytest.mark.parametrize("case", CONVERSIONS)
def test_pconv_is_the_true_rate(workspace, case, linked):
    *shape, until = CONVERSIONS[case]
    clicks, converted = trials(*shape, [0.3, 0.1])
    load(workspace, "clicks", clicks.with_columns(user_id="event_id"))
    load(workspace, "conversions", converted.rename({"event_id": "click_id" if linked else "user_id"}))

    head = advance(workspace, "conversion", until)

    assert held_windows(head) == []
    assert score(workspace, "conversion", product_id=["p", "q"]) == pytest.approx([0.3, 0.1], rel=0.2)


@pytest.mark.parametrize("case", CLICKS)
def test_pctr_is_the_true_rate(workspace, case):
    *shape, until = CLICKS[case]
    impressions, clicked = trials(*shape, [0.1, 0.05])
    load(workspace, "impressions", impressions)
    load(workspace, "clicks", clicked.select("timestamp", impression_id="event_id"))

    head = advance(workspace, "click", until)

    assert (head.events, held_windows(head)) == (SIZE, [])
    assert score(workspace, "click", product_id=["p", "q"]) == pytest.approx([0.1, 0.05], rel=0.2)


def test_a_history_that_only_new_users_have_is_not_inflated(workspace):
    impressions, clicked = trials(spread(14 * HOUR), spread(2 * HOUR), [0.05, 0.05])
    load(workspace, "impressions", impressions.with_columns(user_id=pl.col("event_id") % 2000))
    load(workspace, "clicks", clicked.select("timestamp", impression_id="event_id"))

    advance(workspace, "click", DAY)

    assert score(workspace, "click", impression_history=["0", None]) == pytest.approx([0.05, 0.05], rel=0.35)


def test_heavy_traffic_rehearses_less_and_stays_unbiased(workspace, monkeypatch):
    monkeypatch.setattr(delays, "_MAX_TRIALS_READ", 4000)
    monkeypatch.setattr(delays, "_MAX_REHEARSED", 200)
    clicks, converted = trials(spread(10 * DAY), exponential(DAY), [0.3, 0.1])
    load(workspace, "clicks", clicks)
    load(workspace, "conversions", converted.rename({"event_id": "click_id"}))

    advance(workspace, "conversion", 10 * DAY)

    assert score(workspace, "conversion", product_id=["p", "q"]) == pytest.approx([0.3, 0.1], rel=0.2)


def test_a_rollback_leaves_pconv_unbiased_while_windows_are_held_and_after(workspace):
    clicks, converted = trials(spread(6 * DAY), exponential(DAY), [0.3, 0.1])
    load(workspace, "clicks", clicks)
    load(workspace, "conversions", converted.rename({"event_id": "click_id"}))
    version = Version(1, 1, "", advance(workspace, "conversion", 4 * DAY))
    advance(workspace, "conversion", 4 * DAY + 6 * HOUR)
    rewind(workspace, "conversion", version, "ann")

    for until in (5 * DAY, 5 * DAY + 6 * HOUR):
        advance(workspace, "conversion", until)
        assert score(workspace, "conversion", product_id=["p", "q"]) == pytest.approx([0.3, 0.1], rel=0.25)
        decide(workspace, "conversion", "accept", None, "ann")
