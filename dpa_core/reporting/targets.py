"""Each advertiser's observed CPA against its target."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal

import polars as pl

from dpa_core.campaigns.advertisers import Advertiser, micros
from dpa_core.models.target_cpa import TargetCpaSettings, target_cpas
from dpa_core.reporting.figures import Figure
from dpa_core.reporting.performance import Performance
from dpa_core.reporting.tallies import Sums, Tallies

_CAMPAIGN = ["advertiser_id", "campaign_id"]
_TERMS = pl.Schema(
    {"advertiser_id": pl.String, "campaign_id": pl.String, "target": pl.Int64, "broad": pl.Boolean}
)


@dataclass(frozen=True)
class Target:
    """A target, and the traffic that it is for."""

    advertiser_id: str
    campaign_id: str | None
    """Of a campaign that has its own target."""
    dpa_type: str | None
    """`conversion`, or None for all types."""
    spend_micros: int | None
    conversions: int
    cpa_micros: Figure
    target_cpa_micros: int | None
    target_basis: str
    """Where the target came from, or why there is none."""
    cpa_over_target: float | None
    clearly_over: bool
    """Whether the CPA's whole interval lies above the target."""


def list_targets(
    tallies: Tallies,
    advertisers: Mapping[str, Advertiser],
    given: Mapping[str, Decimal],
    settings: TargetCpaSettings,
) -> tuple[Target, ...]:
    """By spend, the largest first.

    A target steers Conversion-Prospecting, and all of a broad campaign. An advertiser with neither is judged
    on all its traffic.
    """
    terms = [
        (owner, name, micros(campaign.target_cpa), campaign.goal == "broad")
        for owner, advertiser in advertisers.items()
        for name, campaign in advertiser.campaigns.items()
        if campaign.target_cpa
    ]
    rows = tallies.advertisers.filter(pl.col("advertiser_id") != "")
    targets = {
        owner: (target, basis) for owner, target, basis in target_cpas(rows, given, settings).iter_rows()
    }
    rows = rows.join(pl.DataFrame(terms, _TERMS, orient="row"), on=_CAMPAIGN, how="left")
    steered = pl.col("broad").fill_null(False) | (pl.col("dpa_type") == "conversion")
    rows = rows.with_columns(steered=steered).filter(
        pl.col("steered") | ~pl.col("steered").any().over("advertiser_id")
    )
    found = _targets(rows, targets)
    return tuple(sorted(found, key=lambda each: (-(each.spend_micros or 0), each.advertiser_id)))


def _targets(rows: pl.DataFrame, targets: Mapping[str, tuple[int | None, str]]) -> Iterator[Target]:
    own = pl.col("steered") & pl.col("target").is_not_null()
    rows = rows.with_columns(pl.when(own).then(pl.col("campaign_id", "target", "broad")).name.keep())
    rows = rows.with_columns(line=pl.struct(_CAMPAIGN).rank("dense").cast(pl.String))
    sums = Sums.by(rows, "line")
    lines = rows.select("line", *_CAMPAIGN, "target", "broad", "steered").unique("line").sort(_CAMPAIGN)
    for line, owner, campaign, target, broad, steered in lines.iter_rows():
        target, basis = (target, "its campaign") if campaign else targets[owner]
        performance = Performance.of(sums[line])
        observed = performance.cpa_micros
        yield Target(
            owner,
            campaign,
            "conversion" if steered and not broad else None,
            performance.spend_micros,
            performance.conversions,
            observed,
            target,
            "dpa.toml" if basis == "given" else basis.removeprefix("not served: "),
            observed.value / target if observed.value is not None and target else None,
            target is not None and (observed.low or 0) > target,
        )
