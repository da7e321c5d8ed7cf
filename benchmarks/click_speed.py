"""The kernel, `dpa run click` and `dpa ingest` beside Vowpal Wabbit, on one simulated window."""

import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import typer

from benchmarks.measuring import dpa, measure, scratch_workspace
from benchmarks.paper_shape import (
    PRODUCT_FEATURES,
    START,
    USER_FEATURES,
    as_vowpal_wabbit,
    window,
    without_history,
)
from dpa_core.clock import DAY, MINUTE, iso
from dpa_core.features.logged import prepare
from dpa_core.models.click import ClickSettings
from dpa_core.offset.model import OffsetModel
from dpa_core.offset.settings import FeatureSet
from dpa_core.workspace import Workspace

# The library's driver is the command line's: a parsing thread beside a learning thread, with no Python.
# Its default table (-b 18) is its fastest here, at no cost in log loss; its default step is too large.
_VOWPAL_WABBIT = """
import sys, vowpalwabbit
learner = vowpalwabbit.Workspace(f"-d {sys.argv[1]} {sys.argv[2]} --loss_function logistic --quiet")
assert learner.get_weighted_examples() == int(sys.argv[4])
open(sys.argv[3], "w").write(str(learner.get_sum_loss() / learner.get_weighted_examples()))
"""
_PAIRS, _LINEAR = "-q up -l 0.05", "-l 0.1"
_FEATURES = FeatureSet(tuple(USER_FEATURES), tuple(PRODUCT_FEATURES))
_UNTUNED = "[models.click]\ntune = false"
_EARLIER_DAYS = (6, 5, 4, 3)
"""Within every look-back, and before validation's baseline, beside which the window would be a flood."""


@dataclass(frozen=True)
class Timing:
    events: int
    seconds: float
    gibibytes: float | None = None
    log_loss: float | None = None


