"""Many users' earlier events, for training.

The events that will be asked about are known beforehand, so the past streams by and leaves only what bears on
them. Impressions are counted on the way, and memory does not grow with their number.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpa_core.features.recent_clicks import RecentClicks
from dpa_core.features.timeline import Integers, Timeline
from dpa_core.hashing import hash_columns
from dpa_core.read_ahead import read_ahead
from dpa_core.sieve import Sieve

Audience = Callable[[Sequence[str]], Iterable[pl.DataFrame]]
"""Every event that will be asked about, with its `timestamp` and those columns."""
Past = Callable[[str, Sequence[str], int, int], Iterable[pl.DataFrame]]
"""The events of a kind, with those columns: at least all from one time until another."""
T = TypeVar("T")

_USER = ("user_id",)
_MOST_COUNTED = 2**16 - 1
"""Far beyond the last bin."""


class LookBack(Protocol):
    @property
    def span(self) -> int: ...

    @property
    def needs(self) -> Mapping[str, tuple[str, ...]]:
        """Columns, by kind of event, without which it cannot be derived."""


class History:
    """Each part of it is read once, when it is first needed."""

    def __init__(self, past: Past, audience: Audience, features: Collection[LookBack]) -> None:
        self._past, self._audience, self._features = past, audience, features
        self._parts: dict[Hashable, Any] = {}

    def impressions(self, events: pl.DataFrame, by: tuple[str, ...], span: int) -> pl.Series:
        """For each event, how many share its `by` columns; null if it lacks one."""
        asked, counts = self._once(self._asked, by), self._once(self._counts, by, span)
        first, last = asked.before(hash_columns(events, by), times(events) + 1, 1)
        known = events.select(pl.all_horizontal(pl.col(by).is_not_null())).to_series()
        assert (first < last)[known.to_numpy()].all(), "only the audience may ask"
        return pl.select(pl.when(known).then(pl.Series(counts[first]))).to_series()

    def recent_clicks(self, events: pl.DataFrame, column: str, span: int, split: bool) -> pl.DataFrame:
        clicks = self._once(self._recent_clicks, column, split)
        return clicks.tally(hash_columns(events, _USER), times(events), span)

    def impressions_of_clicked(self, events: pl.DataFrame, column: str, span: int) -> Integers:
        """`impressions` by user and `column`, for any value that the user has clicked."""
        shown = self._once(self._shown_of_clicked, column, span)
        return shown.count(hash_columns(events, (*_USER, column)), times(events), span)

    def visits(self, by: tuple[str, ...], span: int) -> Timeline:
        return self._once(self._visits, by, span)

    def _once(self, make: Callable[..., T], *arguments: Hashable) -> T:
        if (identity := (make.__name__, *arguments)) not in self._parts:
            self._parts[identity] = make(*arguments)
        part: T = self._parts[identity]
        return part

    def _asked(self, by: tuple[str, ...]) -> Timeline:
        return Timeline(_keyed(self._audience(by), by))

    def _counts(self, by: tuple[str, ...], span: int) -> NDArray[np.uint16]:
        """An impression counts for a range of those who ask, so it marks where that starts and ends."""
        asked = self._once(self._asked, by)
        changes = np.zeros(asked.events.height + 1, np.int32)
        for shown in _keyed(self._read("impressions", by, span), by):
            first, last = asked.after(shown["key"].to_numpy(writable=True), times(shown), span)
            np.add.at(changes, first[first < last], np.int32(1))
            np.add.at(changes, last[first < last], np.int32(-1))
        np.cumsum(changes, dtype=np.int32, out=changes)
        return changes.clip(max=_MOST_COUNTED, out=changes).astype(np.uint16)

    @cached_property
    def _clicks(self) -> list[pl.DataFrame]:
        """For all features at once, since each reading joins them to their impressions."""
        features = [each for each in self._features if "clicks" in each.needs]
        columns = list(dict.fromkeys(column for each in features for column in each.needs["clicks"]))
        return list(self._of_audience("clicks", columns, max(each.span for each in features)))

    def _recent_clicks(self, column: str, split: bool) -> RecentClicks:
        return RecentClicks(Timeline(_keyed(self._clicks, _USER, column)), column, split)

    def _shown_of_clicked(self, column: str, span: int) -> Timeline:
        by, clicked = (*_USER, column), Sieve(sum(map(len, self._clicks)))
        for clicks in self._clicks:
            clicked.add(hash_columns(clicks, by))
        shown = _keyed(self._read("impressions", by, span), by)
        return Timeline(each.filter(clicked.passes(each["key"].to_numpy(writable=True))) for each in shown)

    def _visits(self, by: tuple[str, ...], span: int) -> Timeline:
        return Timeline(_keyed(self._of_audience("pixel", by, span), by))

    def _of_audience(self, kind: str, columns: Sequence[str], span: int) -> Iterator[pl.DataFrame]:
        users = self._once(self._asked, _USER)
        for events in self._read(kind, columns, span):
            first, last = users.after(hash_columns(events, _USER), times(events), span)
            yield events["timestamp", *columns].filter(first < last)

    def _read(self, kind: str, columns: Sequence[str], span: int) -> Iterable[pl.DataFrame]:
        asked_at = times(self._once(self._asked, _USER).events)
        return self._past(kind, columns, int(asked_at.min()) - span, int(asked_at.max()))


def times(events: pl.DataFrame) -> Integers:
    return events["timestamp"].to_numpy()


def _keyed(chunks: Iterable[pl.DataFrame], by: tuple[str, ...], *kept: str) -> Iterator[pl.DataFrame]:
    """The parts of a timeline."""
    whole = (chunk.drop_nulls([*by, *kept]) for chunk in chunks)
    return read_ahead(
        each.select("timestamp", *kept, key=pl.Series(hash_columns(each, by))) for each in whole
    )
