"""A simulated log with everything that makes partitioning hard, and the examples that are learned from it."""

import numpy as np
import polars as pl

from dpa_core.chain.stretches import cut_stretches
from dpa_core.clock import DAY, MINUTE
from dpa_core.models.checkpoint import Checkpoint
from dpa_core.offset.model import OffsetModel
from dpa_core.partitioned.cluster import Brief
from dpa_core.partitioned.dealing import deal
from dpa_core.partitioned.rounds import lay_rounds
from dpa_core.partitioned.slices import Slicer
from tests.scenario import WINDOW, load


def load_users(workspace, events, seed=0, start=0, windows=4, users=300):
    """A tenth has no user and a fifth is one bot's. Clicks come apart, and some slowly or twice."""
    random = np.random.default_rng(seed)
    lot, product = random.random(events), random.integers(40, size=events)
    user = pl.Series(np.where(lot < 0.2, 0, random.integers(1, users, events))).cast(pl.String)
    shown = pl.DataFrame(
        {
            "timestamp": start + random.integers(windows * WINDOW // 10**7, size=events) * 10**7,
            "event_id": [f"{seed}-{number}" for number in range(events)],
            "user_id": user.set(pl.Series(lot > 0.9), None),
            "advertiser_id": product % 5,
            "campaign_id": product % 10,
            "product_id": product,
            "category": product % 7,
            "product_category": product % 11,
            "page_section": random.integers(6, size=events),
            "clicked": random.random(events) < 0.02,
        }
    )
    for file in shown.iter_slices(-(-events // 3)):
        load(workspace, "impressions", file)
    clicked = shown.filter(random.random(events) < 0.02 + product / 300)
    clicked = pl.concat([clicked, clicked.head(50)])
    delays = random.choice([-MINUTE, 0, MINUTE, 20 * MINUTE, 50 * MINUTE], len(clicked))
    load(workspace, "clicks", timestamp=clicked["timestamp"] + delays, impression_id=clicked["event_id"])
    views = shown.drop_nulls().sample(events // 10, seed=seed)
    earlier = pl.col("timestamp") - random.integers(2 * DAY, size=len(views))
    load(
        workspace,
        "pixel",
        views.select(earlier, "user_id", "advertiser_id", "product_id", action=pl.lit("view")),
    )
    return shown


def examples_both_ways(workspace, run_id, cluster):
    """What the planned run would learn in one process, and what the cluster deals to its `_partition`s."""
    plan, recipe, settings = (
        workspace.runs.get(run_id).plan,
        workspace.recipe("click"),
        workspace.settings.spark,
    )
    stretches = [
        each for each in cut_stretches(plan.parent.position, plan.steps, recipe.long_gap) if each.lesson
    ]

    def state():
        if plan.parent.checkpoint:
            return Checkpoint.load(workspace.files, plan.parent.checkpoint, recipe.settings.offset)
        return Checkpoint(OffsetModel(recipe.features, recipe.settings.offset))

    alone = [
        each.features.frame.with_columns(
            _stretch=number, _step=each.steps, _label=each.labels, _weight=each.weights, _count=each.counts
        )
        for number, lesson in enumerate(recipe.lessons(stretches, state()))
        for each in lesson
    ]
    dealt, delays = [], state().delays
    for number, stretch in enumerate(stretches):
        rounds = lay_rounds(stretch, 10**6, settings, tune=False)
        places = deal(Slicer(cluster, Brief.of(recipe), recipe, settings.partitions), stretch, delays, rounds)
        for parcels in places.gather(lambda _, __, parcels: list(parcels), range(rounds[-1].places.stop)):
            dealt += [each.rows.with_columns(_stretch=number, _partition=int(each.label)) for each in parcels]
    alone, dealt = pl.concat(alone), pl.concat(dealt).sort("_stretch", "_partition", "_row")
    return alone, dealt.cast(dict(alone.schema)).select(*alone.columns, "_partition")