def main(events: int = 20_800_000, users: int = 5_000_000) -> None:
    with TemporaryDirectory() as folder:
        log, tenth, text = (Path(folder, name) for name in ("window.parquet", "tenth.parquet", "window.vw"))
        _write(log, window(events))
        _write(tenth, _read(log, events // 10))
        with text.open("wb") as lines:
            for chunk in _read(log, events):
                as_vowpal_wabbit(chunk).write_csv(lines, include_header=False, quote_style="never")
        peer, linear = (_vowpal_wabbit(text, options, events) for options in (_PAIRS, _LINEAR))
        text.unlink()
        kernel = _kernel(log, events)
        *_, small = _ingest_and_run(tenth, events // 10)  # first, so that all is compiled for the others
        ingest, tuned, run = _ingest_and_run(log, events)
        derived = _run_with_history(log, events, users)

    both = Timing(events, ingest.seconds + run.seconds, max(ingest.gibibytes or 0, run.gibibytes or 0))
    settings, count = ClickSettings().offset, len(_FEATURES.user)
    size = count * (count - 1) // 2 * settings.pair_size + count * settings.solo_size
    print(f"\n{events:,} simulated events, D = {size}\n")
    print("| | Seconds | Events/s | Speed over the peer's | Peak GiB | Progressive log loss |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, timing in {
        "Vowpal Wabbit `-q up`": peer,
        "Vowpal Wabbit, linear": linear,
        "The kernel": kernel,
        "`dpa run click`, `tune = false`": run,
        "`dpa run click`": tuned,
        "`dpa ingest`, from Parquet": ingest,
        "Ingest and run, `tune = false`": both,
        "The run on a tenth of the events": small,
        f"The run with history derived for {users:,} users": derived,
    }.items():
        print(f"| {name} | {_cells(timing, peer)} |")
    print(f"\nTuning makes the run {tuned.seconds / run.seconds:.2f} times as long.")
    print(f"Ten times the events take {run.seconds / small.seconds:.1f} times as long.")


def _cells(timing: Timing, peer: Timing) -> str:
    speed = timing.events / timing.seconds
    memory = "" if timing.gibibytes is None else f"{timing.gibibytes:.2f}"
    loss = "" if timing.log_loss is None else f"{timing.log_loss:.5f}"
    ratio = speed * peer.seconds / peer.events
    return f"{timing.seconds:.1f} | {speed:,.0f} | {ratio:.2f} | {memory} | {loss}"


def _vowpal_wabbit(text: Path, options: str, events: int) -> Timing:
    loss = text.with_suffix(".loss")
    cost = measure(sys.executable, "-c", _VOWPAL_WABBIT, text, options, loss, events)
    return Timing(events, cost.seconds, cost.gibibytes, float(loss.read_text()))


def _kernel(log: Path, events: int) -> Timing:
    first, seconds = next(_read(log, 1)), 0.0
    compiling, model = (OffsetModel(_FEATURES, ClickSettings().offset) for _ in range(2))
    compiling.learn(prepare(first, _FEATURES.names), first["clicked"])
    for chunk in _read(log, events):
        batch = model.encode(prepare(chunk, _FEATURES.names), chunk["clicked"])
        start = time.perf_counter()
        model.train(batch)
        seconds += time.perf_counter() - start
    return Timing(events, seconds)


def _ingest_and_run(log: Path, events: int) -> tuple[Timing, Timing, Timing]:
    """The ingest, the run with tuning and the run without."""
    with scratch_workspace(_UNTUNED) as workspace:
        ingest = dpa(workspace, "ingest", "impressions", log)
        with _with_tuning(workspace) as copy:
            tuned = _run(copy, events)
        return Timing(events, ingest.seconds, ingest.gibibytes), tuned, _run(workspace, events)


def _run_with_history(log: Path, events: int, users: int) -> Timing:
    """The model has learned a quarter as many impressions in the week before, so it has a champion too."""
    random = np.random.default_rng(1)
    with scratch_workspace(_UNTUNED) as workspace:
        each_day = events // 4 // len(_EARLIER_DAYS)
        earlier = (chunk for days in _EARLIER_DAYS for chunk in window(each_day, days))
        _load(workspace, earlier, users, random)
        dpa(workspace, "run", "click", "--until", iso(START - DAY))
        _load(workspace, _read(log, events), users, random)
        return _run(workspace, events)


def _load(
    workspace: Workspace, chunks: Iterable[pl.DataFrame], users: int, random: np.random.Generator
) -> None:
    clicks = []

    def impressions() -> Iterator[pl.DataFrame]:
        for chunk in chunks:
            shown, clicked = without_history(chunk, users, random)
            clicks.append(clicked)
            yield shown

    for kind, events in ("impressions", impressions()), ("clicks", clicks):
        _write(workspace.home / "log.parquet", events)
        dpa(workspace, "ingest", kind, workspace.home / "log.parquet")


def _run(workspace: Workspace, events: int) -> Timing:
    cost = dpa(workspace, "run", "click", "--until", iso(START + 15 * MINUTE))
    ledger, champion = workspace.ledger("click"), workspace.versions("click").champion()
    assert champion and champion.head == ledger.head()
    metrics = ledger.lineage(champion.head, START)[-1].result.metrics
    assert metrics.events == events
    return Timing(events, cost.seconds, cost.gibibytes, metrics.log_loss)


@contextmanager
def _with_tuning(workspace: Workspace) -> Iterator[Workspace]:
    with TemporaryDirectory() as home:
        shutil.copytree(workspace.home, home, ignore=shutil.ignore_patterns("events"), dirs_exist_ok=True)
        Path(home, "events").symlink_to(workspace.home / "events")
        Path(home, "dpa.toml").write_text("")
        yield Workspace.open(Path(home))


def _write(log: Path, chunks: Iterable[pl.DataFrame]) -> None:
    tables = (chunk.to_arrow() for chunk in chunks)
    first = next(tables)
    with pq.ParquetWriter(log, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _read(log: Path, events: int, rows: int = 400_000) -> Iterator[pl.DataFrame]:
    """The log's first events, which are a fair sample of its window."""
    for first in range(0, events, rows):
        yield pl.scan_parquet(log).slice(first, min(rows, events - first)).collect()


if __name__ == "__main__":
    typer.run(main)
