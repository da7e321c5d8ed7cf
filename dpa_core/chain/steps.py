"""Steps, and the position that a chain reaches by taking them. No storage and no training here.

A one-pass model is a chain of steps. Each step has two marks, and learns the examples under its own
marks that were not under those of the step before. Every example also has a home window, whose verdict
it shares. A held window keeps the marks it was learned to, so releasing it learns exactly the rest.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Marks:
    end: int
    batch: int

    def cover(self, time: Integers, batch: Integers) -> Mask:
        return (time < self.end) & (batch <= self.batch)


@dataclass(frozen=True)
class Tally:
    """Exact counts of some examples. They add up, so a window is never read twice to be judged."""

    trials: int = 0
    """Impressions, clicks or shop events: what the positives are a rate of."""
    positives: int = 0
    missing: Mapping[str, int] = field(default_factory=dict)
    """Trials with no value, by logged column."""

    def __add__(self, other: "Tally") -> "Tally":
        missing = Counter(self.missing)
        missing.update(other.missing)
        return Tally(self.trials + other.trials, self.positives + other.positives, dict(missing))

    def __bool__(self) -> bool:
        return bool(self.trials or self.positives)


@dataclass(frozen=True)
class Verdict:
    """A window, judged whole because new examples have reached it."""

    window: int
    """Its start."""
    arrived: Tally
    total: Tally
    prompt_positives: int
    """Those that came with the window's trials, as a newer window's must have."""
    faults: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return not self.faults


@dataclass(frozen=True)
class Step:
    marks: Marks
    verdicts: tuple[Verdict, ...] = ()
    """None for a stretch of empty windows."""


@dataclass(frozen=True)
class Hold:
    learned_to: Marks
    waiting: Tally


@dataclass(frozen=True)
class Position:
    start: int
    """The start of the chain's first window."""
    marks: Marks
    held: Mapping[int, Hold] = field(default_factory=dict)
    newest_window: int | None = None
    """The newest window that was learned. Look-backs and eviction count from it, not from the clock."""
    resumed_at: int | None = None
    """The first window learned after the last long gap."""

    @classmethod
    def at_start(cls, start: int) -> "Position":
        return cls(start, Marks(start, 0))

    def has_learned(self, time: Integers, batch: Integers, window: Integers) -> Mask:
        learned = self.marks.cover(time, batch)
        for start in np.unique(window[np.isin(window, list(self.held))]):
            inside = window == start
            learned[inside] = self.held[int(start)].learned_to.cover(time[inside], batch[inside])
        return learned

    def released_by(self, step: Step) -> list[int]:
        return [verdict.window for verdict in step.verdicts if verdict.passed and verdict.window in self.held]

    def lessons(self, step: Step, releasing: bool = True) -> dict[int, Tally]:
        """What the step learns, taken from here, by window."""
        released = self.released_by(step) if releasing else []
        lessons = {verdict.window: verdict.arrived for verdict in step.verdicts if verdict.passed}
        return lessons | {window: lessons[window] + self.held[window].waiting for window in released}

    def lesson(self, step: Step) -> Tally:
        return sum(self.lessons(step).values(), Tally())

    def after(self, step: Step, long_gap: int) -> "Position":
        held = dict(self.held)
        for verdict in step.verdicts:
            hold = held.pop(verdict.window, Hold(self.marks, Tally()))
            if not verdict.passed:
                held[verdict.window] = Hold(hold.learned_to, hold.waiting + verdict.arrived)
        moved = replace(self, marks=step.marks, held=held)
        if not self.lesson(step):
            return moved
        newest = max(verdict.window for verdict in step.verdicts if verdict.passed)
        previous = self.newest_window
        return replace(
            moved,
            newest_window=newest if previous is None else max(newest, previous),
            resumed_at=newest if previous is None or newest - previous > long_gap else self.resumed_at,
        )
