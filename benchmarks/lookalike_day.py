"""One simulated lookalike day at the paper's size: 10,000 products, 165,000 positives and 20M negatives."""

import numpy as np
import polars as pl
import typer

from benchmarks.measuring import dpa, scratch_workspace
from benchmarks.paper_shape import START
from dpa_core.clock import DAY
from dpa_core.feeds.ingest import ingest_frame


def main(products: int = 10_000, positives: int = 165_000, impressions: int = 5_000_000) -> None:
    random = np.random.default_rng(0)

    def events(product: np.ndarray) -> pl.DataFrame:
        size = len(product)
        return pl.DataFrame(
            {
                "timestamp": START + random.integers(0, DAY, size),
                "user_id": random.integers(0, 2_000_000, size),
                "age": random.integers(18, 75, size),
                "gender": pl.Series(["f", "m"]).gather(random.integers(0, 2, size)),
                "advertiser_id": product % 200,
                "product_set_id": product % 1000,
                "product_id": product,
            }
        )

    bought = np.concatenate([np.arange(products), random.zipf(1.2, positives - products) % products])
    with scratch_workspace() as workspace:
        ingest_frame(workspace.events, "pixel", events(bought).with_columns(action=pl.lit("purchase")))
        ingest_frame(workspace.events, "impressions", events(random.integers(0, products, impressions)))
        cost = dpa(workspace, "run", "lookalike")
        head = workspace.ledger("lookalike").head()
        assert head is not None and workspace.versions("lookalike").champion()
    print(
        f"\n{head.positives:,} simulated positives and {head.events - head.positives:,} negatives, "
        f"sampled from {impressions:,} impressions: {cost.seconds:.1f} s, peak {cost.gibibytes:.2f} GiB"
    )


if __name__ == "__main__":
    typer.run(main)
