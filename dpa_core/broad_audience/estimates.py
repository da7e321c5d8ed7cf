"""The modifier at which each type's CPA would equal its campaign's target.

A click costs its bid, so that modifier is the type's conversion rate. Few conversions say little about a
rate, so each estimate leans on a wider one: the campaign's, the advertiser's, and the network's for the type.
"""

import polars as pl

from dpa_core.broad_audience.results import CAMPAIGN, KEY
from dpa_core.broad_audience.settings import BroadAudienceSettings

_ADVERTISER_PRIOR = 2
"""In conversions. Advertisers differ far more than the types of one campaign do."""


def estimate(results: pl.DataFrame, targets: pl.DataFrame, settings: BroadAudienceSettings) -> pl.DataFrame:
    """For each `KEY` and `target_cpa_micros` of `targets`: its results, and its `estimate`."""
    prior = settings.prior_conversions
    # A network whose conversions name no campaign or type would have rates of 0 for all of those.
    cells = results.drop_nulls(KEY).join(targets, on=KEY, how="full", coalesce=True).sort(KEY)
    cells = cells.with_columns(pl.exclude(*KEY, "target_cpa_micros").fill_null(0))
    cells = cells.with_columns(estimate=pl.lit(settings.initial_conversion_rate), _network=0)
    cells = _corrected(cells, ["_network"], 1)
    cells = _corrected(cells, ["dpa_type"], prior)
    cells = cells.with_columns(pl.col("estimate") * _affordable(prior))
    for by, weight in ((["advertiser_id"], _ADVERTISER_PRIOR), (CAMPAIGN, prior), (KEY, prior)):
        cells = _corrected(cells, by, weight)
    # Conversion-Prospecting bids by pCONV, so its modifier only corrects that.
    priced = (pl.col("conversions") + prior) / (pl.col("predicted") + prior)
    cells = cells.with_columns(estimate=pl.when(dpa_type="conversion").then(priced).otherwise("estimate"))
    return cells.drop_nulls("target_cpa_micros").drop("_network")


def _corrected(cells: pl.DataFrame, by: list[str], prior: float) -> pl.DataFrame:
    """Scales each group's estimates by its conversions over those expected, with `prior` added to both."""
    expected = (pl.col("ripe_clicks") * pl.col("estimate")).sum()
    return cells.with_columns(
        pl.col("estimate") * ((pl.col("conversions").sum() + prior) / (expected + prior)).over(by)
    )


def _affordable(enough: float) -> pl.Expr:
    """A target far above the network's CPA is a sign of rare conversions, and no reason to bid high."""
    spend, conversions = pl.col("ripe_micros").sum(), pl.col("conversions").sum()
    target = pl.col("target_cpa_micros").max().over("advertiser_id")
    measured = (spend > 0) & (conversions >= enough)
    return pl.when(measured).then(spend / conversions / target).clip(upper_bound=1).fill_null(1)
