"""Planning's reads, on a cluster. The driver gets counts."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from dpa_core.chain.planning import Arrival
from dpa_core.chain.steps import Marks, Position
from dpa_core.models.click import Click
from dpa_core.partitioned.cluster import Brief, Cluster, Parcel
from dpa_core.partitioned.slices import Slicer
from dpa_core.training.forks import first_change
from dpa_core.training.planner import Reader, count_arrivals, total_arrivals
from dpa_core.workspace import Workspace


@dataclass(frozen=True)
class ClusterReader(Reader):
    recipe: Click
    cluster: Cluster
    partitions: int

    def arrivals(self, head: Marks, end: int) -> list[Arrival]:
        logged, brief = self.recipe.as_logged(), Brief.of(self.recipe, is_logged=True)
        if head.batch == logged.batch and head.end >= end:
            return []  # so that a run with nothing to do starts no cluster
        slicer = Slicer(self.cluster, brief, logged, self.partitions)
        slices, places = slicer.for_labels(head, end, logged.unlearned(Position(head.end, head), end))

        def count(workspace: Workspace, number: int, clicks: Iterator[Parcel]) -> list[pl.DataFrame]:
            return count_arrivals(slices.recipe(brief.recipe(workspace), number, clicks), head, end)

        counts = places.gather(count, range(len(slices)))
        return total_arrivals(logged, head, end, [part for parts in counts for part in parts])

    def first_change(self, start: int, end: int) -> int | None:
        """It stops at the first event that it finds, so one task will do."""
        brief = Brief.of(self.recipe)
        (time,) = self.cluster(1).gather(
            lambda workspace, *_: first_change(
                brief.recipe(workspace), workspace.ledger(Click.name), start, end
            ),
            [0],
        )
        return time
