"""Counting each value's events, and noting the day on which it was last seen."""

import math
from typing import Any

import numpy as np
from numba import njit

from dpa_core.offset.cells import Cells
from dpa_core.offset.dictionary import Entries
from dpa_core.offset.kernel import Doubles, Ints
from dpa_core.offset.lanes import item, keep_loops_rolled, prefetch

_LOOK_AHEAD = 24


@njit(cache=True, nogil=True, error_model="numpy")
def tally(entries: Entries, cells: Cells, weights: Doubles, day: int, before: Doubles) -> Ints:
    """Records each value's use, and returns its row. `before`, unless empty, gets its events until then."""
    keep_loops_rolled()
    starts, values = cells
    rows, last = np.empty(len(values), np.int32), len(values) - 1
    if len(values) == len(weights):  # one value a cell
        for at in range(len(values)):
            prefetch(entries, item(values, min(at + _LOOK_AHEAD, last)))
            entry = entries[np.uint32(values[at])]
            if len(before):
                before[at] = entry.events
            rows[at] = _count(entry, weights[at], weights[at], day)
        return rows
    previous, share, root = 1, 1.0, 1.0
    for event in range(len(weights)):
        first, count = item(starts, event), item(starts, event + 1) - item(starts, event)
        if count != previous:
            previous, share, root = count, 1 / count, 1 / math.sqrt(count)
        events, traffic = weights[event] * share, weights[event] * root
        for at in range(np.uint64(first), np.uint64(first + count)):
            rows[at] = _count(entries[np.uint32(values[at])], events, traffic, day)
    return rows


@njit(inline="always")
def _count(entry: Any, events: float, traffic: float, day: int) -> int:
    entry.events += events
    entry.traffic += traffic
    if entry.last_seen < day:
        entry.last_seen = day
    return int(entry.row)
