"""The click model on a `local-cluster` of two executors, beside one process. All data is simulated.

python -m benchmarks.spark lift [--events N]     held-out lift, and a killed executor
python -m benchmarks.spark costs [--events N]    CPU seconds by stage, in the paper's shape
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks import paper_shape
from benchmarks.executors import cpu_seconds, kill_an_executor
from benchmarks.measuring import scratch_workspace
from benchmarks.planted import Stream, planted
from dpa_core.clock import DAY, MINUTE, to_datetime
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.models.checkpoint import Checkpoint
from dpa_core.partitioned import dealing, tutor
from dpa_core.partitioned.cluster import read_notes
from dpa_core.workspace import Workspace
from dpa_tasks import pipeline
from dpa_tasks.spark import sharing_spark

WINDOW = 15 * MINUTE
PLANTED = """
[models.click]
user_features = ["segment", "age_group", "section"]
product_features = ["product_set_id", "product_id"]
"""
UNTUNED = "[models.click]\ntune = false\n"


def on_spark(partitions: int) -> str:
    return f'[spark]\nmaster = "local-cluster[2,1,1024]"\npartitions = {partitions}\n'


def held_out_scores(stream: Stream, settings: str) -> np.ndarray:
    """The stream is one window, of 50,000 users, and the model starts from nothing."""
    frame = stream.frame.rename({"age": "age_group", "set": "product_set_id", "product": "product_id"})
    frame, cut = frame.with_columns(advertiser_id=pl.lit("shop")), len(frame) - stream.held_out
    log = frame[:cut].with_columns(
        timestamp=pl.Series(paper_shape.START + np.arange(cut) * (WINDOW // cut)).cast(
            pl.Datetime("us", "UTC")
        ),
        user_id=np.random.default_rng(0).integers(50_000, size=cut),
        clicked=stream.labels[:cut] > 0,
    )
    with scratch_workspace(PLANTED + "similarity_features = []\n" + settings) as workspace:
        ingest_frame(workspace.events, "impressions", log)
        pipeline.train(
            workspace, pipeline.validate(workspace, "click", to_datetime(paper_shape.START + WINDOW))
        )
        head, offset = workspace.ledger("click").head(), workspace.settings.models.click.offset
        return Checkpoint.load(workspace.files, head.checkpoint, offset).model.scorer().score(frame[cut:])


def lift(events: int) -> None:
    stream = planted(events, seed=0)
    alone = stream.lift_of(held_out_scores(stream, ""))
    print(f"One process: a lift of {alone:.4f} nats an event", flush=True)
    scores = {}
    for partitions in (16, 2):
        scores[partitions] = held_out_scores(stream, on_spark(partitions))
        print(f"{partitions} partitions: {stream.lift_of(scores[partitions]) / alone:.1%} of it", flush=True)

    merges, merge = count(), tutor.merge

    def merge_and_kill(*arguments: Any) -> None:
        if next(merges) == 0:  # other candidates are training now
            print(f"Killed the executor with process id {kill_an_executor()}")
        merge(*arguments)

    with patch.object(tutor, "merge", merge_and_kill):
        print("Scores are bit-equal:", np.array_equal(held_out_scores(stream, on_spark(2)), scores[2]))


def load_window(workspace: Workspace, events: int, days_earlier: int, derived: bool) -> None:
    """Clicks come in a file of their own."""
    logged = pl.concat(paper_shape.window(events, days_earlier))
    impressions, clicks = paper_shape.without_history(logged, 250_000, np.random.default_rng(days_earlier))
    if not derived:
        impressions = logged.drop("clicked").with_columns(impressions["user_id"])
    ingest_frame(workspace.events, "impressions", impressions)
    ingest_frame(workspace.events, "clicks", clicks)


@contextmanager
def metered(seconds: Counter[str], stage: str) -> Iterator[None]:
    """Less the stages inside it."""
    before = cpu_seconds() - seconds.total()
    yield
    seconds[stage] += cpu_seconds() - seconds.total() - before


def run_by_stage(workspace: Workspace, days_earlier: int) -> dict[str, float]:
    seconds: Counter[str] = Counter()
    rounds = count()

    def meter(owner: Any, name: str, stage: str, then: Callable[[Any], object] = id) -> Any:
        work = getattr(owner, name)

        def timed(*arguments: Any) -> Any:
            with metered(seconds, stage):
                then(result := work(*arguments))
            return result

        return patch.object(owner, name, timed)

    with metered(seconds, "validation"):
        run_id = pipeline.validate(
            workspace, "click", to_datetime(paper_shape.START - days_earlier * DAY + WINDOW)
        )
    with (
        meter(dealing, "_label", "labels", read_notes),  # reading the notes makes Spark do a stage now
        meter(tutor, "deal", "features", read_notes),
        meter(tutor._Course, "_round", "rounds", lambda _: next(rounds)),
        meter(tutor, "merge", "merges"),
        metered(seconds, "the rest"),
    ):
        pipeline.train(workspace, run_id)
    return {"in all": seconds.total(), **seconds, "count of rounds": next(rounds)}


def costs(events: int) -> None:
    """After a first window come two of 2,000 events, which cost only what is fixed, and a full one."""
    for derived in (False, True):
        print("History derived:" if derived else "History logged:")
        with scratch_workspace(UNTUNED) as alone:
            load_window(alone, events, 3, derived)
            print(f"  one process, {events:,} events: {run_by_stage(alone, 3)['in all']:.1f} s", flush=True)
            (alone.home / "dpa.toml").write_text(UNTUNED + on_spark(2) + "rounds = 1\n")
            workspace = Workspace.open(alone.home)
            for days_earlier, size in ((2, 2000), (1, 2000), (0, events)):
                load_window(workspace, size, days_earlier, derived)
                stages = run_by_stage(workspace, days_earlier)
                print(
                    f"  Spark, {size:,} events:",
                    {name: round(own, 1) for name, own in stages.items()},
                    flush=True,
                )
            head = workspace.ledger("click").head()
            assert head.events == 2 * events + 4000
            print(f"  model: {sum(file.size for file in workspace.files.walk(head.checkpoint)) / 1e6:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["lift", "costs"])
    parser.add_argument("--events", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with sharing_spark():
        for part in arguments.parts:
            {"lift": lift, "costs": costs}[part](arguments.events)
