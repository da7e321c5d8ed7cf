import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from dpa_core.chain.steps import Marks
from dpa_core.clock import DAY
from dpa_core.partitioned.users import partition_of
from dpa_core.store import events
from dpa_core.store.compaction import compact
from dpa_core.training.planner import tally_arrivals
from dpa_tasks import pipeline
from dpa_tasks.spark import reader_for
from tests.one_process_cluster import one_process_cluster
from tests.scenario import T0, WINDOW, advance, at, configure, load
from tests.user_logs import examples_both_ways, load_users


def partitioned(workspace, partitions):
    lenient = "[models.click.validation]\nrate_tolerance = 100\n"
    return configure(workspace, f'[spark]\nmaster = "local"\npartitions = {partitions}\n{lenient}')


def test_a_user_stays_together_and_events_with_none_spread():
    random = np.random.default_rng(0)
    users = pl.Series([f"u{number % 500}" if number % 2 else None for number in range(8000)])
    frame = pl.DataFrame({"user_id": users, "_key": random.integers(2**64, size=8000, dtype=np.uint64)})
    frame = frame.with_columns(partition=partition_of(frame, 4))
    assert frame.drop_nulls().group_by("user_id").agg(pl.col("partition").n_unique())["partition"].max() == 1
    anonymous = frame.filter(users.is_null())["partition"].value_counts()["count"]
    assert len(anonymous) == 4
    assert anonymous.min() > 900


@pytest.mark.parametrize("partitions", [1, 5])
def test_counts_labels_weights_and_history_are_the_single_processs(workspace, partitions):
    load_users(workspace, 1200, seed=1, start=-3 * DAY)
    old = load_users(workspace, 6000, seed=2)
    advance(workspace, "click", 2 * WINDOW)
    compact(workspace.events)
    load_users(workspace, 60, seed=3, windows=2)  # late
    load_users(workspace, 3000, seed=4, start=3 * WINDOW, windows=2)
    very_slow = [f"1-{number}" for number in range(40)]  # some are not their impression's first
    load(
        workspace, "clicks", timestamp=4 * WINDOW, impression_id=[*very_slow, "unknown", *old["event_id"][:9]]
    )
    workspace = partitioned(workspace, partitions)

    recipe, head = workspace.recipe("click"), workspace.ledger("click").head().position.marks
    counts = reader_for(workspace, recipe).arrivals(head, T0 + 9 * WINDOW)
    assert counts == tally_arrivals(recipe, head, T0 + 9 * WINDOW)

    run_id = pipeline.validate(workspace, "click", at(9 * WINDOW))
    assert not workspace.runs.get(run_id).plan.rebuild
    alone, dealt = examples_both_ways(workspace, run_id, one_process_cluster(workspace))
    assert set(alone["_count"]) == {1, 0, -1}
    for feature in (
        "impression_history",
        "ctr_advertiser_top",
        "user_clicked_category",
        "frequency",
        "recency",
    ):
        assert alone[feature].n_unique() > 2
    assert dealt["_partition"].n_unique() == partitions
    assert_frame_equal(dealt.drop("_partition"), alone, check_row_order=partitions == 1, check_exact=True)


def test_more_partitions_read_hardly_more_events(workspace, monkeypatch):
    for window in range(8):
        load_users(workspace, 4800, seed=window, start=window * WINDOW, windows=1)
    read, read_groups = [], events.read_groups
    monkeypatch.setattr(
        events, "read_groups", lambda groups, schema: read.extend(groups) or read_groups(groups, schema)
    )

    def rows_read(partitions):
        read.clear()
        own = partitioned(workspace, partitions)
        reader_for(own, own.recipe("click")).arrivals(Marks(T0, 0), T0 + 8 * WINDOW)
        return sum(group.rows for group in read)

    assert rows_read(16) < 1.5 * rows_read(1)
