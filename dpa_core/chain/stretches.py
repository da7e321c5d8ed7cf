"""Consecutive steps that train in one sweep, so that a small window costs little more than its events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpa_core.chain.steps import Integers, Position, Step, Tally
from dpa_core.clock import DAY

MAX_EXAMPLES = 2_000_000
"""A stretch of several steps ends at about this size; one step may be larger."""


@dataclass(frozen=True)
class Stretch:
    """Only its first step can learn late examples or release a window, and all share one day of data."""

    before: Position
    after: Position
    steps: tuple[Step, ...]
    lesson: Tally

    @property
    def day(self) -> int:
        return (self.after.newest_window or 0) // DAY

    @property
    def released(self) -> list[int]:
        return self.before.released_by(self.steps[0])

    def step_of(self, time: Integers, batch: Integers, window: Integers) -> Integers:
        """The index of the step that learns each example, or -1 if none of these does."""
        due = np.searchsorted([step.marks.end for step in self.steps], time, side="right")
        wanted = self.after.marks.cover(time, batch) & ~self.before.has_learned(time, batch, window)
        wanted &= self.after.has_learned(time, batch, window)
        return np.where(wanted, due, -1)


def cut_stretches(position: Position, steps: Sequence[Step], long_gap: int) -> Iterator[Stretch]:
    """Where the cuts fall never changes what is learned, or in what order.

    The newest traffic starts a stretch, so that a checkpoint can precede it: the next file may well
    complete that window and rebuild from there.
    """
    current: Stretch | None = None
    busy = [step for step in steps if any(verdict.arrived.trials for verdict in step.verdicts)]
    for step in steps:
        single = Stretch(position, position.after(step, long_gap), (step,), position.lesson(step))
        if current and _continues(current, single) and not (busy and step is busy[-1]):
            current = replace(
                current,
                after=single.after,
                steps=(*current.steps, step),
                lesson=current.lesson + single.lesson,
            )
        else:
            if current:
                yield current
            current = single
        position = single.after
    if current:
        yield current


def _continues(current: Stretch, following: Stretch) -> bool:
    return (
        following.day == current.day
        and not following.released
        and current.lesson.trials + following.lesson.trials <= MAX_EXAMPLES
    )
