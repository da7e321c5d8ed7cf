"""What all workers have spent, which each of them reads several times a second."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from dpa_core.clock import MINUTE
from dpa_core.serving.buckets import EVERYONE, Bucket
from dpa_core.serving.state.interface import CampaignKey, State
from dpa_core.serving.state.spend import SPEND, Spends


class _Last(NamedTuple):
    minute: int
    generation: str
    change: int
    spends: Mapping[Bucket, Spends]


class SpendReader:
    """Any thread may read. Reserves lapse by the minute, and within one only changes are read again."""

    def __init__(self, numbers: Mapping[CampaignKey, int], buckets: Iterable[Bucket] = ()) -> None:
        self._numbers, self._buckets = numbers, {EVERYONE, *buckets}
        self._last: _Last | None = None

    def read(self, state: State, now: int) -> dict[Bucket, Spends]:
        """Of `EVERYONE`, and of each bucket."""
        last = self._last
        return self._read(state, now, last if last and last.minute == now // MINUTE else None)

    def _read(self, state: State, now: int, last: _Last | None) -> dict[Bucket, Spends]:
        reading = state.spends(self._buckets, now, last.change if last else None)
        if last is None:  # the last place is for campaigns that are gone
            spends = {bucket: np.zeros(len(self._numbers) + 1, SPEND) for bucket in self._buckets}
        elif last.generation == reading.generation:
            spends = {bucket: own.view(np.int64).copy().view(SPEND) for bucket, own in last.spends.items()}
        else:
            return self._read(state, now, None)
        for bucket, names, rows in reading.figures:
            places = [self._numbers.get((row[0], row[1]), -1) for row in rows]
            for column, name in enumerate(names, 2):
                spends[bucket][name][places] = [row[column] for row in rows]
        self._last = _Last(now // MINUTE, reading.generation, reading.change, spends)
        return {bucket: own[:-1] for bucket, own in spends.items()}
