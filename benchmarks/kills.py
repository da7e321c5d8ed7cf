"""Kills ingest and training at random moments, and compares the champions with undisturbed ones."""

import multiprocessing
import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import typer

from benchmarks.measuring import scratch_workspace
from benchmarks.paper_shape import START
from dpa_core.clock import HOUR, to_datetime
from dpa_core.simulation.traffic import Market
from dpa_core.workspace import RECIPES, Workspace
from dpa_tasks import pipeline
from dpa_tasks.ingest import ingest_file
from dpa_tasks.registry.models import load_champion
from dpa_tasks.registry.tracking import Tracking

_PERIOD = 6 * HOUR
_PRELOADED = ["benchmarks.kills", "dpa_tasks.validation.data_docs", "dpa_tasks.registry.run_log"]


def main(kills: int = 200, seed: int = 0) -> None:
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(_PRELOADED)
    market, chance = Market(products=30, users=1000, opens_at=START), random.Random(seed)
    with scratch_workspace() as disturbed, scratch_workspace() as clean, TemporaryDirectory() as folder:
        killed, period, longest = 0, 0, 1.0
        while killed < kills or period < 5:
            files = _write_files(market, period, Path(folder))
            finished = False
            while not finished:
                process = processes.Process(target=_load_and_train, args=(disturbed.home, files, period))
                process.start()
                started = time.perf_counter()
                process.join(chance.uniform(0, longest) if killed < kills else None)
                if finished := process.exitcode is not None:
                    assert process.exitcode == 0, "a run failed after a kill"
                    longest = 1.2 * (time.perf_counter() - started)
                else:
                    process.kill()
                    process.join()
                    killed, longest = killed + 1, 1.1 * longest
            for kind, path in files.items():
                ingest_file(clean, kind, path)
            for model in RECIPES:
                pipeline.train(
                    clean, pipeline.validate(clean, model, to_datetime(START + (period + 1) * _PERIOD))
                )
            period += 1

        probe = market.traffic(START, START + HOUR, 500).impressions.cast(pl.String)
        print(f"\n{killed} kills over {period} periods of six simulated hours")
        for model in RECIPES:
            pipeline.run(clean, model, to_datetime(START))
            ours, theirs = (_result(workspace, model, probe) for workspace in (disturbed, clean))
            print(f"{model}: {ours[0]:,} events; the same counts and scores as undisturbed: {ours == theirs}")


def _write_files(market: Market, period: int, folder: Path) -> dict[str, Path]:
    files = {}
    for kind, events in (
        market.traffic(START + period * _PERIOD, START + (period + 1) * _PERIOD, 300).by_kind().items()
    ):
        files[kind] = folder / f"{kind}-{period}.csv"
        events.write_csv(files[kind])
    return files


def _load_and_train(home: Path, files: dict[str, Path], period: int) -> None:
    workspace = Workspace.open(home)
    for kind, path in files.items():
        ingest_file(workspace, kind, path)
    for model in RECIPES:
        pipeline.run(workspace, model, to_datetime(START + (period + 1) * _PERIOD))


def _result(workspace: Workspace, model: str, probe: pl.DataFrame) -> tuple[int, int, list[float]]:
    head = workspace.ledger(model).head()
    assert head is not None
    return (
        head.events,
        head.positives,
        load_champion(Tracking.connect(workspace), model).score(probe).tolist(),
    )


if __name__ == "__main__":
    typer.run(main)
