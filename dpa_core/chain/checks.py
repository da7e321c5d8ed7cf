"""What a window's counts must lie within, given the windows that passed before it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, sqrt
from typing import Literal

import numpy as np
from pydantic import Field

from dpa_core.chain.planning import Arrival
from dpa_core.chain.steps import Tally, Verdict
from dpa_core.clock import DAY
from dpa_core.section import Section

_NOISE = 2.0
"""Four standard errors of a count's square root."""
_MIN_BASELINE_POSITIVES = 10
_MIN_TRIALS = 1000
"""Below this, neither a flood nor an emptied column is claimed."""
_SILENCE_POSITIVES = 30
_SILENCE_BASELINES = 4
"""A silent tracker is no new normal, so it is remembered for this many baselines."""
_OF_EXPERIMENTS = ("experiment_id", "bucket", "dpa_type_experiment_id")
"""Columns that are right to empty when an experiment ends."""


class ValidationSettings(Section):
    baseline_days: int = Field(2, ge=1)
    """A window is compared with those that passed in this many days before it."""
    rate_tolerance: float = Field(1.7, gt=1)
    """Hold a window whose rate of positives is off by more than this factor, and beyond chance."""
    volume_tolerance: float = Field(10, gt=1)
    """Hold a window with this many times the events of the baseline's busiest."""


@dataclass(frozen=True)
class Limit:
    measure: str
    side: Literal["min", "max"]
    observed: int
    bound: int
    cause: str
    """What a breach usually means."""

    @property
    def holds(self) -> bool:
        return self.observed >= self.bound if self.side == "min" else self.observed <= self.bound

    @property
    def fault(self) -> str:
        expected = "at least" if self.side == "min" else "at most"
        return (
            f"{self.observed:,} {self.measure}, where {expected} {self.bound:,} were expected ({self.cause})"
        )


@dataclass(frozen=True)
class Check:
    step_end: int
    verdict: Verdict
    """With only the faults that a person has ruled: the validation suite gives the others."""
    limits: tuple[Limit, ...]

    @property
    def passes(self) -> bool:
        return self.verdict.passed and all(limit.holds for limit in self.limits)


@dataclass(frozen=True)
class Counted:
    """What a model's tallies count."""

    trials: str
    positives: str | None
    """None where there is no rate to check."""
    unlinked: bool = False
    """Some positives name no trial. They count in their own window, which may hold none of their causes."""


def memory(settings: ValidationSettings) -> int:
    """How far before a window its checks look."""
    return _SILENCE_BASELINES * settings.baseline_days * DAY


def draw_checks(
    arrivals: Sequence[Arrival],
    known: Iterable[Verdict],
    settings: ValidationSettings,
    counted: Counted,
    ruling: Callable[[Arrival], tuple[str, ...] | None],
) -> Iterator[Check]:
    """One check per arrival, in order. A window out of its limits stays out of later baselines.

    Where `ruling` gives faults, or an empty tuple, they stand in for the limits.
    """
    latest = {verdict.window: verdict for verdict in known}
    columns = sorted({column for arrival in arrivals for column in arrival.tally.missing})
    past = _Past({*latest, *(arrival.window for arrival in arrivals)}, columns, settings, counted)
    for verdict in latest.values():
        past.record(verdict, verdict.passed)
    for arrival in arrivals:
        before, ruled = latest.get(arrival.window), ruling(arrival)
        total = before.total + arrival.tally if before else arrival.tally
        prompt = before.prompt_positives if before else 0
        if not before or arrival.tally.trials:
            prompt += arrival.tally.positives
        verdict = latest[arrival.window] = Verdict(arrival.window, arrival.tally, total, prompt, ruled or ())
        limits = () if ruled is not None else tuple(past.limits(arrival.window, total))
        check = Check(arrival.step_end, verdict, limits)
        past.record(verdict, check.passes)
        yield check


