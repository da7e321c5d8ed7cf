"""Each user's last 30 days, and the profile that a request reads from them."""

from dpa_core.features.history import FREQUENCY, LONGEST_SPAN, RECENCY, USER_FEATURES
from dpa_core.features.past import REMEMBERED, OwnPast
from dpa_core.search.query import MAX_QUERIES, SEARCH_MEMORY
from dpa_core.serving.request import Profile, ShopEvent
from dpa_core.serving.state.interface import Event, State, Transaction

MOST_READ = {"impressions": 5000, "clicks": 500, "pixel": 1000, "searches": MAX_QUERIES}
"""A request reads only so many of a user's newest events, so that a bot cannot slow the server."""
SPANS = dict.fromkeys(REMEMBERED, LONGEST_SPAN) | {"searches": SEARCH_MEMORY}

ANONYMOUS = Profile()
_NEWCOMER = Profile(
    known=True,
    features={
        name: feature.recall(OwnPast(0, dict.fromkeys(REMEMBERED, ())))
        for name, feature in USER_FEATURES.items()
    },
)


def remember(transaction: Transaction, kind: str, event: Event) -> None:
    """It has no sweep until it comes back from the event store."""
    if kind in REMEMBERED and "user_id" in event:
        cells = map(event.get, REMEMBERED[kind])
        transaction.remember(kind, [(event["user_id"], event["event_id"], None, *cells)])


def read_profile(state: State, user_id: str | None, now: int) -> Profile:
    if user_id is None:
        return ANONYMOUS
    if not (newest_first := state.past(user_id, now)):
        return _NEWCOMER
    past = OwnPast(now, {kind: events[::-1] for kind, events in newest_first.items()})
    return Profile(
        known=True,
        shop_events=list(map(ShopEvent._make, newest_first["pixel"])),
        queries=[query for _, query in newest_first["searches"]],
        features={name: feature.recall(past) for name, feature in USER_FEATURES.items()},
        frequency=FREQUENCY.recall_each(past),
        recency=RECENCY.recall_each(past),
    )
