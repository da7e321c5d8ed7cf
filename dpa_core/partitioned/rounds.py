"""Cutting each step into rounds. Partitions train apart during a round, and are merged after it.

A young model changes fast, and partitions that go far apart cannot be merged well. So a round is at most a
share of all that has been learned. The cuts follow from counts alone: one catch-up and many runs agree.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from dpa_core.chain.stretches import Stretch
from dpa_core.partitioned.settings import SparkSettings

_FIRST_ROUND = 2048
_LEAST_GROWTH = 8
"""A round adds 1/partitions to the events learned, but need not add less than one in this many."""
_SMALL_WINDOW = 50_000
"""`rounds` makes no round shorter than this."""
_TASK_EVENTS = 10_000
"""In a short round several partitions share a task, which changes nothing but the cost."""
_TRIAL_SHARE = 32
"""About one in this many events trains tuning's candidates, as in one process."""


@dataclass(frozen=True)
class Round:
    step: int
    """Its index in the stretch."""
    first: int
    last: int
    total: int
    """It has the step's impressions from `first` to `last`, of `total`, and each partition's like share."""
    places: range
    is_trial: bool
    """If so, the step has another round, whose events judge the candidates."""
    checked_at: int
    """The place whose examples check its merge. It goes by turns, as one may be mostly one odd user's."""

    def rows(self, count: int) -> slice:
        """Of a partition that has that many examples in the step."""
        return slice(count * self.first // self.total, count * self.last // self.total)

    def place_of(self, partition: int) -> int:
        return self.places[partition % len(self.places)]


def lay_rounds(stretch: Stretch, learned: int, settings: SparkSettings, tune: bool) -> list[Round]:
    """`learned` counts the events before the stretch."""
    rounds, place = [], 0
    for index, step in enumerate(stretch.steps):
        if lessons := stretch.before.lessons(step, releasing=index == 0):
            trials = sum(tally.trials for tally in lessons.values())
            total = max(trials, 1)  # it may have slow clicks alone
            turn = learned  # not the place's number, which depends on where the stretch began
            for first, last, is_trial in cut_step(total, learned, settings, tune):
                tasks = min(-(-(last - first) // _TASK_EVENTS), settings.partitions)
                places = range(place, place + tasks)
                rounds.append(Round(index, first, last, total, places, is_trial, places[turn % tasks]))
                place, turn = place + tasks, turn + tasks
            learned += trials
    return rounds


def cut_step(
    total: int, learned: int, settings: SparkSettings, tune: bool
) -> Iterator[tuple[int, int, bool]]:
    """Each round's `first`, `last` and `is_trial`."""
    longest, first, is_trial = max(-(-total // settings.rounds), _SMALL_WINDOW), 0, False
    while left := total - first:
        before = learned + first
        size = min(max(before // min(settings.partitions, _LEAST_GROWTH), _FIRST_ROUND), longest, left)
        is_trial = tune and not is_trial and left >= _FIRST_ROUND and _is_time_to_tune(before, size)
        if is_trial:
            size = min(size, left // 2)
        yield first, first + size, is_trial
        first += size


def _is_time_to_tune(before: int, size: int) -> bool:
    """At the start, whenever the events learned have grown fourfold, and in one round of `_TRIAL_SHARE`."""
    after, period = before + size, _TRIAL_SHARE * size
    return after.bit_length() // 2 > before.bit_length() // 2 or after // period > before // period
