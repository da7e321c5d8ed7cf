from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpa_core.campaigns.advertisers import Campaign
from dpa_core.clock import DAY, HOUR, MINUTE, to_datetime
from dpa_core.serving.buckets import EVERYONE
from dpa_core.serving.state.pacing import Brake, Pacer, budget_of
from dpa_core.serving.state.spend import SPEND, Budget
from dpa_core.serving.state.spend_reader import SpendReader
from dpa_core.serving.state.tickets import Ticket
from dpa_core.serving.state.tracking import record_click, record_impression

MIDNIGHT = 20_000 * DAY
KEY = ("shop", "sale")


def campaign(**keys):
    return Campaign(goal="prospecting", product_groups={"all": {"bid": 1}}, **keys)


def spent(state, now):
    return SpendReader({KEY: 0}).read(state, now)[EVERYONE]


def ticket(number, time=MIDNIGHT, bid=1_000_000, pctr=0.25):
    logged = {"advertiser_id": "shop", "campaign_id": "sale", "product_id": "p"}
    return Ticket(str(number), time, time + DAY, "https://shop.example", bid, pctr, None, None, logged)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2)), max_size=25),
    st.none() | st.integers(1, 20),
    st.none() | st.integers(1, 40),
)
def test_each_click_is_billed_once_and_as_fully_as_the_budgets_allow(new_state, clicks, daily, total):
    billed, seen = Counter(), set()
    state = new_state()
    for number, day in sorted(clicks, key=lambda click: click[1]):
        charge = state.commit(
            record_click, ticket(number, bid=number + 1), Budget(daily, total), MIDNIGHT + day * DAY
        )
        due = min(number + 1, (daily or 99) - billed[day], (total or 99) - billed.total())
        assert (charge and charge.billed_micros) == (None if number in seen else due)
        billed[day] += charge.billed_micros if charge else 0
        seen.add(number)
    assert spent(state, MIDNIGHT)[0]["total_micros"] == billed.total()


def test_an_impression_holds_its_expected_cost_until_its_click_or_for_five_minutes(state):
    for number in (1, 2, 3, 3):
        state.commit(record_impression, ticket(number), MIDNIGHT)
    state.commit(record_click, ticket(1), Budget(None, None), MIDNIGHT + 2 * MINUTE)

    assert spent(state, MIDNIGHT + 5 * MINUTE).item() == (1_000_000, 1_000_000, 500_000, 0)
    assert spent(state, MIDNIGHT + 6 * MINUTE).item() == (1_000_000, 1_000_000, 0, 0)


@pytest.mark.parametrize(
    ("keys", "billed", "expected"),
    [
        ({}, (500, 500, 9), 2**62 - 509_000_000),
        ({"daily_budget": 24}, (5, 90, 1), 18_000_000),
        ({"daily_budget": 24}, (6, 90, 2), Brake.PACE),
        ({"daily_budget": 24}, (24, 90, 0), Brake.DAILY),
        ({"daily_budget": 24, "total_budget": 90}, (1, 90, 0), Brake.TOTAL),
        ({"total_budget": 90}, (88, 88, 2), Brake.IN_FLIGHT),
        (
            {"daily_budget": 24, "start": to_datetime(MIDNIGHT + 6 * HOUR)},
            (2, 2, 0),
            Brake.PACE,
        ),
        ({"daily_budget": 24, "end": to_datetime(MIDNIGHT + 12 * HOUR)}, (13, 13, 0), 11_000_000),
        ({"total_budget": 58, "end": to_datetime(MIDNIGHT + 2 * DAY)}, (8, 18, 0), Brake.PACE),
    ],
)
def test_the_allowance_at_six_in_the_morning(keys, billed, expected):
    pacer, now = Pacer([campaign(**keys)]), MIDNIGHT + 6 * HOUR
    spends = np.array([(*(each * 10**6 for each in billed), 0)], SPEND)
    brake = next((brake for brake, (stopped,) in pacer.brakes(spends, now).items() if stopped), None)
    assert (brake, *pacer.allowances(spends, now)) == (
        (expected, 0) if isinstance(expected, Brake) else (None, expected)
    )


def test_a_total_of_less_than_a_click_a_day_lasts_to_the_end():
    pacer = Pacer(
        [campaign(total_budget=30, start=to_datetime(MIDNIGHT), end=to_datetime(MIDNIGHT + 90 * DAY))]
    )
    days = []
    for day in range(90):
        if pacer.allowances(np.array([(0, len(days) * 10**6, 0, 0)], SPEND), MIDNIGHT + day * DAY)[0]:
            days.append(day)
    assert days == list(range(0, 90, 3))


def test_pacing_spreads_a_budget_that_an_hour_could_spend_over_the_day(state):
    own, random, hourly, due = campaign(daily_budget=240), np.random.default_rng(0), Counter(), {}
    for now in range(MIDNIGHT, MIDNIGHT + DAY, MINUTE):
        for clicked in due.pop(now, []):
            charge = state.commit(record_click, clicked, budget_of(own), now)
            hourly[(now - MIDNIGHT) // HOUR] += charge.billed_micros / 1e6
        for place in range(16):
            if Pacer([own]).allowances(spent(state, now), now)[0] < 1_000_000:
                break
            state.commit(record_impression, shown := ticket((now, place), now), now)
            if random.random() < shown.pctr:
                due.setdefault(now + int(random.integers(1, 4)) * MINUTE, []).append(shown)

    assert 238 <= hourly.total() <= 240
    assert all(5 <= hourly[hour] <= 15 for hour in range(1, 22))
