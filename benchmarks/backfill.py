"""Backfills dpa_click under the real scheduler, and compares each champion with that of one clean run.

The traffic is simulated. Runs are triggered all the while, to stand in for a schedule faster than the DAG's.
"""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import polars as pl
import typer

from benchmarks.measuring import scratch_workspace
from dpa_core import clock
from dpa_core.chain.planning import floor_to
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.simulation.traffic import Market
from dpa_core.workspace import Workspace
from dpa_tasks import pipeline
from dpa_tasks.registry.models import load_champion
from dpa_tasks.registry.tracking import Tracking
from tests.end_to_end.stack import Dpa, served

WINDOW = 15 * clock.MINUTE
IMPRESSIONS_PER_HOUR = 8000
_CONCURRENT_RUNS = 10
_TRIGGER_SECONDS = 120


class Phase(StrEnum):
    HISTORY = "history"
    LATE = "late"
    RETRACTION = "retraction"


@dataclass(frozen=True)
class Result:
    scores: list[float]
    clean_scores: list[float]
    states: list[str]
    """Of the backfill's runs."""
    seconds: float
    other_seconds: list[float]
    """From due to done, for each scheduled or triggered run meanwhile."""

    def __str__(self) -> str:
        return (
            f"the same scores as one clean run: {self.scores == self.clean_scores}; "
            f"{self.states.count('success')} of {len(self.states)} runs green in {self.seconds:.0f} s; "
            f"the slowest of {len(self.other_seconds)} other runs took {max(self.other_seconds):.0f} s"
        )


class Drill:
    """A log that lacks some impressions, which come late, and has a batch of others, to be retracted."""

    def __init__(self, dpa: Dpa, windows: int) -> None:
        self.dpa, self.workspace = dpa, Workspace.open(dpa.home)
        self.end = floor_to(clock.now(), clock.DAY) - 2 * clock.DAY
        self.start = self.end - windows * WINDOW
        self.market = Market(products=30, users=5000, opens_at=self.start)
        traffic = self.market.traffic(self.start, self.end, IMPRESSIONS_PER_HOUR)
        self._clicks, self._probe = traffic.clicks, traffic.impressions.head(500).cast(pl.String)
        row = pl.int_range(pl.len())
        rare = (row > pl.len() // 3) & ~pl.col("event_id").is_in(traffic.clicks["impression_id"].implode())
        late, bad = (rare & (row % 100 == remainder) for remainder in (0, 1))
        self._good, self._late, self._bad = (
            traffic.impressions.filter(each) for each in (~late & ~bad, late, bad)
        )
        self._standing: list[pl.DataFrame] = []
        self._bad_batch = 0

    def load(self) -> None:
        self._standing = [self._good, self._bad]
        self._fill(self.workspace)
        self._bad_batch = self.workspace.events.newest_batch()

    def run(self, phase: Phase) -> Result:
        """Changes the data as the phase says, and backfills all of it. The history is loaded in any case."""
        self.dpa.wait_for(lambda: all(b["completed_at"] for b in self._backfills()))  # one at a time
        if not self._standing:
            self.load()
            if phase != Phase.HISTORY:
                self.dpa.wait_for(self.dpa.trigger("click"))
        if phase == Phase.LATE:
            ingest_frame(self.workspace.events, "impressions", self._late)
            self._standing.append(self._late)
        elif phase == Phase.RETRACTION:
            self.dpa.run("retract", str(self._bad_batch), "--no-rebuild").check_returncode()
            self._standing = [each for each in self._standing if each is not self._bad]

        began = datetime.now(UTC)
        self._backfill("none" if phase == Phase.HISTORY else "completed")
        runs = [run for run in self.dpa.runs("click") if run["end_date"] and _time(run, "end_date") > began]
        ours = [run for run in runs if run["run_type"] == "backfill"]
        others = [run for run in runs if run["run_type"] != "backfill"]
        return Result(
            self.scores(self.workspace),
            self._clean_scores(),
            [run["state"] for run in ours],
            (max(_time(run, "end_date") for run in ours) - began).total_seconds(),
            [(_time(run, "end_date") - _time(run, "run_after")).total_seconds() for run in others],
        )

    def scores(self, workspace: Workspace) -> list[float]:
        return list(load_champion(Tracking.connect(workspace), "click").score(self._probe))

    def _backfills(self) -> list[dict[str, Any]]:
        return list(self.dpa.airflow("backfills?dag_id=dpa_click")["backfills"])

    def _backfill(self, reprocess: str) -> None:
        ledger = self.workspace.ledger("click")
        before = ledger.head()
        request = {
            "dag_id": "dpa_click",
            "from_date": clock.iso(self.start),
            "to_date": clock.iso(self.end - WINDOW),  # the start of the last window
            "reprocess_behavior": reprocess,
            "max_active_runs": _CONCURRENT_RUNS,
        }
        self.dpa.airflow("backfills", request)
        # The first triggered run would do all the work, so the backfill gets a start on it.
        self.dpa.wait_for(lambda: ledger.head() != before or not self._is_running())
        due = 0.0
        while not due or self._is_running():
            if time.monotonic() > due:
                self.dpa.trigger("click")
                due = time.monotonic() + _TRIGGER_SECONDS
            time.sleep(2)

    def _is_running(self) -> bool:
        return bool(self.dpa.airflow("dags/dpa_click/dagRuns?state=queued&state=running&limit=1")["dag_runs"])

    def _fill(self, workspace: Workspace) -> None:
        ingest_frame(workspace.events, "clicks", self._clicks)  # first, or a run might hold the windows
        for impressions in self._standing:
            ingest_frame(workspace.events, "impressions", impressions)

    def _clean_scores(self) -> list[float]:
        with scratch_workspace() as clean:
            self._fill(clean)
            pipeline.run(clean, "click", datetime.now(UTC))
            return self.scores(clean)


def _time(run: dict[str, Any], name: str) -> datetime:
    return datetime.fromisoformat(run[name])


def main(
    windows: Annotated[int, typer.Option(min=3, help="Of 15 minutes: one run each.")] = 192,
    phase: Annotated[list[Phase] | None, typer.Option(help="Repeat it for several. Default: all.")] = None,
) -> None:
    with TemporaryDirectory() as folder, served("up", Workspace.create(Path(folder, "home")).home) as dpa:
        dpa.finished_run("click")
        drill = Drill(dpa, windows)
        for each in Phase:
            if not phase or each in phase:
                print(f"{each}: {drill.run(each)}", flush=True)


if __name__ == "__main__":
    typer.run(main)
