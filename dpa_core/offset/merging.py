"""One model from what its replicas have learned, each on its own partition of the same round.

A number that no replica has had time to settle should move by the sum of their moves, as it would have in one
process. One that each has settled should move by their mean. AdaGrad's sums tell which: squared gradients
measure the loss's curvature, so while a sum grows from G to G', the steps cover about

    2 · step · (√G' − √G) · crowding

of the way to the best value, and at most all of it. `crowding` is the rows that an event uses, since they all
chase its one error. The replicas' summed moves are scaled to the share that one process would have covered.
"""

from collections.abc import Iterable

import numpy as np
from numba import njit

from dpa_core.offset.dictionary import NONE
from dpa_core.offset.kernel import BIAS_ROW, Floats, Ints, Tables
from dpa_core.offset.layout import Side
from dpa_core.offset.learner import steps_by_position
from dpa_core.offset.model import OffsetModel
from dpa_core.offset.parameters import new_table, with_room
from dpa_core.offset.replica import Progress
from dpa_core.offset.settings import Rates

_MOVES, _SQUARES, _COVERED = range(3)


def merge(model: OffsetModel, replicas: Iterable[Progress], rates: Rates, crowding: float) -> None:
    """The replicas began as the model is, and learned at those rates. Their order decides the last digits.

    More `crowding` gives a result nearer to their mean.
    """
    state = model.state()
    parameters, steps = state.parameters, steps_by_position(rates, state.parameters.layout, model.settings)
    sums = Tables(*(new_table(0, 3, parameters.layout.width(side)) for side in Side))
    reach, defaults = (2 * crowding * steps.size).astype(np.float32), []
    for progress in replicas:
        found = model.enrol(progress.entries, progress.text)
        entries, theirs = parameters.dictionary.entries, progress.entries
        for name in ("events", "traffic"):
            entries[name][found] += theirs[name]
        entries["last_seen"][found] = np.maximum(entries["last_seen"][found], theirs["last_seen"])
        state.base[:] += progress.outcomes
        if state.tuner:
            state.tuner.worth += progress.worth
        young = progress.defaults != NONE
        defaults.append(np.stack([found[young], found[progress.defaults[young]]]))

        for side in Side:
            owners = (model.encoding.sides[theirs["feature"]] == side) & (theirs["row"] != NONE)
            rows = np.full(len(progress.tables[side]), BIAS_ROW, np.int32)  # the one row with no entry
            rows[theirs["row"][owners]] = entries["row"][found[owners]]
            sums = with_room(sums, side, parameters.used[side])
            _add(parameters.tables[side], progress.tables[side], rows, reach, steps.damping, sums[side])
    if defaults:
        for side in Side:
            _move(parameters.rows(side), sums[side], reach, steps.damping)
        _graduate(model, *np.hstack(defaults))


def _graduate(model: OffsetModel, products: Ints, defaults: Ints) -> None:
    """A product that has now had enough events gets a copy of the default vector that it last used."""
    parameters = model.state().parameters
    entries = parameters.dictionary.entries
    products, latest = np.unique(products[::-1], return_index=True)
    grown = entries["events"][products] >= model.settings.own_vector_after
    products, defaults = products[grown], defaults[::-1][latest][grown]
    parameters.assign_rows(Side.PRODUCT, products[entries["row"][products] == NONE])
    parameters.make_room()
    table = parameters.tables.product
    table[entries["row"][products], 0] = table[entries["row"][defaults], 0]


@njit(cache=True, nogil=True, error_model="numpy")
def _add(table: Floats, learned: Floats, rows: Ints, reach: Floats, damping: Floats, sums: Floats) -> None:
    for number, row in enumerate(rows):
        for at in range(table.shape[2]):
            squares = learned[number, 1, at] - table[row, 1, at]
            sums[row, _MOVES, at] += learned[number, 0, at] - table[row, 0, at]
            sums[row, _SQUARES, at] += squares
            sums[row, _COVERED, at] += _covered(damping[at] + table[row, 1, at], squares, reach[at])


@njit(cache=True, nogil=True, error_model="numpy")
def _move(table: Floats, sums: Floats, reach: Floats, damping: Floats) -> None:
    for row in range(len(table)):
        for at in range(table.shape[2]):
            squares, apart = sums[row, _SQUARES, at], sums[row, _COVERED, at]
            together = _covered(damping[at] + table[row, 1, at], squares, reach[at])
            table[row, 0, at] += sums[row, _MOVES, at] * (together / apart if apart > 0 else np.float32(1))
            table[row, 1, at] += squares


@njit(inline="always")
def _covered(before: np.float32, squares: np.float32, reach: np.float32) -> np.float32:
    """The difference of two roots, in a form that loses no digits."""
    return np.float32(min(reach * squares / (np.sqrt(before + squares) + np.sqrt(before)), np.float32(1)))
