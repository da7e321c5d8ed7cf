"""Features of a user's past, as of each event's time: only what is stamped strictly earlier counts.

Each is defined once, with two ways to reach it: `derive` for a column of events, and `recall` for the one
user of an ad request, where a dataframe would cost more than the whole request may.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl
import pyarrow as pa

from dpa_core.clock import DAY, HOUR
from dpa_core.features.audience import History, LookBack, times
from dpa_core.features.bins import COUNT_BINS, HOUR_BINS
from dpa_core.features.past import RECENT_CLICKS, OwnPast
from dpa_core.hashing import hash_columns
from dpa_core.text import SEPARATOR

NOTHING = "none"
"""A known user with no such history. An unknown user's features are missing instead."""
TOP = 3

WEEK = 7 * DAY
LONGEST_SPAN = 30 * DAY
QUERY_COLUMNS = ("user_id", "advertiser_id", "campaign_id", "product_id")
"""What an event must carry, beside its time, to be given these features."""

_CAMPAIGN = ("advertiser_id", "campaign_id")
_PRODUCT = ("advertiser_id", "product_id")


class HistoryFeature(LookBack, Protocol):
    def derive(self, history: History, events: pl.DataFrame) -> pl.Series: ...


class UserFeature(HistoryFeature, Protocol):
    """One that is the same for every ad."""

    def recall(self, past: OwnPast) -> str: ...


@dataclass(frozen=True)
class _Seen:
    """Impressions that share the event's user and `by` columns, binned."""

    span: int
    by: tuple[str, ...] = ()

    @property
    def needs(self) -> Mapping[str, tuple[str, ...]]:
        return {"impressions": ("user_id", *self.by)}

    def derive(self, history: History, events: pl.DataFrame) -> pl.Series:
        seen = history.impressions(events, ("user_id", *self.by), self.span)
        return pl.select(COUNT_BINS.label(pl.lit(seen))).to_series()

    def recall(self, past: OwnPast) -> str:
        return COUNT_BINS.label_one(past.count("impressions", self.span))

    def recall_each(self, past: OwnPast) -> dict[tuple[str, str], str]:
        seen = Counter(past.values("impressions", self.span, *self.by))
        return {key: COUNT_BINS.label_one(count) for key, count in seen.items()}


@dataclass(frozen=True)
class _Recency:
    """The time since the user met the product in its shop, binned."""

    span: int

    @property
    def needs(self) -> Mapping[str, tuple[str, ...]]:
        return {"pixel": ("user_id", *_PRODUCT)}

    def derive(self, history: History, events: pl.DataFrame) -> pl.Series:
        by = ("user_id", *_PRODUCT)
        visits = history.visits(by, self.span)
        first, last = visits.before(hash_columns(events, by), times(events), self.span)
        latest = visits.events["timestamp"].gather(pl.Series(last - 1).set(pl.Series(first == last), None))
        hours = ((events["timestamp"] - latest) / HOUR).to_frame("hours")
        return hours.select(HOUR_BINS.label(pl.col("hours")).fill_null(NOTHING)).to_series()

    def recall_each(self, past: OwnPast) -> dict[tuple[str, str], str]:
        return {
            (advertiser, product): HOUR_BINS.label_one((past.now - time) / HOUR)
            for time, advertiser, product in past.values("pixel", self.span, "timestamp", *_PRODUCT)
        }


@dataclass(frozen=True)
class _Clicked:
    """The values of `column` among the user's latest clicks."""

    column: str
    span: int

    @property
    def needs(self) -> Mapping[str, tuple[str, ...]]:
        return {"clicks": ("user_id", self.column)}

    def derive(self, history: History, events: pl.DataFrame) -> pl.Series:
        return _cells(history.recent_clicks(events, self.column, self.span, split=True), events.height)

    def recall(self, past: OwnPast) -> str:
        cells = _latest_clicks(past, self.column, self.span)
        return _cell(sorted({value for cell in cells for value in cell.split(SEPARATOR)}))


@dataclass(frozen=True)
class _TopCtr:
    """The values of `column` that the user clicks at the highest rate."""

    column: str
    span: int

    @property
    def needs(self) -> Mapping[str, tuple[str, ...]]:
        return dict.fromkeys(("impressions", "clicks"), ("user_id", self.column))

    def derive(self, history: History, events: pl.DataFrame) -> pl.Series:
        clicked = history.recent_clicks(events, self.column, self.span, split=False)
        rows, clicks = clicked["row"].to_numpy(), clicked["clicks"].to_numpy()
        asked = events["user_id", "timestamp"][rows].with_columns(clicked["value"].alias(self.column))
        ctr = clicks / np.maximum(clicks, history.impressions_of_clicked(asked, self.column, self.span))
        is_top = np.arange(len(rows)) < rows.searchsorted(rows) + TOP
        return _cells(clicked[np.lexsort((-ctr, rows))[is_top]], events.height)

    def recall(self, past: OwnPast) -> str:
        if not (cells := _latest_clicks(past, self.column, self.span)):
            return NOTHING
        seen = Counter(past.values("impressions", self.span, self.column))
        ranked = sorted((-clicks / max(clicks, seen[cell]), cell) for cell, clicks in Counter(cells).items())
        return _cell([cell for _, cell in ranked[:TOP]])


FREQUENCY = _Seen(WEEK, _CAMPAIGN)
RECENCY = _Recency(LONGEST_SPAN)
USER_FEATURES: dict[str, UserFeature] = {
    "impression_history": _Seen(LONGEST_SPAN),
    "ctr_advertiser_top": _TopCtr("advertiser_id", 2 * WEEK),
    "ctr_campaign_top": _TopCtr("campaign_id", WEEK),
    "user_clicked_category": _Clicked("category", 2 * WEEK),
    "user_clicked_product_category": _Clicked("product_category", WEEK),
}
HISTORY_FEATURES: dict[str, HistoryFeature] = {"frequency": FREQUENCY, "recency": RECENCY, **USER_FEATURES}


def fill(history: History, events: pl.DataFrame, features: Iterable[str]) -> pl.DataFrame:
    """Adds the features where an event has a user and did not log them itself."""
    for name in features:
        if (wanted := lacks(events, name)).any():
            logged = _logged(events, name)
            derived = HISTORY_FEATURES[name].derive(history, events)
            events = events.with_columns(pl.when(wanted).then(derived).otherwise(logged).alias(name))
    return events


def lacks(events: pl.DataFrame, feature: str) -> pl.Series:
    """Which events `fill` would give it to."""
    return events.select(_logged(events, feature).is_null() & pl.col("user_id").is_not_null()).to_series()


def _logged(events: pl.DataFrame, feature: str) -> pl.Expr:
    return pl.col(feature) if feature in events else pl.lit(None, pl.String)


def _latest_clicks(past: OwnPast, column: str, span: int) -> list[str]:
    return [cell for cell in past.values("clicks", span, column) if cell is not None][-RECENT_CLICKS:]


def _cell(values: list[str]) -> str:
    return SEPARATOR.join(values) if values else NOTHING


def _cells(values: pl.DataFrame, height: int) -> pl.Series:
    """`_cell` for each row. The values come by `row`."""
    rows, texts = values["row"].to_numpy(), values["value"].to_arrow(compat_level=pl.CompatLevel.newest())
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    cells = pl.Series(pa.LargeListArray.from_arrays(np.append(starts, len(rows)), texts)).list.join(SEPARATOR)
    places = np.zeros(height, np.uint32)
    places[rows[starts]] = np.arange(1, len(starts) + 1)
    return pl.concat([pl.Series([NOTHING]), cells], rechunk=True).gather(places)
