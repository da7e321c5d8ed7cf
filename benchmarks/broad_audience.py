"""Broad Audience beside fixed bids, in the simulated marketplace.

Each seed is one world, run three times. Fixed bids come first, and give each shop a spend and a CPA. Broad
campaigns are then held by that spend, as their budget, or by that CPA, as their target.
"""

import gc
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import polars as pl
import typer

from benchmarks.measuring import scratch_workspace
from dpa_core.simulation.scenario import Scenario
from dpa_core.simulation.shops import Shop, Tables, usual_campaigns
from dpa_tasks.simulation.loop import simulate

TERMS = {"Its budget": (1.05, 1.25), "Its target": (10, 1)}
"""By what holds a campaign: its budget and target, over the daily spend and the CPA of fixed bids.

Pacing leaves about a twentieth of a budget unspent.
"""
_ENOUGH_CONVERSIONS, _MARGIN = 100, 1.1


def main(folder: Path, seeds: int = 2, first_seed: int = 0, days: int = 14, jobs: int = 2) -> None:
    """Each run's totals are kept in FOLDER, and not made again."""
    folder.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("POLARS_MAX_THREADS", "1")  # the runs share the cores
    scenarios = [Scenario(seed=first_seed + n, days=days, shadow_share=0) for n in range(seeds)]
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        fixed = list(pool.map(partial(_run, folder, "Fixed bids"), scenarios))
        broad = [pool.map(partial(_run, folder, name), scenarios) for name in TERMS]
        shops = pl.concat(shops for runs in broad for shops in map(_beside_fixed, runs, fixed))
    print(f"Simulated, over {days} days.\n")
    print("| A broad campaign held by | Seed | " + " | ".join(_FIGURES) + " | Shops with 100 conversions |")
    print("| --- " * (len(_FIGURES) + 3) + "|")
    for (name, seed), own in shops.group_by("run", "seed", maintain_order=True):
        cells = " | ".join(f"{figure:.1%}" for figure in own.select(**_FIGURES).row(0))
        judged = (own["conversions"] >= _ENOUGH_CONVERSIONS).sum()
        print(f"| {name} | {seed} | {cells} | {judged} of {own.height} |")


def _of_fixed(name: str) -> pl.Expr:
    return pl.col(name).sum() / pl.col(f"{name}_fixed").sum()


def _within_target() -> pl.Expr:
    spend = pl.col("spend_micros") * (pl.col("conversions") >= _ENOUGH_CONVERSIONS)
    return (
        spend.filter(spend <= _MARGIN * pl.col("target_micros") * pl.col("conversions")).sum() / spend.sum()
    )


_FIGURES = {
    "Spend, of fixed bids'": _of_fixed("spend_micros"),
    "Conversions, of fixed bids'": _of_fixed("conversions"),
    "Expected conversions, of fixed bids'": _of_fixed("expected_conversions"),
    "CPA, of target": pl.col("spend_micros").sum() / (pl.col("target_micros") * pl.col("conversions")).sum(),
    "Spend within 10% above target": _within_target(),
}


def _run(folder: Path, name: str, scenario: Scenario) -> pl.DataFrame:
    path = folder / f"{name}, seed {scenario.seed}, {scenario.days} days.parquet"
    if not path.exists():
        campaigns = usual_campaigns
        if name in TERMS:
            campaigns = partial(_broad, _run(folder, "Fixed bids", scenario), *TERMS[name])
        gc.set_threshold(50_000)  # MLflow's many lasting objects would be searched over and over
        with scratch_workspace() as workspace:
            truth = simulate(workspace, scenario, campaigns)
        days = truth.impressions.group_by("advertiser_id").agg(days=pl.col("day").n_unique())
        totals = truth.totals("advertiser_id").join(days, on="advertiser_id")
        totals.with_columns(run=pl.lit(name), seed=scenario.seed).write_parquet(path)
    return pl.read_parquet(path)


def _target_micros() -> pl.Expr:
    return (pl.col("spend_micros") / pl.col("expected_conversions")).alias("target_micros")


def _broad(fixed: pl.DataFrame, budget: float, slack: float, shop: Shop) -> Tables:
    own = fixed.filter(advertiser_id=shop.id)
    target, daily = own.select(_target_micros(), pl.col("spend_micros") / pl.col("days")).row(0)
    terms = {"target_cpa": round(slack * target / 1e6, 2), "daily_budget": round(budget * daily / 1e6, 2)}
    return {f"{shop.id}-broad": {"goal": "broad", **terms}}


def _beside_fixed(run: pl.DataFrame, fixed: pl.DataFrame) -> pl.DataFrame:
    target = (_target_micros() * TERMS[run["run"][0]][1] / 10_000).round() * 10_000
    return run.join(fixed.with_columns(target), on="advertiser_id", suffix="_fixed")


if __name__ == "__main__":
    typer.run(main)
