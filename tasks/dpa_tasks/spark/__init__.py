"""The click model on Spark, when `[spark]` names a master. Only `session` and `places` import pyspark."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from dpa_core.extras import needing_extra
from dpa_core.models.click import Click
from dpa_core.models.recipe import Recipe
from dpa_core.partitioned.cluster import Cluster, Places
from dpa_core.partitioned.counting import ClusterReader
from dpa_core.partitioned.tutor import ClusterTutor
from dpa_core.training.planner import Reader
from dpa_core.training.trainer import Tutor
from dpa_core.workspace import Workspace
from dpa_tasks.spark.address import Address

_holders: list[ExitStack] = []


@contextmanager
def sharing_spark() -> Iterator[None]:
    """Spark starts at its first job, and stops when the outermost of these blocks ends."""
    with ExitStack() as holder:
        _holders.append(holder)
        holder.callback(_holders.pop)
        yield


def reader_for(workspace: Workspace, recipe: Recipe[Any]) -> Reader:
    ledger, settings = workspace.ledger(recipe.name), workspace.settings.spark
    if settings.master and isinstance(recipe, Click):
        return ClusterReader(recipe, ledger, _cluster(workspace), settings.partitions)
    return Reader(recipe, ledger)


def tutor_for(workspace: Workspace, recipe: Recipe[Any]) -> Tutor | None:
    if workspace.settings.spark.master and isinstance(recipe, Click):
        return ClusterTutor(recipe, _cluster(workspace), workspace.settings.spark)
    return None


def _cluster(workspace: Workspace) -> Cluster:
    def places(count: int) -> Places:
        with needing_extra("spark", "spark.master"):
            from dpa_tasks.spark.places import SparkPlaces
            from dpa_tasks.spark.session import spark_context

        return SparkPlaces.empty(
            spark_context(workspace.settings.spark, _holders[0]), Address.of(workspace), count
        )

    return places
