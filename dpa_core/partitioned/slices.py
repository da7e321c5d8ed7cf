"""Impressions in slices of time, each with the clicks that name them.

A slice looks like the whole store to the code that labels impressions and joins clicks, so that code is the
single process's. A click finds its slice through the id index, and no impression is read for another slice.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from dpa_core.catalog.described import DescribedEvents
from dpa_core.chain.steps import Marks
from dpa_core.models.click import Click
from dpa_core.partitioned.cluster import Brief, Cluster, Parcel, Places
from dpa_core.partitioned.users import addressed
from dpa_core.store.events import EventStore, Selection
from dpa_core.store.links import MAX_SKEW
from dpa_core.store.locating import group_sizes, locate
from dpa_core.store.row_groups import CHUNK_ROWS, schema_for
from dpa_core.workspace import Workspace

FEWEST_ROWS, MOST_ROWS = 100_000, 4_000_000
"""In a slice. Between these, there is a slice for each partition."""

_REHEARSED_WINDOWS = 3


@dataclass(frozen=True)
class Slices:
    """They cover all time: the first and the last are open-ended."""

    edges: tuple[int, ...]

    @classmethod
    def of(cls, store: EventStore, kind: str, selections: Iterable[Selection], partitions: int) -> Self:
        """Each selection is shared out evenly, as far as its times allow."""
        edges: set[int] = set()
        for selection in selections:
            groups = group_sizes(store, kind, selection)
            size = min(max(int(groups["rows"].sum()) // partitions + 1, FEWEST_ROWS), MOST_ROWS)
            number = (pl.col("rows").cum_sum() - pl.col("rows")) // size
            edges.update(groups.filter(number.diff() > 0)["first_time"])
        return cls(tuple(sorted(edges)))

    def __len__(self) -> int:
        return len(self.edges) + 1

    def number_at(self, times: pl.Series) -> pl.Series:
        return pl.Series(np.searchsorted(np.array(self.edges, np.int64), times.to_numpy(), side="right"))

    def clip(self, number: int, selection: Selection) -> Selection:
        starts = [time for time in (selection.start, *self.edges[:number][-1:]) if time is not None]
        ends = [time for time in (selection.end, *self.edges[number:][:1]) if time is not None]
        return replace(selection, start=max(starts, default=None), end=min(ends, default=None))

    def recipe(self, whole: Click, number: int, clicks: Iterable[Parcel]) -> Click:
        return replace(whole, store=_Slice(whole.store, self, number, [parcel.rows for parcel in clicks]))


class _Slice(DescribedEvents):
    """Only its reads are cut down. Spans and columns stay the whole store's."""

    def __init__(self, whole: DescribedEvents, slices: Slices, number: int, clicks: list[pl.DataFrame]):
        vars(self).update(vars(whole))
        self._slices, self._number = slices, number
        self._clicks = pl.concat(clicks).sort("timestamp", "_key") if clicks else None

    def with_gaps(self, kind: str, columns: Sequence[str], selection: Selection) -> list[str]:
        return super().with_gaps(kind, columns, self._slices.clip(self._number, selection))

    def scan(
        self, kind: str, columns: Iterable[str], selection: Selection, ordered: bool = True
    ) -> Iterator[pl.DataFrame]:
        if kind != "clicks":
            return super().scan(kind, columns, self._slices.clip(self._number, selection), ordered)
        if self._clicks is None:
            return iter(())
        assert selection.start is not None and selection.end is not None and not selection.after_batch
        clicks = self._clicks.filter(pl.col("timestamp").is_between(selection.start, selection.end, "left"))
        return clicks.select(schema_for(columns).names()).iter_slices(CHUNK_ROWS)

    def find(
        self, kind: str, event_ids: pl.Series, columns: Iterable[str], selection: Selection
    ) -> pl.DataFrame:
        return super().find(kind, event_ids, columns, self._slices.clip(self._number, selection))


@dataclass(frozen=True)
class Slicer:
    cluster: Cluster
    brief: Brief
    recipe: Click
    partitions: int

    def for_labels(self, head: Marks, end: int, unlearned: list[Selection]) -> tuple[Slices, Places]:
        """With all the clicks that have a say in the labels from `head` to `end`."""
        recipe, batch = self.recipe, self.recipe.batch
        start = recipe.clicks_start(head, unlearned)
        shown = min([start + MAX_SKEW, *self._first_shown(head, Selection(batch, start, end + recipe.wait))])
        earlier = Selection(batch, min(shown, head.end - _REHEARSED_WINDOWS * recipe.width), head.end)
        slices = self.slices("impressions", earlier, Selection(batch, head.end, end))
        clicks = Selection(batch, shown - MAX_SKEW, end + recipe.wait)
        return slices, self.clicks(clicks, [], slices, Selection(batch, shown, end), implied=False)

    def slices(self, kind: str, *selections: Selection) -> Slices:
        return Slices.of(self.recipe.store, kind, selections, self.partitions)

    def clicks(
        self, selection: Selection, columns: list[str], slices: Slices, among: Selection, implied: bool
    ) -> Places:
        """At the slices of the impressions that they name, `among` those. With `implied`, the rest too."""
        brief, own = self.brief, self.slices("clicks", selection)
        names = pl.col("impression_id").is_not_null() & ~pl.col("_implied")

        def route(workspace: Workspace, number: int, _: object) -> Iterator[Parcel]:
            store, wanted = brief.recipe(workspace).store, [*columns, "impression_id", "_implied"]
            clicks = store.read("clicks", wanted, own.clip(number, selection))
            naming = clicks.filter(names)
            spans = locate(store, "impressions", naming["impression_id"], among)
            first, last = (slices.number_at(spans[name]) for name in ("first_time", "last_time"))
            places = spans.select(impression_id="event_id", _slice=pl.int_ranges(first, last + 1))
            naming = naming.join(places.explode("_slice").unique(), on="impression_id")
            yield from addressed(naming.drop("_slice"), "clicks", naming["_slice"])
            if implied:
                others = clicks.filter(~names)
                yield from addressed(others, "clicks", slices.number_at(others["timestamp"]))

        return self.cluster(len(own)).send(route, len(slices))

    def _first_shown(self, head: Marks, selection: Selection) -> list[int]:
        """Bounds on the oldest impressions that fresh clicks name. Their earlier clicks matter too."""
        brief, own = self.brief, self.slices("clicks", selection)

        def search(workspace: Workspace, number: int, _: object) -> list[int]:
            recipe, part = brief.recipe(workspace), own.clip(number, selection)
            assert part.start is not None and part.end is not None
            fresh = recipe.click_events(part.start, part.end).filter(recipe.is_fresh(head))
            spans = locate(
                recipe.store, "impressions", fresh["event_id"], Selection(recipe.batch, end=head.end)
            )
            return spans["first_time"].bottom_k(1).to_list()

        return [time for times in self.cluster(len(own)).gather(search, range(len(own))) for time in times]
