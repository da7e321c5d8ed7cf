"""Simulated experiments with and without Conversion-Prospecting, Trending-Prospecting and translation.

Each seed is one closed-loop run with four buckets: one has everything, and each other lacks one thing.
"""

import gc
import json
import logging
import os
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
import typer
from scipy import stats

from benchmarks.measuring import scratch_workspace
from dpa_core import clock
from dpa_core.campaigns.advertisers import DPA_TYPES
from dpa_core.reporting import build_report
from dpa_core.simulation.scenario import Scenario
from dpa_core.simulation.shops import Shop, Tables, usual_campaigns
from dpa_core.simulation.truth import Truth
from dpa_tasks.simulation.loop import simulate

WITHOUT = {
    "no-conversion": "Conversion-Prospecting",
    "no-trending": "Trending-Prospecting",
    "no-translation": "Translation",
}
EXPERIMENT = """
[experiment]
id = "prospecting"
control = "all"
buckets.all.share = 0.4
buckets.no-translation = { share = 0.2, models.translation = "none" }
""" + "".join(
    f"buckets.no-{name} = {{ share = 0.2, dpa_types = {sorted({*DPA_TYPES['broad']} - {name})} }}\n"
    for name in ("conversion", "trending")
)

Result = dict[str, Any]


def main(
    folder: Annotated[Path, typer.Argument(help="Keeps each seed's result, so that a run can be resumed.")],
    seeds: int = 5,
    first_seed: int = 0,
    days: int = 14,
    requests_per_hour: int = 300,
    train_every_hours: int = 24,
    uncapped: Annotated[
        bool, typer.Option(help="Let Conversion-Prospecting bid up to 3 times the usual.")
    ] = False,
    jobs: int = 2,
) -> None:
    size = {"days": days, "requests_per_hour": requests_per_hour, "train_every_hours": train_every_hours}
    scenarios = [Scenario(seed=first_seed + turn, **size) for turn in range(seeds)]
    folder.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("POLARS_MAX_THREADS", "1")  # the seeds share the cores
    with ProcessPoolExecutor(jobs, get_context("spawn"), max_tasks_per_child=1) as pool:
        results = list(pool.map(partial(result_of, folder, uncapped), scenarios))

    print(
        f"Simulated: {days} days at {requests_per_hour} requests an hour, with the click model trained every "
        f"{train_every_hours} hours.\nA seed's 95% intervals are its report's, and a mean's are over seeds."
    )
    for bucket, name in WITHOUT.items():
        figures = {
            "Spend lift, %": "spend",
            "Delivery lift, %": "delivery",
            "Happiness by bucket, %": "bucket",
        }
        if bucket == "no-conversion":
            figures["Conversion happiness, %"] = "conversion"
        show_figures(f"{name}: with it, over without it", results, bucket, figures)
    show_prospecting(results)
    show_newcomers(results)
    show_table(
        "The runs",
        ["Seed", "Requests", "Conversions", "Advertisers with 100", "Held or refused", "CPU s"],
        ([each["seed"], *each["size"], len(each["troubles"]), round(each["seconds"])] for each in results),
    )


def result_of(folder: Path, uncapped: bool, scenario: Scenario) -> Result:
    size = f"{scenario.days}d-{scenario.requests_per_hour}r-{scenario.train_every_hours}h"
    path = folder / f"seed-{scenario.seed}-{size}{'-uncapped' * uncapped}.json"
    if not path.exists():
        logging.basicConfig(format=f"Seed {scenario.seed}: %(message)s")
        logging.getLogger("dpa_tasks.simulation").setLevel(logging.INFO)
        gc.set_threshold(50_000)  # MLflow's many lasting objects would be searched over and over
        with scratch_workspace(EXPERIMENT) as workspace:
            truth = simulate(workspace, scenario, uncapped_campaigns if uncapped else usual_campaigns)
            with clock.stopped_at(truth.end):
                reports = {
                    bucket: build_report(workspace, truth.start, truth.end, control=bucket, test="all")
                    for bucket in WITHOUT
                }
        truth.impressions.write_parquet(path.with_suffix(".impressions.parquet"))
        truth.shadows.write_parquet(path.with_suffix(".shadows.parquet"))
        conversions = truth.totals("advertiser_id")["conversions"]
        result: Result = {
            "seed": scenario.seed,
            "prospecting": prospecting(truth),
            "newcomers": newcomers(truth),
            "size": [
                reports["no-trending"].performance.requests,
                conversions.sum(),
                (conversions >= 100).sum(),
            ],
            "troubles": truth.troubles,
            "seconds": time.process_time(),
        }
        for bucket, report in reports.items():
            assert report.experiment
            (comparison,) = report.experiment.comparisons
            result[bucket] = {
                "spend": asdict(comparison.lifts.spend),
                "delivery": asdict(comparison.lifts.delivery),
                "bucket": percent(asdict(comparison.happiness.share)),
                "conversion": percent(asdict(report.conversion_happiness.share)),
            }
        path.write_text(json.dumps(result, indent=1))
    return dict(json.loads(path.read_text()))


