"""Events as the kernel reads them: for each, the rows that it uses."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dpa_core.offset.lanes import item, keep_loops_rolled

USE = np.dtype([("row", np.uint32), ("feature", np.uint32), ("share", np.float32)])
"""One of a cell's n values. Its share of the feature's vector is 1/√n."""
Uses = NDArray[Any]

SPARE = 32
"""Uses that follow the last one, so that the kernel may look this far ahead. They may hold anything."""

_ONE = np.float32(1)


class Events(NamedTuple):
    """On side s, event i has `uses[starts[i, s] : starts[i + 1, s]]`.

    One flat loop serves a whole side, so cells of varying length cost no mispredicted branches.
    """

    starts: NDArray[np.int64]
    uses: Uses


class Batch(NamedTuple):
    """Events that are ready to be learned."""

    events: Events
    labels: NDArray[np.float64]
    weights: NDArray[np.float64]
    graduations: NDArray[np.int32]
    """(event, default row, own row): after that event, a product's own row starts from the default."""
    day: int

    def between(self, first: int, last: int) -> "Batch":
        if first == 0 and last >= len(self.labels):
            return self
        events = Events(self.events.starts[first : last + 1], self.events.uses)
        graduations = self.graduations[slice(*self.graduations[:, 0].searchsorted([first, last]))].copy()
        graduations[:, 0] -= first
        return Batch(events, self.labels[first:last], self.weights[first:last], graduations, self.day)


@njit(cache=True, nogil=True, error_model="numpy")
def by_event(starts: NDArray[np.int64], rows: NDArray[np.int32], users: int, products: int) -> Events:
    """From columns, where feature f of event i holds `rows[starts[f, i] : starts[f, i + 1]]`.

    The features are in side order, and `users` and `products` count those of the first two sides.
    """
    keep_loops_rolled()
    bounds, count, filled = (0, users, users + products, len(starts)), starts.shape[1] - 1, 0
    events = Events(np.empty((count + 1, len(bounds) - 1), np.int64), np.empty(len(rows) + SPARE, USE))
    for side in range(len(bounds) - 1):
        first_feature, last_feature = bounds[side], bounds[side + 1]
        for event in range(count):
            events.starts[event, side] = filled
            for feature in range(first_feature, last_feature):
                place = feature * (count + 1) + event
                first, last = item(starts, place), item(starts, place + 1)
                share = _ONE if last - first == 1 else _ONE / np.sqrt(np.float32(last - first))
                for value in range(first, last):
                    use = events.uses[np.uint64(filled)]
                    use.row, use.feature, use.share = item(rows, value), feature, share
                    filled += 1
        events.starts[count, side] = filled
    return events
