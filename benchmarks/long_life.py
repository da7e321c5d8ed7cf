"""Months of simulated 15-minute windows in one process, on a simulated clock, with daily maintenance."""

import time
from dataclasses import dataclass, field
from statistics import median
from typing import Annotated
from unittest.mock import patch

import polars as pl
import typer

from benchmarks.measuring import scratch_workspace
from dpa_core import clock
from dpa_core.clock import DAY, MINUTE, to_datetime
from dpa_core.errors import DpaError
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.simulation.traffic import Market
from dpa_core.workspace import Workspace
from dpa_tasks import pipeline
from dpa_tasks.maintenance import maintain
from dpa_tasks.registry.tracking import Tracking

_WINDOW = 15 * MINUTE
_WINDOWS_A_DAY = 96
_STORES = ("mlflow.db", "mlartifacts", "checkpoints", "data_docs", "events", "dpa.db")
_TABLE_ROWS = 15


@dataclass
class _Period:
    """Seconds that each call took."""

    runs: list[float] = field(default_factory=list)
    maintenance: list[float] = field(default_factory=list)


def main(
    days: int = 90,
    runs_per_day: Annotated[
        int, typer.Option(min=1, max=_WINDOWS_A_DAY, help="96 is the DAG's schedule.")
    ] = 1,
    per_window: int = 25,
    event_days: int = 30,
) -> None:
    start = (clock.now() // DAY + 1) * DAY
    traffic = Market(opens_at=start).traffic(start, start + days * DAY, 4 * per_window).by_kind()
    del traffic["pixel"], traffic["searches"]
    print(
        f"{days} simulated days: {days * _WINDOWS_A_DAY:,} windows, "
        f"{traffic['impressions'].height:,} impressions, with their clicks and conversions.\n"
        f"Click runs a day: {runs_per_day} (the DAG has {_WINDOWS_A_DAY}), each after loading the "
        "windows since the last.\nThen one conversion run, and maintenance. There is no Airflow and no "
        f"lookalike model.\nRetention is the default, with event_days = {event_days}. Replaced event files "
        "go at once, not a day later.\nTimes are medians since the row before. Sizes are in MiB, after "
        "maintenance.\n"
    )
    print(
        *(
            f"{name:>11}"
            for name in ("day", "click run s", "maintain s", "versions", "MLflow runs", *_STORES, "all")
        )
    )
    now, refusals, period = start, 0, _Period()
    with (
        scratch_workspace(f"[retention]\nevent_days = {event_days}") as workspace,
        patch.object(clock, "now", lambda: now),
    ):
        for day in range(days):
            for run in range(runs_per_day):
                begin, end = (
                    start + day * DAY + _WINDOWS_A_DAY * n // runs_per_day * _WINDOW for n in (run, run + 1)
                )
                now = end + _WINDOW
                _load(workspace, traffic, begin, end)
                began = time.perf_counter()
                refusals += _is_refused(workspace, "click", end)
                period.runs.append(time.perf_counter() - began)
            refusals += _is_refused(workspace, "conversion", end)
            began = time.perf_counter()
            maintain(workspace)
            period.maintenance.append(time.perf_counter() - began)
            if (day + 1) % -(-days // _TABLE_ROWS) == 0 or day + 1 == days:
                _print_row(workspace, day + 1, period)
                period = _Period()
        head = workspace.ledger("click").head()
        assert head is not None
        print(
            f"\nThe click model learned {head.events:,} impressions, is in generation {head.generation} "
            f"and holds {len(head.position.held)} windows. The gate refused {refusals} versions."
        )


def _load(workspace: Workspace, traffic: dict[str, pl.DataFrame], begin: int, end: int) -> None:
    for kind, events in traffic.items():
        due = events.filter(pl.col("timestamp").dt.epoch("us").is_between(begin, end, closed="left"))
        if due.height:
            ingest_frame(workspace.events, kind, due)


def _is_refused(workspace: Workspace, model: str, until: int) -> bool:
    try:
        pipeline.run(workspace, model, to_datetime(until))
    except DpaError as error:
        if "was refused" not in str(error):
            raise
        return True
    return False


def _print_row(workspace: Workspace, day: int, period: _Period) -> None:
    tracking = Tracking.connect(workspace)
    experiments = [tracking.experiment(model) for model in ("click", "conversion")]
    counts = (
        len(tracking.client.search_model_versions()),
        len(tracking.client.search_runs(experiments, max_results=50_000)),
    )
    sizes = [_mebibytes(workspace, name) for name in (*_STORES, ".")]
    times = [median(period.runs), median(period.maintenance)]
    cells = [day, *(f"{each:.2f}" for each in times), *counts, *(f"{size:.1f}" for size in sizes)]
    print(*(f"{cell:>11}" for cell in cells), flush=True)


def _mebibytes(workspace: Workspace, name: str) -> float:
    root = workspace.home / name
    return sum(path.stat().st_size for path in (root, *root.rglob("*")) if path.is_file()) / 2**20


if __name__ == "__main__":
    typer.run(main)
