"""Events grouped by a key, for asking what came before a given time."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from dpa_core.hashing import Hashes
from dpa_core.offset.lanes import prefetch

Integers = NDArray[np.int64]
Rows = NDArray[np.uint32]

_LOOK_AHEAD = 16


class Timeline:
    """Keys are hashes, so their leading bits spread them over small buckets, and lead straight to each."""

    def __init__(self, parts: Iterable[pl.DataFrame]) -> None:
        """Each part has `key`, `timestamp` and any other columns. Equal times keep their order."""
        events = pl.concat(list(parts) or [pl.DataFrame(schema={"key": pl.UInt64, "timestamp": pl.Int64})])
        bits = max(events.height.bit_length() - 3, 1)
        self._shift = np.uint64(64 - bits)
        self._starts, order = np.zeros(2**bits + 1, np.uint32), np.empty(events.height, np.uint32)
        # There may be tens of millions, so only one column at a time is in memory twice.
        self._keys = _joined(events.drop_in_place("key"))
        _deal(self._keys, self._shift, self._starts, order)
        self._keys = _gather(self._keys, order, np.empty_like(self._keys))
        self._times = _joined(events.drop_in_place("timestamp"))
        self._times = _gather(self._times, order, np.empty_like(self._times))
        _sort_buckets(self._starts, self._keys, self._times, order)
        others = [column.rechunk().gather(pl.Series(order)) for column in events]
        self.events = pl.DataFrame(
            [pl.Series("key", self._keys), pl.Series("timestamp", self._times), *others]
        )

    def before(self, keys: Hashes, times: Integers, span: int) -> tuple[Integers, Integers]:
        """For each query, the range of `events` with its key in [time - span, time)."""
        buckets = (keys >> self._shift).view(np.int64)
        first, last = self._starts[buckets].astype(np.int64), self._starts[buckets + 1].astype(np.int64)
        _narrow(self._keys, self._times, keys, np.array(times), span, first, last)
        return first, last

    def after(self, keys: Hashes, times: Integers, span: int) -> tuple[Integers, Integers]:
        """Likewise in (time, time + span]: the events that have the query in the span before them."""
        return self.before(keys, times + span + 1, span)

    def count(self, keys: Hashes, times: Integers, span: int) -> Integers:
        first, last = self.before(keys, times, span)
        return last - first

    def least(self, column: str, ranges: tuple[Integers, Integers], floors: Integers) -> pl.Series:
        """Each range's last event with the least value, counting all up to its floor as equal; else null."""
        found = _least(self.events[column].to_numpy(writable=True), *ranges, np.array(floors))
        return pl.Series(found).replace(-1, None)


@njit(cache=True, nogil=True)
def _least(values: Integers, first: Integers, last: Integers, floors: Integers) -> Integers:
    found = np.full(len(first), -1)
    for query in range(len(first)):
        for event in range(last[query] - 1, first[query] - 1, -1):
            if found[query] < 0 or values[event] < values[found[query]]:
                found[query] = event
            if values[event] <= floors[query]:
                break
    return found


def _joined(column: pl.Series) -> NDArray[Any]:
    return np.concatenate([chunk.to_numpy() for chunk in column.get_chunks()])


@njit(cache=True, nogil=True)
def _gather(values: NDArray[Any], order: Rows, gathered: NDArray[Any]) -> NDArray[Any]:
    for place, row in enumerate(order):
        gathered[place] = values[row]
    return gathered


@njit(cache=True, nogil=True)
def _deal(keys: Hashes, shift: np.uint64, starts: Rows, order: Rows) -> None:
    """A counting sort by bucket."""
    for key in keys:
        starts[key >> shift] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    for row in range(len(keys) - 1, -1, -1):
        prefetch(starts, keys[max(row - _LOOK_AHEAD, 0)] >> shift)
        starts[keys[row] >> shift] -= 1
        order[starts[keys[row] >> shift]] = row


@njit(cache=True, nogil=True)
def _sort_buckets(starts: Rows, keys: Hashes, times: Integers, order: Rows) -> None:
    """Shell's sort: plain insertion for the usual handful, and far from quadratic for a bot's million."""
    for bucket in range(len(starts) - 1):
        start, end = np.int64(starts[bucket]), np.int64(starts[bucket + 1])
        gap = 1
        while 9 * gap < end - start:
            gap = 3 * gap + 1
        while gap:
            for place in range(start + gap, end):
                event, at = (keys[place], times[place], order[place]), place - gap
                while at >= start and (keys[at], times[at], order[at]) > event:
                    keys[at + gap], times[at + gap], order[at + gap] = keys[at], times[at], order[at]
                    at -= gap
                keys[at + gap], times[at + gap], order[at + gap] = event
            gap //= 3


@njit(cache=True, nogil=True)
def _narrow(
    event_keys: Hashes,
    event_times: Integers,
    keys: Hashes,
    times: Integers,
    span: int,
    first: Integers,
    last: Integers,
) -> None:
    """From each query's bucket to its range."""
    for query, key in enumerate(keys):
        coming = first[min(query + _LOOK_AHEAD, len(keys) - 1)]
        prefetch(event_keys, coming)
        prefetch(event_times, coming)
        low, high = first[query], last[query]
        for time in (times[query] - span, times[query]):
            first[query], end = low, high
            while low < end:
                middle = np.uint64(low + end) >> np.uint64(1)
                other = event_keys[middle]
                earlier = (other < key) | ((other == key) & (event_times[middle] < time))
                low, end = (np.int64(middle) + 1, end) if earlier else (low, np.int64(middle))
        last[query] = low
