"""Keeping negatives in step with positives that come late.

A one-pass learner follows whatever it saw last. If a trial's negative trains today and its positive next
week, then every lull, paused product or end of a log leaves positives with nothing to push back, and scores
run towards 1. So a trial's weight of 1 is spread over time as positives are: the share that has usually come
by now trains at once, and the rest is rehearsed in later steps, on a sample of the trials. Where all
positives are prompt, this changes nothing.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import ceil

import numpy as np
import polars as pl

from dpa_core.chain.stretches import Stretch
from dpa_core.models.exposure import DRAWS, Exposure
from dpa_core.models.lags import Lags, Shares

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
        self,
        stretch: Stretch,
        width: int,
        lagging: pl.DataFrame,
        longest: int,
        once: bool,
        own_lags: Lags | None = None,
    ) -> Exposure:
        """Takes in a stretch, given the `_step` and `_lag` of its positives, or at least of those that lag.

        A row stands for one, or for as many as its `_alike` says.
        Lags over `longest` count as none. With `once`, a trial that has had its positive is no negative.
        `own_lags`, which has the stretch's positives already, gives each advertiser its own spread.
        """
        count = pl.col("_alike").sum() if "_alike" in lagging else pl.len()
        lags = lagging.filter(pl.col("_lag").is_between(1, longest)).group_by("_step", "_lag").agg(count)
        by_step = {step: dict(own.drop("_step").iter_rows()) for (step,), own in lags.group_by("_step")}
        advertisers = own_lags.advertisers() if own_lags else pl.Series(dtype=pl.String)
        arrived = np.ones((len(stretch.steps), len(advertisers) + 1, longest + 1))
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
            arrived[index] = self._within_reach(now, self.arrived_by(now, longest, own_lags))
            unanswered = 1 - min(float(self._rates(now, longest)[0]), 1) if once else 1
            draws += self._draws(index, now, earlier, arrived[index, 0], unanswered)
            self.recent_trials = {
                window: n
                for window, n in self.recent_trials.items()
                if now - window < longest or window in held
            }
            self.paused_at = {window: step for window, step in self.paused_at.items() if window in held}
            self.last_step = now
        ends = np.array([step.marks.end for step in stretch.steps])
        return Exposure(width, ends, advertisers, arrived, pl.DataFrame(draws, DRAWS, orient="row"))

    def arrived_by(self, now: int, longest: int, own_lags: Lags | None) -> Shares:
        """The share of positives that have come by each lag: the network's row, then any advertisers'."""
        arrived = self._rates(now, longest).cumsum()
        network = arrived / arrived[-1] if arrived[-1] else np.ones(longest + 1)
        return own_lags.arrived_by(now, network) if own_lags else network[np.newaxis]

    def _count(self, positives: Mapping[int, int], trials: Mapping[int, int]) -> None:
        self.positives = dict(Counter(self.positives) + Counter(positives))
        self.recent_trials = dict(Counter(self.recent_trials) + Counter(trials))
        self.trials += sum(trials.values())

    def _trials_by_age(self, now: int, longest: int) -> Shares:
        ages = (now - np.fromiter(self.recent_trials, np.int64)).clip(0, longest)
        return np.bincount(ages, list(self.recent_trials.values()), longest + 1).astype(np.float64)

    def _rates(self, now: int, longest: int) -> Shares:
        """Positives at each lag, for each trial that has lived through it."""
        positives, by_age = np.zeros(longest + 1), self._trials_by_age(now, longest)
        if not (self.positives and self.trials):
            return positives
        positives[list(self.positives)] = list(self.positives.values())
        younger = by_age.cumsum() - by_age
        rates: Shares = positives / (self.trials - younger + _PRIOR_POSITIVES * self.trials / positives.sum())
        return rates

    def _within_reach(self, now: int, arrived: Shares) -> Shares:
        """With the lags that rehearsal does not reach counted as prompt."""
        by_age = self._trials_by_age(now, arrived.shape[1] - 1)
        last = max(int((by_age.cumsum() - by_age[0] <= _MAX_TRIALS_READ).sum()) - 1, 3)
        return np.minimum(arrived + (1 - arrived[:, last, np.newaxis]), 1)

    def _draws(
        self, step: int, now: int, trials: Mapping[int, int], arrived: Shares, unanswered: float
    ) -> list[tuple[float, ...]]:
        """The lags that each earlier window has lived through since the last step, if positives have them."""
        longest = len(arrived) - 1
        lags = {
            window: (
                min(self.paused_at.get(window, self.last_step) - window, longest),
                min(now - window, longest),
            )
            for window in sorted(trials)
        }
        shares = {window: arrived[last] - arrived[first] for window, (first, last) in lags.items()}
        due = unanswered * sum(shares[window] * trials[window] for window in shares)
        weight = max(ceil(due / _MAX_REHEARSED), 1)
        return [
            (step, window, *lags[window], now * _GOLDEN % 1, unanswered / weight, weight)
            for window, share in shares.items()
            if share > 0
        ]
