"""Keeping negatives in step with positives that come late.

A one-pass learner follows whatever it saw last. If a trial's negative trains today and its positive next
week, then every lull, paused product or end of a log leaves positives with nothing to push back, and scores
run towards 1. So a trial's weight of 1 is spread over time as positives are: the share that has usually come
by now trains at once, and the rest is rehearsed in later steps, on a sample of the trials. Where all
positives are prompt, this changes nothing.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import ceil

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpa_core.chain.stretches import Stretch
from dpa_core.hashing import stable_hash

Shares = NDArray[np.float64]

_PRIOR_POSITIVES = 5
"""A lag that few trials have lived through counts for less, as if this many positives' worth more had."""
_MAX_TRIALS_READ = 5_000_000
"""Rehearsal reaches back over this many trials, or three windows if that is more. Slower positives count
as prompt, which is right while traffic is steady."""
_MAX_REHEARSED = 1_000_000
"""In a step. Beyond it, fewer trials are drawn and each weighs more."""
_GOLDEN = (5**0.5 - 1) / 2


@dataclass
class Delays:
    """What a chain has learned of its positives' lags. Windows are numbered, and lags count windows."""

    positives: dict[int, int] = field(default_factory=dict)
    """By lag."""
    recent_trials: dict[int, int] = field(default_factory=dict)
    """By window."""
    trials: int = 0
    last_step: int = 0
    paused_at: dict[int, int] = field(default_factory=dict)
    """While a window is held its positives wait, so its rehearsal does too: the last step that it had."""

    def follow(
        self, stretch: Stretch, width: int, lagging: pl.DataFrame, longest: int, once: bool
    ) -> "Exposure":
        """Takes in a stretch, given the `_step` and `_lag` of its positives, or at least of those that lag.

        Lags over `longest` count as none. With `once`, a trial that has had its positive is no negative.
        """
        lags = lagging.filter(pl.col("_lag").is_between(1, longest)).group_by("_step", "_lag").len()
        by_step = {step: dict(own.drop("_step").iter_rows()) for (step,), own in lags.group_by("_step")}
        arrived = np.ones((len(stretch.steps), longest + 1))
        draws, held = [], {start // width for start in stretch.before.held}
        for index, step in enumerate(stretch.steps):
            held -= {verdict.window // width for verdict in step.verdicts}
            held |= {verdict.window // width for verdict in step.verdicts if not verdict.passed}
            if not (lessons := stretch.before.lessons(step, releasing=index == 0)):
                continue
            now, own = step.marks.end // width - 1, by_step.get(index, {})
            self.paused_at = dict.fromkeys(held & self.recent_trials.keys(), self.last_step) | self.paused_at
            earlier = {window: trials for window, trials in self.recent_trials.items() if window not in held}
            prompt = sum(tally.positives for tally in lessons.values()) - sum(own.values())
            self._count({0: prompt} | own, {start // width: tally.trials for start, tally in lessons.items()})
            arrived[index], prompt_rate = self._arrived_by(now, longest)
            draws += self._draws(index, now, earlier, arrived[index] * (1 - once * prompt_rate))
            self.recent_trials = {
                window: n
                for window, n in self.recent_trials.items()
                if now - window < longest or window in held
            }
            self.paused_at = {window: step for window, step in self.paused_at.items() if window in held}
            self.last_step = now
        ends = np.array([step.marks.end for step in stretch.steps])
        schema = {
            "step": pl.Int64,
            "window": pl.Int64,
            "start": pl.Float64,
            "share": pl.Float64,
            "weight": pl.Float64,
        }
        return Exposure(width, ends, arrived, pl.DataFrame(draws, schema, orient="row"))

    def _count(self, positives: Mapping[int, int], trials: Mapping[int, int]) -> None:
        self.positives = dict(Counter(self.positives) + Counter(positives))
        self.recent_trials = dict(Counter(self.recent_trials) + Counter(trials))
        self.trials += sum(trials.values())

    def _arrived_by(self, now: int, longest: int) -> tuple[Shares, float]:
        """The share of positives that have come by each lag, and the rate of prompt ones."""
        positives, by_age = np.zeros((2, longest + 1))
        positives[list(self.positives)] = list(self.positives.values())
        if not (positives[1:].any() and self.trials):
            return np.ones(longest + 1), 0
        for window, trials in self.recent_trials.items():
            by_age[min(now - window, longest)] += trials
        younger = by_age.cumsum() - by_age
        rates = positives / (self.trials - younger + _PRIOR_POSITIVES * self.trials / positives.sum())
        prompt_rate = min(float(rates[0]), 1)
        unread = (younger + by_age - by_age[0] > _MAX_TRIALS_READ) & (np.arange(longest + 1) > 3)
        rates[0] += rates[unread].sum()
        rates[unread] = 0
        arrived = rates.cumsum()
        return arrived / arrived[-1], prompt_rate

    def _draws(
        self, step: int, now: int, trials: Mapping[int, int], arrived: Shares
    ) -> list[tuple[float, ...]]:
        """Each earlier window's share of weight that has fallen due since the last step."""
        longest = len(arrived) - 1
        shares = {
            window: arrived[min(now - window, longest)]
            - arrived[min(self.paused_at.get(window, self.last_step) - window, longest)]
            for window in sorted(trials)
        }
        weight = max(ceil(sum(shares[window] * trials[window] for window in shares) / _MAX_REHEARSED), 1)
        return [
            (step, window, now * _GOLDEN % 1, share / weight, weight)
            for window, share in shares.items()
            if share > 0
        ]


@dataclass(frozen=True)
class Exposure:
    """The weights of one stretch's negatives."""

    width: int
    ends: NDArray[np.int64]
    arrived: Shares
    """By step and lag."""
    draws: pl.DataFrame
    """Each is the trials of a `window` whose lot is within `share` after `start`, round the unit circle."""

    def weights(self, trials: pl.DataFrame) -> pl.Series:
        """For trials that are learned for the first time, by their `_step` and `_window`."""
        steps = trials["_step"].to_numpy()
        ages = (self.ends[steps] - trials["_window"].to_numpy()) // self.width - 1
        return pl.Series(self.arrived[steps, ages.clip(0, self.arrived.shape[1] - 1)], dtype=pl.Float32)

    @property
    def span(self) -> tuple[int, int]:
        """The times of the trials that are rehearsed; an empty range if there are none."""
        windows = self.draws["window"].to_numpy()
        return (
            (int(windows.min()) * self.width, int(windows.max() + 1) * self.width) if len(windows) else (0, 0)
        )

    def rehearsals(self, chunks: Iterable[pl.DataFrame]) -> list[pl.DataFrame]:
        """From the learned trials in `span`, each drawn one with its `_step` and `_weight`."""
        steps, windows, starts, shares, weights = (column.to_numpy() for column in self.draws)
        # In whole numbers, so that a draw is the same wherever its window lies in a stretch.
        scale = 2**32
        first = (starts * scale).astype(np.int64)
        last = first + (shares * scale).astype(np.int64)
        lows = np.concatenate([windows * scale + first, windows * scale])
        highs = np.concatenate(
            [windows * scale + last.clip(0, scale), windows * scale + (last - scale).clip(0)]
        )
        drawn = []
        for chunk in chunks:
            lots = stable_hash(
                pl.repeat("lot", chunk.height, eager=True), chunk["_key"].to_numpy()
            ) >> np.uint64(32)
            places = chunk["_window"].to_numpy() // self.width * scale + lots.astype(np.int64)
            order = np.argsort(places)
            low, high = places[order].searchsorted(lows), places[order].searchsorted(highs)
            draw = np.repeat(np.arange(len(low)), high - low)
            rows = order[np.arange(len(draw)) + (high - (high - low).cumsum())[draw]]
            draw %= len(steps)
            drawn.append(
                chunk[rows].with_columns(
                    _step=pl.Series(steps[draw]), _weight=pl.Series(weights[draw], dtype=pl.Float32)
                )
            )
        return drawn
