"""One user's earlier events, as serving keeps them."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

RECENT_CLICKS = 20
"""Only a user's latest clicks are looked at, so that one bot cannot make the work quadratic."""

REMEMBERED = {
    "impressions": ("timestamp", "advertiser_id", "campaign_id"),
    "clicks": ("timestamp", "advertiser_id", "campaign_id", "category", "product_category"),
    "pixel": ("timestamp", "advertiser_id", "product_id", "action"),
    "searches": ("timestamp", "query"),
}
"""What serving keeps of each kind of event."""

_TIME = itemgetter(0)


@dataclass(frozen=True, slots=True)
class OwnPast:
    now: int
    events: Mapping[str, Sequence[Sequence[Any]]]
    """By kind, the `REMEMBERED` columns of the events before `now`, oldest first."""

    def count(self, kind: str, span: int) -> int:
        events = self.events[kind]
        return len(events) - bisect_left(events, self.now - span, key=_TIME)

    def values(self, kind: str, span: int, *columns: str) -> Iterable[Any]:
        """Oldest first: a cell for one column, and a tuple for several."""
        if not (count := self.count(kind, span)):
            return ()
        return map(itemgetter(*map(REMEMBERED[kind].index, columns)), self.events[kind][-count:])
