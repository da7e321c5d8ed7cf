"""Copies of a model that learn the same events as it does, each at its own rates.

A copy holds only the rows that the trial's events have used, so its cost does not grow with the model.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from dpa_core.offset.dictionary import NONE
from dpa_core.offset.events import SPARE, USE, Batch, Events
from dpa_core.offset.kernel import BIAS_ROW, Doubles, Floats, Ints, Tables
from dpa_core.offset.layout import Layout, Side
from dpa_core.offset.learner import Learner
from dpa_core.offset.parameters import aligned, copy_rows, new_table, with_room
from dpa_core.offset.settings import OffsetSettings, Rates

_NEGATIVES, _POSITIVES, _SQUARED_WEIGHTS, _LOSS = range(4)
_WORTH_THREADS = 2000


@dataclass(frozen=True, eq=False)
class Copy:
    learner: Learner
    sums: Doubles
    """Over the trial's events: the weight of negatives and of positives, squared weights, and log loss."""


@dataclass
class Trial:
    """Counts and losses are in events of the typical weight, so that the weights' scale does not matter."""

    copies: list[Copy]
    borrowed: list[Ints]
    """For each side, the model's row that each of the copies' rows stands for."""
    sums: Doubles
    """The model's, as a copy has them."""
    events: int = 0

    @classmethod
    def start(cls, model: Learner, rates: Sequence[Rates], spare: list[Tables]) -> Self:
        """The copies take over `spare` tables, as fresh memory is slow to touch."""

        def copy(own: Rates) -> Copy:
            tables = (
                spare.pop() if spare else Tables(*(new_table(0, *each.shape[1:]) for each in model.tables))
            )
            return Copy(Learner(own, tables, model.outcomes.copy(), model.worth.copy()), np.zeros(4))

        trial = cls([copy(own) for own in rates], [np.empty(0, np.int32) for _ in Side], np.zeros(4))
        trial._borrow(model.tables, Side.SIMILARITY, np.array([BIAS_ROW], np.int32))
        return trial

    @property
    def evidence(self) -> float:
        """Events of the rarer class."""
        return self._scaled(min(self.sums[_NEGATIVES], self.sums[_POSITIVES]))

    @property
    def loss(self) -> float:
        return self._scaled(self.sums[_LOSS])

    @property
    def base_rate_loss(self) -> float:
        weights = self.sums[[_NEGATIVES, _POSITIVES]]
        return self._scaled(sum(weight * math.log(weights.sum() / weight) for weight in weights if weight))

    @property
    def lift(self) -> float:
        """The log loss that the model has saved, against the base rate's."""
        return self.base_rate_loss - self.loss

    @property
    def skill(self) -> float:
        """That as a share, from 0 up."""
        return self.lift / self.base_rate_loss if self.lift > 0 else 0.0

    @property
    def copy_bytes(self) -> int:
        return sum(rows.nbytes for copy in self.copies[:1] for rows in self._rows(copy))

    def lead(self, copy: Copy) -> float:
        """The log loss that it has saved, against the model's."""
        return self._scaled(self.sums[_LOSS] - copy.sums[_LOSS])

    def is_finite(self, copy: Copy) -> bool:
        return all(np.isfinite(rows).all() for rows in self._rows(copy))

    def train(self, model: Learner, layout: Layout, settings: OffsetSettings, batch: Batch) -> Floats:
        """Trains the model and every copy, and returns the model's scores."""
        theirs = self._for_copies(model.tables, batch) if self.copies else batch

        def race(copy: Copy) -> None:
            _add_up(copy.sums, copy.learner.train(layout, settings, theirs), batch.labels, batch.weights)

        self._for_each_copy(race, len(batch.labels))
        scores = model.train(layout, settings, batch)
        _add_up(self.sums, scores, batch.labels, batch.weights)
        self.events += len(scores)
        return scores

    def hand_over(self, copy: Copy, tables: Tables) -> None:
        """Makes the model's tables what they would be, had it trained at the copy's rates all along."""
        for table, borrowed, rows in zip(tables, self.borrowed, self._rows(copy), strict=True):
            table[borrowed] = rows

    def renumbered(self, selected: Sequence[Ints]) -> Self:
        """For a model that keeps only the selected rows of each side, in that order."""
        places = [self._places(side, selected[side].max(initial=0) + 1)[selected[side]] for side in Side]
        borrowed = [np.flatnonzero(each != NONE).astype(np.int32) for each in places]

        def select(copy: Copy) -> Copy:
            tables = (aligned(copy.learner.tables[side][places[side][borrowed[side]]]) for side in Side)
            return replace(copy, learner=replace(copy.learner, tables=Tables(*tables)))

        return replace(self, copies=[select(copy) for copy in self.copies], borrowed=borrowed)

    def _scaled(self, amount: float) -> float:
        negatives, positives, squares, _ = self.sums
        return float(amount * ((negatives + positives) / squares)) if squares else 0.0

    def _rows(self, copy: Copy) -> list[Floats]:
        return [table[: len(rows)] for table, rows in zip(copy.learner.tables, self.borrowed, strict=True)]

    def _for_copies(self, tables: Tables, batch: Batch) -> Batch:
        """The same events, with the copies' row numbers."""
        starts, uses = batch.events
        counts = starts[-1] - starts[0]
        own = Events(starts - starts[0] + (np.cumsum(counts) - counts), np.empty(counts.sum() + SPARE, USE))
        graduations = batch.graduations.copy()
        for side in Side:
            theirs = own.uses[own.starts[0, side] : own.starts[-1, side]]
            theirs.view(np.uint32)[:] = uses[starts[0, side] : starts[-1, side]].view(np.uint32)
            places = self._places(side, len(tables[side]))
            self._borrow(tables, side, _renumber(theirs["row"], places, len(self.borrowed[side])))
            if side is Side.PRODUCT:
                for rows in graduations.view(np.uint32).T[1:]:
                    self._borrow(tables, side, _renumber(rows, places, len(self.borrowed[side])))
        return batch._replace(events=own, graduations=graduations)

    def _borrow(self, tables: Tables, side: Side, rows: Ints) -> None:
        first = len(self.borrowed[side])
        self.borrowed[side] = np.append(self.borrowed[side], rows)

        def lend(copy: Copy) -> None:
            copy.learner.tables = with_room(copy.learner.tables, side, first + len(rows))
            copy_rows(tables[side], rows, copy.learner.tables[side][first:])

        self._for_each_copy(lend, len(rows))

    def _for_each_copy(self, work: Callable[[Copy], None], size: int) -> None:
        """Copies share nothing, so they work side by side when there are many events or rows."""
        if size < _WORTH_THREADS:
            for copy in self.copies:
                work(copy)
        else:
            with ThreadPoolExecutor(pl.thread_pool_size(), "dpa-trial") as threads:
                list(threads.map(work, self.copies))

    def _places(self, side: Side, rows: int) -> Ints:
        """The copies' row, or NONE, for each of at least that many rows of the model."""
        borrowed = self.borrowed[side]
        places = np.full(max(rows, borrowed.max(initial=0) + 1), NONE, np.int32)
        places[borrowed] = np.arange(len(borrowed))
        return places


