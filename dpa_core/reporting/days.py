"""A report's days: which are partial, and whose conversions are still arriving."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from dpa_core.clock import DAY, HOUR, to_micros
from dpa_core.reporting.reading import Arrival, Reading
from dpa_core.reporting.tallies import Tallies

SETTLED = 0.95
"""With this share of its conversions in, a day counts as complete."""

_QUIET = HOUR
"""Traffic that begins or ends no further from midnight covers the day."""


@dataclass(frozen=True)
class Day:
    date: str
    """In UTC."""
    partial: bool
    """The period, the log or the experiment begins or ends within it."""
    conversions_arrived: float | None
    """The share of its conversions that should have come by now. None where delays cannot be measured."""
    conversions_arriving: bool


@dataclass(frozen=True)
class Calendar:
    start: int
    end: int
    """A day that lies within [start, end) is whole."""
    arrival: Arrival | None
    """None where no conversions are logged."""

    @classmethod
    def of(cls, reading: Reading) -> Self:
        first, last = reading.traffic or (0, 0)
        start, end = reading.selection.start, reading.selection.end
        return cls(
            first - _QUIET if start is None else max(first - _QUIET, start),
            last + _QUIET if end is None else min(last + _QUIET, end),
            reading.arrival() if reading.sees_conversions else None,
        )

    def during(self, experiment: Tallies, everything: Tallies) -> Self:
        """Narrowed to an experiment that began after the period's other traffic, or ended before it."""
        if experiment.spans.is_empty():
            return self
        (first, last), (earliest, latest) = (
            (min(each.spans["first"]), max(each.spans["last"])) for each in (experiment, everything)
        )
        return type(self)(
            max(self.start, first - _QUIET) if first > earliest + _QUIET else self.start,
            min(self.end, last + _QUIET) if last < latest - _QUIET else self.end,
            self.arrival,
        )

    def day(self, date: str) -> Day:
        midnight = to_micros(datetime.fromisoformat(date))
        partial = midnight < self.start or midnight + DAY > self.end
        if self.arrival is None:
            return Day(date, partial, None, conversions_arriving=False)
        arrived = self.arrival.share(midnight)
        return Day(date, partial, arrived, arrived is None or arrived < SETTLED)
