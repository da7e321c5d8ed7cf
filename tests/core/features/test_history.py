from collections import Counter
from operator import itemgetter
from random import Random

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from dpa_core.clock import DAY, HOUR
from dpa_core.features.audience import History
from dpa_core.features.history import HISTORY_FEATURES, USER_FEATURES, fill
from dpa_core.features.past import REMEMBERED, OwnPast
from dpa_core.features.stored import StoredFeatures
from dpa_core.store.events import Selection
from tests.scenario import T0, load

NAMES = ("timestamp", "user_id", "advertiser_id", "campaign_id", "product_id", "category", "product_category")
events = st.lists(
    st.tuples(
        st.integers(0, 70).map(lambda half_days: half_days * 12 * HOUR),
        st.sampled_from(["ann", "bob", None]),
        st.sampled_from("abcde"),
        st.sampled_from("xy"),
        st.sampled_from("pq"),
        st.sampled_from(["toys", "toys|books", None]),
        st.sampled_from(["shoes", "hats"]),
    ).map(lambda values: dict(zip(NAMES, values, strict=True))),
    max_size=20,
)


def frame(rows):
    return pl.DataFrame(rows, dict.fromkeys(NAMES, pl.String) | {"timestamp": pl.Int64})


def expected(event, impressions, clicks, pixel):
    """The features' definitions, one event at a time."""

    def past(rows, days, *same):
        since = event["timestamp"] - days * DAY
        mine = [row for row in rows if all(row[name] == event[name] for name in ("user_id", *same))]
        return [row for row in mine if since <= row["timestamp"] < event["timestamp"]]

    def binned(count):
        return (
            str(count)
            if count < 3
            else next(f"{top // 2 + 1}-{top}" for top in (4, 8, 16, 32) if count <= top)
        )

    def top(column, days):
        hits, seen = (Counter(row[column] for row in past(rows, days)) for rows in (clicks, impressions))
        return "|".join(sorted(hits, key=lambda v: (-hits[v] / max(hits[v], seen[v]), v))[:3]) or "none"

    def clicked(column, days):
        return (
            "|".join(sorted({v for row in past(clicks, days) if row[column] for v in row[column].split("|")}))
            or "none"
        )

    visits = [
        (event["timestamp"] - row["timestamp"]) // HOUR
        for row in past(pixel, 30, "advertiser_id", "product_id")
    ]
    ago = min(visits, default=None)
    return {
        "impression_history": binned(len(past(impressions, 30))),
        "frequency": binned(len(past(impressions, 7, "advertiser_id", "campaign_id"))),
        "recency": "none"
        if ago is None
        else "6-24h"
        if ago < 24
        else "1-3d"
        if ago < 72
        else "3-7d"
        if ago < 168
        else "7d+",
        "ctr_advertiser_top": top("advertiser_id", 14),
        "ctr_campaign_top": top("campaign_id", 7),
        "user_clicked_category": clicked("category", 14),
        "user_clicked_product_category": clicked("product_category", 7),
    }


@settings(max_examples=60)
@given(events, events, events)
def test_history_matches_its_definitions(impressions, clicks, pixel):
    logs = {"impressions": impressions, "clicks": clicks, "pixel": pixel}
    asked = frame(impressions).with_columns(**dict.fromkeys(HISTORY_FEATURES, pl.lit(None, pl.String)))

    history = History(lambda kind, *_: [frame(logs[kind])], lambda _: [asked], HISTORY_FEATURES.values())
    filled = fill(history, asked, HISTORY_FEATURES)

    assert filled.select(*HISTORY_FEATURES).to_dicts() == [
        expected(event, **logs) if event["user_id"] else dict.fromkeys(HISTORY_FEATURES)
        for event in impressions
    ]


def stored_features(workspace, *names):
    batch = workspace.events.newest_batch()
    features = StoredFeatures(workspace.events, batch, names, lambda _: [impressions])
    impressions = workspace.events.read("impressions", features.columns, Selection(batch, T0)).sort(
        "timestamp"
    )
    return features.of(impressions).rows()


def test_an_impression_never_sees_its_own_click(workspace):
    load(
        workspace,
        "impressions",
        timestamp=[HOUR, 2 * HOUR, 3 * HOUR],
        event_id=["a", "b", "c"],
        user_id="ann",
        advertiser_id=["x", "y", "z"],
        clicked=[1, 0, 0],
    )
    load(workspace, "clicks", timestamp=2 * HOUR - 5, impression_id="b")  # by a clock that runs behind

    assert stored_features(workspace, "ctr_advertiser_top") == [("none",), ("x",), ("x|y",)]


def test_a_logged_feature_is_used_as_it_was_served(workspace):
    load(workspace, "impressions", timestamp=[1, 2, 3], user_id="ann", impression_history=[None, "40", None])

    assert stored_features(workspace, "impression_history") == [("0",), ("33-64",), ("2",)]


def test_busy_users_get_in_training_what_they_would_be_served():
    random = Random(0)

    def log(count):
        cells = [["ann", "bob"], "abcdef", "xy", "pq", ["toys", "toys|books", "hats", None], "uvw"]
        rows = [(random.randrange(40 * DAY), *map(random.choice, cells)) for _ in range(count)]
        return frame([dict(zip(NAMES, row, strict=True)) for row in sorted(rows, key=itemgetter(0))])

    logs = {"impressions": log(900), "clicks": log(300)}
    asked = logs["impressions"].gather_every(30)
    history = History(lambda kind, *_: logs[kind].iter_slices(100), lambda _: [asked], USER_FEATURES.values())

    for event in fill(history, asked, USER_FEATURES).to_dicts():
        own = (pl.col("user_id") == event["user_id"]) & (pl.col("timestamp") < event["timestamp"])
        past = OwnPast(
            event["timestamp"], {kind: logs[kind].filter(own)[REMEMBERED[kind]].rows() for kind in logs}
        )
        assert [event[name] for name in USER_FEATURES] == [
            each.recall(past) for each in USER_FEATURES.values()
        ]
