"""What some traffic delivered and cost, and its lifts over other traffic."""

from dataclasses import dataclass, replace
from typing import Self

from dpa_core.reporting.figures import ByGroup, ChiSquared, Figure, Lift, Ratio, error_from_larger
from dpa_core.reporting.tallies import Sums

_NO_SHARES = "the buckets' shares are not known"
_MOST_UNREQUESTED = 0.01


@dataclass(frozen=True)
class Performance:
    requests: int | None
    """None where none are logged."""
    impressions: int
    clicks: int
    conversions: int
    spend_micros: int | None
    """None where there are clicks and none has a cost."""
    ctr: Figure
    cpc_micros: Figure
    revenue_per_request_micros: Figure
    cpa_micros: Figure

    @classmethod
    def of(cls, sums: Sums) -> Self:
        ctr = _ctr(sums).figure()
        return cls(
            requests=int(sums.requests.sum()) or None,
            impressions=int(sums.impressions.sum()),
            clicks=int(sums.clicks.sum()),
            conversions=int(sums.conversions.sum()),
            spend_micros=None if sums.cost_unknown else int(sums.spend_micros.sum()),
            ctr=replace(ctr, high=min(ctr.high, 1.0)) if ctr.value and ctr.high and ctr.value <= 1 else ctr,
            cpc_micros=_cpc(sums).figure(),
            revenue_per_request_micros=_revenue_per_request(sums).figure(),
            cpa_micros=_cpa(sums).figure(),
        )


@dataclass(frozen=True)
class Lifts:
    """Those of totals are for each share of users."""

    spend: Lift
    delivery: Lift
    conversions: Lift
    ctr: Lift
    cpc: Lift
    revenue_per_request: Lift
    cpa: Lift
    ctr_chi_squared: ChiSquared

    @classmethod
    def of(cls, test: Sums, control: Sums, sizes: tuple[ByGroup, ByGroup] | None) -> Self:
        """`sizes` are the two buckets' shares of each group or, where only those tell, their users in it."""

        def total(tested: ByGroup, base: ByGroup, unknown: tuple[str | None, ...] = (None, None)) -> Lift:
            if sizes is None:
                return Lift(reason=_NO_SHARES)
            own, other = Ratio(tested, sizes[0], unknown[0]), Ratio(base, sizes[1], unknown[1])
            return own.lift_over(other, error_from_larger(own, other))

        counts = (int(each.sum()) for side in (test, control) for each in (side.clicks, side.impressions))
        return cls(
            total(test.spend_micros, control.spend_micros, (_cost_unknown(test), _cost_unknown(control))),
            total(test.impressions, control.impressions),
            total(test.conversions, control.conversions),
            _ctr(test).lift_over(_ctr(control)),
            _cpc(test).lift_over(_cpc(control)),
            _revenue_per_request(test).lift_over(_revenue_per_request(control)),
            _cpa(test).lift_over(_cpa(control)),
            ChiSquared.of(*counts),
        )


def _cpa(sums: Sums) -> Ratio:
    reason = _cost_unknown(sums) or _none(sums.conversions, "conversions") or _none(sums.clicks, "clicks")
    return Ratio(sums.spend_micros, sums.conversions, reason)


def _ctr(sums: Sums) -> Ratio:
    return Ratio(sums.clicks, sums.impressions, _none(sums.impressions, "impressions"))


def _cpc(sums: Sums) -> Ratio:
    return Ratio(sums.spend_micros, sums.clicks, _none(sums.clicks, "clicks") or _cost_unknown(sums))


def _revenue_per_request(sums: Sums) -> Ratio:
    patchy = sums.unrequested.sum() > _MOST_UNREQUESTED * (sums.impressions + sums.clicks).sum()
    reason = _none(sums.requests, "requests logged") or (
        "some days have no requests logged" if patchy else None
    )
    return Ratio(sums.spend_micros, sums.requests, reason or _cost_unknown(sums))


def _cost_unknown(sums: Sums) -> str | None:
    return "no click has a cost" if sums.cost_unknown else None


def _none(counts: ByGroup, what: str) -> str | None:
    return None if counts.any() else f"no {what}"
