"""What only the simulator knows of a run."""

from dataclasses import dataclass

import polars as pl

BY = ("day", "bucket", "advertiser_id", "dpa_type")


@dataclass(frozen=True)
class Truth:
    start: int
    end: int
    """dpa served over [start, end)."""
    impressions: pl.DataFrame
    """Each with its true rates and its fate."""
    shadows: pl.DataFrame
    """On a sample of requests, the impressions that each `bidder` won or would have won."""
    pixel_starts: dict[str, int]
    """By newcomer."""
    troubles: tuple[str, ...]
    """Windows held, and versions refused."""

    def totals(self, *by: str) -> pl.DataFrame:
        """By any columns of `impressions`. Default: `BY`. A conversion counts on the day of its impression.

        `expected_conversions` are those that the clicks will lead to on average, however late.
        """
        clicked, cvr = pl.col("clicked"), pl.col("true_cvr")
        observed = pl.col("converted_at").lt(self.end).fill_null(False)
        return (
            self.impressions.group_by(by or BY)
            .agg(
                impressions=pl.len(),
                clicks=clicked.sum(),
                spend_micros=pl.col("cost_micros").sum(),
                conversions=observed.sum(),
                expected_conversions=cvr.filter(clicked).sum(),
                pctr=pl.col("pctr").filter(slot=1).mean(),
                true_ctr=pl.col("true_ctr").filter(slot=1).mean(),
                pconv=pl.col("pconv").filter(clicked).mean(),
                true_cvr=cvr.filter(clicked).mean(),
                worth_micros=pl.col("target_cpa_micros").filter(observed).sum(),
                expected_worth_micros=(pl.col("target_cpa_micros") * cvr).filter(clicked).sum(),
            )
            .sort(by or BY)
        )

    def prospecting(self, *by: str) -> pl.DataFrame:
        """The conversions that each bidder can expect of Conversion-Prospecting, on the sample."""
        won = (pl.col("true_ctr") * pl.col("true_cvr")).filter(pl.col("dpa_type") == "conversion")
        return self.shadows.group_by(*by, "bidder").agg(expected_conversions=won.sum()).sort(*by, "bidder")
