from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpa_core.chain.checks import Counted, ValidationSettings, draw_checks
from dpa_core.chain.planning import Arrival
from dpa_core.chain.steps import Tally
from dpa_core.clock import HOUR, MINUTE
from dpa_core.models.conversion import ConversionValidationSettings

CLICKS = Counted("impressions", "clicks")
WIDTH = 15 * MINUTE


def judge(tallies, known=(), first=0, width=WIDTH, settings=ValidationSettings(), counted=CLICKS):  # noqa: B008
    arrivals = [
        Arrival((index + 1) * width, index * width, Tally(*tally), Tally())
        for index, tally in enumerate(tallies, first)
        if tally
    ]
    return [
        replace(check.verdict, faults=tuple(limit.fault for limit in check.limits if not limit.holds))
        for check in draw_checks(arrivals, known, settings, counted, lambda _: None)
    ]


def held(tallies, **options):
    return [
        verdict.window // options.get("width", WIDTH)
        for verdict in judge(tallies, **options)
        if verdict.faults
    ]


@pytest.mark.parametrize(
    ("odd", "fault"),
    [
        ((10_000, 0), "0 clicks, where at least"),
        ((10_000, 400), "400 clicks, where at most 340"),
        ((200_000, 4000), "200,000 impressions, where at most 101,000"),
        ((10_000, 200, {"age": 10_000}), "10,000 impressions without age"),
    ],
)
def test_one_odd_window_is_held_and_the_next_passes(odd, fault):
    *_, verdict, following = judge([(10_000, 200)] * 100 + [odd, (10_000, 200)])

    assert fault in verdict.faults[0]
    assert following.passed


@pytest.mark.parametrize("busiest", [3, 40, 500, 10_000, 20_000_000])
def test_a_month_of_daily_cycles_and_chance_holds_nothing(busiest):
    random = np.random.default_rng(busiest)
    cycle = np.sin(np.arange(2880) * 2 * np.pi / 96)
    trials = random.poisson(busiest * (0.52 + 0.48 * cycle))
    clicks = random.binomial(trials, 0.03 * (1 + 0.25 * cycle))

    assert held([(int(n), int(k)) if n else None for n, k in zip(trials, clicks, strict=True)]) == []


def test_a_small_shops_silent_tracker_is_caught_and_never_becomes_normal():
    windows = held([(100, 3)] * 96 + [(100, 0)] * 400)

    assert windows == list(range(105, 496))  # from the tenth window: 30 clicks were due by then


def test_a_lasting_change_becomes_the_baseline():
    windows = held([(10_000, 200)] * 96 + [(10_000, 600)] * 400)

    assert windows == list(range(96, 96 + 192))


def test_the_baseline_restarts_after_a_gap():
    assert held([(10_000, 200)] * 96 + [None] * 1000 + [(900_000, 600)] * 10) == []


def test_conversions_that_name_no_click_may_ramp_up_and_trail_on():
    ramp = [(10_000, int(3000 * min(index / 20, 1) ** 2)) for index in range(40)]
    options = {
        "width": 6 * HOUR,
        "settings": ConversionValidationSettings(),
        "counted": Counted("clicks", "conversions", unlinked=True),
    }

    assert held([*ramp, (0, 2500), (0, 900), (0, 3)], **options) == []
    assert held([*ramp, *[(10_000, 0)] * 5], **options) == [44]


@given(st.lists(st.tuples(st.integers(1, 50_000), st.integers(0, 900)), max_size=30), st.integers(0, 30))
def test_a_catch_up_gives_the_verdicts_of_single_runs(tallies, cut):
    earlier = judge(tallies[:cut])

    assert earlier + judge(tallies[cut:], earlier, cut) == judge(tallies)
