"""Progressive validation: how each step's examples were scored before they were learned."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dpa_core.chain.stretches import Stretch
from dpa_core.evaluation.gate import Duel
from dpa_core.evaluation.metrics import Tracker
from dpa_core.models.examples import Examples, Floats
from dpa_core.offset.model import OffsetModel
from dpa_core.offset.scorer import Scorer
from dpa_core.offset.settings import Rates
from dpa_core.store.ledger import Head, Result

_DUEL_SIZE = 100_000
"""The champion scores all of a stretch's first examples, up to about this many, and ever fewer after."""


@dataclass(frozen=True)
class Rival:
    """The champion, frozen."""

    scorer: Scorer
    head: Head


@dataclass(frozen=True)
class Subtotal:
    """Of some of one step's examples."""

    events: int
    tracker: Tracker
    duel: Duel


class Scorecard:
    def __init__(self, rival: Rival | None) -> None:
        self.rival = rival
        self.total = Tracker()

    def open(self, stretch: Stretch, generation: int) -> "Sheet":
        rival = self.rival
        # A rebuild goes over windows that the champion has learned, and those make no fair contest.
        fair = [
            rival is not None
            and (generation == rival.head.generation or step.marks.end > rival.head.position.marks.end)
            for step in stretch.steps
        ]
        return Sheet(self, fair)


class Sheet:
    """One stretch's results."""

    def __init__(self, scorecard: Scorecard, fair: list[bool]) -> None:
        self._scorecard, self._fair = scorecard, np.array(fair)
        self._trackers: dict[int, Tracker] = {}
        self._rates: dict[int, Rates] = {}
        self._duels = [Duel()] * len(fair)
        self._events = [0] * len(fair)
        self._seen = 0

    def add(self, examples: Examples, scores: Floats, model: OffsetModel) -> None:
        """The model has just learned these examples."""
        for step, rows in _by_step(examples.steps):
            if model.tune:
                self._rates[step] = model.rates(events_ago=len(scores) - rows.stop)
            tracker = self._trackers.setdefault(step, Tracker())
            tracker.add(examples.labels[rows], scores[rows], examples.weights[rows])
            self._events[step] += int(examples.counts[rows].sum(dtype=np.float64))
        if self._scorecard.rival and self._fair.any():
            self._duel(self._scorecard.rival, examples, scores)

    def subtotal(self, step: int) -> Subtotal:
        return Subtotal(self._events[step], self._trackers[step], self._duels[step])

    def include(self, step: int, subtotal: Subtotal, rates: Rates | None) -> None:
        """From another sheet of the stretch."""
        self._events[step] += subtotal.events
        self._trackers.setdefault(step, Tracker()).merge(subtotal.tracker)
        self._duels[step] += subtotal.duel
        if rates:
            self._rates[step] = rates

    def close(self) -> list[Result]:
        results = [Result()] * len(self._fair)
        for step, tracker in self._trackers.items():
            self._scorecard.total.merge(tracker)
            results[step] = Result(
                self._events[step], tracker.metrics(), self._duels[step], rates=self._rates.get(step)
            )
        return results

    def _duel(self, rival: Rival, examples: Examples, scores: Floats) -> None:
        self._seen += len(scores)
        number = np.cumsum(examples.counts >= 0)  # an undone negative shares its positive's, and its lot
        every = 1 + self._seen // _DUEL_SIZE
        sample = np.flatnonzero(number // every * every == number)  # several times as fast as a remainder
        sample = sample[self._fair[examples.steps[sample]]]
        rivals = rival.scorer.score(examples.features.take(sample))
        for step, rows in _by_step(examples.steps[sample]):
            own = sample[rows]
            self._duels[step] += Duel.of(
                examples.labels[own], examples.weights[own], scores[own], rivals[rows]
            )


def _by_step(steps: np.ndarray) -> list[tuple[int, slice]]:
    edges = [0, *(np.flatnonzero(np.diff(steps)) + 1), len(steps)]
    return [(int(steps[start]), slice(start, end)) for start, end in pairwise(edges) if end > start]
