"""How large an experiment's buckets are, and whether its users were split as planned."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import chdtrc

from dpa_core.reporting.figures import GROUPS, ByGroup
from dpa_core.reporting.flags import Flag
from dpa_core.reporting.tallies import Sums, Tallies

ASSUMED = "assumed equal"

_SURELY = 0.001
"""A split is looked at daily, so only so small a p-value raises an alarm."""
_MOST_FROM_TREATMENT = 1.5
"""A bucket with more than this many times another's users with ads may well be larger by design."""
_GROSSLY = 0.2
_DISTRUST = "Do not trust the lifts until you know why."
_GIVE_SHARES = "Give each one's with --share NAME=0.5, or in [experiment] in dpa.toml."


@dataclass(frozen=True)
class Sizes:
    """Empty when they cannot be told."""

    source: str | None = None
    shares: Mapping[str, float] = field(default_factory=dict)
    by_group: Mapping[str, ByGroup] = field(default_factory=dict)
    """What each bucket's totals are divided by."""
    split_p_value: float | None = None
    flags: tuple[Flag, ...] = ()


def known_sizes(tallies: Tallies, shares: Mapping[str, float], source: str) -> Sizes:
    """The split is judged by users in requests, since who sees an ad depends on the treatment."""
    users = {name: int(tallies.users_of(name, asked=True).sum()) for name in shares}
    p_value = _fit(users, shares) if any(users.values()) else None
    flags = (*_split_flags(users, shares, p_value), *_anonymous_flags(tallies, shares))
    return Sizes(source, shares, {name: np.full(GROUPS, shares[name]) for name in shares}, p_value, flags)


def measured_sizes(tallies: Tallies, buckets: Sequence[str]) -> Sizes:
    """By requests, which no treatment changes. With none, buckets that look equal are taken to be."""
    sums = {name: Sums.of(tallies.days.filter(bucket=name)) for name in buckets}
    measures: dict[str, Mapping[str, ByGroup]] = {
        "users in requests": {name: tallies.users_of(name, asked=True) for name in buckets},
        "requests": {name: own.requests for name, own in sums.items()},
        "users with ads": {name: tallies.users_of(name, asked=False) for name in buckets},
        "ads": {name: own.impressions if own.impressions.any() else own.clicks for name, own in sums.items()},
    }
    unit = next((unit for unit, own in measures.items() if all(x.any() for x in own.values())), "ads")
    counts = {name: int(own.sum()) for name, own in measures[unit].items()}
    equal = dict.fromkeys(buckets, 1 / len(buckets))
    uneven = any(counts.values()) and _fit(counts, equal) < _SURELY
    if "requests" in unit:
        shares = {name: count / sum(counts.values()) for name, count in counts.items()}
        flag = Flag("shares_measured", f"The buckets' shares are not given, so lifts go by their {unit}.")
        skew = _anonymous_flags(tallies, shares) if unit != "requests" else ()
        sizes = Sizes(unit, shares, measures[unit], flags=tuple(skew))
    elif uneven and max(counts.values()) > _MOST_FROM_TREATMENT * min(counts.values()):
        text = "The buckets' shares are not known and do not look equal, so their totals are not compared."
        sizes, flag = Sizes(), Flag("shares_unknown", f"{text} {_GIVE_SHARES}", warning=True)
    else:
        text = "The buckets' shares are not known, and lifts take them to be equal."
        flag = Flag("shares_assumed", f"{text} {_GIVE_SHARES}", warning=uneven)
        sizes = Sizes(ASSUMED, equal, {name: np.ones(GROUPS) for name in buckets})
    found = ", ".join(f"{name} has {count:,}" for name, count in counts.items())
    difference = Flag("unequal_sizes", f"The buckets differ in {unit}: {found}.", flag.warning)
    return replace(sizes, flags=(*[difference] * uneven, flag, *sizes.flags))


def _split_flags(
    users: Mapping[str, int], shares: Mapping[str, float], p_value: float | None
) -> Iterator[Flag]:
    if len(set(shares.values())) > 1:
        planned = ", ".join(f"{name} {share * 100:.4g}%" for name, share in shares.items())
        text = f"The buckets are unequal by design: {planned}. Lifts allow for that, and totals do not."
        yield Flag("unequal_shares", text)
    if p_value is None:
        text = "No requests with user ids are logged, so the split of users cannot be checked."
        yield Flag("split_unchecked", text)
    elif p_value < _SURELY:
        text = (
            f"The split of users departs from the shares: {_against(users, shares)}. {_DISTRUST} "
            "The shares may have changed in this period, or a bucket's requests may be getting lost."
        )
        yield Flag("split_departs", text, warning=True)


def _anonymous_flags(tallies: Tallies, shares: Mapping[str, float]) -> Iterator[Flag]:
    """Only a gross departure counts, as these requests may come in clumps, from people with no id logged."""
    counts = {name: int(tallies.days.filter(bucket=name)["anonymous_requests"].sum()) for name in shares}
    if not any(counts.values()) or _fit(counts, shares) >= _SURELY:
        return
    if any(abs(counts[name] / due - 1) > _GROSSLY for name, due in _expected(counts, shares).items()):
        text = f"Requests with no user_id do not follow the shares: {_against(counts, shares)}. {_DISTRUST}"
        yield Flag("split_departs", text, warning=True)


def _against(counts: Mapping[str, int], shares: Mapping[str, float]) -> str:
    expected = _expected(counts, shares).items()
    return ", ".join(f"{name} has {counts[name]:,} and should have {due:,.0f}" for name, due in expected)


def _fit(counts: Mapping[str, int], shares: Mapping[str, float]) -> float:
    """The p-value of Pearson's test that the counts follow the shares."""
    statistic = sum((counts[name] - due) ** 2 / due for name, due in _expected(counts, shares).items())
    return float(chdtrc(len(shares) - 1, statistic))


def _expected(counts: Mapping[str, int], shares: Mapping[str, float]) -> dict[str, float]:
    return {name: share * sum(counts.values()) / sum(shares.values()) for name, share in shares.items()}
