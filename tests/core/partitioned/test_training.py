from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from pytest import mark, raises

from benchmarks.planted import planted
from dpa_core.partitioned import tutor
from dpa_core.partitioned.rounds import cut_step
from dpa_core.partitioned.settings import SparkSettings
from dpa_core.workspace import Workspace
from dpa_tasks import pipeline, spark
from tests.one_process_cluster import one_process_cluster
from tests.scenario import WINDOW, advance, at, configure, load, snapshot_of

CLICK = '[models.click]\nuser_features = ["segment", "section"]\n'
SPARK = '[spark]\nmaster = "local"\npartitions = 3\n'


def filled(workspace, settings, events=12_000, windows=3):
    stream, workspace = planted(events, seed=0), configure(workspace, CLICK + settings)
    times = np.arange(events) * (windows * WINDOW // events)
    log = stream.frame.rename({"product": "product_id"}).with_columns(
        timestamp=times, clicked=stream.labels > 0
    )
    load(workspace, "impressions", log)
    return workspace, log.with_columns(advertiser_id=pl.lit("shop"))


def saved_model(workspace):
    return workspace.files.read(f"{workspace.ledger('click').head().checkpoint}/model.npz")


@given(st.integers(1, 10**9), st.integers(0, 10**11), st.integers(1, 1024), st.booleans())
def test_rounds_cover_a_step_and_another_follows_each_trial(total, learned, partitions, tune):
    rounds = list(cut_step(total, learned, SparkSettings(partitions=partitions), tune))
    assert (rounds[0][0], *rounds[-1][1:]) == (0, total, False)
    assert all(first < last and (tune or not is_trial) for first, last, is_trial in rounds)
    assert all(before[1] == after[0] for before, after in pairwise(rounds))
    assert len(rounds) < 200


def test_one_catch_up_equals_many_runs_however_parcels_come(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr("dpa_core.partitioned.rounds._TASK_EVENTS", 1000)
    duels, lost_duel = [], tutor.lost_duel
    monkeypatch.setattr(tutor, "lost_duel", lambda duel, gate: duels.append(duel) or lost_duel(duel, gate))
    at_once, _ = filled(workspace, SPARK)
    advance(at_once, "click", 3 * WINDOW)
    duels_at_once = Counter(duels)
    duels.clear()
    monkeypatch.setattr(spark, "_cluster", lambda workspace: one_process_cluster(workspace, seed=1))
    stepwise, _ = filled(Workspace.create(tmp_path / "stepwise"), SPARK)
    for window in (1, 2, 3):
        advance(stepwise, "click", window * WINDOW)
    assert saved_model(stepwise) == saved_model(at_once)
    assert Counter(duels) == duels_at_once  # or a merge might be made again in only one of them


def test_a_chain_goes_to_partitions_and_back_through_the_gate(tracked):
    alone, log = filled(tracked, "")
    for window, settings in enumerate(["", SPARK, ""], 1):
        workspace = configure(alone, CLICK + settings)
        assert pipeline.run(workspace, "click", at(window * WINDOW), plots=False).version == window
    head = workspace.ledger("click").head()
    assert (head.generation, head.events, head.positives) == (1, len(log), log["clicked"].sum())
    assert workspace.versions("click").champion().number == 3
    _, partitioned, _ = (entry.result for entry in workspace.ledger("click").lineage(head, 0))
    assert partitioned.events == partitioned.metrics.events == partitioned.duel.examples == 4000
    assert partitioned.metrics.log_loss < partitioned.metrics.base_rate_log_loss

    workspace = configure(alone, CLICK + SPARK)
    load(workspace, "impressions", timestamp=WINDOW, clicked=False)
    review = pipeline.validate(workspace, "click", at(3 * WINDOW), review_from=at(0))
    assert "has changed" in workspace.runs.get(review).plan.rebuild


def test_tuning_leaves_a_step_that_is_far_too_small(workspace):
    slow = "[models.click.offset]\nstep_size = 0.003\nscalar_step_size = 0.003\n"
    workspace, _ = filled(workspace, slow + SPARK, events=6000, windows=1)
    (entry,) = workspace.ledger("click").lineage(advance(workspace, "click", WINDOW), 0)
    assert entry.result.rates.scalar_step_size >= 0.05


def test_a_merge_that_overshoots_is_made_again(workspace, monkeypatch):
    crowdings, merge = [], tutor.merge

    def overshooting(model, replicas, rates, crowding):
        merge(model, replicas, rates, crowding)
        crowdings.append(crowding)
        if len(crowdings) == 1:
            model.state().parameters.tables.similarity[0, 0] += 5

    monkeypatch.setattr(tutor, "merge", overshooting)
    workspace, log = filled(workspace, "tune = false\n" + SPARK, events=2000, windows=1)
    advance(workspace, "click", WINDOW)
    assert crowdings == [crowdings[0], 4 * crowdings[0]]
    assert snapshot_of(workspace, "click").score(log.cast(pl.String)).mean() < 0.3


@mark.parametrize(
    ("key", "advice"),
    [
        ("spark.executorEnv.PGPASSWORD", "executors' machines"),
        ("spark.hadoop.fs.s3a.secret.key", "executors' machines"),
        ("spark.hadoop.fs.s3a.bucket.ads.session.token", "executors' machines"),
        ("spark.master", "`master`"),
        ("spark.pyspark.python", "`python`"),
    ],
)
def test_credentials_and_what_has_its_own_key_are_refused_in_sparks_properties(key, advice):
    with raises(ValidationError, match=advice):
        SparkSettings(conf={key: "value"})