def uncapped_campaigns(shop: Shop) -> Tables:
    """The usual bid caps most of pCONV · tCPA, which keeps the CPA low however wrong pCONV is."""
    campaigns = usual_campaigns(shop)
    campaigns[f"{shop.id}-prospecting"]["dpa_types"] = ["search", "location", "trending"]
    groups = {
        f"{kind}-conversion": {"product_set": kind, "bid": round(3 * shop.bid, 2)} for kind in shop.kinds
    }
    own = {"goal": "prospecting", "dpa_types": ["conversion"], "daily_budget": round(shop.daily_budget, 2)}
    return campaigns | {f"{shop.id}-conversion": own | {"product_groups": groups}}


def prospecting(truth: Truth) -> dict[str, float]:
    own = truth.totals("dpa_type").filter(dpa_type="conversion").drop("dpa_type").sum().row(0, named=True)
    won = dict.fromkeys(("dpa", "oracle", "conversion oracle"), 0.0) | dict(truth.prospecting().rows())
    capped = truth.impressions.filter(dpa_type="conversion", price_micros=pl.col("group_bid_micros"))
    return own | won | {"capped_clicks": capped["clicked"].sum()}


def newcomers(truth: Truth) -> list[list[Any]]:
    """Each one's impressions on its pixel's first day, on the next, and those of them that were trending."""
    rows = []
    for name, since in truth.pixel_starts.items():
        own = truth.impressions.filter(advertiser_id=name)
        first, second = (
            own.filter(pl.col("time") // clock.DAY == since // clock.DAY + day) for day in (0, 1)
        )
        began = [clock.iso(time) if time else "never" for time in (since, own["time"].first())]
        rows.append([name, *began, first.height, second.height, second.filter(dpa_type="trending").height])
    return rows


def percent(figure: dict[str, Any]) -> dict[str, float | None]:
    return {name: None if figure[name] is None else 100 * figure[name] for name in ("value", "low", "high")}


def show_figures(title: str, results: Sequence[Result], bucket: str, figures: dict[str, str]) -> None:
    rows = [[each["seed"], *(interval(**each[bucket][key]) for key in figures.values())] for each in results]
    means = [mean(each[bucket][key]["value"] for each in results) for key in figures.values()]
    show_table(title, ["Seed", *figures], [*rows, ["Mean", *means]])


def show_prospecting(results: Sequence[Result]) -> None:
    ratios = {
        "CPA / target, observed, %": ("spend_micros", "worth_micros"),
        "CPA / target, expected, %": ("spend_micros", "expected_worth_micros"),
        "Clicks at the cap, %": ("capped_clicks", "clicks"),
        "Of the oracle's conversions, %": ("dpa", "oracle"),
        "Of the conversion oracle's, %": ("dpa", "conversion oracle"),
    }
    seeds = {each["seed"]: each["prospecting"] for each in results}
    pooled = {key: sum(own[key] for own in seeds.values()) for key in results[0]["prospecting"]}
    rows = [
        [
            seed,
            own["conversions"],
            *(interval(100 * own[a] / own[b] if own[b] else None) for a, b in ratios.values()),
        ]
        for seed, own in (seeds | {"Pooled": pooled}).items()
    ]
    means = [mean(100 * own[a] / own[b] for own in seeds.values() if own[b]) for a, b in ratios.values()]
    show_table("Conversion-Prospecting", ["Seed", "Conversions", *ratios], [*rows, ["Mean", "", *means]])


def show_newcomers(results: Sequence[Result]) -> None:
    show_table(
        "Advertisers with no ad history",
        [
            "Seed",
            "Advertiser",
            "Pixel starts",
            "First impression",
            "That day",
            "The next day",
            "Of those, trending",
        ],
        ([each["seed"], *row] for each in results for row in each["newcomers"]),
    )


def mean(values: Iterable[float | None]) -> str:
    """With Student's interval, over the seeds that have a value."""
    known = [value for value in values if value is not None]
    if len(known) < 2:
        return interval(next(iter(known), None))
    middle, reach = float(np.mean(known)), stats.t.ppf(0.975, len(known) - 1) * stats.sem(known)
    return interval(middle, middle - reach, middle + reach)


def interval(value: float | None, low: float | None = None, high: float | None = None, **_: object) -> str:
    if value is None:
        return "undefined"
    return f"{value:.1f}" + ("" if low is None else f" ({low:.1f} to {high:.1f})")


def show_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for cells in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    typer.run(main)
