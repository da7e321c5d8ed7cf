"""Columns whose cells hold any number of values, as entries or as rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from dpa_core.offset.events import Events, by_event
from dpa_core.offset.kernel import Ints, Numbers
from dpa_core.offset.layout import Layout


class Cells(NamedTuple):
    """Cell i holds `values[starts[i] : starts[i + 1]]`."""

    starts: Numbers
    values: Ints


@njit(cache=True, nogil=True)
def take(cells: Cells, index: Numbers) -> Cells:
    """The cells at `index`, which may repeat."""
    starts = np.zeros(len(index) + 1, np.int64)
    for at, cell in enumerate(index):
        starts[at + 1] = starts[at] + cells.starts[cell + 1] - cells.starts[cell]
    values = np.empty(starts[-1], np.int32)
    for at, cell in enumerate(index):
        for place in range(starts[at + 1] - starts[at]):
            values[starts[at] + place] = cells.values[cells.starts[cell] + place]
    return Cells(starts, values)


@njit(cache=True, nogil=True)
def drop_unseen(cells: Cells, substitute: int) -> Cells:
    """Leaves out negative values. A cell that has none left holds `substitute`, unless that is negative."""
    starts, values = np.zeros_like(cells.starts), np.empty_like(cells.values)
    count = 0
    for cell in range(len(starts) - 1):
        for at in range(cells.starts[cell], cells.starts[cell + 1]):
            values[count] = cells.values[at]
            count += cells.values[at] >= 0
        if count == starts[cell] and substitute >= 0:
            values[count] = substitute
            count += 1
        starts[cell + 1] = count
    return Cells(starts, values[:count])


def stack(columns: Sequence[Cells], height: int, layout: Layout) -> Events:
    """Each feature's cells of row numbers, as the kernel takes them."""
    starts = np.empty((len(columns), height + 1), np.int64)
    rows = np.empty(sum(len(cells.values) for cells in columns), np.int32)
    filled = 0
    for feature, cells in enumerate(columns):
        np.add(cells.starts, filled, out=starts[feature])
        rows[filled : filled + len(cells.values)] = cells.values
        filled += len(cells.values)
    return by_event(starts, rows, layout.user_features, layout.product_features)
