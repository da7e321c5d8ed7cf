"""How much each campaign may bid now, so that its budget lasts and holds."""

from collections.abc import Sequence
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from dpa_core.campaigns.advertisers import Campaign, micros
from dpa_core.clock import DAY, HOUR, to_micros
from dpa_core.serving.state.spend import Budget, Spends

UNLIMITED = 2**62
_HEAD_START = HOUR
"""How far ahead of an even pace a campaign may run, so that it also ends the day with its budget spent."""


class Brake(Enum):
    TOTAL = "its total budget is spent"
    DAILY = "today's budget is spent"
    IN_FLIGHT = "the rest of its budget is held for clicks on ads that were just shown"
    PACE = "it is ahead of an even pace, and rests so that its budget lasts"


def budget_of(campaign: Campaign) -> Budget:
    daily, total = campaign.daily_budget, campaign.total_budget
    return Budget(None if daily is None else micros(daily), None if total is None else micros(total))


class Pacer:
    def __init__(self, campaigns: Sequence[Campaign]) -> None:
        self.budgets = list(map(budget_of, campaigns))
        self._daily = np.array([budget.daily_micros or UNLIMITED for budget in self.budgets], np.int64)
        self._total = np.array([budget.total_micros or UNLIMITED for budget in self.budgets], np.int64)
        self._start = np.array([to_micros(each.start) if each.start else np.nan for each in campaigns])
        self._end = np.array([to_micros(each.end) if each.end else np.nan for each in campaigns])

    def allowances(self, spends: Spends, now: int) -> NDArray[np.int64]:
        """The most that one more click may cost each campaign."""
        braked = np.any(list(self.brakes(spends, now).values()), axis=0)
        return np.where(braked, 0, self.left(spends) - spends["in_flight_micros"])

    def brakes(self, spends: Spends, now: int) -> dict[Brake, NDArray[np.bool_]]:
        """The campaigns that each one stops."""
        today, total, in_flight = (spends[f"{name}_micros"] for name in ("today", "total", "in_flight"))
        midnight = now - now % DAY
        since = np.fmax(self._start, midnight)

        def pace(start: NDArray[np.float64], end: NDArray[np.float64]) -> NDArray[np.float64]:
            """The share of [start, end) that may be paid for by now. An open end gives NaN: no brake."""
            share: NDArray[np.float64] = (np.maximum(now - start, 0) + _HEAD_START) / np.maximum(
                end - start, 1
            )
            return share

        ahead = today + in_flight > self._daily * pace(since, np.fmin(self._end, midnight + DAY))
        ahead |= today + in_flight > (self._total - total + today) * pace(since, self._end)
        ahead |= total + in_flight > self._total * pace(self._start, self._end)
        return {
            Brake.TOTAL: total >= self._total,
            Brake.DAILY: today >= self._daily,
            Brake.IN_FLIGHT: in_flight >= self.left(spends),
            Brake.PACE: ahead,
        }

    def left(self, spends: Spends) -> NDArray[np.int64]:
        return np.asarray(
            np.minimum(self._daily - spends["today_micros"], self._total - spends["total_micros"])
        )


def loses_on_exchanges(spends: Spends, limit_micros: int) -> NDArray[np.bool_]:
    """Exchanges are paid for impressions, and advertisers pay for clicks. A quarter is allowed for chance."""
    return np.asarray(spends["exchange_today_micros"] >= 1.25 * spends["today_micros"] + limit_micros)
