"""What is read of Redis, in one round trip each."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from dpa_core.clock import DAY
from dpa_core.serving.buckets import Bucket
from dpa_core.serving.state.history import MOST_READ, SPANS
from dpa_core.serving.state.interface import Event, Figures, Reading, Row
from dpa_core.serving.state.shared import scripts
from dpa_core.serving.state.shared.layout import bucket_part, moment
from dpa_core.serving.state.shared.link import Link
from dpa_core.serving.state.spend import ALL_DAYS, COUNTS, minutes_in_flight

_FIGURES = ("today_micros", "total_micros", "in_flight_micros", "exchange_today_micros")
_EVENTS_AT_ONCE = 1000


class Unsaved(NamedTuple):
    """Of one instant."""

    generation: str
    change: int
    newest_entry: str
    """Of the journal. Empty if that is."""
    spend: Sequence[Row]


def read_past(link: Link, user_id: str, now: int) -> Mapping[str, Sequence[Row]]:
    ranges = [
        (f"({moment(kind, now)}", f"[{moment(kind, now - span)}", str(MOST_READ[kind]))
        for kind, span in SPANS.items()
    ]
    found = link.run(scripts.PAST, key=f"u:{user_id}", ranges=ranges)
    if not any(found):
        return {}
    return {kind: [(row[1], *row[4:]) for row in rows] for kind, rows in zip(SPANS, found, strict=True)}


def read_spends(link: Link, buckets: Collection[Bucket], now: int, after: int | None) -> Reading:
    generation, change, found = link.run(
        scripts.SPENDS,
        after="-inf" if after is None else f"({after}",
        buckets=[bucket_part(bucket.account) for bucket in buckets],
        today=f"spend:{now // DAY}",
        total=f"spend:{ALL_DAYS}",
        minutes=[f"flight:{minute}" for minute in minutes_in_flight(now)],
    )
    figures = [Figures(bucket, _FIGURES, rows) for bucket, rows in zip(buckets, found, strict=True)]
    return Reading(generation, change, figures)


def read_unsaved(link: Link) -> Unsaved:
    return Unsaved(*link.run(scripts.UNSAVED, counts=COUNTS))


def read_journal(
    link: Link, command: str, first: str, last: str, most: int
) -> Iterator[tuple[str, list[tuple[str, Event]]]]:
    """In pages, each with the id of its last entry."""
    while most > 0:
        count = str(min(most, _EVENTS_AT_ONCE))
        reached, events = link.run(scripts.JOURNAL, command=command, first=first, last=last, count=count)
        if not events:
            return
        yield reached, [(kind, event) for kind, event in events]
        first, most = f"({reached}", most - len(events)
