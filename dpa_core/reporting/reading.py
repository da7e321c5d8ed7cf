"""A period's events as `Tallies` takes them, through the joins and attribution that the models use."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from dpa_core.clock import DAY, HOUR
from dpa_core.models.attribution import Attribution
from dpa_core.models.delays import Delays
from dpa_core.models.lags import Shares
from dpa_core.reporting.tallies import NAMES, day_of
from dpa_core.store.events import EventStore, Selection
from dpa_core.store.links import MAX_DELAY, MAX_SKEW, scan_clicks, scan_conversions

_CONTEXT = (*NAMES, "user_id", "request_id")
_TRAFFIC = ("impressions", "clicks", "requests")
_LONGEST_LAG = MAX_DELAY // HOUR + 1
_DELAYS_OVER = 45 * DAY
"""The newest clicks, on which delays are measured. Some must be old enough to show the longest."""
_MIN_DELAYS = 10
_MISSED = 10
"""When so many conversions were due since the last one, and none came, their log lags behind the clicks'."""


@dataclass(frozen=True)
class Arrival:
    """How soon conversions follow their clicks."""

    now: int
    """The time of the newest event, or of the newest conversion if their log lags."""
    by_lag: Shares | None
    """The share that has come so many hours after the click. None with too few to measure."""
    clicks: pl.DataFrame
    """The recent `clicks` by `hour`."""

    def share(self, day: int) -> float | None:
        """Of the conversions that the day's clicks will bring, how many should have come."""
        if day + DAY + MAX_DELAY <= self.now:
            return 1.0
        hours = self.clicks.filter(pl.col("hour") * HOUR // DAY == day // DAY).sort("hour")
        if self.by_lag is None or hours.is_empty():
            return None if hours.height else 1.0
        ages = (self.now // HOUR - hours["hour"]).to_numpy()
        arrived = self.by_lag[ages.clip(0, _LONGEST_LAG)] * (ages >= 0)
        return float(arrived @ hours["clicks"].to_numpy() / hours["clicks"].to_numpy().sum())


@dataclass(frozen=True)
class Reading:
    store: EventStore
    selection: Selection

    def events(self) -> Iterator[pl.DataFrame]:
        own = {"_counted_at": "timestamp", "_seen_at": "timestamp"}
        anonymous = pl.col("user_id").is_null()
        requested = pl.Series(dtype=pl.Date)
        for requests in self.store.scan("requests", [*_CONTEXT, "event_id"], self.selection, ordered=False):
            requested = requested.append(requests.select(day_of("timestamp")).to_series()).unique()
            yield requests.with_columns(
                **own, request_id="event_id", requests=True, anonymous_requests=anonymous
            )
        unrequested = ~day_of("timestamp").is_in(requested.implode())
        for impressions in self.store.scan("impressions", _CONTEXT, self.selection, ordered=False):
            yield impressions.with_columns(
                **own, impressions=True, unrequested=unrequested, anonymous=anonymous
            )
        for clicks in scan_clicks(self.store, _CONTEXT, self.selection):
            new = ~pl.col("_repeat")
            yield clicks.with_columns(
                _counted_at="timestamp",
                clicks=new,
                spend_micros="cost_micros",
                unpriced=new & pl.col("cost_micros").is_null(),
                unrequested=new & unrequested,
                anonymous=new & anonymous,
            )
        yield from (
            conversions.with_columns(pl.col("_seen_at").fill_null(pl.col("timestamp")), conversions=True)
            for conversions in self._conversions(_CONTEXT, self.selection)
        )

    @cached_property
    def traffic(self) -> tuple[int, int] | None:
        """When the stored traffic begins and ends, whatever the period. Clicks may straggle in after it."""
        return next(filter(None, map(self._span, _TRAFFIC)), None)

    @property
    def sees_conversions(self) -> bool:
        return any(map(self._span, self._conversion_kinds))

    def unjoined(self) -> tuple[int, int]:
        """The clicks whose impression is not stored, and the conversions whose click or impression is not."""

        def count(chunks: Iterator[pl.DataFrame]) -> int:
            return sum(map(len, chunks))

        clicks, conversions = (
            count(self.store.scan(kind, [], self.selection, False))
            - count(scan(self.store, [], self.selection))
            for kind, scan in (("clicks", scan_clicks), ("conversions", scan_conversions))
        )
        return clicks, conversions

    def arrival(self) -> Arrival:
        """Measured on the newest data, whatever the period, each lag on the clicks old enough to show it."""
        now = self._newest((*_TRAFFIC, *self._conversion_kinds))
        recent = Selection(self.selection.batch, now - _DELAYS_OVER)
        clicked, converted = pl.col("_counted_at") // HOUR, pl.col("_time") // HOUR
        clicks = _count(self.store.scan("clicks", [], recent, False), pl.col("timestamp") // HOUR)
        linked = (each.drop_nulls("_clicked_at") for each in self._conversions((), recent))
        lags = _count(linked, (converted - clicked).clip(0, _LONGEST_LAG))
        last = self._newest(self._conversion_kinds)
        covered = clicks.filter(pl.col("value") <= last // HOUR)
        conversions, before, total = (int(each["len"].sum()) for each in (lags, covered, clicks))
        lagging = conversions * (total - before) > _MISSED * before
        now, trials = (last, covered) if lagging else (now, clicks)
        delays = Delays(dict(lags.iter_rows()), dict(trials.iter_rows()), int(trials["len"].sum()))
        by_lag = delays.arrived_by(now // HOUR, _LONGEST_LAG, None)[0] if conversions >= _MIN_DELAYS else None
        return Arrival(now, by_lag, clicks.select(hour="value", clicks="len"))

    @cached_property
    def _attribution(self) -> Attribution:
        return Attribution(self.store, self.selection.batch)

    @property
    def _conversion_kinds(self) -> tuple[str, ...]:
        return ("conversions", "pixel") if self._attribution.knows_users else ("conversions",)

    def _conversions(self, context: tuple[str, ...], selection: Selection) -> Iterator[pl.DataFrame]:
        """Those of the selected clicks, whenever they came. With no click, they count at their own time."""
        counted = pl.coalesce("_clicked_at", "timestamp")
        after = pl.lit(True) if selection.start is None else counted >= selection.start
        before = pl.lit(True) if selection.end is None else counted < selection.end
        for start in self._months(selection):
            conversions = self._attribution.conversions(context, start, start + MAX_DELAY)
            yield conversions.with_columns(_counted_at=counted).filter(after, before)

    def _months(self, selection: Selection) -> Iterator[int]:
        """The starts of the stretches of 30 days in which those may fall due. One is held at a time."""
        due = replace(
            selection,
            start=None if selection.start is None else selection.start - MAX_SKEW,
            end=None if selection.end is None else selection.end + MAX_DELAY,
        )
        covered: int | None = None
        while spans := [span for kind in self._conversion_kinds if (span := self.store.span(kind, due))]:
            start = min(spans)[0] if covered is None else max(min(spans)[0], covered)
            yield start
            covered = start + MAX_DELAY
            due = replace(due, start=covered - MAX_SKEW)  # one stamped before its click falls due later

    def _newest(self, kinds: tuple[str, ...]) -> int:
        return max((last for _, last in filter(None, map(self._span, kinds))), default=0)

    def _span(self, kind: str) -> tuple[int, int] | None:
        return self.store.span(kind, Selection(self.selection.batch))


def _count(chunks: Iterator[pl.DataFrame], value: pl.Expr) -> pl.DataFrame:
    """How often each `value` occurs, as `len`."""
    none = pl.DataFrame(schema={"value": pl.Int64, "len": pl.Int64})
    parts = [chunk.group_by(value=value).len().cast(pl.Int64) for chunk in chunks]
    return pl.concat([none, *parts]).group_by("value").sum()
