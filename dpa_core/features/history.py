"""Features of a user's past, as of each event's time: only what is stamped strictly earlier counts."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from dpa_core.clock import DAY, HOUR
from dpa_core.features.bins import COUNT_BINS, HOUR_BINS
from dpa_core.features.timeline import Timeline
from dpa_core.hashing import hash_columns
from dpa_core.text import SEPARATOR

NOTHING = "none"
"""A known user with no such history. An unknown user's features are missing instead."""
TOP = 3
RECENT_CLICKS = 20
"""Only a user's latest clicks are looked at, so that one bot cannot make the work quadratic."""

WEEK = 7 * DAY
LONGEST_SPAN = 30 * DAY
_USER = ("user_id",)
_CAMPAIGN = ("user_id", "advertiser_id", "campaign_id")
_PRODUCT = ("user_id", "advertiser_id", "product_id")


class Past(Protocol):
    def __call__(self, kind: str, columns: Collection[str], span: int) -> Iterable[pl.DataFrame]:
        """The users' events of that kind, from `span` before the first time asked about."""


class History:
    def __init__(self, past: Past) -> None:
        self._past = past
        self._timelines: dict[tuple[object, ...], Timeline] = {}

    def fill(self, events: pl.DataFrame, features: Iterable[str]) -> pl.DataFrame:
        """Adds the features where an event has a user and did not log them itself."""
        for name in features:
            wanted = (events[name].is_null() & events["user_id"].is_not_null()).arg_true()
            if len(wanted):
                asking = events.select("timestamp", *QUERY_COLUMNS)[wanted]
                values = HISTORY_FEATURES[name].derive(self, asking)
                events = events.with_columns(events[name].clone().scatter(wanted, values))
        return events

    def count(self, events: pl.DataFrame, by: tuple[str, ...], span: int) -> pl.Series:
        """Impressions that share the event's `by` columns; null where it lacks one."""
        seen = self._timeline("impressions", by, span).count(hash_columns(events, by), _times(events), span)
        known = pl.all_horizontal(pl.col(by).is_not_null())
        return events.select(COUNT_BINS.label(pl.when(known).then(pl.lit(pl.Series(seen))))).to_series()

    def recency(self, events: pl.DataFrame, span: int) -> pl.Series:
        visits = self._timeline("pixel", _PRODUCT, span)
        first, last = visits.before(hash_columns(events, _PRODUCT), _times(events), span)
        latest = visits.events["timestamp"].gather(pl.Series(last - 1).set(pl.Series(first == last), None))
        hours = ((events["timestamp"] - latest) / HOUR).to_frame("hours")
        return hours.select(HOUR_BINS.label(pl.col("hours")).fill_null(NOTHING)).to_series()

    def clicked(self, events: pl.DataFrame, column: str, span: int) -> pl.Series:
        clicks = self._recent_clicks(events, column, span).with_columns(pl.col(column).str.split(SEPARATOR))
        return _cells(clicks.explode(column).unique().sort("row", column), column, events.height)

    def top_ctr(self, events: pl.DataFrame, column: str, span: int) -> pl.Series:
        clicks = self._recent_clicks(events, column, span).group_by("row", column).len("clicks")
        asked = clicks.hstack(events.select("user_id", "timestamp")[clicks["row"]])
        by = ("user_id", column)
        seen = self._timeline("impressions", by, span).count(hash_columns(asked, by), _times(asked), span)
        ranked = clicks.with_columns(ctr=pl.col("clicks") / pl.max_horizontal("clicks", pl.Series(seen)))
        ranked = ranked.sort("row", "ctr", column, descending=[False, True, False])
        return _cells(ranked.filter(pl.int_range(pl.len()).over("row") < TOP), column, events.height)

    def _recent_clicks(self, events: pl.DataFrame, column: str, span: int) -> pl.DataFrame:
        clicks = self._timeline("clicks", _USER, span, column)
        first, last = clicks.before(hash_columns(events, _USER), _times(events), span)
        counts = np.minimum(last - first, RECENT_CLICKS)
        rows = np.repeat(np.arange(events.height), counts)
        positions = np.arange(len(rows)) + np.repeat(last - counts.cumsum(), counts)
        values = clicks.events[column].gather(positions) if len(rows) else pl.Series(dtype=pl.String)
        return pl.DataFrame({"row": rows, column: values})

    def _timeline(self, kind: str, by: tuple[str, ...], span: int, *kept: str) -> Timeline:
        def parts() -> Iterator[pl.DataFrame]:
            for chunk in self._past(kind, (*by, *kept), span):
                chunk = chunk.drop_nulls([*by, *kept])
                yield chunk.select("timestamp", *kept, key=pl.Series(hash_columns(chunk, by)))

        identity = (kind, by, span, kept)
        if identity not in self._timelines:
            self._timelines[identity] = Timeline(parts())
        return self._timelines[identity]


@dataclass(frozen=True)
class HistoryFeature:
    needs: Mapping[str, tuple[str, ...]]
    """Columns, by kind of event, without which it cannot be derived."""
    derive: Callable[[History, pl.DataFrame], pl.Series]


def _top_ctr(column: str, span: int) -> HistoryFeature:
    needs = {"impressions": ("user_id", column), "clicks": ("user_id", column)}
    return HistoryFeature(needs, lambda history, events: history.top_ctr(events, column, span))


def _clicked(column: str, span: int) -> HistoryFeature:
    needs = {"clicks": ("user_id", column)}
    return HistoryFeature(needs, lambda history, events: history.clicked(events, column, span))


HISTORY_FEATURES = {
    "impression_history": HistoryFeature(
        {"impressions": _USER}, lambda h, e: h.count(e, _USER, LONGEST_SPAN)
    ),
    "frequency": HistoryFeature({"impressions": _CAMPAIGN}, lambda h, e: h.count(e, _CAMPAIGN, WEEK)),
    "recency": HistoryFeature({"pixel": _PRODUCT}, lambda h, e: h.recency(e, LONGEST_SPAN)),
    "ctr_advertiser_top": _top_ctr("advertiser_id", 2 * WEEK),
    "ctr_campaign_top": _top_ctr("campaign_id", WEEK),
    "user_clicked_category": _clicked("category", 2 * WEEK),
    "user_clicked_product_category": _clicked("product_category", WEEK),
}
QUERY_COLUMNS = ("user_id", "advertiser_id", "campaign_id", "product_id")
"""What an event must carry, beside its time, to be given these features."""


def _times(events: pl.DataFrame) -> np.ndarray:
    return events["timestamp"].to_numpy()


def _cells(values: pl.DataFrame, column: str, height: int) -> pl.Series:
    joined = values.group_by("row").agg(pl.col(column).str.join(SEPARATOR))
    return pl.repeat(NOTHING, height, dtype=pl.String, eager=True).scatter(joined["row"], joined[column])
