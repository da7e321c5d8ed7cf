"""On one real cluster of two executor processes. benchmarks/spark.py does the same at a larger size."""

import sys
from contextlib import ExitStack
from itertools import count

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from benchmarks.executors import kill_an_executor
from benchmarks.planted import planted
from dpa_core.errors import Unavailable
from dpa_core.partitioned import slices, tutor
from dpa_core.partitioned.settings import SparkSettings
from dpa_core.workspace import Workspace
from dpa_tasks import pipeline, spark
from tests.scenario import WINDOW, advance, at, configure, load, snapshot_of
from tests.servers.postgres import PASSWORD
from tests.servers.programs import extra, program
from tests.user_logs import examples_both_ways, load_users

MASTER = "local-cluster[2,1,1024]"
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
UNTUNED = "[models.click]\ntune = false\n"
PLANTED = """
[models.click]
user_features = ["segment", "age_group", "section"]
product_features = ["product_set_id", "product_id"]
"""


@pytest.fixture(scope="module", autouse=True)
def context():
    extra("spark", "pyspark")
    program("java")
    from dpa_tasks.spark.session import spark_context

    conf = {f"spark.{part}.extraJavaOptions": QUICK_JVM for part in ("driver", "executor")}
    with ExitStack() as holder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        yield spark_context(SparkSettings(master=MASTER, conf=conf), holder)


def on_spark(partitions):
    return f'[spark]\nmaster = "{MASTER}"\npartitions = {partitions}\n'


@pytest.fixture(scope="module")
def stream():
    return planted(200_000, seed=0)


@pytest.fixture(scope="module")
def train(stream, tmp_path_factory):
    """Gives the held-out scores of a new chain."""
    names = {"age": "age_group", "set": "product_set_id", "product": "product_id"}
    frame = stream.frame.rename(names)

    def scores(settings, cut=180_000):
        workspace = configure(Workspace.create(tmp_path_factory.mktemp("workspace")), PLANTED + settings)
        times = np.arange(cut) * (WINDOW // cut)
        load(
            workspace,
            "impressions",
            frame[:cut].with_columns(timestamp=times, clicked=stream.labels[:cut] > 0),
        )
        head = advance(workspace, "click", WINDOW)
        assert (head.events, head.positives) == (cut, stream.labels[:cut].sum())
        assert not [file for file in workspace.files.walk("checkpoints") if head.checkpoint not in file.name]
        return snapshot_of(workspace, "click").score(frame[-stream.held_out :])

    return scores


def test_two_partitions_keep_the_lift_with_tuning(stream, train):
    assert stream.lift_of(train(on_spark(2))) > 0.95 * stream.lift_of(train("")) > 0.05


def test_sixteen_partitions_keep_the_lift(stream, train):
    untuned = "tune = false\n"
    assert stream.lift_of(train(untuned + on_spark(16))) > 0.95 * stream.lift_of(train(untuned)) > 0.05


def test_executors_derive_the_same_history_from_postgresql_and_s3(
    context, shared_workspace, s3_server, monkeypatch
):
    monkeypatch.setattr(slices, "FEWEST_ROWS", 500)
    shared_workspace = configure(shared_workspace, UNTUNED)
    load_users(shared_workspace, 2000, windows=1)
    run_id = pipeline.validate(shared_workspace, "click", at(WINDOW))
    workspace = configure(shared_workspace, UNTUNED + on_spark(2))
    # As if the executors' machines had them.
    monkeypatch.setattr(
        context, "environment", context.environment | s3_server.environment | {"PGPASSWORD": PASSWORD}
    )

    with spark.sharing_spark():
        alone, dealt = examples_both_ways(workspace, run_id, spark._cluster(workspace))
    assert alone["ctr_advertiser_top"].n_unique() > 2
    assert_frame_equal(dealt.drop("_partition"), alone, check_row_order=False, check_exact=True)
    pipeline.train(workspace, run_id)
    assert workspace.ledger("click").head().events == 2000
    assert PASSWORD not in context.getConf().toDebugString() + repr(spark.Address.of(workspace))


def test_an_executors_error_is_one_line_and_nothing_is_lost(workspace):
    load(workspace, "impressions", timestamp=range(10), clicked=False)
    workspace = configure(workspace, UNTUNED + on_spark(2))
    run_id = pipeline.validate(workspace, "click", at(WINDOW))
    (file,) = (workspace.home / "events" / "impressions").rglob("*.parquet")
    aside = file.rename(file.with_suffix(".aside"))
    with pytest.raises(Unavailable, match=r"^A Spark job failed: An event file is missing[^\n]+$"):
        pipeline.train(workspace, run_id)
    aside.rename(file)
    pipeline.train(workspace, run_id)
    assert workspace.ledger("click").head().events == 10


def test_a_killed_executor_changes_nothing(train, monkeypatch):
    undisturbed = train(on_spark(2), 3000)
    merges, merge, killed = count(), tutor.merge, []

    def merge_and_kill(*arguments):
        if next(merges) == 0:  # other candidates are training now
            killed.append(kill_an_executor())
        merge(*arguments)

    monkeypatch.setattr(tutor, "merge", merge_and_kill)
    np.testing.assert_array_equal(train(on_spark(2), 3000), undisturbed)
    assert killed
