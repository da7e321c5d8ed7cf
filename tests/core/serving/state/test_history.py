import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from dpa_core import clock
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.serving.state.following import follow
from dpa_core.serving.state.forgetting import forget_history
from dpa_core.serving.state.history import read_profile
from dpa_core.serving.state.spend import Budget
from dpa_core.serving.state.tracking import record_click, record_event
from dpa_core.store.forgetting import forget_events
from tests.serving_state import ticket

NOW = 20_000 * clock.DAY
TEXT = st.text(st.sampled_from('a:*?[],"\\{}%é😀\n'), min_size=1, max_size=3)


def view(user, product, time, event_id=None):
    cells = {"event_id": event_id or f"{user} {product}", "timestamp": str(time), "action": "view"}
    return {**cells, "user_id": user, "advertiser_id": "shop", "product_id": product}


def viewed(state, user, now=None):
    return [each.product_id for each in read_profile(state, user, now or clock.now()).shop_events]


@settings(max_examples=30)
@given(st.lists(st.tuples(TEXT, TEXT, st.sampled_from([-1, 0, 1, 2, 30 * clock.DAY, 30 * clock.DAY + 1]))))
def test_a_user_of_any_name_reads_their_own_last_thirty_days_newest_first(new_state, events):
    state = new_state()
    for number, (user, product, age) in enumerate(events):
        state.commit(record_event, "pixel", view(user, product, NOW - age, f"{number:03}"), None, NOW)

    for user in {user for user, *_ in events}:
        own = [each for each in events[::-1] if each[0] == user and 0 < each[2] <= 30 * clock.DAY]
        assert viewed(state, user, NOW) == [
            product for _, product, _ in sorted(own, key=lambda each: each[2])
        ]
    assert set(state.shoppers(99)) == {user for user, *_ in events}


def test_an_event_that_comes_back_from_the_store_counts_once_and_leaves_with_its_batch(state, workspace):
    now = clock.now()
    for product in ("stored", "waiting"):
        state.commit(record_event, "pixel", view("ann", product, now - 9), None, now)
    batch = ingest_frame(workspace.events, "pixel", pl.DataFrame(view("ann", "stored", now - 9))).batch
    follow(state, workspace.described_events(), now)
    assert viewed(state, "ann") == ["waiting", "stored"]

    workspace.events.retract(batch, "wrong", "test")
    follow(state, workspace.described_events(), now)
    assert viewed(state, "ann") == ["waiting"]


def test_a_forgotten_user_is_erased_and_stays_so_while_their_clicks_are_billed(state, workspace):
    now, ann = clock.now(), pl.Series(["ann"])
    for user in ("ann", "bob"):
        state.commit(record_event, "pixel", view(user, "before", now - 9), None, now)
    forget_events(workspace.events, ann)
    forget_history(state, workspace.events, "USD", ann)
    for user in ("ann", "bob"):
        state.commit(record_event, "pixel", view(user, "after", now - 5), None, now)

    assert state.commit(record_click, ticket(1), Budget(None, None), now).billed_micros == 10
    assert (viewed(state, "ann"), viewed(state, "bob")) == ([], ["after", "before"])
    waiting = state.newest_waiting(["impressions", "clicks", "pixel"], 9)
    assert [event.get("user_id") for _, event in waiting] == [None, None, "bob"]
