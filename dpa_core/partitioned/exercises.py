"""What executors do with a round's examples. Models come and go as files of arrays, in the workspace."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from uuid import uuid4

import numpy as np
import polars as pl

from dpa_core.chain.stretches import Stretch
from dpa_core.evaluation.gate import Duel
from dpa_core.models.examples import Examples, Floats
from dpa_core.offset.kernel import Doubles
from dpa_core.offset.model import OffsetModel
from dpa_core.offset.replica import Replica
from dpa_core.offset.scorer import Scorer
from dpa_core.offset.settings import OffsetSettings, Rates
from dpa_core.offset.trial import sums_of
from dpa_core.partitioned.cluster import Parcel
from dpa_core.store.ledger import Head
from dpa_core.training.scorecard import Rival, Scorecard, Subtotal
from dpa_core.workspace import Workspace

_SAMPLE = 50_000
"""A task judges models on about this many examples at most."""


@dataclass(frozen=True)
class Report:
    """Of one partition, in one round."""

    partition: int
    progress: str
    """The file."""
    examples: int
    uses: int
    """Of rows, by those examples."""
    subtotal: Subtotal


@dataclass(frozen=True)
class Exercises:
    settings: OffsetSettings
    stretch: Stretch
    generation: int
    folder: str
    rival: tuple[str, Head] | None
    """The file of the champion's scorer, and its head."""

    def train(
        self, start: str, rates: Rates, workspace: Workspace, _: int, parcels: Iterator[Parcel]
    ) -> list[Report]:
        files, reports, rival = workspace.files, [], None
        if self.rival:
            with files.open(self.rival[0]) as file:
                rival = Rival(Scorer.load(file), self.rival[1])
        for partition, rows in _by_partition(parcels):
            with files.open(start) as file:
                replica = Replica.of(file, self.settings, rates)
            examples, sheet = Examples.of(rows, rows), Scorecard(rival).open(self.stretch, self.generation)
            scores = examples.features.teach(replica, examples.labels, examples.weights, self.stretch.day)
            sheet.add(examples, scores, replica)
            # Each attempt has its own name, so one that Spark has given up on spoils nothing.
            with files.create(name := f"{self.folder}/{uuid4().hex}.npz") as file:
                replica.progress().save(file)
            reports.append(Report(partition, name, len(rows), replica.uses, sheet.subtotal(rows["_step"][0])))
        return reports

    def compare(self, new: str, old: str, workspace: Workspace, _: int, parcels: Iterator[Parcel]) -> Duel:
        sample = self._score([new, old], workspace, parcels)
        return Duel.of(sample[0], sample[1].clip(0), *sample[2]) if sample else Duel()

    def judge(
        self, models: Sequence[str], workspace: Workspace, _: int, parcels: Iterator[Parcel]
    ) -> Doubles:
        """A row for each model, of the sums that a trial keeps."""
        if not (sample := self._score(models, workspace, parcels)):
            return np.zeros((len(models), 4))
        labels, weights, scores = sample
        return np.array([sums_of(own, labels, weights) for own in scores])

    def _score(
        self, models: Sequence[str], workspace: Workspace, parcels: Iterator[Parcel]
    ) -> tuple[Floats, Floats, list[Doubles]] | None:
        """A sample's labels and weights, and each model's scores of it as it would serve."""
        if not (parts := [rows for _, rows in _by_partition(parcels)]):
            return None
        rows = pl.concat(parts)
        rows, scores = rows.gather_every(-(-len(rows) // _SAMPLE)), []
        for name in models:
            with workspace.files.open(name) as file:
                scores.append(OffsetModel.load(file, self.settings).scorer().score(rows))
        examples = Examples.of(rows, rows)
        return examples.labels, examples.weights, scores


def _by_partition(parcels: Iterable[Parcel]) -> Iterator[tuple[int, pl.DataFrame]]:
    parts = defaultdict(list)
    for parcel in parcels:
        parts[int(parcel.label)].append(parcel.rows)
    for partition in sorted(parts):
        yield partition, pl.concat(sorted(parts.pop(partition), key=lambda rows: rows["_row"][0]))
