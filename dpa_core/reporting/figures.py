"""Figures with 95% intervals that respect assignment by user.

Users are hashed into groups, and every total is kept by group. The groups are independent, however alike one
user's events are. A figure's error is the jackknife's: it is worked out again without each group in turn.
Unlike the delta method, that feels the full pull of one very active user. Figures are ratios, so errors are
those of their logarithms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, log, prod, sqrt
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, stdtr, stdtrit

GROUPS = 100
MIN_GROUPS = 5
"""A total that comes from fewer says nothing reliable about its own error."""
SIGNIFICANCE = 0.05
TOO_FEW = "too few users for an interval"

_MUCH_LARGER = 2
_WIDEST = 20
"""Of an interval's logarithm, either way. It says nothing long before that, and must not overflow."""

ByGroup = NDArray[np.int64] | NDArray[np.float64]


@dataclass(frozen=True)
class Figure:
    """None is undefined, and `reason` says why."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Lift(Figure):
    """(test / control - 1) × 100, with the user-level test of no difference."""

    p_value: float | None = None
    significant: bool = False


@dataclass(frozen=True)
class ChiSquared:
    """Pearson's test on clicked and unclicked impressions. It takes them to be independent."""

    statistic: float | None = None
    p_value: float | None = None

    @classmethod
    def of(cls, clicks: int, impressions: int, other_clicks: int, other_impressions: int) -> Self:
        clicked, shown = clicks + other_clicks, impressions + other_impressions
        margins = impressions * other_impressions * clicked * (shown - clicked)
        if not margins or clicks > impressions or other_clicks > other_impressions:
            return cls()
        statistic = shown * (clicks * other_impressions - other_clicks * impressions) ** 2 / margins
        return cls(statistic, float(chdtrc(1, statistic)))


@dataclass(frozen=True)
class Ratio:
    """The total `above` over the total `below`, unless there is a `reason` why that is undefined."""

    above: ByGroup
    below: ByGroup
    reason: str | None = None

    def figure(self) -> Figure:
        return Figure(reason=self.reason) if self.reason else _estimate([self.above], [self.below])[0]

    def lift_over(self, control: Self, least_error: float = 0) -> Lift:
        if self.reason or control.reason:
            side = (
                "" if self.reason == control.reason else " in the test" if self.reason else " in the control"
            )
            return Lift(reason=f"{self.reason or control.reason}{side}")
        if not control.above.any():
            return Lift(reason="the control's is zero")
        ratio, p_value = _estimate([self.above, control.below], [self.below, control.above], least_error)
        value, low, high = (
            None if x is None else (x - 1) * 100 for x in (ratio.value, ratio.low, ratio.high)
        )
        return Lift(value, low, high, ratio.reason, p_value, p_value is not None and p_value < SIGNIFICANCE)


def error_from_larger(one: Ratio, other: Ratio) -> float:
    """For totals over their buckets' sizes: a lift's error, were users as varied in both as in the larger.

    A much smaller bucket often has none of the few very active users, and then looks both low and precise.
    """
    smaller, larger = sorted((one, other), key=lambda ratio: ratio.below.sum().item())
    times = larger.below.sum().item() / smaller.below.sum().item()
    if times <= _MUCH_LARGER or min(map(np.count_nonzero, (larger.above, larger.below))) < MIN_GROUPS:
        return 0
    return _error([larger.above], [larger.below]) * sqrt(1 + times)


def _error(above: Sequence[ByGroup], below: Sequence[ByGroup]) -> float:
    upper, lower = (np.prod([1 - each / each.sum() for each in side], axis=0) for side in (above, below))
    return sqrt((GROUPS - 1) * np.log(upper / lower).var())


def _estimate(
    above: Sequence[ByGroup], below: Sequence[ByGroup], least_error: float = 0
) -> tuple[Figure, float | None]:
    """With the p-value of its being 1. The thinnest total sets the degrees of freedom."""
    value = prod(each.sum().item() for each in above) / prod(each.sum().item() for each in below)
    groups = min(np.count_nonzero(each) for each in (*above, *below))
    if groups < MIN_GROUPS:
        return Figure(value, reason=TOO_FEW), None
    # Under the floor, rounding alone would make a difference between equal figures significant.
    error = max(_error(above, below), least_error, 1e-12)
    reach = exp(min(float(stdtrit(groups - 1, 1 - SIGNIFICANCE / 2)) * error, _WIDEST))
    return Figure(value, value / reach, value * reach), 2 * float(stdtr(groups - 1, -abs(log(value)) / error))
