import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dpa_core.campaigns.advertisers import Campaign
from dpa_core.clock import DAY, HOUR, MINUTE
from dpa_core.serving.buckets import EVERYONE, Assignment
from dpa_core.serving.experiment_settings import ExperimentSettings
from dpa_core.serving.state.allowances import allow
from dpa_core.serving.state.embedded.state import EmbeddedState
from dpa_core.serving.state.interface import Call
from dpa_core.serving.state.pacing import Pacer, budget_of
from dpa_core.serving.state.spend import Budget, daily_spend
from dpa_core.serving.state.spend_reader import SpendReader
from dpa_core.serving.state.tickets import Seal, Ticket
from dpa_core.serving.state.tracking import Charge, record_bill, record_click, record_impression
from tests.serving_state import unsynced

MIDNIGHT = 20_000 * DAY
NUMBERS = {("shop", "sale"): 0}
FORMAT_1 = Path(__file__).parent / "format_1"


def split(a, b, id="test"):
    """Buckets a and b, and any rest."""
    buckets = {"a": {"share": a}, "b": {"share": b}}
    return Assignment(ExperimentSettings(id=id, control="a", buckets=buckets)).buckets


def campaign(**keys):
    return Campaign(goal="prospecting", product_groups={"all": {"bid": 1}}, **keys)


def ticket(number, bucket, bid=1_000_000):
    logged = {"advertiser_id": "shop", "campaign_id": "sale", "product_id": "p"}
    return Ticket(str(number), MIDNIGHT, MIDNIGHT + 9 * DAY, "", bid, 0.25, None, None, logged, bucket)


def allowed(state, own, buckets, now):
    found = allow(SpendReader(NUMBERS, buckets).read(state, now), buckets, Pacer([own]), 1_000_000, now)
    return [found[bucket] for bucket in buckets]


def spend_all(state, buckets, budget, now, name=""):
    tickets = [ticket((name, bucket), bucket, 10**9) for bucket in buckets]
    return [state.commit(record_click, each, budget, now).billed_micros for each in tickets]


BUCKETS = [EVERYONE, *split(0.1, 0.3), *split(0.5, 0.5), *split(0.1, 0.3, "next")]
LIMITS = st.none() | st.integers(1, 300)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(BUCKETS), st.integers(1, 60), st.integers(0, 1)), max_size=30),
    LIMITS,
    LIMITS,
)
def test_whatever_experiments_the_tickets_are_of_no_budget_and_no_share_is_overrun(
    new_state, clicks, daily, total
):
    billed = Counter()
    state = new_state()
    for number, (bucket, bid, day) in enumerate(sorted(clicks, key=lambda click: click[2])):
        clicked, now = ticket(number, bucket, bid), MIDNIGHT + day * DAY
        charge = state.commit(record_click, clicked, Budget(daily, total), now)
        for key in {(day, bucket), (day, EVERYONE), (None, bucket), (None, EVERYONE)}:
            billed[key] += charge.billed_micros
    by_bucket = daily_spend(state, by_bucket=True)
    assert by_bucket["billed_micros"].sum() == billed[None, EVERYONE]
    assert by_bucket["clicks"].sum() == len(clicks)
    for (day, bucket), micros in billed.items():
        assert micros <= ((total if day is None else daily) or np.inf) * bucket.share + 1e-9


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(1, 40)), max_size=12), st.integers(0, 90), st.booleans()
)
def test_each_bucket_gets_its_whole_share_of_what_was_left_whatever_the_others_spend(
    new_state, clicks, before, daily
):
    buckets, billed = split(0.1, 0.3), Counter()
    budget = Budget(1000, None) if daily else Budget(None, 1000)
    state = new_state()
    state.commit(record_click, ticket("before", EVERYONE, 10 * before), budget, MIDNIGHT)
    for number, (place, bid) in enumerate(clicks):
        charge = state.commit(record_click, ticket(number, buckets[place], bid), budget, MIDNIGHT)
        billed[place] += charge.billed_micros
    billed.update(dict(enumerate(spend_all(state, buckets, budget, MIDNIGHT))))
    assert [billed[place] for place in range(3)] == [tenths * (100 - before) for tenths in (1, 3, 6)]


def test_new_shares_split_what_is_left_and_the_end_returns_it(state):
    own, now = campaign(total_budget=100), MIDNIGHT
    assert spend_all(state, split(0.2, 0.2)[:1], budget_of(own), now) == [20_000_000]
    now += HOUR
    before, after, ended = (
        [each.micros[0] / 1e6 for each in allowed(state, own, buckets, now)]
        for buckets in (split(0.2, 0.2), split(0.4, 0.4), [EVERYONE])
    )
    assert (before, after, ended) == ([0, 20, 60], [32, 32, 16], [80])


def test_reserves_and_exchange_losses_hold_only_their_own_bucket(state):
    own, buckets = campaign(total_budget=100), split(0.1, 0.3)
    state.commit(record_impression, ticket(1, buckets[0], 8_000_000), MIDNIGHT)
    state.commit(record_bill, ticket(2, buckets[1], 4_000_000), 300_000, MIDNIGHT)
    found = allowed(state, own, buckets, MIDNIGHT)
    assert [(each.micros[0] / 1e6, each.losing[0]) for each in found] == [(8, False), (29, True), (60, False)]