class _Past:
    """Every window's latest counts, as arrays in time order."""

    def __init__(
        self, windows: set[int], columns: list[str], settings: ValidationSettings, counted: Counted
    ) -> None:
        self._settings, self._counted, self._columns = settings, counted, columns
        self._windows = np.array(sorted(windows), np.int64)
        self._passed = np.zeros(len(windows), np.bool_)
        self._counts = np.zeros((3 + len(columns), len(windows)), np.int64)
        self._trials, self._positives, self._prompt = self._counts[:3]

    def record(self, verdict: Verdict, passed: bool) -> None:
        row, total = self._windows.searchsorted(verdict.window), verdict.total
        missing = [total.missing.get(column, 0) for column in self._columns]
        self._counts[:, row] = [total.trials, total.positives, verdict.prompt_positives, *missing]
        self._passed[row] = passed

    def limits(self, window: int, total: Tally) -> Iterator[Limit]:
        baseline = self._passed_within(window, self._settings.baseline_days * DAY)
        yield from self._volume(window, baseline, total)
        yield from self._columns_filled(baseline, total.trials, total.missing)
        if name := self._counted.positives:
            fewest, most = self._rate_range(baseline, total.trials)
            if self._counted.unlinked and not self._has_settled(window):
                most = None
            fewest = max(fewest, self._ends_silence(window, total.trials))
            yield Limit(name, "min", total.positives, fewest, f"is the tracker of {name} down, or late?")
            if most is not None:
                yield Limit(name, "max", total.positives, most, "bots, or events sent twice?")

    def _passed_within(self, window: int, span: int) -> np.ndarray:
        first, last = self._windows.searchsorted([window - span, window])
        return np.arange(first, last)[self._passed[first:last]]

    def _volume(self, window: int, baseline: np.ndarray, total: Tally) -> Iterator[Limit]:
        # Without a whole day behind it, the baseline may have seen only the night.
        if len(baseline) >= 3 and window - self._windows[baseline[0]] >= DAY:
            most = int(self._settings.volume_tolerance * self._trials[baseline].max()) + _MIN_TRIALS
            yield Limit(self._counted.trials, "max", total.trials, most, "bots, or a log loaded twice?")

    def _columns_filled(
        self, baseline: np.ndarray, trials: int, missing: Mapping[str, int]
    ) -> Iterator[Limit]:
        usual_trials = self._trials[baseline].sum()
        if min(trials, usual_trials) < _MIN_TRIALS:
            return
        for column, usual in zip(self._columns, self._counts[3:, baseline].sum(axis=1), strict=True):
            if usual < 0.1 * usual_trials and column not in _OF_EXPERIMENTS:
                measure = f"{self._counted.trials} without {column}"
                yield Limit(measure, "max", missing.get(column, 0), int(0.9 * trials), "was it renamed?")

    def _rate_range(self, baseline: np.ndarray, trials: int) -> tuple[int, int | None]:
        """Wide enough for the tolerance, and for chance on top of everyday drift (its square root)."""
        baseline = baseline[self._positives[baseline].cumsum() > 0]  # from when positives were tracked
        usual_trials, usual = int(self._trials[baseline].sum()), int(self._positives[baseline].sum())
        if usual < _MIN_BASELINE_POSITIVES or not usual_trials:
            return 0, None
        share = trials / usual_trials
        low, high = share * int(self._prompt[baseline].sum()), share * usual
        if self._counted.unlinked:
            low, high = 0, max(high, int(self._positives[baseline].max()))
        tolerance = self._settings.rate_tolerance
        drift, noise = sqrt(tolerance), _NOISE * sqrt(1 + share)
        fewest = min(low / tolerance, max(sqrt(low / drift) - noise, 0) ** 2 - 1)
        most = max(high * tolerance, (sqrt(high * drift) + noise) ** 2 + 3)
        return max(floor(fewest), 0), ceil(most)

    def _has_settled(self, window: int) -> bool:
        """Slow positives take days to reach their usual number."""
        remembered = self._windows[self._passed_within(window, memory(self._settings))]
        return bool((window - remembered >= self._settings.baseline_days * DAY).any())

    def _ends_silence(self, window: int, trials: int) -> int:
        """1 if windows too small to judge alone have had no positive for too long to be chance."""
        remembered = self._passed_within(window, memory(self._settings))
        heard = remembered[self._prompt[remembered] > 0]
        usual = self._prompt[heard].sum()
        if usual < _MIN_BASELINE_POSITIVES or not trials:
            return 0
        usual_trials = self._trials[remembered[remembered <= heard[-1]]].sum()
        since = slice(heard[-1] + 1, self._windows.searchsorted(window))
        if self._positives[since].any() or (
            self._counted.unlinked and window - self._windows[heard[-1]] <= DAY
        ):
            return 0
        return int((self._trials[since].sum() + trials) * usual >= _SILENCE_POSITIVES * max(usual_trials, 1))
