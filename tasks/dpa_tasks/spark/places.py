"""The core's places, as the partitions of an RDD. Rows travel as Arrow bytes, which the JVM only passes on.

Spark keeps what a shuffle has written, so every round reads its own places alone. If an executor is lost,
Spark makes what it held again, from the store.
"""

import gc
import os
import re
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self, TypeAlias, TypeVar
from zipimport import zipimporter

import polars as pl
from py4j.protocol import Py4JError, Py4JJavaError, Py4JNetworkError
from pyspark import RDD, SparkContext, TaskContext
from pyspark.errors import PySparkException

from dpa_core.errors import Unavailable
from dpa_core.partitioned.cluster import NOTES, Parcel, Work
from dpa_tasks.spark.address import Address

T = TypeVar("T")
Packed: TypeAlias = tuple[int, tuple[str, bytes]]

_JOB_FAILED = (
    "A Spark job failed: {}. The executors' logs have more. Nothing is lost: the next run goes on from the "
    "last checkpoint."
)
_PYTHON_ERROR = re.compile(r"^(?:\w+\.)*(?:\w*Error|\w*Exception|Unavailable): (.+)$", re.MULTILINE)


@dataclass(frozen=True)
class SparkPlaces:
    rdd: "RDD[Packed]"
    """After a shuffle it has one more partition, the last, for the notes."""
    count: int
    address: Address

    @classmethod
    def empty(cls, context: SparkContext, address: Address, count: int) -> Self:
        with explaining(_JOB_FAILED):
            return cls(context.parallelize([], count), count, address)

    def send(self, work: Work[Iterable[Parcel]], count: int) -> Self:
        address, sources = self.address, self.count

        def task(place: int, packed: Iterable[Packed]) -> Iterator[Packed]:
            if place < sources:
                for parcel in _run(work, address, place, packed):
                    yield from map(_pack, _in_pieces(parcel))
            deque(packed, 0)  # Spark replaces a worker that leaves input unread

        with explaining(_JOB_FAILED):
            sent = self.rdd.mapPartitionsWithIndex(task).partitionBy(count + 1, int)
        return replace(self, rdd=sent, count=count)

    def beside(self, other: Self) -> Self:
        both = self.rdd.union(other.rdd)
        assert both.getNumPartitions() == self.count + 1, "a union of like shuffles keeps their partitions"
        return replace(self, rdd=both)

    def gather(self, work: Work[T], places: Sequence[int]) -> list[T]:
        address = self.address

        def task(packed: Iterable[Packed]) -> list[T]:
            context = TaskContext.get()
            assert context is not None
            result = _run(work, address, context.partitionId(), packed)
            deque(packed, 0)
            return [result]

        with explaining(_JOB_FAILED):
            return self.rdd.context.runJob(
                self.rdd, task, [self.count if at == NOTES else at for at in places]
            )


@contextmanager
def explaining(message: str) -> Iterator[None]:
    """Puts the cause of Spark's error in the message."""
    try:
        yield
    except (Py4JError, PySparkException, OSError) as error:
        raise Unavailable(message.format(_cause_of(error))) from None


def _cause_of(error: Exception) -> str:
    """One line, where Spark gives pages: an executor's Python error if there is one."""
    if isinstance(error, ConnectionError | Py4JNetworkError):
        return "the driver's JVM does not answer, as when it is killed for want of memory"
    java = error.java_exception if isinstance(error, Py4JJavaError) else None
    message = str(java.getMessage() if java else error)
    python = _PYTHON_ERROR.findall(message.partition("Traceback")[2].partition("\n\tat ")[0])
    return (python[-1] if python else message.partition("\n")[0]).rstrip(". ")


def _run(work: Work[T], address: Address, place: int, packed: Iterable[Packed]) -> T:
    _spare_the_worker()
    # Spark removes these folders with the application, whatever was killed. It keeps an executor's own.
    tempfile.tempdir = scratch = os.environ["SPARK_LOCAL_DIRS"].split(",")[0]
    workspace = address.open(Path(scratch) / "dpa")
    return work(workspace, place, (Parcel(place, label, pl.read_ipc(rows)) for _, (label, rows) in packed))


def _spare_the_worker() -> None:
    """Around each task, Spark searches all objects for cycles, and has Python list its zip files again for
    every package in them. That would cost several times what a short task does."""
    _freeze_the_libraries()
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter):
            del sys.path_importer_cache[path]


_freeze_the_libraries = cache(gc.freeze)


def _in_pieces(parcel: Parcel) -> list[Parcel]:
    """Spark bundles records by their count, and a bundle must fit the executor's heap."""
    pieces = int(parcel.rows.estimated_size("mb")) + 1
    size = parcel.rows.height // pieces + 1
    return [parcel._replace(rows=rows) for rows in parcel.rows.iter_slices(size)] or [parcel]


def _pack(parcel: Parcel) -> Packed:
    # In the newer layout of text, some rows of a frame would take all its text along.
    rows = parcel.rows.write_ipc(None, compat_level=pl.CompatLevel.oldest())
    return parcel.place, (parcel.label, rows.getvalue())