def test_an_experiment_that_starts_at_noon_paces_each_bucket_over_the_afternoon(state):
    own, billed = campaign(daily_budget=240), Counter()
    for now in range(MIDNIGHT, MIDNIGHT + DAY, 20 * MINUTE):
        quarter = (now - MIDNIGHT) // (6 * HOUR)
        buckets = [EVERYONE] if quarter < 2 else split(0.25, 0.25)
        for place, bucket in enumerate(buckets):
            while allowed(state, own, buckets, now)[place].micros[0] >= 500_000:
                clicked = ticket(billed.total(), bucket, 500_000)
                charge = state.commit(record_click, clicked, budget_of(own), now)
                billed[quarter, bucket.name] += charge.billed_micros / 1e6

    # By noon it has spent 127, an hour ahead of an even pace. That leaves 113, and 60 for six hours.
    assert [billed[2, name] for name in ("a", "b", "")] == [15, 15, 30]
    assert [billed[2, name] + billed[3, name] for name in ("a", "b", "")] == [28, 28, 56.5]


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(BUCKETS),
            st.sampled_from(["sale", "other", "gone"]),
            st.booleans(),
            st.sampled_from([0, 0, 0, MINUTE, 4 * MINUTE]),
        ),
        max_size=15,
    )
)
def test_reading_only_the_changes_gives_what_reading_everything_does(new_state, events):
    arguments = NUMBERS | {("shop", "other"): 1}, split(0.1, 0.3)
    following, now = SpendReader(*arguments), MIDNIGHT + DAY - 3 * MINUTE
    state = new_state()
    for number, (bucket, name, clicked, wait) in enumerate(events):
        shown, now = ticket(number, bucket), now + wait
        shown.logged["campaign_id"] = name
        state.commit(record_impression, shown, now)
        if clicked:
            state.commit(record_click, shown, Budget(None, None), now)
        changes, whole = (
            {bucket: spends.tolist() for bucket, spends in reader.read(state, now).items()}
            for reader in (following, SpendReader(*arguments))
        )
        assert changes == whole


def test_the_work_of_reading_spend_again_does_not_grow_with_the_campaigns(tmp_path):
    numbers, buckets, steps = {("shop", str(number)): number for number in range(500)}, split(0.1, 0.3), []
    reader, state = SpendReader(numbers, buckets), unsynced(EmbeddedState(tmp_path))
    for (_, name), number in numbers.items():
        shown = ticket(number, buckets[0])
        shown.logged["campaign_id"] = name
        state.commit(record_impression, shown, MIDNIGHT)
    reader.read(state, MIDNIGHT)
    state.commit(record_click, shown, Budget(None, None), MIDNIGHT)
    state.file.connection.set_progress_handler(lambda: steps.append(1), 10)
    assert reader.read(state, MIDNIGHT)[buckets[0]]["today_micros"][-2:].tolist() == [0, 1_000_000]
    assert len(steps) < len(numbers)


def test_format_1_keeps_its_spend_and_its_tracking_urls_still_count(tmp_path):
    (tmp_path / "serving").mkdir()
    old = sqlite3.connect(tmp_path / "serving/state.db")
    old.executescript((FORMAT_1 / "state.sql").read_text())
    old.close()
    seal = Seal("a secret of the tests")
    clicked, shown = (
        seal.open(token, "click") for token in (FORMAT_1 / "click_tokens.txt").read_text().split()
    )

    state = EmbeddedState(tmp_path)

    spends = SpendReader(NUMBERS).read(state, MIDNIGHT)
    assert spends[EVERYONE].item() == (4_000_000, 4_000_000, 500_000, 700)
    assert state.waiting() == 5
    charges = [
        state.commit(record_click, each, Budget(5_000_000, None), MIDNIGHT) for each in (clicked, shown)
    ]
    assert charges == [None, Charge(1_000_000, 1_000_000)]
    assert daily_spend(state).row(0)[1:] == ("shop", "sale", 3, 3, 5_000_000, 1_000_000, 700)

    (tmp_path / "new").mkdir()
    schema = "SELECT name, sql FROM sqlite_schema ORDER BY name"
    migrated, new = (
        each.file.connection.execute(schema).fetchall() for each in (state, EmbeddedState(tmp_path / "new"))
    )
    assert migrated == new


def test_writers_who_race_bill_each_click_once_and_each_share_exactly(state):
    buckets = split(0.1, 0.3)
    tickets = [ticket(number, buckets[number % 3], 37) for number in range(60)]

    def click_all(order):
        """Several in each commit, as a busy server's are."""
        calls = [Call(record_click, (tickets[place], Budget(1000, 5000), MIDNIGHT)) for place in order]
        return [charge for at in range(0, 60, 4) for charge in state.record(calls[at : at + 4]) if charge]

    with ThreadPoolExecutor(4) as pool:
        orders = [np.random.default_rng(seed).permutation(60) for seed in range(4)]
        charges = [charge for own in pool.map(click_all, orders) for charge in own]

    assert (len(charges), sum(charge.billed_micros for charge in charges)) == (60, 1000)
    spend = daily_spend(state, by_bucket=True).select("bucket", "clicks", "billed_micros")
    assert spend.rows() == [(None, 20, 600), ("a", 20, 100), ("b", 20, 300)]