def sums_of(scores: Doubles, labels: Floats, weights: Floats) -> Doubles:
    """A copy's, had it given these scores."""
    sums = np.zeros(4)
    _add_up(sums, scores.astype(np.float32), labels.astype(np.float64), weights.astype(np.float64))
    return sums


@njit(cache=True, nogil=True)
def _renumber(rows: NDArray[np.uint32], places: Ints, borrowed: int) -> Ints:
    """Turns the model's rows into the copies'. Returns those that they lack, which get the next places."""
    lacking, count = np.empty(len(rows), np.int32), 0
    for at, row in enumerate(rows):
        if places[row] == NONE:
            places[row], lacking[count] = borrowed + count, row
            count += 1
        rows[at] = places[row]
    return lacking[:count]


@njit(cache=True, nogil=True, error_model="numpy")
def _add_up(sums: Doubles, scores: Floats, labels: Doubles, weights: Doubles) -> None:
    """In event order, so that where the stream is cut cannot change the last digits.

    An event that is taken back counts for nothing. It comes right after its own positive, so a copy with a
    reckless step would be paid for scoring it high.
    """
    for event in range(len(scores)):
        score, label, weight = np.float64(scores[event]), labels[event], max(weights[event], 0.0)
        sums[_NEGATIVES] += weight * (1 - label)
        sums[_POSITIVES] += weight * label
        sums[_SQUARED_WEIGHTS] += weight * weight
        if label > 0:
            sums[_LOSS] -= weight * label * math.log(score)
        if label < 1:
            sums[_LOSS] -= weight * (1 - label) * math.log(1 - score)
